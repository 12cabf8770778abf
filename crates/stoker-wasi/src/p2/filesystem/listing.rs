//! Directory streams. Each has a snapshot of its own.

use std::sync::Arc;

use stoker::component::Resource;

use super::descriptor::find;
use super::types::{DirectoryEntry, ErrorCode};
use super::{Handle, Result};
use crate::WasiCtx;
use crate::host::file::OpenFile;
use crate::host::fs::listing::Listing;
use crate::p2::bind::Interface;
use crate::p2::io::file::release;

/// A guest whose snapshots take this much gets no more. They need no descriptor each, so nothing else would bound them.
const MAX_LISTED_BYTES: usize = 64 << 20;

struct EntryStream {
    dir: Arc<OpenFile>,
    listing: Listing,
    next: usize,
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource_with("directory-entry-stream", |ctx, stream: EntryStream| {
        ctx.p2.listed_bytes -= stream.listing.size();
        release(&mut ctx.host, stream.dir);
    });
    it.fallible("[method]descriptor.read-directory", start);
    it.fallible("[method]directory-entry-stream.read-directory-entry", next);
}

fn start(ctx: &mut WasiCtx, (this,): (Handle,)) -> Result<Resource<EntryStream>> {
    if ctx.p2.listed_bytes >= MAX_LISTED_BYTES {
        return Err(ErrorCode::InsufficientMemory.into());
    }
    let (dir, files) = find(ctx, &this)?;
    let stream = EntryStream { listing: files.list(&dir.file)?, dir: dir.file.clone(), next: Listing::DOTS };
    ctx.p2.listed_bytes += stream.listing.size();
    Ok(ctx.table().push(stream)?)
}

/// A name that is not UTF-8 is an error, after which the stream goes on.
fn next(ctx: &mut WasiCtx, (this,): (Resource<EntryStream>,)) -> Result<Option<DirectoryEntry>> {
    let stream = ctx.p2.table().get_mut(&this)?;
    let Some(entry) = ctx.host.files.entry(&stream.dir, &stream.listing, stream.next) else { return Ok(None) };
    stream.next += 1;
    let name = str::from_utf8(entry.name).map_err(|_| ErrorCode::IllegalByteSequence)?;
    Ok(Some(DirectoryEntry { r#type: entry.kind.into(), name: name.into() }))
}

//! An open file: its contents and its metadata.

use std::io::{IoSlice, IoSliceMut};
use std::sync::Arc;

use rustix::fs::FileType;
use stoker::component::{Resource, WasmList};

use super::types::{
    Advice, DescriptorFlags, DescriptorStat, DescriptorType, ErrorCode, MetadataHash, NewTimestamp, new_times,
};
use super::{Handle, Result};
use crate::WasiCtx;
use crate::host::file::OpenFile;
use crate::host::fs::FileSystem;
use crate::p2::bind::{Failure, Interface, fatal};
use crate::p2::io::MAX_READ;
use crate::p2::io::file::{FileStream, Place, release};
use crate::p2::{DynInputStream, DynOutputStream};

pub(super) struct Descriptor {
    pub file: Arc<OpenFile>,
    /// Never has `MUTATE_DIRECTORY`, which follows from the file.
    pub flags: DescriptorFlags,
}

impl Descriptor {
    pub fn preopen(dir: Arc<OpenFile>) -> Self {
        Self { file: dir, flags: DescriptorFlags::READ }
    }

    fn is_directory(&self) -> Result<bool> {
        Ok(self.file.kind()? == FileType::Directory)
    }

    /// Whether a directory can be changed is settled by its preopened folder. Toolchains open directories without asking for
    /// `mutate-directory`, and go on to change them.
    fn visible_flags(&self) -> Result<DescriptorFlags> {
        let is_mutable = self.is_directory()? && !self.file.is_read_only();
        Ok(if is_mutable { self.flags | DescriptorFlags::MUTATE_DIRECTORY } else { self.flags })
    }

    /// Whether it was opened for `needed`. It fails for a directory, and for a write beneath a read-only folder.
    fn is_open_for(&self, needed: DescriptorFlags) -> Result<bool> {
        if self.is_directory()? {
            return Err(ErrorCode::BadDescriptor.into());
        }
        if needed.contains(DescriptorFlags::WRITE) {
            self.file.permit_change()?;
        }
        Ok(self.flags.contains(needed))
    }

    /// The file, for what a directory cannot do.
    fn contents(&self, needed: DescriptorFlags) -> Result<&OpenFile> {
        if self.is_open_for(needed)? { Ok(&self.file) } else { Err(ErrorCode::BadDescriptor.into()) }
    }

    fn stream(&self, needed: DescriptorFlags, place: Place) -> Result<FileStream> {
        let place = match self.is_open_for(needed)? {
            false => Place::Nowhere,
            true if self.file.may_block()? => Place::Current,
            true => place,
        };
        Ok(FileStream { file: self.file.clone(), place })
    }
}

/// A descriptor, and the service that acts on it.
pub(super) fn find<'a>(ctx: &'a mut WasiCtx, handle: &Handle) -> Result<(&'a Descriptor, &'a mut FileSystem)> {
    Ok((ctx.p2.table().get(handle)?, &mut ctx.host.files))
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource_with("descriptor", |ctx, descriptor: Descriptor| release(&mut ctx.host, descriptor.file));
    define_contents(it);
    define_metadata(it);
}

fn define_contents<T: 'static>(it: &mut Interface<'_, T>) {
    it.fallible("[method]descriptor.read-via-stream", |ctx, (this, offset): (Handle, u64)| -> Result<_> {
        let descriptor = ctx.table().get(&this)?;
        if descriptor.is_directory()? {
            return Err(ErrorCode::IsDirectory.into());
        }
        let stream = descriptor.stream(DescriptorFlags::READ, Place::Offset(offset))?;
        Ok(ctx.table().push(DynInputStream::of_file(stream))?)
    });
    it.fallible("[method]descriptor.write-via-stream", |ctx, (this, offset)| output(ctx, &this, Place::Offset(offset)));
    it.fallible("[method]descriptor.append-via-stream", |ctx, (this,)| output(ctx, &this, Place::End));

    it.fallible("[method]descriptor.read", |ctx, (this, len, offset): (Handle, u64, u64)| -> Result<_> {
        let (descriptor, files) = find(ctx, &this)?;
        let mut bytes = vec![0; len.min(MAX_READ) as usize];
        let file = descriptor.contents(DescriptorFlags::READ)?;
        let count = files.read_at(file, offset, &mut [IoSliceMut::new(&mut bytes)])?;
        bytes.truncate(count);
        Ok((bytes, count == 0 && len > 0))
    });
    let get = it.get;
    it.with_caller("[method]descriptor.write", move |caller, (this, buffer, offset): (Handle, WasmList<u8>, u64)| {
        let (bytes, data) = buffer.bytes_and_data_mut(caller);
        Ok((Failure::split(write(get(data), &this, bytes, offset))?,))
    });

    it.fallible("[method]descriptor.set-size", |ctx, (this, size): (Handle, u64)| -> Result {
        let (descriptor, files) = find(ctx, &this)?;
        Ok(files.set_size(descriptor.contents(DescriptorFlags::empty())?, size)?)
    });
    it.fallible(
        "[method]descriptor.advise",
        |ctx, (this, offset, len, advice): (Handle, u64, u64, Advice)| -> Result {
            Ok(ctx.table().get(&this)?.contents(DescriptorFlags::empty())?.advise(offset, len, advice.into())?)
        },
    );
    it.fallible("[method]descriptor.sync", |ctx, (this,): (Handle,)| -> Result {
        Ok(ctx.table().get(&this)?.file.sync()?)
    });
    it.fallible("[method]descriptor.sync-data", |ctx, (this,): (Handle,)| -> Result {
        Ok(ctx.table().get(&this)?.file.sync_data()?)
    });
}

fn output(ctx: &mut WasiCtx, this: &Handle, place: Place) -> Result<Resource<DynOutputStream>> {
    let stream = ctx.table().get(this)?.stream(DescriptorFlags::WRITE, place)?;
    Ok(ctx.table().push(DynOutputStream::of_file(stream))?)
}

fn write(ctx: &mut WasiCtx, this: &Handle, bytes: &[u8], offset: u64) -> Result<u64> {
    let (descriptor, files) = find(ctx, this)?;
    Ok(files.write_at(descriptor.contents(DescriptorFlags::WRITE)?, offset, &[IoSlice::new(bytes)])? as u64)
}

fn define_metadata<T: 'static>(it: &mut Interface<'_, T>) {
    it.fallible("[method]descriptor.get-flags", |ctx, (this,): (Handle,)| ctx.table().get(&this)?.visible_flags());
    it.fallible("[method]descriptor.get-type", |ctx, (this,): (Handle,)| -> Result<DescriptorType> {
        Ok(ctx.table().get(&this)?.file.kind()?.into())
    });
    it.fallible("[method]descriptor.stat", |ctx, (this,)| -> Result<DescriptorStat> {
        let (descriptor, files) = find(ctx, &this)?;
        Ok(files.stat(&descriptor.file)?.into())
    });
    it.fallible(
        "[method]descriptor.set-times",
        |ctx, (this, accessed, modified): (Handle, NewTimestamp, NewTimestamp)| -> Result {
            let (descriptor, files) = find(ctx, &this)?;
            Ok(files.set_times(&descriptor.file, new_times(accessed, modified)?)?)
        },
    );
    it.fallible("[method]descriptor.metadata-hash", |ctx, (this,)| -> Result<MetadataHash> {
        let (descriptor, files) = find(ctx, &this)?;
        Ok(files.identify(&descriptor.file)?.into())
    });
    it.func("[method]descriptor.is-same-object", |ctx, (this, other): (Handle, Handle)| {
        let table = ctx.table();
        let (this, other) = (table.get(&this)?.file.node(), table.get(&other)?.file.node());
        Ok(this.map_err(fatal)?.id == other.map_err(fatal)?.id)
    });
}

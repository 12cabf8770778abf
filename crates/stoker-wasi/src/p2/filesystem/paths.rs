//! What is done to a path beneath a directory.

use rustix::fs::{AtFlags, OFlags};

use super::descriptor::{Descriptor, find};
use super::types::{
    DescriptorFlags, DescriptorStat, ErrorCode, MetadataHash, NewTimestamp, OpenFlags, PathFlags, new_times,
};
use super::{Handle, Result};
use crate::WasiCtx;
use crate::p2::bind::Interface;

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.fallible("[method]descriptor.open-at", open);
    it.fallible("[method]descriptor.stat-at", stat);
    it.fallible("[method]descriptor.metadata-hash-at", metadata_hash);
    it.fallible("[method]descriptor.set-times-at", set_times);
    it.fallible("[method]descriptor.create-directory-at", create_directory);
    it.fallible("[method]descriptor.remove-directory-at", |ctx, params| remove(ctx, params, AtFlags::REMOVEDIR));
    it.fallible("[method]descriptor.unlink-file-at", |ctx, params| remove(ctx, params, AtFlags::empty()));
    it.fallible("[method]descriptor.rename-at", rename);
    it.fallible("[method]descriptor.link-at", link);
    it.fallible("[method]descriptor.symlink-at", symlink);
    it.fallible("[method]descriptor.readlink-at", read_link);
}

fn open(
    ctx: &mut WasiCtx,
    (this, lookup, path, how, mut flags): (Handle, PathFlags, String, OpenFlags, DescriptorFlags),
) -> Result<Handle> {
    let (dir, files) = find(ctx, &this)?;
    // Whether a directory can be changed follows from its preopened folder, whatever is asked for here.
    if flags.contains(DescriptorFlags::MUTATE_DIRECTORY) {
        flags ^= DescriptorFlags::MUTATE_DIRECTORY;
    }
    // As in Wasmtime, a file that is not to be written can be read, and one that is made or emptied can be written.
    if !flags.contains(DescriptorFlags::WRITE) {
        flags |= DescriptorFlags::READ;
    }
    if how.intersects(OpenFlags::CREATE | OpenFlags::TRUNCATE) {
        flags |= DescriptorFlags::WRITE;
    }
    let file = files.open(&dir.file, path.as_bytes(), lookup.follows(), host_flags(how, flags)?)?;
    Ok(ctx.table().push(Descriptor { file: file.into(), flags })?)
}

fn host_flags(how: OpenFlags, flags: DescriptorFlags) -> Result<OFlags> {
    if how.contains(OpenFlags::DIRECTORY) && how != OpenFlags::DIRECTORY {
        return Err(ErrorCode::Invalid.into());
    }
    let mut host = match (flags.contains(DescriptorFlags::READ), flags.contains(DescriptorFlags::WRITE)) {
        (_, false) => OFlags::RDONLY,
        (false, true) => OFlags::WRONLY,
        (true, true) => OFlags::RDWR,
    };
    let others = [
        (OFlags::DIRECTORY, how.contains(OpenFlags::DIRECTORY)),
        (OFlags::CREATE, how.contains(OpenFlags::CREATE)),
        (OFlags::EXCL, how.contains(OpenFlags::CREATE | OpenFlags::EXCLUSIVE)),
        (OFlags::TRUNC, how.contains(OpenFlags::TRUNCATE)),
        (OFlags::SYNC, flags.contains(DescriptorFlags::FILE_INTEGRITY_SYNC)),
        (OFlags::DSYNC, flags.contains(DescriptorFlags::DATA_INTEGRITY_SYNC)),
        (OFlags::RSYNC, flags.contains(DescriptorFlags::REQUESTED_WRITE_SYNC)),
    ];
    host.extend(others.into_iter().filter_map(|(flag, is_wanted)| is_wanted.then_some(flag)));
    Ok(host)
}

fn stat(ctx: &mut WasiCtx, (this, lookup, path): (Handle, PathFlags, String)) -> Result<DescriptorStat> {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.stat_at(&dir.file, path.as_bytes(), lookup.follows())?.into())
}

fn metadata_hash(ctx: &mut WasiCtx, (this, lookup, path): (Handle, PathFlags, String)) -> Result<MetadataHash> {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.identify_at(&dir.file, path.as_bytes(), lookup.follows())?.into())
}

fn set_times(
    ctx: &mut WasiCtx,
    (this, lookup, path, accessed, modified): (Handle, PathFlags, String, NewTimestamp, NewTimestamp),
) -> Result {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.set_times_at(&dir.file, path.as_bytes(), lookup.follows(), new_times(accessed, modified)?)?)
}

fn create_directory(ctx: &mut WasiCtx, (this, path): (Handle, String)) -> Result {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.create_directory(&dir.file, path.as_bytes())?)
}

fn remove(ctx: &mut WasiCtx, (this, path): (Handle, String), flags: AtFlags) -> Result {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.remove(&dir.file, path.as_bytes(), flags)?)
}

fn rename(ctx: &mut WasiCtx, (this, old_path, other, new_path): (Handle, String, Handle, String)) -> Result {
    let table = ctx.p2.table();
    let (old_dir, new_dir) = (&table.get(&this)?.file, &table.get(&other)?.file);
    Ok(ctx.host.files.rename(old_dir, old_path.as_bytes(), new_dir, new_path.as_bytes())?)
}

fn link(
    ctx: &mut WasiCtx,
    (this, lookup, old_path, other, new_path): (Handle, PathFlags, String, Handle, String),
) -> Result {
    let table = ctx.p2.table();
    let (old_dir, new_dir) = (&table.get(&this)?.file, &table.get(&other)?.file);
    if lookup.follows() {
        return Err(ErrorCode::Invalid.into());
    }
    Ok(ctx.host.files.link(old_dir, old_path.as_bytes(), new_dir, new_path.as_bytes())?)
}

fn symlink(ctx: &mut WasiCtx, (this, target, path): (Handle, String, String)) -> Result {
    let (dir, files) = find(ctx, &this)?;
    Ok(files.symlink(target.as_bytes(), &dir.file, path.as_bytes())?)
}

fn read_link(ctx: &mut WasiCtx, (this, path): (Handle, String)) -> Result<String> {
    let (dir, files) = find(ctx, &this)?;
    let target = files.read_link(&dir.file, path.as_bytes())?;
    Ok(String::from_utf8(target).map_err(|_| ErrorCode::IllegalByteSequence)?)
}

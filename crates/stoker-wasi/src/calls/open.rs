//! Opening a file.

use std::fs::File;
use std::time::Duration;

use rustix::fs::{FileType, OFlags};

use crate::abi::{self, FdFlags, OpenFlags, Rights};
use crate::ctx::WasiCtx;
use crate::descriptor::{Descriptor, Handle};
use crate::error::{Errno, Result};
use crate::memory::Memory;
use crate::sandbox;

/// How often to look for a FIFO's reader. The kernel offers nothing to poll for that.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

impl WasiCtx {
    /// Of the rights that the guest asks for, only reading and writing matter. Toolchains disagree about the others, and
    /// are tested against engines that ignore them, so the new descriptor gets all that its directory can pass on.
    pub(crate) fn path_open(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        path_len: u32,
        open_flags: u32,
        rights: u64,
        _inheriting: u64,
        fd_flags: u32,
        out: u32,
    ) -> Result {
        let (follow, how, flags) = (abi::follows(lookup)?, abi::flags(open_flags)?, abi::flags(fd_flags)?);
        let (path, out) = (memory.path(path, path_len)?, memory.slot(out)?);
        let (creation, needed) = creation_flags(how)?;
        let dir = self.table.dir(fd, needed)?;
        let inheriting = self.table.get(fd, needed)?.inheriting;

        let access = Rights::from_bits_truncate(rights) & Rights::ACCESS;
        if !inheriting.contains(access) {
            return Err(Errno::NotCapable.into());
        }
        let mode = match (access.contains(Rights::FD_READ), access.contains(Rights::FD_WRITE)) {
            // Linux would truncate a file that is opened only to be read, and not tell whoever has a lease on it.
            (_, false) if how.contains(OpenFlags::TRUNC) => OFlags::RDWR,
            (_, false) => OFlags::RDONLY,
            (false, true) => OFlags::WRONLY,
            (true, true) => OFlags::RDWR,
        };

        let host_flags = mode | creation | self.host_flags(flags) | OFlags::NOCTTY;
        let file = self.open(dir, path, follow, host_flags, !flags.contains(FdFlags::NONBLOCK))?;
        let rights = (inheriting - Rights::ACCESS) | access;
        memory.store(out, self.table.insert(Descriptor::new(Handle::Private(file), flags, rights, inheriting)));
        Ok(())
    }

    /// The host's flags for a private file. One that may be cancelled must never block in the kernel.
    pub(super) fn host_flags(&self, flags: FdFlags) -> OFlags {
        let mut host = OFlags::empty();
        host.set(OFlags::APPEND, flags.contains(FdFlags::APPEND));
        host.set(OFlags::NONBLOCK, flags.contains(FdFlags::NONBLOCK) || self.waiter.is_cancellable());
        if flags.intersects(FdFlags::SYNC | FdFlags::RSYNC) {
            host |= OFlags::SYNC;
        } else if flags.contains(FdFlags::DSYNC) {
            host |= OFlags::DSYNC;
        }
        host
    }

    /// If `O_NONBLOCK` was our idea and not the guest's, we do the waiting that it took away: for a FIFO's reader, or
    /// for another process to give up a lease.
    fn open(&self, dir: &File, path: &[u8], follow: bool, flags: OFlags, blocking: bool) -> Result<File> {
        let is_fifo =
            || sandbox::stat(dir, path, follow).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_fifo());
        let waits_here = blocking && flags.contains(OFlags::NONBLOCK);
        loop {
            match sandbox::open(dir, path, follow, flags) {
                Err(Errno::Intr) => {}
                Err(Errno::Again) if waits_here => self.waiter.sleep(RETRY_INTERVAL)?,
                Err(Errno::NxIo) if waits_here && is_fifo() => self.waiter.sleep(RETRY_INTERVAL)?,
                result => return Ok(result?),
            }
        }
    }
}

/// The host's flags for `how`, and the rights that the directory needs.
fn creation_flags(how: OpenFlags) -> Result<(OFlags, Rights), Errno> {
    let (mut flags, mut needed) = (OFlags::empty(), Rights::PATH_OPEN);
    if how.contains(OpenFlags::DIRECTORY) {
        if how.intersects(OpenFlags::CREAT | OpenFlags::EXCL | OpenFlags::TRUNC) {
            return Err(Errno::Inval);
        }
        flags |= OFlags::DIRECTORY;
    }
    if how.contains(OpenFlags::CREAT) {
        flags |= OFlags::CREATE;
        flags.set(OFlags::EXCL, how.contains(OpenFlags::EXCL));
        needed |= Rights::PATH_CREATE_FILE;
    }
    if how.contains(OpenFlags::TRUNC) {
        flags |= OFlags::TRUNC;
        needed |= Rights::PATH_FILESTAT_SET_SIZE;
    }
    Ok((flags, needed))
}

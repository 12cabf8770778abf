//! Opening a file.

use rustix::fs::OFlags;

use crate::WasiCtx;
use crate::p1::abi::{self, FdFlags, OpenFlags, Rights};
use crate::p1::descriptor::Descriptor;
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;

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
        let follow = abi::follows(lookup)?;
        let how: OpenFlags = abi::flags(open_flags)?;
        let flags: FdFlags = abi::flags(fd_flags)?;
        let (path, out) = (&memory.path(path, path_len)?, memory.slot(out)?);
        let (creation, needed) = creation_flags(how)?;
        let parent = self.fds.get(fd, needed)?;
        let inheriting = parent.inheriting;

        let mut access = Rights::from_bits_truncate(rights) & Rights::ACCESS;
        if !inheriting.contains(access) {
            return Err(Errno::NotCapable.into());
        }
        if access.is_empty() {
            // Such a guest expects an engine that ignores rights: it means to read, and to write what it makes or empties.
            let writes = how.intersects(OpenFlags::CREAT | OpenFlags::TRUNC);
            access = inheriting & if writes { Rights::ACCESS } else { Rights::FD_READ };
        }
        let mode = match (access.contains(Rights::FD_READ), access.contains(Rights::FD_WRITE)) {
            // POSIX does not say what truncating does to a file that is opened only to be read.
            (_, false) if how.contains(OpenFlags::TRUNC) => OFlags::RDWR,
            (_, false) => OFlags::RDONLY,
            (false, true) => OFlags::WRONLY,
            (true, true) => OFlags::RDWR,
        };

        let file = self.host.files.open(&parent.file, path, follow, mode | creation | flags.into())?;
        let rights = (inheriting - Rights::ACCESS) | access;
        let opened = Descriptor::new(file.into(), flags, rights, inheriting);
        memory.store(out, self.fds.insert(opened));
        Ok(())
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

//! Making, moving and removing names.

use std::fs::File;

use rustix::fs::{AtFlags, Mode, linkat, mkdirat, readlinkat, renameat, symlinkat, unlinkat};

use crate::abi::{self, Rights};
use crate::ctx::WasiCtx;
use crate::error::{Errno, Result};
use crate::memory::{Memory, copy_prefix};
use crate::sandbox::Entry;

impl WasiCtx {
    pub(crate) fn path_create_directory(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        let entry = Entry::new(self.table.dir(fd, Rights::PATH_CREATE_DIRECTORY)?, memory.path(path, len)?)?;
        Ok(mkdirat(&entry, entry.name, Mode::from_raw_mode(0o777))?)
    }

    pub(crate) fn path_remove_directory(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        self.remove(fd, Rights::PATH_REMOVE_DIRECTORY, memory.path(path, len)?, AtFlags::REMOVEDIR)
    }

    pub(crate) fn path_unlink_file(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        self.remove(fd, Rights::PATH_UNLINK_FILE, memory.path(path, len)?, AtFlags::empty())
    }

    fn remove(&mut self, fd: u32, right: Rights, path: &[u8], flags: AtFlags) -> Result {
        let entry = Entry::new(self.table.dir(fd, right)?, path)?;
        let removed = self.hold(&entry);
        unlinkat(&entry, entry.name, flags)?;
        if let Some(file) = removed {
            self.release(file);
        }
        Ok(())
    }

    pub(crate) fn path_rename(
        &mut self,
        memory: Memory<'_>,
        old_fd: u32,
        old_path: u32,
        old_len: u32,
        new_fd: u32,
        new_path: u32,
        new_len: u32,
    ) -> Result {
        let (old_path, new_path) = (memory.path(old_path, old_len)?, memory.path(new_path, new_len)?);
        let old = Entry::new(self.table.dir(old_fd, Rights::PATH_RENAME_SOURCE)?, old_path)?;
        let new = Entry::new(self.table.dir(new_fd, Rights::PATH_RENAME_TARGET)?, new_path)?;
        let replaced = self.hold(&new);
        renameat(&old, old.name, &new, new.name)?;
        if let Some(file) = replaced {
            self.release(file);
        }
        Ok(())
    }

    /// In a deterministic context, keeps hold of a file that is about to lose its name, for [`Self::release`].
    fn hold(&self, entry: &Entry<'_>) -> Option<File> {
        self.virtual_host.as_ref().and_then(|_| entry.locate().ok())
    }

    pub(crate) fn path_link(
        &mut self,
        memory: Memory<'_>,
        old_fd: u32,
        lookup: u32,
        old_path: u32,
        old_len: u32,
        new_fd: u32,
        new_path: u32,
        new_len: u32,
    ) -> Result {
        let (old_path, new_path) = (memory.path(old_path, old_len)?, memory.path(new_path, new_len)?);
        // `linkat` cannot be told to follow a link only as far as the sandbox reaches.
        if abi::follows(lookup)? {
            return Err(Errno::Inval.into());
        }
        let old = Entry::for_link(self.table.dir(old_fd, Rights::PATH_LINK_SOURCE)?, old_path, Errno::Perm)?;
        let new = Entry::for_link(self.table.dir(new_fd, Rights::PATH_LINK_TARGET)?, new_path, Errno::Exist)?;
        Ok(linkat(&old, old.name, &new, new.name, AtFlags::empty())?)
    }

    pub(crate) fn path_symlink(
        &mut self,
        memory: Memory<'_>,
        target: u32,
        target_len: u32,
        fd: u32,
        path: u32,
        len: u32,
    ) -> Result {
        let (target, path) = (memory.path(target, target_len)?, memory.path(path, len)?);
        let entry = Entry::for_link(self.table.dir(fd, Rights::PATH_SYMLINK)?, path, Errno::Exist)?;
        Ok(symlinkat(relative(target)?, &entry, entry.name)?)
    }

    /// Like `readlink`, this cuts the target short if the buffer is too small.
    pub(crate) fn path_readlink(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        path: u32,
        path_len: u32,
        buffer: u32,
        len: u32,
        out: u32,
    ) -> Result {
        let dir = self.table.dir(fd, Rights::PATH_READLINK)?;
        let (buffer, out) = (memory.range(buffer, len)?, memory.slot(out)?);
        let entry = Entry::for_link(dir, memory.path(path, path_len)?, Errno::Inval)?;
        let target = readlinkat(&entry, entry.name, Vec::new())?;
        let copied = copy_prefix(&mut memory.all_mut()[buffer], relative(target.as_bytes())?);
        memory.store(out, copied as u32);
        Ok(())
    }
}

/// An absolute target names a place on the host. The guest could not follow it, and may neither learn nor plant one.
fn relative(target: &[u8]) -> Result<&[u8], Errno> {
    if target.starts_with(b"/") { Err(Errno::Perm) } else { Ok(target) }
}

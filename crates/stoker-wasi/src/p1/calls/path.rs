//! Making, moving and removing names.

use rustix::fs::AtFlags;

use crate::WasiCtx;
use crate::p1::abi::{self, Rights};
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;

impl WasiCtx {
    pub(crate) fn path_create_directory(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        let base = self.fds.get(fd, Rights::PATH_CREATE_DIRECTORY)?;
        Ok(self.host.files.create_directory(&base.file, &memory.path(path, len)?)?)
    }

    pub(crate) fn path_remove_directory(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        let base = self.fds.get(fd, Rights::PATH_REMOVE_DIRECTORY)?;
        Ok(self.host.files.remove(&base.file, &memory.path(path, len)?, AtFlags::REMOVEDIR)?)
    }

    pub(crate) fn path_unlink_file(&mut self, memory: Memory<'_>, fd: u32, path: u32, len: u32) -> Result {
        let base = self.fds.get(fd, Rights::PATH_UNLINK_FILE)?;
        Ok(self.host.files.remove(&base.file, &memory.path(path, len)?, AtFlags::empty())?)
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
        let (old_path, new_path) = (&memory.path(old_path, old_len)?, &memory.path(new_path, new_len)?);
        let old_base = self.fds.get(old_fd, Rights::PATH_RENAME_SOURCE)?;
        let new_base = self.fds.get(new_fd, Rights::PATH_RENAME_TARGET)?;
        Ok(self.host.files.rename(&old_base.file, old_path, &new_base.file, new_path)?)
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
        let (old_path, new_path) = (&memory.path(old_path, old_len)?, &memory.path(new_path, new_len)?);
        let old_base = self.fds.get(old_fd, Rights::PATH_LINK_SOURCE)?;
        let new_base = self.fds.get(new_fd, Rights::PATH_LINK_TARGET)?;
        if abi::follows(lookup)? {
            return Err(Errno::Inval.into());
        }
        Ok(self.host.files.link(&old_base.file, old_path, &new_base.file, new_path)?)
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
        let (target, path) = (&memory.path(target, target_len)?, &memory.path(path, len)?);
        let base = self.fds.get(fd, Rights::PATH_SYMLINK)?;
        Ok(self.host.files.symlink(target, &base.file, path)?)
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
        let base = self.fds.get(fd, Rights::PATH_READLINK)?;
        let mut target = self.host.files.read_link(&base.file, &memory.path(path, path_len)?)?;
        target.truncate(len as usize);
        let out = memory.slot(out)?;
        memory.store_bytes(buffer, &target)?;
        memory.store(out, target.len() as u32);
        Ok(())
    }
}

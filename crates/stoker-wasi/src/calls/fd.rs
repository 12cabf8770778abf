//! Descriptors themselves: their numbers, flags, rights and preopened names.

use std::mem;

use rustix::fs::fcntl_setfl;

use crate::abi::{self, FdFlags, Fdstat, Prestat, Rights};
use crate::ctx::WasiCtx;
use crate::descriptor::Descriptor;
use crate::error::{Errno, Result};
use crate::memory::Memory;

impl WasiCtx {
    pub(crate) fn fd_close(&mut self, fd: u32) -> Result {
        let closed = self.table.remove(fd)?;
        self.close(closed);
        Ok(())
    }

    fn close(&mut self, descriptor: Descriptor) {
        if let Ok(file) = descriptor.fd() {
            self.release(file);
        }
    }

    /// Unlike `dup2`, this needs `to` to be open.
    pub(crate) fn fd_renumber(&mut self, from: u32, to: u32) -> Result {
        self.table.get(to, Rights::empty())?;
        if from != to {
            let moved = self.table.remove(from)?;
            let closed = mem::replace(self.table.get_mut(to, Rights::empty())?, moved);
            self.close(closed);
        }
        Ok(())
    }

    pub(crate) fn fd_fdstat_get(&mut self, mut memory: Memory<'_>, fd: u32, out: u32) -> Result {
        let descriptor = self.table.get(fd, Rights::empty())?;
        let out = memory.slot(out)?;
        let filetype = descriptor.filetype()?;
        let (rights, inheriting) = descriptor.visible_rights(filetype);
        let flags = descriptor.flags.bits();
        memory.store(
            out,
            Fdstat { filetype: filetype as u8, flags, rights: rights.bits(), inheriting: inheriting.bits() },
        );
        Ok(())
    }

    pub(crate) fn fd_fdstat_set_flags(&mut self, fd: u32, flags: u32) -> Result {
        let wanted: FdFlags = abi::flags(flags)?;
        let host_flags = self.host_flags(wanted);
        let descriptor = self.table.get_mut(fd, Rights::FD_FDSTAT_SET_FLAGS)?;
        // Linux fixes the synchronisation flags at `open`. Keeping one that the guest has dropped does no harm;
        // pretending to add one would.
        let changeable = FdFlags::APPEND | FdFlags::NONBLOCK;
        if !descriptor.flags.contains(wanted - changeable) {
            return Err(Errno::Inval.into());
        }
        // A standard stream's flags are not ours to change; `stream` gives their effect.
        if let Some(file) = descriptor.file() {
            fcntl_setfl(file, host_flags)?;
        }
        descriptor.flags = (descriptor.flags - changeable) | wanted;
        Ok(())
    }

    pub(crate) fn fd_fdstat_set_rights(&mut self, fd: u32, rights: u64, inheriting: u64) -> Result {
        let descriptor = self.table.get_mut(fd, Rights::empty())?;
        let (rights, inheriting) = (Rights::from_bits_retain(rights), Rights::from_bits_retain(inheriting));
        let (held, inheritable) = descriptor.visible_rights(descriptor.filetype()?);
        if !held.contains(rights) || !inheritable.contains(inheriting) {
            return Err(Errno::NotCapable.into());
        }
        (descriptor.rights, descriptor.inheriting) = (rights, inheriting);
        Ok(())
    }

    pub(crate) fn fd_prestat_get(&mut self, mut memory: Memory<'_>, fd: u32, out: u32) -> Result {
        let name_len = self.preopen_name(fd)?.len().try_into().map_err(|_| Errno::Overflow)?;
        memory.store(memory.slot(out)?, Prestat { name_len });
        Ok(())
    }

    pub(crate) fn fd_prestat_dir_name(&mut self, mut memory: Memory<'_>, fd: u32, buffer: u32, len: u32) -> Result {
        let name = self.preopen_name(fd)?;
        memory.bytes_mut(buffer, len)?.get_mut(..name.len()).ok_or(Errno::NameTooLong)?.copy_from_slice(name);
        Ok(())
    }

    /// Start-up code counts up from 3 until it meets `EBADF`.
    fn preopen_name(&self, fd: u32) -> Result<&[u8], Errno> {
        self.table.get(fd, Rights::empty())?.preopen_name.as_deref().ok_or(Errno::BadF)
    }
}

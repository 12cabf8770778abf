//! Descriptors themselves: their numbers, flags, rights and preopened names.

use std::mem;

use crate::WasiCtx;
use crate::p1::abi::{self, FdFlags, Fdstat, Filetype, Prestat, Rights};
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;

impl WasiCtx {
    pub(crate) fn fd_close(&mut self, fd: u32) -> Result {
        let closed = self.fds.change(|slots| slots.remove(fd))?;
        self.host.files.close(&closed.file);
        Ok(())
    }

    /// Unlike `dup2`, this needs `to` to be open.
    pub(crate) fn fd_renumber(&mut self, from: u32, to: u32) -> Result {
        let replaced = self.fds.change(|slots| -> Result<_> {
            slots.get_mut(to)?;
            if from == to {
                return Ok(None);
            }
            let moved = slots.remove(from)?;
            Ok(Some(mem::replace(slots.get_mut(to)?, moved)))
        })?;
        if let Some(closed) = replaced {
            self.host.files.close(&closed.file);
        }
        Ok(())
    }

    pub(crate) fn fd_fdstat_get(&mut self, mut memory: Memory<'_>, fd: u32, out: u32) -> Result {
        let descriptor = self.fds.get(fd, Rights::empty())?;
        let out = memory.slot(out)?;
        let filetype = Filetype::from(descriptor.file.kind()?);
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
        self.fds.change(|slots| {
            let descriptor = slots.get_mut(fd)?;
            descriptor.require(Rights::FD_FDSTAT_SET_FLAGS)?;
            // Linux fixes the synchronisation flags at `open`. Keeping one that the guest has dropped does no harm;
            // pretending to add one would.
            let changeable = FdFlags::APPEND | FdFlags::NONBLOCK;
            if !descriptor.flags.contains(wanted - changeable) {
                return Err(Errno::Inval.into());
            }
            self.host.files.set_flags(&descriptor.file, wanted.into())?;
            descriptor.flags = (descriptor.flags - changeable) | wanted;
            Ok(())
        })
    }

    pub(crate) fn fd_fdstat_set_rights(&mut self, fd: u32, rights: u64, inheriting: u64) -> Result {
        let (rights, inheriting) = (Rights::from_bits_retain(rights), Rights::from_bits_retain(inheriting));
        self.fds.change(|slots| {
            let descriptor = slots.get_mut(fd)?;
            let (held, inheritable) = descriptor.visible_rights(Filetype::from(descriptor.file.kind()?));
            if !held.contains(rights) || !inheritable.contains(inheriting) {
                return Err(Errno::NotCapable.into());
            }
            (descriptor.rights, descriptor.inheriting) = (rights, inheriting);
            Ok(())
        })
    }

    /// Start-up code counts up from 3 until it meets `EBADF`.
    pub(crate) fn fd_prestat_get(&mut self, mut memory: Memory<'_>, fd: u32, out: u32) -> Result {
        let descriptor = self.fds.get(fd, Rights::empty())?;
        let name = descriptor.preopen_name.as_ref().ok_or(Errno::BadF)?;
        let name_len = name.len().try_into().map_err(|_| Errno::Overflow)?;
        memory.store(memory.slot(out)?, Prestat { name_len });
        Ok(())
    }

    pub(crate) fn fd_prestat_dir_name(&mut self, mut memory: Memory<'_>, fd: u32, buffer: u32, len: u32) -> Result {
        let descriptor = self.fds.get(fd, Rights::empty())?;
        let name = descriptor.preopen_name.as_ref().ok_or(Errno::NotDir)?;
        if name.len() > len as usize {
            return Err(Errno::NameTooLong.into());
        }
        Ok(memory.store_bytes(buffer, name)?)
    }
}

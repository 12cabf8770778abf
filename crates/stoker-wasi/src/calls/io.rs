//! A file's contents: reading, writing, seeking, sizing and flushing.

use std::num::NonZeroU64;

use rustix::fs::{Advice, FallocateFlags, FileType, SeekFrom, fadvise, fallocate, fdatasync, fsync, ftruncate, seek};
use rustix::io::{preadv, pwritev, retry_on_intr};

use crate::abi::Rights;
use crate::ctx::WasiCtx;
use crate::error::{Errno, Result};
use crate::memory::Memory;
use crate::stream::Transfer;

impl WasiCtx {
    pub(crate) fn fd_read(&mut self, mut memory: Memory<'_>, fd: u32, iovs: u32, count: u32, out: u32) -> Result {
        let transfer = self.transfer(fd, Rights::FD_READ)?;
        let out = memory.slot(out)?;
        let read = transfer.read(&mut memory.targets(iovs, count)?)?;
        memory.store(out, read as u32);
        Ok(())
    }

    pub(crate) fn fd_write(&mut self, mut memory: Memory<'_>, fd: u32, iovs: u32, count: u32, out: u32) -> Result {
        let transfer = self.transfer(fd, Rights::FD_WRITE)?;
        let out = memory.slot(out)?;
        let written = transfer.write(&mut memory.sources(iovs, count)?)?;
        memory.store(out, written as u32);
        Ok(())
    }

    fn transfer(&mut self, fd: u32, right: Rights) -> Result<Transfer<'_>, Errno> {
        Ok(Transfer::new(self.table.get_mut(fd, right)?, &self.waiter, self.virtual_host.is_some()))
    }

    pub(crate) fn fd_pread(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        iovs: u32,
        count: u32,
        offset: u64,
        out: u32,
    ) -> Result {
        let file = self.table.get(fd, Rights::FD_READ | Rights::FD_SEEK)?.fd()?;
        let out = memory.slot(out)?;
        let read = {
            let mut targets = memory.targets(iovs, count)?;
            retry_on_intr(|| preadv(file, &mut targets, offset))?
        };
        memory.store(out, read as u32);
        Ok(())
    }

    pub(crate) fn fd_pwrite(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        iovs: u32,
        count: u32,
        offset: u64,
        out: u32,
    ) -> Result {
        let file = self.table.get(fd, Rights::FD_WRITE | Rights::FD_SEEK)?.fd()?;
        let out = memory.slot(out)?;
        let written = {
            let sources = memory.sources(iovs, count)?;
            retry_on_intr(|| pwritev(file, &sources, offset))?
        };
        memory.store(out, written as u32);
        Ok(())
    }

    pub(crate) fn fd_seek(&mut self, mut memory: Memory<'_>, fd: u32, offset: i64, whence: u32, out: u32) -> Result {
        let target = match whence {
            // A negative offset keeps its bits, and the kernel refuses it.
            0 => SeekFrom::Start(offset as u64),
            1 => SeekFrom::Current(offset),
            2 => SeekFrom::End(offset),
            _ => return Err(Errno::Inval.into()),
        };
        let right = if target == SeekFrom::Current(0) { Rights::FD_TELL } else { Rights::FD_SEEK };
        let file = self.table.get(fd, right)?;
        let out = memory.slot(out)?;
        // Linux gives a directory a position. WASI does not.
        if file.node()?.kind == FileType::Directory {
            return Err(Errno::BadF.into());
        }
        memory.store(out, seek(file.fd()?, target)?);
        Ok(())
    }

    pub(crate) fn fd_tell(&mut self, memory: Memory<'_>, fd: u32, out: u32) -> Result {
        self.fd_seek(memory, fd, 0, 1, out)
    }

    pub(crate) fn fd_advise(&mut self, fd: u32, offset: u64, len: u64, advice: u32) -> Result {
        const ADVICE: [Advice; 6] =
            [Advice::Normal, Advice::Sequential, Advice::Random, Advice::WillNeed, Advice::DontNeed, Advice::NoReuse];
        let file = self.table.get(fd, Rights::FD_ADVISE)?.fd()?;
        let advice = ADVICE.get(advice as usize).ok_or(Errno::Inval)?;
        Ok(fadvise(file, offset, NonZeroU64::new(len), *advice)?)
    }

    pub(crate) fn fd_allocate(&mut self, fd: u32, offset: u64, len: u64) -> Result {
        let file = self.table.get(fd, Rights::FD_ALLOCATE)?.fd()?;
        Ok(retry_on_intr(|| fallocate(file, FallocateFlags::empty(), offset, len))?)
    }

    pub(crate) fn fd_filestat_set_size(&mut self, fd: u32, size: u64) -> Result {
        let file = self.table.get(fd, Rights::FD_FILESTAT_SET_SIZE)?.fd()?;
        Ok(retry_on_intr(|| ftruncate(file, size))?)
    }

    pub(crate) fn fd_sync(&mut self, fd: u32) -> Result {
        let file = self.table.get(fd, Rights::FD_SYNC)?.fd()?;
        Ok(retry_on_intr(|| fsync(file))?)
    }

    pub(crate) fn fd_datasync(&mut self, fd: u32) -> Result {
        let file = self.table.get(fd, Rights::FD_DATASYNC)?.fd()?;
        Ok(retry_on_intr(|| fdatasync(file))?)
    }
}

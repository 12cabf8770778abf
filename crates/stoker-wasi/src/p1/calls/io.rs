//! A file's contents: reading, writing, seeking, sizing and flushing.

use rustix::fs::{Advice, SeekFrom};

use crate::WasiCtx;
use crate::p1::abi::Rights;
use crate::p1::error::{Errno, Result};
use crate::p1::memory::Memory;

impl WasiCtx {
    pub(crate) fn fd_read(&mut self, mut memory: Memory<'_>, fd: u32, iovs: u32, count: u32, out: u32) -> Result {
        let file = &self.fds.get(fd, Rights::FD_READ)?.file;
        let out = memory.slot(out)?;
        let buffers = memory.buffers(iovs, count)?;
        let may_block = || file.may_block() == Ok(true);
        let read = memory.read_into(&buffers, may_block, |_, targets| self.host.read(file, targets))?;
        memory.store(out, read as u32);
        Ok(())
    }

    pub(crate) fn fd_write(&mut self, mut memory: Memory<'_>, fd: u32, iovs: u32, count: u32, out: u32) -> Result {
        let file = &self.fds.get(fd, Rights::FD_WRITE)?.file;
        let out = memory.slot(out)?;
        let buffers = memory.buffers(iovs, count)?;
        let written = memory.write_from(&buffers, |_, sources| self.host.write(file, sources))?;
        memory.store(out, written as u32);
        Ok(())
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
        let file = &self.fds.get(fd, Rights::FD_READ | Rights::FD_SEEK)?.file;
        let out = memory.slot(out)?;
        let (buffers, files) = (memory.buffers(iovs, count)?, &self.host.files);
        let read = memory.read_into(&buffers, || false, |done, targets| files.read_at(file, offset + done, targets))?;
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
        let file = &self.fds.get(fd, Rights::FD_WRITE | Rights::FD_SEEK)?.file;
        let out = memory.slot(out)?;
        let (buffers, files) = (memory.buffers(iovs, count)?, &mut self.host.files);
        let written = memory.write_from(&buffers, |done, sources| files.write_at(file, offset + done, sources))?;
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
        let file = &self.fds.get(fd, right)?.file;
        let out = memory.slot(out)?;
        memory.store(out, file.seek(target)?);
        Ok(())
    }

    pub(crate) fn fd_tell(&mut self, memory: Memory<'_>, fd: u32, out: u32) -> Result {
        self.fd_seek(memory, fd, 0, 1, out)
    }

    pub(crate) fn fd_advise(&mut self, fd: u32, offset: u64, len: u64, advice: u32) -> Result {
        const ADVICE: [Advice; 6] =
            [Advice::Normal, Advice::Sequential, Advice::Random, Advice::WillNeed, Advice::DontNeed, Advice::NoReuse];
        let file = &self.fds.get(fd, Rights::FD_ADVISE)?.file;
        let advice = ADVICE.get(advice as usize).ok_or(Errno::Inval)?;
        Ok(file.advise(offset, len, *advice)?)
    }

    pub(crate) fn fd_allocate(&mut self, fd: u32, offset: u64, len: u64) -> Result {
        let file = &self.fds.get(fd, Rights::FD_ALLOCATE)?.file;
        Ok(self.host.files.allocate(file, offset, len)?)
    }

    pub(crate) fn fd_filestat_set_size(&mut self, fd: u32, size: u64) -> Result {
        let file = &self.fds.get(fd, Rights::FD_FILESTAT_SET_SIZE)?.file;
        Ok(self.host.files.set_size(file, size)?)
    }

    pub(crate) fn fd_sync(&mut self, fd: u32) -> Result {
        Ok(self.fds.get(fd, Rights::FD_SYNC)?.file.sync()?)
    }

    pub(crate) fn fd_datasync(&mut self, fd: u32) -> Result {
        Ok(self.fds.get(fd, Rights::FD_DATASYNC)?.file.sync_data()?)
    }
}

//! A file's metadata.

use crate::WasiCtx;
use crate::host::fs::metadata::{Metadata, NewTime, NewTimes};
use crate::p1::abi::{self, Rights, TimeFlags};
use crate::p1::error::{Errno, Result};
use crate::p1::memory::{Memory, Record};

impl WasiCtx {
    /// `R` is the layout of the result, which depends on the version of WASI.
    pub(crate) fn fd_filestat_get<R: Record + From<Metadata>>(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        out: u32,
    ) -> Result {
        let metadata = self.host.files.stat(&self.fds.get(fd, Rights::FD_FILESTAT_GET)?.file)?;
        memory.store(memory.slot(out)?, R::from(metadata));
        Ok(())
    }

    pub(crate) fn path_filestat_get<R: Record + From<Metadata>>(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        out: u32,
    ) -> Result {
        let base = self.fds.get(fd, Rights::PATH_FILESTAT_GET)?;
        let (path, follow) = (&memory.path(path, len)?, abi::follows(lookup)?);
        let metadata = self.host.files.stat_at(&base.file, path, follow)?;
        memory.store(memory.slot(out)?, R::from(metadata));
        Ok(())
    }

    pub(crate) fn fd_filestat_set_times(&mut self, fd: u32, accessed: u64, modified: u64, flags: u32) -> Result {
        let times = new_times(accessed, modified, flags)?;
        let file = &self.fds.get(fd, Rights::FD_FILESTAT_SET_TIMES)?.file;
        Ok(self.host.files.set_times(file, times)?)
    }

    pub(crate) fn path_filestat_set_times(
        &mut self,
        memory: Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        accessed: u64,
        modified: u64,
        flags: u32,
    ) -> Result {
        let times = new_times(accessed, modified, flags)?;
        let base = self.fds.get(fd, Rights::PATH_FILESTAT_SET_TIMES)?;
        let (path, follow) = (&memory.path(path, len)?, abi::follows(lookup)?);
        Ok(self.host.files.set_times_at(&base.file, path, follow, times)?)
    }
}

fn new_times(accessed: u64, modified: u64, flags: u32) -> Result<NewTimes, Errno> {
    let flags: TimeFlags = abi::flags(flags)?;
    let choose = |time, given, now| match (flags.contains(given), flags.contains(now)) {
        (false, false) => Ok(NewTime::Keep),
        (false, true) => Ok(NewTime::Now),
        (true, false) => Ok(NewTime::At(time)),
        (true, true) => Err(Errno::Inval),
    };
    Ok(NewTimes {
        accessed: choose(accessed, TimeFlags::ATIM, TimeFlags::ATIM_NOW)?,
        modified: choose(modified, TimeFlags::MTIM, TimeFlags::MTIM_NOW)?,
    })
}

//! A file's metadata.

use rustix::fs::{AtFlags, FileType, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, fstat, futimens, utimensat};

use crate::abi::{self, Clock, Filestat, Filetype, NANOS_PER_SECOND, Rights, TimeFlags, timestamp};
use crate::ctx::WasiCtx;
use crate::descriptor::{Identity, identity};
use crate::error::{Errno, Result};
use crate::memory::Memory;
use crate::sandbox;

impl WasiCtx {
    pub(crate) fn fd_filestat_get(&mut self, mut memory: Memory<'_>, fd: u32, out: u32) -> Result {
        let descriptor = self.table.get(fd, Rights::FD_FILESTAT_GET)?;
        let out = memory.slot(out)?;
        let filestat = match descriptor.is_stdio() {
            true => Filestat { filetype: descriptor.filetype()? as u8, ..Filestat::default() },
            false => self.filestat(&descriptor.stat()?),
        };
        memory.store(out, filestat);
        Ok(())
    }

    pub(crate) fn path_filestat_get(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        lookup: u32,
        path: u32,
        len: u32,
        out: u32,
    ) -> Result {
        let dir = self.table.dir(fd, Rights::PATH_FILESTAT_GET)?;
        let out = memory.slot(out)?;
        let stat = sandbox::stat(dir, memory.path(path, len)?, abi::follows(lookup)?)?;
        memory.store(out, self.filestat(&stat));
        Ok(())
    }

    fn filestat(&mut self, stat: &Stat) -> Filestat {
        let (device, inode) = identity(stat);
        let real = Filestat {
            device,
            inode,
            filetype: Filetype::from(FileType::from_raw_mode(stat.st_mode)) as u8,
            links: stat.st_nlink as _,
            size: stat.st_size as u64,
            accessed: timestamp(stat.st_atime, stat.st_atime_nsec),
            modified: timestamp(stat.st_mtime, stat.st_mtime_nsec),
            changed: timestamp(stat.st_ctime, stat.st_ctime_nsec),
        };
        match &mut self.virtual_host {
            Some(host) => host.filestat(real),
            None => {
                self.observed.file_metadata = true;
                real
            }
        }
    }

    pub(crate) fn fd_filestat_set_times(&mut self, fd: u32, accessed: u64, modified: u64, flags: u32) -> Result {
        let times = NewTimes::new(accessed, modified, flags)?;
        let file = self.table.get(fd, Rights::FD_FILESTAT_SET_TIMES)?;
        futimens(file.fd()?, &times.for_host())?;
        if self.virtual_host.is_some() {
            self.set_virtual_times(file.node()?.identity, times);
        }
        Ok(())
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
        let times = NewTimes::new(accessed, modified, flags)?;
        let dir = self.table.dir(fd, Rights::PATH_FILESTAT_SET_TIMES)?;
        let file = sandbox::locate(dir, memory.path(path, len)?, abi::follows(lookup)?)?;
        utimensat(&file, c"", &times.for_host(), AtFlags::EMPTY_PATH)?;
        if self.virtual_host.is_some() {
            self.set_virtual_times(identity(&fstat(file)?), times);
        }
        Ok(())
    }

    /// A time that the guest chose is the same in every run, so it may read that back.
    fn set_virtual_times(&mut self, identity: Identity, times: NewTimes) {
        if let Some(host) = &mut self.virtual_host {
            let now = host.now(Clock::Realtime);
            let file = host.file(identity);
            file.accessed = times.accessed.apply(file.accessed, now);
            file.modified = times.modified.apply(file.modified, now);
        }
    }
}

#[derive(Clone, Copy)]
struct NewTimes {
    accessed: NewTime,
    modified: NewTime,
}

impl NewTimes {
    fn new(accessed: u64, modified: u64, flags: u32) -> Result<Self, Errno> {
        let flags: TimeFlags = abi::flags(flags)?;
        let choose = |time, given, now| match (flags.contains(given), flags.contains(now)) {
            (false, false) => Ok(NewTime::Keep),
            (false, true) => Ok(NewTime::Now),
            (true, false) => Ok(NewTime::At(time)),
            (true, true) => Err(Errno::Inval),
        };
        Ok(Self {
            accessed: choose(accessed, TimeFlags::ATIM, TimeFlags::ATIM_NOW)?,
            modified: choose(modified, TimeFlags::MTIM, TimeFlags::MTIM_NOW)?,
        })
    }

    fn for_host(self) -> Timestamps {
        Timestamps { last_access: self.accessed.for_host(), last_modification: self.modified.for_host() }
    }
}

#[derive(Clone, Copy)]
enum NewTime {
    Keep,
    Now,
    At(u64),
}

impl NewTime {
    fn for_host(self) -> Timespec {
        let (tv_sec, tv_nsec) = match self {
            Self::Keep => (0, UTIME_OMIT),
            Self::Now => (0, UTIME_NOW),
            Self::At(time) => ((time / NANOS_PER_SECOND) as _, (time % NANOS_PER_SECOND) as _),
        };
        Timespec { tv_sec, tv_nsec }
    }

    fn apply(self, old: u64, now: u64) -> u64 {
        match self {
            Self::Keep => old,
            Self::Now => now,
            Self::At(time) => time,
        }
    }
}

//! Reading a file's metadata, and setting its times.

use std::os::fd::AsFd;

use rustix::fs::{AtFlags, FileType, Stat, Timespec, Timestamps, UTIME_NOW, UTIME_OMIT, fstat, futimens, utimensat};

use super::FileSystem;
use super::digest::Source;
use super::sandbox::{self, Lookup};
use crate::host::clocks::{NANOS_PER_SECOND, timestamp};
use crate::host::error::Result;
use crate::host::file::{FileId, Node, OpenFile};

/// What a guest is told of a file. Times are in nanoseconds since 1970.
pub(crate) struct Metadata {
    pub id: FileId,
    pub kind: FileType,
    pub links: u64,
    pub size: u64,
    pub accessed: u64,
    pub modified: u64,
    pub changed: u64,
}

impl From<&Stat> for Metadata {
    fn from(stat: &Stat) -> Self {
        let Node { kind, id } = stat.into();
        Self {
            id,
            kind,
            links: stat.st_nlink as _,
            size: stat.st_size as u64,
            accessed: timestamp(stat.st_atime, stat.st_atime_nsec),
            modified: timestamp(stat.st_mtime, stat.st_mtime_nsec),
            changed: timestamp(stat.st_ctime, stat.st_ctime_nsec),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NewTimes {
    pub accessed: NewTime,
    pub modified: NewTime,
}

#[derive(Clone, Copy)]
pub(crate) enum NewTime {
    Keep,
    Now,
    At(u64),
}

impl From<NewTimes> for Timestamps {
    fn from(times: NewTimes) -> Self {
        let timespec = |time| match time {
            NewTime::Keep => Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            NewTime::Now => Timespec { tv_sec: 0, tv_nsec: UTIME_NOW },
            NewTime::At(time) => {
                Timespec { tv_sec: (time / NANOS_PER_SECOND) as _, tv_nsec: (time % NANOS_PER_SECOND) as _ }
            }
        };
        Self { last_access: timespec(times.accessed), last_modification: timespec(times.modified) }
    }
}

impl FileSystem {
    /// A standard stream has nothing but its kind, whatever is behind it.
    pub(crate) fn stat(&mut self, file: &OpenFile) -> Result<Metadata> {
        let Some(private) = file.private() else {
            let id = FileId { device: 0, inode: 0 };
            return Ok(Metadata { id, kind: file.kind()?, links: 0, size: 0, accessed: 0, modified: 0, changed: 0 });
        };
        self.show(Metadata::from(&file.stat()?), Source::Open(private.as_fd()))
    }

    pub(crate) fn stat_at(&mut self, dir: &OpenFile, path: &[u8], follow: bool) -> Result<Metadata> {
        let lookup = Lookup { dir: dir.base()?, path, follow };
        self.show(Metadata::from(&sandbox::stat(lookup)?), Source::Path(lookup))
    }

    fn show(&mut self, real: Metadata, source: Source<'_>) -> Result<Metadata> {
        let Some(files) = &mut self.virtual_files else {
            self.observed_metadata = true;
            return Ok(real);
        };
        files.metadata(&real, source, &self.waiter)
    }

    /// The numbers that [`Self::stat`] would give. Unlike that, this never reads the file for its date.
    #[cfg(feature = "p2")]
    pub(crate) fn identify(&mut self, file: &OpenFile) -> Result<FileId> {
        Ok(self.show_id(file.node()?.id))
    }

    #[cfg(feature = "p2")]
    pub(crate) fn identify_at(&mut self, dir: &OpenFile, path: &[u8], follow: bool) -> Result<FileId> {
        let stat = sandbox::stat(Lookup { dir: dir.base()?, path, follow })?;
        Ok(self.show_id(Node::from(&stat).id))
    }

    #[cfg(feature = "p2")]
    fn show_id(&mut self, real: FileId) -> FileId {
        self.observed_metadata |= self.virtual_files.is_none();
        self.virtual_files.as_mut().map_or(real, |files| files.id(real))
    }

    pub(crate) fn set_times(&mut self, file: &OpenFile, times: NewTimes) -> Result {
        futimens(file.permit_change()?.fd()?, &times.into())?;
        if let Some(files) = &mut self.virtual_files {
            files.set_times(file.node()?.id, times);
        }
        Ok(())
    }

    pub(crate) fn set_times_at(&mut self, dir: &OpenFile, path: &[u8], follow: bool, times: NewTimes) -> Result {
        let file = sandbox::locate(Lookup { dir: dir.permit_change()?.base()?, path, follow })?;
        utimensat(&file, c"", &times.into(), AtFlags::EMPTY_PATH)?;
        if let Some(files) = &mut self.virtual_files {
            files.set_times(Node::from(&fstat(file)?).id, times);
        }
        Ok(())
    }
}

//! A file's bytes at an offset, and its size.

use std::io::{IoSlice, IoSliceMut};

use rustix::fs::{FallocateFlags, fallocate, ftruncate};
use rustix::io::{preadv, pwritev, retry_on_intr};

use super::FileSystem;
use crate::host::error::Result;
use crate::host::file::OpenFile;

impl FileSystem {
    pub(crate) fn read_at(&self, file: &OpenFile, offset: u64, targets: &mut [IoSliceMut<'_>]) -> Result<usize> {
        let fd = file.fd()?;
        Ok(retry_on_intr(|| preadv(fd, targets, offset))?)
    }

    pub(crate) fn write_at(&mut self, file: &OpenFile, offset: u64, sources: &[IoSlice<'_>]) -> Result<usize> {
        self.before_write(file, Some(offset), sources)?;
        let fd = file.fd()?;
        Ok(retry_on_intr(|| pwritev(fd, sources, offset))?)
    }

    /// Writes at the end, in one step as with `O_APPEND`, which other users of the descriptor must not get.
    #[cfg(feature = "p2")]
    pub(crate) fn append(&mut self, file: &OpenFile, sources: &[IoSlice<'_>]) -> Result<usize> {
        use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
        use rustix::io::{Errno, ReadWriteFlags, pwritev2};

        self.before_write(file, None, sources)?;
        let fd = file.fd()?;
        match retry_on_intr(|| pwritev2(fd, sources, 0, ReadWriteFlags::APPEND)) {
            // Some file systems and emulators lack the flag or the call. Nothing else uses the descriptor meanwhile.
            Err(Errno::NOTSUP | Errno::NOSYS) => {
                let flags = fcntl_getfl(fd)?;
                fcntl_setfl(fd, flags | OFlags::APPEND)?;
                let written = retry_on_intr(|| pwritev(fd, sources, 0));
                fcntl_setfl(fd, flags)?;
                Ok(written?)
            }
            written => Ok(written?),
        }
    }

    /// Every write comes here first. With no `offset`, it is at the file's position.
    pub(in crate::host) fn before_write(
        &mut self,
        file: &OpenFile,
        offset: Option<u64>,
        sources: &[IoSlice<'_>],
    ) -> Result {
        self.virtual_files.as_mut().map_or(Ok(()), |files| files.written(file, offset, sources))
    }

    pub(crate) fn set_size(&mut self, file: &OpenFile, size: u64) -> Result {
        let fd = file.permit_change()?.fd()?;
        if let Some(files) = &mut self.virtual_files {
            files.replacing(&file.stat()?);
        }
        retry_on_intr(|| ftruncate(fd, size))?;
        self.after_resize(file)
    }

    pub(crate) fn allocate(&mut self, file: &OpenFile, offset: u64, len: u64) -> Result {
        let fd = file.permit_change()?.fd()?;
        retry_on_intr(|| fallocate(fd, FallocateFlags::empty(), offset, len))?;
        self.after_resize(file)
    }

    fn after_resize(&mut self, file: &OpenFile) -> Result {
        self.virtual_files.as_mut().map_or(Ok(()), |files| files.resized(file, file.stat()?.st_size as u64))
    }
}

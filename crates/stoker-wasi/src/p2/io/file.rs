//! Streams on files and on the standard streams. They hold no bytes, so there is nothing to flush, and nothing to lose.

use std::io::{IoSlice, IoSliceMut};
use std::sync::Arc;

use super::error::{IoError, StreamError, StreamResult};
use super::wait::Wait;
use crate::host::Host;
use crate::host::error::{Errno, Error};
use crate::host::file::OpenFile;
use crate::host::wait::Direction;
use crate::p2::bind::fatal;

/// Where in its file a stream reads or writes next.
#[derive(Clone, Copy)]
pub(in crate::p2) enum Place {
    Offset(u64),
    End,
    /// At the kernel's position: for a standard stream, and for a pipe or device, which has no offsets.
    Current,
    /// The file is not open in the stream's direction. The stream fails only when it is used, since C's `poll` makes one for each
    /// direction that it is asked about.
    Nowhere,
}

pub(in crate::p2) struct FileStream {
    pub file: Arc<OpenFile>,
    pub place: Place,
}

impl FileStream {
    pub(super) fn read(&mut self, host: &Host, max: usize, blocking: bool) -> StreamResult<Vec<u8>> {
        if max == 0 {
            return Ok(Vec::new());
        }
        let mut bytes = vec![0; max];
        let targets = &mut [IoSliceMut::new(&mut bytes)];
        let result = match self.place {
            Place::Offset(offset) => host.files.read_at(&self.file, offset, targets),
            Place::Nowhere => Err(Errno::BADF.into()),
            _ if blocking => host.read(&self.file, targets),
            _ => host.try_read(&self.file, targets),
        };
        let count = match result {
            Ok(0) => return Err(StreamError::Closed),
            Ok(count) => count,
            // Any other stream is always ready, so a guest that tried again would spin.
            Err(Error::Os(Errno::AGAIN)) if matches!(self.place, Place::Current) => 0,
            Err(error) => return Err(failure(error)),
        };
        self.advance(count);
        bytes.truncate(count);
        Ok(bytes)
    }

    /// In a deterministic run the read waits instead, which takes no virtual time.
    pub(super) fn is_readable(&self, wait: &mut Wait) -> bool {
        if wait.is_deterministic() || !matches!(self.place, Place::Current) {
            return true;
        }
        self.file.shared_fd().is_none_or(|fd| wait.descriptor(fd, Direction::Read))
    }

    /// Returns once the file has taken everything, even if it is a pipe.
    pub(super) fn write(&mut self, host: &mut Host, mut bytes: &[u8]) -> StreamResult<()> {
        while !bytes.is_empty() {
            let sources = &mut [IoSlice::new(bytes)];
            let result = match self.place {
                Place::Offset(offset) => host.files.write_at(&self.file, offset, sources),
                Place::End => host.files.append(&self.file, sources),
                Place::Current => host.write(&self.file, sources),
                Place::Nowhere => Err(Errno::BADF.into()),
            };
            let count = match result {
                Ok(0) | Err(Error::Os(Errno::PIPE)) => return Err(StreamError::Closed),
                result => result.map_err(failure)?,
            };
            self.advance(count);
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// The kernel moves nothing at an offset of 2⁶³ or more, so this cannot overflow.
    fn advance(&mut self, count: usize) {
        if let Place::Offset(offset) = &mut self.place {
            *offset += count as u64;
        }
    }
}

/// A descriptor and its streams may be dropped in any order. The last of them closes the file.
pub(in crate::p2) fn release(host: &mut Host, file: Arc<OpenFile>) {
    if let Some(file) = Arc::into_inner(file) {
        host.files.close(&file);
    }
}

fn failure(error: Error) -> StreamError {
    match error {
        Error::Os(errno) => StreamError::LastOperationFailed(IoError::new(errno)),
        error => StreamError::Trap(fatal(error)),
    }
}

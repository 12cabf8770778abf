//! Input streams.

use std::mem;

use super::error::{StreamError, StreamResult};
use super::file::{FileStream, release};
use super::poll::Pollable;
use super::wait::{Wait, until};
use crate::host::Host;

/// A source of bytes for a guest. It is [ready](Pollable) when a read would give bytes or an error.
pub trait InputStream: Pollable {
    /// Gives up to `max` bytes, or none if none have come yet. This must not block. `max` is at most 64 KiB, and may be 0.
    ///
    /// # Errors
    ///
    /// [`StreamError::Closed`] at the end of the input.
    fn read(&mut self, max: usize) -> StreamResult<Vec<u8>>;
}

/// The resource `wasi:io/streams.input-stream`.
pub struct DynInputStream(Source);

enum Source {
    /// This alone needs the context's services.
    File(FileStream),
    Other(Box<dyn InputStream>),
    Closed,
}

impl DynInputStream {
    pub(in crate::p2) const CLOSED: Self = Self(Source::Closed);

    /// Gives `stream` the rest of the interface: the blocking forms, skipping and splicing.
    pub fn new(stream: impl InputStream) -> Self {
        Self(Source::Other(Box::new(stream)))
    }

    pub(in crate::p2) fn of_file(stream: FileStream) -> Self {
        Self(Source::File(stream))
    }

    pub(super) fn read(&mut self, host: &mut Host, max: usize) -> StreamResult<Vec<u8>> {
        self.read_once(host, max, false)
    }

    pub(super) fn blocking_read(&mut self, host: &mut Host, max: usize) -> StreamResult<Vec<u8>> {
        let mut bytes = self.read_once(host, max, true)?;
        while bytes.is_empty() {
            until(host, |wait| self.ready(wait).then_some(()))?;
            bytes = self.read_once(host, max, true)?;
            if max == 0 {
                break;
            }
        }
        Ok(bytes)
    }

    /// If it `may_block`, a file waits in its read, which saves a system call.
    fn read_once(&mut self, host: &mut Host, max: usize, may_block: bool) -> StreamResult<Vec<u8>> {
        let result = match &mut self.0 {
            Source::File(stream) => stream.read(host, max, may_block),
            Source::Other(stream) => stream.read(max),
            Source::Closed => Err(StreamError::Closed),
        };
        result.inspect_err(|_| mem::replace(self, Self::CLOSED).close(host))
    }

    pub(super) fn close(self, host: &mut Host) {
        if let Source::File(stream) = self.0 {
            release(host, stream.file);
        }
    }
}

impl Pollable for DynInputStream {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        match &mut self.0 {
            Source::File(stream) => stream.is_readable(wait),
            Source::Other(stream) => stream.ready(wait),
            Source::Closed => true,
        }
    }
}

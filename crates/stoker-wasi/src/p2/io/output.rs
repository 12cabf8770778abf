//! Output streams, and the permits that bound each write.

use std::mem;

use stoker::Error;

use super::error::{StreamError, StreamResult};
use super::file::{FileStream, release};
use super::poll::Pollable;
use super::wait::{Wait, until};
use crate::host::Host;

/// The most that `check-write` ever permits, which also bounds the buffer of `write-zeroes`.
const MAX_PERMIT: usize = 1 << 20;
/// The most that WASI lets a blocking write have.
const MAX_BLOCKING_WRITE: usize = 4096;

/// A destination for a guest's bytes. It is [ready](Pollable) when `check_write` would give more than 0, or an error. No method
/// may block.
pub trait OutputStream: Pollable {
    /// How many bytes the next write may have. Only a write or a flush may lower that.
    fn check_write(&mut self) -> StreamResult<usize>;

    /// Takes all of `bytes`, which are no more than `check_write` has just permitted.
    fn write(&mut self, bytes: &[u8]) -> StreamResult<()>;

    /// Starts to pass on what has been written. Until that is done, `check_write` gives 0.
    fn flush(&mut self) -> StreamResult<()>;
}

/// The resource `wasi:io/streams.output-stream`.
pub struct DynOutputStream(Sink);

enum Sink {
    /// This alone needs the context's services.
    File(FileStream),
    Other(Box<dyn OutputStream>),
    Closed,
}

impl DynOutputStream {
    pub(in crate::p2) const CLOSED: Self = Self(Sink::Closed);

    /// Gives `stream` the rest of the interface: the blocking forms, zeroes and splicing. A guest that writes more than it is
    /// permitted traps.
    pub fn new(stream: impl OutputStream) -> Self {
        Self(Sink::Other(Box::new(stream)))
    }

    pub(in crate::p2) fn of_file(stream: FileStream) -> Self {
        Self(Sink::File(stream))
    }

    pub(super) fn check_write(&mut self) -> StreamResult<usize> {
        Ok(self.unless_file(MAX_PERMIT, |stream| stream.check_write())?.min(MAX_PERMIT))
    }

    pub(super) fn flush(&mut self) -> StreamResult<()> {
        self.unless_file((), |stream| stream.flush())
    }

    /// Does what a file has no need of.
    fn unless_file<R>(
        &mut self,
        for_file: R,
        operation: impl FnOnce(&mut dyn OutputStream) -> StreamResult<R>,
    ) -> StreamResult<R> {
        match &mut self.0 {
            Sink::File(_) => Ok(for_file),
            Sink::Other(stream) => operation(&mut **stream).inspect_err(|_| *self = Self::CLOSED),
            Sink::Closed => Err(StreamError::Closed),
        }
    }

    pub(super) fn write(&mut self, host: &mut Host, bytes: &[u8]) -> StreamResult<()> {
        within(bytes.len() as u64, self.check_write()?, "write")?;
        self.write_permitted(host, bytes)
    }

    pub(super) fn write_zeroes(&mut self, host: &mut Host, len: u64) -> StreamResult<()> {
        let len = within(len, self.check_write()?, "write-zeroes")?;
        self.write_permitted(host, &vec![0; len])
    }

    fn write_permitted(&mut self, host: &mut Host, bytes: &[u8]) -> StreamResult<()> {
        let result = match &mut self.0 {
            _ if bytes.is_empty() => Ok(()),
            Sink::File(stream) => stream.write(host, bytes),
            Sink::Other(stream) => stream.write(bytes),
            Sink::Closed => Err(StreamError::Closed),
        };
        result.inspect_err(|_| mem::replace(self, Self::CLOSED).close(host))
    }

    /// Waits until a write may have at least one byte.
    pub(super) fn await_permit(&mut self, host: &mut Host) -> StreamResult<usize> {
        loop {
            match self.check_write()? {
                0 => until(host, |wait| self.ready(wait).then_some(()))?,
                permit => return Ok(permit),
            }
        }
    }

    pub(super) fn blocking_flush(&mut self, host: &mut Host) -> StreamResult<()> {
        self.flush()?;
        self.await_permit(host).map(drop)
    }

    pub(super) fn blocking_write_and_flush(&mut self, host: &mut Host, mut bytes: &[u8]) -> StreamResult<()> {
        within(bytes.len() as u64, MAX_BLOCKING_WRITE, "blocking-write-and-flush")?;
        loop {
            let (now, later) = bytes.split_at(self.await_permit(host)?.min(bytes.len()));
            self.write_permitted(host, now)?;
            bytes = later;
            if bytes.is_empty() {
                break;
            }
        }
        // A stream that closes on taking the last byte has still taken them all.
        match self.blocking_flush(host) {
            Err(StreamError::Closed) => Ok(()),
            result => result,
        }
    }

    pub(super) fn blocking_write_zeroes_and_flush(&mut self, host: &mut Host, len: u64) -> StreamResult<()> {
        let len = within(len, MAX_BLOCKING_WRITE, "blocking-write-zeroes-and-flush")?;
        self.blocking_write_and_flush(host, &[0; MAX_BLOCKING_WRITE][..len])
    }

    pub(super) fn close(self, host: &mut Host) {
        if let Sink::File(stream) = self.0 {
            release(host, stream.file);
        }
    }
}

impl Pollable for DynOutputStream {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        match &mut self.0 {
            Sink::Other(stream) => stream.ready(wait),
            Sink::File(_) | Sink::Closed => true,
        }
    }
}

fn within(len: u64, permit: usize, call: &str) -> stoker::Result<usize> {
    if len > permit as u64 {
        return Err(Error::host(format!("{call}: {len} bytes are more than the {permit} that are permitted")));
    }
    Ok(len as usize)
}

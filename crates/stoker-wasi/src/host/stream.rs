//! Reads and writes at a file's position, and the waits they may need.
//!
//! A plain blocking transfer is one system call. Two things must keep it from blocking in the kernel: the guest's
//! `NONBLOCK` flag, and a cancellation, which only a `poll` can see. A private file then has `O_NONBLOCK` on the host.
//! A standard stream cannot have it, since the flag would reach the shell and every other process that shares the
//! stream, and would outlive a crash. There a read polls first, and a write asks for `RWF_NOWAIT`.
//!
//! The reverse happens too: the host may hand us a stream that already has `O_NONBLOCK`. So `EAGAIN` reaches only a
//! guest that asked for it, and never from standard output or error.

use std::io::{IoSlice, IoSliceMut};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::fs::FileType;
use rustix::io::{ReadWriteFlags, pwritev2, read, readv, retry_on_intr, write, writev};
use rustix::pipe::PIPE_BUF;

use super::error::{Errno, Error, Result};
use super::file::{Handle, OpenFile};
use super::wait::{Direction, Waiter};
use crate::lock;

/// The offset that tells `pwritev2` to use the file's position.
const CURRENT_POSITION: u64 = u64::MAX;

/// One read or write.
pub(crate) struct Transfer<'a> {
    file: &'a OpenFile,
    waiter: &'a Waiter,
    deterministic: bool,
    blocking: bool,
}

impl<'a> Transfer<'a> {
    pub(crate) fn new(file: &'a OpenFile, waiter: &'a Waiter, deterministic: bool) -> Self {
        // `EAGAIN` would tell the guest how fast the other end is.
        let blocking = deterministic || !file.is_nonblocking();
        Self { file, waiter, deterministic, blocking }
    }

    #[cfg(feature = "p2")]
    pub(crate) fn nonblocking(self) -> Self {
        Self { blocking: self.deterministic, ..self }
    }

    pub(crate) fn read(self, mut targets: &mut [IoSliceMut<'_>]) -> Result<usize> {
        if let Handle::Memory(buffer) = &self.file.handle {
            return Ok(buffer.read(targets)?);
        }
        // The size of a short read would also tell how fast the other end is.
        // A terminal is exempt: it gives whole lines, however they were typed.
        let fill = self.deterministic && matches!(self.file.node()?.kind, FileType::Fifo | FileType::Socket);
        let _turn = if targets.is_empty() { None } else { self.take_turn()? };
        let mut total = 0;
        while !targets.is_empty() {
            let count = match self.read_some(targets) {
                Err(Error::Os(_)) if total > 0 => break,
                result => result?,
            };
            total += count;
            if count == 0 || !fill {
                break;
            }
            IoSliceMut::advance_slices(&mut targets, count);
        }
        Ok(total)
    }

    /// A blocking write takes everything, unless an error stops it. The guest then gets the count so far, and meets
    /// the error at its next call.
    pub(crate) fn write(mut self, mut sources: &mut [IoSlice<'_>]) -> Result<usize> {
        if let Handle::Memory(buffer) = &self.file.handle {
            return Ok(buffer.write(sources)?);
        }
        // Go sets `NONBLOCK` on its standard streams, but its runtime prints with a bare write that cannot take `EAGAIN`.
        self.blocking |= self.file.is_stdio();
        let _turn = if sources.is_empty() { None } else { self.take_turn()? };
        let mut total = 0;
        while !sources.is_empty() {
            match self.write_some(sources) {
                Ok(0) => break,
                Ok(count) => {
                    total += count;
                    IoSlice::advance_slices(&mut sources, count);
                }
                Err(Error::Os(Errno::AGAIN)) if self.blocking => self.ready(Direction::Write)?,
                Err(Error::Os(_)) if total > 0 => break,
                Err(error) => return Err(error),
            }
        }
        Ok(total)
    }

    /// Whether a plain system call could block, though the guest may have to be cancelled.
    fn could_miss_cancellation(&self) -> Result<bool> {
        Ok(self.waiter.is_cancellable() && self.file.is_stdio() && self.file.may_block()?)
    }

    /// Two threads could poll for the same byte, and the loser would then block in the kernel. So they take turns. One
    /// that waits for its turn would have had to wait for the stream anyway.
    fn take_turn(&self) -> Result<Option<MutexGuard<'a, ()>>> {
        if !self.could_miss_cancellation()? {
            Ok(None)
        } else if self.blocking {
            Ok(Some(lock(&self.file.turn)))
        } else {
            Ok(Some(self.file.turn.try_lock().map_err(|_| Errno::AGAIN)?))
        }
    }

    fn read_some(&self, targets: &mut [IoSliceMut<'_>]) -> Result<usize> {
        // A private FIFO needs the poll too if `O_NONBLOCK` kept its `open` from waiting for a writer. Until one comes,
        // a read would report the end of the file, whereas a poll waits.
        let poll_first = match self.blocking {
            true => self.waiter.is_cancellable() || self.file.is_nonblocking(),
            false => self.file.is_stdio() || !self.file.is_nonblocking(),
        };
        if poll_first && self.file.may_block()? {
            self.ready(Direction::Read)?;
        }
        let fd = self.file.fd()?;
        loop {
            let result = retry_on_intr(|| match &mut *targets {
                [only] => read(fd, &mut **only),
                several => readv(fd, several),
            });
            match result {
                Err(Errno::AGAIN) if self.blocking => self.ready(Direction::Read)?,
                result => return Ok(result?),
            }
        }
    }

    fn write_some(&self, sources: &[IoSlice<'_>]) -> Result<usize> {
        if self.could_miss_cancellation()? {
            return self.write_without_blocking(sources);
        }
        let fd = self.file.fd()?;
        Ok(retry_on_intr(|| match sources {
            [only] => write(fd, only),
            several => writev(fd, several),
        })?)
    }

    fn write_without_blocking(&self, sources: &[IoSlice<'_>]) -> Result<usize> {
        if self.file.takes_nowait.load(Relaxed) {
            let fd = self.file.fd()?;
            let result = retry_on_intr(|| pwritev2(fd, sources, CURRENT_POSITION, ReadWriteFlags::NOWAIT));
            match result {
                Err(Errno::NOTSUP | Errno::NOSYS) => self.file.takes_nowait.store(false, Relaxed),
                result => return Ok(result?),
            }
        }
        // Named FIFOs, terminals and the pipes of older kernels. One that polls as writable has room for `PIPE_BUF`.
        self.ready(Direction::Write)?;
        let (fd, first) = (self.file.fd()?, &sources[0]);
        Ok(retry_on_intr(|| write(fd, &first[..first.len().min(PIPE_BUF)]))?)
    }

    /// Returns once the file is ready. A transfer that may not wait for that gets `EAGAIN`.
    fn ready(&self, direction: Direction) -> Result {
        let timeout = if self.blocking { Duration::MAX } else { Duration::ZERO };
        match self.waiter.wait_for(self.file.fd()?, direction, timeout)? {
            true => Ok(()),
            false => Err(Errno::AGAIN.into()),
        }
    }
}

//! Waiting, and ending a wait from another thread.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno as HostErrno;
use smallvec::{SmallVec, smallvec};

use crate::abi::Direction;
use crate::error::{Error, Result};

/// Ends the waits of the guests that were [given it](crate::WasiCtxBuilder::cancellation).
///
/// Interrupting a store stops running code, but not a guest that sleeps or waits for a pipe. This stops those. Clones
/// share one state.
#[derive(Clone, Debug)]
pub struct Cancellation(Arc<OwnedFd>);

impl Cancellation {
    /// Makes a handle that is not yet cancelled.
    ///
    /// # Errors
    ///
    /// If the process cannot open one more file descriptor.
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?)))
    }

    /// Makes the current wait, and every later one, fail with the trap `Interrupted`.
    ///
    /// This is one `write`, so a signal handler may call it.
    pub fn cancel(&self) {
        // Nothing reads the counter, so it stays readable for good. The write fails only if it is already full.
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

pub(crate) type PollSet<'a> = SmallVec<[PollFd<'a>; 4]>;

impl From<Direction> for PollFlags {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Read => Self::IN,
            Direction::Write => Self::OUT,
        }
    }
}

/// The one place where a context waits, so that no wait can miss a cancellation.
#[derive(Debug, Default)]
pub(crate) struct Waiter(pub Option<Cancellation>);

impl Waiter {
    pub(crate) fn is_cancellable(&self) -> bool {
        self.0.is_some()
    }

    /// Waits until one of `set` is ready, which gives `true`, or until all of `timeout` has passed.
    pub(crate) fn wait<'a>(&'a self, set: &mut PollSet<'a>, timeout: Option<Duration>) -> Result<bool> {
        set.extend(self.0.iter().map(|cancellation| PollFd::new(&cancellation.0, PollFlags::IN)));
        let ready = poll_through_signals(set, timeout);
        if self.is_cancellable() && set.pop().is_some_and(|event| !event.revents().is_empty()) {
            return Err(Error::Interrupted);
        }
        Ok(ready? > 0)
    }

    pub(crate) fn wait_for(&self, fd: BorrowedFd<'_>, direction: Direction, timeout: Option<Duration>) -> Result<bool> {
        self.wait(&mut smallvec![PollFd::from_borrowed_fd(fd, direction.into())], timeout)
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result {
        self.wait(&mut PollSet::new(), Some(time)).map(drop)
    }
}

/// The host's signals, such as a profiler's, are not the guest's business: go on for the time that is left.
fn poll_through_signals(set: &mut [PollFd<'_>], timeout: Option<Duration>) -> Result<usize, HostErrno> {
    if set.is_empty() && timeout == Some(Duration::ZERO) {
        return Ok(0);
    }
    let start = Instant::now();
    let mut left = timeout;
    loop {
        // A time too long for a `timespec` is for ever.
        match poll(set, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
            Err(HostErrno::INTR) => left = timeout.map(|timeout| timeout.saturating_sub(start.elapsed())),
            result => return result,
        }
    }
}

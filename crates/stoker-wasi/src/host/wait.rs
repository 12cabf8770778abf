//! Waiting, and ending a wait from another thread.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use smallvec::{SmallVec, smallvec};

use super::error::{Errno, Error, Result};

/// Ends the waits of the guests that were [given it](crate::WasiCtxBuilder::cancellation).
///
/// Interrupting a store stops running code, but not a guest that sleeps or waits for a pipe. This stops those. Clones
/// share one state.
#[derive(Clone, Debug)]
pub struct Cancellation {
    /// It is cancelled once any of these is readable. The first is an `eventfd` of our own.
    triggers: Arc<[Arc<OwnedFd>]>,
}

impl Cancellation {
    /// Makes a handle that is not yet cancelled.
    ///
    /// # Errors
    ///
    /// If the process cannot open one more file descriptor.
    pub fn new() -> io::Result<Self> {
        Ok(Self { triggers: [event()?].into() })
    }

    /// Makes a handle that is also cancelled while `fd` is readable, such as a pipe to which a signal handler writes.
    ///
    /// # Errors
    ///
    /// If the process cannot open one more file descriptor.
    pub fn when_readable(fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { triggers: [event()?, fd.into()].into() })
    }

    /// Makes a handle that is also cancelled whenever `outer` is, but leaves that alone.
    pub(crate) fn within(outer: Option<&Self>) -> io::Result<Self> {
        let inherited = outer.into_iter().flat_map(|outer| outer.triggers.iter().cloned());
        Ok(Self { triggers: [event()?].into_iter().chain(inherited).collect() })
    }

    /// Makes the current wait, and every later one, fail with the trap `Interrupted`.
    ///
    /// This is one `write`, so a signal handler may call it.
    pub fn cancel(&self) {
        // Nothing reads the counter, so it stays readable for good. The write fails only if it is already full.
        let _ = rustix::io::write(&self.triggers[0], &1u64.to_ne_bytes());
    }
}

fn event() -> io::Result<Arc<OwnedFd>> {
    Ok(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into())
}

pub(crate) type PollSet<'a> = SmallVec<[PollFd<'a>; 4]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Read,
    Write,
}

impl From<Direction> for PollFlags {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Read => Self::IN,
            Direction::Write => Self::OUT,
        }
    }
}

/// What an embedder wants done before a wait.
#[derive(Clone)]
pub(crate) struct Hook(pub Arc<dyn Fn() + Send + Sync>);

impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hook")
    }
}

/// The one place where a context waits, so that no wait can miss a cancellation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Waiter {
    pub cancellation: Option<Cancellation>,
    pub before_wait: Option<Hook>,
}

impl Waiter {
    pub(crate) fn is_cancellable(&self) -> bool {
        self.cancellation.is_some()
    }

    /// Waits until one of `set` is ready, which gives `true`, or until all of `timeout` has passed.
    pub(crate) fn wait<'a>(&'a self, set: &mut PollSet<'a>, timeout: Duration) -> Result<bool> {
        if let Some(Hook(hook)) = &self.before_wait
            && !timeout.is_zero()
        {
            hook();
        }
        let wanted = set.len();
        if let Some(cancellation) = &self.cancellation {
            set.extend(cancellation.triggers.iter().map(|trigger| PollFd::new(trigger, PollFlags::IN)));
        }
        let ready = poll_through_signals(set, timeout);
        if set.drain(wanted..).any(|trigger| !trigger.revents().is_empty()) {
            return Err(Error::Interrupted);
        }
        Ok(ready? > 0)
    }

    pub(crate) fn wait_for(&self, fd: BorrowedFd<'_>, direction: Direction, timeout: Duration) -> Result<bool> {
        self.wait(&mut smallvec![PollFd::from_borrowed_fd(fd, direction.into())], timeout)
    }

    pub(crate) fn sleep(&self, time: Duration) -> Result {
        self.wait(&mut PollSet::new(), time).map(drop)
    }

    /// Lets a cancellation end long work that is not a wait.
    pub(crate) fn check(&self) -> Result {
        self.sleep(Duration::ZERO)
    }
}

/// The host's signals, such as a profiler's, are not the guest's business: go on for the time that is left.
fn poll_through_signals(set: &mut [PollFd<'_>], timeout: Duration) -> Result<usize, Errno> {
    if set.is_empty() && timeout == Duration::ZERO {
        return Ok(0);
    }
    let start = Instant::now();
    let mut left = timeout;
    loop {
        // A time too long for a `timespec` is for ever.
        match poll(set, Timespec::try_from(left).ok().as_ref()) {
            Err(Errno::INTR) => left = timeout.saturating_sub(start.elapsed()),
            result => return result,
        }
    }
}

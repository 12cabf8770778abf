//! Writing to a pipe or a terminal, whose reader must not keep a process alive that has been asked to stop.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;

use crate::process::stop;

/// How long a stream may take nothing before a request to stop gives it up.
const PATIENCE: Duration = Duration::from_secs(1);
/// How often a writer that waits looks for such a request.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

pub static STDOUT: Stream<BorrowedFd<'static>> = Stream::new(rustix::stdio::stdout());
pub static STDERR: Stream<BorrowedFd<'static>> = Stream::new(rustix::stdio::stderr());

/// An unbuffered writer. It waits for as long as it takes, unless the process has been [asked to stop](stop), or
/// its [waits are limited](Self::limit_waits).
#[derive(Debug)]
pub struct Stream<F> {
    file: F,
    max_wait: OnceLock<Duration>,
    is_given_up: AtomicBool,
    has_lost: AtomicBool,
}

impl<F: AsFd> Stream<F> {
    pub const fn new(file: F) -> Self {
        Self { file, max_wait: OnceLock::new(), is_given_up: AtomicBool::new(false), has_lost: AtomicBool::new(false) }
    }

    /// Once it has taken nothing for so long, writes fail at once until it has room again.
    pub fn limit_waits(&self, max_wait: Duration) {
        self.max_wait.get_or_init(|| max_wait.max(PATIENCE));
    }

    /// Whether a write has been given up since this was last asked.
    pub fn take_loss(&self) -> bool {
        self.has_lost.swap(false, Relaxed)
    }

    fn wait_for_room(&self) -> io::Result<()> {
        let start = Instant::now();
        loop {
            let wait = if self.is_given_up.load(Relaxed) { Timespec::default() } else { TICK };
            let polled = poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&wait));
            let is_stopping = stop::requested().is_some();
            if !matches!(polled, Ok(0) | Err(Errno::INTR)) {
                self.is_given_up.fetch_and(is_stopping, Relaxed);
                return Ok(polled.map(drop)?);
            }
            let patience = if is_stopping { Some(&PATIENCE) } else { self.max_wait.get() };
            let is_given_up = patience.is_some_and(|&it| self.is_given_up.load(Relaxed) || start.elapsed() > it);
            self.is_given_up.store(is_given_up, Relaxed);
            if is_given_up {
                self.has_lost.store(true, Relaxed);
                let context = if is_stopping { ", and the run was stopped" } else { "" };
                return Err(io::Error::new(ErrorKind::TimedOut, format!("nothing is reading it{context}")));
            }
        }
    }
}

impl<F: AsFd> Write for &Stream<F> {
    fn write(&mut self, mut bytes: &[u8]) -> io::Result<usize> {
        if stop::is_possible() {
            self.wait_for_room()?;
            // A pipe that has room is sure to take this much.
            bytes = &bytes[..bytes.len().min(PIPE_BUF)];
        }
        loop {
            match rustix::io::write(&self.file, bytes) {
                // Another process has made it non-blocking.
                Err(Errno::AGAIN) => self.wait_for_room()?,
                written => return Ok(written?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

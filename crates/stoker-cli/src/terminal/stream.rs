//! Writing to a pipe or a terminal, whose reader must not keep a process alive that has been asked to stop.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd};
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

/// An unbuffered writer. It waits for as long as it takes, unless the process has been [asked to stop](stop).
#[derive(Debug)]
pub struct Stream<F> {
    file: F,
    is_given_up: AtomicBool,
}

impl<F: AsFd> Stream<F> {
    pub const fn new(file: F) -> Self {
        Self { file, is_given_up: AtomicBool::new(false) }
    }

    fn wait_for_room(&self) -> io::Result<()> {
        let start = Instant::now();
        loop {
            let wait = if self.is_given_up.load(Relaxed) { Timespec::default() } else { TICK };
            match poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&wait)) {
                Ok(0) | Err(Errno::INTR) => {}
                ready => return Ok(ready.map(drop)?),
            }
            let is_given_up =
                stop::requested().is_some() && (self.is_given_up.load(Relaxed) || start.elapsed() > PATIENCE);
            self.is_given_up.store(is_given_up, Relaxed);
            if is_given_up {
                return Err(io::Error::new(ErrorKind::TimedOut, "nothing is reading it, and the run was stopped"));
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

//! Waiting for the first of several timers and files.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, tell};
use rustix::io::ioctl_fionread;

use super::clocks::Clocks;
use super::error::Result;
use super::file::OpenFile;
use super::wait::{Direction, PollSet, Waiter};

/// What is said of a file whose exact count is unknown: it can move a byte, at least.
const SOME_BYTES: u64 = 1;

pub(crate) enum Interest {
    /// Nanoseconds from the start of the wait.
    Delay(u64),
    File(Arc<OpenFile>, Direction),
}

/// An interest that has been met.
pub(crate) struct Ready {
    /// Its place among the interests.
    pub index: usize,
    /// How many bytes its file can move.
    pub bytes: u64,
    pub hangup: bool,
}

/// Every file is ready at once: the read or write will wait instead, which takes no virtual time.
pub(super) fn in_virtual_time(interests: &[Interest], clocks: &mut Clocks) -> Result<Vec<Ready>> {
    let delay = |interest: &Interest| if let Interest::Delay(delay) = interest { *delay } else { 0 };
    let waited = interests.iter().map(delay).min().unwrap_or(0);
    clocks.skip(waited);

    let mut ready = Vec::new();
    for (index, interest) in interests.iter().enumerate() {
        let bytes = match *interest {
            Interest::Delay(delay) if delay > waited => continue,
            Interest::Delay(_) => 0,
            Interest::File(ref file, Direction::Read) if !file.is_stdio() => left_to_read(file)?.unwrap_or(SOME_BYTES),
            Interest::File(..) => SOME_BYTES,
        };
        ready.push(Ready { index, bytes, hangup: false });
    }
    Ok(ready)
}

pub(super) fn in_real_time(interests: &[Interest], waiter: &Waiter) -> Result<Vec<Ready>> {
    // One entry per descriptor, since `poll` takes no more entries than the process may have files.
    let mut wanted = BTreeMap::new();
    let mut timeout = Duration::MAX;
    for interest in interests {
        match *interest {
            Interest::Delay(delay) => timeout = timeout.min(Duration::from_nanos(delay)),
            Interest::File(ref file, direction) => match file.fd() {
                Ok(fd) => wanted.entry(fd.as_raw_fd()).or_insert((fd, PollFlags::empty())).1 |= direction.into(),
                // A stream in memory is always ready, so the rest are only looked at.
                Err(_) => timeout = Duration::ZERO,
            },
        }
    }

    let mut set: PollSet<'_> = wanted.values().map(|&(fd, flags)| PollFd::from_borrowed_fd(fd, flags)).collect();
    let start = Instant::now();
    let woken = waiter.wait(&mut set, timeout)?;
    let waited = if woken { start.elapsed() } else { start.elapsed().max(timeout) };
    let states: BTreeMap<_, _> = wanted.keys().zip(set.iter().map(PollFd::revents)).collect();

    let mut ready = Vec::new();
    for (index, interest) in interests.iter().enumerate() {
        match *interest {
            Interest::Delay(delay) if Duration::from_nanos(delay) > waited => {}
            Interest::Delay(_) => ready.push(Ready { index, bytes: 0, hangup: false }),
            Interest::File(ref file, direction) => {
                let state = file.fd().map_or(direction.into(), |fd| states[&fd.as_raw_fd()]);
                let hangup = state.intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL);
                if hangup || state.contains(direction.into()) {
                    ready.push(Ready { index, bytes: available(file, direction)?, hangup });
                }
            }
        }
    }
    Ok(ready)
}

/// How many bytes a ready file can move.
fn available(file: &OpenFile, direction: Direction) -> Result<u64> {
    let (Ok(fd), Direction::Read) = (file.fd(), direction) else { return Ok(SOME_BYTES) };
    Ok(left_to_read(file)?.unwrap_or_else(|| ioctl_fionread(fd).unwrap_or(SOME_BYTES)))
}

/// The bytes after the position, if this is a regular file.
fn left_to_read(file: &OpenFile) -> Result<Option<u64>> {
    if file.node()?.kind != FileType::RegularFile {
        return Ok(None);
    }
    let size = file.stat()?.st_size as u64;
    Ok(Some(size.saturating_sub(tell(file.fd()?)?)))
}

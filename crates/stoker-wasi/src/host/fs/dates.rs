//! The dates of files in a deterministic run.
//!
//! A file's history chooses a period, and its digest chooses a second within that. So a cache that compares a date with
//! the one it stored sees an edit, and a tool that asks which file is newer sees the order of events:
//!
//! ```text
//! 2007        2009           2015                                  2020
//! | leftovers | given files  | first change | second | third | ... | the clock starts
//! ```
//!
//! Dates are whole seconds, which is all that many formats keep. They lie before the clock's start, so that no age is
//! negative. In nanoseconds they are all above 2⁶⁰, so an interpreter with big integers does the same work for each.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::fs::{XattrFlags, fgetxattr, fsetxattr, fstat};

use super::digest::Digest;
use crate::host::clocks::{EPOCH, NANOS_PER_SECOND, timestamp};

/// In seconds since 1970.
pub(super) type Period = Range<u64>;

/// For what an earlier run wrote. We cannot tell whether its inputs have been edited since, so it is older than any.
pub(super) const LEFTOVER: Period = 1_167_609_600..GIVEN.start;
/// For every other file that the guest has not changed.
pub(super) const GIVEN: Period = 1_230_768_000..1_420_070_400;

/// Each change takes this share of the time that is left before the clock's start: 21 hours for the first.
const SHARE: u64 = 2048;
/// Periods get no shorter, so after about 8,000 of them they pass the clock.
const SHORTEST_PERIOD: u64 = 4096;

pub(super) fn date(period: &Period, digest: Digest) -> u64 {
    let second = period.start + digest.0 % (period.end - period.start);
    second.saturating_mul(NANOS_PER_SECOND)
}

/// Hands out the periods of the guest's changes, each after the last.
#[derive(Debug)]
pub(super) struct Calendar {
    next: u64,
}

impl Default for Calendar {
    fn default() -> Self {
        Self { next: GIVEN.end }
    }
}

impl Calendar {
    pub(super) fn next_period(&mut self) -> Period {
        let start = self.next;
        let left = (EPOCH / NANOS_PER_SECOND).saturating_sub(start);
        self.next += (left / SHARE).max(SHORTEST_PERIOD);
        start..self.next
    }

    /// Makes every later period come after `time`.
    pub(super) fn pass(&mut self, time: u64) {
        self.next = self.next.max(time / NANOS_PER_SECOND + 1);
    }
}

/// The extended attribute by which a later run knows a leftover. It is empty while the guest writes the file. Then it
/// holds the host's modification time, so that anyone else's edit voids it.
const MARK: &std::ffi::CStr = c"user.stoker.written";

/// On a file system without extended attributes this does nothing, and a later run takes the file as given.
pub(super) fn mark_unfinished(file: BorrowedFd<'_>) {
    let _ = fsetxattr(file, MARK, &[], XattrFlags::empty());
}

pub(super) fn mark_finished(file: BorrowedFd<'_>) {
    if let Ok(stat) = fstat(file) {
        let modified = timestamp(stat.st_mtime, stat.st_mtime_nsec);
        let _ = fsetxattr(file, MARK, &modified.to_le_bytes(), XattrFlags::empty());
    }
}

/// `modified` is the host's time for the file.
pub(super) fn is_leftover(file: BorrowedFd<'_>, modified: u64) -> bool {
    let mut value = [0; 8];
    fgetxattr(file, MARK, &mut value).is_ok_and(|len| len == 0 || value == modified.to_le_bytes())
}

//! The dates of files in a deterministic run.
//!
//! A file that the guest has not changed is dated by its digest alone. A change is dated by the virtual clock, so that its age
//! is right. But a cache such as a `.pyc` takes a file for the same if its size and whole second are, and each run's clock
//! shows the same seconds. So real time jumps forward where a cache could be misled:
//!
//! | When the guest | The clock jumps | Against a cache from |
//! |---|---|---|
//! | Changes or removes a file that it has seen dated in this second | One second | This run |
//! | Closes or renames a text file that it has written, of the size of a given one that it has changed or removed | By the digest of all that it has written | An earlier run |
//! | Looks at a file that it has written and closed, with no look at the clock in between | The same | An earlier run, whose file has gone |
//!
//! A change gets its date only when the guest looks, and moves with the clock until then. So a jump ages only those files whose
//! dates the guest already knows.

use std::collections::BTreeSet;
use std::ops::Range;

use super::digest::Digest;
use crate::host::clocks::{ClockId, NANOS_PER_SECOND};
use crate::host::virtual_clock::{CLOCK_STEP, Moment, VirtualClock};

/// The years 2009 to 2014, in seconds since 1970. In nanoseconds they are all above 2⁶⁰, as the clock is, so an interpreter with
/// big integers does the same work for each.
const GIVEN: Range<u64> = 1_230_768_000..1_420_070_400;

/// In seconds. Two runs that write different bytes jump alike once in this many times.
const LONGEST_JUMP: u64 = 4096;
/// After 20 years of jumps, each is of one second, so that dates stay within 32 bits.
const MAX_JUMPED: u64 = 20 * 365 * 86_400;

/// The date of a file that the guest has not changed: a whole second, which is all that many formats keep.
pub(super) fn given(digest: Digest) -> u64 {
    (GIVEN.start + digest.0 % (GIVEN.end - GIVEN.start)) * NANOS_PER_SECOND
}

/// The date of a change that was made at `time`. The digest chooses the nanoseconds, within the step that the change took.
pub(super) fn changed(time: u64, digest: Digest) -> u64 {
    time - digest.0 % CLOCK_STEP
}

/// Decides when the clock jumps.
#[derive(Debug)]
pub(super) struct Calendar {
    pub clock: VirtualClock,
    /// The sizes of the given files that the guest has changed or removed.
    replaced_sizes: BTreeSet<u64>,
    /// Of all the files that the guest has written and closed.
    written: Digest,
}

impl Calendar {
    pub(super) fn new(clock: VirtualClock) -> Self {
        Self { clock, replaced_sizes: BTreeSet::new(), written: Digest::default() }
    }

    pub(super) fn given_file_replaced(&mut self, size: u64) {
        self.replaced_sizes.insert(size);
    }

    pub(super) fn dated_file_replaced(&mut self, date: u64) {
        if date / NANOS_PER_SECOND == self.clock.now(ClockId::Realtime) / NANOS_PER_SECOND {
            self.clock.jump(1);
        }
    }

    pub(super) fn written_file_closed(&mut self, digest: Digest) {
        self.written.add(digest.0, &[]);
    }

    pub(super) fn written_text_placed(&mut self, size: u64) {
        if self.replaced_sizes.contains(&size) {
            self.jump_by(self.written);
        }
    }

    /// The guest is looking at a closed file for the first time since it changed at `moment`.
    pub(super) fn closed_file_seen(&mut self, moment: Moment, mut digest: Digest) {
        if !self.clock.is_settled(moment) {
            digest.add(self.written.0, &[]);
            self.jump_by(digest);
        }
    }

    fn jump_by(&self, digest: Digest) {
        let longest = if self.clock.seconds_jumped() < MAX_JUMPED { LONGEST_JUMP } else { 1 };
        self.clock.jump(1 + digest.0 % longest);
    }
}

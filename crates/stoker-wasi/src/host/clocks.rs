//! The clocks: the host's, or virtual ones that move only by what the guest does.

use std::time::Duration;

pub(crate) use rustix::time::ClockId;
use rustix::time::{clock_getres, clock_gettime};

use super::virtual_clock::{CLOCK_STEP, VirtualClock};

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// A host time in nanoseconds, which span the years 1970 to 2554. Times beyond that are clamped.
pub(crate) fn timestamp(seconds: i64, nanos: impl Into<i128>) -> u64 {
    let total = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + nanos.into();
    total.clamp(0, u64::MAX.into()) as u64
}

#[derive(Debug)]
pub(crate) enum Clocks {
    Real { observed: bool },
    Virtual(VirtualClock),
}

impl Clocks {
    pub(super) fn new(clock: Option<VirtualClock>) -> Self {
        clock.map_or(Self::Real { observed: false }, Self::Virtual)
    }

    pub(crate) fn resolution(&self, clock: ClockId) -> u64 {
        if let Self::Virtual(_) = self {
            return CLOCK_STEP;
        }
        let resolution = clock_getres(clock);
        timestamp(resolution.tv_sec, resolution.tv_nsec)
    }

    /// The time, for the guest. A virtual clock advances first, because Go's runtime stops if it reads zero.
    pub(crate) fn read(&mut self, clock: ClockId) -> u64 {
        match self {
            Self::Real { observed } => *observed = true,
            Self::Virtual(time) => time.tick(clock),
        }
        self.now(clock)
    }

    /// The time, for our own use: this neither advances a virtual clock nor counts as an observation.
    pub(crate) fn now(&self, clock: ClockId) -> u64 {
        if let Self::Virtual(time) = self {
            return time.now(clock);
        }
        let time = clock_gettime(clock);
        timestamp(time.tv_sec, time.tv_nsec)
    }

    /// Tells virtual clocks how many instructions the guest's store has executed.
    pub(crate) fn set_instructions(&mut self, total: u64) {
        if let Self::Virtual(time) = self {
            time.set_instructions(total);
        }
    }

    /// Tells virtual clocks the sum of the timeouts that have run out in waits on a shared memory. Otherwise a guest that
    /// waits until a deadline would never reach it.
    pub(crate) fn set_time_waited(&mut self, total: Duration) {
        if let Self::Virtual(time) = self {
            time.set_time_waited(total);
        }
    }

    /// Moves virtual clocks on, in place of a sleep.
    pub(crate) fn skip(&mut self, nanos: u64) {
        if let Self::Virtual(time) = self {
            time.sleep(nanos);
        }
    }
}

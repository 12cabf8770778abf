//! The clocks: the host's, or virtual ones that move only when the guest reads them or sleeps.

use std::time::Duration;

pub(crate) use rustix::time::ClockId;
use rustix::time::{clock_getres, clock_gettime};

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// When every deterministic run begins: 2020-01-01 00:00:00 UTC.
pub(crate) const EPOCH: u64 = 1_577_836_800 * NANOS_PER_SECOND;

/// The nanoseconds that pass at each reading: small beside a program's timeouts, yet a loop that spins on the clock ends.
pub(crate) const CLOCK_STEP: u64 = 1_000;

/// A host time in nanoseconds, which span the years 1970 to 2554. Times beyond that are clamped.
pub(crate) fn timestamp(seconds: i64, nanos: impl Into<i128>) -> u64 {
    let total = i128::from(seconds) * i128::from(NANOS_PER_SECOND) + nanos.into();
    total.clamp(0, u64::MAX.into()) as u64
}

#[derive(Debug)]
pub(crate) enum Clocks {
    Real {
        observed: bool,
    },
    /// The nanoseconds spent reading the clock, asleep, and in waits on a shared memory.
    Virtual {
        running: u64,
        asleep: u64,
        waiting: u64,
    },
}

impl Clocks {
    pub(super) fn new(deterministic: bool) -> Self {
        if deterministic { Self::Virtual { running: 0, asleep: 0, waiting: 0 } } else { Self::Real { observed: false } }
    }

    pub(crate) fn resolution(&self, clock: ClockId) -> u64 {
        if let Self::Virtual { .. } = self {
            return CLOCK_STEP;
        }
        let resolution = clock_getres(clock);
        timestamp(resolution.tv_sec, resolution.tv_nsec)
    }

    /// The time, for the guest. A virtual clock advances first, because Go's runtime stops if it reads zero.
    pub(crate) fn read(&mut self, clock: ClockId) -> u64 {
        match self {
            Self::Real { observed } => *observed = true,
            Self::Virtual { running, .. } => *running = running.saturating_add(CLOCK_STEP),
        }
        self.now(clock)
    }

    /// The time, for our own use: this neither advances a virtual clock nor counts as an observation.
    pub(crate) fn now(&self, clock: ClockId) -> u64 {
        let &Self::Virtual { running, asleep, waiting } = self else {
            let time = clock_gettime(clock);
            return timestamp(time.tv_sec, time.tv_nsec);
        };
        let elapsed = running.saturating_add(asleep).saturating_add(waiting);
        match clock {
            ClockId::Realtime => EPOCH.saturating_add(elapsed),
            ClockId::ProcessCPUTime | ClockId::ThreadCPUTime => running,
            _ => elapsed,
        }
    }

    /// Tells virtual clocks the sum of the timeouts that have run out in waits on a shared memory. Otherwise a guest that
    /// waits until a deadline would never reach it.
    pub(crate) fn set_time_waited(&mut self, total: Duration) {
        if let Self::Virtual { waiting, .. } = self {
            *waiting = total.as_nanos().try_into().unwrap_or(u64::MAX).max(*waiting);
        }
    }

    /// Moves virtual clocks on, in place of a sleep.
    pub(super) fn skip(&mut self, nanos: u64) {
        if let Self::Virtual { asleep, .. } = self {
            *asleep = asleep.saturating_add(nanos);
        }
    }
}

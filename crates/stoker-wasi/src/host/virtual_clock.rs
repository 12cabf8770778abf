//! The time of a deterministic run. It moves only by what the guest does.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::clocks::{ClockId, NANOS_PER_SECOND};
use crate::lock;

/// When every deterministic run begins: 2020-01-01 00:00:00 UTC.
pub(crate) const EPOCH: u64 = 1_577_836_800 * NANOS_PER_SECOND;

/// The nanoseconds that pass at each reading: small beside a program's timeouts, yet a loop that spins on the clock ends
/// even if the engine counts no instructions.
pub(crate) const CLOCK_STEP: u64 = 1_000;

/// Clones are the same clock, so that files can be dated by it.
#[derive(Clone, Debug, Default)]
pub(crate) struct VirtualClock(Arc<Mutex<Times>>);

/// All are in nanoseconds.
#[derive(Debug, Default)]
struct Times {
    /// Spent executing instructions, which take one each, and reading a clock.
    running: u64,
    /// The store's count of instructions, as far as `running` has them.
    instructions: u64,
    asleep: u64,
    /// Spent in waits on a shared memory.
    waiting: u64,
    /// Spent changing files. Only real time has it.
    changing: u64,
    /// How far real time has been set forward.
    jumped: u64,
    /// When real time was last read or set forward.
    settled: Moment,
}

/// A point in real time, less its jumps. So the age of a moment does not change when the clock jumps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(u64);

impl Times {
    fn elapsed(&self) -> u64 {
        self.running.saturating_add(self.asleep).saturating_add(self.waiting)
    }

    fn moment(&self) -> Moment {
        Moment(self.elapsed().saturating_add(self.changing))
    }

    fn date(&self, moment: Moment) -> u64 {
        EPOCH.saturating_add(self.jumped).saturating_add(moment.0)
    }
}

impl VirtualClock {
    pub(super) fn now(&self, clock: ClockId) -> u64 {
        let times = lock(&self.0);
        match clock {
            ClockId::Realtime => times.date(times.moment()),
            ClockId::ProcessCPUTime | ClockId::ThreadCPUTime => times.running,
            _ => times.elapsed(),
        }
    }

    /// The guest is about to read `clock`.
    pub(super) fn tick(&self, clock: ClockId) {
        let mut times = lock(&self.0);
        times.running = times.running.saturating_add(CLOCK_STEP);
        if clock == ClockId::Realtime {
            times.settled = times.moment();
        }
    }

    pub(super) fn set_instructions(&self, total: u64) {
        let mut times = lock(&self.0);
        // A count that has fallen is that of another store, to which the context has been moved.
        let executed = total.checked_sub(times.instructions).unwrap_or(total);
        times.running = times.running.saturating_add(executed);
        times.instructions = total;
    }

    pub(super) fn sleep(&self, nanos: u64) {
        let mut times = lock(&self.0);
        times.asleep = times.asleep.saturating_add(nanos);
    }

    pub(super) fn set_time_waited(&self, total: Duration) {
        let mut times = lock(&self.0);
        times.waiting = total.as_nanos().try_into().unwrap_or(u64::MAX).max(times.waiting);
    }

    /// The moment of a change to a file, which is after every earlier change and reading.
    pub(super) fn next_moment(&self) -> Moment {
        let mut times = lock(&self.0);
        times.changing = times.changing.saturating_add(CLOCK_STEP);
        times.moment()
    }

    /// The real time of `moment`, as the clock stands now.
    pub(super) fn date(&self, moment: Moment) -> u64 {
        lock(&self.0).date(moment)
    }

    /// Whether real time has been read, or has jumped, since `moment`.
    pub(super) fn is_settled(&self, moment: Moment) -> bool {
        moment <= lock(&self.0).settled
    }

    /// Sets real time forward. The other clocks do not notice.
    pub(super) fn jump(&self, seconds: u64) {
        let mut times = lock(&self.0);
        times.jumped = times.jumped.saturating_add(seconds * NANOS_PER_SECOND);
        times.settled = times.moment();
    }

    pub(super) fn seconds_jumped(&self) -> u64 {
        lock(&self.0).jumped / NANOS_PER_SECOND
    }
}

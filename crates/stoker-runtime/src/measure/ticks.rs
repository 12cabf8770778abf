//! The ticks at which a thread is sampled, and how much time each sample stands for.
//!
//! They follow the wall clock, since the kernel looks at a thread's own clock only on its own ticks, usually 250 a second. For
//! processor time, a tick counts if the thread was on a processor then. What it has used since the last cannot simply be
//! charged instead, since it may just have gone to sleep.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::sys;

/// A sample that has taken more nanoseconds than this has mostly waited for a processor.
const MAX_REST: u64 = 1_000_000;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    /// The time between ticks.
    pub period: Duration,
    /// Whether time counts while a thread is not on a processor.
    pub counts_waits: bool,
}

/// What is known of a thread at the ticks that have passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seen {
    /// It was asleep.
    Asleep,
    /// The first was within so many nanoseconds only if it was running.
    RunningIfWithin(u64),
}

/// All are in nanoseconds. Only one thread uses them at a time, but it may do so in a signal's handler.
pub(crate) struct Ticks {
    pub period: u64,
    counts_waits: bool,
    next: AtomicU64,
    /// How far the wall clock was ahead of the thread's own at the last sample.
    idle: AtomicU64,
    /// The wall time before which no sample is taken.
    rest_end: AtomicU64,
}

impl Ticks {
    pub fn new(SamplerOptions { period, counts_waits }: SamplerOptions) -> Self {
        Self {
            period: period.as_nanos().max(1) as u64,
            counts_waits,
            next: AtomicU64::new(0),
            idle: AtomicU64::new(0),
            rest_end: AtomicU64::new(0),
        }
    }

    /// The wall time of the next.
    pub fn next(&self) -> u64 {
        self.next.load(Relaxed)
    }

    /// Begins on this thread. They keep their places on the clock, so a call that is shorter than a period has its fair chance.
    pub fn start(&self) {
        let now = sys::wall_time();
        self.next.store((now + 1).next_multiple_of(self.period), Relaxed);
        self.take_idle(now);
    }

    /// How long the thread has been off a processor since this was last called, if that matters.
    fn take_idle(&self, now: u64) -> u64 {
        if self.counts_waits {
            return 0;
        }
        let idle = now.saturating_sub(sys::cpu_time());
        idle.saturating_sub(self.idle.swap(idle, Relaxed))
    }

    /// Runs `sample`, unless the guest has yet to have as long as the last took. A deep stack may take more than a period.
    pub fn leaving_time(&self, sample: impl FnOnce()) {
        let start = sys::wall_time();
        if start >= self.rest_end.load(Relaxed) {
            sample();
            let end = sys::wall_time();
            self.rest_end.store(end + (end - start).min(MAX_REST), Relaxed);
        }
    }

    /// The time that the ticks which have passed stand for.
    pub fn take(&self, seen: Seen) -> u64 {
        let now = sys::wall_time();
        let Some(late) = now.checked_sub(self.next()) else { return 0 };
        let time = (late / self.period + 1) * self.period;
        self.next.store(self.next() + time, Relaxed);
        let idle = self.take_idle(now);
        match seen {
            _ if self.counts_waits => time,
            Seen::Asleep => 0,
            Seen::RunningIfWithin(bound) if late <= bound => time,
            // Whatever has held the sample up has lasted from the first tick until now.
            Seen::RunningIfWithin(_) => {
                (u128::from(time) * u128::from(late.saturating_sub(idle)) / u128::from(late)) as u64
            }
        }
    }
}

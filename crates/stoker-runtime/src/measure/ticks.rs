//! The ticks at which a thread is sampled, and how much time each sample stands for.
//!
//! They follow the wall clock, since the kernel looks at a thread's own clock only on its own ticks, usually 250 a second. For
//! processor time, a tick counts if the thread was on a processor then. What it has used since the last cannot simply be
//! charged instead, since it may just have gone to sleep.
//!
//! Each period has one tick, at a random place. Even ticks would always meet the same part of a program that the clock paces,
//! such as a game's frame, and would signal all threads at once.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::quality::RandomState;

use crate::sys;

/// A sample that has taken more nanoseconds than this has mostly waited for a processor.
const MAX_REST: u64 = 1_000_000;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    /// The mean time between ticks.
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
    /// It places each period's tick.
    jitter: RandomState,
    /// The first that has yet to be taken.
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
            jitter: RandomState::default(),
            next: AtomicU64::new(0),
            idle: AtomicU64::new(0),
            rest_end: AtomicU64::new(0),
        }
    }

    /// The wall time of the first after some other.
    fn after(&self, time: u64) -> u64 {
        let tick = |number: u64| number * self.period + self.jitter.hash_one(number) % self.period;
        let number = time / self.period;
        if tick(number) > time { tick(number) } else { tick(number + 1) }
    }

    /// That of the first which is still to come.
    pub fn upcoming(&self) -> u64 {
        self.after(sys::wall_time())
    }

    /// Begins on this thread. They keep their places on the clock, so a call that is shorter than a period has its fair chance.
    pub fn start(&self) {
        let now = sys::wall_time();
        self.next.store(self.after(now), Relaxed);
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
        let first = self.next.load(Relaxed);
        let Some(late) = now.checked_sub(first) else { return 0 };
        let next = self.after(now);
        let time = (next / self.period - first / self.period) * self.period;
        self.next.store(next, Relaxed);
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

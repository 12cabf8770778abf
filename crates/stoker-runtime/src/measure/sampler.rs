//! The thread that decides when to sample, and what it shares with each store.
//!
//! At each tick it says how much time a store's thread owes. If that is in generated code, it gets a signal, and the handler
//! records its stack. If it is **away**, in a host function or the runtime, it gets none, so no system call is interrupted: it
//! records its own stack when it comes back. A timer on the thread's own clock would not do, since the kernel looks at those
//! only on its ticks, usually 250 a second.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::lock;
use crate::sys::Thread;

/// How many periods of processor time a thread may have used without having been seen to run.
const MAX_CREDIT: u32 = 16;

/// How to sample.
#[derive(Clone, Copy, Debug)]
pub struct SamplerOptions {
    /// The time between ticks.
    pub period: Duration,
    /// Whether time counts while a thread is not on a processor.
    pub counts_waits: bool,
}

/// One store, as the sampler and its own thread see it.
#[derive(Default)]
pub(crate) struct Target {
    /// The flags, and above them the nanoseconds that are owed for being away.
    state: AtomicU64,
    /// The nanoseconds that are owed for generated code.
    owed: AtomicU64,
    /// The thread that is running it, if any. The sampler holds this while it signals.
    thread: Mutex<Option<Thread>>,
}

impl Target {
    const IN_GUEST: u64 = 1;
    /// A signal has been sent, or is about to be, and its handler has yet to run.
    const SIGNALLED: u64 = 2;
    const FLAG_BITS: u32 = 2;

    /// Notes that the thread is leaving generated code, and says whether a signal is on its way.
    #[inline]
    pub fn leave_guest(&self) -> bool {
        self.state.fetch_sub(Self::IN_GUEST, AcqRel) & Self::SIGNALLED != 0
    }

    /// Notes that it is coming back, and returns what it owes for having been away.
    #[inline]
    pub fn enter_guest(&self) -> u64 {
        self.state.update(AcqRel, Relaxed, |state| state & Self::SIGNALLED | Self::IN_GUEST) >> Self::FLAG_BITS
    }

    /// Notes that a signal has come, and says whether the thread is in generated code.
    pub fn receive_signal(&self) -> bool {
        self.state.fetch_and(!Self::SIGNALLED, AcqRel) & Self::IN_GUEST != 0
    }

    #[inline]
    pub fn owed(&self) -> u64 {
        self.owed.load(Relaxed)
    }

    pub fn take_owed(&self) -> u64 {
        self.owed.swap(0, Relaxed)
    }

    /// Waits until a signal that is on its way has been sent.
    pub fn await_sampler(&self) {
        drop(lock(&self.thread));
    }

    pub fn set_thread(&self, thread: Option<Thread>) {
        *lock(&self.thread) = thread;
    }

    fn charge(&self, thread: Thread, nanoseconds: u64) {
        let current = lock(&self.thread);
        if *current != Some(thread) {
            return;
        }
        let charged = |state| match state & Self::IN_GUEST {
            0 => state + (nanoseconds << Self::FLAG_BITS),
            _ => state | Self::SIGNALLED,
        };
        let before = self.state.update(AcqRel, Relaxed, charged);
        if before & Self::IN_GUEST != 0 {
            self.owed.fetch_add(nanoseconds, Relaxed);
            if before & Self::SIGNALLED == 0 {
                thread.signal();
            }
        }
    }
}

/// What the sampler remembers of a target.
struct Watched {
    target: Weak<Target>,
    /// The thread that was last seen in it, and that thread's processor time then.
    last: Option<(Thread, Duration)>,
    /// The processor time that it has used, and has not been charged.
    credit: Duration,
}

impl Watched {
    /// How much of the time since the last tick a sample of a thread would stand for, if only time on a processor counts.
    ///
    /// What it has used since then cannot simply be charged to what it is doing now, since it may just have gone to sleep. So
    /// a tick counts whole or not at all, and what has been used is only a bound, for a thread that others keep waiting.
    fn cpu_share(&mut self, thread: Thread, elapsed: Duration, period: Duration) -> Duration {
        let Some(now) = thread.cpu_time() else { return Duration::ZERO };
        let before = self.last.replace((thread, now)).filter(|last| last.0 == thread);
        let used = before.map_or(elapsed, |(_, before)| now.saturating_sub(before));
        self.credit = self.credit.min(MAX_CREDIT * period) + used;
        let is_running = used >= elapsed - elapsed / 16 || !(used.is_zero() || thread.is_asleep());
        let share = if is_running { elapsed.min(self.credit) } else { Duration::ZERO };
        self.credit -= share;
        share
    }
}

/// Its thread lasts as long as any of its targets.
pub(crate) struct Sampler {
    pub options: SamplerOptions,
    watched: Mutex<Vec<Watched>>,
}

impl Sampler {
    pub fn new(options: SamplerOptions) -> Self {
        Self { options, watched: Mutex::default() }
    }

    pub fn add_target(self: &Arc<Self>) -> io::Result<Arc<Target>> {
        let mut watched = lock(&self.watched);
        if watched.is_empty() {
            let sampler = self.clone();
            thread::Builder::new().name("stoker-time".into()).spawn(move || sampler.run())?;
        }
        let target = Arc::default();
        watched.push(Watched { target: Arc::downgrade(&target), last: None, credit: Duration::ZERO });
        Ok(target)
    }

    fn run(&self) {
        let mut last = Instant::now();
        let mut due = last;
        loop {
            // Ticks that have been missed are not made up for. The next stands for them.
            due = (due + self.options.period).max(last + self.options.period / 2);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            let elapsed = last.elapsed();
            last += elapsed;
            let mut watched = lock(&self.watched);
            watched.retain_mut(|watched| self.tick(watched, elapsed));
            if watched.is_empty() {
                return;
            }
        }
    }

    /// Says whether the target still exists.
    fn tick(&self, watched: &mut Watched, elapsed: Duration) -> bool {
        let Some(target) = watched.target.upgrade() else { return false };
        let Some(thread) = *lock(&target.thread) else { return true };
        let SamplerOptions { period, counts_waits } = self.options;
        let share = if counts_waits { elapsed } else { watched.cpu_share(thread, elapsed, period) };
        if !share.is_zero() {
            target.charge(thread, share.as_nanos() as u64);
        }
        true
    }
}

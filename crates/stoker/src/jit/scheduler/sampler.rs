//! The thread that asks running guests where they are.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};
use std::thread;
use std::time::Duration;

use stoker_runtime::{ColdCalls, Interrupts};

use super::{Scheduler, State};
use crate::jit::cold_calls::are_frequent;
use crate::lock;

/// Harvesting takes time in proportion to the number of counters, so it is not done at every tick.
const HARVEST_INTERVAL: Duration = Duration::from_secs(1);
/// With less, the sampler would keep guests from the lock that it takes.
const MIN_PAUSE: Duration = Duration::from_micros(50);

impl Scheduler {
    pub fn add_store(&self, store: &Arc<Interrupts>) {
        if self.options.sampler() {
            lock(&self.stores).add(store);
        }
    }

    /// Wakes the sampler if it has slowed down or gone to sleep.
    #[inline]
    pub fn guest_is_starting(&self) {
        if self.sampler_asleep.load(Relaxed) {
            let _state = lock(&self.state);
            self.sampler_asleep.store(false, Relaxed);
            self.guest_arrived.notify_one();
        }
    }

    pub(super) fn start_sampler(self: &Arc<Self>) {
        let this = self.clone();
        // The countdowns do well enough alone if there is no thread to be had.
        let _ = thread::Builder::new().name("stoker-sampler".into()).spawn(move || this.sample());
    }

    fn blame(&self, ColdCalls { module, function, calls }: ColdCalls) {
        if let Some(jit) = self.jits().iter().find(|jit| Arc::as_ptr(&jit.module.loaded).addr() == module) {
            jit.made_cold_calls(function, calls);
        }
    }

    fn sample(&self) {
        let (mut last_harvest, mut last_tick, mut is_resting) = (self.now(), self.now(), true);
        loop {
            // A slow tick may be the last before sleep, so it must miss no guest.
            let mut cold = Vec::new();
            let running = lock(&self.stores).visit(is_resting, |store| store.ask_for_sample(|calls| cold.push(calls)));
            let since = std::mem::replace(&mut last_tick, self.now());
            cold.into_iter().filter(|it| are_frequent(it.calls, last_tick - since)).for_each(|it| self.blame(it));
            let mut state = lock(&self.state);
            // A call may have cleared the flag after the wait had ended, and too late for the visit.
            if is_resting && !self.sampler_asleep.load(Relaxed) {
                state.policy.wake();
            }
            let pause = state.policy.tick(self.now(), running as u32);
            is_resting = pause != Some(self.options.tick());
            self.sampler_asleep.store(is_resting, Relaxed);
            self.unlock(state);
            if running > 0 && self.now() > last_harvest + HARVEST_INTERVAL {
                last_harvest = self.now();
                self.counters.harvest();
            }

            let waits = |state: &mut State| !state.shut_down && self.sampler_asleep.load(Relaxed) == is_resting;
            let pause = pause.unwrap_or(Duration::MAX).max(MIN_PAUSE);
            let waited = self.guest_arrived.wait_timeout_while(lock(&self.state), pause, waits);
            let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
            if state.shut_down {
                return;
            }
        }
    }
}

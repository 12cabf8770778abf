//! Getting a running guest's attention from another thread.
//!
//! A yieldpoint compares the stack pointer with its context's limit. Raising every limit to the top of the address
//! space makes the next one call the runtime, so a poll costs no more than the stack check.

use std::mem;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, fence};
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use crate::lock;

/// The requests that wait for one store's next yieldpoint. It may outlive the store.
#[derive(Debug, Default)]
pub struct Interrupts {
    state: Mutex<State>,
    attended: Condvar,
    /// How many calls into the store are under way.
    calls: AtomicUsize,
    /// Whether it was running when it was last asked for a sample.
    was_asked: AtomicBool,
}

#[derive(Debug, Default)]
struct State {
    pending: Requests,
    /// How often the guest has attended.
    attendances: u64,
    /// The true limit.
    limit: usize,
    /// The address of each context's limit.
    words: Vec<usize>,
}

/// What has been asked of a guest since its last yieldpoint.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requests {
    pub(crate) stop: bool,
    /// [`Interrupts::attend`].
    pub attend: bool,
    /// [`Interrupts::ask_for_sample`].
    pub sample: bool,
    /// How many samples were asked for before that one, and not given in time.
    pub missed_samples: u32,
}

impl Interrupts {
    /// Makes the guest trap at its next yieldpoint, in this call or a later one.
    pub fn stop(&self) {
        self.update(|state| state.pending.stop = true);
    }

    /// Makes the guest run [`Host::attend`](crate::Host::attend) at its next yieldpoint. Waits at most `patience` for
    /// that, and says whether it has happened.
    pub fn attend(&self, patience: Duration) -> bool {
        let before = self.update(|state| {
            state.pending.attend = true;
            state.attendances
        });
        let waited = self.attended.wait_timeout_while(lock(&self.state), patience, |state| state.attendances == before);
        waited.is_ok_and(|(_, wait)| !wait.timed_out())
    }

    /// Asks for a sample if a guest is running, and says whether one is. An earlier request that still waits is withdrawn.
    pub fn ask_for_sample(&self) -> bool {
        let is_running = self.is_running();
        // Most of a service's stores are idle, and those cost no lock.
        if !is_running && !self.was_asked.load(Relaxed) {
            return false;
        }
        self.was_asked.store(is_running, Relaxed);
        self.update(|State { pending, .. }| {
            let missed = std::mem::replace(&mut pending.sample, is_running);
            pending.missed_samples = pending.missed_samples.saturating_add(missed.into());
        });
        is_running
    }

    /// This is ordered with the writes that evict code: a call that it does not see cannot reach that code.
    pub(crate) fn is_running(&self) -> bool {
        self.calls.load(SeqCst) > 0
    }

    /// Only the thread that holds the store writes the count, so it needs no locked instruction unless code may be evicted.
    #[inline]
    pub(crate) fn begin_call(&self, has_evictable_code: bool) {
        self.calls.store(self.calls.load(Relaxed) + 1, Relaxed);
        if has_evictable_code {
            fence(SeqCst);
        }
    }

    #[inline]
    pub(crate) fn end_call(&self) {
        self.calls.store(self.calls.load(Relaxed) - 1, Release);
    }

    pub(crate) fn acknowledge(&self) {
        lock(&self.state).attendances += 1;
        self.attended.notify_all();
    }

    pub(crate) fn take(&self) -> Requests {
        self.update(|state| mem::take(&mut state.pending))
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        self.update(|state| state.limit = limit);
    }

    /// # Safety
    /// An `AtomicUsize` must stay at `word` until [`forget_contexts`](Self::forget_contexts).
    pub(crate) unsafe fn add_context(&self, word: usize) {
        let mut state = lock(&self.state);
        state.words.push(word);
        state.publish(state.words.len() - 1);
    }

    pub(crate) fn forget_contexts(&self) {
        lock(&self.state).words.clear();
    }

    fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        state.publish(0);
        result
    }
}

impl State {
    fn publish(&self, first: usize) {
        let limit =
            if self.pending.stop || self.pending.attend || self.pending.sample { usize::MAX } else { self.limit };
        for &word in &self.words[first..] {
            // SAFETY: promised to `add_context`; `forget_contexts` takes the lock that guards `self`.
            unsafe { AtomicUsize::from_ptr(word as *mut usize) }.store(limit, Relaxed);
        }
    }
}

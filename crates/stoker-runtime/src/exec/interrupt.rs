//! Getting a running guest's attention from another thread.
//!
//! A yieldpoint compares the stack pointer with its context's limit. Raising every limit to the top of the address
//! space makes the next one call the runtime, so a poll costs no more than the stack check. A guest in
//! `memory.atomic.wait` sleeps on a bell, which each request but the sampler's rings.

use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, fence};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;
use std::{io, mem};

use stoker_abi::layout::Header;

use crate::code::Running;
use crate::sys::Bell;
use crate::{lock, sys};

/// The requests that wait for one store's next yieldpoint. It may outlive the store.
#[derive(Debug, Default)]
pub struct Interrupts {
    state: Mutex<State>,
    attended: Condvar,
    /// How many calls into the store are under way.
    calls: AtomicUsize,
    /// Whether it was running when it was last asked for a sample.
    was_asked: AtomicBool,
    /// Whether a signal's handler has left a stop for whoever holds the lock.
    is_signalled: AtomicBool,
    is_waiting: AtomicBool,
    bell: Bell,
}

/// While this lasts, the sampler takes a store to be idle.
pub(crate) struct Waiting<'a>(&'a Interrupts);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.is_waiting.store(false, Relaxed);
    }
}

#[derive(Debug, Default)]
struct State {
    pending: Requests,
    /// Whether every yieldpoint traps, and not just the next.
    is_halted: bool,
    /// How often the guest has attended.
    attendances: u64,
    /// The true limit.
    limit: usize,
    contexts: Vec<Context>,
}

/// One of the store's instances.
#[derive(Debug)]
struct Context {
    address: usize,
    module: usize,
    /// Its count of cold calls when that was last read.
    cold_calls: u32,
}

impl Context {
    fn stack_limit(&self) -> &AtomicUsize {
        // SAFETY: promised to `add_context`; `forget_contexts` takes the lock that guards `self`.
        unsafe { AtomicUsize::from_ptr(self.address.wrapping_add_signed(Header::STACK_LIMIT as isize) as *mut usize) }
    }

    fn field(&self, offset: i32) -> &AtomicU32 {
        // SAFETY: as above.
        unsafe { AtomicU32::from_ptr(self.address.wrapping_add_signed(offset as isize) as *mut u32) }
    }

    fn take_cold_calls(&mut self) -> Option<ColdCalls> {
        let read = |offset| self.field(offset).load(Relaxed);
        let (total, function) = (read(Header::COLD_CALLS), read(Header::COLD_CALLER));
        let calls = total.wrapping_sub(mem::replace(&mut self.cold_calls, total));
        (calls > 0).then_some(ColdCalls { module: self.module, function, calls })
    }
}

/// The calls that an instance's optimised code has lately made, and that its profiles never saw.
#[derive(Clone, Copy, Debug)]
pub struct ColdCalls {
    /// The address of its [`LoadedModule`](crate::LoadedModule).
    pub module: usize,
    /// The function that made the last of them.
    pub function: u32,
    /// How many there were.
    pub calls: u32,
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
        self.bell.ring();
    }

    /// Makes the guest trap at every yieldpoint, or no longer.
    pub fn set_halted(&self, is_halted: bool) {
        self.update(|state| state.is_halted = is_halted);
        self.bell.ring();
    }

    /// Makes a signal do as [`stop`](Self::stop) does, from now on, for a process that can have no thread to wait for it.
    pub fn stop_on_signal(self: &Arc<Self>, signal: i32) -> io::Result<()> {
        let this = self.clone();
        let stop = move || {
            this.is_signalled.store(true, SeqCst);
            this.deliver_signal();
        };
        // SAFETY: the action neither waits nor allocates.
        unsafe { sys::on_signal(signal, stop) }
    }

    /// A handler may have interrupted the lock's holder, and cannot wait for it. So each holder calls this too, as it lets go.
    fn deliver_signal(&self) {
        while self.is_signalled.load(SeqCst)
            && let Ok(mut state) = self.state.try_lock()
        {
            state.pending.stop |= self.is_signalled.swap(false, SeqCst);
            state.publish(0);
            self.bell.ring();
        }
    }

    fn unlock(&self, state: MutexGuard<'_, State>) {
        drop(state);
        self.deliver_signal();
    }

    /// Makes the guest run [`Host::attend`](crate::Host::attend) at its next yieldpoint. Waits at most `patience` for
    /// that, and says whether it has happened.
    pub fn attend(&self, patience: Duration) -> bool {
        self.await_attendance(self.ask_to_attend(), patience)
    }

    /// The first half of [`attend`](Self::attend), so that many guests can be asked at once. Its result is for the second.
    pub fn ask_to_attend(&self) -> u64 {
        let before = self.update(|state| {
            state.pending.attend = true;
            state.attendances
        });
        self.bell.ring();
        before
    }

    /// The second half of [`attend`](Self::attend).
    pub fn await_attendance(&self, before: u64, patience: Duration) -> bool {
        let waited = self.attended.wait_timeout_while(lock(&self.state), patience, |state| state.attendances == before);
        waited.is_ok_and(|(state, wait)| {
            self.unlock(state);
            !wait.timed_out()
        })
    }

    /// Asks for a sample if a guest is running, and says whether one is. An earlier request that still waits is withdrawn.
    /// `report` is told of the cold calls since then.
    pub fn ask_for_sample(&self, report: impl FnMut(ColdCalls)) -> bool {
        let is_running = self.is_running() && !self.is_waiting.load(Relaxed);
        // Most of a service's stores are idle, and those cost no lock.
        if !is_running && !self.was_asked.load(Relaxed) {
            return false;
        }
        self.was_asked.store(is_running, Relaxed);
        self.update(|State { pending, contexts, .. }| {
            contexts.iter_mut().filter_map(Context::take_cold_calls).for_each(report);
            let missed = std::mem::replace(&mut pending.sample, is_running);
            pending.missed_samples = pending.missed_samples.saturating_add(missed.into());
        });
        is_running
    }

    /// Only the thread that holds the store writes the count, so it needs no locked instruction unless code may be evicted.
    #[inline]
    pub(super) fn begin_call(&self, has_evictable_code: bool) {
        self.calls.store(self.calls.load(Relaxed) + 1, Relaxed);
        if has_evictable_code {
            fence(SeqCst);
        }
    }

    #[inline]
    pub(super) fn end_call(&self) {
        self.calls.store(self.calls.load(Relaxed) - 1, Release);
    }

    pub(crate) fn begin_wait(&self) -> Waiting<'_> {
        self.is_waiting.store(true, Relaxed);
        Waiting(self)
    }

    /// Whether a call into the store is under way.
    pub fn is_in_call(&self) -> bool {
        self.is_running()
    }

    /// Tells those who wait for the guest to [`attend`](Self::attend) that it has.
    pub fn acknowledge(&self) {
        self.update(|state| state.attendances += 1);
        self.attended.notify_all();
    }

    pub(crate) fn take(&self) -> Requests {
        self.update(|state| {
            state.pending.stop |= state.is_halted;
            mem::take(&mut state.pending)
        })
    }

    pub(super) fn set_limit(&self, limit: usize) {
        self.update(|state| state.limit = limit);
    }

    /// # Safety
    /// A context must stay at `address` until [`forget_contexts`](Self::forget_contexts).
    pub(crate) unsafe fn add_context(&self, address: usize, module: usize) {
        let mut state = lock(&self.state);
        state.contexts.push(Context { address, module, cold_calls: 0 });
        state.publish(state.contexts.len() - 1);
        self.unlock(state);
    }

    /// Each is left with the cold calls that have yet to be read, for the next instance that is made there.
    pub(super) fn forget_contexts(&self) {
        for context in lock(&self.state).contexts.drain(..) {
            context.field(Header::COLD_CALLS).fetch_sub(context.cold_calls, Relaxed);
        }
    }

    fn update<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        state.publish(0);
        self.unlock(state);
        result
    }
}

impl AsRef<Bell> for Interrupts {
    fn as_ref(&self) -> &Bell {
        &self.bell
    }
}

impl Running for Interrupts {
    fn is_running(&self) -> bool {
        self.calls.load(SeqCst) > 0
    }
}

impl State {
    fn publish(&self, first: usize) {
        let Requests { stop, attend, sample, .. } = self.pending;
        let limit = if stop || attend || sample || self.is_halted { usize::MAX } else { self.limit };
        self.contexts[first..].iter().for_each(|context| context.stack_limit().store(limit, Relaxed));
    }
}

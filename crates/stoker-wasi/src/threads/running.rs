//! The threads that a program has running: their ids, their number, and how they end together.

use std::any::Any;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use stoker::{Error, Result, ThreadGroup, Trap};

use crate::{Cancellation, Observed, lock};

/// Ids start at 1. wasi-threads leaves the top three bits to the C library's locks.
const MAX_ID: i32 = (1 << 29) - 1;

/// How long a spawn waits at the limit. A guest joins a thread just before that really ends, and may then start another.
const PATIENCE: Duration = Duration::from_millis(100);

/// What ended a program.
pub(super) enum Ending {
    /// The main thread, whose result it is.
    Main,
    Failed(Error),
    Panicked(Box<dyn Any + Send>),
}

pub(super) struct Running {
    limit: usize,
    cancellation: Cancellation,
    state: Mutex<State>,
    thread_ended: Condvar,
}

#[derive(Default)]
struct State {
    /// By id. A thread that is still being prepared has no handle.
    threads: BTreeMap<i32, Option<JoinHandle<()>>>,
    /// How many of those count towards the limit.
    live: usize,
    last_id: i32,
    /// Present from the first thread on.
    group: Option<ThreadGroup>,
    /// Once there is one, no thread starts.
    ending: Option<Ending>,
    observed: Observed,
}

impl Running {
    pub(super) fn new(limit: usize, cancellation: Cancellation) -> Self {
        Self { limit: limit.min(MAX_ID as usize), cancellation, state: Mutex::default(), thread_ended: Condvar::new() }
    }

    /// Room for one more thread, if there is any. `group` gives the stores that an ending must stop.
    pub(super) fn reserve(self: &Arc<Self>, group: impl FnOnce() -> ThreadGroup) -> Result<Option<Reservation<'_>>> {
        let is_full = |state: &mut State| state.live >= self.limit && state.live > 0 && state.ending.is_none();
        let waited = self.thread_ended.wait_timeout_while(lock(&self.state), PATIENCE, is_full);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.check_not_ended()?;
        state.group.get_or_insert_with(group);
        state.threads.retain(|_, thread| !thread.as_ref().is_some_and(JoinHandle::is_finished));
        if state.live >= self.limit {
            return Ok(None);
        }
        state.live += 1;
        Ok(Some(Reservation { running: self, id: state.take_id() }))
    }

    fn release(&self, state: &mut State) {
        state.live -= 1;
        self.thread_ended.notify_one();
    }

    /// Stops every thread, wherever it is. Only the first ending counts, since it causes the others.
    pub(super) fn end(&self, ending: Ending) {
        let mut state = lock(&self.state);
        if state.ending.is_none() {
            state.ending = Some(ending);
            if let Some(group) = &state.group {
                group.stop();
            }
            self.cancellation.cancel();
        }
    }

    pub(super) fn add_observed(&self, observed: Observed) {
        lock(&self.state).observed.add(observed);
    }

    /// For the main thread, once it has left the guest: ends the program, and waits for every other thread.
    pub(super) fn finish(&self) -> (Ending, Observed) {
        self.end(Ending::Main);
        let threads = mem::take(&mut lock(&self.state).threads);
        for thread in threads.into_values().flatten() {
            thread.join().expect("a thread catches its own panic");
        }
        let mut state = lock(&self.state);
        if let Some(group) = &state.group {
            group.resume();
        }
        (state.ending.replace(Ending::Main).expect("the program has ended"), state.observed)
    }
}

impl State {
    fn check_not_ended(&self) -> Result<()> {
        if self.ending.is_some() { Err(Trap::Interrupted.into()) } else { Ok(()) }
    }

    fn take_id(&mut self) -> i32 {
        loop {
            self.last_id = self.last_id % MAX_ID + 1;
            if let Entry::Vacant(entry) = self.threads.entry(self.last_id) {
                entry.insert(None);
                return self.last_id;
            }
        }
    }
}

/// An id, which counts towards the limit. Dropping it gives it back, unless its thread has started.
pub(super) struct Reservation<'a> {
    running: &'a Arc<Running>,
    id: i32,
}

impl Reservation<'_> {
    pub(super) fn id(&self) -> i32 {
        self.id
    }

    /// Runs `body` in a new thread. Gives `false` if the kernel refuses one.
    pub(super) fn start(self, body: impl FnOnce(&Running) + Send + 'static) -> Result<bool> {
        let running = self.running.clone();
        let guarded = move || {
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| body(&running))) {
                running.end(Ending::Panicked(payload));
            }
            running.release(&mut lock(&running.state));
        };
        // Under the lock, so that `finish` misses no thread.
        let mut state = lock(&self.running.state);
        state.check_not_ended()?;
        let Ok(thread) = thread::Builder::new().name(format!("guest-{}", self.id)).spawn(guarded) else {
            return Ok(false);
        };
        state.threads.insert(self.id, Some(thread));
        Ok(true)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.running.state);
        if let Some(None) = state.threads.get(&self.id) {
            state.threads.remove(&self.id);
            self.running.release(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_wrap_around_and_skip_those_in_use() {
        let mut state = State { last_id: MAX_ID - 1, threads: [(1, None), (3, None)].into(), ..State::default() };
        assert_eq!([(); 3].map(|()| state.take_id()), [0x1fff_ffff, 2, 4]);
    }
}

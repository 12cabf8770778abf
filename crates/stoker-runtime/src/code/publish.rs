//! Making new code safe to run, before any call can reach it.
//!
//! Unless the processor's [caches](crate::arch::caches) are coherent, each thread that may run the code must fetch afresh. The
//! kernel does that by interrupting their cores, which is slow. So it is not asked while the writer is the only thread that has
//! ever run a guest, as in a command's first calls, and it is asked once for a whole [batch](CodeSpace::install_together).

use std::cell::Cell;
use std::ops::Range;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::space::{CodeSpace, State};
use super::{Body, CodeKind};
use crate::arch::caches::{self, ARE_COHERENT};
use crate::{Error, lock, sys};

/// How many threads have run a guest. They share the process's cores, so this is not kept in an engine.
static RUNNERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_RUNNER: Cell<bool> = const { Cell::new(false) };
    /// The address of the space whose new code this thread leaves unpublished, or zero.
    static BATCHED: Cell<usize> = const { Cell::new(0) };
}

/// Sees that the process can publish code. It is quickest before that has a second thread.
pub(crate) fn prepare_process() -> Result<(), Error> {
    if ARE_COHERENT { Ok(()) } else { sys::register_for_refetching().map_err(Error::NoMembarrier) }
}

/// Lets this thread run generated code. A writer that has not counted it had finished before it fetches afresh here.
pub(crate) fn prepare_thread() {
    if !ARE_COHERENT && !IS_RUNNER.replace(true) {
        RUNNERS.fetch_add(1, SeqCst);
        caches::refetch();
    }
}

/// Lets every thread run some new code, and see all that has been written for it.
///
/// # Safety
/// The addresses must be those of code in a space.
pub(super) unsafe fn synchronize(code: impl Iterator<Item = Range<usize>> + Clone) {
    if ARE_COHERENT {
        return;
    }
    // SAFETY: code is readable.
    unsafe { caches::clean(code) };
    caches::refetch();
    if RUNNERS.load(SeqCst) > usize::from(IS_RUNNER.get()) {
        sys::refetch_in_all_threads();
    }
}

/// Ends a batch, even by a panic.
struct Batch<'a> {
    space: &'a CodeSpace,
    outer: usize,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        BATCHED.set(self.outer);
        drop(self.space.published());
    }
}

impl CodeSpace {
    /// Runs something that installs many functions, and publishes them at once. A thread that needs one sooner publishes those
    /// that there are.
    pub fn install_together<R>(&self, install: impl FnOnce() -> R) -> R {
        let _batch = Batch { space: self, outer: BATCHED.replace(self.code_start()) };
        install()
    }

    /// Publishes the body that has just been placed at an offset, now or with its batch.
    pub(super) fn publish_soon(&self, state: &mut State, offset: u32) {
        if ARE_COHERENT {
            return self.send_calls_to(state, offset);
        }
        state.unpublished.push(offset);
        if BATCHED.get() != self.code_start() {
            self.publish(state);
        }
    }

    /// The state, with every body in it fit to run.
    pub(super) fn published(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        self.publish(&mut state);
        state
    }

    fn publish(&self, state: &mut State) {
        if state.unpublished.is_empty() {
            return;
        }
        let offsets = std::mem::take(&mut state.unpublished);
        // SAFETY: each is a body of this space.
        unsafe { synchronize(offsets.iter().map(|&offset| state.body(offset).addresses())) };
        offsets.into_iter().for_each(|offset| self.send_calls_to(state, offset));
    }

    /// Whether a defined function has code.
    pub fn is_compiled(&self, function: u32) -> bool {
        // No call goes to the code for a loop, which may be all that an evicted function has.
        let takes_calls = |body: &Body| !matches!(body.kind, CodeKind::Osr(_));
        let is_placed = || lock(&self.state).bodies(self.defined(function)).any(takes_calls);
        self.is_callable(function) || !ARE_COHERENT && is_placed()
    }

    /// Where a call goes on, once its function has been compiled.
    pub(crate) fn code_for_first_call(&self, function: u32) -> usize {
        if !self.is_callable(function) {
            drop(self.published());
        }
        self.best_code(function)
    }
}

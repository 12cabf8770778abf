//! Freeing code that other threads may be running.
//!
//! Evicting a function only points its cell back at its thunk, so that no new call reaches its bodies. Each store then
//! reports, at its next first call, loop expiry or sample, which return addresses are on its stack. A body is freed once every
//! store that is running has reported since the eviction, with no address in that body.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::CodeSpace;
use super::space::{Links, State};
use crate::arch::link::THUNK_FIRST_CALL;
use crate::lock;

/// A store, as other threads see it.
pub(crate) trait Running: Send + Sync {
    /// Whether a call into it is under way. One that this does not see cannot reach code that was evicted before.
    fn is_running(&self) -> bool;
}

#[derive(Default)]
pub(super) struct Evictions {
    /// Whether any body waits to be freed.
    pending: AtomicBool,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// How many evictions there have been.
    epoch: u64,
    /// The addresses of each evicted body, and the epoch that its eviction began.
    evicted: Vec<(Range<usize>, u64)>,
    users: Vec<Weak<User>>,
}

/// A store that has an instance of a module whose code may be evicted.
pub(crate) struct User {
    store: Arc<dyn Running>,
    /// The epoch of its last report, and its return addresses then, in order.
    report: Mutex<(u64, Vec<usize>)>,
}

impl User {
    fn may_need(&self, (body, evicted_at): &(Range<usize>, u64)) -> bool {
        let (epoch, returns) = &*lock(&self.report);
        // A call may be a body's last instruction, so a return address may be its end.
        let is_on_stack =
            returns.get(returns.partition_point(|&pc| pc <= body.start)).is_some_and(|&pc| pc <= body.end);
        self.store.is_running() && (epoch < evicted_at || is_on_stack)
    }
}

impl CodeSpace {
    pub(crate) fn add_user(&self, store: &Arc<impl Running + 'static>) -> Option<Arc<User>> {
        let mut ledger = lock(&self.evictions.as_ref()?.ledger);
        let user = Arc::new(User { store: store.clone(), report: Mutex::default() });
        ledger.users.retain(|user| user.strong_count() > 0);
        ledger.users.push(Arc::downgrade(&user));
        Some(user)
    }

    /// Takes away all of a function's code, so that its next call is a first call again. This does nothing unless the
    /// module was loaded as evictable.
    pub fn evict(&self, function: u32) {
        let Some(evictions) = &self.evictions else { return };
        let mut ledger = lock(&evictions.ledger);
        let (state, defined) = (&mut *self.published(), self.defined(function));
        self.row(function).cell.store(self.thunk(state, function) + THUNK_FIRST_CALL, SeqCst);
        ledger.epoch += 1;
        let (epoch, older) = (ledger.epoch, ledger.evicted.len());
        ledger.evicted.extend(state.bodies(defined).map(|body| (body.addresses(), epoch)));
        state.links[defined] = Links { thunk: state.links[defined].thunk, ..Links::default() };
        // A module that no store is running gets no reports.
        self.free_unneeded(&mut ledger, state, older);
        evictions.pending.store(!ledger.evicted.is_empty(), Relaxed);
    }

    /// Takes a store's report, if there is any use for one, and frees what no store needs.
    ///
    /// # Safety
    /// `return_addresses` must give every address in this space that the store may yet run without going through a cell.
    pub(crate) unsafe fn release_evicted(&self, user: &User, return_addresses: impl FnOnce() -> Vec<usize>) {
        let Some(evictions) = self.evictions.as_ref().filter(|evictions| evictions.pending.load(Relaxed)) else {
            return;
        };
        // Walking a deep stack is slow, so what is on it stays until there has been another eviction.
        if lock(&evictions.ledger).epoch == lock(&user.report).0 {
            return;
        }
        let mut returns = return_addresses();
        returns.sort_unstable();
        let mut ledger = lock(&evictions.ledger);
        *lock(&user.report) = (ledger.epoch, returns);
        self.free_unneeded(&mut ledger, &mut lock(&self.state), 0);
        evictions.pending.store(!ledger.evicted.is_empty(), Relaxed);
    }

    /// Frees those evicted bodies, from the `first` on, that no store may need.
    fn free_unneeded(&self, ledger: &mut Ledger, state: &mut State, first: usize) {
        let users: Vec<Arc<User>> = ledger.users.iter().filter_map(Weak::upgrade).collect();
        let is_unneeded = |evicted: &mut _| !users.iter().any(|user| user.may_need(evicted));
        for (body, _) in ledger.evicted.extract_if(first.., is_unneeded) {
            // SAFETY: no cell leads to the body, and no store has a frame in it.
            let pages = unsafe { state.free(body.start - self.code_start()) };
            // A module that is running will soon fill them again.
            if !pages.is_empty() && !users.iter().any(|user| user.store.is_running()) {
                let base = self.writable.start();
                // SAFETY: the pages hold no code, and none can be put there while `state` is borrowed.
                unsafe { self.writable.discard_shared(base + pages.start..base + pages.end) };
            }
        }
    }
}

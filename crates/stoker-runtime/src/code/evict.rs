//! Freeing code that other threads may be running.
//!
//! Evicting a function only points its cell back at its thunk, so that no new call reaches its bodies. Each store then
//! reports, at its next first call, loop expiry or sample, which return addresses are on its stack. A body is freed once every
//! store that is running has reported since the eviction, with no address in that body.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex, Weak};

use super::link::UNCOMPILED;
use super::{LoadedModule, NEWEST, OPTIMIZED, State};
use crate::{Interrupts, lock};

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
    store: Arc<Interrupts>,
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

impl LoadedModule {
    pub(crate) fn add_user(&self, store: &Arc<Interrupts>) -> Option<Arc<User>> {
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
        let (state, defined) = (&mut *lock(&self.state), self.defined(function));
        let Ok(thunk) = self.thunk(state, function) else { return };
        self.row(function).cell.store(self.code_start + thunk + UNCOMPILED, SeqCst);
        ledger.epoch += 1;
        let (epoch, older) = (ledger.epoch, ledger.evicted.len());
        ledger.evicted.extend(state.bodies(defined).map(|body| (self.addresses(body), epoch)));
        (state.links[defined][OPTIMIZED], state.links[defined][NEWEST]) = (0, 0);
        // A module that no store is running gets no reports.
        self.free_unneeded(&mut ledger, state, older);
        evictions.pending.store(!ledger.evicted.is_empty(), Relaxed);
    }

    /// Takes a store's report, if there is any use for one, and frees what no store needs.
    pub(crate) fn release_evicted(&self, user: &User, return_addresses: impl FnOnce() -> Vec<usize>) {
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
            let start = (body.start - self.code_start) as u32;
            let pages = state.region(start).free(start);
            // A module that is running will soon fill them again.
            if !pages.is_empty() && !users.iter().any(|user| user.store.is_running()) {
                // SAFETY: the pages are in `writable` and hold no code, and none can be put there while `state` is borrowed.
                unsafe {
                    libc::madvise((self.writable.start() + pages.start) as *mut _, pages.len(), libc::MADV_REMOVE)
                };
            }
        }
    }
}

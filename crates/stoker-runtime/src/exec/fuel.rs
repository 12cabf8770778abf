//! The fuel that the stores of one program's threads draw on together.
//!
//! Generated code keeps its meter in a register, so fuel cannot be in one place. A running guest holds a small **lease**, and
//! comes back when that is spent. It gives back the rest whenever it stops spending: at a host call, a wait or its end. So one
//! that finds no fuel need only wait a moment to learn whether there really is none.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::lock;

/// Spending this takes far longer than fetching it.
const MAX_LEASE: i64 = 1 << 16;
/// A lease is at most this part of what is left, so that leases shrink towards the end.
const LEASE_SHARE: i64 = 64;

#[derive(Default)]
pub(crate) struct SharedFuel {
    state: Mutex<State>,
    returned: Condvar,
}

#[derive(Default)]
struct State {
    /// It is negative once the stores have overrun it.
    unleased: i64,
    leases: usize,
}

impl SharedFuel {
    pub fn unleased(&self) -> i64 {
        lock(&self.state).unleased
    }

    pub fn set_unleased(&self, fuel: i64) {
        lock(&self.state).unleased = fuel;
        self.returned.notify_all();
    }

    /// Adds what is left on a store's meter, or takes what that owes.
    pub fn settle(&self, meter: i64, ends_lease: bool) {
        let mut state = lock(&self.state);
        let may_be_awaited = state.unleased < 0;
        state.unleased = state.unleased.saturating_add(meter);
        state.leases -= usize::from(ends_lease);
        if may_be_awaited {
            self.returned.notify_all();
        }
    }

    /// A new lease, unless more than all the fuel has been spent. The caller must have none.
    pub fn lease(&self) -> Option<i64> {
        let waited = self.returned.wait_while(lock(&self.state), |state| state.unleased < 0 && state.leases > 0);
        let mut state = waited.unwrap_or_else(PoisonError::into_inner);
        if state.unleased < 0 {
            return None;
        }
        let lease = (state.unleased / LEASE_SHARE).min(MAX_LEASE);
        state.unleased -= lease;
        state.leases += 1;
        Some(lease)
    }
}

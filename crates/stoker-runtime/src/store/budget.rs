//! The limits that the stores of one program's threads draw on together.
//!
//! Generated code keeps its meter in a register, so fuel cannot be in one place. Each store takes a small **lease** from the
//! budget, and comes back when that is spent. So together they never get more than the budget, but one may find it empty while
//! the others still hold some.

use std::sync::{Arc, Mutex};

use stoker_abi::Trap;

use super::Store;
use crate::lock;
use crate::objects::Pool;

/// Spending this takes far longer than fetching it.
const MAX_LEASE: i64 = 1 << 16;
/// A lease is at most this part of what is left, so that leases shrink towards the end.
const LEASE_SHARE: i64 = 64;

/// The memory and the fuel of a group of stores.
pub struct Budget {
    max_memory: u64,
    memories: Pool,
    tables: Pool,
    /// The fuel that no store has leased, if the meter is for fuel. It is negative once they have overrun it.
    fuel: Option<Arc<Mutex<i64>>>,
}

impl Store {
    /// Makes this store's limits and its fuel a budget that others can [join](Self::join).
    pub fn share_budget(&mut self) -> Budget {
        let budget = Budget {
            max_memory: self.objects.memories.quota.limit,
            memories: Pool::default(),
            tables: Pool::default(),
            fuel: self.options.has_fuel.then(Arc::default),
        };
        self.join(&budget);
        budget
    }

    /// Adds what this store has to a budget, and draws on that from now on.
    pub fn join(&mut self, budget: &Budget) {
        self.set_max_memory(budget.max_memory);
        self.objects.memories.quota.join(&budget.memories);
        self.objects.tables.quota.join(&budget.tables);
        self.exec.unleased_fuel = budget.fuel.clone();
        self.return_lease();
    }

    /// How many more instructions may be executed, with what other stores have leased left out.
    pub fn fuel(&self) -> i64 {
        self.exec.meter.saturating_add(self.exec.unleased_fuel.as_deref().map_or(0, |fuel| *lock(fuel)))
    }

    /// Sets the [`fuel`](Self::fuel).
    pub fn set_fuel(&mut self, fuel: i64) {
        let Some(unleased) = &self.exec.unleased_fuel else { return self.set_meter(fuel) };
        *lock(unleased) = fuel;
        self.set_meter(0);
    }

    /// Gives back the fuel that it has leased and not spent, or settles what it owes.
    pub fn return_lease(&mut self) {
        let Some(unleased) = &self.exec.unleased_fuel else { return };
        let mut unleased = lock(unleased);
        *unleased = unleased.saturating_add(self.exec.meter);
        drop(unleased);
        self.set_meter(0);
    }

    /// Raises a meter that is negative, unless all the fuel has gone.
    #[cold]
    pub(super) fn refuel(&mut self) -> Result<(), Trap> {
        let mut unleased = lock(self.exec.unleased_fuel.as_ref().ok_or(Trap::OutOfFuel)?);
        let left = unleased.saturating_add(self.exec.meter);
        if left < 0 {
            return Err(Trap::OutOfFuel);
        }
        let lease = (left / LEASE_SHARE).min(MAX_LEASE);
        *unleased = left - lease;
        drop(unleased);
        self.set_meter(lease);
        Ok(())
    }
}

//! The limits that the stores of one program's threads draw on together.

use std::mem;
use std::sync::Arc;

use stoker_abi::Trap;

use super::Store;
use crate::exec::SharedFuel;
use crate::objects::Pool;

/// The memory and the fuel of a group of stores.
pub struct Budget {
    max_memory: u64,
    memories: Pool,
    tables: Pool,
    /// Present if the meter is for fuel.
    fuel: Option<Arc<SharedFuel>>,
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
        self.exec.shared_fuel = budget.fuel.clone();
        self.return_lease();
    }

    /// How many more instructions may be executed, with what other stores have leased left out.
    pub fn fuel(&self) -> i64 {
        self.exec.meter.saturating_add(self.exec.shared_fuel.as_deref().map_or(0, SharedFuel::unleased))
    }

    /// Sets the [`fuel`](Self::fuel).
    pub fn set_fuel(&mut self, fuel: i64) {
        self.return_lease();
        match &self.exec.shared_fuel {
            Some(shared) => shared.set_unleased(fuel),
            None => self.set_meter(fuel),
        }
    }

    /// Gives back the fuel that it has leased and not spent, or settles what it owes.
    #[cold]
    pub(super) fn return_lease(&mut self) {
        let Some(shared) = &self.exec.shared_fuel else { return };
        shared.settle(self.exec.meter, mem::take(&mut self.exec.has_lease));
        self.set_meter(0);
    }

    /// Raises a meter that is negative, unless all the fuel has gone.
    #[cold]
    pub(super) fn refuel(&mut self) -> Result<(), Trap> {
        self.return_lease();
        let lease = self.exec.shared_fuel.as_deref().and_then(SharedFuel::lease).ok_or(Trap::OutOfFuel)?;
        self.exec.has_lease = true;
        self.set_meter(lease);
        Ok(())
    }

    /// Whether [`settle_fuel`](Self::settle_fuel) has anything to do.
    #[inline]
    pub(super) fn has_fuel_to_settle(&self) -> bool {
        self.exec.meter < 0 || self.exec.has_lease
    }

    /// For a guest that gives way to the host: checks that it has had enough fuel, and keeps none from other threads.
    #[inline]
    pub(super) fn settle_fuel(&mut self) -> Result<(), Trap> {
        if self.exec.meter < 0 {
            self.refuel()?;
        }
        if self.exec.has_lease {
            self.return_lease();
        }
        Ok(())
    }
}

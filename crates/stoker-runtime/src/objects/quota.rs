//! The limit on a store's linear memories, and on its tables.

use std::sync::{Arc, Mutex};

use crate::{Error, lock};

/// How many bytes are in use, and how many may be.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub what: &'static str,
    pub used: u64,
    pub limit: u64,
}

impl Room {
    /// Sees that there is room for some more.
    pub fn check(self, bytes: u64) -> Result<(), Error> {
        let (Self { what, limit, .. }, size) = (self, self.used.saturating_add(bytes));
        if bytes > 0 && size > limit { Err(Error::OverQuota { what, size, limit }) } else { Ok(()) }
    }
}

/// How many bytes the stores of a group of threads have between them.
pub(crate) type Pool = Arc<Mutex<u64>>;

/// How many bytes all of a store's own memories, or all of its tables, have and may have.
pub(crate) struct Quota {
    what: &'static str,
    used: u64,
    pub limit: u64,
    /// If there is one, the limit is on this.
    pool: Option<Pool>,
}

impl Quota {
    pub(super) fn unlimited(what: &'static str) -> Self {
        Self { what, used: 0, limit: u64::MAX, pool: None }
    }

    /// Adds what it has to a pool, to which its limit then applies.
    pub fn join(&mut self, pool: &Pool) {
        assert!(self.pool.replace(pool.clone()).is_none(), "the store is in a group already");
        *lock(pool) += self.used;
    }

    /// Shows `decide` how much room there is, while no other store of the group can take any.
    pub(super) fn with_room<T>(&self, decide: impl FnOnce(Room) -> T) -> T {
        let pool = self.pool.as_deref().map(lock);
        decide(Room { what: self.what, used: pool.as_deref().copied().unwrap_or(self.used), limit: self.limit })
    }

    /// Lets `allocate` take some more bytes, if there is room for them.
    pub(super) fn spend<T>(&mut self, bytes: u64, allocate: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.spend_beside(|| 0, bytes, allocate)
    }

    /// The same, where `shared` gives how many bytes shared memories take.
    pub(super) fn spend_beside<T>(
        &mut self,
        shared: impl FnOnce() -> u64,
        bytes: u64,
        allocate: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut pool = self.pool.as_deref().map(lock);
        let used = pool.as_deref().copied().unwrap_or(self.used) + shared();
        Room { what: self.what, used, limit: self.limit }.check(bytes)?;
        let allocated = allocate()?;
        self.used += bytes;
        if let Some(pool) = &mut pool {
            **pool += bytes;
        }
        Ok(allocated)
    }
}

impl Drop for Quota {
    fn drop(&mut self) {
        if let Some(pool) = &self.pool {
            *lock(pool) -= self.used;
        }
    }
}

//! The limit on a store's linear memories, and on its tables.

use crate::Error;

/// How many bytes all of a store's memories, or all of its tables, have and may have.
#[derive(Clone, Copy)]
pub(crate) struct Quota {
    what: &'static str,
    pub used: u64,
    pub limit: u64,
}

impl Quota {
    pub(super) fn unlimited(what: &'static str) -> Self {
        Self { what, used: 0, limit: u64::MAX }
    }

    /// Lets `allocate` take some more bytes, if there is room for them.
    pub(super) fn spend<T>(&mut self, bytes: u64, allocate: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let (Self { what, limit, .. }, size) = (*self, self.used.saturating_add(bytes));
        if bytes > 0 && size > limit {
            return Err(Error::OverQuota { what, size, limit });
        }
        allocate().inspect(|_| self.used = size)
    }
}

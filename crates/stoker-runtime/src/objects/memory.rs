//! Linear memories.

use std::ops::{Index, IndexMut};
use std::slice;
use std::sync::Arc;

use stoker_abi::layout::Extent;
use stoker_module::{Limits, PAGE_SIZE};

use super::MemoryId;
use super::ids::Arena;
use super::quota::Quota;
use super::reservation::Reservation;
use crate::Error;
use crate::pinned::Field;
use crate::sys::Mapping;

pub(super) const MAX_PAGES_32: u64 = 1 << 16;
/// 64 GiB.
const MAX_PAGES_64: u64 = 1 << 20;

pub(super) fn max_pages(limits: Limits) -> u64 {
    limits.max.unwrap_or(u64::MAX).min(if limits.is_64 { MAX_PAGES_64 } else { MAX_PAGES_32 })
}

/// The size in bytes with which a memory begins, unless that is too large.
pub(super) fn initial_size(limits: Limits) -> Result<u64, Error> {
    match max_pages(limits) {
        limit if limits.min > limit => Err(Error::TooLarge { what: "memory", size: limits.min, unit: "pages", limit }),
        _ => Ok(limits.min * PAGE_SIZE),
    }
}

pub(crate) struct Memory {
    limits: Limits,
    pages: Arc<Mapping>,
    extent: Field<Extent>,
}

impl Memory {
    /// Its type, with its present size as the minimum.
    pub fn ty(&self) -> Limits {
        self.limits.with_min(self.extent.get().len / PAGE_SIZE)
    }

    /// Where generated code finds its [`Extent`].
    pub(super) fn address(&self) -> usize {
        self.extent.address()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let Extent { base, len } = self.extent.get();
        // SAFETY: so much is committed, and nothing writes it while the store is borrowed.
        unsafe { slice::from_raw_parts(base as *const u8, len as usize) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let Extent { base, len } = self.extent.get();
        // SAFETY: so much is committed, and no guest code runs while the store is borrowed.
        unsafe { slice::from_raw_parts_mut(base as *mut u8, len as usize) }
    }
}

/// One store's memories.
pub(crate) struct Memories {
    all: Arena<MemoryId, Memory>,
    pub quota: Quota,
}

impl Default for Memories {
    fn default() -> Self {
        Self { all: Arena::default(), quota: Quota::unlimited("linear memory") }
    }
}

impl Memories {
    /// Adds a memory that is apart from any context.
    pub fn add(&mut self, limits: Limits, extent: Field<Extent>) -> Result<MemoryId, Error> {
        let reservation = self.quota.spend(initial_size(limits)?, || Reservation::for_memory(limits))?;
        Ok(self.add_reserved(limits, &reservation, extent))
    }

    /// Adds the memory that a reservation was made for.
    pub(super) fn add_reserved(
        &mut self,
        limits: Limits,
        reservation: &Reservation,
        extent: Field<Extent>,
    ) -> MemoryId {
        let Reservation { pages, base, initial_end } = reservation;
        extent.set(Extent { base: *base, len: (initial_end - base) as u64 });
        self.all.add(Memory { limits, pages: pages.clone(), extent })
    }

    /// Adds pages to a memory, and returns how many it had.
    pub fn grow(&mut self, id: MemoryId, delta: u64) -> Result<u64, Error> {
        let Memory { limits, pages, extent } = &self.all[id];
        let Extent { base, len } = extent.get();
        let grown = initial_size(limits.with_min((len / PAGE_SIZE).saturating_add(delta)))?;
        if delta > 0 {
            let added = base + len as usize..base + grown as usize;
            self.quota.spend(grown - len, || pages.commit(added).map_err(Error::allocating("a memory")))?;
            extent.set(Extent { base, len: grown });
        }
        Ok(len / PAGE_SIZE)
    }
}

impl Index<MemoryId> for Memories {
    type Output = Memory;

    #[inline]
    fn index(&self, id: MemoryId) -> &Memory {
        &self.all[id]
    }
}

impl IndexMut<MemoryId> for Memories {
    #[inline]
    fn index_mut(&mut self, id: MemoryId) -> &mut Memory {
        &mut self.all[id]
    }
}

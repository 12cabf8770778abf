//! The counter slots below each instance's context.
//!
//! Functions take slots as they are compiled, and their code serves every instance. So each instance reserves all that its
//! module might use, and the module commits more in all of them together.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, Weak};

use crate::sys::Mapping;
use crate::{Error, lock};

const SLOT_SIZE: usize = size_of::<u64>();
const MIN_COMMITTED: u32 = 8 << 10;

/// The slots of all of one module's instances.
pub(super) struct SlotSpace {
    capacity: u32,
    committed: AtomicU32,
    /// Each reservation's pages, and the address that its slots descend from.
    reservations: Mutex<Vec<(Weak<Mapping>, usize)>>,
}

fn commit_in(pages: &Mapping, end: usize, count: u32) -> Result<(), Error> {
    pages.commit(end - count as usize * SLOT_SIZE..end).map_err(Error::allocating("counter slots"))
}

impl SlotSpace {
    pub fn new(capacity: u32) -> Self {
        Self { capacity, committed: AtomicU32::new(0), reservations: Mutex::default() }
    }

    pub fn capacity(&self) -> u32 {
        self.capacity
    }

    pub fn commit(&self, count: u32) -> Result<(), Error> {
        assert!(count <= self.capacity, "the module was loaded with room for {} slots", self.capacity);
        if count <= self.committed.load(Acquire) {
            return Ok(());
        }
        let reservations = lock(&self.reservations);
        let count = count.next_power_of_two().max(MIN_COMMITTED).min(self.capacity);
        for (pages, end) in reservations.iter().filter_map(|(pages, end)| Some((pages.upgrade()?, *end))) {
            commit_in(&pages, end, count)?;
        }
        self.committed.fetch_max(count, Release);
        Ok(())
    }

    /// Takes charge of the slots that a new reservation has below `end`.
    pub fn adopt(&self, pages: &Arc<Mapping>, end: usize) -> Result<(), Error> {
        if self.capacity == 0 {
            return Ok(());
        }
        let mut reservations = lock(&self.reservations);
        commit_in(pages, end, self.committed.load(Relaxed))?;
        if reservations.len() == reservations.capacity() {
            reservations.retain(|(pages, _)| pages.strong_count() > 0);
            let live = reservations.len();
            reservations.reserve(live);
        }
        reservations.push((Arc::downgrade(pages), end));
        Ok(())
    }

    /// One slot of a reservation, if it has been committed.
    ///
    /// # Safety
    /// `end` must have been [adopted](Self::adopt), and its pages must stay while the result is used.
    #[inline]
    pub unsafe fn slot(&self, end: usize, index: u32) -> Option<&AtomicU64> {
        let address = end - (index as usize + 1) * SLOT_SIZE;
        // SAFETY: it is committed and aligned. Generated code writes it with one instruction.
        (index < self.committed.load(Acquire)).then(|| unsafe { AtomicU64::from_ptr(address as *mut u64) })
    }
}

/// One instance's counter slots. Any thread may read them, even after the store has gone.
#[derive(Clone)]
pub struct CounterSlots {
    pub(super) space: Arc<SlotSpace>,
    pub(super) _pages: Arc<Mapping>,
    pub(super) end: usize,
}

impl CounterSlots {
    /// A slot's value.
    #[inline]
    pub fn read(&self, index: u32) -> u64 {
        // SAFETY: the fields are those of one instance, and keep its pages.
        unsafe { self.space.slot(self.end, index) }.map_or(0, |slot| slot.load(Relaxed))
    }
}

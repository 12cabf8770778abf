//! Linear memories. Each has all the address space that it can ever need, so its base never moves.
//!
//! A 32-bit access adds a 32-bit address and a 32-bit offset, and touches at most 16 bytes. So it cannot pass
//! 8 GiB and a page, and all of that which is beyond the memory's size faults. 64-bit accesses are checked.

use std::slice;
use std::sync::Arc;

use stoker_module::layout::Extent;
use stoker_module::{Limits, PAGE_SIZE};

use crate::mapping::{Advice, Field, HUGE_PAGE, Mapping, NO_ACCESS, READ_WRITE};
use crate::{Error, MemoryId, Store};

const MAX_PAGES_32: u64 = 1 << 16;
/// 64 GiB.
const MAX_PAGES_64: u64 = 1 << 20;

pub(crate) struct Memory {
    limits: Limits,
    pages: Arc<Mapping>,
    pub extent: Field<Extent>,
}

fn max_pages(limits: Limits) -> u64 {
    limits.max.unwrap_or(u64::MAX).min(if limits.is_64 { MAX_PAGES_64 } else { MAX_PAGES_32 })
}

/// Address space for a memory, if there is one, with `below` writable bytes before its base.
pub(crate) struct Reservation {
    pub pages: Arc<Mapping>,
    pub base: usize,
}

impl Reservation {
    pub fn new(below: usize, memory: Option<Limits>) -> Result<Self, Error> {
        let above = memory.map_or(0, |limits| match limits.is_64 {
            true => (max_pages(limits) + 1) * PAGE_SIZE,
            false => (2 * MAX_PAGES_32 + 1) * PAGE_SIZE,
        });
        let reserve = || {
            let pages = Mapping::private(below + HUGE_PAGE + above as usize, NO_ACCESS)?;
            let base = (pages.start() + below).next_multiple_of(HUGE_PAGE);
            pages.protect(pages.start()..base, READ_WRITE)?;
            Ok(Self { pages: Arc::new(pages), base })
        };
        reserve().map_err(Error::allocating("address space for a memory"))
    }
}

impl Memory {
    pub fn new(limits: Limits, reservation: &Reservation, extent: Field<Extent>) -> Result<Self, Error> {
        let Reservation { pages, base } = reservation;
        if limits.min > max_pages(limits) {
            return Err(Error::TooLarge { what: "memory", size: limits.min, unit: "pages", limit: max_pages(limits) });
        }
        let len = limits.min * PAGE_SIZE;
        pages.advise(*base..pages.end(), Advice::HugePages);
        pages.protect(*base..base + len as usize, READ_WRITE).map_err(Error::allocating("a memory"))?;
        extent.set(Extent { base: *base, len });
        Ok(Self { limits, pages: pages.clone(), extent })
    }

    /// The size before, in pages, or `None` if it cannot grow so far.
    pub fn grow(&mut self, delta: u64) -> Option<u64> {
        let Extent { base, len } = self.extent.get();
        let pages = (len / PAGE_SIZE).checked_add(delta).filter(|&pages| pages <= max_pages(self.limits))?;
        if delta > 0 {
            self.pages.protect(base + len as usize..base + (pages * PAGE_SIZE) as usize, READ_WRITE).ok()?;
            self.extent.set(Extent { base, len: pages * PAGE_SIZE });
        }
        Some(len / PAGE_SIZE)
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let Extent { base, len } = self.extent.get();
        // SAFETY: so much is mapped writable, and no guest code runs while the store is borrowed.
        unsafe { slice::from_raw_parts_mut(base as *mut u8, len as usize) }
    }
}

impl Store {
    /// Makes a memory that belongs to no instance.
    pub fn new_memory(&mut self, limits: Limits) -> Result<MemoryId, Error> {
        let memory = Memory::new(limits, &Reservation::new(0, Some(limits))?, self.new_field())?;
        Ok(self.memories.push(memory))
    }

    /// A memory's type, with its present size as the minimum.
    pub fn memory_type(&self, id: MemoryId) -> Limits {
        Limits { min: self.memories[id].extent.get().len / PAGE_SIZE, ..self.memories[id].limits }
    }

    /// A memory's contents.
    pub fn memory(&self, id: MemoryId) -> &[u8] {
        let Extent { base, len } = self.memories[id].extent.get();
        // SAFETY: so much is mapped, and nothing writes it while the store is borrowed.
        unsafe { slice::from_raw_parts(base as *const u8, len as usize) }
    }

    /// A memory's contents.
    #[inline]
    pub fn memory_mut(&mut self, id: MemoryId) -> &mut [u8] {
        self.memories[id].bytes_mut()
    }

    /// Adds pages to a memory, and returns how many it had, or `None` if it cannot grow so far.
    pub fn grow_memory(&mut self, id: MemoryId, delta: u64) -> Option<u64> {
        self.memories[id].grow(delta)
    }
}

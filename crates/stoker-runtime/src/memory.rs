//! Linear memories. Each has all the address space that it can ever need, so its base never moves.
//!
//! A 32-bit access adds a 32-bit address and a 32-bit offset, and touches at most 16 bytes. So it cannot pass
//! 8 GiB and a page, and all of that which is beyond the memory's size faults. 64-bit accesses are checked.

use std::slice;
use std::sync::Arc;

use stoker_abi::layout::Extent;
use stoker_module::{Limits, PAGE_SIZE};

use crate::mapping::{Advice, Field, HUGE_PAGE, Mapping, NO_ACCESS, READ_WRITE};
use crate::template::Template;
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

/// The size in bytes with which a memory begins, unless that is too large.
pub(crate) fn initial_size(limits: Limits) -> Result<u64, Error> {
    match max_pages(limits) {
        limit if limits.min > limit => Err(Error::TooLarge { what: "memory", size: limits.min, unit: "pages", limit }),
        _ => Ok(limits.min * PAGE_SIZE),
    }
}

/// Address space for a memory, if there is one, with `below` writable bytes before its base.
pub(crate) struct Reservation {
    pub pages: Arc<Mapping>,
    pub base: usize,
    /// Where the memory ends before it has grown.
    initial_end: usize,
}

impl Reservation {
    /// With a template, the memory begins as its image, and only what it grows by is in huge pages.
    pub fn new(below: usize, memory: Option<Limits>, template: Option<&Template>) -> Result<Self, Error> {
        let initial = memory.map_or(Ok(0), initial_size)? as usize;
        let above = memory.map_or(0, |limits| match limits.is_64 {
            true => (max_pages(limits) + 1) * PAGE_SIZE,
            false => (2 * MAX_PAGES_32 + 1) * PAGE_SIZE,
        });
        let reserve = || {
            let below = below.next_multiple_of(PAGE_SIZE as usize);
            let mut pages = Mapping::private(below + HUGE_PAGE + above as usize, NO_ACCESS)?;
            let base = match template {
                // The context and the start of the memory then share a page table.
                Some(_) => pages.start().next_multiple_of(HUGE_PAGE) + below,
                None => (pages.start() + below).next_multiple_of(HUGE_PAGE),
            };
            let initial_end = base + initial;
            pages.protect(pages.start()..initial_end, READ_WRITE)?;
            if memory.is_some() {
                pages.advise(if template.is_some() { initial_end } else { base }..pages.end(), Advice::HugePages);
            }
            if let Some(image) = template.and_then(|template| template.image.as_ref()) {
                pages.map_file(base + image.range.start..base + image.range.end, &image.file)?;
            }
            Ok(Self { pages: Arc::new(pages), base, initial_end })
        };
        reserve().map_err(Error::allocating("address space for a memory"))
    }

    /// Makes a memory that has reached `len` bytes as it was when it was reserved, and says whether that succeeded.
    ///
    /// # Safety
    /// Nothing may use the memory any more.
    pub unsafe fn wipe_memory(&self, len: usize) -> bool {
        let grown = self.initial_end..self.base + len;
        // SAFETY: promised by the caller.
        let is_empty = unsafe { self.pages.discard(self.base..grown.end) };
        is_empty && (grown.is_empty() || self.pages.protect(grown, NO_ACCESS).is_ok())
    }
}

impl Memory {
    /// The memory that a reservation was made for.
    pub fn new(limits: Limits, reservation: &Reservation, extent: Field<Extent>) -> Self {
        let Reservation { pages, base, initial_end } = reservation;
        extent.set(Extent { base: *base, len: (initial_end - base) as u64 });
        Self { limits, pages: pages.clone(), extent }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let Extent { base, len } = self.extent.get();
        // SAFETY: so much is mapped writable, and no guest code runs while the store is borrowed.
        unsafe { slice::from_raw_parts_mut(base as *mut u8, len as usize) }
    }
}

impl Store {
    /// Makes a memory that belongs to no instance.
    pub fn new_memory(&mut self, limits: Limits) -> Result<MemoryId, Error> {
        let extent = self.new_field();
        self.add_memory(limits, extent)
    }

    /// Makes a memory that is apart from any context.
    pub(crate) fn add_memory(&mut self, limits: Limits, extent: Field<Extent>) -> Result<MemoryId, Error> {
        let reservation = self.memory_quota.spend(initial_size(limits)?, || Reservation::new(0, Some(limits), None))?;
        Ok(self.memories.push(Memory::new(limits, &reservation, extent)))
    }

    /// A memory's type, with its present size as the minimum.
    pub fn memory_type(&self, id: MemoryId) -> Limits {
        self.memories[id].limits.with_min(self.memories[id].extent.get().len / PAGE_SIZE)
    }

    /// A memory's contents.
    #[inline]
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

    /// Adds pages to a memory, and returns how many it had.
    pub fn grow_memory(&mut self, id: MemoryId, delta: u64) -> Result<u64, Error> {
        let Memory { limits, pages, extent } = &self.memories[id];
        let Extent { base, len } = extent.get();
        let grown = initial_size(limits.with_min((len / PAGE_SIZE).saturating_add(delta)))?;
        if delta > 0 {
            let added = base + len as usize..base + grown as usize;
            let allocate = || pages.protect(added, READ_WRITE).map_err(Error::allocating("a memory"));
            self.memory_quota.spend(grown - len, allocate)?;
            extent.set(Extent { base, len: grown });
        }
        Ok(len / PAGE_SIZE)
    }
}

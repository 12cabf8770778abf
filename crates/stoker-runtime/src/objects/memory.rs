//! Linear memories.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut, Range};
use std::slice;
use std::sync::Arc;

use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_module::{Limits, PAGE_SIZE};

use super::ids::Arena;
use super::quota::{Quota, Room};
use super::reservation::Reservation;
use super::{MemoryId, SharedMemory};
use crate::pinned::Field;
use crate::sys::Mapping;
use crate::{Error, Width, span};

pub(super) const LINEAR_MEMORY: &str = "linear memory";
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

/// The size in bytes of a memory of `len` once it has more pages, unless that is too large.
pub(super) fn grown_size(limits: Limits, len: u64, delta: u64) -> Result<u64, Error> {
    initial_size(limits.with_min((len / PAGE_SIZE).saturating_add(delta)))
}

pub(super) fn commit_growth(pages: &Mapping, Extent { base, len }: Extent, grown: u64) -> Result<(), Error> {
    let added = base + len as usize..base + grown as usize;
    pages.commit(added.clone()).map_err(Error::allocating("a memory"))?;
    pages.choose_pages(added.clone(), added.start..added.start);
    Ok(())
}

/// Checks an atomic access to a memory of some size.
pub(crate) fn atomic_offset(offset: u64, width: Width, size: u64) -> Result<usize, Trap> {
    if !offset.is_multiple_of(width as u64) {
        return Err(Trap::UnalignedAtomic);
    }
    span(offset, width as u64, size as usize).map(|range| range.start).ok_or(Trap::MemoryOutOfBounds)
}

pub(crate) enum Memory {
    /// One that only this store has.
    Own {
        limits: Limits,
        pages: Arc<Mapping>,
        extent: Field<Extent>,
    },
    Shared(Arc<SharedMemory>),
}

impl Memory {
    /// Its type, with its present size as the minimum.
    pub fn ty(&self) -> Limits {
        match self {
            Self::Own { limits, extent, .. } => limits.with_min(extent.get().len / PAGE_SIZE),
            Self::Shared(memory) => memory.ty(),
        }
    }

    pub fn base(&self) -> usize {
        match self {
            Self::Own { extent, .. } => extent.get().base,
            Self::Shared(memory) => memory.base(),
        }
    }

    /// Where generated code finds its [`Extent`].
    pub(super) fn address(&self) -> usize {
        match self {
            Self::Own { extent, .. } => extent.address(),
            Self::Shared(memory) => memory.address(),
        }
    }

    pub fn shared(&self) -> Option<&Arc<SharedMemory>> {
        if let Self::Shared(memory) = self { Some(memory) } else { None }
    }

    #[inline]
    fn own_extent(&self) -> Extent {
        let Self::Own { extent, .. } = self else { panic!("a shared memory does not lend its bytes") };
        extent.get()
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        let Extent { base, len } = self.own_extent();
        // SAFETY: so much is committed, and nothing writes it while the store is borrowed.
        unsafe { slice::from_raw_parts(base as *const u8, len as usize) }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let Extent { base, len } = self.own_extent();
        // SAFETY: so much is committed, and no guest code runs while the store is borrowed.
        unsafe { slice::from_raw_parts_mut(base as *mut u8, len as usize) }
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Trap> {
        if let Some(memory) = self.shared() {
            return memory.read(offset, buffer);
        }
        let all = self.bytes();
        buffer.copy_from_slice(&all[span(offset, buffer.len() as u64, all.len()).ok_or(Trap::MemoryOutOfBounds)?]);
        Ok(())
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), Trap> {
        if let Some(memory) = self.shared() {
            return memory.write(offset, bytes);
        }
        let all = self.bytes_mut();
        let range = span(offset, bytes.len() as u64, all.len()).ok_or(Trap::MemoryOutOfBounds)?;
        all[range].copy_from_slice(bytes);
        Ok(())
    }
}

/// One store's memories.
pub(crate) struct Memories {
    all: Arena<MemoryId, Memory>,
    /// The id of each shared one, by its address.
    shared_ids: BTreeMap<usize, MemoryId>,
    /// The shared ones that instances here have. They count against the limit, at whatever size they have reached.
    charged: Vec<Arc<SharedMemory>>,
    pub quota: Quota,
    /// The most bytes that each may have.
    pub max_size: u64,
}

impl Default for Memories {
    fn default() -> Self {
        let quota = Quota::unlimited(LINEAR_MEMORY);
        Self { all: Arena::default(), shared_ids: BTreeMap::new(), charged: Vec::new(), quota, max_size: u64::MAX }
    }
}

fn total_size<'a>(memories: impl IntoIterator<Item = &'a Arc<SharedMemory>>) -> u64 {
    memories.into_iter().map(|memory| memory.size()).sum()
}

impl Memories {
    /// The size of all that count against the limit, in bytes.
    pub fn size(&self) -> u64 {
        self.with_room(None, |room| room.used)
    }

    /// Where each one is that only this store has.
    pub fn own_addresses(&self) -> impl Iterator<Item = Range<usize>> {
        let own = self.all.iter().filter(|memory| memory.shared().is_none());
        own.map(|memory| memory.base()..memory.base() + memory.bytes().len())
    }

    /// Shows `decide` how much room there is, with one shared memory left out.
    fn with_room<T>(&self, except: Option<&Arc<SharedMemory>>, decide: impl FnOnce(Room) -> T) -> T {
        let others = self.charged.iter().filter(|memory| !except.is_some_and(|except| Arc::ptr_eq(memory, except)));
        self.quota.with_room(|room| decide(Room { used: room.used + total_size(others), ..room }))
    }

    fn check_size(&self, size: u64) -> Result<(), Error> {
        match self.max_size {
            limit if size > limit => Err(Error::TooLarge { what: "memory", size, unit: "bytes", limit }),
            _ => Ok(()),
        }
    }

    /// Lets `allocate` take the bytes for a new memory of the store's own, if there is room for them.
    pub(super) fn spend<T>(&mut self, bytes: u64, allocate: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.check_size(bytes)?;
        self.quota.spend_beside(|| total_size(&self.charged), bytes, allocate)
    }

    /// Adds a memory that is apart from any context.
    pub fn add(&mut self, limits: Limits, extent: Field<Extent>) -> Result<MemoryId, Error> {
        if limits.is_shared {
            return Err(Error::Limits("shared limits are for a `SharedMemory`, which belongs to no store"));
        }
        let reservation = self.spend(initial_size(limits)?, || Reservation::for_memory(limits))?;
        Ok(self.add_reserved(limits, &reservation, extent))
    }

    /// Adds the memory that a reservation was made for.
    pub(super) fn add_reserved(
        &mut self,
        limits: Limits,
        reservation: &Reservation,
        extent: Field<Extent>,
    ) -> MemoryId {
        let Reservation { pages, base, initial_end, .. } = reservation;
        extent.set(Extent { base: *base, len: (initial_end - base) as u64 });
        self.all.add(Memory::Own { limits, pages: pages.clone(), extent })
    }

    /// The id of a shared memory, which the store keeps from now on.
    pub fn adopt(&mut self, memory: &Arc<SharedMemory>) -> MemoryId {
        *self.shared_ids.entry(memory.address()).or_insert_with(|| self.all.add(Memory::Shared(memory.clone())))
    }

    /// Makes the shared memory that an instance defines.
    pub(super) fn add_shared(&mut self, limits: Limits) -> Result<MemoryId, Error> {
        self.check_size(initial_size(limits)?)?;
        let memory = self.with_room(None, |room| SharedMemory::within(limits, room))?;
        self.charged.push(memory.clone());
        Ok(self.adopt(&memory))
    }

    /// Sees that an imported memory counts against the limit.
    pub fn charge(&mut self, id: MemoryId) -> Result<(), Error> {
        if let Some(memory) = self.all[id].shared()
            && !self.charged.iter().any(|charged| Arc::ptr_eq(charged, memory))
        {
            self.check_size(memory.size())?;
            self.with_room(None, |room| room.check(memory.size()))?;
            self.charged.push(memory.clone());
        }
        Ok(())
    }

    /// Adds pages to a memory, and returns how many it had.
    pub fn grow(&mut self, id: MemoryId, delta: u64) -> Result<u64, Error> {
        let (limits, pages, field) = match &self.all[id] {
            Memory::Own { limits, pages, extent } => (*limits, pages, extent),
            Memory::Shared(memory) => {
                // Another thread may grow it too, so its own limit is checked with the rest, under its lock.
                let narrowed =
                    |room: Room| Room { limit: room.limit.min(room.used.saturating_add(self.max_size)), ..room };
                return self.with_room(Some(memory), |room| memory.grow_within(delta, narrowed(room)));
            }
        };
        let extent = field.get();
        let grown = grown_size(limits, extent.len, delta)?;
        if delta > 0 {
            self.check_size(grown)?;
            let shared = || total_size(&self.charged);
            self.quota.spend_beside(shared, grown - extent.len, || commit_growth(pages, extent, grown))?;
            field.set(Extent { len: grown, ..extent });
        }
        Ok(extent.len / PAGE_SIZE)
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

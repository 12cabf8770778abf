//! Linear memories that threads share. They belong to no store, and never lend their bytes.

use std::mem::offset_of;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_module::{Limits, PAGE_SIZE};

use super::memory::{LINEAR_MEMORY, atomic_offset, commit_growth, grown_size, initial_size};
use super::quota::Room;
use super::reservation::Reservation;
use super::waiters::{Sleeper, WaitResult, Waiters};
use crate::arch::{Width, atomics};
use crate::sys::{Bell, Mapping};
use crate::{Error, lock, span};

/// An [`Extent`] that many threads read. It has its cache lines to itself, away from the locks that they write.
#[repr(C, align(128))]
struct SharedExtent {
    base: usize,
    len: AtomicU64,
}

const _: () = assert!(offset_of!(SharedExtent, base) == Extent::BASE as usize);
const _: () = assert!(offset_of!(SharedExtent, len) == Extent::LEN as usize);

/// A linear memory that any number of stores and threads may use at once.
pub struct SharedMemory {
    extent: SharedExtent,
    limits: Limits,
    /// The most bytes that the host may grow it to. A guest has its store's limit.
    max_size: u64,
    /// Locked while it grows.
    pages: Mutex<Arc<Mapping>>,
    waiters: Waiters,
    is_known_to_host: AtomicBool,
}

impl SharedMemory {
    /// A memory that the host may give at most `max_size` bytes.
    pub fn new(limits: Limits, max_size: u64) -> Result<Arc<Self>, Error> {
        Self::within(limits, Room { what: LINEAR_MEMORY, used: 0, limit: max_size })
    }

    pub(super) fn within(limits: Limits, room: Room) -> Result<Arc<Self>, Error> {
        if !limits.is_shared || limits.max.is_none() {
            return Err(Error::Limits("a shared memory needs limits that are shared, and have a maximum"));
        }
        let size = initial_size(limits)?;
        room.check(size)?;
        let Reservation { pages, base, .. } = Reservation::for_memory(limits)?;
        let extent = SharedExtent { base, len: AtomicU64::new(size) };
        Ok(Arc::new(Self {
            extent,
            limits,
            max_size: room.limit,
            pages: Mutex::new(pages),
            waiters: Waiters::default(),
            is_known_to_host: AtomicBool::new(false),
        }))
    }

    /// Notes that the embedder has it, and so may notify its waiters or give it to other threads.
    pub fn reveal_to_host(&self) {
        if !self.is_known_to_host() {
            self.is_known_to_host.store(true, SeqCst);
        }
    }

    pub(crate) fn is_known_to_host(&self) -> bool {
        self.is_known_to_host.load(SeqCst)
    }

    /// Its type, with its present size as the minimum.
    pub fn ty(&self) -> Limits {
        self.limits.with_min(self.size() / PAGE_SIZE)
    }

    /// Its size in bytes, which never falls.
    #[inline]
    pub fn size(&self) -> u64 {
        self.extent.len.load(SeqCst)
    }

    pub(super) fn base(&self) -> usize {
        self.extent.base
    }

    /// Where generated code finds its [`Extent`].
    pub(super) fn address(&self) -> usize {
        &raw const self.extent as usize
    }

    /// Adds pages for the host, and returns how many it had.
    pub fn grow(&self, delta: u64) -> Result<u64, Error> {
        self.grow_within(delta, Room { what: LINEAR_MEMORY, used: 0, limit: self.max_size })
    }

    /// The same, where `room` leaves this memory out.
    pub(super) fn grow_within(&self, delta: u64, room: Room) -> Result<u64, Error> {
        let pages = lock(&self.pages);
        let extent = Extent { base: self.base(), len: self.size() };
        let grown = grown_size(self.limits, extent.len, delta)?;
        if delta > 0 {
            room.check(grown)?;
            // The pages come first, so that a thread which sees the length can use them.
            commit_growth(&pages, extent, grown)?;
            self.extent.len.store(grown, SeqCst);
        }
        Ok(extent.len / PAGE_SIZE)
    }

    fn locate(&self, offset: u64, len: usize) -> Result<*mut u8, Trap> {
        let range = span(offset, len as u64, self.size() as usize).ok_or(Trap::MemoryOutOfBounds)?;
        Ok((self.base() + range.start) as *mut u8)
    }

    /// Fills `buffer` from an offset.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> Result<(), Trap> {
        // SAFETY: the range is committed for good, and no reference is ever to these pages.
        unsafe { atomics::copy(self.locate(offset, buffer.len())?, buffer.as_mut_ptr(), buffer.len()) };
        Ok(())
    }

    /// Copies `bytes` to an offset.
    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Trap> {
        // SAFETY: as above.
        unsafe { atomics::copy(bytes.as_ptr(), self.locate(offset, bytes.len())?, bytes.len()) };
        Ok(())
    }

    /// The word at an offset, if that is aligned and within the memory.
    pub fn word(&self, offset: u64, width: Width) -> Result<Word<'_>, Trap> {
        Ok(Word { memory: self, address: self.base() + atomic_offset(offset, width, self.size())?, width })
    }
}

/// An aligned word of a shared memory. Every access to it is sequentially consistent.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    memory: &'a SharedMemory,
    address: usize,
    width: Width,
}

impl Word<'_> {
    /// Its value.
    pub fn load(self) -> u64 {
        // SAFETY: `SharedMemory::word` has checked the address, and the memory is borrowed.
        unsafe { atomics::load(self.address, self.width) }
    }

    /// Sets it.
    pub fn store(self, value: u64) {
        // SAFETY: as above.
        unsafe { atomics::store(self.address, self.width, value) }
    }

    /// Sets it if it holds `expected`, and returns what it held.
    pub fn compare_exchange(self, expected: u64, new: u64) -> u64 {
        // SAFETY: as above.
        unsafe { atomics::compare_exchange(self.address, self.width, expected, new) }
    }

    /// Blocks the host's thread, if the word holds `expected`, until it is notified or the time runs out.
    pub fn wait(self, expected: u64, timeout: Option<Duration>) -> WaitResult {
        let attend = || Ok::<(), std::convert::Infallible>(());
        let Ok(result) = self.wait_attending(expected, timeout, Arc::new(Bell::default()), attend);
        result
    }

    /// The same for a thread that has other things to [attend](Waiters::wait) to.
    pub(crate) fn wait_attending<E>(
        self,
        expected: u64,
        timeout: Option<Duration>,
        sleeper: Sleeper,
        attend: impl FnMut() -> Result<(), E>,
    ) -> Result<WaitResult, E> {
        self.memory.waiters.wait(self.address, || self.load() == expected, timeout, sleeper, attend)
    }

    /// Wakes at most `count` of the threads that wait here, the earliest first. Returns how many.
    pub fn notify(self, count: u32) -> u32 {
        self.memory.waiters.notify(self.address, count)
    }
}

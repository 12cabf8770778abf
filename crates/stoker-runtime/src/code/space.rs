//! One module's code space: its pages, each function's cell and countdowns, and the slots of its method profiles.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::{iter, ptr, slice};

use smallvec::SmallVec;
use stoker_abi::Builtin;
use stoker_profile::Countdowns;

use super::evict::Evictions;
use super::map::{CodeMap, TABLE_SIZE};
use super::region::Region;
use super::{Body, CODE_SIZE, CodeKind, DATA_SIZE, GRANULE, OPTIMIZED, SPACE_SIZE, THUNKS, UNOPTIMIZED};
use crate::arch::link::THUNK_SIZE;
use crate::sys::Mapping;
use crate::{Error, lock};

/// The builtins, then the stub for a first call. Each has a cell, and a hop that jumps through it.
pub(super) const FIRST_CALL: usize = Builtin::ALL.len();
const ROWS_START: usize = (size_of::<usize>() * (FIRST_CALL + 1)).next_multiple_of(64);
/// All the rows come first, and then all the countdowns.
const PER_FUNCTION: usize = size_of::<Row>() + size_of::<Countdowns>();
/// Slots for method profiles are committed this many at a time.
const PROFILE_STEP: u32 = 16 << 10;

/// What is kept of every function. Zeroed memory is a valid one.
#[repr(C)]
pub(super) struct Row {
    /// The address of the code that calls should go to.
    pub cell: AtomicUsize,
    /// One more than the index of its countdowns, or zero if it has none yet. They are handed out in the order of first calls, so
    /// that those in use share few lines of the processor's cache.
    countdowns: AtomicU32,
}

/// Where a function's cell leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    /// Nowhere, since nothing has referred to the function.
    Unlinked,
    /// Through its thunk, to a first call.
    FirstCall,
    Compiled,
}

/// The offsets of a function's code. Each is zero if there is none.
#[derive(Clone, Copy, Default)]
pub(super) struct Links {
    pub thunk: u32,
    /// Its first code, if that is baseline code.
    pub baseline: u32,
    pub optimized: u32,
    pub newest: u32,
    /// One more than the index of the latest of its [`State::calls`].
    pub latest_call: u32,
}

// SAFETY: it is all integers.
unsafe impl bytemuck::Zeroable for Links {}

/// The room for a module's machine code. Any number of stores and threads may share it.
pub struct CodeSpace {
    /// This is dropped before the pages that its map is in.
    pub(super) state: Mutex<State>,
    /// Present if code may be evicted.
    pub(super) evictions: Option<Evictions>,
    /// The indices of the functions that have bodies.
    pub(super) functions: Range<u32>,
    /// How many functions have countdowns.
    counted: Mutex<u32>,
    /// How many slots for method profiles have been handed out.
    profile_slots: AtomicU32,
    /// Whether unoptimised code has run low on pages since [`take_call_for_pages`](Self::take_call_for_pages) was last asked.
    pub(super) calls_for_pages: AtomicBool,
    pub(super) pages: Mapping,
    /// The code again, and then the table of its map.
    pub(super) writable: Mapping,
}

pub(super) struct State {
    pub map: CodeMap,
    pub thunks: Region,
    pub unoptimized: Region,
    pub optimized: Region,
    /// For each defined function. They are allocated zeroed, so a large module touches few of their pages.
    pub links: Vec<Links>,
    /// The direct calls of the functions that have no optimised code yet: each one's field, and the one before it of the same callee.
    pub calls: Vec<(u32, u32)>,
    /// The offsets of the bodies that no call may reach until they are [published](super::publish), the oldest first.
    pub unpublished: Vec<u32>,
}

impl State {
    pub fn body(&self, offset: u32) -> &Body {
        self.map.get(offset).expect("a body has been placed there")
    }

    /// A function's bodies, the newest first.
    pub fn bodies(&self, defined: usize) -> impl Iterator<Item = &Body> {
        iter::successors(self.map.get(self.links[defined].newest), |body| self.map.get(body.previous))
    }

    /// Makes the room of the body at an offset available. Returns the pages that now hold no code.
    ///
    /// # Safety
    /// As for [`CodeMap::remove`].
    pub unsafe fn free(&mut self, offset: usize) -> Range<usize> {
        let region = if OPTIMIZED.contains(&offset) { &mut self.optimized } else { &mut self.unoptimized };
        // SAFETY: promised by the caller.
        unsafe { self.map.remove(offset) }.map_or(0..0, |len| region.free(offset, len))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        for Range { mut start, end } in [self.unoptimized.extent(), self.optimized.extent()] {
            while start < end {
                // SAFETY: a store that has frames in a code space keeps it alive.
                start += unsafe { self.map.remove(start) }.map_or(GRANULE, |len| len.next_multiple_of(GRANULE));
            }
        }
    }
}

impl CodeSpace {
    /// `routines` has the address of each builtin, and then that of the stub for a first call. Code that is `evictable` makes
    /// no direct calls.
    pub(crate) fn new(
        functions: Range<u32>,
        routines: &[usize],
        evictable: bool,
        is_for_perf: bool,
    ) -> Result<Self, Error> {
        super::prepare_process()?;
        let map = || {
            let mut pages = Mapping::reserve_aligned(SPACE_SIZE)?;
            pages.commit(pages.start()..pages.start() + ROWS_START + functions.len() * PER_FUNCTION)?;
            let writable =
                pages.map_code(pages.start() + DATA_SIZE..pages.end(), CODE_SIZE + TABLE_SIZE, is_for_perf)?;
            Ok((pages, writable))
        };
        let (pages, writable) = map().map_err(Error::allocating("a code space"))?;
        let state = State {
            // SAFETY: the table is new, and both mappings are dropped after the state.
            map: unsafe { CodeMap::new(pages.start() + DATA_SIZE, writable.start() + CODE_SIZE) },
            thunks: Region::new(THUNKS, THUNK_SIZE),
            unoptimized: Region::new(UNOPTIMIZED, GRANULE),
            optimized: Region::new(OPTIMIZED, GRANULE),
            links: bytemuck::zeroed_vec(functions.len()),
            calls: Vec::new(),
            unpublished: Vec::new(),
        };
        let evictions = evictable.then(Evictions::default);
        let space = Self {
            state: state.into(),
            evictions,
            functions,
            counted: 0.into(),
            profile_slots: 0.into(),
            calls_for_pages: false.into(),
            pages,
            writable,
        };
        for (index, &routine) in routines[..=FIRST_CALL].iter().enumerate() {
            // SAFETY: the cell is committed, and the space is not yet shared.
            unsafe { (space.builtin_cell(index) as *mut usize).write(routine) };
        }
        space.write_hops()?;
        Ok(space)
    }

    /// A defined function's countdowns.
    pub fn countdowns(&self, function: u32) -> &Countdowns {
        let number = &self.row(function).countdowns;
        if number.load(Acquire) == 0 {
            let mut counted = lock(&self.counted);
            if number.load(Acquire) == 0 {
                *counted += 1;
                number.store(*counted, Release);
            }
        }
        let all = (self.pages.start() + ROWS_START + self.functions.len() * size_of::<Row>()) as *const Countdowns;
        // SAFETY: there is a zeroed one for each defined function, and it is all atomics.
        unsafe { &*all.add(number.load(Acquire) as usize - 1) }
    }

    /// Whether a defined function's cell leads to code of its own.
    pub(super) fn is_callable(&self, function: u32) -> bool {
        self.entry(function) == Entry::Compiled
    }

    /// Sets aside zeroed slots for a method profile, and returns the index of the first, if there is room.
    pub fn allocate_profile(&self, slots: u32) -> Option<u32> {
        let _state = lock(&self.state);
        let first = self.profile_slots.load(Acquire);
        let end = first.checked_add(slots)?;
        let committed = first.next_multiple_of(PROFILE_STEP);
        if end > committed {
            let pages = self.profile_slot(committed)..self.profile_slot(end.checked_next_multiple_of(PROFILE_STEP)?);
            if pages.end > self.code_start() {
                return None;
            }
            self.pages.commit(pages).ok()?;
        }
        self.profile_slots.store(end, Release);
        Some(first)
    }

    /// The profile slots that have been set aside, from `first` on.
    pub fn profile_slots(&self, first: u32) -> &[AtomicU32] {
        let len = self.profile_slots.load(Acquire) as usize;
        // SAFETY: so many are committed at that address, which is aligned as a row is.
        let all = unsafe { slice::from_raw_parts(self.profile_slot(0) as *const AtomicU32, len) };
        &all[first as usize..]
    }

    /// The offset of the instruction under way in each function that the code at an address stands for, from the inside out.
    /// It is empty unless the address is in one of its bodies.
    pub fn positions_at(&self, address: usize) -> SmallVec<[u32; 4]> {
        let (offset, state) = (address.wrapping_sub(self.code_start()), lock(&self.state));
        let is_in_bodies =
            [&state.unoptimized, &state.optimized].iter().any(|region| region.extent().contains(&offset));
        let body = is_in_bodies.then(|| state.map.get(offset as u32)).flatten();
        body.and_then(|body| body.positions_near(address)).into_iter().flatten().collect()
    }

    /// How many bytes of it are in use, evicted code that is not yet free included.
    pub fn size(&self) -> usize {
        let state = lock(&self.state);
        state.thunks.used() + state.unoptimized.used() + state.optimized.used()
    }

    /// Where a call of the function goes now.
    pub(super) fn best_code(&self, function: u32) -> usize {
        self.row(function).cell.load(Acquire)
    }

    /// The address of the optimised code for a loop.
    pub(crate) fn osr_entry(&self, function: u32, offset: u32) -> Option<usize> {
        let state = self.published();
        let body = state.bodies(self.defined(function)).find(|body| body.kind == CodeKind::Osr(offset))?;
        Some(body.start)
    }

    /// Where a frame that waits at `pc` for a loop's expiry should go on, so as to be in its function's present code.
    pub(crate) fn rejoin(&self, function: u32, offset: u32, pc: usize) -> Option<usize> {
        let state = self.published();
        let baseline_at = |address: usize| {
            let mut bodies = state.bodies(self.defined(function));
            bodies.find(|body| body.kind.is_baseline() && body.addresses().contains(&address))
        };
        baseline_at(pc)?;
        baseline_at(self.best_code(function))?.loop_expiry(offset)
    }

    #[inline]
    pub(crate) fn contains(&self, pc: usize) -> bool {
        (self.code_start()..self.pages.end()).contains(&pc)
    }

    pub(super) fn entry(&self, function: u32) -> Entry {
        match self.best_code(function).checked_sub(self.code_start()) {
            None => Entry::Unlinked,
            Some(offset) if THUNKS.contains(&offset) => Entry::FirstCall,
            Some(_) => Entry::Compiled,
        }
    }

    #[inline]
    pub(super) fn code_start(&self) -> usize {
        self.pages.start() + DATA_SIZE
    }

    pub(super) fn builtin_cell(&self, index: usize) -> usize {
        self.pages.start() + index * size_of::<usize>()
    }

    fn profile_slot(&self, index: u32) -> usize {
        self.pages.start() + ROWS_START + self.functions.len() * PER_FUNCTION + index as usize * size_of::<u32>()
    }

    /// A function's place among those that have bodies.
    pub(super) fn defined(&self, function: u32) -> usize {
        assert!(self.functions.contains(&function), "function {function} has no body");
        (function - self.functions.start) as usize
    }

    pub(super) fn row(&self, function: u32) -> &Row {
        // SAFETY: there is a zeroed row for each defined function, and a row is all atomics.
        unsafe { &*((self.pages.start() + ROWS_START) as *const Row).add(self.defined(function)) }
    }

    /// # Safety
    /// The room must have been allocated to the caller, and nothing may reach it yet.
    pub(super) unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset + bytes.len() <= CODE_SIZE);
        // SAFETY: the range is within `writable`, and is the caller's alone.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), (self.writable.start() + offset) as *mut u8, bytes.len()) };
    }
}

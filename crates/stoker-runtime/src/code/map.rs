//! The code map: from any address to the body that it is in, by two loads, with no lock and no allocation.
//!
//! The address's high bits choose a code space's table, and the rest choose the entry for its [`GRANULE`]. So a reader touches
//! nothing that belongs to another body or another space, and those may come and go meanwhile.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Body, CODE_SIZE, CodeKind, DATA_SIZE, GRANULE, SPACE_SIZE, THUNKS};
use crate::arch::ADDRESS_SPACE;
use crate::sys::page_size;

type Entry = AtomicPtr<Body>;

/// The size of one space's table. Only the part for code that exists takes memory.
pub(super) const TABLE_SIZE: usize = CODE_SIZE / GRANULE * size_of::<Entry>();

/// A signal interrupts the process, and not an engine, so this is global.
static TABLES: [AtomicPtr<Entry>; ADDRESS_SPACE / SPACE_SIZE] =
    [const { AtomicPtr::new(ptr::null_mut()) }; ADDRESS_SPACE / SPACE_SIZE];

/// The table of the space that has code at an address, and the address's offset in that code.
#[inline]
fn locate(pc: usize) -> Option<(*const Entry, usize)> {
    let table = TABLES.get(pc / SPACE_SIZE)?.load(Acquire);
    let offset = (pc % SPACE_SIZE).checked_sub(DATA_SIZE)?;
    (!table.is_null()).then_some((table, offset))
}

/// Whether an address is where some module keeps its code.
#[inline]
pub(crate) fn is_generated(pc: usize) -> bool {
    locate(pc).is_some()
}

/// The body that an address is in.
///
/// # Safety
/// If there is one, it must stay while the result is used, as one does that has a frame on a stack.
#[inline]
pub(crate) unsafe fn body_at<'a>(pc: usize) -> Option<&'a Body> {
    let (table, offset) = locate(pc).filter(|(_, offset)| !THUNKS.contains(offset))?;
    // SAFETY: the table covers all the code, and the caller has promised that it and the body stay.
    unsafe { (*table.add(offset / GRANULE)).load(Acquire).as_ref() }
}

/// What is at an address in generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeAt {
    /// A jump on the way to a function or a builtin, which has no frame.
    Thunk,
    /// The code of the function with this index in its module.
    Function(u32, CodeKind),
}

/// What generated code, of any module, is at an address. A signal handler may call this.
///
/// # Safety
/// If the address is in a code space, this thread must be running the code there, or have a frame in it.
pub unsafe fn code_at(pc: usize) -> Option<CodeAt> {
    if THUNKS.contains(&locate(pc)?.1) {
        return Some(CodeAt::Thunk);
    }
    // SAFETY: promised by the caller.
    unsafe { body_at(pc) }.map(|body| CodeAt::Function(body.function, body.kind))
}

/// The writer's side of one space's table. It owns the bodies there.
pub(super) struct CodeMap {
    code_start: usize,
    table: usize,
}

impl CodeMap {
    /// # Safety
    /// The code space, and [`TABLE_SIZE`] zeroed bytes at `table`, must outlive the result.
    pub unsafe fn new(code_start: usize, table: usize) -> Self {
        TABLES[code_start / SPACE_SIZE].store(table as *mut Entry, Release);
        Self { code_start, table }
    }

    /// The pages of the table that some offsets in the code need.
    pub fn pages_for(&self, code: &Range<usize>) -> Range<usize> {
        let address = |offset: usize| self.table + offset / GRANULE * size_of::<Entry>();
        address(code.start) / page_size() * page_size()..address(code.end).next_multiple_of(page_size())
    }

    fn table(&self) -> &[Entry] {
        // SAFETY: promised to `new`.
        unsafe { std::slice::from_raw_parts(self.table as *const Entry, CODE_SIZE / GRANULE) }
    }

    fn fill(&self, addresses: Range<usize>, body: *mut Body) {
        let (start, end) = (addresses.start - self.code_start, addresses.end - self.code_start);
        self.table()[start / GRANULE..end.div_ceil(GRANULE)].iter().for_each(|entry| entry.store(body, Release));
    }

    pub fn insert(&mut self, body: Body) {
        self.fill(body.addresses(), Box::into_raw(Box::new(body)));
    }

    /// The body at an offset in the code. Zero stands for none.
    pub fn get(&self, offset: u32) -> Option<&Body> {
        if offset == 0 {
            return None;
        }
        // SAFETY: only `remove` frees a body, and that cannot happen while `self` is borrowed.
        unsafe { self.table()[offset as usize / GRANULE].load(Relaxed).as_ref() }
    }

    /// Forgets the body at an offset, and returns its length.
    ///
    /// # Safety
    /// No thread may have a frame in it, or reach it later.
    pub unsafe fn remove(&mut self, offset: usize) -> Option<usize> {
        let body = self.table()[offset / GRANULE].load(Relaxed);
        // SAFETY: an entry that is not null came from `Box::into_raw`, and no reader has it.
        let addresses = (!body.is_null()).then(|| unsafe { Box::from_raw(body) })?.addresses();
        self.fill(addresses.clone(), ptr::null_mut());
        Some(addresses.len())
    }
}

impl Drop for CodeMap {
    fn drop(&mut self) {
        TABLES[self.code_start / SPACE_SIZE].store(ptr::null_mut(), Release);
    }
}

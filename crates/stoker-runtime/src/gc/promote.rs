//! A minor collection: copying the nursery's live objects to the end of the old space.
//!
//! It goes depth first, so an object ends up near those that it refers to. Breadth first, the links of many lists would be dealt
//! out in turn, and the guest and every later collection would miss the cache at each.

use std::mem;
use std::ops::Range;

use stoker_abi::layout::Object;

use super::{WORD, for_each_slot, header, points_into};
use crate::arch::prefetch;
use crate::types::TypeTable;

/// The type of an object that has been copied. The rest of its header says where to.
const MOVED: u32 = u32::MAX;

/// How many slots are gathered before their objects are copied. Those are fetched into the cache meanwhile.
const BATCH: usize = 16;
/// An object mostly refers to those that were made just before it. So the bytes this far below each are fetched too.
const LOOKBEHIND: usize = 512;

/// The objects that are to be copied if they are alive.
#[derive(Clone)]
pub(super) struct Evacuated {
    pub young: Range<usize>,
    /// Usually none.
    pub old: Range<usize>,
}

impl Evacuated {
    #[inline(always)]
    fn has(&self, reference: usize) -> bool {
        points_into(reference, &self.young) || points_into(reference, &self.old)
    }

    /// The least range that holds them all.
    pub fn hull(&self) -> Range<usize> {
        if self.old.is_empty() { self.young.clone() } else { self.old.start..self.young.end }
    }
}

pub(super) struct Promoter<'a> {
    types: &'a TypeTable,
    from: Evacuated,
    /// Where the first copy goes.
    to: usize,
    /// Where the next one does.
    next: usize,
    /// The slots that still refer to originals.
    pending: Vec<*mut usize>,
}

impl<'a> Promoter<'a> {
    /// # Safety
    /// `from` must be objects of these types, and as many bytes at `to` must be writable and unused.
    pub unsafe fn new(types: &'a TypeTable, from: Evacuated, to: usize) -> Self {
        Self { types, from, to, next: to, pending: Vec::new() }
    }

    /// Where an object is now, unless it has been left behind.
    ///
    /// # Safety
    /// `object` must be the address that an object had when the collection began.
    pub unsafe fn survivor(&self, object: usize) -> Option<usize> {
        // SAFETY: promised by the caller.
        if self.from.has(object) { self.copy_of(unsafe { header(object) }) } else { Some(object) }
    }

    #[inline(always)]
    fn copy_of(&self, Object { type_id, extra }: Object) -> Option<usize> {
        (type_id == MOVED).then(|| self.to + extra as usize * WORD)
    }

    /// Sees that a slot will refer to its object's copy, if that is to have one.
    ///
    /// # Safety
    /// `slot` must be the address of a reference of this store's, and must stay so until [`finish`](Self::finish).
    #[inline(always)]
    pub unsafe fn add_root(&mut self, slot: usize) {
        // SAFETY: promised by the caller.
        let object = unsafe { *(slot as *const usize) };
        if self.from.has(object) {
            prefetch(object);
            self.pending.push(slot as *mut usize);
            if self.pending.len() == BATCH {
                self.finish();
            }
        }
    }

    /// Copies all that the roots so far lead to, and returns where the copies end.
    #[inline(never)]
    pub fn finish(&mut self) -> usize {
        let (types, from, mut next) = (self.types, self.from.clone(), self.next);
        let mut pending = mem::take(&mut self.pending);
        pending.reverse();
        // SAFETY: a reference into either range is to an object, and there is room for a copy of each.
        unsafe {
            while let Some(mut slot) = pending.pop() {
                // A root that has been added twice is up to date the second time.
                let mut object = *slot;
                while from.has(object) {
                    let header = header(object);
                    if let Some(earlier) = self.copy_of(header) {
                        *slot = earlier;
                        break;
                    }
                    let (original, copy) = (mem::take(&mut object), next);
                    *slot = copy;
                    prefetch(original - LOOKBEHIND);
                    // The last original that this one refers to comes next, and the others wait.
                    let size = for_each_slot(types, original, |field| {
                        let child = *(field as *const usize);
                        if from.has(child) {
                            if object != 0 {
                                prefetch(object);
                                pending.push(slot);
                            }
                            (slot, object) = ((field - original + copy) as *mut usize, child);
                        }
                    });
                    copy_words(original as *const u64, copy as *mut u64, size / WORD);
                    (original as *mut Object).write(Object { type_id: MOVED, extra: ((copy - self.to) / WORD) as u32 });
                    next += size;
                }
            }
        }
        (self.next, self.pending) = (next, pending);
        next
    }
}

/// Most objects are a few words, for which a call of `memcpy` would cost more than the copying.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_words(from: *const u64, to: *mut u64, words: usize) {
    // SAFETY: promised by the caller. Each pair of copies overlaps in the middle, and covers just the whole.
    unsafe {
        let both_ends = |part: usize| {
            to.copy_from_nonoverlapping(from, part);
            to.add(words - part).copy_from_nonoverlapping(from.add(words - part), part);
        };
        match words {
            2..=4 => both_ends(2),
            5..=8 => both_ends(4),
            _ => to.copy_from_nonoverlapping(from, words),
        }
    }
}

//! Cheney's copying algorithm, which needs no stack however long a chain of objects is.

use std::ops::Range;

use stoker_abi::layout::Object;
use stoker_module::Kind;

use super::{WORD, header};
use crate::types::TypeTable;

/// The type of an object that has been copied. The rest of its header says where to.
const MOVED: u32 = u32::MAX;

pub(super) struct Copier<'a> {
    types: &'a TypeTable,
    from: Range<usize>,
    to: usize,
    /// Where the next copy goes.
    next: usize,
}

impl<'a> Copier<'a> {
    /// # Safety
    /// `from` must be objects of these types, and as many bytes at `to` must be writable and unused.
    pub unsafe fn new(types: &'a TypeTable, from: Range<usize>, to: usize) -> Self {
        Self { types, from, to, next: to }
    }

    /// How many bytes have been copied.
    pub fn copied(&self) -> usize {
        self.next - self.to
    }

    /// Where an old object has been copied to, if it has.
    ///
    /// # Safety
    /// `object` must be an object in `from`.
    #[inline(always)]
    pub unsafe fn copy_of(&self, object: usize) -> Option<usize> {
        // SAFETY: promised by the caller.
        let Object { type_id, extra } = unsafe { header(object) };
        (type_id == MOVED).then(|| self.to + extra as usize * WORD)
    }

    /// Points a reference at its object's copy, which it makes if there is none. Null, an `i31` and a function stay.
    ///
    /// It goes straight on to the last reference in a new copy, and so on. Left to the scan, the links of many lists would be
    /// dealt out in turn, and both this collection and the guest would miss the cache at every one.
    ///
    /// # Safety
    /// `slot` must be the address of a reference of this store's.
    #[inline(always)]
    pub unsafe fn update(&mut self, slot: usize) {
        let mut slot = slot as *mut usize;
        // SAFETY: a reference into the space is to an object. The other space is as large, so the copy fits.
        unsafe {
            while (*slot).wrapping_sub(self.from.start) < self.from.end - self.from.start && *slot & 1 == 0 {
                let (object, copy) = (*slot, self.next);
                if let Some(earlier) = self.copy_of(object) {
                    *slot = earlier;
                    return;
                }
                let Object { type_id, extra } = header(object);
                let ty = self.types.met(type_id);
                let size = ty.definition.size_with(extra) as usize;
                copy_words(object as *const u64, copy as *mut u64, size / WORD);
                (object as *mut Object).write(Object { type_id: MOVED, extra: ((copy - self.to) / WORD) as u32 });
                (*slot, self.next) = (copy, copy + size);
                // An empty array has no first element.
                let Some(&last) = ty.traced.last().filter(|&&offset| (offset as usize) < size) else { return };
                slot = (copy + last as usize) as *mut usize;
            }
        }
    }

    /// Updates the references in each copy, which makes more copies, until none is left.
    pub fn scan(&mut self) {
        let (types, mut object) = (self.types, self.to);
        while object < self.next {
            // SAFETY: copies lie end to end, and a type says which of its objects' words are references.
            unsafe {
                let Object { type_id, extra } = header(object);
                let ty = types.met(type_id);
                let end = object + ty.definition.size_with(extra) as usize;
                for &offset in &ty.traced {
                    match ty.definition.kind {
                        Kind::Array => (object + offset as usize..end).step_by(WORD).for_each(|slot| self.update(slot)),
                        _ => self.update(object + offset as usize),
                    }
                }
                object = end;
            }
        }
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

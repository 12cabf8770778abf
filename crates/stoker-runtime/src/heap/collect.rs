//! The collector: Cheney's copying algorithm, which needs no stack however long a chain of objects is.

use std::ops::Range;
use std::time::Instant;

use stoker_abi::layout::Object;
use stoker_module::Kind;

use super::{Heap, MIN_ROOM, ROOM_PER_LIVE_BYTE, header};
use crate::mapping::{HUGE_PAGE, PAGE};
use crate::{Activity, Store};

/// The type of an object that has been copied. The rest of its header says where to.
const MOVED: u32 = u32::MAX;
const WORD: usize = Object::ALIGNMENT as usize;

/// How much of the space that is not in use stays mapped, at least. Faulting pages in again would double the cost of a small heap.
const KEPT: usize = 16 * HUGE_PAGE;

/// Finding a frame's stack map takes about as long as copying this many words, even if the map is empty.
const WORDS_PER_FRAME: usize = 16;

/// What overwrites dead objects under stress. As a reference it faults, and as a type it is unknown.
const POISON: u8 = 0xda;

struct Copier<'a> {
    heap: &'a Heap,
    from: Range<usize>,
    to: usize,
    /// Where the next copy goes.
    next: usize,
    /// How many words outside the heap have been visited.
    roots: usize,
}

impl Copier<'_> {
    /// Where an old object has been copied to, if it has.
    ///
    /// # Safety
    /// `object` must be an object in `from`.
    #[inline(always)]
    unsafe fn copy_of(&self, object: usize) -> Option<usize> {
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
    unsafe fn update(&mut self, slot: usize) {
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
                let ty = self.heap.ty(type_id);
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
    fn scan(&mut self) {
        let (heap, mut object) = (self.heap, self.to);
        while object < self.next {
            // SAFETY: copies lie end to end, and a type says which of its objects' words are references.
            unsafe {
                let Object { type_id, extra } = header(object);
                let ty = heap.ty(type_id);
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

impl Store {
    /// Frees every object that cannot be reached from a frame, a table, a global, an element segment or a handle.
    pub fn collect(&mut self) {
        let Some([_, empty]) = &self.heap.spaces else { return };
        let (start, from, to) = (Instant::now(), self.objects(), empty.start());
        if self.options.heap.stress {
            let broken = self.check_maps(false).broken;
            assert!(broken.is_empty(), "a stack map is wrong, which is a bug in Stoker: {broken:x?}");
        }

        let mut copier = Copier { heap: &self.heap, from: from.clone(), to, next: to, roots: 0 };
        let mut visit = |slot: usize| {
            copier.roots += 1;
            // SAFETY: each of the sources below gives only the addresses of references.
            unsafe { copier.update(slot) }
        };
        let (mut frames, mut slots) = (0, Vec::new());
        for link in self.live_chain() {
            // A map is read under a lock that every thread of its module needs, and one slot may lead to most of the heap.
            self.visit_stack_map(link, |slot| slots.push(slot));
            slots.drain(..).for_each(&mut visit);
            frames += 1;
        }
        self.tables.0.iter_mut().flat_map(|table| table.traced_slots()).for_each(&mut visit);
        self.globals.0.iter().filter(|global| global.ty.content.is_traced()).for_each(|it| visit(it.address()));
        self.instances.0.iter_mut().flat_map(|instance| instance.traced_slots()).for_each(&mut visit);
        self.heap.handles.slots().for_each(&mut visit);
        copier.scan();

        // SAFETY: these are the addresses that the host's values had in the old space.
        let copies: Vec<_> = self.heap.host_values.iter().map(|value| unsafe { copier.copy_of(value.0) }).collect();
        let searched = WORDS_PER_FRAME * frames + self.tables.0.len() + self.globals.0.len() + self.instances.0.len();
        let (live, roots) = (copier.next - to, copier.roots + searched);
        let mut dead = Vec::new();
        for ((_, value), copy) in std::mem::take(&mut self.heap.host_values).into_iter().zip(copies) {
            match copy {
                Some(object) => {
                    // SAFETY: the copy is an object, and this field of it is the value's place.
                    unsafe { (*(object as *mut Object)).extra = self.heap.host_values.len() as u32 };
                    self.heap.host_values.push((object, value));
                }
                None => dead.push(value),
            }
        }
        self.heap.handles.reindex();
        self.flip(to + live, from.clone());
        self.set_budget(live + MIN_ROOM.max(ROOM_PER_LIVE_BYTE * (live + WORD * roots)));
        self.report(Activity::Collected {
            live: live as u64,
            freed: (from.len() - live) as u64,
            took: start.elapsed(),
        });
        // The host's own code runs only now that the heap is whole again.
        drop(dead);
    }

    fn flip(&mut self, top: usize, dead: Range<usize>) {
        let spaces = self.heap.spaces.as_mut().expect("there has been a collection");
        spaces.swap(0, 1);
        self.shared.heap.top.set(top);
        // The next collection will need about as much as this one has, so keeping that adds nothing to the peak.
        let kept = KEPT.max((top - spaces[0].start()).next_multiple_of(HUGE_PAGE));
        if self.options.heap.stress {
            // SAFETY: the range is within a space, and nothing refers to it any more.
            unsafe { (dead.start as *mut u8).write_bytes(POISON, dead.len()) };
        } else if dead.len() > kept {
            // SAFETY: as above.
            unsafe { spaces[1].discard(dead.start + kept..dead.end.next_multiple_of(PAGE)) };
        }
    }
}

//! The address space of a heap: the old space, its cards, and the nursery.

use std::io;
use std::ops::Range;

use stoker_abi::layout::Object;

use crate::shared::{Card, Shared};
use crate::sys::{Growable, HUGE_PAGE, page_size};

const OVERRUN: usize = Object::OVERRUN as usize;

/// What overwrites dead objects under stress. As a reference it faults, and as a type it is unknown.
const POISON: u8 = 0xda;

/// Reserved addresses, of which some hold objects, end to end.
pub(super) struct Space {
    pages: Growable,
    /// Where the first object is. That is the start of the pages, except under stress.
    pub first: usize,
}

impl Space {
    pub fn start(&self) -> usize {
        self.pages.start()
    }

    /// How far objects may reach without more being committed.
    pub fn usable_end(&self) -> usize {
        self.start() + self.pages.committed().saturating_sub(OVERRUN)
    }

    fn grow_to(&mut self, end: usize) -> io::Result<()> {
        if end + OVERRUN > self.pages.end() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.pages.grow_to(end + OVERRUN - self.start())
    }

    /// Gives back the memory of the whole huge pages from `unused.start` to its end.
    ///
    /// # Safety
    /// There must be no object from `unused.start` on.
    pub unsafe fn discard(&self, unused: Range<usize>) {
        let (start, end) = (unused.start.next_multiple_of(HUGE_PAGE), unused.end.next_multiple_of(page_size()));
        if start < end {
            // SAFETY: promised by the caller.
            unsafe { self.pages.discard(start..end) };
        }
    }
}

/// # Safety
/// The range must be within a space, and nothing may refer to it any more.
pub(super) unsafe fn poison(dead: Range<usize>) {
    // SAFETY: promised by the caller.
    unsafe { (dead.start as *mut u8).write_bytes(POISON, dead.len()) };
}

pub(super) struct Spaces {
    pub old: Space,
    /// Where the old objects end. The end of the young ones is [`HeapHead::top`](stoker_abi::layout::HeapHead).
    pub old_end: usize,
    /// It lies above the old space, so one comparison tells a young object from an old one, a null or an `i31`.
    pub nursery: Space,
    cards: Growable,
}

impl Spaces {
    /// Reserves `size` bytes for each space, and tells generated code where they are.
    pub fn reserve(size: usize, shared: &Shared) -> io::Result<Self> {
        let mut spaces = [Growable::reserve(size + page_size())?, Growable::reserve(size + page_size())?];
        spaces.sort_by_key(|pages| pages.start());
        let [old, nursery] = spaces.map(|pages| Space { first: pages.start(), pages });
        let cards = Growable::reserve(cards_for(size + page_size()))?;
        shared.cards.origin.set(cards.start().wrapping_sub(cards_for(old.start())));
        shared.heap.nursery.set(nursery.start());
        shared.heap.top.set(nursery.start());
        Ok(Self { old_end: old.start(), old, nursery, cards })
    }

    pub fn old_objects(&self) -> Range<usize> {
        self.old.first..self.old_end
    }

    /// Commits room for `size` more bytes of old objects.
    pub fn grow_old(&mut self, size: usize) -> io::Result<()> {
        // The cards come first, and cover all that the space may round up to.
        let end = (self.old_end + size + OVERRUN).next_multiple_of(HUGE_PAGE).min(self.old.pages.end());
        self.cards.grow_to(cards_for(end - self.old.start()))?;
        self.old.grow_to(self.old_end + size)
    }

    /// Commits a nursery of `size` bytes, and room to promote them all. So a collection never has to commit anything.
    pub fn grow_nursery(&mut self, size: usize) -> io::Result<()> {
        self.grow_old(size)?;
        self.nursery.grow_to(self.nursery.start() + size)
    }
}

/// The size of the cards for so many bytes.
fn cards_for(bytes: usize) -> usize {
    bytes / Card::SPAN * size_of::<Card>()
}

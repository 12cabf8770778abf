//! A major collection: marking the old space's live objects, and sliding them together.
//!
//! Every word of a live object is marked, and each card is then told where its first live word will go. So an object's new
//! address follows from a count of bits, with no need to read the object, and one pass both updates and moves them all. They
//! keep their order, and need no second space.

use std::ops::Range;

use super::{WORD, for_each_slot, points_into};
use crate::arch::prefetch;
use crate::shared::{Card, CardTable};
use crate::types::TypeTable;

/// How many objects are being fetched into the cache while an earlier one is scanned.
const LOOKAHEAD: usize = 8;

pub(super) struct Compactor<'a> {
    types: &'a TypeTable,
    cards: &'a CardTable,
    old: Range<usize>,
    /// The objects whose first words are marked, and that have yet to be scanned.
    pending: Vec<usize>,
    /// Each root, and what it held. So a root that is visited twice is still moved just once.
    roots: Vec<(*mut usize, usize)>,
}

impl<'a> Compactor<'a> {
    /// # Safety
    /// `old` must be all the objects that there are, and their cards must be clear.
    pub unsafe fn new(types: &'a TypeTable, cards: &'a CardTable, old: Range<usize>) -> Self {
        Self { types, cards, old, pending: Vec::new(), roots: Vec::new() }
    }

    /// # Safety
    /// `slot` must be the address of a reference of this store's, outside the heap, and must stay so during the collection.
    pub unsafe fn add_root(&mut self, slot: usize) {
        // SAFETY: promised by the caller.
        unsafe {
            let object = *(slot as *const usize);
            self.roots.push((slot as *mut usize, object));
            if Self::discover(self.cards, &self.old, object) {
                self.pending.push(object);
            }
        }
    }

    /// Marks the first word of a reference's object, and says whether that is the first time.
    ///
    /// # Safety
    /// It must be a reference of this store's.
    #[inline(always)]
    unsafe fn discover(cards: &CardTable, old: &Range<usize>, reference: usize) -> bool {
        if !points_into(reference, old) {
            return false;
        }
        // SAFETY: it is an old object.
        let (card, bit) = unsafe { cards.locate(reference) };
        card.bits.replace(card.bits.get() | 1 << bit) >> bit & 1 == 0
    }

    /// Marks all that the roots lead to.
    pub fn mark(&mut self) {
        let (mut queue, mut taken, mut added) = ([0; LOOKAHEAD], 0, 0);
        loop {
            while added - taken < LOOKAHEAD
                && let Some(object) = self.pending.pop()
            {
                prefetch(object);
                queue[added % LOOKAHEAD] = object;
                added += 1;
            }
            if taken == added {
                return;
            }
            // SAFETY: only old objects are pending.
            unsafe { self.mark_run(queue[taken % LOOKAHEAD]) };
            taken += 1;
        }
    }

    /// Marks an object, and goes on for as long as each refers to the one after it. Promotion leaves many such runs.
    ///
    /// # Safety
    /// `start` must be an old object.
    #[inline(always)]
    unsafe fn mark_run(&mut self, start: usize) {
        let (types, cards, old) = (self.types, self.cards, self.old.clone());
        let mut object = start;
        // SAFETY: a slot of an object holds a reference.
        unsafe {
            loop {
                let mut latest = 0;
                let size = for_each_slot(types, object, |slot| {
                    let child = *(slot as *const usize);
                    if Self::discover(cards, &old, child) {
                        if latest != 0 {
                            self.pending.push(latest);
                        }
                        latest = child;
                    }
                });
                if latest != object + size {
                    self.pending.extend((latest != 0).then_some(latest));
                    return cards.set(start..object + size, |_| {});
                }
                object = latest;
            }
        }
    }

    fn all_cards(&self) -> impl Iterator<Item = &'a Card> + use<'a> {
        let (cards, first) = (self.cards, self.old.start / Card::SPAN * Card::SPAN);
        // SAFETY: each address is in the old space.
        (first..self.old.end).step_by(Card::SPAN).map(move |address| unsafe { cards.locate(address) }.0)
    }

    /// Moves the marked objects to `to`, and updates every reference to them. Returns where they end.
    ///
    /// # Safety
    /// `to` must have room for them, and must not be above the start of the old objects unless it is past their end.
    pub unsafe fn compact(&self, to: usize) -> usize {
        let mut end = to;
        for card in self.all_cards() {
            card.link.set(end);
            end += card.bits.get().count_ones() as usize * WORD;
        }
        // What has been live for long gathers at the start, and stays where it is.
        let stays = if to == self.old.start { self.find(to, false) } else { self.old.start };
        let moves = stays..self.old.end;
        // SAFETY: a root's object has been marked, and the runs are taken from the lowest.
        unsafe {
            for &(slot, object) in self.roots.iter().filter(|root| points_into(root.1, &moves)) {
                *slot = self.destination(object);
            }
            // If nothing that is live moves, no reference changes.
            let mut start =
                if self.find(stays, true) == moves.end { moves.end } else { self.find(self.old.start, true) };
            while start < self.old.end {
                let run = start..self.find(start, false);
                self.slide(run.clone(), &moves);
                start = self.find(run.end, true);
            }
        }
        end
    }

    /// Updates the references in a run of live objects, and moves it.
    ///
    /// # Safety
    /// The runs below it must have been moved. Only the objects in `moves` may be going elsewhere.
    #[inline(always)]
    unsafe fn slide(&self, run: Range<usize>, moves: &Range<usize>) {
        // SAFETY: a reference into the space is to a marked object, and a run of marked words is whole objects, end to end.
        unsafe {
            let (mut object, to) = (run.start, self.destination(run.start));
            while object < run.end {
                object += for_each_slot(self.types, object, |slot| {
                    let (slot, target) = (slot as *mut usize, *(slot as *const usize));
                    if points_into(target, moves) {
                        // Most references are to neighbours, which need no count of bits.
                        *slot = if run.contains(&target) { target - run.start + to } else { self.destination(target) };
                    }
                });
            }
            if to != run.start {
                (to as *mut u8).copy_from(run.start as *const u8, run.len());
            }
        }
    }

    /// The first word from `address` on that is live, or that is not. If there is none, the end of the old objects.
    #[inline(always)]
    fn find(&self, mut address: usize, is_live: bool) -> usize {
        while address < self.old.end {
            // SAFETY: the word is old.
            let (card, bit) = unsafe { self.cards.locate(address) };
            let wanted = if is_live { card.bits.get() } else { !card.bits.get() } >> bit;
            if wanted != 0 {
                return address + wanted.trailing_zeros() as usize * WORD;
            }
            address += (u64::BITS - bit) as usize * WORD;
        }
        self.old.end
    }

    /// # Safety
    /// `object` must have been marked, and the cards told where their words go.
    #[inline(always)]
    unsafe fn destination(&self, object: usize) -> usize {
        // SAFETY: promised by the caller.
        let (card, bit) = unsafe { self.cards.locate(object) };
        card.link.get() + (card.bits.get() & !(u64::MAX << bit)).count_ones() as usize * WORD
    }

    /// Where an object has gone, unless it is dead.
    ///
    /// # Safety
    /// `object` must be the address that an object had before [`compact`](Self::compact), which must have been called.
    pub unsafe fn survivor(&self, object: usize) -> Option<usize> {
        // SAFETY: promised by the caller.
        unsafe { self.cards.is_set(object).then(|| self.destination(object)) }
    }
}

impl Drop for Compactor<'_> {
    fn drop(&mut self) {
        self.all_cards().for_each(|card| card.bits.set(0));
    }
}

//! The table beside the old space, with a bit for each of its words.
//!
//! Between collections it is the **remembered set**: a bit is set for each old slot that may refer to a young object. A minor
//! collection clears those, and a major one then borrows the table for its marks.

use std::ops::Range;

use super::WORD;
use crate::shared::{Card, CardTable};

impl CardTable {
    /// The card for an address, and the number of that word's bit.
    ///
    /// # Safety
    /// The address must be in the committed part of the old space.
    #[inline(always)]
    pub(super) unsafe fn locate(&self, address: usize) -> (&Card, u32) {
        let card = self.origin.get().wrapping_add(address / Card::SPAN * size_of::<Card>());
        // SAFETY: the table is committed as far as the space is, and zeros are a card.
        (unsafe { &*(card as *const Card) }, (address % Card::SPAN / WORD) as u32)
    }

    /// Sets the bits of some words. `on_first` is shown each card that had none set.
    ///
    /// # Safety
    /// As for [`locate`](Self::locate), of each word. There must be at least one.
    #[inline(always)]
    pub(super) unsafe fn set(&self, mut words: Range<usize>, on_first: impl Fn(&Card)) {
        loop {
            // SAFETY: promised by the caller.
            let (card, first) = unsafe { self.locate(words.start) };
            let (count, room) = ((words.end - words.start) / WORD, (u64::BITS - first) as usize);
            if card.bits.get() == 0 {
                on_first(card);
            }
            if count <= room {
                return card.bits.update(|bits| bits | u64::MAX >> (u64::BITS as usize - count) << first);
            }
            card.bits.update(|bits| bits | u64::MAX << first);
            words.start += room * WORD;
        }
    }

    /// Adds some slots to the remembered set. The stub for [`Builtin::Remember`](stoker_abi::Builtin) does the same for one.
    ///
    /// # Safety
    /// They must be in an old object, and must hold references by the next collection.
    pub(super) unsafe fn remember(&self, slots: Range<usize>) {
        if !slots.is_empty() {
            // SAFETY: promised by the caller.
            unsafe { self.set(slots, |card| card.link.set(self.dirty.replace(&raw const *card as usize))) };
        }
    }

    /// Empties the remembered set, and shows `visit` the address of each slot that was in it.
    #[inline(always)]
    pub(super) fn drain(&self, mut visit: impl FnMut(usize)) {
        let mut next = self.dirty.take();
        while next != 0 {
            // SAFETY: the list is of cards.
            let card = unsafe { &*(next as *const Card) };
            let first = next.wrapping_sub(self.origin.get()) / size_of::<Card>() * Card::SPAN;
            let mut bits = card.bits.take();
            next = card.link.get();
            while bits != 0 {
                visit(first + bits.trailing_zeros() as usize * WORD);
                bits &= bits - 1;
            }
        }
    }

    /// Whether a word's bit is set.
    ///
    /// # Safety
    /// As for [`locate`](Self::locate).
    pub(super) unsafe fn is_set(&self, address: usize) -> bool {
        // SAFETY: promised by the caller.
        let (card, bit) = unsafe { self.locate(address) };
        card.bits.get() >> bit & 1 == 1
    }
}

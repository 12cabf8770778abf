//! How much may be allocated between collections. It follows from counts of bytes, and no clock is read.

use super::WORD;
use crate::sys::HUGE_PAGE;

/// A nursery starts at this size, which stays in a processor's cache.
pub(super) const MIN_NURSERY: usize = 1 << 20;
/// Survivors make it grow to this size at most. A larger one gives objects longer to die, but misses the cache more.
const MAX_NURSERY: usize = 16 << 20;
/// It doubles while a collection has to visit more than one byte in this many, and halves below a quarter of that.
const NURSERY_PER_VISITED_BYTE: usize = 64;
/// Whatever its size would be, it has this many bytes for each that the roots cost. So the work of collecting stays in
/// proportion to that of allocating, however deep the stack is.
const NURSERY_PER_ROOT_BYTE: usize = 2;
/// How much may be promoted between two major collections, at least.
const MIN_OLD_ROOM: usize = 4 << 20;
/// Beyond that, how much as a share of what the first had to visit. More saves little time, as new pages must be faulted in.
const OLD_ROOM_PERCENT: usize = 150;

/// With no more than this live, copying all of it costs little beside the nursery that it frees.
const SMALL_HEAP: usize = MAX_NURSERY / 8;
/// How many collections do that in a row, before a minor one is tried again.
const EVACUATIONS: u32 = 32;

pub(super) struct Sizing {
    /// How many bytes the objects that can be reached may take.
    pub limit: usize,
    /// How large the nursery should be.
    pub nursery: usize,
    /// How many bytes of objects a minor collection may leave without a major one following.
    pub threshold: usize,
    /// How many bytes the latest major collection left.
    live: usize,
    /// How many of the coming collections should copy the old objects too.
    evacuations: u32,
}

impl Sizing {
    pub fn new(limit: usize) -> Self {
        let mut sizing = Self { limit, nursery: MIN_NURSERY, threshold: 0, live: 0, evacuations: 0 };
        sizing.after_major(0, 0);
        sizing
    }

    /// The most that objects may take, dead or alive. It is above the limit, so that a heap which is nearly full is not
    /// collected at every step.
    pub fn capacity(&self) -> usize {
        (self.limit + self.limit / 4).next_multiple_of(HUGE_PAGE).max(HUGE_PAGE)
    }

    /// How much of the nursery keeps its memory. Faulting pages in again would cost more than a collection.
    pub fn kept_nursery(&self) -> usize {
        self.nursery.max(MAX_NURSERY)
    }

    /// Notes how many bytes were promoted, and how long the roots took, in words copied.
    pub fn after_minor(&mut self, promoted: usize, roots: usize) {
        let wanted = (promoted + roots * WORD) * NURSERY_PER_VISITED_BYTE;
        if wanted > self.nursery {
            self.nursery *= 2;
        } else if wanted < self.nursery / 4 {
            self.nursery /= 2;
        }
        self.nursery = self.nursery.clamp(MIN_NURSERY, MAX_NURSERY).max(NURSERY_PER_ROOT_BYTE * roots * WORD);
    }

    /// Looks at how much a minor collection has promoted.
    ///
    /// A dead old object keeps alive the young ones that it refers to. So once one link of a queue is old, every later link is
    /// promoted, however short the queue is. While the heap is small, it is cheaper to start from the roots alone.
    pub fn suspect_nepotism(&mut self, promoted: usize) {
        if self.live <= SMALL_HEAP && promoted > self.nursery / 2 && promoted > 4 * self.live {
            self.evacuations = EVACUATIONS;
        }
    }

    /// Whether the collection that is beginning should do that, to objects of this size in all. Large ones may have been made
    /// since the latest, and copying those would double the memory.
    pub fn takes_evacuation(&mut self, size: usize) -> bool {
        let is_wanted = self.evacuations > 0 && self.live <= SMALL_HEAP && size <= SMALL_HEAP + 2 * MAX_NURSERY;
        self.evacuations = if is_wanted { self.evacuations - 1 } else { 0 };
        is_wanted
    }

    /// Notes how many bytes are live, and how long the roots took.
    pub fn after_major(&mut self, live: usize, roots: usize) {
        self.live = live;
        let room = MIN_OLD_ROOM.max((live + roots * WORD) * OLD_ROOM_PERCENT / 100);
        self.threshold = (live + room).min(self.limit + self.limit / 8);
    }
}

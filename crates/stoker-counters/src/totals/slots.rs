//! Reading the VM's slots.
//!
//! Generated code adds to its slots without synchronisation, so no other thread may write them: zeroing a slot would
//! race with an addition and lose it. A [`Feed`] only reads, and remembers what it saw. A hit that one reading misses
//! is in the next.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};

use crate::totals::aggregation::Aggregation;

/// The slots of one running instance, which start at zero. The VM owns them, and this crate only reads.
///
/// Implemented for `Arc<[AtomicU64]>`, and for a closure `Fn(u32) -> u64`.
pub trait Slots: Send + 'static {
    /// The present value of a slot. Any thread may ask, at any time while the slots are attached. The totals are locked
    /// meanwhile, so this must not call back into the [`Counters`](crate::Counters).
    fn read(&self, index: u32) -> u64;
}

impl<F: Fn(u32) -> u64 + Send + 'static> Slots for F {
    fn read(&self, index: u32) -> u64 {
        self(index)
    }
}

/// A slot beyond the end has never been added to, and reads as zero.
impl Slots for Arc<[AtomicU64]> {
    fn read(&self, index: u32) -> u64 {
        self.get(index as usize).map_or(0, |slot| slot.load(Relaxed))
    }
}

/// What each counter slot of one module means. All instances of the module share it, and so do its clones.
///
/// The VM chooses the indices, and may use those between for anything else. The map may grow while instances run, as
/// functions are compiled.
#[derive(Clone, Debug, Default)]
pub struct SlotMap {
    /// Only ever appended to, so that a position identifies a binding.
    bindings: Arc<RwLock<Vec<(u32, Aggregation)>>>,
}

impl SlotMap {
    /// A map with no slots.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives a slot its meaning. Do so before the code that adds to it can run, or a reset may miss those hits.
    pub fn bind(&self, index: u32, aggregation: Aggregation) {
        self.bindings.write().unwrap_or_else(PoisonError::into_inner).push((index, aggregation));
    }
}

/// One instance's slots, and how much of each is accounted for.
pub(crate) struct Feed {
    map: SlotMap,
    slots: Box<dyn Slots>,
    /// By position in the map.
    seen: Vec<u64>,
}

impl Feed {
    pub fn new(map: &SlotMap, slots: impl Slots) -> Self {
        Self { map: map.clone(), slots: Box::new(slots), seen: Vec::new() }
    }

    /// Reports each slot that has changed since the last call, with its growth modulo 2^64.
    pub fn advance(&mut self, mut changed: impl FnMut(&Aggregation, u64)) {
        let bindings = self.map.bindings.read().unwrap_or_else(PoisonError::into_inner);
        self.seen.resize(bindings.len(), 0);
        for ((index, aggregation), seen) in bindings.iter().zip(&mut self.seen) {
            let now = self.slots.read(*index);
            let growth = now.wrapping_sub(std::mem::replace(seen, now));
            if growth != 0 {
                changed(aggregation, growth);
            }
        }
    }
}

//! The GC map check: an asynchronous hook that compares a stopped thread's stack maps with the heap.

use std::fmt;

use crate::MethodId;

/// One slot of one frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSlot {
    /// The frame's method.
    pub method: MethodId,
    /// Where in that the frame has stopped.
    pub offset: u32,
    /// Which of its slots this is.
    pub index: u32,
    /// What it holds.
    pub value: u64,
    /// Whether the stack map calls it a reference.
    pub is_reference: bool,
}

/// A VM's heap, as the check sees it.
pub trait Heap {
    /// Whether a value refers to an object.
    fn is_object(&self, value: u64) -> bool;
    /// Whether a reference may hold a value that refers to none, such as null or a tagged integer.
    fn is_immediate(&self, value: u64) -> bool;
    /// Collects garbage now.
    fn collect(&mut self);
}

/// What a check found. It displays as one line for a log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MapCheck {
    /// How many slots it saw.
    pub slots: usize,
    /// How many of them a map calls references.
    pub references: usize,
    /// Those that a map calls references, and that hold none. Each is a fault in the VM.
    pub broken: Vec<StackSlot>,
    /// Those that no map calls references, and that look like one. An integer may, so these are only leads.
    pub suspicious: Vec<StackSlot>,
    /// Whether it forced a collection.
    pub collected: bool,
}

impl MapCheck {
    /// Checks every slot of a thread that waits at a yieldpoint. With `collect` it then forces a collection, which shakes
    /// out references that the maps have missed, unless a broken slot would crash the collector.
    pub fn run(stack: impl IntoIterator<Item = StackSlot>, heap: &mut impl Heap, collect: bool) -> Self {
        let mut check = Self::default();
        for slot in stack {
            check.slots += 1;
            check.references += usize::from(slot.is_reference);
            match (slot.is_reference, heap.is_object(slot.value)) {
                (true, false) if !heap.is_immediate(slot.value) => check.broken.push(slot),
                (false, true) => check.suspicious.push(slot),
                _ => {}
            }
        }
        check.collected = collect && check.broken.is_empty();
        if check.collected {
            heap.collect();
        }
        check
    }
}

impl fmt::Display for MapCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (broken, suspicious) = (self.broken.len(), self.suspicious.len());
        let collected = if self.collected { "yes" } else { "no" };
        write!(f, "map check slots={} broken={broken} suspicious={suspicious} collected={collected}", self.slots)
    }
}

//! What memory is known to hold.
//!
//! Cranelift forgets all that it knows of a memory at each store to it. But two accesses with the same index
//! and different offsets cannot overlap, and most accesses to a structure or a stack frame are such. A load
//! that is answered from here could not have trapped, since the same bytes have just been accessed.

use cranelift_codegen::ir::Value;
use stoker_module::Repr;
use stoker_module::instr::{Access, MemArg};

/// How many values are remembered. More would not stay in registers.
const CAPACITY: usize = 8;

/// Some bytes of a memory, and the type that they are accessed as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    memory: u32,
    index: Value,
    offset: u64,
    bytes: u8,
    repr: Repr,
}

impl Location {
    pub fn new(index: Value, MemArg { memory, offset }: MemArg, Access { repr, bytes, .. }: Access) -> Self {
        Self { memory, index, offset, bytes, repr }
    }

    fn is_apart_from(self, other: Self) -> bool {
        let (lower, higher) = if self.offset < other.offset { (self, other) } else { (other, self) };
        (self.memory, self.index) == (other.memory, other.index) && higher.offset - lower.offset >= lower.bytes.into()
    }
}

/// The latest whole values to have been stored, oldest first.
#[derive(Default)]
pub struct RecentStores(Vec<(Location, Value)>);

impl RecentStores {
    pub fn find(&self, location: Location) -> Option<Value> {
        self.0.iter().find(|entry| entry.0 == location).map(|entry| entry.1)
    }

    pub fn record(&mut self, location: Location, value: Value) {
        self.0.retain(|entry| entry.0.is_apart_from(location));
        if self.0.len() == CAPACITY {
            self.0.remove(0);
        }
        if location.repr.size() == location.bytes.into() {
            self.0.push((location, value));
        }
    }

    /// Forgets everything, because memory may have been changed in some other way.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

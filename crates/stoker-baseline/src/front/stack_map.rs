//! Stack maps.
//!
//! At a call every value is in its slot, or is a constant or a copy of a local. So a map lists the locals that are
//! references, and the operands in slots that are. It shares with the map before it all that has not been popped since.

use stoker_abi::{FrameTables, List};
use stoker_module::Repr;

use super::isa::Isa;
use super::value::{Location, Slot, Value};

pub struct StackMap {
    locals: List,
    /// The height of each operand in the latest map, and the map as far as that one.
    operands: Vec<(usize, List)>,
    /// The least height at which a reference has been put in its slot since.
    changed: usize,
}

impl StackMap {
    pub fn new() -> Self {
        Self { locals: List::default(), operands: Vec::new(), changed: usize::MAX }
    }

    /// Notes that the operand at `height` is now in its slot.
    #[inline(always)]
    pub fn settled(&mut self, repr: Repr, height: usize) {
        if repr == Repr::Ref {
            self.changed = self.changed.min(height);
        }
    }

    pub fn add_local(&mut self, slot: Slot, frames: &mut FrameTables) {
        self.locals = frames.prepend(slot.0, self.locals);
    }

    /// The slots that hold references now.
    #[inline(always)]
    pub fn references(&mut self, stack: &[Value<impl Isa>], frames: &mut FrameTables) -> List {
        if self.changed != usize::MAX || !self.operands.is_empty() {
            self.update(stack, frames);
        }
        self.latest()
    }

    /// An operand that is still a reference in its slot, and has not been put there again, has never been popped. Nor
    /// then has any below it.
    #[inline(never)]
    fn update(&mut self, stack: &[Value<impl Isa>], frames: &mut FrameTables) {
        let changed = std::mem::replace(&mut self.changed, usize::MAX);
        let slot_at = |height: usize| match stack.get(height).map(|value| (value.repr(), value.location())) {
            Some((Repr::Ref, Location::Slot(slot))) => Some(slot),
            _ => None,
        };
        while self.operands.pop_if(|&mut (height, _)| height >= changed || slot_at(height).is_none()).is_some() {}
        for height in changed..stack.len() {
            if let Some(slot) = slot_at(height) {
                self.operands.push((height, frames.prepend(slot.0, self.latest())));
            }
        }
    }

    fn latest(&self) -> List {
        self.operands.last().map_or(self.locals, |operand| operand.1)
    }
}

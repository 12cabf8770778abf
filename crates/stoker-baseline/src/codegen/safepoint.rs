//! Stack maps.
//!
//! At a call every value is in its slot, or is a constant or a copy of a local. So a map lists the locals that are
//! references, and the operands in slots that are. It shares with the map before it all that has not been popped since.

use stoker_abi::{List, Safepoint};
use stoker_module::Repr;

use super::Codegen;
use crate::value::Home;

pub(super) struct StackMap {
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

    fn latest(&self) -> List {
        self.operands.last().map_or(self.locals, |operand| operand.1)
    }
}

impl Codegen<'_> {
    pub(super) fn map_locals(&mut self) {
        for local in 0..self.image.locals().len() {
            if let (Repr::Ref, slot) = self.local(local as u16) {
                self.map.locals = self.frames.prepend(slot.0, self.map.locals);
            }
        }
    }

    /// The slots that hold references now. No operand may hold a register.
    #[inline(always)]
    pub(super) fn references(&mut self) -> List {
        if self.map.changed != usize::MAX || !self.map.operands.is_empty() {
            self.map_operands();
        }
        self.map.latest()
    }

    /// An operand that is still a reference in its slot, and has not been put there again, has never been popped. Nor
    /// then has any below it.
    #[inline(never)]
    fn map_operands(&mut self) {
        let changed = std::mem::replace(&mut self.map.changed, usize::MAX);
        let slot_at = |height: usize| match self.stack.get(height).map(|value| (value.repr(), value.home())) {
            Some((Repr::Ref, Home::Slot(slot))) => Some(slot),
            _ => None,
        };
        while self.map.operands.pop_if(|&mut (height, _)| height >= changed || slot_at(height).is_none()).is_some() {}
        for height in changed..self.stack.len() {
            if let Some(slot) = slot_at(height) {
                self.map.operands.push((height, self.frames.prepend(slot.0, self.map.latest())));
            }
        }
    }

    /// Gives a map to the call that was just emitted, which throws nothing.
    pub(super) fn add_stack_map(&mut self, references: List) {
        if !references.is_empty() {
            let returns_to = self.asm.offset();
            self.frames.safepoints.push(Safepoint { returns_to, references, tags: List::default(), landing: 0 });
        }
    }

    /// Notes that the last machine instruction was a call in which objects may move, or an exception be thrown.
    #[inline(always)]
    pub(super) fn safepoint(&mut self) {
        let references = self.references();
        let (tags, landing) = self.tries.last().map_or((List::default(), 0), |scope| (scope.tags, scope.landing));
        if !references.is_empty() || !tags.is_empty() {
            self.frames.safepoints.push(Safepoint { returns_to: self.asm.offset(), references, tags, landing });
        }
    }
}

//! Giving each call its stack map and its handlers.

use stoker_abi::{List, Safepoint};
use stoker_module::Repr;

use super::Codegen;
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    pub fn map_locals(&mut self) {
        for local in 0..self.image.locals().len() as u16 {
            if let (Repr::Ref, slot) = self.local(local)
                && self.owner(local.into()) == local
            {
                self.map.add_local(slot, &mut self.frames);
            }
        }
    }

    /// The slots that hold references now. No operand may hold a register.
    #[inline(always)]
    pub fn references(&mut self) -> List {
        self.map.references(&self.stack, &mut self.frames)
    }

    /// Gives a map to the call that was just emitted, which throws nothing.
    pub fn add_stack_map(&mut self, references: List) {
        if !references.is_empty() {
            let returns_to = self.asm.offset();
            self.frames.safepoints.push(Safepoint { returns_to, references, tags: List::default(), landing: 0 });
        }
    }

    /// Notes that the last machine instruction was a call in which objects may move, or an exception be thrown.
    #[inline(always)]
    pub fn safepoint(&mut self) {
        let references = self.references();
        let (tags, landing) = self.handlers.innermost().map_or((List::default(), 0), |it| (it.tags, it.landing.start));
        if !references.is_empty() || !tags.is_empty() {
            self.frames.safepoints.push(Safepoint { returns_to: self.asm.offset(), references, tags, landing });
        }
    }
}

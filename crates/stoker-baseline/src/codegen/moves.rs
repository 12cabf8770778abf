//! Moving a value from wherever it is. None of this changes the flags.

use stoker_module::Repr;

use super::Codegen;
use crate::front::isa::Isa;
use crate::front::reg_set::RegSet;
use crate::front::value::{Slot, Source};
use crate::masm::*;

#[inline(always)]
fn scratch<I: Isa>(repr: Repr) -> I::Reg {
    if repr.is_int() { I::SCRATCH } else { I::VECTOR_SCRATCH }
}

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    #[inline]
    pub fn move_to_reg(&mut self, repr: Repr, to: I::Reg, from: Source<I>) {
        match from {
            Source::Reg(from) if from == to => {}
            Source::Reg(from) => self.move_reg(repr, to, from),
            Source::Const(value) if repr == Repr::I32 => self.move_int(to, (value as u32).into()),
            Source::Const(value) => self.move_int(to, i64::from(value) as u64),
            Source::Slot(slot) => self.load_slot(repr, to, slot),
        }
    }

    /// This may change the scratch registers.
    pub fn move_to_slot(&mut self, repr: Repr, to: Slot, from: Source<I>) {
        match from {
            Source::Reg(reg) => self.store_slot(repr, to, reg),
            Source::Const(value) => self.store_constant_in_slot(repr, to, value),
            Source::Slot(slot) => {
                self.load_slot(repr, scratch::<I>(repr), slot);
                self.store_slot(repr, to, scratch::<I>(repr));
            }
        }
    }

    /// `to` may be based on [`Isa::SCRATCH`].
    pub fn move_to_memory(&mut self, repr: Repr, to: I::Address, from: Source<I>) {
        match from {
            Source::Reg(reg) => self.store(repr, to, reg),
            Source::Const(value) => self.store_constant(repr.size() as u8, to, value, None),
            Source::Slot(slot) => {
                self.load_slot(in_vector(repr), I::VECTOR_SCRATCH, slot);
                self.store(in_vector(repr), to, I::VECTOR_SCRATCH);
            }
        }
    }

    /// `from` may be based on [`Isa::SCRATCH`].
    pub fn copy_to_slot(&mut self, repr: Repr, to: Slot, from: I::Address) {
        self.load(in_vector(repr), I::VECTOR_SCRATCH, from);
        self.store_slot(in_vector(repr), to, I::VECTOR_SCRATCH);
    }

    /// Takes a value that comes from another function. The upper half of an `i32` has yet to be cleared.
    #[inline(always)]
    pub fn receive(&mut self, repr: Repr, to: I::Reg, from: I::Reg) {
        if repr == Repr::I32 || to != from {
            self.move_reg(repr, to, from);
        }
    }

    /// Asks [`finish_moves`](Self::finish_moves) to fill a register.
    #[inline(always)]
    pub fn plan_move(&mut self, repr: Repr, to: I::Reg, from: Source<I>) {
        self.moves.push((repr, to, from));
    }

    /// Makes the planned moves as if all at once. Unlike the rest, this may change the flags.
    pub fn finish_moves(&mut self) {
        while !self.moves.is_empty() {
            let mut needed = RegSet::<I>::EMPTY;
            for &(_, to, from) in &self.moves {
                if let Source::Reg(from) = from
                    && from != to
                {
                    needed = needed.with(from);
                }
            }
            let mut blocked = 0;
            for index in 0..self.moves.len() {
                match self.moves[index] {
                    (_, to, from) if from == Source::Reg(to) => {}
                    waiting @ (_, to, _) if needed.contains(to) => {
                        self.moves[blocked] = waiting;
                        blocked += 1;
                    }
                    (_, to, Source::Const(0)) => self.zero(to),
                    (repr, to, from) => self.move_to_reg(repr, to, from),
                }
            }
            if blocked == self.moves.len() {
                self.break_cycle();
            }
            self.moves.truncate(blocked);
        }
    }

    /// Every planned move is waiting for another, so they form cycles. With one source set aside, its
    /// whole cycle unwinds before the scratch register is needed again.
    #[cold]
    fn break_cycle(&mut self) {
        let (repr, _, from) = self.moves[0];
        self.move_to_reg(repr, scratch::<I>(repr), from);
        self.moves[0].2 = Source::Reg(scratch::<I>(repr));
    }
}

/// A type of the same size that goes in a vector register.
#[inline(always)]
fn in_vector(repr: Repr) -> Repr {
    [Repr::F32, Repr::F64, Repr::V128][repr.size() as usize / 8]
}

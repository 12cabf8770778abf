//! Moving a value of any type between registers and memory. None of this changes the flags.

use stoker_asm::x64::avx::{VMOVAPS, VMOVSD, VMOVSD_OUT, VMOVSS, VMOVSS_OUT, VMOVUPS, VMOVUPS_OUT};
use stoker_asm::x64::{Mem, Operand, Reg, Slot};
use stoker_module::Repr;

use super::{Codegen, width};
use crate::front::registers::{RegSet, SCRATCH, VECTOR_SCRATCH};
use crate::front::value::Source;

#[inline(always)]
fn scratch(repr: Repr) -> Reg {
    if repr.is_int() { SCRATCH } else { VECTOR_SCRATCH[0] }
}

impl Codegen<'_> {
    #[inline(always)]
    pub fn load(&mut self, repr: Repr, to: Reg, from: impl Operand) {
        if repr.is_int() {
            self.asm.mov(width(repr), to, from);
        } else {
            self.asm.avx2(by_size(repr, [VMOVSS, VMOVSD, VMOVUPS]), to, from);
        }
    }

    #[inline(always)]
    pub fn store(&mut self, repr: Repr, to: impl Operand, from: Reg) {
        if repr.is_int() {
            self.asm.store(width(repr), to, from);
        } else {
            self.asm.avx2(by_size(repr, [VMOVSS_OUT, VMOVSD_OUT, VMOVUPS_OUT]), from, to);
        }
    }

    #[inline]
    pub fn move_to_reg(&mut self, repr: Repr, to: Reg, from: Source) {
        match from {
            Source::Reg(from) if from == to => {}
            Source::Reg(from) if to.is_gpr() => self.asm.mov(width(repr), to, from),
            Source::Reg(from) => self.asm.avx2(VMOVAPS, to, from),
            Source::Const(value) if repr == Repr::I32 => self.asm.mov_imm(to, (value as u32).into()),
            Source::Const(value) => self.asm.mov_imm(to, i64::from(value) as u64),
            Source::Slot(slot) => self.load(repr, to, slot),
        }
    }

    pub fn move_to_slot(&mut self, repr: Repr, to: Slot, from: Source) {
        match from {
            Source::Reg(reg) => self.store(repr, to, reg),
            Source::Const(value) => self.asm.store_imm(repr.size() as u8, to, value),
            Source::Slot(slot) => {
                self.load(repr, scratch(repr), slot);
                self.store(repr, to, scratch(repr));
            }
        }
    }

    /// `to` may be based on [`SCRATCH`].
    pub fn move_to_memory(&mut self, repr: Repr, to: Mem, from: Source) {
        match from {
            Source::Reg(reg) => self.store(repr, to, reg),
            Source::Const(value) => self.asm.store_imm(repr.size() as u8, to, value),
            Source::Slot(slot) => self.copy_memory(repr, to, slot),
        }
    }

    /// Either address may be based on [`SCRATCH`].
    pub fn copy_memory(&mut self, repr: Repr, to: impl Operand, from: impl Operand) {
        let repr = by_size(repr, [Repr::F32, Repr::F64, Repr::V128]);
        self.load(repr, scratch(repr), from);
        self.store(repr, to, scratch(repr));
    }

    /// Asks [`finish_moves`](Self::finish_moves) to fill a register.
    #[inline(always)]
    pub fn plan_move(&mut self, repr: Repr, to: Reg, from: Source) {
        self.moves.push((repr, to, from));
    }

    /// Makes the planned moves as if all at once. Unlike the rest, this may change the flags.
    pub fn finish_moves(&mut self) {
        while !self.moves.is_empty() {
            let mut needed = RegSet::EMPTY;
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
                    (_, to, Source::Const(0)) => self.asm.zero(to),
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
        self.move_to_reg(repr, scratch(repr), from);
        self.moves[0].2 = Source::Reg(scratch(repr));
    }
}

/// The one of three that is for values of 4, 8 or 16 bytes.
#[inline(always)]
fn by_size<T: Copy>(repr: Repr, choices: [T; 3]) -> T {
    choices[repr.size() as usize / 8]
}

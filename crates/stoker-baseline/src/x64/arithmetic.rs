//! Arithmetic and comparisons for addresses, checks and counters.

use stoker_abi::{Countdown, Target, Trap};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, Mem, RSP, Reg, Rip, Rotate};
use stoker_module::Repr;
use stoker_module::instr::Sign;

use super::{Codegen, SCRATCH, Value, X64, width};
use crate::masm::*;

impl Arithmetic<X64> for Codegen<'_> {
    const SELECTS_FLOATS: bool = false;

    #[inline(always)]
    fn load_address(&mut self, repr: Repr, to: Reg, address: Mem) {
        self.asm.lea(width(repr), to, address);
    }

    #[inline(always)]
    fn apply(&mut self, operation: Operation, repr: Repr, reg: Reg, constant: i32) {
        let width = width(repr);
        match operation {
            Operation::Add => self.asm.alu_imm(Alu::Add, width, reg, constant),
            Operation::Sub => self.asm.alu_imm(Alu::Sub, width, reg, constant),
            Operation::And => self.asm.alu_imm(Alu::And, width, reg, constant),
            Operation::Shl => self.asm.rotate_imm(Rotate::Shl, width, reg, constant as u8),
            Operation::Shr(Sign::Signed) => self.asm.rotate_imm(Rotate::Sar, width, reg, constant as u8),
            Operation::Shr(Sign::Unsigned) => self.asm.rotate_imm(Rotate::Shr, width, reg, constant as u8),
        }
    }

    fn add_words(&mut self, to: Reg, left: Reg, right: Reg) {
        if to != left {
            self.asm.mov(W64, to, left);
        }
        self.asm.alu(Alu::Add, W64, to, right);
    }

    fn add_saturating(&mut self, to: Reg, left: Reg, right: Reg) {
        self.add_words(to, left, right);
        self.asm.alu(Alu::Sbb, W64, SCRATCH, SCRATCH);
        self.asm.alu(Alu::Or, W64, to, SCRATCH);
    }

    #[inline(always)]
    fn set_if(&mut self, cond: Cond, to: Reg) {
        self.asm.set(cond, to);
        self.asm.movzx(1, to, to);
    }

    fn zero_if(&mut self, cond: Cond, reg: Reg) {
        self.asm.mov_imm(SCRATCH, 0);
        self.asm.cmov(cond, W64, reg, SCRATCH);
    }

    /// The borrow from the comparison becomes the mask.
    #[inline]
    fn mask_index(&mut self, index: Reg) {
        self.asm.alu(Alu::Sbb, W64, SCRATCH, SCRATCH);
        self.asm.alu(Alu::And, W64, SCRATCH, index);
    }

    #[inline(always)]
    fn select_without_branch(&mut self, keep: Cond, kept: Value, other: Value) -> Reg {
        let (reg, other) = (self.writable(kept), self.reg_or_slot(other));
        self.asm.cmov(!keep, width(kept.repr()), reg, other);
        reg
    }

    #[inline(always)]
    fn increment(&mut self, counter: Mem) {
        self.asm.alu_imm(Alu::Add, W64, counter, 1);
    }

    fn add_to_counter(&mut self, counter: Mem, amount: Reg) {
        self.asm.add_to_memory(W64, counter, amount);
    }

    /// The carry of an overflow takes the addition back.
    #[inline]
    fn increment_profile_slot(&mut self, slot: u32) {
        for (op, amount) in [(Alu::Add, 1), (Alu::Sbb, 0)] {
            self.asm.alu_imm(op, W32, Rip, amount);
            self.relocate(Target::ProfileSlot(slot), 1);
        }
    }

    /// The amount is the instruction's last byte.
    fn count_down(&mut self, countdown: Countdown) -> u32 {
        self.asm.alu_imm(Alu::Sub, W32, Rip, 1);
        self.relocate(Target::Countdown(self.function, countdown), 1);
        self.asm.offset()
    }

    #[inline(always)]
    fn set_weight(&mut self, field: u32, weight: i8) {
        self.asm.patch(field, weight.to_le_bytes());
    }
}

impl Comparisons<X64> for Codegen<'_> {
    #[inline(always)]
    fn compare(&mut self, repr: Repr, left: Reg, right: Reg) {
        self.asm.alu(Alu::Cmp, width(repr), left, right);
    }

    #[inline(always)]
    fn compare_with_constant(&mut self, repr: Repr, left: Reg, right: i32) {
        self.asm.alu_imm(Alu::Cmp, width(repr), left, right);
    }

    #[inline(always)]
    fn compare_with_memory(&mut self, repr: Repr, left: Reg, right: Mem, trap: Option<Trap>) {
        self.may_trap_with(trap);
        self.asm.alu(Alu::Cmp, width(repr), left, right);
    }

    #[inline(always)]
    fn compare_memory_with_constant(&mut self, repr: Repr, left: Mem, right: i32) {
        self.asm.alu_imm(Alu::Cmp, width(repr), left, right);
    }

    #[inline(always)]
    fn compare_stack_pointer(&mut self, limit: Mem) {
        self.asm.alu(Alu::Cmp, W64, RSP, limit);
    }

    #[inline(always)]
    fn compare_with_zero(&mut self, repr: Repr, reg: Reg) {
        self.asm.test(width(repr), reg, reg);
    }

    fn test_bits(&mut self, reg: Reg, mask: i32) {
        self.asm.test_imm(W32, reg, mask);
    }

    fn test_bits_in_memory(&mut self, address: Mem, mask: i32) {
        self.asm.test_imm(W32, address, mask);
    }

    fn set_equal(&mut self) {
        self.asm.zero(SCRATCH);
    }

    #[inline(always)]
    fn is_nonzero(&mut self, repr: Repr, reg: Reg) -> Cond {
        self.compare_with_zero(repr, reg);
        Cond::NOT_EQUAL
    }

    #[inline(always)]
    fn is_negative(&mut self, reg: Reg) -> Cond {
        self.asm.test(W64, reg, reg);
        Cond::SIGN
    }
}

//! Arithmetic and comparisons for addresses, checks and counters.

use stoker_abi::{Countdown, Target, Trap};
use stoker_asm::aarch64::Width::{W32, W64};
use stoker_asm::aarch64::{Access, Alu, Cond, Extend, Mem, Precision, Reg, SP, Select, Shift, Test, ZR};
use stoker_module::Repr;
use stoker_module::instr::{self, Sign};

use super::{ADDRESS_SCRATCH, Aarch64, Address, Codegen, SCRATCH, SECOND_SCRATCH, Value, width};
use crate::masm::*;

impl Arithmetic<Aarch64> for Codegen<'_> {
    const SELECTS_FLOATS: bool = true;

    fn load_address(&mut self, repr: Repr, to: Reg, address: Address) {
        self.compute_address(width(repr), to, address);
    }

    #[inline(always)]
    fn apply(&mut self, operation: Operation, repr: Repr, reg: Reg, constant: i32) {
        let width = width(repr);
        match operation {
            Operation::Add => self.asm.alu_imm(Alu::Add, width, reg, reg, constant.into(), SECOND_SCRATCH),
            Operation::Sub => self.asm.alu_imm(Alu::Subs, width, reg, reg, constant.into(), SECOND_SCRATCH),
            Operation::And => self.asm.alu_imm(Alu::And, width, reg, reg, constant.into(), SECOND_SCRATCH),
            Operation::Shl => self.asm.shift_imm(Shift::Lsl, width, reg, reg, constant as u8),
            Operation::Shr(Sign::Signed) => self.asm.shift_imm(Shift::Asr, width, reg, reg, constant as u8),
            Operation::Shr(Sign::Unsigned) => self.asm.shift_imm(Shift::Lsr, width, reg, reg, constant as u8),
        }
    }

    #[inline(always)]
    fn add_words(&mut self, to: Reg, left: Reg, right: Reg) {
        self.asm.alu(Alu::Add, W64, to, left, right);
    }

    fn add_saturating(&mut self, to: Reg, left: Reg, right: Reg) {
        self.asm.alu(Alu::Adds, W64, to, left, right);
        self.asm.select(Select::Csinv, W64, to, to, ZR, Cond::LO);
    }

    fn set_if(&mut self, test: Test, to: Reg) {
        if let Test::BitSet(reg, bit) = test {
            return self.asm.ubfx(W64, to, reg, bit, 1);
        }
        let cond = self.in_flags(test);
        self.asm.cset(to, cond);
    }

    fn zero_if(&mut self, test: Test, reg: Reg) {
        let cond = self.in_flags(test);
        self.asm.csel(W64, reg, ZR, reg, cond);
    }

    fn mask_index(&mut self, index: Reg) {
        self.asm.csel(W64, SCRATCH, index, ZR, Cond::LO);
    }

    fn select_without_branch(&mut self, keep: Test, mut kept: Value, mut other: Value) -> Reg {
        // The test's register may not be locked, so it is read before any is allocated.
        let (mut keep, repr) = (self.in_flags(keep), kept.repr());
        if matches!(kept.constant(), Some(1 | -1)) {
            (keep, kept, other) = (!keep, other, kept);
        }
        let kept = self.readable_or_zero(kept);
        let (select, other) = match other.constant() {
            Some(1) => (Select::Csinc, ZR),
            Some(-1) => (Select::Csinv, ZR),
            _ => (Select::Csel, self.readable_or_zero(other)),
        };
        let to = self.destination(repr);
        match repr {
            Repr::F32 => self.asm.fcsel(Precision::Single, to, kept, other, keep),
            Repr::F64 => self.asm.fcsel(Precision::Double, to, kept, other, keep),
            _ => self.asm.select(select, width(repr), to, kept, other, keep),
        }
        to
    }

    fn increment(&mut self, counter: Address) {
        let counter = self.load_counter(counter);
        self.apply(Operation::Add, Repr::I64, SECOND_SCRATCH, 1);
        self.asm.store(Access::X, SECOND_SCRATCH, counter);
    }

    fn add_to_counter(&mut self, counter: Address, amount: Reg) {
        let counter = self.load_counter(counter);
        self.add_words(SECOND_SCRATCH, SECOND_SCRATCH, amount);
        self.asm.store(Access::X, SECOND_SCRATCH, counter);
    }

    fn increment_profile_slot(&mut self, slot: u32) {
        self.load_linked(Target::ProfileSlot(slot));
        self.asm.alu_imm(Alu::Adds, W32, SECOND_SCRATCH, SECOND_SCRATCH, 1, SCRATCH);
        self.asm.select(Select::Csinv, W32, SECOND_SCRATCH, SECOND_SCRATCH, ZR, Cond::LO);
        self.store_linked(Target::ProfileSlot(slot));
    }

    fn count_down(&mut self, countdown: Countdown) -> u32 {
        let target = Target::Countdown(self.function, countdown);
        self.load_linked(target);
        let subtraction = self.asm.offset();
        self.apply(Operation::Sub, Repr::I32, SECOND_SCRATCH, 1);
        self.store_linked(target);
        subtraction
    }

    fn set_weight(&mut self, subtraction: u32, weight: i8) {
        self.asm.set_immediate(subtraction, weight.unsigned_abs().into());
    }
}

impl Comparisons<Aarch64> for Codegen<'_> {
    fn compare(&mut self, repr: Repr, left: Reg, right: Reg) {
        self.asm.cmp(width(repr), left, right);
    }

    fn compare_with_constant(&mut self, repr: Repr, left: Reg, right: i32) {
        self.asm.cmp_imm(width(repr), left, right.into(), ADDRESS_SCRATCH);
    }

    fn compare_with_memory(&mut self, repr: Repr, left: Reg, right: Address, trap: Option<Trap>) {
        let access = instr::Access { repr, bytes: repr.size() as u8, sign: Sign::Unsigned };
        self.load_access(access, SECOND_SCRATCH, right, trap);
        self.compare(repr, left, SECOND_SCRATCH);
    }

    fn compare_memory_with_constant(&mut self, repr: Repr, left: Address, right: i32) {
        self.load(repr, SECOND_SCRATCH, left);
        self.compare_with_constant(repr, SECOND_SCRATCH, right);
    }

    fn compare_stack_pointer(&mut self, limit: Address) {
        self.load(Repr::I64, SECOND_SCRATCH, limit);
        self.asm.alu_extended(Alu::Subs, W64, ZR, SP, SECOND_SCRATCH, Extend::Uxtx, 0);
    }

    fn compare_with_zero(&mut self, repr: Repr, reg: Reg) {
        self.compare_with_constant(repr, reg, 0);
    }

    fn test_bits(&mut self, reg: Reg, mask: i32) {
        self.asm.alu_imm(Alu::Ands, W32, ZR, reg, mask.into(), ADDRESS_SCRATCH);
    }

    fn test_bits_in_memory(&mut self, address: Address, mask: i32) {
        self.load(Repr::I32, SECOND_SCRATCH, address);
        self.test_bits(SECOND_SCRATCH, mask);
    }

    fn set_equal(&mut self) {
        self.asm.cmp(W32, ZR, ZR);
    }

    #[inline(always)]
    fn is_nonzero(&mut self, repr: Repr, reg: Reg) -> Test {
        Test::NonZero(width(repr), reg)
    }

    #[inline(always)]
    fn is_negative(&mut self, reg: Reg) -> Test {
        Test::BitSet(reg, 63)
    }
}

impl Codegen<'_> {
    /// Makes a test one of the flags, for an instruction that is not a branch.
    fn in_flags(&mut self, test: Test) -> Cond {
        match test {
            Test::Flags(cond) => return cond,
            Test::Zero(width, reg) | Test::NonZero(width, reg) => self.asm.cmp(width, reg, ZR),
            Test::BitClear(reg, bit) | Test::BitSet(reg, bit) => {
                self.asm.alu_imm(Alu::Ands, W64, ZR, reg, 1 << bit, ADDRESS_SCRATCH);
            }
        }
        if matches!(test, Test::Zero(..) | Test::BitClear(..)) { Cond::EQ } else { Cond::NE }
    }

    /// Loads a counter into [`SECOND_SCRATCH`], and returns the operand to store it with.
    fn load_counter(&mut self, counter: Address) -> Mem {
        let counter = self.encodable(Access::X, counter);
        self.asm.load(Access::X, SECOND_SCRATCH, counter);
        counter
    }

    /// Loads 32 bits whose address the linker knows into [`SECOND_SCRATCH`], and leaves their page in [`ADDRESS_SCRATCH`].
    fn load_linked(&mut self, target: Target) {
        self.relocate(target);
        self.asm.adrp(ADDRESS_SCRATCH, 0);
        self.relocate(target);
        self.asm.load(Access::W, SECOND_SCRATCH, Mem::at(ADDRESS_SCRATCH, 0));
    }

    fn store_linked(&mut self, target: Target) {
        self.relocate(target);
        self.asm.store(Access::W, SECOND_SCRATCH, Mem::at(ADDRESS_SCRATCH, 0));
    }
}

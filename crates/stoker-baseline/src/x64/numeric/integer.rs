//! Integer arithmetic and comparisons, but for division.

use stoker_asm::x64::avx::{Op, RORX, SARX, SHLX, SHRX};
use stoker_asm::x64::{Alu, BitCount, Cond, Mem, RCX, Reg, Rotate};
use stoker_module::Repr;
use stoker_module::instr::Sign::{Signed, Unsigned};
use stoker_module::instr::{Cmp, IntBinary, IntUnary, Shift};

use crate::masm::*;
use crate::x64::{Codegen, Location, RESIDENT, SCRATCH, Source, Value, width};

#[inline(always)]
fn condition(cmp: Cmp) -> Cond {
    match cmp {
        Cmp::Eq => Cond::EQUAL,
        Cmp::Ne => Cond::NOT_EQUAL,
        Cmp::Lt(Signed) => Cond::LESS,
        Cmp::Gt(Signed) => Cond::GREATER,
        Cmp::Le(Signed) => Cond::LESS_OR_EQUAL,
        Cmp::Ge(Signed) => Cond::GREATER_OR_EQUAL,
        Cmp::Lt(Unsigned) => Cond::BELOW,
        Cmp::Gt(Unsigned) => Cond::ABOVE,
        Cmp::Le(Unsigned) => Cond::BELOW_OR_EQUAL,
        Cmp::Ge(Unsigned) => Cond::ABOVE_OR_EQUAL,
    }
}

impl Integers for Codegen<'_> {
    #[inline(always)]
    fn int_compare(&mut self, repr: Repr, cmp: Cmp) {
        self.compare_operands(repr, condition(cmp));
    }

    fn int_unary(&mut self, repr: Repr, op: IntUnary) {
        let value = self.pop();
        let from = self.reg_or_slot(value);
        let to = self.result(repr);
        match op {
            IntUnary::Clz => self.asm.bit_count(BitCount::Lzcnt, width(repr), to, from),
            IntUnary::Ctz => self.asm.bit_count(BitCount::Tzcnt, width(repr), to, from),
            IntUnary::Popcnt => self.asm.bit_count(BitCount::Popcnt, width(repr), to, from),
            IntUnary::Extend(bytes) => self.asm.movsx(width(repr), bytes, to, from),
        }
        self.push_reg(repr, to);
    }

    #[inline(always)]
    fn int_binary(&mut self, repr: Repr, op: IntBinary) {
        // The low half of each of these depends on the operands' low halves alone.
        let repr = if repr == Repr::I64 && self.next().feeds_wrap() { Repr::I32 } else { repr };
        match op {
            IntBinary::Add => self.add(repr),
            IntBinary::Sub => self.subtract(repr),
            IntBinary::Mul => self.multiply(repr),
            IntBinary::And if repr == Repr::I32 && self.next().feeds_condition() => self.test_operands(),
            IntBinary::And => self.bitwise(Alu::And, repr),
            IntBinary::Or => self.bitwise(Alu::Or, repr),
            IntBinary::Xor => self.bitwise(Alu::Xor, repr),
        }
    }

    fn shift(&mut self, repr: Repr, op: Shift) {
        let (count, value) = (self.pop(), self.pop());
        let mask = width(repr).bits() - 1;
        match (op, count.constant().map(|count| count as u8 & mask)) {
            (Shift::Shl, Some(count)) => self.shift_by_constant(Rotate::Shl, repr, value, count),
            (Shift::Shr(Signed), Some(count)) => self.shift_by_constant(Rotate::Sar, repr, value, count),
            (Shift::Shr(Unsigned), Some(count)) => self.shift_by_constant(Rotate::Shr, repr, value, count),
            (Shift::Rotl, Some(count)) => self.rotate_by_constant(repr, value, count.wrapping_neg() & mask),
            (Shift::Rotr, Some(count)) => self.rotate_by_constant(repr, value, count),
            (Shift::Shl, None) => self.shift_by_variable(SHLX, repr, value, count),
            (Shift::Shr(Signed), None) => self.shift_by_variable(SARX, repr, value, count),
            (Shift::Shr(Unsigned), None) => self.shift_by_variable(SHRX, repr, value, count),
            (Shift::Rotl, None) => self.rotate_by_variable(Rotate::Rol, repr, value, count),
            (Shift::Rotr, None) => self.rotate_by_variable(Rotate::Ror, repr, value, count),
        }
    }
}

impl Codegen<'_> {
    fn compare_operands(&mut self, repr: Repr, mut cond: Cond) {
        let (mut right, mut left) = (self.pop(), self.pop());
        if left.constant().is_some() {
            (left, right, cond) = (right, left, cond.swapped());
        }
        let left = self.readable(left);
        match right.constant() {
            Some(0) => self.asm.test(width(repr), left, left),
            Some(right) => self.asm.alu_imm(Alu::Cmp, width(repr), left, right),
            None => {
                let right = self.reg_or_slot(right);
                self.asm.alu(Alu::Cmp, width(repr), left, right);
            }
        }
        self.push_condition(cond);
    }

    /// The left operand of a one-byte instruction, in a register that its result may overwrite.
    ///
    /// In `x = x op y` that can be the register which caches `x`.
    #[inline(always)]
    fn accumulator(&mut self, value: Value) -> Reg {
        if !value.is_temporary()
            && let Some(home) = self.assigned_home(value.repr(), 1)
            && (self.source(value) == Source::Reg(home) || !self.regs.is_locked(home))
        {
            self.move_to_reg(value.repr(), home, self.source(value));
            return home;
        }
        if let Location::Local(local) = value.location()
            && self.next().feeds_local(local)
            && let Some(reg) = self.regs.find(local).filter(|&reg| !RESIDENT.contains(reg))
        {
            self.regs.cache.evict(reg);
            return reg;
        }
        self.writable(value)
    }

    #[inline(always)]
    fn accumulate(&mut self, op: Alu, repr: Repr, left: Value, right: Value) {
        let reg;
        if let Some(right) = right.constant() {
            reg = self.accumulator(left);
            self.asm.alu_imm(op, width(repr), reg, right);
        } else {
            let right = self.reg_or_slot(right);
            reg = self.accumulator(left);
            self.asm.alu(op, width(repr), reg, right);
        }
        self.push_reg(repr, reg);
    }

    fn bitwise(&mut self, op: Alu, repr: Repr) {
        let (left, right) = self.pop_commutative();
        self.accumulate(op, repr, left, right);
    }

    fn add(&mut self, repr: Repr) {
        let (left, right) = self.pop_commutative();
        match right.constant() {
            Some(right) => self.add_constant(repr, left, right),
            None => match (self.source(left), self.source(right)) {
                // With no temporary to overwrite, `add` would need a move first.
                (Source::Reg(base), Source::Reg(index)) if !left.is_temporary() => {
                    self.push_address(repr, Mem::indexed(base, index, 0, 0))
                }
                _ => self.accumulate(Alu::Add, repr, left, right),
            },
        }
    }

    fn subtract(&mut self, repr: Repr) {
        let (right, left) = (self.pop(), self.pop());
        match right.constant().and_then(i32::checked_neg) {
            Some(right) => self.add_constant(repr, left, right),
            None => self.accumulate(Alu::Sub, repr, left, right),
        }
    }

    /// `lea` is as short as `add`, and leaves a local in the cache.
    #[inline(always)]
    fn add_constant(&mut self, repr: Repr, left: Value, right: i32) {
        let left = self.readable(left);
        self.push_address(repr, Mem::at(left, right));
    }

    #[inline(always)]
    fn push_address(&mut self, repr: Repr, address: Mem) {
        let sum = self.destination(repr);
        self.asm.lea(width(repr), sum, address);
        self.push_reg(repr, sum);
    }

    fn multiply(&mut self, repr: Repr) {
        let (left, right) = self.pop_commutative();
        let product;
        if let Some(right) = right.constant() {
            let left = self.reg_or_slot(left);
            product = self.result(repr);
            self.asm.imul_imm(width(repr), product, left, right);
        } else {
            let right = self.reg_or_slot(right);
            product = self.accumulator(left);
            self.asm.imul(width(repr), product, right);
        }
        self.push_reg(repr, product);
    }

    /// An `i32.and` whose result is only compared with zero.
    fn test_operands(&mut self) {
        let (left, right) = self.pop_commutative();
        let left = self.readable(left);
        if let Some(mask) = right.constant() {
            self.asm.test_imm(width(Repr::I32), left, mask);
        } else {
            let right = self.reg_or_slot(right);
            self.asm.test(width(Repr::I32), left, right);
        }
        self.condition = Some(Cond::NOT_EQUAL);
    }

    fn shift_by_constant(&mut self, op: Rotate, repr: Repr, value: Value, count: u8) {
        let reg = self.accumulator(value);
        self.asm.rotate_imm(op, width(repr), reg, count);
        self.push_reg(repr, reg);
    }

    fn rotate_by_constant(&mut self, repr: Repr, value: Value, rightwards: u8) {
        let from = self.reg_or_slot(value);
        let to = self.result(repr);
        self.asm.avx2_imm(RORX.sized(width(repr)), to, from, rightwards);
        self.push_reg(repr, to);
    }

    fn shift_by_variable(&mut self, op: Op, repr: Repr, value: Value, count: Value) {
        let (count, from) = (self.readable(count), self.reg_or_slot(value));
        let to = self.result(repr);
        self.asm.avx3(op.sized(width(repr)), to, count, from);
        self.push_reg(repr, to);
    }

    /// Only `cl` can hold the count.
    fn rotate_by_variable(&mut self, op: Rotate, repr: Repr, value: Value, count: Value) {
        let (value, count) = (self.source(value), self.source(count));
        self.vacate(RCX);
        self.move_to_reg(repr, SCRATCH, value);
        self.move_to_reg(repr, RCX, count);
        self.asm.rotate_cl(op, width(repr), SCRATCH);
        self.asm.mov(width(repr), RCX, SCRATCH);
        self.push_reg(repr, RCX);
    }
}

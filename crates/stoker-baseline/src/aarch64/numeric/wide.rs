//! Arithmetic with results of 128 bits.

use stoker_asm::aarch64::Width::W64;
use stoker_asm::aarch64::{Alu, Binary, Reg};
use stoker_module::Repr::I64;
use stoker_module::instr::{Sign, Wide};

use crate::aarch64::Codegen;
use crate::masm::*;

impl WideIntegers for Codegen<'_> {
    #[inline(never)]
    fn wide(&mut self, op: Wide) {
        let halves = match op {
            Wide::Add => self.with_carry(Alu::Adds, Binary::Adc),
            Wide::Sub => self.with_carry(Alu::Subs, Binary::Sbc),
            Wide::Mul(Sign::Signed) => self.full_product(Binary::Smulh),
            Wide::Mul(Sign::Unsigned) => self.full_product(Binary::Umulh),
        };
        halves.into_iter().for_each(|half| self.push_reg(I64, half));
    }
}

impl Codegen<'_> {
    fn with_carry(&mut self, low_op: Alu, high_op: Binary) -> [Reg; 2] {
        let operands = [self.pop(), self.pop(), self.pop(), self.pop()];
        let [right_high, right_low, left_high, left_low] = operands.map(|operand| self.readable_or_zero(operand));
        let [low, high] = [self.allocate(I64), self.allocate(I64)];
        self.asm.alu(low_op, W64, low, left_low, right_low);
        self.asm.binary(high_op, W64, high, left_high, right_high);
        [low, high]
    }

    fn full_product(&mut self, high_op: Binary) -> [Reg; 2] {
        let (right, left) = (self.pop_reg(), self.pop_reg());
        let [low, high] = [self.allocate(I64), self.allocate(I64)];
        self.asm.binary(Binary::Mul, W64, low, left, right);
        self.asm.binary(high_op, W64, high, left, right);
        [low, high]
    }
}

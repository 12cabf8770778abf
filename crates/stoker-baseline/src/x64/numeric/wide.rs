//! Arithmetic with results of 128 bits.

use stoker_asm::x64::Width::W64;
use stoker_asm::x64::{Alu, MulDiv, RAX, RDX, Reg};
use stoker_module::Repr::I64;
use stoker_module::instr::{Sign, Wide};

use crate::masm::*;
use crate::x64::{Codegen, SCRATCH};

impl WideIntegers for Codegen<'_> {
    #[inline(never)]
    fn wide(&mut self, op: Wide) {
        let halves = match op {
            Wide::Add => self.with_carry([Alu::Add, Alu::Adc]),
            Wide::Sub => self.with_carry([Alu::Sub, Alu::Sbb]),
            Wide::Mul(Sign::Signed) => self.full_product(MulDiv::Imul),
            Wide::Mul(Sign::Unsigned) => self.full_product(MulDiv::Mul),
        };
        halves.into_iter().for_each(|half| self.push_reg(I64, half));
    }
}

impl Codegen<'_> {
    fn with_carry(&mut self, ops: [Alu; 2]) -> [Reg; 2] {
        let (right_high, right_low, high, low) = (self.pop(), self.pop(), self.pop(), self.pop());
        let halves = [self.writable(low), self.writable(high)];
        for ((op, half), right) in ops.into_iter().zip(halves).zip([right_low, right_high]) {
            if let Some(right) = right.constant() {
                self.asm.alu_imm(op, W64, half, right);
            } else {
                let right = self.reg_or_slot(right);
                self.asm.alu(op, W64, half, right);
            }
        }
        halves
    }

    fn full_product(&mut self, op: MulDiv) -> [Reg; 2] {
        let (right, left) = (self.pop(), self.pop());
        let (right, left) = (self.source(right), self.source(left));
        self.vacate(RAX);
        self.vacate(RDX);
        self.move_to_reg(I64, SCRATCH, right);
        self.move_to_reg(I64, RAX, left);
        self.asm.mul_div(op, W64, SCRATCH);
        [RAX, RDX]
    }
}

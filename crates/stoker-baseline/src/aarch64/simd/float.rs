//! Arithmetic on lanes of floats.

use stoker_asm::aarch64::Reg;
use stoker_asm::aarch64::neon::*;
use stoker_module::Repr;
use stoker_module::instr::{FloatBinary, FloatUnary, Shape};

use super::{lanes, vector_of};
use crate::aarch64::numeric::canonical_nan;
use crate::aarch64::{Codegen, VECTOR_SCRATCH};

fn binary_instruction(op: FloatBinary) -> Op {
    match op {
        FloatBinary::Add => FADD,
        FloatBinary::Sub => FSUB,
        FloatBinary::Mul => FMUL,
        FloatBinary::Div => FDIV,
        FloatBinary::Min => FMIN,
        FloatBinary::Max => FMAX,
        FloatBinary::Copysign => unreachable!("vectors have no copysign"),
    }
}

impl Codegen<'_> {
    /// Pushes a result whose lanes may be new NaNs.
    pub(super) fn push_float_lanes(&mut self, shape: Shape, reg: Reg) {
        if self.settings.canonical_nans {
            let [numbers, nans, _] = VECTOR_SCRATCH;
            self.asm.vector_constant(nans, vector_of(shape, |_| canonical_nan(shape.scalar())), 16);
            self.asm.neon3(FCMEQ, lanes(shape), numbers, reg, reg);
            self.select_bits(reg, numbers, reg, nans);
        }
        self.push_reg(Repr::V128, reg);
    }

    pub(super) fn float_lanes_unary(&mut self, shape: Shape, op: FloatUnary) {
        let instruction = match op {
            FloatUnary::Abs => FABS,
            FloatUnary::Neg => FNEG,
            FloatUnary::Sqrt => FSQRT,
            FloatUnary::Ceil => FRINTP,
            FloatUnary::Floor => FRINTM,
            FloatUnary::Trunc => FRINTZ,
            FloatUnary::Nearest => FRINTN,
        };
        let from = self.pop_reg();
        let to = self.result(Repr::V128);
        self.asm.neon2(instruction, lanes(shape), to, from);
        match op {
            FloatUnary::Abs | FloatUnary::Neg => self.push_reg(Repr::V128, to),
            _ => self.push_float_lanes(shape, to),
        }
    }

    pub(super) fn float_lanes_binary(&mut self, shape: Shape, op: FloatBinary) {
        let (to, left, right) = self.pop_two_vectors();
        self.asm.neon3(binary_instruction(op), lanes(shape), to, left, right);
        self.push_float_lanes(shape, to);
    }

    pub(super) fn mul_add(&mut self, shape: Shape, op: FloatBinary) {
        if self.settings.fused_multiply_add {
            return self.fused_mul_add(shape, op);
        }
        let (addend, product) = (self.pop_reg(), VECTOR_SCRATCH[0]);
        let (to, left, right) = self.pop_two_vectors();
        self.asm.neon3(FMUL, lanes(shape), product, left, right);
        self.asm.neon3(binary_instruction(op), lanes(shape), to, addend, product);
        self.push_float_lanes(shape, to);
    }

    fn fused_mul_add(&mut self, shape: Shape, op: FloatBinary) {
        let addend = self.pop();
        let (sum, right, left) = (self.writable(addend), self.pop_reg(), self.pop_reg());
        self.asm.neon3(if op == FloatBinary::Add { FMLA } else { FMLS }, lanes(shape), sum, left, right);
        self.push_float_lanes(shape, sum);
    }
}

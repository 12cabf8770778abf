//! The relaxed operators that are not just other names for exact ones.

use stoker_asm::x64::avx::*;
use stoker_asm::x64::{Reg, Width};
use stoker_module::Repr;
use stoker_module::instr::{FloatBinary, Shape};

use super::packed;
use crate::x64::numeric::splat;
use crate::x64::{Codegen, VECTOR_SCRATCH};

impl Codegen<'_> {
    pub fn mul_add(&mut self, shape: Shape, op: FloatBinary) {
        if self.settings.fused_multiply_add {
            return self.fused_mul_add(shape, op);
        }
        let (format, addend, product) = (packed(shape), self.pop_reg(), VECTOR_SCRATCH[0]);
        let (to, left, right) = self.pop_two_vectors();
        self.asm.avx3(VMULPS.of(format), product, left, right);
        self.asm.avx3(if op == FloatBinary::Add { VADDPS } else { VSUBPS }.of(format), to, addend, product);
        self.push_arithmetic(format, to);
    }

    fn fused_mul_add(&mut self, shape: Shape, op: FloatBinary) {
        let addend = self.pop();
        let (sum, right, left) = (self.writable(addend), self.pop_reg(), self.pop_reg());
        let fused = if op == FloatBinary::Add { VFMADD231PS } else { VFNMADD231PS };
        self.asm.avx3(fused.sized(if shape == Shape::F64x2 { Width::W64 } else { Width::W32 }), sum, left, right);
        self.push_arithmetic(packed(shape), sum);
    }

    pub fn dot_bytes(&mut self) {
        let (to, left, right) = self.pop_two_vectors();
        self.sum_byte_products(to, left, right);
        self.push_reg(Repr::V128, to);
    }

    pub fn dot_bytes_add(&mut self) {
        let (addend, sums) = (self.pop_reg(), VECTOR_SCRATCH[0]);
        let (to, left, right) = self.pop_two_vectors();
        self.sum_byte_products(sums, left, right);
        self.with_literal(VPMADDWD, sums, sums, splat(2, 1));
        self.asm.avx3(VPADDD, to, sums, addend);
        self.push_reg(Repr::V128, to);
    }

    /// Multiplies the odd bytes and the even ones apart, each widened by a shift.
    fn sum_byte_products(&mut self, to: Reg, left: Reg, right: Reg) {
        let [odd, even, other] = VECTOR_SCRATCH;
        self.asm.shift_lanes(VPSRAW, odd, left, 8);
        self.asm.shift_lanes(VPSRAW, other, right, 8);
        self.asm.avx3(VPMULLW, odd, odd, other);
        for (wide, bytes) in [(even, left), (other, right)] {
            self.asm.shift_lanes(VPSLLW, wide, bytes, 8);
            self.asm.shift_lanes(VPSRAW, wide, wide, 8);
        }
        self.asm.avx3(VPMULLW, even, even, other);
        self.asm.avx3(VPADDSW, to, odd, even);
    }
}

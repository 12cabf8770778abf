//! Moving lanes to and from scalars, and summing them up in one.

use stoker_asm::aarch64::Width::{W32, W64};
use stoker_asm::aarch64::neon::{ADDP, ADDV, AND, CMEQ_ZERO, CMLT_ZERO, Lanes, UMAXP, ZIP1};
use stoker_asm::aarch64::{Cond, Reg};
use stoker_module::Repr;
use stoker_module::instr::{Shape, Sign};

use super::{lanes, vector_of};
use crate::aarch64::{Codegen, SCRATCH, VECTOR_SCRATCH};

impl Codegen<'_> {
    pub(super) fn splat(&mut self, shape: Shape) {
        let scalar = self.pop();
        if let Some(constant) = scalar.constant() {
            return self.float_const(Repr::V128, vector_of(shape, |_| i64::from(constant).cast_unsigned()));
        }
        let from = self.readable(scalar);
        let to = self.result(Repr::V128);
        if from.is_gpr() {
            self.asm.dup(lanes(shape), to, from);
        } else {
            self.asm.dup_lane(lanes(shape), to, from, 0);
        }
        self.push_reg(Repr::V128, to);
    }

    pub(super) fn extract_lane(&mut self, shape: Shape, sign: Sign, lane: u8) {
        let vector = self.pop_reg();
        let to = self.result(shape.scalar());
        match (to.is_gpr(), sign) {
            (true, Sign::Signed) => self.asm.smov(W32, lanes(shape), to, vector, lane),
            (true, Sign::Unsigned) => self.asm.umov(lanes(shape), to, vector, lane),
            (false, _) => self.asm.dup_lane(lanes(shape), to, vector, lane),
        }
        self.push_reg(shape.scalar(), to);
    }

    pub(super) fn replace_lane(&mut self, shape: Shape, lane: u8) {
        let (scalar, vector) = (self.pop(), self.pop());
        let (from, to) = (self.readable_or_zero(scalar), self.writable(vector));
        if from.is_gpr() {
            self.asm.ins(lanes(shape), to, lane, from);
        } else {
            self.asm.ins_lane(lanes(shape), to, lane, from, 0);
        }
        self.push_reg(Repr::V128, to);
    }

    pub(super) fn bitselect(&mut self) {
        let mask = self.pop_reg();
        let (to, set, clear) = self.pop_two_vectors();
        self.select_bits(to, mask, set, clear);
        self.push_reg(Repr::V128, to);
    }

    pub(super) fn any_true(&mut self) {
        let vector = self.pop_reg();
        self.compare_vector_with_zero(vector);
        self.push_boolean(Cond::NE.into());
    }

    pub(super) fn all_true(&mut self, shape: Shape) {
        let (vector, zeros) = (self.pop_reg(), VECTOR_SCRATCH[0]);
        self.asm.neon2(CMEQ_ZERO, lanes(shape), zeros, vector);
        self.compare_vector_with_zero(zeros);
        self.push_boolean(Cond::EQ.into());
    }

    /// The greater of each pair of lanes is zero only if both are, and those fit in 64 bits.
    fn compare_vector_with_zero(&mut self, vector: Reg) {
        self.asm.neon3(UMAXP, Lanes::S4, VECTOR_SCRATCH[0], vector, vector);
        self.asm.fmov_from_vector(W64, SCRATCH, VECTOR_SCRATCH[0]);
        self.asm.cmp_imm(W64, SCRATCH, 0, SCRATCH);
    }

    /// Leaves in each negative lane its bit of the result, and adds the lanes up.
    pub(super) fn bitmask(&mut self, shape: Shape) {
        let vector = self.pop_reg();
        let to = self.result(Repr::I32);
        let [bits, other, _] = VECTOR_SCRATCH;
        self.asm.vector_constant(other, vector_of(shape, |lane| 1 << (lane % 8)), 16);
        self.asm.neon2(CMLT_ZERO, lanes(shape), bits, vector);
        self.asm.neon3(AND, Lanes::B16, bits, bits, other);
        match shape {
            Shape::I8x16 => {
                // Each of the last eight bytes goes above one of the first.
                self.asm.ext(other, bits, bits, 8);
                self.asm.neon3(ZIP1, Lanes::B16, bits, bits, other);
                self.asm.neon2(ADDV, Lanes::H8, bits, bits);
            }
            Shape::I64x2 => self.asm.neon3(ADDP, Lanes::D2, bits, bits, bits),
            _ => self.asm.neon2(ADDV, lanes(shape), bits, bits),
        }
        self.asm.fmov_from_vector(W32, to, bits);
        self.push_reg(Repr::I32, to);
    }
}

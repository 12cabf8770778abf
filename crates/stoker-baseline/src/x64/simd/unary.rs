//! Operations on one vector, conversions among them.

use stoker_asm::x64::Reg;
use stoker_asm::x64::avx::Format::{Pd, Ps};
use stoker_asm::x64::avx::*;
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};
use stoker_module::instr::{Half, Shape, VectorUnary};

use super::{by_lane, packed, subtract, widen};
use crate::masm::*;
use crate::x64::numeric::{float_bits, splat};
use crate::x64::{Codegen, VECTOR_SCRATCH};

const TWO_TO_THE_31: f64 = (1u64 << 31) as f64;

/// Added to a whole number below it, this leaves that number in the low bits of the `f64`.
const TWO_TO_THE_52: f64 = (1u64 << 52) as f64;

/// How many bits are set in each number below 16.
const NIBBLE_COUNTS: [u8; 16] = [0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4];

impl Codegen<'_> {
    pub fn vector_unary(&mut self, shape: Shape, op: VectorUnary) {
        let from = self.pop_reg();
        let to = self.result(Repr::V128);
        let temporary = VECTOR_SCRATCH[0];
        match op {
            VectorUnary::Not => self.invert(to, from),
            VectorUnary::Neg => self.negate(shape, to, from),
            VectorUnary::Abs if shape == Shape::I64x2 => {
                self.negate(shape, temporary, from);
                self.asm.blend(Pd, to, from, temporary, from);
            }
            VectorUnary::Abs => self.asm.avx2(by_lane(shape, 1, [VPABSB, VPABSW, VPABSD]), to, from),
            VectorUnary::Popcnt => self.count_bits(to, from),
            VectorUnary::Extend(half, sign) => self.extend_half(shape, half, sign, to, from),
            VectorUnary::ExtAddPairwise(sign) => self.add_pairs(shape, sign, to, from),
            VectorUnary::TruncSat(Signed) => self.singles_to_signed(to, from),
            VectorUnary::TruncSat(Unsigned) => self.singles_to_unsigned(to, from),
            VectorUnary::TruncSatZero(Signed) => self.doubles_to_signed(to, from),
            VectorUnary::TruncSatZero(Unsigned) => self.doubles_to_unsigned(to, from),
            VectorUnary::FromInt(Signed) => self.asm.avx2(by_lane(shape, 4, [VCVTDQ2PS, VCVTDQ2PD]), to, from),
            VectorUnary::FromInt(Unsigned) if shape == Shape::F32x4 => self.unsigned_to_singles(to, from),
            VectorUnary::FromInt(Unsigned) => self.unsigned_to_doubles(to, from),
            VectorUnary::Resize => {
                self.unary(VCVTPS2PD, if shape == Shape::F64x2 { Ps } else { Pd }, to, from);
                return self.push_arithmetic(packed(shape), to);
            }
        }
        self.push_reg(Repr::V128, to);
    }

    fn negate(&mut self, shape: Shape, to: Reg, from: Reg) {
        self.zero_vector(VECTOR_SCRATCH[0]);
        self.asm.avx3(subtract(shape), to, VECTOR_SCRATCH[0], from);
    }

    pub fn extend_half(&mut self, shape: Shape, half: Half, sign: Sign, to: Reg, mut from: Reg) {
        if half == Half::High {
            self.asm.avx3(VPUNPCKHQDQ, to, from, from);
            from = to;
        }
        self.asm.avx2(widen(shape, sign), to, from);
    }

    /// Looks up each half of each byte.
    fn count_bits(&mut self, to: Reg, from: Reg) {
        let [low, high, counts] = VECTOR_SCRATCH;
        self.load_constant(Repr::V128, counts, u128::from_le_bytes(NIBBLE_COUNTS));
        self.asm.shift_lanes(VPSRLW, high, from, 4);
        for (nibbles, from) in [(low, from), (high, high)] {
            self.with_literal(VPAND, nibbles, from, splat(1, 0x0f));
            self.asm.avx3(VPSHUFB, nibbles, counts, nibbles);
        }
        self.asm.avx3(VPADDB, to, low, high);
    }

    /// Mostly a multiply-and-add by ones. `vpmaddubsw` takes its left operand as unsigned and its right as signed.
    fn add_pairs(&mut self, shape: Shape, sign: Sign, to: Reg, from: Reg) {
        let temporary = VECTOR_SCRATCH[0];
        match (shape, sign) {
            (Shape::I16x8, Signed) => {
                self.load_constant(Repr::V128, temporary, splat(1, 1));
                self.asm.avx3(VPMADDUBSW, to, temporary, from);
            }
            (Shape::I16x8, Unsigned) => self.with_literal(VPMADDUBSW, to, from, splat(1, 1)),
            (_, Signed) => self.with_literal(VPMADDWD, to, from, splat(2, 1)),
            (_, Unsigned) => {
                self.split_halves(temporary, to, from);
                self.asm.avx3(VPADDD, to, to, temporary);
            }
        }
    }

    /// Parts each 32-bit lane into its two halves.
    fn split_halves(&mut self, high: Reg, low: Reg, from: Reg) {
        self.asm.shift_lanes(VPSRLD, high, from, 16);
        self.with_literal(VPAND, low, from, splat(4, 0xffff));
    }

    fn zero_nans(&mut self, format: Format, to: Reg, from: Reg) {
        self.compare_lanes(Predicate::Eq, format, VECTOR_SCRATCH[0], from, from);
        self.asm.avx3(VANDPS, to, from, VECTOR_SCRATCH[0]);
    }

    /// Given a NaN, `vmaxps` yields its right operand.
    fn zero_nans_and_negatives(&mut self, format: Format, to: Reg, from: Reg) {
        self.zero_vector(VECTOR_SCRATCH[0]);
        self.asm.avx3(VMAXPS.of(format), to, from, VECTOR_SCRATCH[0]);
    }

    /// Out of range, the instruction yields the lowest integer. Inverted, that is the highest.
    fn singles_to_signed(&mut self, to: Reg, from: Reg) {
        let too_high = VECTOR_SCRATCH[0];
        self.zero_nans(Ps, to, from);
        self.load_constant(Repr::V128, too_high, float_bits(Ps, TWO_TO_THE_31));
        self.compare_lanes(Predicate::Ge, Ps, too_high, to, too_high);
        self.asm.avx2(VCVTTPS2DQ, to, to);
        self.asm.avx3(VPXOR, to, to, too_high);
    }

    /// From 2^31 up, the instruction yields the top bit alone. The other bits are those of the excess.
    fn singles_to_unsigned(&mut self, to: Reg, from: Reg) {
        let [mask, excess, limit] = VECTOR_SCRATCH;
        self.zero_nans_and_negatives(Ps, to, from);
        self.load_constant(Repr::V128, limit, float_bits(Ps, TWO_TO_THE_31));
        self.asm.avx3(VSUBPS, excess, to, limit);
        self.compare_lanes(Predicate::Ge, Ps, mask, excess, limit);
        self.asm.avx2(VCVTTPS2DQ, excess, excess);
        self.asm.avx3(VPOR, excess, excess, mask);
        self.asm.avx2(VCVTTPS2DQ, to, to);
        self.asm.shift_lanes(VPSRAD, mask, to, 31);
        self.asm.avx3(VPAND, excess, excess, mask);
        self.asm.avx3(VPOR, to, to, excess);
    }

    fn doubles_to_signed(&mut self, to: Reg, from: Reg) {
        self.zero_nans(Pd, to, from);
        self.with_number(VMINPS, Pd, to, to, i32::MAX.into());
        self.asm.avx2(VCVTTPD2DQ, to, to);
    }

    fn doubles_to_unsigned(&mut self, to: Reg, from: Reg) {
        /// The even lanes of the left operand, and then those of the right.
        const EVEN_LANES: u8 = 0b10_00_10_00;
        self.zero_nans_and_negatives(Pd, to, from);
        self.with_number(VMINPS, Pd, to, to, u32::MAX.into());
        self.round(Rounding::ToZero, Pd, to, to);
        self.with_number(VADDPS, Pd, to, to, TWO_TO_THE_52);
        self.zero_vector(VECTOR_SCRATCH[0]);
        self.asm.avx3_imm(VSHUFPS, to, to, VECTOR_SCRATCH[0], EVEN_LANES);
    }

    /// Each half converts exactly, so only their sum is rounded.
    fn unsigned_to_singles(&mut self, to: Reg, from: Reg) {
        let high = VECTOR_SCRATCH[0];
        self.split_halves(high, to, from);
        self.asm.avx2(VCVTDQ2PS, high, high);
        self.asm.avx2(VCVTDQ2PS, to, to);
        self.with_number(VMULPS, Ps, high, high, 65536.0);
        self.asm.avx3(VADDPS, to, to, high);
    }

    fn unsigned_to_doubles(&mut self, to: Reg, from: Reg) {
        self.asm.avx2(VPMOVZXDQ, to, from);
        self.with_literal(VPOR, to, to, float_bits(Pd, TWO_TO_THE_52));
        self.with_number(VSUBPS, Pd, to, to, TWO_TO_THE_52);
    }
}

//! Vector instructions.
//!
//! A result's register may be that of an operand, so each sequence works in the scratch registers and
//! writes its result only when it has no more need of its operands.

mod binary;
mod lanes;
mod relaxed;
mod unary;

use stoker_asm::x64::Reg;
use stoker_asm::x64::avx::*;
use stoker_module::Repr;
use stoker_module::instr::{Shape, Sign, Simd};

use crate::masm::*;
use crate::x64::Codegen;

/// The one of `choices` for a shape's lanes. They are listed from the narrowest that has the operation.
fn by_lane<const N: usize>(shape: Shape, narrowest: u8, choices: [Op; N]) -> Op {
    choices[(shape.lane_bytes() / narrowest).ilog2() as usize]
}

fn by_sign<T>(sign: Sign, signed: T, unsigned: T) -> T {
    if sign == Sign::Signed { signed } else { unsigned }
}

fn packed(shape: Shape) -> Format {
    if shape == Shape::F64x2 { Format::Pd } else { Format::Ps }
}

/// Widens the low half of a vector to this shape.
fn widen(shape: Shape, sign: Sign) -> Op {
    by_lane(shape, 2, by_sign(sign, [VPMOVSXBW, VPMOVSXWD, VPMOVSXDQ], [VPMOVZXBW, VPMOVZXWD, VPMOVZXDQ]))
}

fn equal(shape: Shape) -> Op {
    by_lane(shape, 1, [VPCMPEQB, VPCMPEQW, VPCMPEQD, VPCMPEQQ])
}

fn subtract(shape: Shape) -> Op {
    by_lane(shape, 1, [VPSUBB, VPSUBW, VPSUBD, VPSUBQ])
}

impl Vectors for Codegen<'_> {
    fn simd(&mut self, instr: Simd) {
        match instr {
            Simd::Const(bytes) => self.float_const(Repr::V128, u128::from_le_bytes(bytes)),
            Simd::LoadExtend(shape, sign, at) => self.load_vector(widen(shape, sign), 8, at),
            Simd::LoadSplat(shape, at) => self.load_vector(lanes::broadcast(shape), shape.lane_bytes(), at),
            Simd::LoadZero(shape, at) => self.load_vector(by_lane(shape, 4, [VMOVSS, VMOVSD]), shape.lane_bytes(), at),
            Simd::LoadLane(shape, at, lane) => self.load_lane(shape, at, lane),
            Simd::StoreLane(shape, at, lane) => self.store_lane(shape, at, lane),
            Simd::Shuffle(lanes) => self.shuffle(lanes),
            Simd::Splat(shape) => self.splat(shape),
            Simd::ExtractLane(shape, sign, lane) => self.extract_lane(shape, sign, lane),
            Simd::ReplaceLane(shape, lane) => self.replace_lane(shape, lane),
            Simd::Bitselect => self.bitselect(),
            Simd::AnyTrue => self.any_true(),
            Simd::AllTrue(shape) => self.all_true(shape),
            Simd::Bitmask(shape) => self.bitmask(shape),
            Simd::Compare(shape, cmp) => self.vector_compare(shape, cmp),
            Simd::Shift(shape, op) => self.vector_shift(shape, op),
            Simd::Unary(shape, op) => self.vector_unary(shape, op),
            Simd::Binary(shape, op) => self.vector_binary(shape, op),
            Simd::FloatUnary(shape, op) => self.lanes_unary(packed(shape), op),
            Simd::FloatBinary(shape, op) => self.lanes_binary(packed(shape), op),
            Simd::MulAdd(shape, op) => self.mul_add(shape, op),
            Simd::DotBytes => self.dot_bytes(),
            Simd::DotBytesAdd => self.dot_bytes_add(),
        }
    }
}

impl Codegen<'_> {
    /// Pops two vectors, and returns a register for the result, then the left one and the right one.
    fn pop_two_vectors(&mut self) -> (Reg, Reg, Reg) {
        let (right, left) = (self.pop_reg(), self.pop_reg());
        (self.result(Repr::V128), left, right)
    }

    fn invert(&mut self, to: Reg, from: Reg) {
        self.with_literal(VPXOR, to, from, u128::MAX);
    }
}

//! Vector instructions.
//!
//! A result's register may be that of an operand, so each sequence works in the scratch registers and
//! writes its result only when it has no more need of its operands.

mod arithmetic;
mod float;
mod lanes;
mod memory;
mod shuffle;

use stoker_asm::aarch64::Reg;
use stoker_asm::aarch64::neon::{BIF, BIT, BSL, Lanes};
use stoker_module::Repr;
use stoker_module::instr::{Half, Shape, Sign, Simd};

use super::Codegen;
use crate::masm::*;

fn lanes(shape: Shape) -> Lanes {
    Lanes::of(shape.lane_bytes())
}

/// The lanes that an instruction takes if it widens this half of a vector to a shape.
fn narrow_lanes(shape: Shape, half: Half) -> Lanes {
    let bytes = shape.lane_bytes() / 2;
    if half == Half::Low { Lanes::low(bytes) } else { Lanes::of(bytes) }
}

fn by_sign<T>(sign: Sign, signed: T, unsigned: T) -> T {
    if sign == Sign::Signed { signed } else { unsigned }
}

/// A vector whose lanes hold the low bits of what a function makes of their numbers.
fn vector_of(shape: Shape, lane: impl Fn(u8) -> u64) -> u128 {
    let (count, bits) = (16 / shape.lane_bytes(), 8 * shape.lane_bytes());
    (0..count).map(|number| u128::from(lane(number) & u64::MAX >> (64 - bits)) << (bits * number)).sum()
}

impl Vectors for Codegen<'_> {
    fn simd(&mut self, instr: Simd) {
        match instr {
            Simd::Const(bytes) => self.float_const(Repr::V128, u128::from_le_bytes(bytes)),
            Simd::LoadExtend(shape, sign, at) => self.load_extending(shape, sign, at),
            Simd::LoadSplat(shape, at) => self.load_splat(shape, at),
            Simd::LoadZero(shape, at) => self.load_zero(shape, at),
            Simd::LoadLane(shape, at, lane) => self.load_lane(shape, at, lane),
            Simd::StoreLane(shape, at, lane) => self.store_lane(shape, at, lane),
            Simd::Shuffle(picks) => self.shuffle(picks),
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
            Simd::FloatUnary(shape, op) => self.float_lanes_unary(shape, op),
            Simd::FloatBinary(shape, op) => self.float_lanes_binary(shape, op),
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

    /// Takes each bit from `set` or `clear`, as it is in `mask`. There is an instruction for overwriting each of the three.
    fn select_bits(&mut self, to: Reg, mask: Reg, set: Reg, clear: Reg) {
        if to == clear {
            self.asm.neon3(BIT, Lanes::B16, to, set, mask);
        } else if to == set {
            self.asm.neon3(BIF, Lanes::B16, to, clear, mask);
        } else {
            self.move_vector(to, mask);
            self.asm.neon3(BSL, Lanes::B16, to, set, clear);
        }
    }

    fn move_vector(&mut self, to: Reg, from: Reg) {
        if to != from {
            self.asm.mov_vector(to, from);
        }
    }
}

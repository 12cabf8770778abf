//! Operations on two vectors, and shifts.

use stoker_asm::x64::Width::W32;
use stoker_asm::x64::avx::*;
use stoker_asm::x64::{Alu, Reg};
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};
use stoker_module::instr::{Cmp, Shape, Shift, VectorBinary};

use super::{by_lane, by_sign, equal, packed, subtract};
use crate::masm::*;
use crate::x64::numeric::{predicate, splat};
use crate::x64::{Codegen, SCRATCH, VECTOR_SCRATCH, Value};

fn minimum(shape: Shape, sign: Sign) -> Op {
    by_lane(shape, 1, by_sign(sign, [VPMINSB, VPMINSW, VPMINSD], [VPMINUB, VPMINUW, VPMINUD]))
}

fn maximum(shape: Shape, sign: Sign) -> Op {
    by_lane(shape, 1, by_sign(sign, [VPMAXSB, VPMAXSW, VPMAXSD], [VPMAXUB, VPMAXUW, VPMAXUD]))
}

/// The instruction for an operation that needs only one, if it takes its operands in the same order.
fn single_instruction(shape: Shape, op: VectorBinary) -> Option<Op> {
    let narrow = |sign, signed, unsigned| by_lane::<2>(shape, 1, by_sign(sign, signed, unsigned));
    Some(match op {
        VectorBinary::And => VPAND,
        VectorBinary::Or => VPOR,
        VectorBinary::Xor => VPXOR,
        VectorBinary::Add => by_lane(shape, 1, [VPADDB, VPADDW, VPADDD, VPADDQ]),
        VectorBinary::Sub => subtract(shape),
        VectorBinary::Mul if shape != Shape::I64x2 => by_lane(shape, 2, [VPMULLW, VPMULLD]),
        VectorBinary::AddSat(sign) => narrow(sign, [VPADDSB, VPADDSW], [VPADDUSB, VPADDUSW]),
        VectorBinary::SubSat(sign) => narrow(sign, [VPSUBSB, VPSUBSW], [VPSUBUSB, VPSUBUSW]),
        VectorBinary::Narrow(sign) => narrow(sign, [VPACKSSWB, VPACKSSDW], [VPACKUSWB, VPACKUSDW]),
        VectorBinary::Min(sign) => minimum(shape, sign),
        VectorBinary::Max(sign) => maximum(shape, sign),
        VectorBinary::Average => by_lane(shape, 1, [VPAVGB, VPAVGW]),
        VectorBinary::Dot => VPMADDWD,
        _ => return None,
    })
}

/// By how much lanes are shifted.
#[derive(Clone, Copy)]
enum Count {
    Constant(u8),
    In(Reg),
}

impl Codegen<'_> {
    pub fn vector_binary(&mut self, shape: Shape, op: VectorBinary) {
        let (to, left, right) = self.pop_two_vectors();
        let [one, other, _] = VECTOR_SCRATCH;
        match op {
            _ if let Some(op) = single_instruction(shape, op) => self.asm.avx3(op, to, left, right),
            VectorBinary::AndNot => self.asm.avx3(VPANDN, to, right, left),
            VectorBinary::PMin => self.asm.avx3(VMINPS.of(packed(shape)), to, right, left),
            VectorBinary::PMax => self.asm.avx3(VMAXPS.of(packed(shape)), to, right, left),
            VectorBinary::Swizzle => {
                // This sets the top bit of every index above 15, which makes its lane zero.
                self.with_literal(VPADDUSB, one, right, splat(1, 0x70));
                self.asm.avx3(VPSHUFB, to, left, one);
            }
            VectorBinary::ExtMul(half, sign) => {
                self.extend_half(shape, half, sign, one, left);
                self.extend_half(shape, half, sign, other, right);
                self.asm.avx3(by_lane(shape, 2, [VPMULLW, VPMULLD, by_sign(sign, VPMULDQ, VPMULUDQ)]), to, one, other);
            }
            VectorBinary::Q15MulrSat => {
                // Only -1 times -1 overflows, and nothing else yields the lowest integer.
                self.asm.avx3(VPMULHRSW, to, left, right);
                self.with_literal(VPCMPEQW, one, to, splat(2, 0x8000));
                self.asm.avx3(VPXOR, to, to, one);
            }
            _ => self.multiply_i64x2(to, left, right),
        }
        self.push_reg(Repr::V128, to);
    }

    /// Long multiplication, by halves.
    fn multiply_i64x2(&mut self, to: Reg, left: Reg, right: Reg) {
        let [one, other, _] = VECTOR_SCRATCH;
        for (product, high, low) in [(one, left, right), (other, right, left)] {
            self.asm.shift_lanes(VPSRLQ, product, high, 32);
            self.asm.avx3(VPMULUDQ, product, product, low);
        }
        self.asm.avx3(VPADDQ, one, one, other);
        self.asm.shift_lanes(VPSLLQ, one, one, 32);
        self.asm.avx3(VPMULUDQ, to, left, right);
        self.asm.avx3(VPADDQ, to, to, one);
    }

    /// Integers have only "equal" and signed "greater". Unsigned, `a <= b` is `min(a, b) == a`.
    pub fn vector_compare(&mut self, shape: Shape, cmp: Cmp) {
        let (to, left, right) = self.pop_two_vectors();
        if !shape.scalar().is_int() {
            self.compare_lanes(predicate(cmp), packed(shape), to, left, right);
            return self.push_reg(Repr::V128, to);
        }
        let (left, right) = if let Cmp::Lt(_) | Cmp::Ge(_) = cmp { (right, left) } else { (left, right) };
        match cmp {
            Cmp::Eq | Cmp::Ne => self.asm.avx3(equal(shape), to, left, right),
            Cmp::Gt(Signed) | Cmp::Lt(Signed) | Cmp::Le(Signed) | Cmp::Ge(Signed) => {
                self.asm.avx3(by_lane(shape, 1, [VPCMPGTB, VPCMPGTW, VPCMPGTD, VPCMPGTQ]), to, left, right);
            }
            _ => {
                self.asm.avx3(minimum(shape, Unsigned), VECTOR_SCRATCH[0], left, right);
                self.asm.avx3(equal(shape), to, left, VECTOR_SCRATCH[0]);
            }
        }
        if let Cmp::Ne | Cmp::Le(Signed) | Cmp::Ge(Signed) | Cmp::Gt(Unsigned) | Cmp::Lt(Unsigned) = cmp {
            self.invert(to, to);
        }
        self.push_reg(Repr::V128, to);
    }

    pub fn vector_shift(&mut self, shape: Shape, op: Shift) {
        let count = self.pop();
        // Bytes are shifted right as the high halves of words.
        let bias = if shape == Shape::I8x16 && op != Shift::Shl { 8 } else { 0 };
        let count = self.shift_count(count, shape, bias);
        let from = self.pop_reg();
        let to = self.result(Repr::V128);
        let temporary = VECTOR_SCRATCH[0];
        match (shape, op) {
            (Shape::I8x16, Shift::Shr(sign)) => {
                for (unpack, words) in [(VPUNPCKHBW, temporary), (VPUNPCKLBW, to)] {
                    self.asm.avx3(unpack, words, from, from);
                    self.shift_by(by_sign(sign, VPSRAW, VPSRLW), words, words, count);
                }
                self.asm.avx3(by_sign(sign, VPACKSSWB, VPACKUSWB), to, to, temporary);
            }
            (Shape::I8x16, _) => {
                // Shifts words, and clears the bits that crossed from one byte to the next.
                self.asm.avx3(VPCMPEQD, temporary, temporary, temporary);
                self.shift_by(VPSLLW, temporary, temporary, count);
                self.asm.avx2(VPBROADCASTB, temporary, temporary);
                self.shift_by(VPSLLW, to, from, count);
                self.asm.avx3(VPAND, to, to, temporary);
            }
            (Shape::I64x2, Shift::Shr(Signed)) => {
                // With `m` the shifted sign bit, `(x ^ m) - m` extends the sign.
                self.load_constant(Repr::V128, temporary, splat(8, 1 << 63));
                self.shift_by(VPSRLQ, temporary, temporary, count);
                self.shift_by(VPSRLQ, to, from, count);
                self.asm.avx3(VPXOR, to, to, temporary);
                self.asm.avx3(VPSUBQ, to, to, temporary);
            }
            (_, Shift::Shr(Signed)) => self.shift_by(by_lane(shape, 2, [VPSRAW, VPSRAD]), to, from, count),
            (_, Shift::Shr(Unsigned)) => self.shift_by(by_lane(shape, 2, [VPSRLW, VPSRLD, VPSRLQ]), to, from, count),
            _ => self.shift_by(by_lane(shape, 2, [VPSLLW, VPSLLD, VPSLLQ]), to, from, count),
        }
        self.push_reg(Repr::V128, to);
    }

    /// A count modulo the width of a lane, plus `bias`.
    fn shift_count(&mut self, count: Value, shape: Shape, bias: u8) -> Count {
        let mask = 8 * shape.lane_bytes() - 1;
        if let Some(count) = count.constant() {
            return Count::Constant((count as u8 & mask) + bias);
        }
        self.move_to_reg(Repr::I32, SCRATCH, self.source(count));
        self.asm.alu_imm(Alu::And, W32, SCRATCH, mask.into());
        if bias != 0 {
            self.asm.alu_imm(Alu::Add, W32, SCRATCH, bias.into());
        }
        self.asm.avx2(VMOVD, VECTOR_SCRATCH[1], SCRATCH);
        Count::In(VECTOR_SCRATCH[1])
    }

    fn shift_by(&mut self, op: Op, to: Reg, from: Reg, count: Count) {
        match count {
            Count::Constant(count) => self.asm.shift_lanes(op, to, from, count),
            Count::In(count) => self.asm.avx3(op, to, from, count),
        }
    }
}

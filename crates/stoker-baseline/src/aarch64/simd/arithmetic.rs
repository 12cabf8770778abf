//! Arithmetic on lanes of integers, and the comparisons and conversions of every shape.

use stoker_asm::aarch64::Width::W32;
use stoker_asm::aarch64::neon::Lanes::{B16, D2, H8, S2, S4};
use stoker_asm::aarch64::neon::Shift::{Shl, Sshll, Sshr, Ushll, Ushr};
use stoker_asm::aarch64::neon::*;
use stoker_asm::aarch64::{Alu, Reg};
use stoker_module::Repr;
use stoker_module::instr::Sign::{self, Signed, Unsigned};
use stoker_module::instr::{Cmp, Half, Shape, Shift, VectorBinary, VectorUnary};

use super::{by_sign, lanes, narrow_lanes};
use crate::aarch64::{Codegen, SCRATCH, VECTOR_SCRATCH};

/// The instruction for an operation on one vector that needs only one.
fn unary_instruction(shape: Shape, op: VectorUnary) -> Option<(Op, Lanes)> {
    let instruction = match op {
        VectorUnary::Not => MVN,
        VectorUnary::Abs => ABS,
        VectorUnary::Neg => NEG,
        VectorUnary::Popcnt => CNT,
        VectorUnary::TruncSat(sign) => by_sign(sign, FCVTZS, FCVTZU),
        VectorUnary::FromInt(sign) if shape == Shape::F32x4 => by_sign(sign, SCVTF, UCVTF),
        VectorUnary::ExtAddPairwise(sign) => return Some((by_sign(sign, SADDLP, UADDLP), lanes(shape.narrower()))),
        _ => return None,
    };
    Some((instruction, lanes(shape)))
}

/// The same for an operation on two.
fn binary_instruction(shape: Shape, op: VectorBinary) -> Option<(Op, Lanes)> {
    let instruction = match op {
        VectorBinary::And => AND,
        VectorBinary::AndNot => BIC,
        VectorBinary::Or => ORR,
        VectorBinary::Xor => EOR,
        VectorBinary::Swizzle => TBL,
        VectorBinary::Add => ADD,
        VectorBinary::Sub => SUB,
        VectorBinary::Mul if shape != Shape::I64x2 => MUL,
        VectorBinary::AddSat(sign) => by_sign(sign, SQADD, UQADD),
        VectorBinary::SubSat(sign) => by_sign(sign, SQSUB, UQSUB),
        VectorBinary::Min(sign) => by_sign(sign, SMIN, UMIN),
        VectorBinary::Max(sign) => by_sign(sign, SMAX, UMAX),
        VectorBinary::Average => URHADD,
        VectorBinary::Q15MulrSat => SQRDMULH,
        VectorBinary::ExtMul(half, sign) => return Some((by_sign(sign, SMULL, UMULL), narrow_lanes(shape, half))),
        _ => return None,
    };
    Some((instruction, lanes(shape)))
}

impl Codegen<'_> {
    pub(super) fn vector_unary(&mut self, shape: Shape, op: VectorUnary) {
        let from = self.pop_reg();
        let to = self.result(Repr::V128);
        match op {
            _ if let Some((instruction, lanes)) = unary_instruction(shape, op) => {
                self.asm.neon2(instruction, lanes, to, from);
            }
            VectorUnary::Extend(half, sign) => self.widen(shape, half, sign, to, from),
            VectorUnary::TruncSatZero(sign) => {
                self.asm.neon2(by_sign(sign, FCVTZS, FCVTZU), D2, to, from);
                self.asm.neon2(by_sign(sign, SQXTN, UQXTN), S2, to, to);
            }
            VectorUnary::FromInt(sign) => {
                self.widen(shape, Half::Low, sign, to, from);
                self.asm.neon2(by_sign(sign, SCVTF, UCVTF), D2, to, to);
            }
            _ => {
                self.asm.neon2(if shape == Shape::F64x2 { FCVTL } else { FCVTN }, S2, to, from);
                return self.push_float_lanes(shape, to);
            }
        }
        self.push_reg(Repr::V128, to);
    }

    pub(super) fn widen(&mut self, shape: Shape, half: Half, sign: Sign, to: Reg, from: Reg) {
        self.asm.shift_lanes(by_sign(sign, Sshll, Ushll), narrow_lanes(shape, half), to, from, 0);
    }

    pub(super) fn vector_binary(&mut self, shape: Shape, op: VectorBinary) {
        let (to, left, right) = self.pop_two_vectors();
        match op {
            _ if let Some((instruction, lanes)) = binary_instruction(shape, op) => {
                self.asm.neon3(instruction, lanes, to, left, right);
            }
            VectorBinary::PMin | VectorBinary::PMax => {
                let (greater, less) = if matches!(op, VectorBinary::PMin) { (left, right) } else { (right, left) };
                let takes_right = if to == left || to == right { VECTOR_SCRATCH[0] } else { to };
                self.asm.neon3(FCMGT, lanes(shape), takes_right, greater, less);
                self.select_bits(to, takes_right, right, left);
            }
            VectorBinary::Narrow(sign) => {
                let narrow = by_sign(sign, SQXTN, SQXTUN);
                let both = if to == right { VECTOR_SCRATCH[0] } else { to };
                self.asm.neon2(narrow, Lanes::low(shape.lane_bytes()), both, left);
                self.asm.neon2(narrow, lanes(shape), both, right);
                self.move_vector(to, both);
            }
            VectorBinary::Dot => {
                let [low, high] = self.signed_products(shape, left, right);
                self.asm.neon3(ADDP, S4, to, low, high);
            }
            _ => self.multiply_i64x2(to, left, right),
        }
        self.push_reg(Repr::V128, to);
    }

    /// Multiplies all the lanes that are half as wide as a shape's, into two scratch registers.
    fn signed_products(&mut self, shape: Shape, left: Reg, right: Reg) -> [Reg; 2] {
        let [low, high, _] = VECTOR_SCRATCH;
        self.asm.neon3(SMULL, narrow_lanes(shape, Half::Low), low, left, right);
        self.asm.neon3(SMULL, narrow_lanes(shape, Half::High), high, left, right);
        [low, high]
    }

    /// Long multiplication, by halves.
    fn multiply_i64x2(&mut self, to: Reg, left: Reg, right: Reg) {
        let [crossed, left_low, right_low] = VECTOR_SCRATCH;
        self.asm.neon2(REV64, S4, crossed, right);
        self.asm.neon3(MUL, S4, crossed, crossed, left);
        self.asm.neon2(XTN, S2, left_low, left);
        self.asm.neon2(XTN, S2, right_low, right);
        self.asm.neon2(UADDLP, S4, crossed, crossed);
        self.asm.shift_lanes(Shl, D2, to, crossed, 32);
        self.asm.neon3(UMLAL, S2, to, left_low, right_low);
    }

    pub(super) fn dot_bytes(&mut self) {
        let (to, left, right) = self.pop_two_vectors();
        self.sum_byte_products(to, left, right);
        self.push_reg(Repr::V128, to);
    }

    pub(super) fn dot_bytes_add(&mut self) {
        let (addend, sums) = (self.pop(), VECTOR_SCRATCH[0]);
        let (to, right, left) = (self.writable(addend), self.pop_reg(), self.pop_reg());
        self.sum_byte_products(sums, left, right);
        self.asm.neon2(SADALP, H8, to, sums);
        self.push_reg(Repr::V128, to);
    }

    /// The sum of each pair saturates, as in every tier on every processor. `addp` would wrap.
    fn sum_byte_products(&mut self, to: Reg, left: Reg, right: Reg) {
        let ([low, high], even) = (self.signed_products(Shape::I16x8, left, right), VECTOR_SCRATCH[2]);
        self.asm.neon3(UZP1, H8, even, low, high);
        self.asm.neon3(UZP2, H8, to, low, high);
        self.asm.neon3(SQADD, H8, to, to, even);
    }

    pub(super) fn vector_compare(&mut self, shape: Shape, cmp: Cmp) {
        let (for_integers, for_floats) = match cmp {
            Cmp::Eq | Cmp::Ne => (CMEQ, FCMEQ),
            Cmp::Gt(sign) | Cmp::Lt(sign) => (by_sign(sign, CMGT, CMHI), FCMGT),
            Cmp::Ge(sign) | Cmp::Le(sign) => (by_sign(sign, CMGE, CMHS), FCMGE),
        };
        let (to, left, right) = self.pop_two_vectors();
        let (left, right) = if let Cmp::Lt(_) | Cmp::Le(_) = cmp { (right, left) } else { (left, right) };
        self.asm.neon3(if shape.scalar().is_int() { for_integers } else { for_floats }, lanes(shape), to, left, right);
        if cmp == Cmp::Ne {
            self.asm.neon2(MVN, B16, to, to);
        }
        self.push_reg(Repr::V128, to);
    }

    /// A count in a register is the low byte of each lane, and shifts right if it is negative.
    pub(super) fn vector_shift(&mut self, shape: Shape, op: Shift) {
        let (by_constant, by_register) = match op {
            Shift::Shr(Signed) => (Sshr, SSHL),
            Shift::Shr(Unsigned) => (Ushr, USHL),
            _ => (Shl, USHL),
        };
        let (count, from, lanes) = (self.pop(), self.pop_reg(), lanes(shape));
        let to;
        if let Some(count) = count.constant() {
            to = self.result(Repr::V128);
            match count as u8 % lanes.bits() {
                0 => self.move_vector(to, from),
                count => self.asm.shift_lanes(by_constant, lanes, to, from, count),
            }
        } else {
            let (count, counts) = (self.readable(count), VECTOR_SCRATCH[0]);
            to = self.result(Repr::V128);
            self.asm.alu_imm(Alu::And, W32, SCRATCH, count, (lanes.bits() - 1).into(), SCRATCH);
            if op != Shift::Shl {
                self.asm.neg(W32, SCRATCH, SCRATCH);
            }
            self.asm.dup(B16, counts, SCRATCH);
            self.asm.neon3(by_register, lanes, to, from, counts);
        }
        self.push_reg(Repr::V128, to);
    }
}

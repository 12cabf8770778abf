//! Float arithmetic and comparisons, on scalars and vectors alike.

use stoker_asm::x64::Width::W32;
use stoker_asm::x64::avx::Format::{Pd, Ps, Sd, Ss};
use stoker_asm::x64::avx::*;
use stoker_asm::x64::{Cond, Reg, Rip};
use stoker_module::Repr;
use stoker_module::instr::{Cmp, FloatBinary, FloatUnary};

use crate::masm::*;
use crate::x64::{Codegen, SCRATCH, VECTOR_SCRATCH};

pub fn scalar(repr: Repr) -> Format {
    if repr == Repr::F64 { Sd } else { Ss }
}

fn repr_of(format: Format) -> Repr {
    match format {
        Ss => Repr::F32,
        Sd => Repr::F64,
        Ps | Pd => Repr::V128,
    }
}

/// A vector with `lane` in each of its lanes of this many bytes.
pub const fn splat(bytes: u8, lane: u64) -> u128 {
    lane as u128 * (u128::MAX / ((1 << (8 * bytes as u32)) - 1))
}

/// The bits of a number in a format, in every lane if it has several.
pub fn float_bits(format: Format, number: f64) -> u128 {
    match format {
        Ss => (number as f32).to_bits().into(),
        Sd => number.to_bits().into(),
        Ps => splat(4, (number as f32).to_bits().into()),
        Pd => splat(8, number.to_bits()),
    }
}

fn sign_bits(format: Format) -> u128 {
    if format.is_double() { splat(8, 1 << 63) } else { splat(4, 1 << 31) }
}

fn canonical_nans(format: Format) -> u128 {
    if format.is_double() { splat(8, 0x7ff8 << 48) } else { splat(4, 0x7fc0 << 16) }
}

pub fn predicate(cmp: Cmp) -> Predicate {
    match cmp {
        Cmp::Eq => Predicate::Eq,
        Cmp::Ne => Predicate::Ne,
        Cmp::Lt(_) => Predicate::Lt,
        Cmp::Gt(_) => Predicate::Gt,
        Cmp::Le(_) => Predicate::Le,
        Cmp::Ge(_) => Predicate::Ge,
    }
}

/// The comparison of two scalars that sets the flags as if they were unsigned integers. A NaN is "below".
pub fn ucomis(format: Format) -> Op {
    if format.is_double() { VUCOMISD } else { VUCOMISS }
}

impl Floats for Codegen<'_> {
    fn float_compare(&mut self, repr: Repr, cmp: Cmp) {
        let format = scalar(repr);
        let (right, left) = (self.pop_reg(), self.pop_reg());
        let (above, below, cond) = match cmp {
            Cmp::Gt(_) => (left, right, Cond::ABOVE),
            Cmp::Ge(_) => (left, right, Cond::ABOVE_OR_EQUAL),
            Cmp::Lt(_) => (right, left, Cond::ABOVE),
            Cmp::Le(_) => (right, left, Cond::ABOVE_OR_EQUAL),
            // No single condition tells equal from unordered.
            Cmp::Eq | Cmp::Ne => {
                self.compare_lanes(predicate(cmp), format, VECTOR_SCRATCH[0], left, right);
                self.asm.avx2(VMOVD_OUT, VECTOR_SCRATCH[0], SCRATCH);
                self.asm.test(W32, SCRATCH, SCRATCH);
                return self.push_condition(Cond::NOT_EQUAL);
            }
        };
        self.asm.avx2(ucomis(format), above, below);
        self.push_condition(cond);
    }

    #[inline(always)]
    fn float_unary(&mut self, repr: Repr, op: FloatUnary) {
        self.lanes_unary(scalar(repr), op);
    }

    #[inline(always)]
    fn float_binary(&mut self, repr: Repr, op: FloatBinary) {
        self.lanes_binary(scalar(repr), op);
    }
}

impl Codegen<'_> {
    /// `op to, left, number`.
    pub fn with_number(&mut self, op: Op, format: Format, to: Reg, left: Reg, number: f64) {
        self.asm.avx3(op.of(format), to, left, Rip);
        self.literal(float_bits(format, number), repr_of(format).size());
    }

    pub fn compare_lanes(&mut self, predicate: Predicate, format: Format, to: Reg, left: Reg, right: Reg) {
        self.asm.avx3_imm(VCMPPS.of(format), to, left, right, predicate as u8);
    }

    /// Pushes a result that may be a new NaN.
    pub fn push_arithmetic(&mut self, format: Format, reg: Reg) {
        if self.settings.canonical_nans {
            self.compare_lanes(Predicate::Unordered, format, VECTOR_SCRATCH[0], reg, reg);
            self.put_nans(format, reg, reg, VECTOR_SCRATCH[0]);
        }
        self.push_reg(repr_of(format), reg);
    }

    /// Copies `from`, with the canonical NaN in the lanes that `mask` selects.
    fn put_nans(&mut self, format: Format, to: Reg, from: Reg, mask: Reg) {
        let nans = VECTOR_SCRATCH[2];
        self.load_constant(Repr::V128, nans, canonical_nans(format));
        self.asm.blend(format, to, from, nans, mask);
    }

    /// An instruction on one operand. Its scalar forms take another, for the lanes that they do not write.
    pub fn unary(&mut self, op: Op, format: Format, to: Reg, from: Reg) {
        if format.is_scalar() {
            self.asm.avx3(op.of(format), to, from, from);
        } else {
            self.asm.avx2(op.of(format), to, from);
        }
    }

    pub fn round(&mut self, rounding: Rounding, format: Format, to: Reg, from: Reg) {
        match format {
            Ps => self.asm.avx2_imm(VROUNDPS, to, from, rounding as u8),
            Pd => self.asm.avx2_imm(VROUNDPD, to, from, rounding as u8),
            Ss => self.asm.avx3_imm(VROUNDSS, to, from, from, rounding as u8),
            Sd => self.asm.avx3_imm(VROUNDSD, to, from, from, rounding as u8),
        }
    }

    pub fn lanes_unary(&mut self, format: Format, op: FloatUnary) {
        let from = self.pop_reg();
        let to = self.result(repr_of(format));
        match op {
            FloatUnary::Abs => self.with_literal(VANDPS, to, from, !sign_bits(format)),
            FloatUnary::Neg => self.with_literal(VXORPS, to, from, sign_bits(format)),
            FloatUnary::Sqrt => self.unary(VSQRTPS, format, to, from),
            FloatUnary::Ceil => self.round(Rounding::Up, format, to, from),
            FloatUnary::Floor => self.round(Rounding::Down, format, to, from),
            FloatUnary::Trunc => self.round(Rounding::ToZero, format, to, from),
            FloatUnary::Nearest => self.round(Rounding::Nearest, format, to, from),
        }
        match op {
            FloatUnary::Abs | FloatUnary::Neg => self.push_reg(repr_of(format), to),
            _ => self.push_arithmetic(format, to),
        }
    }

    pub fn lanes_binary(&mut self, format: Format, op: FloatBinary) {
        let op = match op {
            FloatBinary::Add => VADDPS,
            FloatBinary::Sub => VSUBPS,
            FloatBinary::Mul => VMULPS,
            FloatBinary::Div => VDIVPS,
            FloatBinary::Min => return self.extreme(format, VMINPS, VORPS),
            FloatBinary::Max => return self.extreme(format, VMAXPS, VANDPS),
            FloatBinary::Copysign => return self.copysign(format),
        };
        let right = self.pop();
        let left = self.pop_reg();
        let right = self.reg_or_slot(right);
        let to = self.result(repr_of(format));
        self.asm.avx3(op.of(format), to, left, right);
        self.push_arithmetic(format, to);
    }

    /// The instructions yield their second operand given two zeros or a NaN. Taken both ways round, the
    /// results differ only then: `join` picks the right zero, and a NaN is put in afterwards.
    fn extreme(&mut self, format: Format, op: Op, join: Op) {
        let (right, left) = (self.pop_reg(), self.pop_reg());
        let to = self.result(repr_of(format));
        let [one, other, _] = VECTOR_SCRATCH;
        self.asm.avx3(op.of(format), one, left, right);
        self.asm.avx3(op.of(format), other, right, left);
        self.asm.avx3(join, one, one, other);
        self.compare_lanes(Predicate::Unordered, format, other, left, right);
        self.put_nans(format, to, one, other);
        self.push_reg(repr_of(format), to);
    }

    fn copysign(&mut self, format: Format) {
        let (sign, magnitude) = (self.pop_reg(), self.pop_reg());
        let to = self.result(repr_of(format));
        self.with_literal(VANDPS, VECTOR_SCRATCH[0], sign, sign_bits(format));
        self.with_literal(VANDPS, to, magnitude, !sign_bits(format));
        self.asm.avx3(VORPS, to, to, VECTOR_SCRATCH[0]);
        self.push_reg(repr_of(format), to);
    }
}

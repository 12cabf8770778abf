//! Float arithmetic and comparisons. The instructions mean just what Wasm's do, `fmin` and `fmax` included.

use stoker_asm::aarch64::float::{Binary, Unary};
use stoker_asm::aarch64::neon::{Lanes, Shift};
use stoker_asm::aarch64::{Cond, Precision, Reg};
use stoker_module::Repr;
use stoker_module::instr::{Cmp, FloatBinary, FloatUnary};

use crate::aarch64::{Codegen, VECTOR_SCRATCH};
use crate::masm::*;

pub fn precision(repr: Repr) -> Precision {
    if repr == Repr::F64 { Precision::Double } else { Precision::Single }
}

pub fn canonical_nan(repr: Repr) -> u64 {
    if repr == Repr::F64 { 0x7ff8 << 48 } else { 0x7fc0 << 16 }
}

/// Of these, only "not equal" holds if an operand is a NaN.
fn condition(cmp: Cmp) -> Cond {
    match cmp {
        Cmp::Eq => Cond::EQ,
        Cmp::Ne => Cond::NE,
        Cmp::Lt(_) => Cond::MI,
        Cmp::Le(_) => Cond::LS,
        Cmp::Gt(_) => Cond::GT,
        Cmp::Ge(_) => Cond::GE,
    }
}

impl Floats for Codegen<'_> {
    fn float_compare(&mut self, repr: Repr, cmp: Cmp) {
        let (right, left) = (self.pop_reg(), self.pop_reg());
        self.asm.fcmp(precision(repr), left, right);
        self.push_condition(condition(cmp).into());
    }

    fn float_unary(&mut self, repr: Repr, op: FloatUnary) {
        let instruction = match op {
            FloatUnary::Abs => Unary::Fabs,
            FloatUnary::Neg => Unary::Fneg,
            FloatUnary::Sqrt => Unary::Fsqrt,
            FloatUnary::Ceil => Unary::Frintp,
            FloatUnary::Floor => Unary::Frintm,
            FloatUnary::Trunc => Unary::Frintz,
            FloatUnary::Nearest => Unary::Frintn,
        };
        let from = self.pop_reg();
        let to = self.result(repr);
        self.asm.float_unary(instruction, precision(repr), to, from);
        match op {
            FloatUnary::Abs | FloatUnary::Neg => self.push_reg(repr, to),
            _ => self.push_arithmetic(repr, to),
        }
    }

    fn float_binary(&mut self, repr: Repr, op: FloatBinary) {
        let instruction = match op {
            FloatBinary::Add => Binary::Fadd,
            FloatBinary::Sub => Binary::Fsub,
            FloatBinary::Mul => Binary::Fmul,
            FloatBinary::Div => Binary::Fdiv,
            FloatBinary::Min => Binary::Fmin,
            FloatBinary::Max => Binary::Fmax,
            FloatBinary::Copysign => return self.copysign(repr),
        };
        let (right, left) = (self.pop_reg(), self.pop_reg());
        let to = self.result(repr);
        self.asm.float_binary(instruction, precision(repr), to, left, right);
        self.push_arithmetic(repr, to);
    }
}

impl Codegen<'_> {
    /// Pushes a result that may be a new NaN.
    pub(super) fn push_arithmetic(&mut self, repr: Repr, reg: Reg) {
        if self.settings.canonical_nans {
            let nan = VECTOR_SCRATCH[0];
            self.load_constant(repr, nan, canonical_nan(repr).into());
            self.asm.fcmp(precision(repr), reg, reg);
            self.asm.fcsel(precision(repr), reg, nan, reg, Cond::VS);
        }
        self.push_reg(repr, reg);
    }

    fn copysign(&mut self, repr: Repr) {
        let (signed, magnitude) = (self.pop_reg(), self.pop());
        let (to, sign) = (self.writable(magnitude), VECTOR_SCRATCH[0]);
        let lanes = Lanes::of(precision(repr).bytes());
        self.asm.shift_lanes(Shift::Ushr, lanes, sign, signed, lanes.bits() - 1);
        self.asm.shift_lanes(Shift::Sli, lanes, to, sign, lanes.bits() - 1);
        self.push_reg(repr, to);
    }
}

//! The instructions on one float.

use super::{Assembler, Cond, Reg, Width, rd, rm, rn};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    Single = 0,
    Double = 1,
}

impl Precision {
    /// The float that is as large as an integer.
    pub const fn of(width: Width) -> Self {
        match width {
            Width::W32 => Self::Single,
            Width::W64 => Self::Double,
        }
    }

    pub const fn bytes(self) -> u8 {
        4 << self as u8
    }

    #[inline(always)]
    pub(super) const fn ftype(self) -> u32 {
        (self as u32) << 22
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    Fmov = 0,
    Fabs = 1,
    Fneg = 2,
    Fsqrt = 3,
    /// Rounds to nearest, with ties to even.
    Frintn = 8,
    /// Rounds up.
    Frintp = 9,
    /// Rounds down.
    Frintm = 10,
    Frintz = 11,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Fmul,
    Fdiv,
    Fadd,
    Fsub,
    Fmax,
    Fmin,
}

/// A conversion between a float and a general-purpose register. Its number is the fields `rmode:opcode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convert {
    Scvtf = 0b00_010,
    Ucvtf = 0b00_011,
    /// It saturates, and makes zero of a NaN.
    Fcvtzs = 0b11_000,
    Fcvtzu = 0b11_001,
}

impl Assembler {
    #[inline(always)]
    fn scalar(&mut self, fields: u32, precision: Precision) {
        self.word(0x1e20_0000 | precision.ftype() | fields);
    }

    #[inline]
    pub fn float_unary(&mut self, op: Unary, precision: Precision, to: Reg, from: Reg) {
        self.scalar((op as u32) << 15 | 0x4000 | rn(from) | rd(to), precision);
    }

    #[inline]
    pub fn float_binary(&mut self, op: Binary, precision: Precision, to: Reg, left: Reg, right: Reg) {
        self.scalar(rm(right) | (op as u32) << 12 | 0x0800 | rn(left) | rd(to), precision);
    }

    /// Converts from `precision` to the other.
    pub fn fcvt(&mut self, precision: Precision, to: Reg, from: Reg) {
        self.scalar((5 - precision as u32) << 15 | 0x4000 | rn(from) | rd(to), precision);
    }

    pub fn convert(&mut self, op: Convert, width: Width, precision: Precision, to: Reg, from: Reg) {
        self.scalar(width.sf() | (op as u32) << 16 | rn(from) | rd(to), precision);
    }

    pub fn fmov_from_vector(&mut self, width: Width, to: Reg, from: Reg) {
        self.scalar(width.sf() | 6 << 16 | rn(from) | rd(to), Precision::of(width));
    }

    pub fn fmov_to_vector(&mut self, width: Width, to: Reg, from: Reg) {
        self.scalar(width.sf() | 7 << 16 | rn(from) | rd(to), Precision::of(width));
    }

    /// If either is a NaN, it sets C and V and clears N and Z.
    #[inline]
    pub fn fcmp(&mut self, precision: Precision, left: Reg, right: Reg) {
        self.scalar(rm(right) | 0x2000 | rn(left), precision);
    }

    pub fn fcmp_zero(&mut self, precision: Precision, left: Reg) {
        self.scalar(0x2008 | rn(left), precision);
    }

    /// Compares if `cond` holds, and otherwise sets the flags to `nzcv`.
    pub fn fccmp(&mut self, precision: Precision, left: Reg, right: Reg, nzcv: u8, cond: Cond) {
        assert!(nzcv < 16);
        self.scalar(rm(right) | cond.code() << 12 | 0x0400 | rn(left) | u32::from(nzcv), precision);
    }

    pub fn fcsel(&mut self, precision: Precision, to: Reg, then: Reg, otherwise: Reg, cond: Cond) {
        self.scalar(rm(otherwise) | cond.code() << 12 | 0x0c00 | rn(then) | rd(to), precision);
    }
}

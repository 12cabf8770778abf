//! The shortest ways to put a constant in a register.

use super::Width::{W32, W64};
use super::relative::Field;
use super::{Access, Alu, Assembler, Cond, INSTRUCTION, Label, Precision, Reach, Reg, Width, ZR, immediate, rd};

/// How many of the latest literals are searched for one that can be shared.
const SHARED_LITERALS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoveWide {
    Movn = 0,
    Movz = 2,
    Movk = 3,
}

#[inline(always)]
pub(super) const fn move_wide(op: MoveWide, width: Width, to: Reg, value: u16, shift: u8) -> u32 {
    assert!(shift.is_multiple_of(16) && shift < width.bits());
    0x1280_0000 | width.sf() | (op as u32) << 29 | (shift as u32 / 16) << 21 | (value as u32) << 5 | rd(to)
}

/// A constant that follows the code.
pub(super) struct Literal {
    bits: u128,
    bytes: u8,
    label: Label,
}

const SHIFTS: [u8; 4] = [0, 16, 32, 48];

/// How many of a number's halfwords are not zero.
#[inline(always)]
fn halfwords(value: u64) -> usize {
    SHIFTS.iter().filter(|&&shift| (value >> shift) as u16 != 0).count()
}

/// A logical immediate that differs from `value` in one halfword, and that halfword's position.
fn nearly_logical(value: u64) -> Option<(u64, u8)> {
    SHIFTS.into_iter().find_map(|shift| {
        // The halfword that would complete the pattern is all zeros, all ones, or the one 32 bits away.
        let mask = 0xffff << shift;
        let candidates = [0, u64::MAX, value.rotate_left(32)].map(|filling| value & !mask | filling & mask);
        let pattern = candidates.into_iter().find(|&pattern| immediate::logical(W64, pattern).is_some())?;
        Some((pattern, shift))
    })
}

impl Assembler {
    #[inline(always)]
    pub fn move_wide(&mut self, op: MoveWide, width: Width, to: Reg, value: u16, shift: u8) {
        self.word(move_wide(op, width, to, value, shift));
    }

    /// Sets all 64 bits, and leaves the flags alone.
    #[inline]
    pub fn mov_imm(&mut self, to: Reg, value: u64) {
        match u16::try_from(value) {
            Ok(small) => self.move_wide(MoveWide::Movz, W32, to, small, 0),
            Err(_) => self.mov_large(to, value),
        }
    }

    fn mov_large(&mut self, to: Reg, value: u64) {
        let (width, inverse) = if value >> 32 == 0 { (W32, u64::from(!(value as u32))) } else { (W64, !value) };
        let is_inverted = halfwords(inverse) < halfwords(value);
        let mut left = if is_inverted { inverse } else { value };
        if halfwords(left) > 1 && self.try_alu_imm(Alu::Orr, width, to, ZR, value.cast_signed()) {
            return;
        }
        if halfwords(left) > 2
            && let Some((pattern, shift)) = nearly_logical(value)
        {
            self.alu_imm(Alu::Orr, W64, to, ZR, pattern.cast_signed(), to);
            return self.move_wide(MoveWide::Movk, W64, to, (value >> shift) as u16, shift);
        }
        let mut op = if is_inverted { MoveWide::Movn } else { MoveWide::Movz };
        loop {
            let shift = (left.trailing_zeros() & 48) as u8;
            let halfword = if op == MoveWide::Movn { inverse >> shift } else { value >> shift };
            self.move_wide(op, width, to, halfword as u16, shift);
            (op, left) = (MoveWide::Movk, left & !(0xffff << shift));
            if left == 0 {
                break;
            }
        }
    }

    /// Sets the low 4, 8 or 16 bytes of a vector register. The rest are undefined.
    pub fn vector_constant(&mut self, to: Reg, bits: u128, bytes: u8) {
        let bits = bits & u128::MAX >> (128 - 8 * bytes);
        let (low, high) = (bits as u64, (bits >> 64) as u64);
        let precision = if bytes == 4 { Precision::Single } else { Precision::Double };
        let half = if bytes == 4 { low << 32 | low } else { low };
        let is_repeated = bytes < 16 || high == low;
        let operand = match immediate::float(precision, low) {
            Some(imm8) if bytes < 16 => return self.word(0x1e20_1000 | precision.ftype() | imm8 << 13 | rd(to)),
            Some(imm8) if is_repeated => Some(immediate::Vector { op: 1, cmode: 0b1111, imm8 }),
            _ if is_repeated || high == 0 => immediate::vector(half),
            _ => None,
        };
        let Some(immediate::Vector { op, cmode, imm8 }) = operand else { return self.load_literal(to, bits, bytes) };
        let byte = (imm8 >> 5) << 16 | (imm8 & 31) << 5;
        self.word(0x0f00_0400 | u32::from(is_repeated) << 30 | op << 29 | cmode << 12 | byte | rd(to));
    }

    fn load_literal(&mut self, to: Reg, bits: u128, bytes: u8) {
        let access = Access::vector(bytes);
        if self.reach == Reach::Long {
            self.load_relative(access, to, 2 * INSTRUCTION.cast_signed());
            let over = self.skip(Cond::ALWAYS);
            self.data(bits, bytes);
            return self.land(over);
        }
        let mut latest = (0..self.literals.len()).rev().take(SHARED_LITERALS);
        let shared = latest.find(|&index| (self.literals[index].bits, self.literals[index].bytes) == (bits, bytes));
        let index = shared.unwrap_or_else(|| {
            self.literals.push(Literal { bits, bytes, label: Label::default() });
            self.literals.len() - 1
        });
        let mut label = self.literals[index].label;
        self.refer(access.load_literal() | rd(to), Field::Conditional, &mut label);
        self.literals[index].label = label;
    }

    /// The largest go first, so that one run of padding aligns them all.
    pub(super) fn emit_literals(&mut self) {
        let literals = std::mem::take(&mut self.literals);
        let Some(largest) = literals.iter().map(|literal| literal.bytes).max() else { return };
        while !self.offset().is_multiple_of(largest.into()) {
            self.udf(0);
        }
        for bytes in [16, 8, 4] {
            for literal in literals.iter().filter(|literal| literal.bytes == bytes) {
                self.bind(literal.label);
                self.data(literal.bits, bytes);
            }
        }
    }

    fn data(&mut self, bits: u128, bytes: u8) {
        self.buffer.extend_from_slice(&bits.to_le_bytes()[..bytes.into()]);
    }
}

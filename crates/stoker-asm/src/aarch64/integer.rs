//! The instructions on general-purpose registers.
//!
//! Register 31 is the zero register, unless a method says that it is the stack pointer.

use super::Width::{W32, W64};
use super::{Assembler, Cond, Reg, SP, Width, ZR, immediate, ra, rd, rm, rn};

/// An addition, a subtraction or a logical operation. Its number is its form for registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Alu {
    Add = 0x0b00_0000,
    Adds = 0x2b00_0000,
    Sub = 0x4b00_0000,
    Subs = 0x6b00_0000,
    And = 0x0a00_0000,
    Orr = 0x2a00_0000,
    Eor = 0x4a00_0000,
    Ands = 0x6a00_0000,
    Bic = 0x0a20_0000,
    Orn = 0x2a20_0000,
    Eon = 0x4a20_0000,
    Bics = 0x6a20_0000,
}

const SUBTRACTS: u32 = 1 << 30;
const OPCODE: u32 = 3 << 29;
const INVERTS: u32 = 1 << 21;

impl Alu {
    #[inline(always)]
    const fn is_arithmetic(self) -> bool {
        self as u32 & 1 << 24 != 0
    }

    /// Its form for an immediate, with no registers yet. Only the low half of the value matters to 32 bits.
    #[inline(always)]
    fn with_immediate(self, width: Width, value: i64) -> Option<u32> {
        let opcode = width.sf() | self as u32 & OPCODE;
        if self.is_arithmetic() {
            // Adding a negative number sets the flags just as subtracting its magnitude does.
            let value = signed(width, value);
            let opcode = if value < 0 { opcode ^ SUBTRACTS } else { opcode };
            return Some(0x1100_0000 | opcode | immediate::arithmetic(value.unsigned_abs())? << 10);
        }
        let value = if self as u32 & INVERTS != 0 { !value } else { value };
        Some(0x1200_0000 | opcode | immediate::logical(width, value.cast_unsigned())? << 10)
    }

    /// Whether one instruction can do it with this immediate.
    #[inline]
    pub fn takes(self, width: Width, value: i64) -> bool {
        self.with_immediate(width, value).is_some()
    }
}

#[inline(always)]
fn signed(width: Width, value: i64) -> i64 {
    if width == W32 { (value as i32).into() } else { value }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shift {
    Lsl,
    Lsr,
    Asr,
    Ror,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extend {
    Uxtb,
    Uxth,
    Uxtw,
    Uxtx,
    Sxtb,
    Sxth,
    Sxtw,
    Sxtx,
}

/// An operation on two registers that has no other form. The last four are of 64 bits only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Binary {
    Udiv = 0x1ac0_0800,
    Sdiv = 0x1ac0_0c00,
    Lsl = 0x1ac0_2000,
    Lsr = 0x1ac0_2400,
    Asr = 0x1ac0_2800,
    Ror = 0x1ac0_2c00,
    Adc = 0x1a00_0000,
    Adcs = 0x3a00_0000,
    Sbc = 0x5a00_0000,
    Sbcs = 0x7a00_0000,
    Mul = 0x1b00_7c00,
    Smull = 0x9b20_7c00,
    Umull = 0x9ba0_7c00,
    Smulh = 0x9b40_7c00,
    Umulh = 0x9bc0_7c00,
}

/// The last two are of 64 bits only.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum MultiplyAdd {
    Madd = 0x1b00_0000,
    Msub = 0x1b00_8000,
    Smaddl = 0x9b20_0000,
    Umaddl = 0x9ba0_0000,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Unary {
    Rbit = 0x5ac0_0000,
    Clz = 0x5ac0_1000,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Select {
    Csel = 0x1a80_0000,
    Csinc = 0x1a80_0400,
    Csinv = 0x5a80_0000,
    Csneg = 0x5a80_0400,
}

const SBFM: u32 = 0x1300_0000;
const BFM: u32 = 0x3300_0000;
const UBFM: u32 = 0x5300_0000;
const EXTR: u32 = 0x1380_0000;

impl Assembler {
    #[inline(always)]
    pub fn alu(&mut self, op: Alu, width: Width, to: Reg, left: Reg, right: Reg) {
        self.word(op as u32 | width.sf() | rm(right) | rn(left) | rd(to));
    }

    #[inline]
    #[expect(clippy::too_many_arguments, reason = "they are the instruction's fields")]
    pub fn alu_shifted(&mut self, op: Alu, width: Width, to: Reg, left: Reg, right: Reg, shift: Shift, amount: u8) {
        assert!(amount < width.bits() && !(op.is_arithmetic() && shift == Shift::Ror));
        let shift = (shift as u32) << 22 | u32::from(amount) << 10;
        self.word(op as u32 | width.sf() | shift | rm(right) | rn(left) | rd(to));
    }

    /// Adds or subtracts. `left` may be the stack pointer, and so may `to` if the flags are not set.
    #[inline]
    #[expect(clippy::too_many_arguments, reason = "they are the instruction's fields")]
    pub fn alu_extended(&mut self, op: Alu, width: Width, to: Reg, left: Reg, right: Reg, extend: Extend, amount: u8) {
        assert!(amount <= 4 && op.is_arithmetic());
        let extend = 1 << 21 | (extend as u32) << 13 | u32::from(amount) << 10;
        self.word(op as u32 | width.sf() | extend | rm(right) | rn(left) | rd(to));
    }

    /// Emits one instruction, or none if the operation does not [take](Alu::takes) the value.
    ///
    /// As `to`, register 31 is the stack pointer unless the flags are set. As `left`, it is so if the operation adds or subtracts.
    #[inline(always)]
    #[must_use]
    pub fn try_alu_imm(&mut self, op: Alu, width: Width, to: Reg, left: Reg, value: i64) -> bool {
        let Some(word) = op.with_immediate(width, value) else { return false };
        self.word(word | rn(left) | rd(to));
        true
    }

    /// The same for any value. `scratch` may be `to`, but not `left`.
    #[inline]
    pub fn alu_imm(&mut self, op: Alu, width: Width, to: Reg, left: Reg, value: i64, scratch: Reg) {
        if !self.try_alu_imm(op, width, to, left, value) {
            self.alu_large(op, width, to, left, signed(width, value), scratch);
        }
    }

    fn alu_large(&mut self, op: Alu, width: Width, to: Reg, left: Reg, value: i64, scratch: Reg) {
        if matches!(op, Alu::Add | Alu::Sub) && value.unsigned_abs() < 1 << 24 {
            let low = value % (1 << 12);
            self.alu_imm(op, width, to, left, value - low, scratch);
            return self.alu_imm(op, width, to, to, low, scratch);
        }
        debug_assert_ne!(scratch, left);
        self.mov_imm(scratch, if width == W32 { (value as u32).into() } else { value.cast_unsigned() });
        if op.is_arithmetic() && (left == SP || to == SP && matches!(op, Alu::Add | Alu::Sub)) {
            self.alu_extended(op, width, to, left, scratch, Extend::Uxtx, 0);
        } else {
            self.alu(op, width, to, left, scratch);
        }
    }

    #[inline(always)]
    pub fn cmp(&mut self, width: Width, left: Reg, right: Reg) {
        self.alu(Alu::Subs, width, ZR, left, right);
    }

    #[inline]
    pub fn cmp_imm(&mut self, width: Width, left: Reg, value: i64, scratch: Reg) {
        self.alu_imm(Alu::Subs, width, ZR, left, value, scratch);
    }

    #[inline(always)]
    pub fn tst(&mut self, width: Width, left: Reg, right: Reg) {
        self.alu(Alu::Ands, width, ZR, left, right);
    }

    pub fn neg(&mut self, width: Width, to: Reg, from: Reg) {
        self.alu(Alu::Sub, width, to, ZR, from);
    }

    #[inline(always)]
    pub fn mov(&mut self, width: Width, to: Reg, from: Reg) {
        self.alu(Alu::Orr, width, to, ZR, from);
    }

    /// Either register may be the stack pointer.
    #[inline]
    pub fn mov_sp(&mut self, to: Reg, from: Reg) {
        self.alu_imm(Alu::Add, W64, to, from, 0, to);
    }

    #[inline(always)]
    pub fn binary(&mut self, op: Binary, width: Width, to: Reg, left: Reg, right: Reg) {
        self.word(op as u32 | width.sf() | rm(right) | rn(left) | rd(to));
    }

    pub fn multiply_add(&mut self, op: MultiplyAdd, width: Width, to: Reg, left: Reg, right: Reg, addend: Reg) {
        self.word(op as u32 | width.sf() | rm(right) | ra(addend) | rn(left) | rd(to));
    }

    pub fn unary(&mut self, op: Unary, width: Width, to: Reg, from: Reg) {
        self.word(op as u32 | width.sf() | rn(from) | rd(to));
    }

    #[inline(always)]
    fn bitfield(&mut self, opcode: u32, width: Width, to: Reg, from: Reg, immr: u8, imms: u8) {
        assert!(immr < width.bits() && imms < width.bits());
        let field = (width as u32) << 22 | u32::from(immr) << 16 | u32::from(imms) << 10;
        self.word(opcode | width.sf() | field | rn(from) | rd(to));
    }

    #[inline]
    pub fn shift_imm(&mut self, shift: Shift, width: Width, to: Reg, from: Reg, amount: u8) {
        match shift {
            Shift::Lsl => self.ubfiz(width, to, from, amount, width.bits() - amount),
            Shift::Lsr => self.bitfield(UBFM, width, to, from, amount, width.bits() - 1),
            Shift::Asr => self.bitfield(SBFM, width, to, from, amount, width.bits() - 1),
            Shift::Ror => self.bitfield(EXTR, width, to, from, from.number() as u8, amount),
        }
    }

    pub fn extend(&mut self, extend: Extend, width: Width, to: Reg, from: Reg) {
        let bits = 8 << (extend as u8 & 3);
        match extend {
            Extend::Uxtb | Extend::Uxth => self.ubfx(W32, to, from, 0, bits),
            Extend::Sxtb | Extend::Sxth | Extend::Sxtw => self.sbfx(width, to, from, 0, bits),
            Extend::Uxtw => self.mov(W32, to, from),
            Extend::Uxtx | Extend::Sxtx => self.mov(width, to, from),
        }
    }

    #[inline]
    pub fn ubfx(&mut self, width: Width, to: Reg, from: Reg, lowest: u8, bits: u8) {
        self.bitfield(UBFM, width, to, from, lowest, lowest + bits - 1);
    }

    #[inline]
    pub fn sbfx(&mut self, width: Width, to: Reg, from: Reg, lowest: u8, bits: u8) {
        self.bitfield(SBFM, width, to, from, lowest, lowest + bits - 1);
    }

    #[inline]
    pub fn ubfiz(&mut self, width: Width, to: Reg, from: Reg, lowest: u8, bits: u8) {
        self.bitfield(UBFM, width, to, from, lowest.wrapping_neg() & (width.bits() - 1), bits - 1);
    }

    pub fn bfi(&mut self, width: Width, to: Reg, from: Reg, lowest: u8, bits: u8) {
        self.bitfield(BFM, width, to, from, lowest.wrapping_neg() & (width.bits() - 1), bits - 1);
    }

    #[inline(always)]
    pub fn select(&mut self, op: Select, width: Width, to: Reg, then: Reg, otherwise: Reg, cond: Cond) {
        self.word(op as u32 | width.sf() | rm(otherwise) | cond.code() << 12 | rn(then) | rd(to));
    }

    #[inline]
    pub fn csel(&mut self, width: Width, to: Reg, then: Reg, otherwise: Reg, cond: Cond) {
        self.select(Select::Csel, width, to, then, otherwise, cond);
    }

    #[inline]
    pub fn cset(&mut self, to: Reg, cond: Cond) {
        self.select(Select::Csinc, W32, to, ZR, ZR, !cond);
    }

    pub fn csetm(&mut self, width: Width, to: Reg, cond: Cond) {
        self.select(Select::Csinv, width, to, ZR, ZR, !cond);
    }

    /// Compares if `cond` holds, and otherwise sets the flags to `nzcv`.
    pub fn ccmp(&mut self, width: Width, left: Reg, right: Reg, nzcv: u8, cond: Cond) {
        assert!(nzcv < 16);
        self.word(0x7a40_0000 | width.sf() | rm(right) | cond.code() << 12 | rn(left) | u32::from(nzcv));
    }

    pub fn ccmp_imm(&mut self, width: Width, left: Reg, value: i8, nzcv: u8, cond: Cond) {
        assert!(nzcv < 16 && value.unsigned_abs() < 32);
        let opcode = if value < 0 { 0x3a40_0800 } else { 0x7a40_0800 };
        let magnitude = u32::from(value.unsigned_abs()) << 16;
        self.word(opcode | width.sf() | magnitude | cond.code() << 12 | rn(left) | u32::from(nzcv));
    }
}

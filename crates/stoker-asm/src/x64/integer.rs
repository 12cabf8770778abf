//! The general-purpose instructions. Destinations come first, as in Intel's syntax.

use std::hint::select_unpredictable;

use super::Width::{W32, W64};
use super::{Assembler, Cond, Mem, Operand, Piece, Reg, Width, is_byte, modrm};

const REX: u8 = 0x40;
pub(super) const OPERAND_SIZE: u8 = 0x66;

/// An arithmetic instruction, numbered as in its opcode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add = 0,
    Or = 1,
    Adc = 2,
    Sbb = 3,
    And = 4,
    Sub = 5,
    Xor = 6,
    Cmp = 7,
}

/// A rotation or a shift.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotate {
    Rol = 0,
    Ror = 1,
    Shl = 4,
    Shr = 5,
    Sar = 7,
}

/// An instruction on one operand and, but for `Neg`, on `rdx:rax`.
#[derive(Clone, Copy, Debug)]
pub enum MulDiv {
    Neg = 3,
    Mul = 4,
    Imul = 5,
    Div = 6,
    Idiv = 7,
}

#[derive(Clone, Copy, Debug)]
pub enum BitCount {
    Popcnt = 0xb8,
    Tzcnt = 0xbc,
    Lzcnt = 0xbd,
}

/// An opcode, with a REX prefix if `rex` has any bit set. Two-byte opcodes are written `0x0f__`.
#[inline(always)]
fn prefixed(rex: u8, opcode: u16) -> Piece {
    let bare = if opcode > 0xff { Piece::byte(opcode as u8).after(0x0f) } else { Piece::byte(opcode as u8) };
    let bits = select_unpredictable(rex != 0, bare.after(REX | rex).bits, bare.bits);
    Piece { bits, len: bare.len + u32::from(rex != 0) }
}

#[inline(always)]
pub(super) fn rex_for_byte(operand: impl Operand) -> u8 {
    u8::from(operand.is_rex_byte()) * REX
}

/// The immediate of an instruction whose opcode has bit 1 set if it is one byte, and that bit.
#[inline(always)]
fn short_or_long(value: i32) -> (Piece, u16) {
    let short = is_byte(value);
    (Piece::int(value, 4 - 3 * u32::from(short)), u16::from(short) << 1)
}

impl Assembler {
    /// Where an opcode takes one operand, `reg` is not a register but three more bits of the opcode.
    #[inline(always)]
    pub(super) fn legacy(&mut self, rex: u8, opcode: u16, reg: Reg, rm: impl Operand, immediate: Piece) {
        self.put(prefixed(rex | reg.high() << 2 | rm.extension(), opcode), modrm(reg, rm), immediate);
    }

    #[inline]
    pub fn mov(&mut self, width: Width, to: Reg, from: impl Operand) {
        self.legacy(width as u8, 0x8b, to, from, Piece::NONE);
    }

    /// Like every move, this keeps the flags.
    #[inline]
    pub fn mov_imm(&mut self, to: Reg, value: u64) {
        let opcode = 0xb8 | u16::from(to.low());
        if let Ok(value) = u32::try_from(value) {
            self.put(prefixed(to.high(), opcode), Piece::NONE, Piece::int(value as i32, 4));
        } else if let Ok(value) = i32::try_from(value as i64) {
            self.legacy(W64 as u8, 0xc7, Reg(0), to, Piece::int(value, 4));
        } else {
            self.put(prefixed(W64 as u8 | to.high(), opcode), Piece::NONE, Piece { bits: value, len: 8 });
        }
    }

    /// Shorter than moving zero, but changes the flags.
    pub fn zero(&mut self, reg: Reg) {
        self.alu(Alu::Xor, W32, reg, reg);
    }

    /// Reads one, two, four or eight bytes, and zeroes the rest of the register.
    #[inline(always)]
    pub fn movzx(&mut self, bytes: u8, to: Reg, from: impl Operand) {
        match bytes {
            1 => self.legacy(rex_for_byte(from), 0x0fb6, to, from, Piece::NONE),
            2 => self.legacy(0, 0x0fb7, to, from, Piece::NONE),
            _ => self.mov(if bytes == 4 { W32 } else { W64 }, to, from),
        }
    }

    /// Reads one, two or four bytes, and extends their sign to `width`.
    pub fn movsx(&mut self, width: Width, bytes: u8, to: Reg, from: impl Operand) {
        match bytes {
            1 => self.legacy(width as u8 | rex_for_byte(from), 0x0fbe, to, from, Piece::NONE),
            2 => self.legacy(width as u8, 0x0fbf, to, from, Piece::NONE),
            _ => self.legacy(W64 as u8, 0x63, to, from, Piece::NONE),
        }
    }

    #[inline]
    pub fn store(&mut self, width: Width, to: impl Operand, from: Reg) {
        self.legacy(width as u8, 0x89, from, to, Piece::NONE);
    }

    /// Writes the low one, two, four or eight bytes of a register.
    #[inline(always)]
    pub fn store_low(&mut self, bytes: u8, to: impl Operand, from: Reg) {
        if bytes == 1 {
            return self.legacy(rex_for_byte(from), 0x88, from, to, Piece::NONE);
        }
        if bytes == 2 {
            self.byte(OPERAND_SIZE);
        }
        self.store(if bytes == 8 { W64 } else { W32 }, to, from);
    }

    /// Writes one, two, four or eight bytes of a sign-extended constant.
    #[inline]
    pub fn store_imm(&mut self, bytes: u8, to: impl Operand, value: i32) {
        if bytes == 2 {
            self.byte(OPERAND_SIZE);
        }
        let width = if bytes == 8 { W64 } else { W32 };
        self.legacy(width as u8, 0xc6 | u16::from(bytes != 1), Reg(0), to, Piece::int(value, bytes.min(4).into()));
    }

    #[inline]
    pub fn lea(&mut self, width: Width, to: Reg, address: impl Operand) {
        self.legacy(width as u8, 0x8d, to, address, Piece::NONE);
    }

    #[inline]
    pub fn alu(&mut self, op: Alu, width: Width, left: Reg, right: impl Operand) {
        self.legacy(width as u8, u16::from((op as u8) << 3 | 3), left, right, Piece::NONE);
    }

    #[inline]
    pub fn alu_imm(&mut self, op: Alu, width: Width, left: impl Operand, right: i32) {
        let (immediate, short) = short_or_long(right);
        self.legacy(width as u8, 0x81 | short, Reg(op as u8), left, immediate);
    }

    pub fn add_to_memory(&mut self, width: Width, to: Mem, from: Reg) {
        self.legacy(width as u8, 0x01, from, to, Piece::NONE);
    }

    #[inline]
    pub fn test(&mut self, width: Width, left: Reg, right: impl Operand) {
        self.legacy(width as u8, 0x85, left, right, Piece::NONE);
    }

    /// Only the zero flag is meaningful afterwards, since a small mask is tested against one byte.
    pub fn test_imm(&mut self, width: Width, left: impl Operand, mask: i32) {
        match u8::try_from(mask) {
            Ok(mask) => self.legacy(rex_for_byte(left), 0xf6, Reg(0), left, Piece::byte(mask)),
            Err(_) => self.legacy(width as u8, 0xf7, Reg(0), left, Piece::int(mask, 4)),
        }
    }

    pub fn imul(&mut self, width: Width, left: Reg, right: impl Operand) {
        self.legacy(width as u8, 0x0faf, left, right, Piece::NONE);
    }

    pub fn imul_imm(&mut self, width: Width, to: Reg, left: impl Operand, right: i32) {
        let (immediate, short) = short_or_long(right);
        self.legacy(width as u8, 0x69 | short, to, left, immediate);
    }

    pub fn mul_div(&mut self, op: MulDiv, width: Width, operand: Reg) {
        self.legacy(width as u8, 0xf7, Reg(op as u8), operand, Piece::NONE);
    }

    /// `cdq` or `cqo`: fills `rdx` with the sign of `rax`.
    pub fn spread_sign(&mut self, width: Width) {
        self.put(prefixed(width as u8, 0x99), Piece::NONE, Piece::NONE);
    }

    #[inline]
    pub fn rotate_imm(&mut self, op: Rotate, width: Width, reg: Reg, count: u8) {
        self.legacy(width as u8, 0xc1, Reg(op as u8), reg, Piece::byte(count));
    }

    pub fn rotate_cl(&mut self, op: Rotate, width: Width, reg: Reg) {
        self.legacy(width as u8, 0xd3, Reg(op as u8), reg, Piece::NONE);
    }

    pub fn bit_count(&mut self, op: BitCount, width: Width, to: Reg, from: impl Operand) {
        self.byte(0xf3);
        self.legacy(width as u8, 0x0f00 | op as u16, to, from, Piece::NONE);
    }

    pub fn cmov(&mut self, cond: Cond, width: Width, to: Reg, from: impl Operand) {
        self.legacy(width as u8, 0x0f40 | u16::from(cond.code()), to, from, Piece::NONE);
    }

    /// Writes only the register's low byte.
    pub fn set(&mut self, cond: Cond, to: Reg) {
        self.legacy(rex_for_byte(to), 0x0f90 | u16::from(cond.code()), Reg(0), to, Piece::NONE);
    }

    #[inline]
    pub fn push(&mut self, reg: Reg) {
        self.put(prefixed(reg.high(), 0x50 | u16::from(reg.low())), Piece::NONE, Piece::NONE);
    }

    #[inline]
    pub fn pop(&mut self, reg: Reg) {
        self.put(prefixed(reg.high(), 0x58 | u16::from(reg.low())), Piece::NONE, Piece::NONE);
    }

    #[inline]
    pub fn leave(&mut self) {
        self.byte(0xc9);
    }
}

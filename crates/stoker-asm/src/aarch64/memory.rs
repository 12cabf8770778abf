//! Addresses, loads and stores.
//!
//! As a base, register 31 is the stack pointer. As a value or an index it is the zero register.

use super::Width::W64;
use super::relative::with_distance;
use super::{Alu, Assembler, Extend, Reg, ra, rd, rm, rn};

/// What a load or a store moves. Its number is the fields `size`, `V` and `opc` of the load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Access {
    U8 = 0x0040_0000,
    U16 = 0x4040_0000,
    W = 0x8040_0000,
    X = 0xc040_0000,
    I8ToW = 0x00c0_0000,
    I8ToX = 0x0080_0000,
    I16ToW = 0x40c0_0000,
    I16ToX = 0x4080_0000,
    I32ToX = 0x8080_0000,
    B = 0x0440_0000,
    H = 0x4440_0000,
    S = 0x8440_0000,
    D = 0xc440_0000,
    Q = 0x04c0_0000,
}

const VECTOR: u32 = 1 << 26;
const LOADS: u32 = 1 << 22;
/// It also marks a whole vector.
const EXTENDS_SIGN: u32 = 1 << 23;

impl Access {
    /// That of one, two, four or eight bytes in a general-purpose register.
    #[inline(always)]
    pub const fn unsigned(bytes: u8) -> Self {
        [Self::U8, Self::U16, Self::W, Self::X][bytes.trailing_zeros() as usize]
    }

    #[inline(always)]
    pub const fn vector(bytes: u8) -> Self {
        [Self::B, Self::H, Self::S, Self::D, Self::Q][bytes.trailing_zeros() as usize]
    }

    /// The logarithm of the size that a load or a store of one register moves.
    #[inline(always)]
    pub(super) const fn scale_of(word: u32) -> u32 {
        if word & (VECTOR | EXTENDS_SIGN) == VECTOR | EXTENDS_SIGN { 4 } else { word >> 30 }
    }

    #[inline(always)]
    const fn scale(self) -> u32 {
        Self::scale_of(self as u32)
    }

    #[inline(always)]
    pub const fn bytes(self) -> u8 {
        1 << self.scale()
    }

    #[inline(always)]
    const fn is_scaled(self, offset: i64) -> bool {
        offset & !(0xfff << self.scale()) == 0
    }

    /// Whether one instruction can add this offset to its base.
    #[inline(always)]
    pub const fn reaches(self, offset: i64) -> bool {
        self.is_scaled(offset) || is_unscaled(offset)
    }

    #[inline(always)]
    pub const fn pair_reaches(self, offset: i64) -> bool {
        offset.wrapping_add(64 << self.scale()) & !(0x7f << self.scale()) == 0
    }

    /// The load of a literal, with no register or distance yet.
    pub(super) const fn load_literal(self) -> u32 {
        match self {
            Self::W => 0x1800_0000,
            Self::X => 0x5800_0000,
            Self::I32ToX => 0x9800_0000,
            Self::S => 0x1c00_0000,
            Self::D => 0x5c00_0000,
            Self::Q => 0x9c00_0000,
            _ => panic!("a literal has at least four bytes"),
        }
    }

    pub(super) const fn of_literal_load(word: u32) -> Option<Self> {
        match word >> 24 {
            0x18 => Some(Self::W),
            0x58 => Some(Self::X),
            0x98 => Some(Self::I32ToX),
            0x1c => Some(Self::S),
            0x5c => Some(Self::D),
            0x9c => Some(Self::Q),
            _ => None,
        }
    }
}

#[inline(always)]
const fn is_unscaled(offset: i64) -> bool {
    -256 <= offset && offset < 256
}

/// An address. The first register is its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mem {
    Offset(Reg, i32),
    /// The base is changed, and then used.
    PreIndex(Reg, i32),
    /// The base is used, and then changed.
    PostIndex(Reg, i32),
    /// The index is a word or a doubleword.
    Indexed(Reg, Reg, Extend),
    /// The same, times the size of the access.
    Scaled(Reg, Reg, Extend),
}

impl Mem {
    #[inline(always)]
    pub const fn at(base: Reg, offset: i32) -> Self {
        Self::Offset(base, offset)
    }

    #[inline(always)]
    pub const fn indexed(base: Reg, index: Reg) -> Self {
        Self::Indexed(base, index, Extend::Uxtx)
    }

    /// A load or a store of one register, but for that register and the fields of the access.
    #[inline(always)]
    fn encode(self, access: Access) -> u32 {
        let unscaled = |base, offset: i32| {
            assert!(is_unscaled(offset.into()), "the offset is out of the instruction's reach");
            0x3800_0000 | (offset.cast_unsigned() & 0x1ff) << 12 | rn(base)
        };
        let indexed = |base, index, extend: Extend| {
            assert!(extend as u32 & 2 != 0, "an index has at least 32 bits");
            0x3820_0800 | rm(index) | (extend as u32) << 13 | rn(base)
        };
        match self {
            Self::Offset(base, offset) if access.is_scaled(offset.into()) => {
                0x3900_0000 | offset.cast_unsigned() >> access.scale() << 10 | rn(base)
            }
            Self::Offset(base, offset) => unscaled(base, offset),
            Self::PostIndex(base, offset) => unscaled(base, offset) | 1 << 10,
            Self::PreIndex(base, offset) => unscaled(base, offset) | 3 << 10,
            Self::Indexed(base, index, extend) => indexed(base, index, extend),
            Self::Scaled(base, index, extend) => indexed(base, index, extend) | 1 << 12,
        }
    }

    /// A store of two registers, but for those.
    #[inline(always)]
    fn encode_pair(self, access: Access) -> u32 {
        let opcode = match access {
            Access::W => 0x2800_0000,
            Access::X => 0xa800_0000,
            Access::S => 0x2c00_0000,
            Access::D => 0x6c00_0000,
            Access::Q => 0xac00_0000,
            _ => panic!("a pair is of whole registers"),
        };
        let (mode, base, offset) = match self {
            Self::PostIndex(base, offset) => (1, base, offset),
            Self::Offset(base, offset) => (2, base, offset),
            Self::PreIndex(base, offset) => (3, base, offset),
            Self::Indexed(..) | Self::Scaled(..) => panic!("a pair has no index"),
        };
        assert!(access.pair_reaches(offset.into()), "the offset is out of the instruction's reach");
        opcode | mode << 23 | ((offset >> access.scale()).cast_unsigned() & 0x7f) << 15 | rn(base)
    }
}

impl Assembler {
    #[inline(always)]
    pub fn load(&mut self, access: Access, to: Reg, from: Mem) {
        self.word(from.encode(access) | access as u32 | rd(to));
    }

    #[inline(always)]
    pub fn store(&mut self, access: Access, from: Reg, to: Mem) {
        debug_assert_ne!(access as u32 & (VECTOR | EXTENDS_SIGN), EXTENDS_SIGN, "only a load extends");
        self.word(to.encode(access) | access as u32 & !LOADS | rd(from));
    }

    #[inline]
    pub fn load_pair(&mut self, access: Access, first: Reg, second: Reg, from: Mem) {
        debug_assert_ne!(first, second, "the result would be unpredictable");
        self.word(from.encode_pair(access) | LOADS | ra(second) | rd(first));
    }

    #[inline]
    pub fn store_pair(&mut self, access: Access, first: Reg, second: Reg, to: Mem) {
        self.word(to.encode_pair(access) | ra(second) | rd(first));
    }

    /// Loads from a distance from this instruction.
    pub fn load_relative(&mut self, access: Access, to: Reg, distance: i32) {
        self.word(with_distance(access.load_literal() | rd(to), distance.into()));
    }

    /// An address for any offset. If the access does not reach it, this sets `scratch`, and leaves the flags alone.
    #[inline(always)]
    pub fn address(&mut self, access: Access, base: Reg, offset: i64, scratch: Reg) -> Mem {
        if access.reaches(offset) {
            Mem::at(base, offset as i32)
        } else {
            self.far_address(access, base, offset, scratch)
        }
    }

    fn far_address(&mut self, access: Access, base: Reg, offset: i64, scratch: Reg) -> Mem {
        if self.try_alu_imm(Alu::Add, W64, scratch, base, offset) {
            return Mem::at(scratch, 0);
        }
        let low = offset & 0xfff;
        if access.reaches(low) && self.try_alu_imm(Alu::Add, W64, scratch, base, offset - low) {
            return Mem::at(scratch, low as i32);
        }
        debug_assert_ne!(scratch, base);
        self.mov_imm(scratch, offset.cast_unsigned());
        Mem::indexed(base, scratch)
    }
}

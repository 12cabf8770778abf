//! Registers and addresses, and how each is encoded as an instruction's `r/m` operand.

use super::Piece;

/// A register: 0 to 15 are the general-purpose ones, and 16 to 31 the vector ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const RAX: Reg = Reg(0);
pub const RCX: Reg = Reg(1);
pub const RDX: Reg = Reg(2);
pub const RBX: Reg = Reg(3);
pub const RSP: Reg = Reg(4);
pub const RBP: Reg = Reg(5);
pub const RSI: Reg = Reg(6);
pub const RDI: Reg = Reg(7);
pub const R8: Reg = Reg(8);
pub const R9: Reg = Reg(9);
pub const R10: Reg = Reg(10);
pub const R11: Reg = Reg(11);
pub const R12: Reg = Reg(12);
pub const R13: Reg = Reg(13);
pub const R14: Reg = Reg(14);
pub const R15: Reg = Reg(15);

pub const fn xmm(number: u8) -> Reg {
    Reg(16 + number)
}

impl Reg {
    pub const COUNT: usize = 32;

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    #[inline(always)]
    pub const fn is_gpr(self) -> bool {
        self.0 < 16
    }

    /// The three bits of its number that go in an opcode, ModRM or SIB byte.
    #[inline(always)]
    pub(super) const fn low(self) -> u8 {
        self.0 & 7
    }

    /// The bit that goes in a prefix.
    #[inline(always)]
    pub(super) const fn high(self) -> u8 {
        self.0 >> 3 & 1
    }
}

/// The size of an integer operation. Its number is the REX prefix that asks for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Width {
    W32 = 0,
    W64 = 0x48,
}

impl Width {
    pub const fn bits(self) -> u8 {
        match self {
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }
}

/// Something that an instruction's ModRM byte can name.
pub trait Operand: Copy {
    /// The X and B bits that it needs in a REX prefix.
    fn extension(self) -> u8;

    /// The ModRM byte with an empty `reg` field, and any SIB byte and displacement.
    fn encode(self) -> Piece;

    /// Whether its low byte can be named only if there is a REX prefix.
    fn is_rex_byte(self) -> bool {
        false
    }
}

impl Operand for Reg {
    #[inline(always)]
    fn extension(self) -> u8 {
        self.high()
    }

    #[inline(always)]
    fn encode(self) -> Piece {
        Piece::byte(0xc0 | self.low())
    }

    #[inline(always)]
    fn is_rex_byte(self) -> bool {
        self.0 >= RSP.0
    }
}

#[inline(always)]
pub(super) fn is_byte(value: i32) -> bool {
    value as i8 as i32 == value
}

/// The address `base + (index << shift) + disp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mem {
    pub base: Reg,
    /// `rsp` stands for none, as it does in a SIB byte.
    index: Reg,
    shift: u8,
    disp: i32,
}

impl Mem {
    #[inline(always)]
    pub const fn at(base: Reg, disp: i32) -> Self {
        Self { base, index: RSP, shift: 0, disp }
    }

    #[inline(always)]
    pub const fn indexed(base: Reg, index: Reg, shift: u8, disp: i32) -> Self {
        Self { base, index, shift, disp }
    }

    #[inline(always)]
    pub const fn plus(self, bytes: i32) -> Self {
        Self { disp: self.disp + bytes, ..self }
    }
}

impl Operand for Mem {
    #[inline(always)]
    fn extension(self) -> u8 {
        self.index.high() << 1 | self.base.high()
    }

    #[inline(always)]
    fn encode(self) -> Piece {
        // Arithmetic, not branches: the size of a displacement is as good as random.
        let present = u32::from((self.disp != 0) | (self.base.low() == RBP.low()));
        let long = u32::from(!is_byte(self.disp));
        let mode = ((present + long) << 6) as u8;
        let disp = Piece::int(self.disp, present + 3 * long);
        if self.index == RSP && self.base.low() != RSP.low() {
            disp.after(mode | self.base.low())
        } else {
            disp.after(self.shift << 6 | self.index.low() << 3 | self.base.low()).after(mode | RSP.low())
        }
    }
}

/// The address `rbp + .0`. It is the commonest kind, and quicker to encode than a [`Mem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub i32);

impl Operand for Slot {
    #[inline(always)]
    fn extension(self) -> u8 {
        0
    }

    #[inline(always)]
    fn encode(self) -> Piece {
        Mem::at(RBP, self.0).encode()
    }
}

/// An address relative to the end of the instruction, to be filled in later.
#[derive(Clone, Copy, Debug)]
pub struct Rip;

impl Operand for Rip {
    #[inline(always)]
    fn extension(self) -> u8 {
        0
    }

    #[inline(always)]
    fn encode(self) -> Piece {
        Piece::int(0, 4).after(RBP.low())
    }
}

/// A register or a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    Reg(Reg),
    Slot(Slot),
}

impl Operand for Rm {
    #[inline(always)]
    fn extension(self) -> u8 {
        match self {
            Self::Reg(reg) => reg.extension(),
            Self::Slot(slot) => slot.extension(),
        }
    }

    #[inline(always)]
    fn encode(self) -> Piece {
        match self {
            Self::Reg(reg) => reg.encode(),
            Self::Slot(slot) => slot.encode(),
        }
    }

    #[inline(always)]
    fn is_rex_byte(self) -> bool {
        matches!(self, Self::Reg(reg) if reg.is_rex_byte())
    }
}

/// The ModRM byte, and what follows it, for both of its operands.
#[inline(always)]
pub(super) fn modrm(reg: Reg, rm: impl Operand) -> Piece {
    let piece = rm.encode();
    Piece { bits: piece.bits | u64::from(reg.low() << 3), ..piece }
}

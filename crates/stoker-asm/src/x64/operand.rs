//! Addresses, and how each address or register is encoded as an instruction's `r/m` operand.

use super::{Piece, RBP, RSP, Reg};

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

//! Conditions, labels and the instructions that transfer control.

use std::hint::select_unpredictable;
use std::ops::Not;

use super::{Assembler, Operand, PATCHABLE_WORD, Piece, Reg, is_byte};

pub(super) const JMP_NEAR: u8 = 0xe9;
const CALL_NEAR: u8 = 0xe8;
/// The prefix for the code segment.
const CS: u8 = 0x2e;

/// A condition on the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cond(u8);

impl Cond {
    pub const OVERFLOW: Self = Self(0x0);
    pub const BELOW: Self = Self(0x2);
    pub const ABOVE_OR_EQUAL: Self = Self(0x3);
    pub const EQUAL: Self = Self(0x4);
    pub const NOT_EQUAL: Self = Self(0x5);
    pub const BELOW_OR_EQUAL: Self = Self(0x6);
    pub const ABOVE: Self = Self(0x7);
    pub const SIGN: Self = Self(0x8);
    pub const PARITY: Self = Self(0xa);
    pub const LESS: Self = Self(0xc);
    pub const GREATER_OR_EQUAL: Self = Self(0xd);
    pub const LESS_OR_EQUAL: Self = Self(0xe);
    pub const GREATER: Self = Self(0xf);
    /// For jumps only.
    pub const ALWAYS: Self = Self(0x10);

    #[inline(always)]
    pub(super) const fn code(self) -> u8 {
        self.0
    }

    /// That of a conditional jump, short or near, from its bytes.
    pub fn of_jump(instruction: &[u8]) -> Self {
        let opcode = if instruction[0] == 0x0f { instruction[1] } else { instruction[0] };
        Self(opcode & 0xf)
    }

    /// The condition that means the same after a comparison's operands have changed places.
    pub const fn swapped(self) -> Self {
        match self {
            Self::EQUAL | Self::NOT_EQUAL => self,
            Self(code) if code < Self::LESS.0 => Self(code ^ 5),
            Self(code) => Self(code ^ 3),
        }
    }

    #[inline(always)]
    fn near_opcode(self) -> Piece {
        if self == Self::ALWAYS { Piece::byte(JMP_NEAR) } else { Piece::byte(0x80 | self.0).after(0x0f) }
    }

    #[inline(always)]
    fn short_opcode(self) -> Piece {
        Piece::byte(if self == Self::ALWAYS { 0xeb } else { 0x70 | self.0 })
    }
}

impl Not for Cond {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0 ^ 1)
    }
}

/// How far a jump reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JumpSize {
    /// From 128 bytes before its end to 127 after.
    Short,
    Near,
}

impl JumpSize {
    /// The length of such a jump.
    #[inline(always)]
    pub fn len(self, cond: Cond) -> u32 {
        match self {
            Self::Short => 2,
            Self::Near => cond.near_opcode().len + 4,
        }
    }

    /// The least that will do for a jump at one offset to another.
    #[inline(always)]
    pub fn between(at: u32, target: u32) -> Self {
        let distance = target.wrapping_sub(at + Self::Short.len(Cond::ALWAYS));
        if is_byte(distance.cast_signed()) { Self::Short } else { Self::Near }
    }
}

/// A place in the code that has not been reached yet.
///
/// The 32-bit fields that refer to it form a list. This is where the last one ends, and each holds the
/// same for the one before.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label(u32);

impl Label {
    #[inline(always)]
    pub fn is_used(self) -> bool {
        self.0 != 0
    }
}

/// A two-byte jump over a few instructions.
#[must_use]
pub struct Skip(u32);

impl Assembler {
    #[inline]
    pub fn jump(&mut self, cond: Cond, label: &mut Label) {
        self.put(cond.near_opcode(), Piece::NONE, Piece::int(label.0 as i32, 4));
        label.0 = self.len;
    }

    /// Makes the last four bytes the distance from their end to `label`.
    pub fn refer(&mut self, label: &mut Label) {
        self.patch(self.len, label.0.to_le_bytes());
        label.0 = self.len;
    }

    /// Makes the last four bytes the distance from their end to an earlier offset.
    pub fn refer_back(&mut self, target: u32) {
        self.patch(self.len, target.wrapping_sub(self.len).to_le_bytes());
    }

    /// Puts a label here.
    #[inline]
    pub fn bind(&mut self, mut label: Label) {
        while label.is_used() {
            label.0 = u32::from_le_bytes(self.patch(label.0, (self.len - label.0).to_le_bytes()));
        }
    }

    pub fn jump_back(&mut self, cond: Cond, target: u32) {
        self.jump_to(cond, target, JumpSize::between(self.len, target));
    }

    /// Jumps to a known offset, which must be within reach.
    #[inline(always)]
    pub fn jump_to(&mut self, cond: Cond, target: u32, size: JumpSize) {
        let distance = target.wrapping_sub(self.len + size.len(cond)).cast_signed();
        match size {
            JumpSize::Short => self.put(cond.short_opcode(), Piece::NONE, Piece::int(distance, 1)),
            JumpSize::Near => self.put(cond.near_opcode(), Piece::NONE, Piece::int(distance, 4)),
        }
    }

    /// Jumps to where the result is [`land`](Self::land)ed, which must be within 127 bytes.
    pub fn skip(&mut self, cond: Cond) -> Skip {
        self.put(cond.short_opcode(), Piece::NONE, Piece::byte(0));
        Skip(self.len)
    }

    pub fn land(&mut self, skip: Skip) {
        let distance = i8::try_from(self.len - skip.0).expect("only short sequences are skipped");
        self.patch(skip.0, distance.to_le_bytes());
    }

    #[inline]
    pub fn call(&mut self, target: impl Operand) {
        self.legacy(0, 0xff, Reg(2), target, Piece::NONE);
    }

    /// A call whose field is filled in later, and can be changed while it runs. Prefixes that do nothing move it into one word.
    #[inline]
    pub fn call_patchable(&mut self) {
        let within_word = (self.len + 1) % PATCHABLE_WORD as u32;
        let padding = select_unpredictable(within_word > 4, PATCHABLE_WORD as u32 - within_word, 0);
        let prefixes = Piece { bits: u64::from_le_bytes([CS; 8]), len: padding };
        self.put(prefixes, Piece::byte(CALL_NEAR), Piece::int(0, 4));
    }

    pub fn jump_indirect(&mut self, target: impl Operand) {
        self.legacy(0, 0xff, Reg(4), target, Piece::NONE);
    }

    #[inline]
    pub fn ret(&mut self) {
        self.byte(0xc3);
    }

    #[inline]
    pub fn ud2(&mut self) {
        self.put(Piece::byte(0x0b).after(0x0f), Piece::NONE, Piece::NONE);
    }
}

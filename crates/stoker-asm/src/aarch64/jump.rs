//! Conditions, labels and the instructions that transfer control.

use std::ops::Not;

use super::fixed::{self, ADR, ADRP, B, BL};
use super::relative::{Field, with_distance, with_fine_distance};
use super::{Assembler, INSTRUCTION, Reg, Width, rd};

/// A condition on the flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cond(u8);

impl Cond {
    pub const EQ: Self = Self(0);
    pub const NE: Self = Self(1);
    pub const HS: Self = Self(2);
    pub const LO: Self = Self(3);
    pub const MI: Self = Self(4);
    pub const PL: Self = Self(5);
    pub const VS: Self = Self(6);
    pub const VC: Self = Self(7);
    pub const HI: Self = Self(8);
    pub const LS: Self = Self(9);
    pub const GE: Self = Self(10);
    pub const LT: Self = Self(11);
    pub const GT: Self = Self(12);
    pub const LE: Self = Self(13);
    /// It has no opposite.
    pub const ALWAYS: Self = Self(14);

    #[inline(always)]
    pub(super) const fn code(self) -> u32 {
        self.0 as u32
    }

    /// The condition that means the same after the operands of a comparison of integers have changed places.
    pub const fn swapped(self) -> Self {
        match self {
            Self::HS | Self::LO | Self::HI | Self::LS => Self(self.0 ^ 11),
            Self::GE | Self::LT | Self::GT | Self::LE => Self(self.0 ^ 7),
            _ => self,
        }
    }
}

impl Not for Cond {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        debug_assert_ne!(self, Self::ALWAYS);
        Self(self.0 ^ 1)
    }
}

/// What a branch depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Test {
    Flags(Cond),
    Zero(Width, Reg),
    NonZero(Width, Reg),
    BitClear(Reg, u8),
    BitSet(Reg, u8),
}

impl Test {
    /// The branch, with no distance yet, and its field.
    #[inline(always)]
    fn branch(self) -> (u32, Field) {
        let bit = |bit: u8| u32::from(bit >> 5) << 31 | u32::from(bit & 31) << 19;
        match self {
            Self::Flags(Cond::ALWAYS) => (B, Field::Unconditional),
            Self::Flags(cond) => (0x5400_0000 | cond.code(), Field::Conditional),
            Self::Zero(width, reg) => (0x3400_0000 | width.sf() | rd(reg), Field::Conditional),
            Self::NonZero(width, reg) => (0x3500_0000 | width.sf() | rd(reg), Field::Conditional),
            Self::BitClear(reg, number) => (0x3600_0000 | bit(number) | rd(reg), Field::Bit),
            Self::BitSet(reg, number) => (0x3700_0000 | bit(number) | rd(reg), Field::Bit),
        }
    }
}

impl From<Cond> for Test {
    #[inline(always)]
    fn from(cond: Cond) -> Self {
        Self::Flags(cond)
    }
}

impl Not for Test {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        match self {
            Self::Flags(cond) => Self::Flags(!cond),
            Self::Zero(width, reg) => Self::NonZero(width, reg),
            Self::NonZero(width, reg) => Self::Zero(width, reg),
            Self::BitClear(reg, bit) => Self::BitSet(reg, bit),
            Self::BitSet(reg, bit) => Self::BitClear(reg, bit),
        }
    }
}

/// A place in the code that has not been reached yet.
///
/// The instructions that refer to it form a list. This is where the last one ends. Each leads to the one before, and
/// the first to itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Label(u32);

impl Label {
    #[inline(always)]
    pub fn is_used(self) -> bool {
        self.0 != 0
    }
}

/// One instruction that refers to a place a little further on.
#[must_use]
pub struct Skip(u32);

impl Assembler {
    #[inline(always)]
    pub fn jump(&mut self, test: impl Into<Test>, label: &mut Label) {
        let test = test.into();
        let (word, field) = test.branch();
        if field.remedy().is_some_and(|remedy| self.reach >= remedy) {
            self.skip_one(!test);
            self.refer(B, Field::Unconditional, label);
        } else {
            self.refer(word, field, label);
        }
    }

    #[cold]
    fn skip_one(&mut self, test: Test) {
        self.word(with_distance(test.branch().0, (2 * INSTRUCTION).into()));
    }

    /// Appends an instruction that will lead to a label.
    #[inline(always)]
    pub(super) fn refer(&mut self, word: u32, field: Field, label: &mut Label) {
        let at = self.offset();
        let previous = if label.is_used() { label.0 - INSTRUCTION } else { at };
        let word = self.aim(word, field, at, previous);
        self.word(word);
        label.0 = self.offset();
    }

    /// An instruction that leads from one offset to another. If it cannot, it leads to itself and the code is void.
    #[inline(always)]
    fn aim(&mut self, word: u32, field: Field, at: u32, target: u32) -> u32 {
        let distance = i64::from(target) - i64::from(at);
        if field.holds(distance) {
            return field.write(word, distance);
        }
        self.overflowed = self.overflowed.max(Some(field));
        field.write(word, 0)
    }

    /// Puts a label here.
    #[inline]
    pub fn bind(&mut self, mut label: Label) {
        while label.is_used() {
            let at = label.0 - INSTRUCTION;
            let word = self.word_at(at);
            let field = Field::of(word);
            let bound = self.aim(word, field, at, self.offset());
            self.patch(at, bound);
            label.0 = match field.read(word) {
                0 => 0,
                link => label.0.wrapping_add_signed(link),
            };
        }
    }

    /// Jumps to a known offset, with two instructions if one does not reach it.
    #[inline]
    pub fn jump_back(&mut self, test: impl Into<Test>, target: u32) {
        let test = test.into();
        let (mut word, mut field) = test.branch();
        if field != Field::Unconditional && !field.holds(i64::from(target) - i64::from(self.offset())) {
            self.skip_one(!test);
            (word, field) = (B, Field::Unconditional);
        }
        let word = self.aim(word, field, self.offset(), target);
        self.word(word);
    }

    /// Overwrites a word with a jump.
    pub fn jump_at(&mut self, at: u32, target: u32) {
        let word = self.aim(B, Field::Unconditional, at, target);
        self.patch(at, word);
    }

    /// Jumps to where the result is [`land`](Self::land)ed, which must be within the reach of one instruction.
    #[inline]
    pub fn skip(&mut self, test: impl Into<Test>) -> Skip {
        let skip = Skip(self.offset());
        self.word(test.into().branch().0);
        skip
    }

    /// Takes the address at which the result is [`land`](Self::land)ed.
    pub fn adr_ahead(&mut self, to: Reg) -> Skip {
        let skip = Skip(self.offset());
        self.adr(to, 0);
        skip
    }

    #[inline]
    pub fn land(&mut self, Skip(at): Skip) {
        self.patch(at, with_distance(self.word_at(at), (self.offset() - at).into()));
    }

    pub fn adr(&mut self, to: Reg, distance: i32) {
        self.word(with_fine_distance(ADR | rd(to), distance.into()));
    }

    /// Its pages are of 4 KiB, whatever the kernel's are.
    #[inline]
    pub fn adrp(&mut self, to: Reg, pages: i32) {
        self.word(with_fine_distance(ADRP | rd(to), pages.into()));
    }

    #[inline]
    pub fn bl(&mut self, distance: i32) {
        self.word(with_distance(BL, distance.into()));
    }

    #[inline]
    pub fn br(&mut self, target: Reg) {
        self.word(fixed::br(target));
    }

    #[inline]
    pub fn blr(&mut self, target: Reg) {
        self.word(fixed::blr(target));
    }

    #[inline]
    pub fn ret(&mut self) {
        self.word(fixed::RET);
    }
}

//! The fields that hold a distance from their own instruction, and how far each reaches.
//!
//! A forward reference is written before its distance is known. Nearly every function is short enough for any field, so
//! the assembler assumes as much as its [`Reach`] says, and notes a distance that then does not fit. Its caller
//! starts again with a longer reach. So nothing is checked between instructions, and no veneer splits a sequence.

/// How far a reference to a label may be from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// 32 KiB. Each reference is one instruction.
    Short,
    /// 1 MiB. A test of a bit skips an unconditional branch.
    Medium,
    /// 128 MiB. So does any other test, and each literal is put beside its load.
    Long,
}

/// A signed count of instructions. Its number is its width in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    /// That of `tbz` and `tbnz`.
    Bit = 14,
    /// That of `b.cond`, `cbz`, `cbnz` and the load of a literal. `adr` has it too, with two more bits for the byte.
    Conditional = 19,
    /// That of `b` and `bl`.
    Unconditional = 26,
}

impl Field {
    /// The field of an instruction that is known to have one.
    #[inline(always)]
    pub const fn of(word: u32) -> Self {
        if word & 0x7c00_0000 == 0x1400_0000 {
            Self::Unconditional
        } else if word & 0x7e00_0000 == 0x3600_0000 {
            Self::Bit
        } else {
            Self::Conditional
        }
    }

    /// The least reach in which no label depends on it.
    #[inline(always)]
    pub const fn remedy(self) -> Option<Reach> {
        match self {
            Self::Bit => Some(Reach::Medium),
            Self::Conditional => Some(Reach::Long),
            Self::Unconditional => None,
        }
    }

    #[inline(always)]
    const fn position(self) -> u32 {
        if matches!(self, Self::Unconditional) { 0 } else { 5 }
    }

    /// Whether it can hold a distance in bytes.
    #[inline(always)]
    pub const fn holds(self, distance: i64) -> bool {
        let limit = 2 << self as u32;
        -limit <= distance && distance < limit
    }

    /// An instruction with another distance, which the field [holds](Self::holds).
    #[inline(always)]
    pub const fn write(self, word: u32, distance: i64) -> u32 {
        let mask = ((1 << self as u32) - 1) << self.position();
        word & !mask | ((distance >> 2) as u32) << self.position() & mask
    }

    #[inline(always)]
    pub const fn read(self, word: u32) -> i32 {
        let above = 32 - self as u32;
        ((word << (above - self.position())).cast_signed() >> above) * 4
    }
}

/// An instruction with a distance that the caller knows to be within its reach.
#[inline(always)]
pub(super) const fn with_distance(word: u32, distance: i64) -> u32 {
    let field = Field::of(word);
    assert!(field.holds(distance) && distance % 4 == 0, "the target is out of the instruction's reach");
    field.write(word, distance)
}

/// `adr` with a distance in bytes, or `adrp` with one in pages.
#[inline(always)]
pub(super) const fn with_fine_distance(word: u32, distance: i64) -> u32 {
    with_distance(word, distance & !3) & !(3 << 29) | (distance as u32 & 3) << 29
}

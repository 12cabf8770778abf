//! Sets of registers.

use std::ops::{BitAnd, BitOr, Not, Shl, Shr, Sub};

use stoker_module::Repr;

use super::isa::{Isa, Register};

type BitsOf<I> = <<I as Isa>::Reg as Register>::Bits;

/// A set of registers. It iterates from the lowest.
#[derive(Clone, Copy, Default)]
pub struct RegSet<I: Isa>(BitsOf<I>);

impl<I: Isa> RegSet<I> {
    pub const EMPTY: Self = Self(Bits::ZERO);

    /// The registers whose [indices](Register::index) are those of the bits.
    #[inline(always)]
    pub const fn from_bits(bits: BitsOf<I>) -> Self {
        Self(bits)
    }

    /// The registers that a value of this type may be given.
    #[inline(always)]
    pub const fn class(repr: Repr) -> Self {
        if repr.is_int() { I::GPRS } else { I::VECTORS }
    }

    /// All that come after a register.
    #[inline(always)]
    pub fn above(reg: I::Reg) -> Self {
        Self(!BitsOf::<I>::ONE << reg.index())
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == Bits::ZERO
    }

    #[inline(always)]
    pub fn contains(self, reg: I::Reg) -> bool {
        self.0 >> reg.index() & Bits::ONE != Bits::ZERO
    }

    #[inline(always)]
    pub fn with(self, reg: I::Reg) -> Self {
        Self(self.0 | BitsOf::<I>::ONE << reg.index())
    }

    #[inline(always)]
    pub fn without(self, reg: I::Reg) -> Self {
        self.without_if(true, reg)
    }

    /// This has no branch to mispredict.
    #[inline(always)]
    pub fn without_if(self, condition: bool, reg: I::Reg) -> Self {
        Self(self.0 & !(BitsOf::<I>::from(condition) << reg.index()))
    }
}

impl<I: Isa> Iterator for RegSet<I> {
    type Item = I::Reg;

    #[inline(always)]
    fn next(&mut self) -> Option<I::Reg> {
        let lowest = (!self.is_empty()).then(|| I::Reg::from_index(self.0.lowest()))?;
        self.0 = self.0 & (self.0 - Bits::ONE);
        Some(lowest)
    }
}

impl<I: Isa> BitAnd for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<I: Isa> BitOr for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl<I: Isa> Sub for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The unsigned integer that a set is kept in.
pub trait Bits:
    Copy
    + Default
    + Eq
    + From<bool>
    + Not<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + Sub<Output = Self>
    + Shl<usize, Output = Self>
    + Shr<usize, Output = Self>
{
    const ZERO: Self;
    const ONE: Self;

    /// The number of the lowest bit that is set.
    fn lowest(self) -> u8;
}

impl Bits for u32 {
    const ZERO: Self = 0;
    const ONE: Self = 1;

    #[inline(always)]
    fn lowest(self) -> u8 {
        self.trailing_zeros() as u8
    }
}

impl Bits for u64 {
    const ZERO: Self = 0;
    const ONE: Self = 1;

    #[inline(always)]
    fn lowest(self) -> u8 {
        self.trailing_zeros() as u8
    }
}

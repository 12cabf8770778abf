//! Sets of registers.

use std::marker::PhantomData;
use std::ops::{BitAnd, BitOr, Sub};

use stoker_module::Repr;

use super::isa::{Isa, Register};

/// A set of registers. It iterates from the lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegSet<I>(u64, PhantomData<I>);

impl<I: Isa> RegSet<I> {
    pub const EMPTY: Self = Self::from_bits(0);

    /// The registers whose [indices](Register::index) are those of the bits.
    #[inline(always)]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits, PhantomData)
    }

    /// The registers that a value of this type may be given.
    #[inline(always)]
    pub const fn class(repr: Repr) -> Self {
        if repr.is_int() { I::GPRS } else { I::VECTORS }
    }

    /// All that come after a register.
    #[inline(always)]
    pub fn above(reg: I::Reg) -> Self {
        Self::from_bits(!1 << reg.index())
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn contains(self, reg: I::Reg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    #[inline(always)]
    pub fn with(self, reg: I::Reg) -> Self {
        Self::from_bits(self.0 | 1 << reg.index())
    }

    #[inline(always)]
    pub fn without(self, reg: I::Reg) -> Self {
        self.without_if(true, reg)
    }

    /// This has no branch to mispredict.
    #[inline(always)]
    pub fn without_if(self, condition: bool, reg: I::Reg) -> Self {
        Self::from_bits(self.0 & !(u64::from(condition) << reg.index()))
    }
}

impl<I: Isa> Iterator for RegSet<I> {
    type Item = I::Reg;

    #[inline(always)]
    fn next(&mut self) -> Option<I::Reg> {
        let lowest = (!self.is_empty()).then(|| I::Reg::from_index(self.0.trailing_zeros() as u8))?;
        self.0 &= self.0 - 1;
        Some(lowest)
    }
}

impl<I: Isa> BitAnd for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self::from_bits(self.0 & other.0)
    }
}

impl<I: Isa> BitOr for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self::from_bits(self.0 | other.0)
    }
}

impl<I: Isa> Sub for RegSet<I> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self::from_bits(self.0 & !other.0)
    }
}

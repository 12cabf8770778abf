//! The types of the topmost operands, in one word.

use wasmparser::{self as wp, VisitOperator, VisitSimdOperator};

use super::Validator;
use crate::{Repr, Result};

/// A type that has no subtypes, so that to check it is to compare it. Or else [`Number::NONE`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Number(u8);

impl Number {
    const ALL: [Repr; 5] = [Repr::I32, Repr::I64, Repr::F32, Repr::F64, Repr::V128];
    /// It can be neither pushed nor popped.
    pub const NONE: Self = Self::of(Repr::Ref);
    pub const I32: Self = Self::of(Repr::I32);

    #[inline(always)]
    pub const fn of(repr: Repr) -> Self {
        Self(repr as u8 + 1)
    }
}

/// Some [`Number`]s, with the topmost in the lowest bits and zeros below the deepest.
#[derive(Clone, Copy, Default)]
pub(super) struct Top(u64);

const BITS: u32 = 4;
const MASK: u64 = (1 << BITS) - 1;

impl Top {
    pub const CAPACITY: u32 = u64::BITS / BITS;

    pub fn len(self) -> usize {
        (Self::CAPACITY - self.0.leading_zeros() / BITS) as usize
    }

    /// The one with `depth` others above it.
    pub fn get(self, depth: usize) -> Repr {
        Number::ALL[(self.0 >> (BITS as usize * depth) & MASK) as usize - 1]
    }

    #[inline(always)]
    pub fn push(self, number: Number) -> Option<Self> {
        (number != Number::NONE && self.0 >> (u64::BITS - BITS) == 0)
            .then_some(Self(self.0 << BITS | u64::from(number.0)))
    }

    #[inline(always)]
    pub fn pop(self, number: Number) -> Option<Self> {
        (self.0 & MASK == u64::from(number.0)).then_some(Self(self.0 >> BITS))
    }

    /// Pops whichever is on top.
    #[inline(always)]
    pub fn pop_any(self) -> Option<(Self, Number)> {
        (self.0 != 0).then_some((Self(self.0 >> BITS), Number((self.0 & MASK) as u8)))
    }

    /// Moves them all to the validator's stack.
    #[inline(always)]
    pub fn hand_over(&mut self, validator: &mut Validator<'_>, offset: u64) -> Result<()> {
        if self.0 == 0 { Ok(()) } else { std::mem::take(self).push_constants(validator, offset) }
    }

    #[inline(never)]
    fn push_constants(self, validator: &mut Validator<'_>, offset: u64) -> Result<()> {
        for depth in (0..self.len()).rev() {
            match self.get(depth) {
                Repr::I32 => validator.visitor(offset).visit_i32_const(0),
                Repr::I64 => validator.visitor(offset).visit_i64_const(0),
                Repr::F32 => validator.visitor(offset).visit_f32_const(0.0.into()),
                Repr::F64 => validator.visitor(offset).visit_f64_const(0.0.into()),
                Repr::V128 => validator.simd_visitor(offset).visit_v128_const(wp::V128::from(0_u128)),
                Repr::Ref => unreachable!("a reference is never pushed"),
            }?;
        }
        Ok(())
    }
}

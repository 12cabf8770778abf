//! An entry of the operand stack.

use std::marker::PhantomData;

use stoker_module::Repr;

use super::isa::{Isa, Register};

/// A place in the frame, by its offset from the frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub i32);

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location<I: Isa> {
    /// Nowhere yet: it is whatever this local holds.
    Local(u16),
    /// In a register of its own.
    Reg(I::Reg),
    /// Nowhere yet: it is this integer, sign-extended.
    Const(i32),
    /// In the slot for its height on the stack.
    Slot(Slot),
}

/// An operand's type and [`Location`].
///
/// They are packed by hand. An entry is mostly popped just after it is pushed, and a processor forwards
/// one store to one load at once, but stalls on a load that spans the stores of several fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value<I>(u64, PhantomData<I>);

impl<I: Isa> Value<I> {
    #[inline(always)]
    pub fn new(repr: Repr, location: Location<I>) -> Self {
        let (tag, payload) = match location {
            Location::Local(local) => (0, local.into()),
            Location::Reg(reg) => (1, reg.index() as u32),
            Location::Const(value) => (2, value as u32),
            Location::Slot(slot) => (3, slot.0 as u32),
        };
        Self(u64::from(payload) << 32 | (repr as u64) << 8 | tag, PhantomData)
    }

    #[inline(always)]
    pub fn location(self) -> Location<I> {
        let payload = (self.0 >> 32) as u32;
        match self.0 as u8 {
            0 => Location::Local(payload as u16),
            1 => Location::Reg(I::Reg::from_index(payload as u8)),
            2 => Location::Const(payload as i32),
            _ => Location::Slot(Slot(payload as i32)),
        }
    }

    #[inline(always)]
    pub fn repr(self) -> Repr {
        match (self.0 >> 8) as u8 {
            0 => Repr::I32,
            1 => Repr::I64,
            2 => Repr::F32,
            3 => Repr::F64,
            4 => Repr::V128,
            _ => Repr::Ref,
        }
    }

    #[inline(always)]
    pub fn constant(self) -> Option<i32> {
        if let Location::Const(value) = self.location() { Some(value) } else { None }
    }

    /// Whether it has a register of its own, which an instruction may overwrite.
    #[inline(always)]
    pub fn is_temporary(self) -> bool {
        matches!(self.location(), Location::Reg(_))
    }
}

/// What an instruction can read an operand from, as things stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source<I: Isa> {
    Reg(I::Reg),
    Const(i32),
    Slot(Slot),
}

//! What is known of the open blocks, and of the branches to them.
//!
//! Every operand is put in its slot when a block begins, so the paths that meet at its label can differ only
//! in the values that they carry there, and in what they have cached. A single result arrives in the register
//! that a function would return it in. Several results, and a loop's parameters, arrive in their slots.

use stoker_module::{Repr, ValType};

use super::isa::{Isa, Label, Register};
use super::registers::Cache;

/// The jumps to one place ahead.
#[derive(Clone, Copy, Default)]
pub struct Arrivals<I: Isa> {
    pub label: I::Label,
    /// What is cached on every one of them.
    pub cache: Cache<I>,
}

impl<I: Isa> Arrivals<I> {
    /// Notes one more, from a point with this cache, and returns the label for it to jump to.
    #[inline(always)]
    pub fn add(&mut self, cache: &Cache<I>) -> &mut I::Label {
        if self.label.is_used() {
            self.cache.meet(cache);
        } else {
            self.cache = *cache;
        }
        &mut self.label
    }
}

/// Where a branch leaves the values that it carries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Carried<I: Isa> {
    Nothing,
    InReg(Repr, I::Reg),
    InSlots(u16),
}

/// What a branch to an open block must know.
#[derive(Clone, Copy)]
pub struct Join<I: Isa> {
    pub carried: Carried<I>,
    /// The height of the stack below its parameters.
    pub height: u32,
    pub end: Arrivals<I>,
    /// In a loop, where in the code a branch to it goes.
    pub back_edge: u32,
    /// In a loop that has a countdown, where in the code its weight is.
    pub weight_field: u32,
    /// Whether it is the loop of a dispatcher, or a target of its table.
    pub is_dispatched: bool,
}

impl<I: Isa> Join<I> {
    #[inline(always)]
    pub fn new(carried: Carried<I>, height: usize) -> Self {
        let end = Arrivals::default();
        Self { carried, height: height as u32, end, back_edge: 0, weight_field: 0, is_dispatched: false }
    }
}

#[inline(always)]
pub fn carried_to_end<I: Isa>(results: &[ValType]) -> Carried<I> {
    match results {
        [] => Carried::Nothing,
        [only] => Carried::InReg(only.repr(), if only.repr().is_int() { I::RESULTS[0] } else { I::Reg::vector(0) }),
        _ => Carried::InSlots(results.len() as u16),
    }
}

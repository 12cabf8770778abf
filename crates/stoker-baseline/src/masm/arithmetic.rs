//! The integer arithmetic that the code generator needs for itself: for addresses, sizes, checks and counters.

use stoker_abi::{Countdown, Trap};
use stoker_module::Repr;
use stoker_module::instr::Sign;

use crate::front::isa::Isa;
use crate::front::value::Value;

/// An operation with a constant.
#[derive(Clone, Copy)]
pub enum Operation {
    Add,
    /// It sets the flags as a comparison does.
    Sub,
    And,
    Shl,
    Shr(Sign),
}

/// All of these may change the flags, but for those that read them and `load_address`.
pub trait Arithmetic<I: Isa> {
    /// Whether [`select_without_branch`](Self::select_without_branch) takes floats, as well as integers.
    const SELECTS_FLOATS: bool;

    /// Computes an address, or its low half.
    fn load_address(&mut self, repr: Repr, to: I::Reg, address: I::Address);
    fn apply(&mut self, op: Operation, repr: Repr, reg: I::Reg, constant: i32);
    /// Adds 64 bits. `to` may be `right` only if it is `left` too.
    fn add_words(&mut self, to: I::Reg, left: I::Reg, right: I::Reg);
    /// The same, with all ones for a sum that does not fit. This changes [`Isa::SCRATCH`].
    fn add_saturating(&mut self, to: I::Reg, left: I::Reg, right: I::Reg);

    /// Makes a register one if a condition holds, and else zero.
    fn set_if(&mut self, cond: I::Cond, to: I::Reg);
    /// Clears a register, with no branch, if the flags meet a condition. This changes [`Isa::SCRATCH`].
    fn zero_if(&mut self, cond: I::Cond, reg: I::Reg);
    /// Puts `index` in [`Isa::SCRATCH`] if the last comparison found it below its bound, and else zero, with no branch.
    fn mask_index(&mut self, index: I::Reg);
    /// Returns a register with the popped value `kept` if `keep` holds, and else with `other`.
    fn select_without_branch(&mut self, keep: I::Cond, kept: Value<I>, other: Value<I>) -> I::Reg;

    /// Adds one to 64 bits in memory.
    fn increment(&mut self, counter: I::Address);
    fn add_to_counter(&mut self, counter: I::Address, amount: I::Reg);
    /// Adds one to a slot of a method profile, unless that is full.
    fn increment_profile_slot(&mut self, slot: u32);
    /// Subtracts one from a countdown, with flags for the difference, and returns where in the code that amount is.
    fn count_down(&mut self, countdown: Countdown) -> u32;
    /// Changes such an amount.
    fn set_weight(&mut self, field: u32, weight: i8);
}

/// Each of these sets the flags, unless it returns the condition to look at.
pub trait Comparisons<I: Isa> {
    fn compare(&mut self, repr: Repr, left: I::Reg, right: I::Reg);
    fn compare_with_constant(&mut self, repr: Repr, left: I::Reg, right: i32);
    fn compare_with_memory(&mut self, repr: Repr, left: I::Reg, right: I::Address, trap: Option<Trap>);
    fn compare_memory_with_constant(&mut self, repr: Repr, left: I::Address, right: i32);
    fn compare_stack_pointer(&mut self, limit: I::Address);

    // After these four, the flags say only "equal" or "not equal".
    fn compare_with_zero(&mut self, repr: Repr, reg: I::Reg);
    /// It is equal if none of the bits of the mask is set.
    fn test_bits(&mut self, reg: I::Reg, mask: i32);
    fn test_bits_in_memory(&mut self, address: I::Address, mask: i32);
    /// This may change [`Isa::SCRATCH`].
    fn set_equal(&mut self);

    fn is_nonzero(&mut self, repr: Repr, reg: I::Reg) -> I::Cond;
    /// Of 64 bits.
    fn is_negative(&mut self, reg: I::Reg) -> I::Cond;
}

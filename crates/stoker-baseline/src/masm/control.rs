//! Jumps, frames and calls.

use stoker_abi::{Builtin, Job};

use crate::front::isa::Isa;
use crate::front::value::Slot;

/// A target's assembler, and how it begins and ends a function.
///
/// A single pass must guess at what it has not yet seen, such as how far its jumps will go. A target may have the function
/// compiled again if a guess proves wrong.
pub trait Backend: Isa {
    type Assembler: Jumps<Self>;
    /// What it keeps during one function, and from one attempt at it to the next.
    type State: Default;

    /// The most machine code that a function's body may have.
    const MAX_CODE_SIZE: u32;

    /// Makes the guesses for a first attempt.
    #[inline(always)]
    fn guess(_: &mut Self::State, _: Job<'_>) {}
    /// Begins an attempt, in the memory of `buffer`.
    fn begin(state: &mut Self::State, buffer: Vec<u8>) -> Self::Assembler;
    /// Ends it, and gives back the buffer with the code.
    fn finish(state: &mut Self::State, asm: Self::Assembler) -> (Vec<u8>, Fit);
}

/// How a target's guesses have turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Right,
    /// The code must not be used. The next attempt will do better.
    Wrong,
    TooLarge,
}

/// None of these changes the flags.
pub trait Jumps<I: Isa> {
    /// A jump over a few instructions.
    type Skip;

    /// The offset of the next instruction.
    fn offset(&self) -> u32;
    fn jump(&mut self, cond: I::Cond, label: &mut I::Label);
    fn jump_back(&mut self, cond: I::Cond, target: u32);
    /// Puts a label here.
    fn bind(&mut self, label: I::Label);
    fn skip(&mut self, cond: I::Cond) -> Self::Skip;
    fn land(&mut self, skip: Self::Skip);

    /// Appends an entry to a jump table.
    fn table_entry(&mut self, label: &mut I::Label);
    fn table_entry_back(&mut self, target: u32);
    fn blank_table_entry(&mut self);
    /// Makes a blank entry, of the table that begins at an offset, lead here.
    fn bind_table_entry(&mut self, table: u32, index: u32);
}

pub trait Frames<I: Isa> {
    /// Makes a frame, saves the caller's registers in it and takes the context. Returns where in the code the frame's size is.
    fn enter_frame(&mut self) -> u32;
    /// Fills that in. Returns the distance from the frame pointer to the stack pointer, which is at least `needed`.
    fn set_frame_size(&mut self, field: u32, needed: u32) -> u32;
    /// Sets the stack pointer by that distance, whatever it was.
    fn reset_stack_pointer(&mut self, frame_size: u32);
    /// Clears `size` bytes below `top`, a multiple of four. This may clear operands' slots too, and change the flags and the
    /// scratch registers.
    fn zero_slots(&mut self, top: Slot, size: i32);
    /// Tears the frame down, and returns.
    fn leave(&mut self);
    /// Tears it down, and jumps to the address in a register that the caller does not expect to be kept.
    fn leave_for(&mut self, code: I::Reg);
}

/// The word that holds the address of a callee's code.
pub enum Cell {
    Of(u32),
    /// Its address is in [`Isa::SPARE`].
    Loaded,
}

/// Each call is given its site, and may change the flags and the scratch registers.
pub trait Calls<I: Isa> {
    fn call_function(&mut self, cell: Cell);
    /// Tears the frame down first.
    fn tail_call_function(&mut self, cell: Cell);
    fn call_builtin(&mut self, builtin: Builtin);
    /// Sets aside whatever is in the registers for the first two or three arguments of a preserving builtin.
    fn save_arguments(&mut self, count: usize);
    fn restore_arguments(&mut self, count: usize);
}

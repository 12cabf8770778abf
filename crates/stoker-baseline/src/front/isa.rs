//! What the compiler must be told of a target: its types, and the part that each register plays.

use std::fmt::Debug;
use std::ops::{IndexMut, Not};

use super::reg_set::{Bits, RegSet};

/// An instruction set, with the registers that baseline code uses on it.
pub trait Isa: Copy + Debug + Default + Eq + 'static {
    type Reg: Register;
    type Cond: Condition;
    type Label: Label;
    type Address: Address<Self::Reg>;

    /// The context, and so the base of the first memory, unless that is imported or shared.
    const CONTEXT: Self::Reg;
    /// The base of a first memory that is. A callee keeps it, so it holds across calls to other instances too.
    const DISTANT_BASE: Self::Reg;
    const METER: Self::Reg;
    const FRAME_POINTER: Self::Reg;
    const STACK_POINTER: Self::Reg;
    /// For use within one Wasm instruction. The macro-assembler changes it only where it says so.
    const SCRATCH: Self::Reg;
    const VECTOR_SCRATCH: Self::Reg;
    /// One of [`GPRS`](Self::GPRS) that carries no argument. It holds a callee's reference, a new object or an exception.
    const SPARE: Self::Reg;

    /// Only registers that a callee may overwrite are allocated, so a prologue has none to save.
    const GPRS: RegSet<Self>;
    const VECTORS: RegSet<Self>;
    /// Those that a resident may have, unless they have another use.
    const RESIDENT: RegSet<Self>;
    /// All that a function keeps for its caller, but for the frame pointer. The context's comes first.
    const KEPT: &[Self::Reg];

    /// Where a function is passed its context.
    const CONTEXT_ARGUMENT: Self::Reg;
    /// The integer arguments that follow the context.
    const ARGUMENTS: &[Self::Reg];
    const RESULTS: &[Self::Reg];
    /// All the arguments of a builtin, be it preserving or not.
    const BUILTIN_ARGUMENTS: [Self::Reg; 6];
    const BUILTIN_RESULT: Self::Reg;

    /// Whether one load can add both an index and an offset to its base.
    const HAS_INDEX_WITH_OFFSET: bool;
}

/// A register of either class.
pub trait Register: Copy + Debug + Default + Eq {
    /// A bit for each register.
    type Bits: Bits;
    /// The index of a local for each register.
    type Locals: Copy + IndexMut<usize, Output = u16>;
    const NO_LOCALS: Self::Locals;

    /// A number below 64.
    fn index(self) -> usize;
    fn from_index(index: u8) -> Self;
    fn vector(number: u8) -> Self;
    fn is_gpr(self) -> bool;
}

/// What a jump can depend on. The constants are about the flags, after a comparison of unsigned numbers.
///
/// A target may have others that look at a register in place of the flags. Such a register is never a scratch one.
pub trait Condition: Copy + Eq + Not<Output = Self> {
    const EQUAL: Self;
    const NOT_EQUAL: Self;
    const BELOW: Self;
    const ABOVE: Self;
    const ABOVE_OR_EQUAL: Self;
    /// A difference is negative.
    const NEGATIVE: Self;
    /// For jumps only.
    const ALWAYS: Self;
}

/// A place in the code that has not been reached yet.
pub trait Label: Copy + Default {
    /// Whether anything refers to it.
    fn is_used(self) -> bool;
}

/// `base + (index << shift) + offset`, whether or not one instruction can say that.
pub trait Address<Reg>: Copy {
    fn at(base: Reg, offset: i32) -> Self;
    /// `shift` is at most three.
    fn indexed(base: Reg, index: Reg, shift: u8, offset: i32) -> Self;
    fn plus(self, bytes: i32) -> Self;
    fn base(self) -> Reg;
}

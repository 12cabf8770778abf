//! What a compiler gives back.

use stoker_profile::Countdown;

use crate::{Builtin, CodeSites, FrameTables, Inlined};

/// What the start of optimised code is aligned to.
pub const OPTIMIZED_ALIGNMENT: u32 = 32;

/// Machine code, and what the runtime needs to place it and to make sense of its frames.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompiledFunction {
    /// The code. It is entered at its first byte, which must be aligned to 16.
    pub code: Vec<u8>,
    /// The fields to fill in once the code has an address.
    pub relocations: Vec<Relocation>,
    /// Its calls and the instructions that may trap, in order of address.
    pub sites: CodeSites,
    /// If the settings ask for them, the places where the code of each instruction begins, for a sample to be placed by.
    pub positions: CodeSites,
    /// Its stack maps and handlers.
    pub frames: FrameTables,
    /// The calls that have been inlined, in order of virtual position.
    pub inlined: Vec<Inlined>,
}

impl CompiledFunction {
    /// For each loop of unoptimised code that keeps its countdowns: its offset, and where its call of
    /// [`Builtin::LoopExpired`] returns to.
    pub fn loop_expiries(&self) -> impl Iterator<Item = (u32, u32)> {
        let expiry = Routine::Builtin(Builtin::LoopExpired);
        let calls = self
            .relocations
            .iter()
            .filter(move |it| matches!(it.target, Target::Cell(to) | Target::Code(to) if to == expiry));
        calls.map(|call| (self.sites.at(call.at + 3).expect("each call has a site").position, call.at + 4))
    }
}

/// Four bytes that depend on the address `target + addend`.
///
/// On x86-64 they are a field, which takes that less its own address. On AArch64 they are [an instruction](crate::aarch64).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// The field's offset in the code.
    pub at: u32,
    /// On x86-64, minus the distance from the field to the end of its instruction. On AArch64, zero.
    pub addend: i32,
    /// What it refers to.
    pub target: Target,
}

/// Something whose address only the runtime knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Code that runs a routine.
    Code(Routine),
    /// The word that holds the address of a routine's best code.
    Cell(Routine),
    /// One of a function's countdowns.
    Countdown(u32, Countdown),
    /// One of the module's 32-bit slots for method profiles.
    ProfileSlot(u32),
}

/// Something that generated code calls by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// A function that the module defines.
    Function(u32),
    /// A part of the runtime.
    Builtin(Builtin),
}

//! An AArch64 assembler for the instructions that Stoker uses.
//!
//! Operands are in the manual's order, and no method uses a register that it is not given. An operand that has no
//! encoding is a fault of the caller's and panics, since the word would otherwise be some other instruction.

mod amend;
mod atomic;
mod constant;
pub mod fixed;
pub mod float;
mod immediate;
mod integer;
mod jump;
mod listing;
mod memory;
pub mod neon;
mod relative;
mod system;
#[cfg(test)]
mod tests;

pub use atomic::Atomic;
pub use constant::MoveWide;
pub use float::Precision;
pub use integer::{Alu, Binary, Extend, MultiplyAdd, Select, Shift, Unary};
pub use jump::{Cond, Label, Skip, Test};
pub use listing::{disassemble, instruction_text};
pub use memory::{Access, Mem};
pub use relative::Reach;
pub use stoker_abi::aarch64::*;
pub use system::{Barrier, Cache, SystemRegister};

/// The size of every instruction.
pub const INSTRUCTION: u32 = 4;

/// The size of an integer operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    W32 = 0,
    W64 = 1,
}

impl Width {
    pub const fn bits(self) -> u8 {
        32 << self as u8
    }

    /// The bit that selects it in most instructions.
    #[inline(always)]
    const fn sf(self) -> u32 {
        (self as u32) << 31
    }
}

/// A register in the field that the manual calls `Rd` or `Rt`.
#[inline(always)]
const fn rd(reg: Reg) -> u32 {
    reg.number()
}

#[inline(always)]
const fn rn(reg: Reg) -> u32 {
    rd(reg) << 5
}

/// `Ra`, or `Rt2`.
#[inline(always)]
const fn ra(reg: Reg) -> u32 {
    rd(reg) << 10
}

/// `Rm`, or `Rs`.
#[inline(always)]
const fn rm(reg: Reg) -> u32 {
    rd(reg) << 16
}

/// Some reference was further from its target than the assembler's [`Reach`] allowed for.
#[derive(Debug)]
pub struct OutOfReach {
    /// The memory that the code was in.
    pub buffer: Vec<u8>,
    /// What to assemble it with instead, unless the code is too long for any.
    pub retry: Option<Reach>,
}

/// Machine code in the course of being written.
pub struct Assembler {
    buffer: Vec<u8>,
    reach: Reach,
    /// The widest kind of field that a distance has not fitted in.
    overflowed: Option<relative::Field>,
    literals: Vec<constant::Literal>,
}

impl Assembler {
    /// Starts afresh in the memory of `buffer`.
    pub fn new(mut buffer: Vec<u8>, reach: Reach) -> Self {
        buffer.clear();
        Self { buffer, reach, overflowed: None, literals: Vec::new() }
    }

    /// The code, and then its literals.
    pub fn finish(mut self) -> Result<Vec<u8>, OutOfReach> {
        self.emit_literals();
        match self.overflowed {
            None => Ok(self.buffer),
            Some(field) => Err(OutOfReach { buffer: self.buffer, retry: field.remedy() }),
        }
    }

    /// The offset of the next instruction.
    #[inline(always)]
    pub fn offset(&self) -> u32 {
        self.buffer.len() as u32
    }

    /// Appends an instruction, or data.
    #[inline(always)]
    pub fn word(&mut self, word: u32) {
        self.buffer.extend_from_slice(&word.to_le_bytes());
    }

    #[inline]
    pub fn word_at(&self, at: u32) -> u32 {
        u32::from_le_bytes(*self.buffer[at as usize..].first_chunk().expect("the word has been written"))
    }

    /// Overwrites a word, and returns what it was.
    #[inline]
    pub fn patch(&mut self, at: u32, word: u32) -> u32 {
        let bytes = self.buffer[at as usize..].first_chunk_mut().expect("the word has been written");
        u32::from_le_bytes(std::mem::replace(bytes, word.to_le_bytes()))
    }
}

//! An x86-64 assembler for the few instruction forms that Stoker uses.
//!
//! An instruction is put together in registers, as up to three [`Piece`]s, and written with one
//! capacity check and a whole-word store for each piece.

mod atomic;
pub mod avx;
mod copy;
pub mod fixed;
mod integer;
mod jump;
mod listing;
mod operand;
#[cfg(test)]
mod tests;

pub use atomic::Exchange;
pub use copy::Narrowable;
pub use integer::{Alu, BitCount, MulDiv, Rotate};
pub use jump::{Cond, JumpSize, Label, Skip};
pub use listing::disassemble;
pub use operand::*;
pub use stoker_abi::x64::*;

/// Up to eight bytes of an instruction, the first in the low bits. Bits past the length are ignored.
#[derive(Clone, Copy)]
pub struct Piece {
    bits: u64,
    len: u32,
}

impl Piece {
    const NONE: Self = Self { bits: 0, len: 0 };

    #[inline(always)]
    const fn byte(byte: u8) -> Self {
        Self { bits: byte as u64, len: 1 }
    }

    /// The low `len` bytes of a number.
    #[inline(always)]
    const fn int(value: i32, len: u32) -> Self {
        Self { bits: value as u32 as u64, len }
    }

    #[inline(always)]
    const fn after(self, byte: u8) -> Self {
        Self { bits: self.bits << 8 | byte as u64, len: self.len + 1 }
    }
}

/// Room for three pieces, however they overlap.
const WINDOW: usize = 24;

/// How far the buffer is extended at once. Extending zeroes it, so a small function should not pay for much.
const STRIDE: usize = 1024;

/// Machine code in the course of being written.
pub struct Assembler {
    /// The code, and then some room.
    buffer: Vec<u8>,
    len: u32,
}

impl Assembler {
    /// Starts afresh in the memory of `buffer`.
    pub fn new(mut buffer: Vec<u8>) -> Self {
        buffer.clear();
        Self { buffer, len: 0 }
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.buffer.truncate(self.len as usize);
        self.buffer
    }

    /// The offset of the next instruction.
    #[inline(always)]
    pub fn offset(&self) -> u32 {
        self.len
    }

    /// Overwrites the bytes that end at `end`, and returns what they were.
    #[inline]
    pub fn patch<const N: usize>(&mut self, end: u32, bytes: [u8; N]) -> [u8; N] {
        let field = self.buffer[..end as usize].last_chunk_mut().expect("the field has been written");
        std::mem::replace(field, bytes)
    }

    /// Appends the low `len` bytes of `bits`, at most eight.
    pub fn data(&mut self, bits: u64, len: u32) {
        self.put(Piece::NONE, Piece::NONE, Piece { bits, len });
    }

    /// Appends an instruction. Only its last piece may be a full eight bytes.
    #[inline(always)]
    fn put(&mut self, opcode: Piece, operand: Piece, immediate: Piece) {
        let start = self.len;
        let window = match self.buffer.get_mut(start as usize..start as usize + WINDOW) {
            Some(window) => window,
            None => self.extend(),
        };
        let mut at = 0;
        for piece in [opcode, operand, immediate] {
            if piece.len != 0 {
                window[at..at + 8].copy_from_slice(&piece.bits.to_le_bytes());
                at += piece.len as usize & 7;
            }
        }
        self.len = start + opcode.len + operand.len + immediate.len;
    }

    #[cold]
    #[inline(never)]
    fn extend(&mut self) -> &mut [u8; WINDOW] {
        let start = self.len as usize;
        self.buffer.resize(start + STRIDE, 0);
        self.buffer[start..].first_chunk_mut().expect("a stride is longer than a window")
    }

    /// Appends an instruction that is one byte and has no operand.
    #[inline(always)]
    fn byte(&mut self, byte: u8) {
        self.put(Piece::byte(byte), Piece::NONE, Piece::NONE);
    }
}

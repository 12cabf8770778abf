//! The instructions that update memory atomically. Each is also a full barrier.

use super::Width::W64;
use super::integer::{OPERAND_SIZE, rex_for_byte};
use super::{Assembler, Mem, Piece, Reg};

const LOCK: u8 = 0xf0;

/// An exchange of a register with memory, numbered by its opcode for one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exchange {
    /// `xchg`.
    Plain = 0x86,
    /// `xadd`: memory gets the sum.
    Add = 0x0fc0,
    /// `cmpxchg`: memory gets the register if it equals `rax`, and otherwise `rax` gets memory.
    Compare = 0x0fb0,
}

impl Assembler {
    /// Exchanges one, two, four or eight bytes.
    pub fn exchange(&mut self, op: Exchange, bytes: u8, memory: Mem, reg: Reg) {
        // `xchg` locks by itself.
        if op != Exchange::Plain {
            self.byte(LOCK);
        }
        if bytes == 2 {
            self.byte(OPERAND_SIZE);
        }
        let rex = match bytes {
            1 => rex_for_byte(reg),
            8 => W64 as u8,
            _ => 0,
        };
        self.legacy(rex, op as u16 | u16::from(bytes != 1), reg, memory, Piece::NONE);
    }

    pub fn mfence(&mut self) {
        self.legacy(0, 0x0fae, Reg(6), Reg(0), Piece::NONE);
    }
}

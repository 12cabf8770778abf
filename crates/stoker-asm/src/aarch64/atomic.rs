//! The accesses that are atomic and ordered. Each moves one, two, four or eight bytes, at the address in a register.
//!
//! Every load acquires and every store releases, which together make them sequentially consistent.

use super::{Assembler, Reg, rd, rm, rn};

/// An update of memory in one instruction, which needs the Large System Extensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    Add = 0,
    /// Clears the bits that are set in the operand.
    Clear = 1,
    Eor = 2,
    Set = 3,
    Swap = 8,
}

impl Assembler {
    fn ordered(&mut self, opcode: u32, bytes: u8, value: Reg, address: Reg) {
        assert!(matches!(bytes, 1 | 2 | 4 | 8));
        self.word(opcode | bytes.trailing_zeros() << 30 | rn(address) | rd(value));
    }

    /// `ldar`.
    pub fn load_acquire(&mut self, bytes: u8, to: Reg, address: Reg) {
        self.ordered(0x08df_fc00, bytes, to, address);
    }

    /// `stlr`.
    pub fn store_release(&mut self, bytes: u8, from: Reg, address: Reg) {
        self.ordered(0x089f_fc00, bytes, from, address);
    }

    /// `ldaxr`.
    pub fn load_exclusive(&mut self, bytes: u8, to: Reg, address: Reg) {
        self.ordered(0x085f_fc00, bytes, to, address);
    }

    /// `stlxr`. It sets `status` to zero if it stores.
    pub fn store_exclusive(&mut self, bytes: u8, status: Reg, from: Reg, address: Reg) {
        assert!(status != from && status != address, "the result would be unpredictable");
        self.ordered(0x0800_fc00 | rm(status), bytes, from, address);
    }

    /// `ldaddal` and its kin. With the zero register as `old`, the load does not acquire.
    pub fn atomic(&mut self, op: Atomic, bytes: u8, operand: Reg, old: Reg, address: Reg) {
        self.ordered(0x38e0_0000 | rm(operand) | (op as u32) << 12, bytes, old, address);
    }

    /// `casal`, which needs the Large System Extensions. `expected` gets what memory held.
    pub fn compare_and_swap(&mut self, bytes: u8, expected: Reg, new: Reg, address: Reg) {
        self.ordered(0x08e0_fc00 | rm(expected), bytes, new, address);
    }
}

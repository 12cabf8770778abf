//! Changing instructions that have been written.

use super::{Assembler, INSTRUCTION};

impl Assembler {
    /// Removes the last instruction, which must not refer to a label, for one that does more.
    #[inline]
    pub fn take_back(&mut self) {
        self.buffer.truncate(self.buffer.len() - INSTRUCTION as usize);
    }

    /// Changes the twelve bits of the constant in an addition or a subtraction. Whether they are shifted stays as it is.
    #[inline]
    pub fn set_immediate(&mut self, at: u32, value: u32) {
        assert!(value < 1 << 12, "the constant is too large for its instruction");
        self.patch(at, self.word_at(at) & !(0xfff << 10) | value << 10);
    }
}

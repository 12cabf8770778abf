//! Questions about the next instruction, which let the one under way be fused with it.
//!
//! The instruction under way must be one byte long. The next has not been validated yet, but if it proves
//! invalid then the code is thrown away. Nothing is seen past a probe, so a probe finds every operand as
//! the program defines it.

const IF: u8 = 0x04;
const BR_IF: u8 = 0x0d;
const SELECT: u8 = 0x1b;
const LOCAL_SET: u8 = 0x21;
const LOCAL_TEE: u8 = 0x22;
const I32_EQZ: u8 = 0x45;
const I64_EQZ: u8 = 0x50;
const I32_WRAP_I64: u8 = 0xa7;
const I64_EXTEND_I32_U: u8 = 0xad;

pub struct Lookahead<'m> {
    /// The module's bytes up to the next probe.
    pub visible: &'m [u8],
    /// The offset of the instruction under way.
    pub position: u32,
}

impl Lookahead<'_> {
    /// The byte that is so far after the first of the instruction under way.
    #[inline(always)]
    pub fn peek(&self, distance: usize) -> Option<u8> {
        self.visible.get(self.position as usize + distance).copied()
    }

    /// Whether all that matters of the result is whether it is zero.
    #[inline(always)]
    pub fn feeds_condition(&self) -> bool {
        match self.peek(1) {
            Some(IF | BR_IF | SELECT | I32_EQZ) => true,
            Some(I64_EXTEND_I32_U) => self.peek(2) == Some(I64_EQZ),
            _ => false,
        }
    }

    /// Whether all that matters of the result is its low half.
    #[inline(always)]
    pub fn feeds_wrap(&self) -> bool {
        self.peek(1) == Some(I32_WRAP_I64)
    }

    /// The local that the result is assigned to, if its index is one byte and this instruction has `len`.
    #[inline(always)]
    pub fn assigned_local(&self, len: usize) -> Option<u8> {
        self.peek(len + 1).filter(|&index| index < 0x80 && matches!(self.peek(len), Some(LOCAL_SET | LOCAL_TEE)))
    }

    /// The length of the instruction under way, if it is a load or a store of the first memory whose offset is at most two bytes.
    #[inline(always)]
    pub fn access_len(&self) -> Option<usize> {
        let is_long = self.peek(2)? >= 0x80;
        (self.peek(1)? < 0x40 && !(is_long && self.peek(3)? >= 0x80)).then_some(3 + usize::from(is_long))
    }

    /// Whether the result is likely to be assigned to a local. Only one byte of its index is compared.
    #[inline(always)]
    pub fn feeds_local(&self, local: u16) -> bool {
        matches!(self.peek(1), Some(LOCAL_SET | LOCAL_TEE)) && self.peek(2).map(u16::from) == Some(local)
    }
}

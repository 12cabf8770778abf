//! The constants that follow a function's code.

use stoker_asm::x64::avx::Op;
use stoker_asm::x64::{Label, Reg, Rip};

use super::Codegen;

/// How many of the latest literals are searched for one that can be shared.
const SHARED_LITERALS: usize = 16;

#[derive(Clone, Copy)]
pub struct Literal {
    bits: u128,
    bytes: u32,
    label: Label,
}

impl Codegen<'_> {
    /// Points the last instruction's `Rip` operand, which must end it, at a constant of 4, 8 or 16 bytes.
    pub fn literal(&mut self, bits: u128, bytes: u32) {
        let mut latest = self.state.literals.iter_mut().rev().take(SHARED_LITERALS);
        if let Some(literal) = latest.find(|literal| literal.bits == bits && literal.bytes >= bytes) {
            return self.asm.refer(&mut literal.label);
        }
        let mut label = Label::default();
        self.asm.refer(&mut label);
        self.state.literals.push(Literal { bits, bytes, label });
    }

    /// `op to, left, constant`, on whole vectors.
    pub fn with_literal(&mut self, op: Op, to: Reg, left: Reg, bits: u128) {
        self.asm.avx3(op, to, left, Rip);
        self.literal(bits, 16);
    }

    /// The largest go first, so that one run of padding aligns them all.
    pub fn emit_pool(&mut self) {
        let Some(largest) = self.state.literals.iter().map(|literal| literal.bytes).max() else { return };
        while !self.asm.offset().is_multiple_of(largest) {
            self.asm.data(0, 1);
        }
        for bytes in [16, 8, 4] {
            for literal in self.state.literals.iter().filter(|literal| literal.bytes == bytes) {
                self.asm.bind(literal.label);
                self.asm.data(literal.bits as u64, bytes.min(8));
                self.asm.data((literal.bits >> 64) as u64, bytes.saturating_sub(8));
            }
        }
    }
}

//! The operand stack within a node.
//!
//! A comparison stays on it as Cranelift's 8-bit truth value. Nearly all go straight to a branch or a
//! `select`, and only the others are ever widened to an `i32`.

use cranelift_codegen::ir::{InstBuilder, InstructionData, Type, Value, types};
use smallvec::SmallVec;

use super::{POINTER, Translator};

/// A few values.
pub type Values = SmallVec<[Value; 8]>;

impl Translator<'_> {
    pub fn push(&mut self, value: Value) {
        self.stack.push(value);
    }

    /// Pops an operand of which it matters only whether it is zero.
    pub fn pop_condition(&mut self) -> Value {
        self.stack.pop().expect("the node fetches every operand that it uses")
    }

    pub fn pop(&mut self) -> Value {
        let value = self.pop_condition();
        self.widen_truth(value)
    }

    /// Pops `count` operands, and returns them in the order in which they were pushed.
    pub fn pop_many(&mut self, count: usize) -> Values {
        let mut values: Values = (0..count).map(|_| self.pop()).collect();
        values.reverse();
        values
    }

    /// The operand with `depth` others above it.
    pub fn peek(&mut self, depth: usize) -> Value {
        self.widen_truth(self.stack[self.stack.len() - 1 - depth])
    }

    fn widen_truth(&mut self, value: Value) -> Value {
        if self.type_of(value) == types::I8 { self.ins().uextend(types::I32, value) } else { value }
    }

    pub fn nullary(&mut self, emit: impl FnOnce(&mut Self) -> Value) {
        let result = emit(self);
        self.push(result);
    }

    pub fn unary(&mut self, emit: impl FnOnce(&mut Self, Value) -> Value) {
        let a = self.pop();
        self.nullary(|this| emit(this, a));
    }

    pub fn binary(&mut self, emit: impl FnOnce(&mut Self, Value, Value) -> Value) {
        let b = self.pop();
        self.unary(|this, a| emit(this, a, b));
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.cursor.func.dfg.value_type(value)
    }

    /// The instruction that made a value, unless it is a parameter.
    pub fn definition(&self, value: Value) -> Option<InstructionData> {
        let dfg = &self.cursor.func.dfg;
        Some(dfg.insts[dfg.value_def(value).inst()?])
    }

    /// An integer's value, zero-extended, if it is a constant.
    pub fn known(&self, value: Value) -> Option<u64> {
        match self.definition(value)? {
            InstructionData::UnaryImm { imm, .. } => Some(imm.bits() as u64),
            _ => None,
        }
    }

    /// Zero-extends an integer to 64 bits.
    pub fn word(&mut self, value: Value) -> Value {
        if self.type_of(value) == POINTER { value } else { self.ins().uextend(POINTER, value) }
    }

    /// The low bits of an integer.
    pub fn narrow(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty { value } else { self.ins().ireduce(ty, value) }
    }

    pub fn word_constant(&mut self, bits: impl Into<u64>) -> Value {
        self.ins().iconst(POINTER, bits.into() as i64)
    }
}

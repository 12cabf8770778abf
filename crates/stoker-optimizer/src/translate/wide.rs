//! Arithmetic with results of 128 bits, in the forms that Cranelift makes `add` and `adc`, `sub` and `sbb`, or one `mul` of.

use cranelift_codegen::ir::types::I128;
use cranelift_codegen::ir::{InstBuilder, Value};
use stoker_module::instr::{Sign, Wide};

use super::Translator;

impl Translator<'_> {
    pub fn wide(&mut self, op: Wide) {
        let (right, left) = (self.pop_wide(op), self.pop_wide(op));
        let result = match op {
            Wide::Add => self.ins().iadd(left, right),
            Wide::Sub => self.ins().isub(left, right),
            Wide::Mul(_) => self.ins().imul(left, right),
        };
        let (low, high) = self.ins().isplit(result);
        self.stack.extend([low, high]);
    }

    fn pop_wide(&mut self, op: Wide) -> Value {
        let top = self.pop();
        match op {
            Wide::Add | Wide::Sub => {
                let low = self.pop();
                self.ins().iconcat(low, top)
            }
            Wide::Mul(sign) => {
                let factor = self.opaque(top);
                match sign {
                    Sign::Signed => self.ins().sextend(I128, factor),
                    Sign::Unsigned => self.ins().uextend(I128, factor),
                }
            }
        }
    }

    /// The same value, at no cost, in a form that Cranelift's optimiser does not look into. It would merge a factor's own
    /// extension from 32 bits with the one to 128, and the product would then take three multiplications.
    fn opaque(&mut self, value: Value) -> Value {
        let pair = self.ins().iconcat(value, value);
        self.ins().isplit(pair).0
    }
}

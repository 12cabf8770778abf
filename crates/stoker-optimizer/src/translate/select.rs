//! `select`.
//!
//! x86-64 has no conditional move for floats, so Cranelift chooses between them with a branch. That is the quickest
//! way if the branch can be predicted, and by far the slowest if it cannot. The other ways are a minimum or a maximum, and a
//! **blend**, which takes the bits of one or the other under a mask. AArch64 has `fcsel`, and needs none of this.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Type, Value, ValueDef};
use stoker_abi::Architecture;

use super::Translator;
use crate::graph::Bias;

/// How many instructions back to look for a value that a loop may carry.
const MAX_CHAIN: u32 = 5;

/// `if left condition right { yes } else { no }`, where all are floats.
struct Choice {
    condition: FloatCC,
    left: Value,
    right: Value,
    yes: Value,
    no: Value,
}

impl Choice {
    /// Whether it has a form that Cranelift makes into one instruction.
    fn is_minimum_or_maximum(&self) -> bool {
        let Self { condition, left, right, yes, no } = *self;
        condition == FloatCC::LessThan && ([left, right] == [yes, no] || [left, right] == [no, yes])
    }
}

impl Translator<'_> {
    pub fn select(&mut self, bias: Bias) {
        let condition = self.pop_condition();
        self.binary(|this, yes, no| {
            if this.type_of(yes).is_float() && Architecture::HOST == Architecture::X64 {
                return this.select_float(condition, yes, no, bias);
            }
            let chosen = this.ins().select(condition, yes, no);
            if this.references.contains(yes) || this.references.contains(no) {
                this.references.add_choice(chosen);
            }
            chosen
        });
    }

    fn select_float(&mut self, condition: Value, yes: Value, no: Value, bias: Bias) -> Value {
        // A blend waits for its condition, and a branch does not. That matters most if a loop's next turn needs the result.
        let may_blend = bias == Bias::Weak || (bias == Bias::Unknown && !self.may_be_carried(condition, MAX_CHAIN));
        match self.choice(condition, yes, no) {
            Some(choice) if choice.is_minimum_or_maximum() => {
                let is_less = self.ins().fcmp(choice.condition, choice.left, choice.right);
                self.ins().select(is_less, choice.yes, choice.no)
            }
            _ if !may_blend => self.ins().select(condition, yes, no),
            Some(choice) => self.blend_by_comparison(&choice),
            None => {
                let ty = self.type_of(yes);
                let mask = self.ins().bmask(ty.as_int(), condition);
                let mask = self.cast(ty, mask);
                self.ins().bitselect(mask, yes, no)
            }
        }
    }

    /// Whether a value is computed, within so many steps, from a float that is the parameter of a block within the function.
    fn may_be_carried(&self, value: Value, steps: u32) -> bool {
        let dfg = &self.cursor.func.dfg;
        match dfg.value_def(value) {
            ValueDef::Param(block, _) => {
                self.type_of(value).is_float() && Some(block) != self.cursor.func.layout.entry_block()
            }
            ValueDef::Result(inst, _) if steps > 0 && !dfg.insts[inst].opcode().is_call() => {
                dfg.inst_args(inst).iter().any(|&operand| self.may_be_carried(operand, steps - 1))
            }
            _ => false,
        }
    }

    /// If the condition compares floats: the same choice, made by `==`, `<` or `<=`.
    fn choice(&self, test: Value, yes: Value, no: Value) -> Option<Choice> {
        let InstructionData::FloatCompare { cond, args: [left, right], .. } = self.definition(test)? else {
            return None;
        };
        let forms = [
            Choice { condition: cond, left, right, yes, no },
            Choice { condition: cond.swap_args(), left: right, right: left, yes, no },
            Choice { condition: cond.complement(), left, right, yes: no, no: yes },
            Choice { condition: cond.complement().swap_args(), left: right, right: left, yes: no, no: yes },
        ];
        forms
            .into_iter()
            .find(|it| matches!(it.condition, FloatCC::Equal | FloatCC::LessThan | FloatCC::LessThanOrEqual))
    }

    /// Only a comparison of vectors gives a mask, and only vectors are blended by one instruction.
    fn blend_by_comparison(&mut self, choice: &Choice) -> Value {
        let [left, right, yes, no] = [choice.left, choice.right, choice.yes, choice.no].map(|float| {
            let vector = vector_of(self.type_of(float));
            self.ins().splat(vector, float)
        });
        let mask = self.ins().fcmp(choice.condition, left, right);
        let mask = self.cast(self.type_of(yes), mask);
        let chosen = self.ins().bitselect(mask, yes, no);
        self.ins().extractlane(chosen, 0)
    }
}

fn vector_of(lane: Type) -> Type {
    lane.by(128 / lane.bits()).expect("a float is a lane of some vector")
}

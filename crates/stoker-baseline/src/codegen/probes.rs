//! Probes, and calls to preserving builtins.
//!
//! Neither changes which register holds what, so the code around a probe is the same as without it, and
//! a probe can sit on one side of a branch.

use stoker_abi::probe::{Action, When};
use stoker_abi::{Builtin, List};
use stoker_module::Repr;

use super::Codegen;
use super::cold::Cold;
use crate::front::isa::{Address, Register};
use crate::front::value::Source;
use crate::masm::*;

/// What a preserving builtin is passed besides the context.
#[derive(Clone, Copy)]
pub enum Argument {
    None,
    Id(u32),
    /// An id, and the top operand.
    Operand(u32),
    /// What is in [`Isa::SCRATCH`].
    Scratch,
}

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    #[inline(always)]
    pub fn has_probes(&self, offset: u32, when: When) -> bool {
        !self.probes.at(offset, when).is_empty()
    }

    /// Emits the probes at a point. They may change the flags and the scratch registers.
    #[inline(always)]
    pub fn probe(&mut self, offset: u32, when: When) {
        for &action in self.probes.at(offset, when) {
            self.act(offset, action);
        }
    }

    #[inline(never)]
    fn act(&mut self, offset: u32, action: Action) {
        let position = std::mem::replace(&mut self.position, offset);
        let layout = self.layout;
        match action {
            Action::Count(slot) => self.increment(I::Address::at(I::CONTEXT, layout.slot(slot))),
            Action::AddOperand(slot) => {
                self.copy_top_bits(I::SCRATCH);
                self.add_to_counter(I::Address::at(I::CONTEXT, layout.slot(slot)), I::SCRATCH);
            }
            Action::PassOperand(builtin, id) => self.call_preserving(builtin, Argument::Operand(id)),
            Action::PassParameter(role, local) => {
                self.local_get(self.owner(local));
                self.call_preserving(Builtin::AllocatorArgument, Argument::Operand(role as u32));
                self.drop_operand();
            }
            // At a call, the target is kept on top of the arguments.
            Action::CountTarget(_) => self.call_preserving(Builtin::CountTarget, Argument::Operand(offset)),
            Action::CountType => self.call_preserving(Builtin::CountType, Argument::Operand(offset)),
            Action::Profile(slot) => self.increment_profile_slot(slot),
            Action::ProfileTarget(slot) => self.call_preserving(Builtin::ProfileTarget, Argument::Operand(slot)),
            Action::ProfileType(slot) => self.call_preserving(Builtin::ProfileType, Argument::Operand(slot)),
            Action::Call(builtin, id) => self.call_preserving(builtin, Argument::Id(id)),
            Action::Charge(amount) => self.apply(Operation::Sub, Repr::I64, I::METER, amount),
            Action::CheckFuel => {
                let is_spent = self.is_negative(I::METER);
                let spent = self.detour(is_spent);
                self.defer(spent, Cold::Call(Builtin::Refuel, 0));
            }
        }
        self.position = position;
    }

    /// Copies the top operand, zero-extended, or the low half of a vector.
    fn copy_top_bits(&mut self, to: I::Reg) {
        let repr = if self.top().repr().size() == 4 { Repr::I32 } else { Repr::I64 };
        match self.source(self.top()) {
            Source::Reg(from) if !from.is_gpr() => self.move_low_bits(repr, to, from),
            source => self.move_to_reg(repr, to, source),
        }
    }

    /// A preserving builtin keeps every register, so only those that carry its arguments have to be saved.
    pub fn call_preserving(&mut self, builtin: Builtin, argument: Argument) {
        self.call_preserving_with_map(builtin, argument, List::default());
    }

    pub fn call_preserving_with_map(&mut self, builtin: Builtin, argument: Argument, references: List) {
        let [context, first, second, ..] = I::BUILTIN_ARGUMENTS;
        let count = if let Argument::Operand(_) = argument { 3 } else { 2 };
        self.save_arguments(count);
        if let Argument::Operand(_) = argument {
            self.copy_top_bits(second);
        }
        if let Argument::Id(id) | Argument::Operand(id) = argument {
            self.move_int(first, id.into());
        } else if let Argument::Scratch = argument {
            self.move_reg(Repr::I64, first, I::SCRATCH);
        }
        self.move_reg(Repr::I64, context, I::CONTEXT);
        self.call_builtin(builtin);
        self.add_stack_map(references);
        self.restore_arguments(count);
    }
}

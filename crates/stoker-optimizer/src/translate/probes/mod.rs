//! What each probe does.

mod contexts;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stoker_abi::Builtin;
use stoker_abi::probe::Action;

use super::context::Region;
use super::{POINTER, Translator};

impl Translator<'_> {
    /// Runs a probe of the instruction at `offset`. At a call, the reference that it calls is the top operand.
    pub fn probe(&mut self, action: Action, offset: u32) {
        match action {
            Action::Count(slot) => {
                let one = self.word_constant(1_u32);
                self.add_to_slot(slot, one);
            }
            Action::AddOperand(slot) => {
                let amount = self.top_bits();
                self.add_to_slot(slot, amount);
            }
            Action::PassOperand(builtin, id) => self.pass_operand(builtin, id),
            // It has been put on top.
            Action::PassParameter(role, _) => self.pass_operand(Builtin::AllocatorArgument, role as u32),
            Action::CountTarget(None) => self.pass_operand(Builtin::CountTarget, offset),
            Action::CountTarget(Some(slot)) => {
                let (target, usual) =
                    (self.top_bits(), self.load_counter(POINTER, self.context, self.layout.slot(slot)));
                let is_other = self.ins().icmp(IntCC::NotEqual, usual, target);
                self.rarely_or(
                    is_other,
                    |this| this.probe(Action::CountTarget(None), offset),
                    |this| this.probe(Action::Count(slot + 1), offset),
                );
            }
            Action::CountType => self.pass_operand(Builtin::CountType, offset),
            Action::Profile(_) | Action::ProfileTarget(_) | Action::ProfileType(_) => {
                unreachable!("only baseline code fills a profile")
            }
            Action::Call(Builtin::EnterContext, function) => self.enter_context(function),
            Action::Call(Builtin::LeaveContext, _) => self.leave_context(self.caller_context),
            Action::Call(builtin, argument) => {
                let argument = self.word_constant(argument);
                self.call_preserving(builtin, &[argument]);
            }
            Action::Charge(cost) => {
                let before = self.ins().get_pinned_reg(POINTER);
                let after = self.ins().iadd_imm_s(before, -i64::from(cost));
                self.ins().set_pinned_reg(after);
            }
            Action::CheckFuel => {
                let meter = self.ins().get_pinned_reg(POINTER);
                let spent = self.ins().icmp_imm_s(IntCC::SignedLessThan, meter, 0);
                self.rarely(spent, |this| this.call_preserving(Builtin::Refuel, &[]));
            }
        }
    }

    /// Passes a number and the top operand to a builtin.
    fn pass_operand(&mut self, builtin: Builtin, number: u32) {
        let arguments = [self.word_constant(number), self.top_bits()];
        self.call_preserving(builtin, &arguments);
    }

    fn add_to_slot(&mut self, slot: u32, amount: Value) {
        self.add_to_counter(self.context, self.layout.slot(slot), amount);
    }

    /// Cranelift selects one `add` to memory for this, and moves no store across what may trap.
    pub fn add_to_counter(&mut self, base: Value, offset: i32, amount: Value) {
        let (flags, before) = (self.flags(Region::Counters), self.load_counter(types::I64, base, offset));
        let after = self.ins().iadd(before, amount);
        self.ins().store(flags, after, base, offset);
    }

    /// The low 64 bits of the top operand, or zero if there is none.
    fn top_bits(&mut self) -> Value {
        if self.stack.is_empty() {
            return self.word_constant(0_u32);
        }
        let operand = self.peek(0);
        let bits = match self.type_of(operand) {
            types::I8X16 => {
                let halves = self.cast(types::I64X2, operand);
                self.ins().extractlane(halves, 0)
            }
            ty => self.cast(ty.as_int(), operand),
        };
        self.word(bits)
    }
}

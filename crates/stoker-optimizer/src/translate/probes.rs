//! What each probe does.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stoker_module::probe::Action;
use stoker_module::twin::Mark;
use stoker_module::{Builtin, Routine, Target, Trap};

use super::context::Region;
use super::{Name, POINTER, Translator};

/// The hook that counts an action's operand.
fn tally(action: Action) -> Builtin {
    if matches!(action, Action::CountType | Action::SampledType) { Builtin::CountType } else { Builtin::CountTarget }
}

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
            Action::ObserveOperand(id) => {
                let arguments = [self.word_constant(id), self.top_bits()];
                self.call_hook(Builtin::Observe, &arguments);
            }
            Action::CountTarget | Action::CountType => {
                let arguments = [self.word_constant(offset), self.top_bits()];
                self.call_hook(tally(action), &arguments);
            }
            Action::Profile(_) | Action::ProfileTarget(_) | Action::ProfileType(_) => {
                unreachable!("only baseline code fills a profile")
            }
            Action::Hook(hook, argument) => {
                let argument = self.word_constant(argument);
                self.call_hook(hook, &[argument]);
            }
            Action::Charge(cost) => self.add_to_meter(-i64::from(cost)),
            Action::CheckFuel => {
                let spent = self.meter_is_negative();
                self.trap_if(spent, Trap::OutOfFuel);
            }
            Action::Checkpoint(period) => {
                self.crossing(Mark::End);
                self.add_to_meter(-1);
                let due = self.meter_is_negative();
                self.rarely(due, |this| {
                    this.add_to_meter(period.into());
                    this.crossing(Mark::Begin);
                });
            }
            Action::SampledCount(slot) => {
                self.call_as_hook(Name::Placeholder(Mark::Count(self.module.layout.slot(slot))), &[]);
            }
            Action::SampledTarget | Action::SampledType => {
                let arguments = [self.word_constant(offset), self.top_bits()];
                self.call_as_hook(Name::Sampled(Target::Code(Routine::Builtin(tally(action)))), &arguments);
            }
        }
    }

    fn add_to_meter(&mut self, amount: i64) {
        let before = self.ins().get_pinned_reg(POINTER);
        let after = self.ins().iadd_imm_s(before, amount);
        self.ins().set_pinned_reg(after);
    }

    fn meter_is_negative(&mut self) -> Value {
        let meter = self.ins().get_pinned_reg(POINTER);
        self.ins().icmp_imm_s(IntCC::SignedLessThan, meter, 0)
    }

    /// Cranelift selects one `add` to memory for this, and moves no store across what may trap.
    fn add_to_slot(&mut self, slot: u32, amount: Value) {
        let (flags, context, offset) = (self.flags(Region::Counters), self.context, self.module.layout.slot(slot));
        let before = self.ins().load(types::I64, flags, context, offset);
        let after = self.ins().iadd(before, amount);
        self.ins().store(flags, after, context, offset);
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

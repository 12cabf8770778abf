//! The two ways into a function, and the checks and countdowns that lead out of unoptimised code.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stoker_abi::convention;
use stoker_abi::layout::Header;
use stoker_abi::probe::{Action, When};
use stoker_abi::{Builtin, Countdown, Target, back_edge_weight};
use stoker_module::Repr;

use super::context::Region;
use super::{Frame, POINTER, Translator, calls, ir_type};
use crate::graph::{ENTRY, Loop, NodeId, Variable};

/// How the code is entered.
#[derive(Clone, Copy)]
pub enum Entry {
    /// By a call.
    Call,
    /// From unoptimised code that stands at this loop's header, and has left a copy of its frame image.
    Osr(Loop),
}

impl Translator<'_> {
    /// `registers` are the arguments that came in registers, after the context.
    pub fn enter_function(&mut self, frame: &mut Frame<'_>, registers: &[Value]) {
        let graph = frame.graph;
        self.set_position(self.module.body(frame.function).start);
        let params = self.module.function_type(frame.function).params();
        let arguments = self.receive(params, convention::arguments(params), registers);
        let argument = |variable: Variable| arguments.get(variable.local? as usize).copied();
        if frame.plan.is_none() {
            let size = graph.image.size(0);
            let fill = [self.image_address(frame, -(size as i32)), self.word_constant(0_u32), self.word_constant(size)];
            self.call_c(Builtin::MemSet, &fill);
            for (id, &variable) in graph.variables.iter().enumerate() {
                if let Some(value) = argument(variable) {
                    self.set(frame, id, value);
                } else if variable.repr == Repr::Ref {
                    let null = self.word_constant(0_u32);
                    self.set(frame, id, null);
                }
            }
        }
        for id in frame.live_values(ENTRY) {
            let variable = graph.variables[id];
            let value = argument(variable).unwrap_or_else(|| self.constant(variable.repr, 0));
            self.set(frame, id, value);
        }

        if !graph.is_leaf() || (self.settings.yieldpoints && !graph.inlined.is_empty()) {
            self.check_stack();
        }
        for &action in self.probes.at(self.position, When::Before) {
            let parameter = if let Action::PassParameter(_, index) = action { Some(index) } else { None };
            self.stack.extend(parameter.map(|index| arguments[index as usize]));
            self.probe(action, self.position);
            self.stack.clear();
        }
        if self.settings.countdowns {
            let expired = self.count_down(Target::Countdown(frame.function, Countdown::Entries), 1);
            self.rarely(expired, |this| {
                let function = this.word_constant(frame.function);
                this.call_preserving(Builtin::EntryExpired, &[function]);
            });
        }
    }

    pub fn enter_loop(&mut self, frame: &mut Frame<'_>, entered: Loop) {
        self.set_position(entered.start);
        let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
        let top = self.ins().load(POINTER, flags, buffer, 0);
        for id in frame.live_values(ENTRY) {
            let Variable { repr, image_offset, .. } = frame.graph.variables[id];
            let value = self.ins().load(ir_type(repr), flags, top, image_offset);
            if repr == Repr::Ref {
                self.references.add(value);
            }
            self.set(frame, id, value);
        }
        self.check_stack();
    }

    fn check_stack(&mut self) {
        let (pointer, limit) = (self.ins().get_stack_pointer(POINTER), self.load_field(POINTER, Header::STACK_LIMIT));
        let past_limit = self.ins().icmp(IntCC::UnsignedLessThan, pointer, limit);
        self.rarely(past_limit, |this| this.call_preserving(Builtin::Yield, &[]));
    }

    /// The frame has not grown since it was entered, so all that can have happened is that an interrupt has
    /// raised the limit to the top of the address space. Its sign tells, and needs no register.
    ///
    /// Cranelift reads the limit anew each time, since the builtin of the poll before may have changed it.
    pub fn poll(&mut self) {
        let limit = self.load_field(POINTER, Header::STACK_LIMIT);
        let raised = self.ins().icmp_imm_s(IntCC::SignedLessThan, limit, 0);
        self.rarely(raised, |this| this.call_preserving(Builtin::Yield, &[]));
    }

    /// Takes `weight` from a countdown, and tells whether it has expired.
    fn count_down(&mut self, countdown: Target, weight: i8) -> Value {
        let (flags, address) = (self.flags(Region::Counters), self.address_of(countdown));
        let before = self.ins().load(types::I32, flags, address, 0);
        let after = self.ins().iadd_imm_s(before, -i64::from(weight));
        self.ins().store(flags, after, address, 0);
        self.ins().icmp_imm_s(IntCC::SignedLessThan, after, 0)
    }

    /// Counts a turn of a loop, and offers the frame to optimised code if the countdown has expired.
    ///
    /// Only live variables are put in the image: the other code may load the rest, but can never use them. A frame
    /// whose references are not in its image stays where it is.
    pub fn count_back_edge(&mut self, frame: &Frame<'_>, latch: NodeId, turning: Loop) {
        if frame.resident().is_some() {
            return;
        }
        let countdown = Target::Countdown(frame.function, Countdown::Loops);
        let expired = self.count_down(countdown, back_edge_weight(turning.end - turning.start));
        self.rarely(expired, |this| {
            for variable in frame.live_values(latch) {
                let value = this.get(frame, variable);
                this.store_in_image(frame, variable, value);
            }
            let context = this.context;
            let (offset, top) = (this.word_constant(turning.start), this.image_address(frame, 0));
            let size = this.word_constant(frame.graph.image.size(turning.height));
            let code = this.call_c(Builtin::LoopExpired, &[context, offset, top, size]);

            let (leave, stay) = (this.new_block(), this.new_block());
            this.ins().brif(code, leave, &[], stay, &[]);
            this.begin_cold_block(leave);
            let signature = calls::signature(&[], this.module.function_type(frame.function).results());
            let signature = this.cursor.func.import_signature(signature);
            this.ins().return_call_indirect(signature, code, &[context]);
            this.begin_cold_block(stay);
        });
    }
}

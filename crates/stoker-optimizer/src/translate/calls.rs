//! Calls and returns, by the convention of [`stoker_abi::convention`].

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, Value, types};
use cranelift_codegen::isa::CallConv;
use stoker_abi::convention::{self, Passed};
use stoker_abi::layout::{Extent, FuncRef, Header};
use stoker_abi::{Builtin, Routine, Trap};
use stoker_module::instr::{Callee, RuntimeOp};
use stoker_module::{Repr, ValType};

use super::context::Region;
use super::exceptions::Code;
use super::stack::Values;
use super::symbols::Convention;
use super::{POINTER, Translator, ir_type};

/// The signature of a Wasm function: the context, and what else travels in registers.
pub fn signature(params: &[ValType], results: &[ValType]) -> Signature {
    let in_register = |(repr, passed)| (!matches!(passed, Passed::Buffer(_))).then(|| AbiParam::new(ir_type(repr)));
    Signature {
        params: [AbiParam::new(POINTER)]
            .into_iter()
            .chain(convention::arguments(params).filter_map(in_register))
            .collect(),
        returns: convention::results(results).filter_map(in_register).collect(),
        call_conv: CallConv::Tail,
    }
}

/// A callee that has passed its checks.
#[derive(Clone, Copy)]
enum Resolved {
    /// A function that the module defines.
    Defined(u32),
    /// A [`FuncRef`], and the context that it holds.
    Reference { reference: Value, context: Value },
}

impl Translator<'_> {
    pub fn call(&mut self, callee: Callee) {
        let (ty, resolved) = (callee.type_index(self.module), self.resolve(callee));
        let arguments = self.arguments(ty, resolved);
        let code = match resolved {
            Resolved::Defined(function) => Code::Named(self.routine(Routine::Function(function), Convention::Wasm(ty))),
            Resolved::Reference { reference, .. } => {
                Code::At(self.signature_of(Convention::Wasm(ty)), self.code_of(reference))
            }
        };
        let (registers, types) = (self.invoke(code, &arguments), self.module.types[ty as usize].results());
        let results = self.receive(types, convention::results(types), &registers);
        self.stack.extend(results);
    }

    pub fn tail_call(&mut self, callee: Callee) {
        let (ty, resolved) = (callee.type_index(self.module), self.resolve(callee));
        let arguments = self.arguments(ty, resolved);
        match resolved {
            Resolved::Defined(function) => {
                let callee = self.routine(Routine::Function(function), Convention::Wasm(ty));
                self.ins().return_call(callee, &arguments)
            }
            Resolved::Reference { reference, .. } => {
                let (signature, code) = (self.signature_of(Convention::Wasm(ty)), self.code_of(reference));
                self.ins().return_call_indirect(signature, code, &arguments)
            }
        };
    }

    pub fn leave(&mut self, results: &[ValType]) {
        let registers = self.send(convention::results(results), results.len());
        self.ins().return_(&registers);
    }

    pub fn call_runtime(&mut self, op: RuntimeOp, subject: u32, source: u32) {
        let operands = self.pop_many(op.operands());
        let mut arguments = Values::from_slice(&[self.context]);
        arguments.push(self.word_constant(u64::from(subject) | u64::from(source) << 32));
        arguments.extend(operands.into_iter().map(|operand| self.word(operand)));
        let result = self.call_c(op.into(), &arguments);
        if op.allocates() {
            self.mark_safepoint();
            self.references.add(result);
        }
        if let Some(repr) = op.result(self.module, subject) {
            self.nullary(|this| this.narrow(ir_type(repr), result));
        }
    }

    /// Replaces the top operand with the element that it selects for a call.
    pub fn element(&mut self, table: u32) {
        self.unary(|this, index| this.load_element(table, index, Trap::UndefinedElement));
    }

    /// The address that this instance's reference to one of the module's functions has.
    pub fn own_reference(&mut self, function: u32) -> Value {
        let (context, offset) = (self.context, self.layout.func_ref(function));
        self.ins().iadd_imm_s(context, i64::from(offset))
    }

    pub fn ref_func(&mut self, function: u32) {
        if function < self.module.imported.functions {
            let reference = self.load_field(POINTER, self.layout.imported_function(function));
            return self.push(reference);
        }
        let offset = self.layout.func_ref(function);
        let context = self.load_field(POINTER, offset + FuncRef::CONTEXT);
        let is_missing = self.ins().icmp_imm_s(IntCC::Equal, context, 0);
        self.rarely(is_missing, |this| {
            let function = this.word_constant(function);
            this.call_preserving(Builtin::MakeFuncRef, &[function]);
        });
        // The address comes from what the runtime has written, so that no load from it can be moved before that.
        let context = self.load_field(POINTER, offset + FuncRef::CONTEXT);
        self.nullary(|this| this.ins().iadd_imm_s(context, i64::from(offset)));
    }

    /// Pushes whether the top operand refers to a function that the module defines, in this instance.
    pub fn refers(&mut self, function: u32) {
        let (reference, expected) = (self.peek(0), self.own_reference(function));
        self.nullary(|this| this.ins().icmp(IntCC::Equal, reference, expected));
    }

    /// Pushes the same of an element that is within a table's least size.
    pub fn holds(&mut self, table: u32, index: u32, function: u32) {
        let (base, expected) =
            (self.extent_field(self.layout.table(table), Extent::BASE), self.own_reference(function));
        let (flags, address) =
            (self.flags(Region::Tables), self.ins().iadd_imm_s(base, i64::from(index) * i64::from(POINTER.bytes())));
        let element = self.ins().load(POINTER, flags, address, 0);
        self.nullary(|this| this.ins().icmp(IntCC::Equal, expected, element));
    }

    /// Counts a miss of the guards at `offset`, in the code of `function`, and reports its target when that is due.
    pub fn count_miss(&mut self, function: u32, offset: u32) {
        let (flags, context) = (self.flags(Region::Counters), self.context);
        let before = self.ins().load(types::I64, flags, context, Header::MISSES);
        let after = self.ins().iadd_imm_s(before, -1);
        self.ins().store(flags, after, context, Header::MISSES);
        let due = self.ins().icmp_imm_s(IntCC::SignedLessThan, after, 0);
        self.rarely(due, |this| {
            let arguments = [this.word_constant(u64::from(function) << 32 | u64::from(offset)), this.peek(0)];
            this.call_preserving(Builtin::GuardMissed, &arguments);
        });
    }

    pub fn count_cold_call(&mut self, function: u32) {
        let (flags, context) = (self.flags(Region::Counters), self.context);
        let before = self.ins().load(types::I32, flags, context, Header::COLD_CALLS);
        let after = self.ins().iadd_imm_s(before, 1);
        self.ins().store(flags, after, context, Header::COLD_CALLS);
        let function = self.constant(Repr::I32, function.into());
        self.ins().store(flags, function, context, Header::COLD_CALLER);
    }

    /// Traps unless the top operand may be called. A null reference traps by the first load through it.
    pub fn check_callee(&mut self, callee: Callee) {
        let reference = self.peek(0);
        if let Callee::Indirect { ty, table } = callee {
            let flags = self.trapping_flags(Region::Context, Trap::UninitializedElement);
            if self.module.table_holds_only(table, ty) {
                self.ins().load(POINTER, flags, reference, FuncRef::CONTEXT);
                return;
            }
            let actual = self.ins().load(types::I32, flags, reference, FuncRef::TYPE_ID);
            let differs = self.compare_type(IntCC::NotEqual, self.module.type_test(ty), actual);
            self.trap_if(differs, Trap::SignatureMismatch);
        } else {
            let flags = self.trapping_flags(Region::Context, Trap::NullFunction);
            self.ins().load(POINTER, flags, reference, FuncRef::CONTEXT);
        }
    }

    /// A call's target. Unless that is direct, it has been checked and is popped.
    fn resolve(&mut self, callee: Callee) -> Resolved {
        let reference = match callee {
            Callee::Direct(function) if function >= self.module.imported.functions => {
                return Resolved::Defined(function);
            }
            Callee::Direct(import) => self.load_field(POINTER, self.layout.imported_function(import)),
            Callee::Ref { .. } | Callee::Indirect { .. } => self.pop(),
        };
        let flags = self.flags(Region::Context);
        Resolved::Reference { reference, context: self.ins().load(POINTER, flags, reference, FuncRef::CONTEXT) }
    }

    /// The best code that a function reference has now.
    fn code_of(&mut self, reference: Value) -> Value {
        let flags = self.flags(Region::Context);
        let cell = self.ins().load(POINTER, flags, reference, FuncRef::CELL);
        self.ins().load(POINTER, flags, cell, 0)
    }

    /// Pops a call's arguments, and returns those for the registers, the context first.
    fn arguments(&mut self, ty: u32, callee: Resolved) -> Values {
        let params = self.module.types[ty as usize].params();
        let mut registers = self.send(convention::arguments(params), params.len());
        let context = match callee {
            Resolved::Defined(_) => self.context,
            Resolved::Reference { context, .. } => context,
        };
        registers.insert(0, context);
        registers
    }

    /// Pops `count` values, puts in the buffer those that travel there, and returns the rest.
    fn send(&mut self, places: impl Iterator<Item = (Repr, Passed)>, count: usize) -> Values {
        let mut registers = Values::new();
        for (value, (_, passed)) in self.pop_many(count).into_iter().zip(places) {
            if let Passed::Buffer(offset) = passed {
                let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
                self.ins().store(flags, value, buffer, offset);
            } else {
                registers.push(value);
            }
        }
        registers
    }

    /// Joins the values that came in registers with those that came in the buffer.
    pub fn receive(
        &mut self,
        types: &[ValType],
        places: impl Iterator<Item = (Repr, Passed)>,
        registers: &[Value],
    ) -> Values {
        let mut registers = registers.iter();
        let value = |(repr, passed)| match passed {
            Passed::Buffer(offset) => {
                let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
                self.ins().load(ir_type(repr), flags, buffer, offset)
            }
            _ => *registers.next().expect("the signature was made from the same types"),
        };
        let values: Values = places.map(value).collect();
        types.iter().zip(&values).for_each(|(&ty, &value)| self.references.add_typed(ty, value));
        values
    }
}

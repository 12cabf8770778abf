//! Calls: to functions, through references, and to the runtime.

use stoker_abi::Trap;
use stoker_abi::convention::{self, Passed};
use stoker_abi::layout::{FuncRef, Header};
use stoker_abi::probe::When;
use stoker_module::instr::{Callee, RuntimeOp};
use stoker_module::{FuncType, Repr};

use crate::codegen::Codegen;
use crate::front::isa::{Address, Condition, Register};
use crate::front::value::Location;
use crate::masm::*;

impl<'m, I: Backend> Codegen<'m, I>
where
    Self: MacroAssembler<I>,
{
    /// A debug counter is no function at all: a probe before the call does the counting.
    #[inline]
    fn is_counter(&self, callee: Callee) -> bool {
        matches!(callee, Callee::Direct(function)
            if function < self.module.imported.functions && self.module.counter(function).is_some())
    }

    fn callee_type(&self, callee: Callee) -> &'m FuncType {
        &self.module.types[callee.type_index(self.module) as usize]
    }

    pub fn call(&mut self, callee: Callee) {
        if self.is_counter(callee) {
            self.pop();
            return;
        }
        let ty = self.callee_type(callee);
        self.check_callee(callee);
        let cell = self.pass_arguments(callee, ty);
        self.call_function(cell);
        self.safepoint();
        for (repr, passed) in convention::results(ty.results()) {
            match passed {
                Passed::Integer(number) => {
                    let reg = I::RESULTS[usize::from(number)];
                    self.receive(repr, reg, reg);
                    self.push_reg(repr, reg);
                }
                Passed::Vector(number) => self.push_reg(repr, I::Reg::vector(number)),
                Passed::Buffer(offset) => {
                    let (address, slot) = (self.buffer(offset), self.operand_slot(self.stack.len()));
                    self.copy_to_slot(repr, slot, address);
                    self.push_slot(repr);
                }
            }
        }
    }

    pub fn return_call(&mut self, callee: Callee) {
        if self.is_counter(callee) {
            return self.return_();
        }
        self.check_callee(callee);
        self.probe(self.position, When::Leaving);
        let cell = self.pass_arguments(callee, self.callee_type(callee));
        self.tail_call_function(cell);
        self.reachable = false;
    }

    /// Unless the call is direct, leaves a checked reference to its target on top of the stack.
    #[inline(always)]
    fn check_callee(&mut self, callee: Callee) {
        match callee {
            Callee::Direct(_) => return,
            Callee::Indirect { ty, table } => self.check_element(ty, table),
            Callee::Ref { .. } => {
                let value = self.pop();
                let reference = self.writable(value);
                self.load_checked(I::SCRATCH, I::Address::at(reference, FuncRef::TYPE_ID), Trap::NullFunction);
                self.push_reg(Repr::I64, reference);
            }
        }
        self.probe(self.position, When::Calling);
    }

    fn check_element(&mut self, ty: u32, table: u32) {
        let reference = self.pop_element(table, Trap::UndefinedElement);
        let test = self.module.type_test(ty);
        let spare = if test.depth.is_some() { self.allocate(Repr::I64) } else { I::SCRATCH };
        self.load_checked(I::SCRATCH, I::Address::at(reference, FuncRef::TYPE_ID), Trap::UninitializedElement);
        self.test_type_id(test, spare);
        self.trap_if(I::Cond::NOT_EQUAL, Trap::SignatureMismatch);
        self.push_reg(Repr::I64, reference);
    }

    /// Pops the arguments to where the callee expects them, its context included.
    #[inline(always)]
    fn pass_arguments(&mut self, callee: Callee, ty: &FuncType) -> Cell {
        if !matches!(callee, Callee::Direct(_)) {
            let reference = self.pop();
            self.plan_move(Repr::I64, I::SPARE, self.source(reference));
        }
        self.send(ty.params().len(), convention::arguments(ty.params()), I::ARGUMENTS);
        self.give_up_registers();
        if let Callee::Direct(function) = callee {
            if function >= self.module.imported.functions {
                self.move_reg(Repr::I64, I::CONTEXT_ARGUMENT, I::CONTEXT);
                return Cell::Of(function);
            }
            self.load(Repr::I64, I::SPARE, I::Address::at(I::CONTEXT, self.layout.imported_function(function)));
        }
        self.load(Repr::I64, I::CONTEXT_ARGUMENT, I::Address::at(I::SPARE, FuncRef::CONTEXT));
        self.load(Repr::I64, I::SPARE, I::Address::at(I::SPARE, FuncRef::CELL));
        Cell::Loaded
    }

    /// Pops `count` arguments or results: into the buffer at once, and into registers by planned moves.
    #[inline(always)]
    pub fn send(&mut self, count: usize, places: impl Iterator<Item = (Repr, Passed)>, gprs: &[I::Reg]) {
        let first = self.stack.len() - count;
        for (height, (repr, passed)) in (first..).zip(places) {
            let value = self.stack[height];
            if let Location::Reg(reg) = value.location() {
                self.regs.release(reg);
            }
            let source = self.source(value);
            match passed {
                Passed::Integer(number) => self.plan_move(repr, gprs[usize::from(number)], source),
                Passed::Vector(number) => self.plan_move(repr, I::Reg::vector(number), source),
                Passed::Buffer(offset) => {
                    let address = self.buffer(offset);
                    self.move_to_memory(repr, address, source);
                }
            }
        }
        self.stack.truncate(first);
    }

    /// Pops integers into registers, the top one into the last, and makes ready to call the runtime.
    pub fn pass_integers(&mut self, regs: &[I::Reg]) {
        for &reg in regs.iter().rev() {
            let value = self.pop();
            self.plan_move(value.repr(), reg, self.source(value));
        }
        self.give_up_registers();
    }

    /// Saves the operands that outlive a call, and then makes the planned moves.
    #[inline(always)]
    pub fn give_up_registers(&mut self) {
        for reg in self.regs.held() {
            self.spill(reg);
        }
        self.finish_moves();
        self.regs.cache.clear();
    }

    /// The address of a place in the store's buffer, by way of [`Isa::SCRATCH`].
    ///
    /// Places are visited in order, so the first loads the register for the rest.
    pub fn buffer(&mut self, offset: i32) -> I::Address {
        if offset == 0 {
            self.load(Repr::I64, I::SCRATCH, I::Address::at(I::CONTEXT, Header::STORE));
        }
        I::Address::at(I::SCRATCH, offset)
    }

    pub fn call_runtime(&mut self, op: RuntimeOp, subject: u32, source: u32) {
        let [context, immediates, operands @ ..] = I::BUILTIN_ARGUMENTS;
        self.pass_integers(&operands[..op.operands()]);
        self.move_reg(Repr::I64, context, I::CONTEXT);
        self.move_int(immediates, u64::from(subject) | u64::from(source) << 32);
        self.call_builtin(op.into());
        if op.allocates() {
            self.safepoint();
        }
        if let Some(repr) = op.result(self.module, subject) {
            self.receive(repr, I::RESULTS[0], I::BUILTIN_RESULT);
            self.push_reg(repr, I::RESULTS[0]);
        }
    }
}

//! Calls: to functions, through references, and to the runtime.

use stoker_abi::convention::{self, Passed};
use stoker_abi::layout::{FuncRef, Header};
use stoker_abi::probe::When;
use stoker_abi::{Builtin, Routine, Target, Trap};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{ARGUMENT_GPRS, Cond, Mem, RAX, RDI, RESULT_GPRS, RSI, Reg, Rip, xmm};
use stoker_module::instr::{Callee, RuntimeOp};
use stoker_module::{FuncType, Repr};

use crate::front::registers::{CONTEXT, SCRATCH};
use crate::front::value::Location;
use crate::x64::Codegen;

/// The word that holds the address of a callee's code.
enum Cell {
    Of(u32),
    /// Its address is in `rax`.
    Loaded,
}

impl<'m> Codegen<'m> {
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
        match self.pass_arguments(callee, ty) {
            Cell::Of(function) => {
                self.asm.call_patchable();
                self.relocate(Target::Code(Routine::Function(function)), 0);
                self.called();
            }
            Cell::Loaded => {
                self.asm.call(Mem::at(RAX, 0));
                self.called();
            }
        }
        self.safepoint();
        for (repr, passed) in convention::results(ty.results()) {
            match passed {
                Passed::Integer(number) => self.push_result(repr, RESULT_GPRS[usize::from(number)]),
                Passed::Vector(number) => self.push_reg(repr, xmm(number)),
                Passed::Buffer(offset) => {
                    let (address, slot) = (self.buffer(offset), self.operand_slot(self.stack.len()));
                    self.copy_memory(repr, slot, address);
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
        self.tear_down();
        match cell {
            Cell::Of(function) => {
                self.asm.jump_indirect(Rip);
                self.relocate(Target::Cell(Routine::Function(function)), 0);
            }
            Cell::Loaded => self.asm.jump_indirect(Mem::at(RAX, 0)),
        }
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
                self.may_trap(Trap::NullFunction);
                self.asm.mov(W32, SCRATCH, Mem::at(reference, FuncRef::TYPE_ID));
                self.push_reg(Repr::I64, reference);
            }
        }
        self.probe(self.position, When::Calling);
    }

    fn check_element(&mut self, ty: u32, table: u32) {
        let reference = self.pop_element(table, Trap::UndefinedElement);
        let test = self.module.type_test(ty);
        let spare = if test.depth.is_some() { self.allocate(Repr::I64) } else { SCRATCH };
        self.may_trap(Trap::UninitializedElement);
        self.asm.mov(W32, SCRATCH, Mem::at(reference, FuncRef::TYPE_ID));
        self.test_type_id(test, spare);
        self.trap_if(Cond::NOT_EQUAL, Trap::SignatureMismatch);
        self.push_reg(Repr::I64, reference);
    }

    /// Pops the arguments to where the callee expects them, its context included.
    #[inline(always)]
    fn pass_arguments(&mut self, callee: Callee, ty: &FuncType) -> Cell {
        if !matches!(callee, Callee::Direct(_)) {
            let reference = self.pop();
            self.plan_move(Repr::I64, RAX, self.source(reference));
        }
        self.send(ty.params().len(), convention::arguments(ty.params()), &ARGUMENT_GPRS);
        self.give_up_registers();
        if let Callee::Direct(function) = callee {
            if function >= self.module.imported.functions {
                self.asm.mov(W64, RDI, CONTEXT);
                return Cell::Of(function);
            }
            self.asm.mov(W64, RAX, Mem::at(CONTEXT, self.layout.imported_function(function)));
        }
        self.asm.mov(W64, RDI, Mem::at(RAX, FuncRef::CONTEXT));
        self.asm.mov(W64, RAX, Mem::at(RAX, FuncRef::CELL));
        Cell::Loaded
    }

    /// Pops `count` arguments or results: into the buffer at once, and into registers by planned moves.
    #[inline(always)]
    pub fn send(&mut self, count: usize, places: impl Iterator<Item = (Repr, Passed)>, gprs: &[Reg]) {
        let first = self.stack.len() - count;
        for (height, (repr, passed)) in (first..).zip(places) {
            let value = self.stack[height];
            if let Location::Reg(reg) = value.location() {
                self.regs.release(reg);
            }
            let source = self.source(value);
            match passed {
                Passed::Integer(number) => self.plan_move(repr, gprs[usize::from(number)], source),
                Passed::Vector(number) => self.plan_move(repr, xmm(number), source),
                Passed::Buffer(offset) => {
                    let address = self.buffer(offset);
                    self.move_to_memory(repr, address, source);
                }
            }
        }
        self.stack.truncate(first);
    }

    /// Pops integers into registers, the top one into the last, and makes ready to call the runtime.
    pub fn pass_integers(&mut self, regs: &[Reg]) {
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

    /// The address of a place in the store's buffer, by way of [`SCRATCH`].
    ///
    /// Places are visited in order, so the first loads the register for the rest.
    pub fn buffer(&mut self, offset: i32) -> Mem {
        if offset == 0 {
            self.asm.mov(W64, SCRATCH, Mem::at(CONTEXT, Header::STORE));
        }
        Mem::at(SCRATCH, offset)
    }

    #[inline(always)]
    fn push_result(&mut self, repr: Repr, reg: Reg) {
        self.zero_extend(repr, reg);
        self.push_reg(repr, reg);
    }

    pub fn call_builtin(&mut self, builtin: Builtin) {
        self.asm.call(Rip);
        self.relocate(Target::Cell(Routine::Builtin(builtin)), 0);
        self.called();
    }

    pub fn call_runtime(&mut self, op: RuntimeOp, subject: u32, source: u32) {
        self.pass_integers(&ARGUMENT_GPRS[1..][..op.operands()]);
        self.asm.mov(W64, RDI, CONTEXT);
        self.asm.mov_imm(RSI, u64::from(subject) | u64::from(source) << 32);
        self.call_builtin(op.into());
        if op.allocates() {
            self.safepoint();
        }
        if let Some(repr) = op.result(self.module, subject) {
            self.push_result(repr, RAX);
        }
    }
}

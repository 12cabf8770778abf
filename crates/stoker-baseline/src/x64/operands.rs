//! The operand stack, and getting operands into registers.
//!
//! An emitter pops its operands, asks for each in the form that it needs, and pushes its result. Every
//! register that it is handed stays locked until the next instruction, so it has none to give back.

use stoker_asm::x64::{Cond, Reg, Rm};
use stoker_module::Repr;

use super::{Codegen, width};
use crate::front::registers::RegSet;
use crate::front::value::{Location, Source, Value};

/// Only this many operands, from the bottom, may be a [`Location::Local`] or a [`Location::Const`]. Real code is
/// hardly ever deeper, and the limit bounds the search for them at every assignment and every block.
pub const LAZY_HEIGHT: usize = 32;

impl Codegen<'_> {
    #[inline(always)]
    pub fn push_reg(&mut self, repr: Repr, reg: Reg) {
        self.regs.hold(reg, self.stack.len());
        self.stack.push(Value::new(repr, Location::Reg(reg)));
    }

    /// Pushes a local or a constant, emitting nothing if that can wait.
    #[inline(always)]
    pub fn push_lazy(&mut self, value: Value) {
        if self.stack.len() < LAZY_HEIGHT { self.stack.push(value) } else { self.push_copy(value) }
    }

    #[cold]
    #[inline(never)]
    fn push_copy(&mut self, value: Value) {
        let reg = self.writable(value);
        self.push_reg(value.repr(), reg);
    }

    /// Pushes an operand that is, or is about to be, in its slot.
    pub fn push_slot(&mut self, repr: Repr) {
        let slot = self.operand_slot(self.stack.len());
        self.map.settled(repr, self.stack.len());
        self.stack.push(Value::new(repr, Location::Slot(slot)));
    }

    /// Pushes the result of a one-byte instruction, which is in the flags.
    #[inline(always)]
    pub fn push_condition(&mut self, cond: Cond) {
        if self.next().feeds_condition() { self.condition = Some(cond) } else { self.push_boolean(cond) }
    }

    pub fn push_boolean(&mut self, cond: Cond) {
        let reg = self.result(Repr::I32);
        self.asm.set(cond, reg);
        self.asm.movzx(1, reg, reg);
        self.push_reg(Repr::I32, reg);
    }

    #[inline(always)]
    pub fn top(&self) -> Value {
        *self.stack.last().expect("the operand was validated")
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Value {
        let value = self.stack.pop().expect("the operand was validated");
        if let Location::Reg(reg) = value.location() {
            self.regs.release(reg);
            self.regs.lock(reg);
        }
        value
    }

    #[inline(always)]
    pub fn pop_reg(&mut self) -> Reg {
        let value = self.pop();
        self.readable(value)
    }

    /// Pops an integer, and leaves flags that meet the returned condition if it is not zero.
    #[inline(always)]
    pub fn pop_condition(&mut self) -> Cond {
        self.condition.take().unwrap_or_else(|| self.pop_and_test())
    }

    fn pop_and_test(&mut self) -> Cond {
        let value = self.pop();
        let reg = self.readable(value);
        self.asm.test(width(value.repr()), reg, reg);
        Cond::NOT_EQUAL
    }

    /// Where a value can be read from now. This emits nothing and locks nothing.
    #[inline(always)]
    pub fn source(&self, value: Value) -> Source {
        match value.location() {
            Location::Local(local) => {
                self.regs.find(local).map_or_else(|| Source::Slot(self.local(local).1), Source::Reg)
            }
            Location::Reg(reg) => Source::Reg(reg),
            Location::Const(value) => Source::Const(value),
            Location::Slot(slot) => Source::Slot(slot),
        }
    }

    /// A popped value in a register that must not be overwritten.
    #[inline(always)]
    pub fn readable(&mut self, value: Value) -> Reg {
        match value.location() {
            Location::Reg(reg) => reg,
            Location::Local(local) => self.cached(local),
            _ => self.copy(value),
        }
    }

    #[inline(always)]
    fn cached(&mut self, local: u16) -> Reg {
        let Some(reg) = self.regs.find(local) else { return self.fill_cache(local) };
        self.regs.lock(reg);
        reg
    }

    fn fill_cache(&mut self, local: u16) -> Reg {
        let (repr, slot) = self.local(local);
        let reg = self.allocate(repr);
        self.load(repr, reg, slot);
        self.regs.remember(local, reg);
        reg
    }

    /// A popped value in a register that may be overwritten.
    #[inline(always)]
    pub fn writable(&mut self, value: Value) -> Reg {
        if let Location::Reg(reg) = value.location() { reg } else { self.copy(value) }
    }

    /// A value in a new register.
    pub fn copy(&mut self, value: Value) -> Reg {
        let source = self.source(value);
        let reg = self.allocate(value.repr());
        self.move_to_reg(value.repr(), reg, source);
        reg
    }

    /// A popped value as an instruction's `r/m` operand.
    #[inline(always)]
    pub fn reg_or_slot(&mut self, value: Value) -> Rm {
        match self.source(value) {
            Source::Reg(reg) => {
                self.regs.lock(reg);
                Rm::Reg(reg)
            }
            Source::Slot(slot) => Rm::Slot(slot),
            Source::Const(_) => Rm::Reg(self.copy(value)),
        }
    }

    /// A popped value as something that one instruction can write to memory.
    #[inline(always)]
    pub fn const_or_reg(&mut self, value: Value) -> Source {
        value.constant().map_or_else(|| Source::Reg(self.readable(value)), Source::Const)
    }

    /// A register that differs from all others in use by this instruction.
    #[inline(always)]
    pub fn allocate(&mut self, repr: Repr) -> Reg {
        let class = RegSet::class(repr);
        self.regs.allocate(class).unwrap_or_else(|| self.allocate_by_spilling(class))
    }

    #[cold]
    #[inline(never)]
    fn allocate_by_spilling(&mut self, class: RegSet) -> Reg {
        let reg = self.regs.deepest(class).expect("no instruction locks every register");
        self.spill(reg);
        self.regs.lock(reg);
        reg
    }

    /// A register for a result. It may be that of an operand, so write it only once they have been read.
    #[inline(always)]
    pub fn result(&mut self, repr: Repr) -> Reg {
        self.regs.unlock_all();
        self.allocate(repr)
    }

    /// Frees a register for an instruction that can use no other. A popped operand may still be in it.
    pub fn vacate(&mut self, reg: Reg) {
        if self.regs.held().contains(reg) {
            self.spill(reg);
        }
        self.regs.cache.evict(reg);
        self.regs.lock(reg);
    }

    /// Moves the operand that holds a register to its slot.
    pub fn spill(&mut self, reg: Reg) {
        self.settle(self.regs.height(reg));
    }

    /// Puts the operand at `height` in its slot.
    pub fn settle(&mut self, height: usize) {
        let (value, slot) = (self.stack[height], self.operand_slot(height));
        match value.location() {
            Location::Slot(_) => return,
            Location::Reg(reg) => self.regs.release(reg),
            Location::Local(_) | Location::Const(_) => {}
        }
        self.move_to_slot(value.repr(), slot, self.source(value));
        self.map.settled(value.repr(), height);
        self.stack[height] = Value::new(value.repr(), Location::Slot(slot));
    }

    /// Puts every operand in its slot.
    #[inline(always)]
    pub fn settle_all(&mut self) {
        for height in 0..self.stack.len().min(LAZY_HEIGHT) {
            self.settle(height);
        }
        for reg in self.regs.held() {
            self.spill(reg);
        }
    }

    /// Drops the operands from `height` up. None below may hold a register.
    #[inline(always)]
    pub fn truncate(&mut self, height: usize) {
        self.stack.truncate(height);
        self.regs.release_all();
    }
}

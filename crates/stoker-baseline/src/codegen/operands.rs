//! The operand stack, and getting operands into registers.
//!
//! An emitter pops its operands, asks for each in the form that it needs, and pushes its result. Every
//! register that it is handed stays locked until the next instruction, so it has none to give back.

use stoker_module::Repr;

use super::Codegen;
use crate::front::reg_set::RegSet;
use crate::front::value::{Location, Source, Value};
use crate::masm::*;

/// Only this many operands, from the bottom, may be a [`Location::Local`] or a [`Location::Const`]. Real code is
/// hardly ever deeper, and the limit bounds the search for them at every assignment and every block.
pub const LAZY_HEIGHT: usize = 32;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    #[inline(always)]
    pub fn push_reg(&mut self, repr: Repr, reg: I::Reg) {
        self.regs.hold(reg, self.stack.len());
        self.stack.push(Value::new(repr, Location::Reg(reg)));
    }

    /// Pushes a local or a constant, emitting nothing if that can wait.
    #[inline(always)]
    pub fn push_lazy(&mut self, value: Value<I>) {
        if self.stack.len() < LAZY_HEIGHT { self.stack.push(value) } else { self.push_copy(value) }
    }

    #[cold]
    #[inline(never)]
    fn push_copy(&mut self, value: Value<I>) {
        let reg = self.writable(value);
        self.push_reg(value.repr(), reg);
    }

    /// Pushes an operand that is, or is about to be, in its slot.
    pub fn push_slot(&mut self, repr: Repr) {
        let slot = self.operand_slot(self.stack.len());
        self.map.settled(repr, self.stack.len());
        self.stack.push(Value::new(repr, Location::Slot(slot)));
    }

    /// Pushes the result of a one-byte instruction, which is whether a condition holds.
    #[inline(always)]
    pub fn push_condition(&mut self, cond: I::Cond) {
        if self.next().feeds_condition() { self.condition = Some(cond) } else { self.push_boolean(cond) }
    }

    pub fn push_boolean(&mut self, cond: I::Cond) {
        let reg = self.result(Repr::I32);
        self.set_if(cond, reg);
        self.push_reg(Repr::I32, reg);
    }

    #[inline(always)]
    pub fn top(&self) -> Value<I> {
        *self.stack.last().expect("the operand was validated")
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Value<I> {
        let value = self.stack.pop().expect("the operand was validated");
        if let Location::Reg(reg) = value.location() {
            self.regs.release(reg);
            self.regs.lock(reg);
        }
        value
    }

    #[inline(always)]
    pub fn pop_reg(&mut self) -> I::Reg {
        let value = self.pop();
        self.readable(value)
    }

    /// Pops two operands whose order does not matter: a constant goes right, and a temporary left.
    #[inline(always)]
    pub fn pop_commutative(&mut self) -> (Value<I>, Value<I>) {
        let (right, left) = (self.pop(), self.pop());
        if right.is_temporary() && !left.is_temporary() || left.constant().is_some() {
            (right, left)
        } else {
            (left, right)
        }
    }

    /// Pops an integer, and returns a condition that holds if it is not zero.
    #[inline(always)]
    pub fn pop_condition(&mut self) -> I::Cond {
        self.condition.take().unwrap_or_else(|| self.pop_and_test())
    }

    fn pop_and_test(&mut self) -> I::Cond {
        let value = self.pop();
        let reg = self.readable(value);
        self.is_nonzero(value.repr(), reg)
    }

    /// Where a value can be read from now. This emits nothing and locks nothing.
    #[inline(always)]
    pub fn source(&self, value: Value<I>) -> Source<I> {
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
    pub fn readable(&mut self, value: Value<I>) -> I::Reg {
        match value.location() {
            Location::Reg(reg) => reg,
            Location::Local(local) => self.cached(local),
            _ => self.copy(value),
        }
    }

    #[inline(always)]
    fn cached(&mut self, local: u16) -> I::Reg {
        let Some(reg) = self.regs.find(local) else { return self.fill_cache(local) };
        self.regs.lock(reg);
        reg
    }

    fn fill_cache(&mut self, local: u16) -> I::Reg {
        let (repr, slot) = self.local(local);
        let reg = self.allocate(repr);
        self.load_slot(repr, reg, slot);
        self.regs.remember(local, reg);
        reg
    }

    /// A popped value in a register that may be overwritten.
    #[inline(always)]
    pub fn writable(&mut self, value: Value<I>) -> I::Reg {
        if let Location::Reg(reg) = value.location() { reg } else { self.copy(value) }
    }

    /// A value in a new register.
    pub fn copy(&mut self, value: Value<I>) -> I::Reg {
        let source = self.source(value);
        let reg = self.allocate(value.repr());
        self.move_to_reg(value.repr(), reg, source);
        reg
    }

    /// A popped value as something that can be written to memory.
    #[inline(always)]
    pub fn const_or_reg(&mut self, value: Value<I>) -> Source<I> {
        value.constant().map_or_else(|| Source::Reg(self.readable(value)), Source::Const)
    }

    /// A register that differs from all others in use by this instruction.
    #[inline(always)]
    pub fn allocate(&mut self, repr: Repr) -> I::Reg {
        let class = RegSet::class(repr);
        self.regs.allocate(class).unwrap_or_else(|| self.allocate_by_spilling(class))
    }

    #[cold]
    #[inline(never)]
    fn allocate_by_spilling(&mut self, class: RegSet<I>) -> I::Reg {
        let reg = self.regs.deepest(class).expect("no instruction locks every register");
        self.spill(reg);
        self.regs.lock(reg);
        reg
    }

    /// A register for a result. It may be that of an operand, so write it only once they have been read.
    #[inline(always)]
    pub fn result(&mut self, repr: Repr) -> I::Reg {
        self.regs.unlock_all();
        self.allocate(repr)
    }

    /// The same for a one-byte instruction. If its result is about to be assigned to a resident, this is the resident's.
    #[inline(always)]
    pub fn destination(&mut self, repr: Repr) -> I::Reg {
        self.assigned_home(repr, 1).unwrap_or_else(|| self.result(repr))
    }

    /// Frees a register for an instruction that can use no other. A popped operand may still be in it.
    pub fn vacate(&mut self, reg: I::Reg) {
        if self.regs.held().contains(reg) {
            self.spill(reg);
        }
        self.regs.cache.evict(reg);
        self.regs.lock(reg);
    }

    /// Moves the operand that holds a register to its slot.
    pub fn spill(&mut self, reg: I::Reg) {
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

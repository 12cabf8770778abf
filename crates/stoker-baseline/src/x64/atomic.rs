//! Atomic accesses.
//!
//! Every write is a locked instruction, and so a full barrier. A plain load is then sequentially consistent.

use stoker_abi::Trap;
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::{Alu, Cond, Exchange, MulDiv, RAX};
use stoker_module::instr::{Access, Atomic, MemArg, Rmw};

use crate::masm::*;
use crate::x64::Codegen;

impl Atomics for Codegen<'_> {
    #[inline(never)]
    fn atomic(&mut self, op: Atomic, access: Access, at: MemArg) {
        match op {
            Atomic::Load => {
                let address = self.pop_aligned_address(at, access.bytes);
                self.push_loaded(access, address, Some(Trap::MemoryOutOfBounds));
            }
            Atomic::Store => {
                self.exchange(Exchange::Plain, access, at);
                self.pop();
            }
            Atomic::Rmw(Rmw::Exchange) => self.exchange(Exchange::Plain, access, at),
            Atomic::Rmw(Rmw::Add) => self.exchange(Exchange::Add, access, at),
            Atomic::Rmw(Rmw::Sub) => {
                let value = self.pop();
                let negated = self.writable(value);
                self.asm.mul_div(MulDiv::Neg, W64, negated);
                self.push_reg(access.repr, negated);
                self.exchange(Exchange::Add, access, at);
            }
            Atomic::Rmw(Rmw::And) => self.update_in_loop(Alu::And, access, at),
            Atomic::Rmw(Rmw::Or) => self.update_in_loop(Alu::Or, access, at),
            Atomic::Rmw(Rmw::Xor) => self.update_in_loop(Alu::Xor, access, at),
            Atomic::CompareExchange => self.compare_exchange(access, at),
        }
    }

    fn fence(&mut self) {
        self.asm.mfence();
    }
}

impl Codegen<'_> {
    fn exchange(&mut self, op: Exchange, Access { repr, bytes, .. }: Access, at: MemArg) {
        let value = self.pop();
        let reg = self.writable(value);
        let address = self.pop_aligned_address(at, bytes);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.exchange(op, bytes, address, reg);
        if bytes < 4 {
            self.asm.movzx(bytes, reg, reg);
        }
        self.push_reg(repr, reg);
    }

    /// No instruction both does such an operation and yields the old value.
    fn update_in_loop(&mut self, op: Alu, Access { repr, bytes, .. }: Access, at: MemArg) {
        self.vacate(RAX);
        let (operand, updated) = (self.pop_reg(), self.allocate(repr));
        let address = self.pop_aligned_address(at, bytes);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.movzx(bytes, RAX, address);
        let again = self.asm.offset();
        self.asm.mov(W64, updated, RAX);
        self.asm.alu(op, W64, updated, operand);
        self.asm.exchange(Exchange::Compare, bytes, address, updated);
        self.asm.jump_back(Cond::NOT_EQUAL, again);
        self.push_reg(repr, RAX);
    }

    fn compare_exchange(&mut self, Access { repr, bytes, .. }: Access, at: MemArg) {
        self.vacate(RAX);
        let (replacement, expected) = (self.pop_reg(), self.pop());
        self.move_to_reg(repr, RAX, self.source(expected));
        let address = self.pop_aligned_address(at, bytes);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.exchange(Exchange::Compare, bytes, address, replacement);
        if u32::from(bytes) < repr.size() {
            self.asm.movzx(bytes, RAX, RAX);
        }
        self.push_reg(repr, RAX);
    }
}

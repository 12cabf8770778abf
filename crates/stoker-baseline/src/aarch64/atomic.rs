//! Atomic accesses, with the Large System Extensions.
//!
//! Every read acquires and every write releases. The processor never lets an acquire pass an earlier release, so they are
//! sequentially consistent, among themselves and with Cranelift's exclusive loads and stores.

use stoker_abi::Trap;
use stoker_asm::aarch64::Width::W64;
use stoker_asm::aarch64::{self as asm, Alu, Barrier, ZR};
use stoker_module::instr::{Access, Atomic, MemArg, Rmw};

use super::Codegen;
use crate::masm::*;

impl Atomics for Codegen<'_> {
    #[inline(never)]
    fn atomic(&mut self, op: Atomic, access: Access, at: MemArg) {
        match op {
            Atomic::Load => self.atomic_load(access, at),
            Atomic::Store => self.atomic_store(access, at),
            Atomic::Rmw(op) => self.read_modify_write(op, access, at),
            Atomic::CompareExchange => self.compare_exchange(access, at),
        }
    }

    fn fence(&mut self) {
        self.asm.barrier(Barrier::DmbIsh);
    }
}

impl Codegen<'_> {
    fn atomic_load(&mut self, Access { repr, bytes, .. }: Access, at: MemArg) {
        let address = self.pop_aligned_address(at, bytes);
        let to = self.result(repr);
        let pointer = self.pointer(address);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.load_acquire(bytes, to, pointer);
        self.push_reg(repr, to);
    }

    fn atomic_store(&mut self, Access { bytes, .. }: Access, at: MemArg) {
        let value = self.pop();
        let from = self.readable_or_zero(value);
        let address = self.pop_aligned_address(at, bytes);
        let pointer = self.pointer(address);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.store_release(bytes, from, pointer);
    }

    fn read_modify_write(&mut self, op: Rmw, Access { repr, bytes, .. }: Access, at: MemArg) {
        // To subtract is to add the negation, and to mask is to clear the complement.
        let (instruction, preparation) = match op {
            Rmw::Add => (asm::Atomic::Add, None),
            Rmw::Sub => (asm::Atomic::Add, Some(Alu::Sub)),
            Rmw::And => (asm::Atomic::Clear, Some(Alu::Orn)),
            Rmw::Or => (asm::Atomic::Set, None),
            Rmw::Xor => (asm::Atomic::Eor, None),
            Rmw::Exchange => (asm::Atomic::Swap, None),
        };
        let value = self.pop();
        let mut operand = self.readable_or_zero(value);
        let address = self.pop_aligned_address(at, bytes);
        let old = self.allocate(repr);
        if let Some(preparation) = preparation {
            self.asm.alu(preparation, W64, old, ZR, operand);
            operand = old;
        }
        let pointer = self.pointer(address);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.atomic(instruction, bytes, operand, old, pointer);
        self.push_reg(repr, old);
    }

    /// The instruction compares only as many bits as it moves, and clears the rest of its result.
    fn compare_exchange(&mut self, Access { repr, bytes, .. }: Access, at: MemArg) {
        let (replacement, expected) = (self.pop(), self.pop());
        let (replacement, old) = (self.readable_or_zero(replacement), self.writable(expected));
        let address = self.pop_aligned_address(at, bytes);
        let pointer = self.pointer(address);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.asm.compare_and_swap(bytes, old, replacement, pointer);
        self.push_reg(repr, old);
    }
}

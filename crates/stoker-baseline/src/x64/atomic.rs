//! Atomic accesses.
//!
//! Every write is a locked instruction, and so a full barrier. A plain load is then sequentially consistent.

use stoker_abi::Trap;
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, Exchange, Mem, MulDiv, RAX};
use stoker_module::Repr;
use stoker_module::instr::{Access, Atomic, MemArg, Rmw, RuntimeOp};

use super::Codegen;
use crate::front::registers::SCRATCH;

impl Codegen<'_> {
    #[inline(never)]
    pub fn atomic(&mut self, op: Atomic, access: Access, at: MemArg) {
        match op {
            Atomic::Load => {
                let address = self.pop_aligned_address(at, access.bytes);
                self.load_access(access, address, Some(Trap::MemoryOutOfBounds));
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

    /// A memory's base is aligned, so only the low bits of the address and of the offset matter.
    fn pop_aligned_address(&mut self, at: MemArg, bytes: u8) -> Mem {
        if bytes > 1 {
            self.move_to_reg(Repr::I32, SCRATCH, self.source(self.top()));
            let excess = at.offset % u64::from(bytes);
            if excess != 0 {
                self.asm.alu_imm(Alu::Add, W32, SCRATCH, excess as i32);
            }
            self.asm.test_imm(W32, SCRATCH, i32::from(bytes - 1));
            self.trap_if(Cond::NOT_EQUAL, Trap::UnalignedAtomic);
        }
        self.pop_address(at, bytes)
    }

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

    pub fn futex(&mut self, op: RuntimeOp, at: MemArg) {
        self.int_const(Repr::I64, at.offset);
        self.call_runtime(op, at.memory, 0);
    }
}

//! Atomic accesses.
//!
//! Cranelift forgets what it knows of memory, and so of a memory's length, after each of them. So does
//! [`RecentStores`](super::recent::RecentStores).

use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, MemFlagsData, Type, Value};
use stoker_abi::Trap;
use stoker_module::instr::{Access, Atomic, MemArg, Rmw, RuntimeOp};

use super::{Translator, ir_type};

impl Translator<'_> {
    pub fn atomic(&mut self, op: Atomic, access: Access, at: MemArg) {
        self.recent.clear();
        let ty = Type::int_with_byte_size(access.bytes.into()).expect("an access has 1, 2, 4 or 8 bytes");
        let flags = self.load_flags();
        let old = match op {
            Atomic::Load => {
                let address = self.pop_aligned_address(at, ty);
                self.load_afresh(ty, flags, address)
            }
            Atomic::Store => {
                // Cranelift's own store ends in `mfence`, which is slower than `xchg`.
                self.read_modify_write(Rmw::Exchange, ty, at);
                return;
            }
            Atomic::Rmw(op) => self.read_modify_write(op, ty, at),
            Atomic::CompareExchange => {
                let (replacement, expected) = (self.pop_narrowed(ty), self.pop_narrowed(ty));
                let address = self.pop_aligned_address(at, ty);
                self.ins().atomic_cas(flags, address, expected, replacement)
            }
        };
        let result = ir_type(access.repr);
        self.nullary(|this| if ty == result { old } else { this.ins().uextend(result, old) });
    }

    /// An atomic load. Cranelift would answer it from a plain access just before, and then lose its barrier too. It does not
    /// look past a sequence point, for which it emits no code.
    pub fn load_afresh(&mut self, ty: Type, flags: MemFlagsData, address: Value) -> Value {
        self.recent.clear();
        self.ins().sequence_point();
        self.ins().atomic_load(ty, flags, address)
    }

    fn read_modify_write(&mut self, op: Rmw, ty: Type, at: MemArg) -> Value {
        let op = match op {
            Rmw::Add => AtomicRmwOp::Add,
            Rmw::Sub => AtomicRmwOp::Sub,
            Rmw::And => AtomicRmwOp::And,
            Rmw::Or => AtomicRmwOp::Or,
            Rmw::Xor => AtomicRmwOp::Xor,
            Rmw::Exchange => AtomicRmwOp::Xchg,
        };
        let (flags, operand, address) = (self.load_flags(), self.pop_narrowed(ty), self.pop_aligned_address(at, ty));
        self.ins().atomic_rmw(ty, flags, op, address, operand)
    }

    fn pop_narrowed(&mut self, ty: Type) -> Value {
        let value = self.pop();
        self.narrow(ty, value)
    }

    /// A memory's base is aligned, so only the low bits of the index and of the offset matter.
    fn pop_aligned_address(&mut self, at: MemArg, ty: Type) -> Value {
        let (index, mask) = (self.pop(), u64::from(ty.bytes() - 1));
        if mask != 0 {
            let sum = self.ins().iadd_imm_u(index, (at.offset & mask) as i64);
            let excess = self.ins().band_imm_u(sum, mask as i64);
            self.trap_if(excess, Trap::UnalignedAtomic);
        }
        let (base, offset) = self.address(index, at, ty.bytes());
        self.ins().iadd_imm_s(base, i64::from(offset))
    }

    pub fn fence(&mut self) {
        self.recent.clear();
        self.ins().fence();
    }

    pub fn futex(&mut self, op: RuntimeOp, at: MemArg) {
        self.nullary(|this| this.word_constant(at.offset));
        self.call_runtime(op, at.memory, 0);
    }
}

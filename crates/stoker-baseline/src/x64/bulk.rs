//! `memory.copy` and `memory.fill`.
//!
//! Compilers use both for small structures, so a short constant length becomes a few moves. Those rely on
//! the guard pages. The highest chunk is written first: if any is out of bounds then that one is, and so
//! a trap leaves the memory as it was.

use stoker_abi::{Builtin, Trap};
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::{Alu, Cond, RAX, RDI, RDX, RSI, Reg};
use stoker_module::Repr;
use stoker_module::instr::MemArg;

use super::Codegen;
use crate::front::registers::SCRATCH;

/// The most moves that stand in for a call.
const MAX_CHUNKS: usize = 8;

/// A short run of bytes, covered by moves of one size. The highest may overlap the next.
#[derive(Clone, Copy)]
struct Chunks {
    len: i32,
    size: u8,
}

impl Chunks {
    fn new(len: i32) -> Option<Self> {
        (1..=16 * MAX_CHUNKS as i32).contains(&len).then(|| Self { len, size: 1 << len.min(16).ilog2() })
    }

    fn repr(self) -> Repr {
        if self.size == 16 { Repr::V128 } else { Repr::I64 }
    }

    /// Their offsets, from the highest.
    fn offsets(self) -> impl Iterator<Item = i32> {
        let last = self.len - i32::from(self.size);
        [last].into_iter().chain((0..last).step_by(self.size.into()))
    }
}

impl Codegen<'_> {
    /// The chunks for the length on top of the stack, if it is a short constant and `memories` have guards.
    fn chunks(&self, memories: &[u32]) -> Option<Chunks> {
        let guarded = memories.iter().all(|&memory| self.module.address_repr(memory) == Repr::I32);
        Chunks::new(self.top().constant().filter(|_| guarded)?)
    }

    pub fn memory_copy(&mut self, to: u32, from: u32) {
        if let Some(chunks) = self.chunks(&[to, from]) {
            return self.copy_chunks(to, from, chunks);
        }
        self.pass_integers(&[RDI, RSI, RDX]);
        self.check_range(to, RDI);
        self.check_range(from, RSI);
        self.call_builtin(Builtin::MemMove);
    }

    pub fn memory_fill(&mut self, memory: u32) {
        if let Some(chunks) = self.chunks(&[memory])
            && let Some(byte) = self.stack[self.stack.len() - 2].constant()
        {
            return self.fill_chunks(memory, byte as u8, chunks);
        }
        self.pass_integers(&[RDI, RSI, RDX]);
        self.check_range(memory, RDI);
        self.call_builtin(Builtin::MemSet);
    }

    /// Checks the `rdx` bytes from `start`, and makes that a pointer.
    fn check_range(&mut self, memory: u32, start: Reg) {
        let is_64 = self.module.address_repr(memory) == Repr::I64;
        self.asm.mov(W64, RAX, start);
        self.asm.alu(Alu::Add, W64, RAX, RDX);
        if is_64 {
            self.saturate(RAX);
        }
        self.check_end(memory, RAX);
        if is_64 {
            // A processor that mispredicts the check finds nothing to move.
            self.zero_if(Cond::ABOVE, RDX);
        }
        let base = self.memory_base(memory, SCRATCH);
        self.asm.alu(Alu::Add, W64, start, base);
    }

    /// Reads everything before it writes anything, since the ranges may overlap.
    fn copy_chunks(&mut self, to: u32, from: u32, chunks: Chunks) {
        self.pop();
        let source = self.pop_address(MemArg { memory: from, offset: 0 }, chunks.size);
        let mut regs = [Reg::default(); MAX_CHUNKS];
        for (offset, reg) in chunks.offsets().zip(&mut regs) {
            *reg = self.allocate(chunks.repr());
            self.may_trap(Trap::MemoryOutOfBounds);
            match chunks.repr() {
                Repr::V128 => self.load(Repr::V128, *reg, source.plus(offset)),
                _ => self.asm.movzx(chunks.size, *reg, source.plus(offset)),
            }
        }
        self.store_chunks(to, chunks, regs);
    }

    fn fill_chunks(&mut self, memory: u32, byte: u8, chunks: Chunks) {
        self.pop();
        self.pop();
        let reg = self.allocate(chunks.repr());
        match chunks.repr() {
            Repr::V128 => self.load_constant(Repr::V128, reg, u128::from_le_bytes([byte; 16])),
            _ => self.asm.mov_imm(reg, u64::from_le_bytes([byte; 8])),
        }
        self.store_chunks(memory, chunks, [reg; MAX_CHUNKS]);
    }

    fn store_chunks(&mut self, memory: u32, chunks: Chunks, regs: [Reg; MAX_CHUNKS]) {
        let target = self.pop_address(MemArg { memory, offset: 0 }, chunks.size);
        for (offset, reg) in chunks.offsets().zip(regs) {
            self.may_trap(Trap::MemoryOutOfBounds);
            match chunks.repr() {
                Repr::V128 => self.store(Repr::V128, target.plus(offset), reg),
                _ => self.asm.store_low(chunks.size, target.plus(offset), reg),
            }
        }
    }
}

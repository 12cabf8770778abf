//! `memory.copy` and `memory.fill`.
//!
//! One of a small constant length becomes a few accesses of one width, of which the last may overlap the
//! one before. They run from the highest address down, so if any would fault, the first does.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Type, Value, types};
use stoker_abi::{Builtin, Trap};
use stoker_module::Repr;
use stoker_module::instr::MemArg;

use super::Translator;
use super::stack::Values;
use crate::backend::trap_codes;

/// The longest that is done inline: eight vectors, which a copy holds in registers all at once.
const MAX_INLINE: u64 = 128;

/// How a short run of bytes is divided.
#[derive(Clone, Copy)]
struct Pieces {
    len: u32,
    ty: Type,
}

impl Pieces {
    fn new(len: Option<u64>) -> Option<Self> {
        let len = len.filter(|len| (1..=MAX_INLINE).contains(len))? as u32;
        let types = [types::I8X16, types::I64, types::I32, types::I16, types::I8];
        types.into_iter().find(|ty| ty.bytes() <= len).map(|ty| Self { len, ty })
    }

    /// Where each begins, from the last to the first.
    fn offsets(self) -> impl Iterator<Item = i32> {
        let width = self.ty.bytes();
        (0..self.len.div_ceil(width)).rev().map(move |piece| (piece * width).min(self.len - width) as i32)
    }
}

impl Translator<'_> {
    pub fn memory_copy(&mut self, to: u32, from: u32) {
        let (len, source, destination) = (self.pop(), self.pop(), self.pop());
        if let Some(pieces) = Pieces::new(self.known(len)) {
            let (base, start) = self.address(source, MemArg { memory: from, offset: 0 }, pieces.len);
            let flags = self.load_flags();
            let values: Values =
                pieces.offsets().map(|at| self.ins().load(pieces.ty, flags, base, start + at)).collect();
            return self.store_pieces(to, destination, pieces, values);
        }
        let len = self.word(len);
        let arguments = [self.checked_range(to, destination, len), self.checked_range(from, source, len), len];
        self.call_c(Builtin::MemMove, &arguments);
    }

    pub fn memory_fill(&mut self, memory: u32) {
        let (len, byte, destination) = (self.pop(), self.pop(), self.pop());
        if let Some(pieces) = Pieces::new(self.known(len)) {
            let value = self.repeat_byte(pieces.ty, byte);
            return self.store_pieces(memory, destination, pieces, std::iter::repeat(value));
        }
        let len = self.word(len);
        let arguments = [self.checked_range(memory, destination, len), self.word(byte), len];
        self.call_c(Builtin::MemSet, &arguments);
    }

    fn store_pieces(&mut self, memory: u32, index: Value, pieces: Pieces, values: impl IntoIterator<Item = Value>) {
        self.recent.clear();
        let (base, start) = self.address(index, MemArg { memory, offset: 0 }, pieces.len);
        for (at, value) in pieces.offsets().zip(values) {
            let flags = self.store_flags();
            self.ins().store(flags, value, base, start + at);
        }
    }

    /// A value of which every byte is the low byte of `byte`.
    fn repeat_byte(&mut self, ty: Type, byte: Value) -> Value {
        if let Some(byte) = self.known(byte).filter(|_| ty.is_vector()) {
            return self.constant(Repr::V128, u128::from_le_bytes([byte as u8; 16]));
        }
        let byte = self.narrow(types::I8, byte);
        if ty.is_vector() {
            return self.ins().splat(ty, byte);
        }
        let byte = self.word(byte);
        let repeated = self.ins().imul_imm_u(byte, i64::from_le_bytes([1; 8]));
        self.narrow(ty, repeated)
    }

    /// The address of `len` bytes of a memory. Traps unless they are all in bounds.
    fn checked_range(&mut self, memory: u32, index: Value, len: Value) -> Value {
        let start = self.word(index);
        let end = if self.module.memories[memory as usize].is_64 {
            self.ins().uadd_overflow_trap(start, len, trap_codes::encode(Trap::MemoryOutOfBounds))
        } else {
            // Both are below 2³²: a length is 64 bits wide only if every memory involved is.
            self.ins().iadd(start, len)
        };
        let limit = self.memory_len(memory);
        let out_of_bounds = self.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        self.trap_if(out_of_bounds, Trap::MemoryOutOfBounds);
        let base = self.memory_base(memory);
        self.ins().iadd(base, start)
    }
}

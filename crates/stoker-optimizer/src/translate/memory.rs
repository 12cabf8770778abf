//! Loads and stores.
//!
//! A 32-bit memory needs no check. Its index and its offset are each below 2³², so an access ends less
//! than 8 GiB and 64 KiB past the base. All of that is reserved, and what is not in bounds faults.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value, types};
use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_module::PAGE_SIZE;
use stoker_module::instr::{Access, MemArg, Sign};

use super::context::Region;
use super::recent::Location;
use super::{POINTER, Translator, ir_type};
use crate::backend::trap_codes;

impl Translator<'_> {
    pub fn memory_base(&mut self, memory: u32) -> Value {
        if self.layout.is_at_context(memory) {
            return self.context;
        }
        self.load_constant(POINTER, self.context, self.layout.memory_base(memory))
    }

    /// A memory's size in bytes.
    pub fn memory_len(&mut self, memory: u32) -> Value {
        self.extent_field(self.layout.memory(memory), Extent::LEN)
    }

    pub fn memory_size(&mut self, memory: u32) {
        let bytes = if self.module.memories[memory as usize].is_shared {
            // Another thread may make it grow.
            let (flags, (extent, offset)) = (self.flags(Region::Context), self.locate(self.layout.memory(memory)));
            let address = self.ins().iadd_imm_s(extent, i64::from(offset + Extent::LEN));
            self.load_afresh(POINTER, flags, address)
        } else {
            self.memory_len(memory)
        };
        let pages = self.ins().ushr_imm_u(bytes, i64::from(PAGE_SIZE.ilog2()));
        self.nullary(|this| this.narrow(ir_type(this.module.address_repr(memory)), pages));
    }

    /// Where to access `size` bytes, as a base and a displacement. If they are not all in bounds, an access
    /// to the last of them faults.
    pub fn address(&mut self, index: Value, MemArg { memory, offset }: MemArg, size: u32) -> (Value, i32) {
        let base = self.memory_base(memory);
        if self.module.memories[memory as usize].is_64 {
            let out_of_bounds = self.is_out_of_bounds(memory, index, offset.saturating_add(size.into()));
            let address = self.ins().iadd(base, index);
            let address = if offset == 0 { address } else { self.ins().iadd_imm_s(address, offset as i64) };
            return (self.guard(out_of_bounds, address), 0);
        }
        let (address, offset) = match self.known(index) {
            Some(index) => (base, offset + index),
            None => {
                let index = self.word(index);
                (self.ins().iadd(base, index), offset)
            }
        };
        match i32::try_from(offset + u64::from(size)) {
            Ok(_) => (address, offset as i32),
            Err(_) => (self.ins().iadd_imm_s(address, offset as i64), 0),
        }
    }

    /// Whether `index + reach` is past the end of a 64-bit memory.
    fn is_out_of_bounds(&mut self, memory: u32, index: Value, reach: u64) -> Value {
        let never_shorter = reach <= self.module.memories[memory as usize].min.saturating_mul(PAGE_SIZE);
        let (len, reach) = (self.memory_len(memory), self.word_constant(reach));
        let (index, limit) = if never_shorter {
            (index, self.ins().isub(len, reach))
        } else {
            (self.ins().uadd_overflow_trap(index, reach, trap_codes::encode(Trap::MemoryOutOfBounds)), len)
        };
        self.ins().icmp(IntCC::UnsignedGreaterThan, index, limit)
    }

    pub fn load_flags(&self) -> MemFlagsData {
        self.trapping_flags(Region::Memory, Trap::MemoryOutOfBounds)
    }

    pub fn store_flags(&mut self) -> MemFlagsData {
        if !self.settings.exact_traps {
            return self.load_flags();
        }
        self.stores = self.stores.wrapping_add(1);
        self.load_flags().with_trap_code(Some(trap_codes::for_store(self.stores)))
    }

    /// Loads a whole value of any type.
    pub fn load_value(&mut self, ty: Type, index: Value, at: MemArg) -> Value {
        let (flags, (base, offset)) = (self.load_flags(), self.address(index, at, ty.bytes()));
        self.ins().load(ty, flags, base, offset)
    }

    /// Stores a whole value of any type.
    pub fn store_value(&mut self, value: Value, index: Value, at: MemArg) {
        self.recent.clear();
        let (flags, (base, offset)) = (self.store_flags(), self.address(index, at, self.type_of(value).bytes()));
        self.ins().store(flags, value, base, offset);
    }

    pub fn load(&mut self, access: Access, at: MemArg) {
        let index = self.pop();
        if let Some(stored) = self.recent.find(Location::new(index, at, access)) {
            return self.push(stored);
        }
        let (flags, (base, offset)) = (self.load_flags(), self.address(index, at, access.bytes.into()));
        self.nullary(|this| this.load_access(access, flags, base, offset));
    }

    pub fn load_access(
        &mut self,
        Access { repr, bytes, sign }: Access,
        flags: MemFlagsData,
        base: Value,
        offset: i32,
    ) -> Value {
        let (ty, ins) = (ir_type(repr), self.ins());
        match (bytes, sign) {
            _ if ty.bytes() == bytes.into() => ins.load(ty, flags, base, offset),
            (1, Sign::Signed) => ins.sload8(ty, flags, base, offset),
            (1, Sign::Unsigned) => ins.uload8(ty, flags, base, offset),
            (2, Sign::Signed) => ins.sload16(ty, flags, base, offset),
            (2, Sign::Unsigned) => ins.uload16(ty, flags, base, offset),
            (_, Sign::Signed) => ins.sload32(flags, base, offset),
            (_, Sign::Unsigned) => ins.uload32(flags, base, offset),
        }
    }

    pub fn store(&mut self, access: Access, at: MemArg) {
        let (value, index) = (self.pop(), self.pop());
        self.recent.record(Location::new(index, at, access), value);
        let (flags, (base, offset)) = (self.store_flags(), self.address(index, at, access.bytes.into()));
        self.store_access(access, flags, value, base, offset);
    }

    pub fn store_access(&mut self, access: Access, flags: MemFlagsData, value: Value, base: Value, offset: i32) {
        let Access { repr, bytes, .. } = access;
        if let Some(byte) = self.known(value).filter(|_| bytes == 1) {
            // Cranelift stores an immediate only if it is as narrow as the store.
            let byte = self.ins().iconst(types::I8, i64::from(byte as u8));
            self.ins().store(flags, byte, base, offset);
            return;
        }
        let ins = self.ins();
        match bytes {
            _ if repr.size() == bytes.into() => ins.store(flags, value, base, offset),
            1 => ins.istore8(flags, value, base, offset),
            2 => ins.istore16(flags, value, base, offset),
            _ => ins.istore32(flags, value, base, offset),
        };
    }
}

//! Loads and stores.
//!
//! A 32-bit memory has more than 8 GiB reserved. A zero-extended address and an offset are each below
//! 4 GiB, so their sum cannot leave the reservation, and whatever is out of bounds faults.

use stoker_abi::Trap;
use stoker_abi::layout::Extent;
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::{Alu, Cond, Mem, Reg, Rotate};
use stoker_module::instr::{Access, MemArg, Sign};
use stoker_module::{PAGE_SIZE, Repr};

use super::{Codegen, width};
use crate::front::registers::{CONTEXT, SCRATCH};
use crate::front::value::{Source, Value};

/// The highest constant address that becomes a displacement. It leaves room to step through a short copy.
const MAX_ABSOLUTE: i32 = 1 << 30;

impl Codegen<'_> {
    /// Pops an address, and returns where its `bytes` bytes are. That may be based on [`SCRATCH`].
    #[inline(always)]
    pub fn pop_address(&mut self, at: MemArg, bytes: u8) -> Mem {
        let address = self.pop();
        match i32::try_from(at.offset) {
            Ok(offset) if address.repr() == Repr::I32 && at.memory == 0 => {
                if let Some(address @ 0..=MAX_ABSOLUTE) = address.constant()
                    && let Some(sum) = address.checked_add(offset)
                {
                    return Mem::at(self.memory, sum);
                }
                Mem::indexed(self.memory, self.readable(address), 0, offset)
            }
            _ if address.repr() == Repr::I32 => self.guarded_address(address, at),
            _ => self.checked_address(address, at, bytes),
        }
    }

    /// The register that holds a memory's base. Unless that is the first, it is loaded into `spare`.
    pub fn memory_base(&mut self, memory: u32, spare: Reg) -> Reg {
        if memory == 0 {
            return self.memory;
        }
        self.asm.mov(W64, spare, Mem::at(CONTEXT, self.layout.memory_base(memory)));
        spare
    }

    #[inline(never)]
    fn guarded_address(&mut self, address: Value, at: MemArg) -> Mem {
        let (index, offset) = match i32::try_from(at.offset) {
            Ok(offset) => (self.readable(address), offset),
            // A displacement is signed.
            Err(_) => {
                let sum = self.writable(address);
                self.asm.mov_imm(SCRATCH, at.offset);
                self.asm.alu(Alu::Add, W64, sum, SCRATCH);
                (sum, 0)
            }
        };
        Mem::indexed(self.memory_base(at.memory, SCRATCH), index, 0, offset)
    }

    /// The end of the access is summed with saturation, and no memory is as long as the largest sum.
    /// A processor that mispredicts the check goes on with a null pointer.
    #[inline(never)]
    fn checked_address(&mut self, address: Value, at: MemArg, bytes: u8) -> Mem {
        let end = self.writable(address);
        self.asm.mov_imm(SCRATCH, at.offset.saturating_add(bytes.into()));
        self.asm.alu(Alu::Add, W64, end, SCRATCH);
        self.saturate(end);
        self.check_end(at.memory, end);
        let base = self.memory_base(at.memory, SCRATCH);
        self.asm.lea(W64, end, Mem::indexed(base, end, 0, -i32::from(bytes)));
        self.zero_if(Cond::ABOVE, end);
        Mem::at(end, 0)
    }

    /// Makes a sum all ones if it has just carried.
    pub fn saturate(&mut self, sum: Reg) {
        self.asm.alu(Alu::Sbb, W64, SCRATCH, SCRATCH);
        self.asm.alu(Alu::Or, W64, sum, SCRATCH);
    }

    /// Traps if `end` is [above](Cond::ABOVE) a memory's length.
    pub fn check_end(&mut self, memory: u32, end: Reg) {
        let extent = self.locate(self.layout.memory(memory), SCRATCH);
        self.asm.alu(Alu::Cmp, W64, end, extent.plus(Extent::LEN));
        self.trap_if(Cond::ABOVE, Trap::MemoryOutOfBounds);
    }

    pub fn zero_if(&mut self, cond: Cond, reg: Reg) {
        self.asm.mov_imm(SCRATCH, 0);
        self.asm.cmov(cond, W64, reg, SCRATCH);
    }

    #[inline(always)]
    pub fn memory_load(&mut self, access: Access, at: MemArg) {
        let address = self.pop_address(at, access.bytes);
        let home = self.next().access_len().and_then(|len| self.assigned_home(access.repr, len));
        let reg = home.unwrap_or_else(|| self.result(access.repr));
        self.load_into(reg, access, address, Some(Trap::MemoryOutOfBounds));
    }

    /// Pushes what is at an address. A fault there means `trap`.
    #[inline(always)]
    pub fn load_access(&mut self, access: Access, address: Mem, trap: Option<Trap>) {
        let reg = self.result(access.repr);
        self.load_into(reg, access, address, trap);
    }

    #[inline(always)]
    fn load_into(&mut self, reg: Reg, Access { repr, bytes, sign }: Access, address: Mem, trap: Option<Trap>) {
        if let Some(trap) = trap {
            self.may_trap(trap);
        }
        match sign {
            _ if !repr.is_int() => self.load(repr, reg, address),
            Sign::Signed => self.asm.movsx(width(repr), bytes, reg, address),
            Sign::Unsigned => self.asm.movzx(bytes, reg, address),
        }
        self.push_reg(repr, reg);
    }

    #[inline(always)]
    pub fn memory_store(&mut self, access: Access, at: MemArg) {
        let value = self.pop();
        let source = self.const_or_reg(value);
        let address = self.pop_address(at, access.bytes);
        self.may_trap(Trap::MemoryOutOfBounds);
        self.store_access(access, address, source);
    }

    #[inline(always)]
    pub fn store_access(&mut self, Access { repr, bytes, .. }: Access, address: Mem, source: Source) {
        match source {
            Source::Const(value) => self.asm.store_imm(bytes, address, value),
            Source::Reg(reg) if repr.is_int() => self.asm.store_low(bytes, address, reg),
            _ => self.move_to_memory(repr, address, source),
        }
    }

    pub fn memory_size(&mut self, memory: u32) {
        let size = self.result(Repr::I64);
        let extent = self.locate(self.layout.memory(memory), size);
        self.asm.mov(W64, size, extent.plus(Extent::LEN));
        self.asm.rotate_imm(Rotate::Shr, W64, size, PAGE_SIZE.ilog2() as u8);
        self.push_reg(self.module.address_repr(memory), size);
    }
}

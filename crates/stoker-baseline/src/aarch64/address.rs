//! Addresses, and how each is made into one that an instruction can take. None of this changes the flags.

use stoker_asm::aarch64::Width::W64;
use stoker_asm::aarch64::{Access, Alu, Extend, Mem, Reg, Shift, Width};

use super::{ADDRESS_SCRATCH, Codegen};
use crate::front::isa;

/// `base + (index << shift) + offset`. An instruction has room for the index or for a small offset, and never for both.
#[derive(Clone, Copy)]
pub struct Address {
    /// It is the stack pointer only if there is no index.
    base: Reg,
    index: Option<(Reg, u8)>,
    offset: i32,
}

impl isa::Address<Reg> for Address {
    #[inline(always)]
    fn at(base: Reg, offset: i32) -> Self {
        Self { base, index: None, offset }
    }

    #[inline(always)]
    fn indexed(base: Reg, index: Reg, shift: u8, offset: i32) -> Self {
        Self { base, index: Some((index, shift)), offset }
    }

    #[inline(always)]
    fn plus(self, bytes: i32) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }

    #[inline(always)]
    fn base(self) -> Reg {
        self.base
    }
}

impl Codegen<'_> {
    /// The operand for one load or store, which must come next.
    #[inline(always)]
    pub(super) fn encodable(&mut self, access: Access, Address { base, index, offset }: Address) -> Mem {
        match index {
            None => self.asm.address(access, base, offset.into(), ADDRESS_SCRATCH),
            Some((index, 0)) if offset == 0 => Mem::indexed(base, index),
            Some((index, shift)) => self.with_index(access, base, index, shift, offset),
        }
    }

    fn with_index(&mut self, access: Access, mut base: Reg, index: Reg, shift: u8, mut offset: i32) -> Mem {
        if !access.reaches(offset.into()) {
            self.asm.alu_imm(Alu::Add, W64, ADDRESS_SCRATCH, base, offset.into(), ADDRESS_SCRATCH);
            (base, offset) = (ADDRESS_SCRATCH, 0);
        }
        match (offset, shift) {
            (0, 0) => Mem::indexed(base, index),
            (0, _) if 1 << shift == access.bytes() => Mem::Scaled(base, index, Extend::Uxtx),
            _ => {
                self.asm.alu_shifted(Alu::Add, W64, ADDRESS_SCRATCH, base, index, Shift::Lsl, shift);
                Mem::at(ADDRESS_SCRATCH, offset)
            }
        }
    }

    /// A register with the whole address, for an instruction that must come next.
    pub(super) fn pointer(&mut self, address: Address) -> Reg {
        if address.index.is_none() && address.offset == 0 {
            return address.base;
        }
        self.compute_address(W64, ADDRESS_SCRATCH, address);
        ADDRESS_SCRATCH
    }

    pub(super) fn compute_address(&mut self, width: Width, to: Reg, Address { base, index, offset }: Address) {
        let Some((index, shift)) = index else {
            return self.asm.alu_imm(Alu::Add, width, to, base, offset.into(), ADDRESS_SCRATCH);
        };
        if offset == 0 {
            return self.asm.alu_shifted(Alu::Add, width, to, base, index, Shift::Lsl, shift);
        }
        self.asm.alu_imm(Alu::Add, width, ADDRESS_SCRATCH, base, offset.into(), ADDRESS_SCRATCH);
        self.asm.alu_shifted(Alu::Add, width, to, ADDRESS_SCRATCH, index, Shift::Lsl, shift);
    }
}

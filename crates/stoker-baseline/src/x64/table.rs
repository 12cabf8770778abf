//! Tables, and the function references that they hold.

use stoker_abi::layout::{Extent, FuncRef};
use stoker_abi::{Builtin, Trap};
use stoker_asm::x64::Width::W64;
use stoker_asm::x64::{Alu, Cond, Mem, Reg};
use stoker_module::Repr;

use super::Codegen;
use super::cold::Cold;
use crate::front::registers::{CONTEXT, SCRATCH};

impl Codegen<'_> {
    /// Pops an index, checks it, and returns its element's address. That is based on a new register.
    ///
    /// The borrow from the comparison becomes a mask for the index, so a processor that mispredicts the
    /// check goes on with element zero.
    fn pop_element_address(&mut self, table: u32, trap: Trap) -> Mem {
        let index = self.pop_reg();
        let base = self.allocate(Repr::I64);
        let extent = self.locate(self.layout.table(table), base);
        match self.module.fixed_table_size(table) {
            Some(size) => self.asm.alu_imm(Alu::Cmp, W64, index, size),
            None => self.asm.alu(Alu::Cmp, W64, index, extent.plus(Extent::LEN)),
        }
        self.trap_if(Cond::ABOVE_OR_EQUAL, trap);
        self.asm.alu(Alu::Sbb, W64, SCRATCH, SCRATCH);
        self.asm.alu(Alu::And, W64, SCRATCH, index);
        self.asm.mov(W64, base, extent.plus(Extent::BASE));
        Mem::indexed(base, SCRATCH, size_of::<u64>().ilog2() as u8, 0)
    }

    /// Pops an index, and loads its element into a new register.
    pub fn pop_element(&mut self, table: u32, trap: Trap) -> Reg {
        let address = self.pop_element_address(table, trap);
        self.asm.mov(W64, address.base, address);
        address.base
    }

    pub fn table_get(&mut self, table: u32) {
        let element = self.pop_element(table, Trap::TableOutOfBounds);
        self.push_reg(Repr::Ref, element);
    }

    pub fn table_set(&mut self, table: u32) {
        let element = self.pop_reg();
        let address = self.pop_element_address(table, Trap::TableOutOfBounds);
        self.asm.store(W64, address, element);
    }

    pub fn ref_func(&mut self, function: u32) {
        let reference = self.result(Repr::Ref);
        if function < self.module.imported.functions {
            self.asm.mov(W64, reference, Mem::at(CONTEXT, self.layout.imported_function(function)));
        } else {
            self.asm.lea(W64, reference, Mem::at(CONTEXT, self.layout.func_ref(function)));
            self.asm.alu_imm(Alu::Cmp, W64, Mem::at(reference, FuncRef::CONTEXT), 0);
            let missing = self.detour(Cond::EQUAL);
            self.defer(missing, Cold::Call(Builtin::MakeFuncRef, function));
        }
        self.push_reg(Repr::Ref, reference);
    }

    pub fn table_size(&mut self, table: u32) {
        let size = self.result(Repr::I64);
        let extent = self.locate(self.layout.table(table), size);
        self.asm.mov(W64, size, extent.plus(Extent::LEN));
        self.push_reg(self.module.index_repr(table), size);
    }
}

//! Tables, and the function references that they hold.

use stoker_abi::layout::{Extent, FuncRef};
use stoker_abi::{Builtin, Trap};
use stoker_module::Repr;

use super::Codegen;
use super::cold::Cold;
use crate::front::isa::{Address, Condition};
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// Pops an index, checks it, and returns its element's address. That is based on a new register.
    ///
    /// The index is masked, so a processor that mispredicts the check goes on with element zero.
    fn pop_element_address(&mut self, table: u32, trap: Trap) -> I::Address {
        let index = self.pop_reg();
        let base = self.allocate(Repr::I64);
        let extent = self.locate(self.layout.table(table), base);
        match self.module.fixed_table_size(table) {
            Some(size) => self.compare_with_constant(Repr::I64, index, size),
            None => self.compare_with_memory(Repr::I64, index, extent.plus(Extent::LEN), None),
        }
        self.trap_if(I::Cond::ABOVE_OR_EQUAL, trap);
        self.mask_index(index);
        self.load(Repr::I64, base, extent.plus(Extent::BASE));
        I::Address::indexed(base, I::SCRATCH, size_of::<u64>().ilog2() as u8, 0)
    }

    /// Pops an index, and loads its element into a new register.
    pub fn pop_element(&mut self, table: u32, trap: Trap) -> I::Reg {
        let address = self.pop_element_address(table, trap);
        self.load(Repr::I64, address.base(), address);
        address.base()
    }

    pub fn table_get(&mut self, table: u32) {
        let element = self.pop_element(table, Trap::TableOutOfBounds);
        self.push_reg(Repr::Ref, element);
    }

    pub fn table_set(&mut self, table: u32) {
        let element = self.pop_reg();
        let address = self.pop_element_address(table, Trap::TableOutOfBounds);
        self.store(Repr::I64, address, element);
    }

    pub fn ref_func(&mut self, function: u32) {
        let reference = self.result(Repr::Ref);
        if function < self.module.imported.functions {
            self.load(Repr::I64, reference, I::Address::at(I::CONTEXT, self.layout.imported_function(function)));
        } else {
            self.load_address(Repr::I64, reference, I::Address::at(I::CONTEXT, self.layout.func_ref(function)));
            self.compare_memory_with_constant(Repr::I64, I::Address::at(reference, FuncRef::CONTEXT), 0);
            let missing = self.detour(I::Cond::EQUAL);
            self.defer(missing, Cold::Call(Builtin::MakeFuncRef, function));
        }
        self.push_reg(Repr::Ref, reference);
    }

    pub fn table_size(&mut self, table: u32) {
        let size = self.result(Repr::I64);
        let extent = self.locate(self.layout.table(table), size);
        self.load(Repr::I64, size, extent.plus(Extent::LEN));
        self.push_reg(self.module.index_repr(table), size);
    }
}

//! Making objects.

use stoker_abi::layout::{Header, HeapHead, Object};
use stoker_abi::{Builtin, List};
use stoker_module::instr::Sign;
use stoker_module::{Contents, Field, Kind, Repr};

use super::Codegen;
use super::cold::Cold;
use crate::front::isa::{Address, Condition};
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    /// The size of the new object, which is where the runtime wants it.
    const SIZE: I::Reg = I::BUILTIN_ARGUMENTS[2];
    /// The store while the object is allocated, and then an offset while it is filled.
    const TEMPORARY: I::Reg = I::BUILTIN_ARGUMENTS[3];

    /// Makes an object from the top operands, and pushes it in [`Isa::SPARE`].
    pub fn new_object(&mut self, ty: u32, contents: Contents) {
        let definition = &self.module.definitions[ty as usize];
        let has_len_operand = definition.kind == Kind::Array && !matches!(contents, Contents::Elements(_));
        let fixed_len = if let Contents::Elements(len) = contents { len } else { 0 };
        self.give_up_registers();
        if has_len_operand {
            self.move_to_reg(Repr::I32, Self::SIZE, self.source(self.top()));
            self.apply(Operation::Shl, Repr::I64, Self::SIZE, definition.element().shift().into());
            self.apply(Operation::Add, Repr::I64, Self::SIZE, (Object::SIZE + Object::ALIGNMENT - 1) as i32);
            self.apply(Operation::And, Repr::I64, Self::SIZE, -(Object::ALIGNMENT as i32));
        } else {
            self.move_int(Self::SIZE, definition.size_with(fixed_len));
        }
        self.bump(ty);

        self.load(Repr::I32, I::SCRATCH, I::Address::at(I::CONTEXT, self.layout.type_id(ty)));
        self.store(Repr::I32, I::Address::at(I::SPARE, Object::TYPE_ID), I::SCRATCH);
        if has_len_operand {
            let len = self.pop();
            self.move_to_reg(Repr::I32, I::SCRATCH, self.source(len));
            self.store(Repr::I32, I::Address::at(I::SPARE, Object::EXTRA), I::SCRATCH);
        } else if definition.kind == Kind::Array {
            self.store_constant(4, I::Address::at(I::SPARE, Object::EXTRA), fixed_len as i32, None);
        }

        let pattern = I::VECTOR_SCRATCH;
        match contents {
            Contents::Default if has_len_operand || definition.size > Object::MAX_UNROLLED_ZEROING => {
                self.zero_vector(pattern);
                self.fill_object(pattern);
            }
            Contents::Default => {
                let words = (Object::SIZE..definition.size).step_by(8);
                words.for_each(|at| self.store_constant(8, I::Address::at(I::SPARE, at as i32), 0, None));
            }
            Contents::Repeated => {
                self.pop_pattern(definition.element(), pattern);
                self.fill_object(pattern);
            }
            Contents::Fields => definition.fields.iter().rev().for_each(|&field| self.initialize(field, 0)),
            Contents::Elements(len) => (0..len).rev().for_each(|index| self.initialize(definition.element(), index)),
        }
        self.push_reg(Repr::Ref, I::SPARE);
    }

    /// Takes [`SIZE`](Self::SIZE) bytes of the heap, and leaves their address in [`Isa::SPARE`].
    fn bump(&mut self, ty: u32) {
        let top = I::Address::at(Self::TEMPORARY, HeapHead::TOP);
        self.load(Repr::I64, Self::TEMPORARY, I::Address::at(I::CONTEXT, Header::STORE));
        self.load(Repr::I64, I::SPARE, top);
        self.load_address(Repr::I64, I::SCRATCH, I::Address::indexed(I::SPARE, Self::SIZE, 0, 0));
        self.compare_with_memory(Repr::I64, I::SCRATCH, I::Address::at(Self::TEMPORARY, HeapHead::LIMIT), None);
        let (full, references) = (self.detour(I::Cond::ABOVE), self.references());
        self.store(Repr::I64, top, I::SCRATCH);
        self.defer(full, Cold::Allocate(ty, references));
    }

    /// The cold path of [`bump`](Self::bump).
    pub fn allocate_slowly(&mut self, ty: u32, references: List, resume: u32) {
        self.move_reg(Repr::I64, I::BUILTIN_ARGUMENTS[0], I::CONTEXT);
        self.move_int(I::BUILTIN_ARGUMENTS[1], ty.into());
        self.call_builtin(Builtin::Allocate);
        self.add_stack_map(references);
        self.load(Repr::I64, I::SPARE, I::Address::at(Self::TEMPORARY, HeapHead::ALLOCATED));
        self.asm.jump_back(I::Cond::ALWAYS, resume);
    }

    /// Pops a value into a field, or an element, of the new object in [`Isa::SPARE`].
    fn initialize(&mut self, field: Field, index: u32) {
        self.regs.unlock_all();
        self.regs.lock(I::SPARE);
        let value = self.pop_source();
        let address = I::Address::at(I::SPARE, field.offset + ((index as i32) << field.shift()));
        self.store_source(field.access(Sign::Unsigned), address, value, None);
    }

    /// Pops a value, and repeats it across a vector register.
    fn pop_pattern(&mut self, element: Field, pattern: I::Reg) {
        let height = self.stack.len() - 1;
        self.settle(height);
        let value = self.operand_slot(height);
        match element.repr() {
            Repr::V128 => self.load_slot(Repr::V128, pattern, value),
            _ => self.splat_slot(1 << element.shift(), pattern, value),
        }
        self.pop();
    }

    /// Fills all but the header of the new object in [`Isa::SPARE`].
    fn fill_object(&mut self, pattern: I::Reg) {
        self.move_int(Self::TEMPORARY, Object::SIZE.into());
        let again = self.jump_target();
        for offset in (0..Object::OVERRUN).step_by(Repr::V128.size() as usize) {
            self.store(Repr::V128, I::Address::indexed(I::SPARE, Self::TEMPORARY, 0, offset as i32), pattern);
        }
        self.apply(Operation::Add, Repr::I64, Self::TEMPORARY, Object::OVERRUN as i32);
        self.compare(Repr::I64, Self::TEMPORARY, Self::SIZE);
        self.asm.jump_back(I::Cond::BELOW, again);
    }
}

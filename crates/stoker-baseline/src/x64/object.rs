//! Structs, arrays and `i31`s.
//!
//! A null reference traps by the first access through it.

use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::{Header, HeapHead, Object};
use stoker_abi::{Builtin, List, Trap};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::{Alu, Cond, Mem, R8, R9, RAX, RCX, RDI, RDX, RSI, Rotate};
use stoker_module::instr::{Gc, Sign};
use stoker_module::{Contents, Field, Kind, Repr};

use super::Codegen;
use super::cold::Cold;
use crate::front::registers::{CONTEXT, SCRATCH};
use crate::front::value::Source;

/// A larger struct is zeroed by a call.
const MAX_UNROLLED_ZEROING: u32 = 128;

impl Codegen<'_> {
    pub fn gc(&mut self, instr: Gc) {
        let module = self.module;
        let field_of = |ty: u32, index: u32| module.definitions[ty as usize].fields[index as usize];
        match instr {
            Gc::New(ty, contents) => self.new_object(ty, contents),
            Gc::StructGet { ty, field, sign } => {
                let address = self.pop_field_address(field_of(ty, field));
                self.load_access(field_of(ty, field).access(sign), address, Some(Trap::NullStruct));
            }
            Gc::StructSet { ty, field } => {
                let (value, address) = (self.pop_source(), self.pop_field_address(field_of(ty, field)));
                self.may_trap(Trap::NullStruct);
                self.store_field(field_of(ty, field), address, value);
            }
            Gc::ArrayGet(ty, sign) => {
                let address = self.pop_array_address(field_of(ty, 0));
                self.load_access(field_of(ty, 0).access(sign), address, None);
            }
            Gc::ArraySet(ty) => {
                let (value, address) = (self.pop_source(), self.pop_array_address(field_of(ty, 0)));
                self.store_field(field_of(ty, 0), address, value);
            }
            Gc::ArrayLen => {
                let (array, len) = (self.pop_reg(), self.result(Repr::I32));
                self.may_trap(Trap::NullArray);
                self.asm.mov(W32, len, Mem::at(array, Object::EXTRA));
                self.push_reg(Repr::I32, len);
            }
            Gc::ArrayFill(ty) => self.array_fill(field_of(ty, 0)),
            Gc::ArrayCopy(ty) => {
                self.pass_integers(&[RDI, RSI, RDX, RCX, R8]);
                self.asm.mov_imm(R9, field_of(ty, 0).shift().into());
                self.call_builtin(Builtin::CopyArray);
                self.check_array_status();
            }
            Gc::Test(cast) => self.ref_test(cast),
            Gc::Cast(cast) => {
                self.test_cast(cast);
                self.trap_if(Cond::NOT_EQUAL, Trap::CastFailure);
            }
            Gc::I31New => {
                let (value, reference) = (self.pop_reg(), self.result(Repr::Ref));
                self.asm.lea(W32, reference, Mem::indexed(value, value, 0, 1));
                self.push_reg(Repr::Ref, reference);
            }
            Gc::I31Get(sign) => {
                let reference = self.pop();
                let value = self.writable(reference);
                self.asm.test(W32, value, value);
                self.trap_if(Cond::EQUAL, Trap::NullI31);
                self.asm.rotate_imm(if sign == Sign::Signed { Rotate::Sar } else { Rotate::Shr }, W32, value, 1);
                self.push_reg(Repr::I32, value);
            }
        }
    }

    fn pop_source(&mut self) -> Source {
        let value = self.pop();
        self.const_or_reg(value)
    }

    fn store_field(&mut self, field: Field, address: Mem, value: Source) {
        self.store_access(field.access(Sign::Unsigned), address, value);
    }

    fn pop_field_address(&mut self, field: Field) -> Mem {
        let object = self.pop_reg();
        if field.offset >= Object::NULL_GUARD {
            self.asm.test(W64, object, object);
            self.trap_if(Cond::EQUAL, Trap::NullStruct);
        }
        Mem::at(object, field.offset)
    }

    /// Pops an index and an array. As for a table, a processor that mispredicts the check goes on with element zero.
    fn pop_array_address(&mut self, element: Field) -> Mem {
        let (index, array) = (self.pop_reg(), self.pop_reg());
        self.may_trap(Trap::NullArray);
        self.asm.alu(Alu::Cmp, W32, index, Mem::at(array, Object::EXTRA));
        self.trap_if(Cond::ABOVE_OR_EQUAL, Trap::ArrayOutOfBounds);
        self.asm.alu(Alu::Sbb, W64, SCRATCH, SCRATCH);
        self.asm.alu(Alu::And, W64, SCRATCH, index);
        // An address scales its index by eight at most.
        if element.shift() > 3 {
            self.asm.alu(Alu::Add, W64, SCRATCH, SCRATCH);
        }
        Mem::indexed(array, SCRATCH, element.shift().min(3), element.offset)
    }

    /// Makes an object from the top operands, and pushes it in `rax`.
    pub fn new_object(&mut self, ty: u32, contents: Contents) {
        let definition = &self.module.definitions[ty as usize];
        let has_len_operand = definition.kind == Kind::Array && !matches!(contents, Contents::Elements(_));
        let fixed_len = if let Contents::Elements(len) = contents { len } else { 0 };
        self.give_up_registers();
        if has_len_operand {
            self.move_to_reg(Repr::I32, RDX, self.source(self.top()));
            self.asm.rotate_imm(Rotate::Shl, W64, RDX, definition.element().shift());
            self.asm.alu_imm(Alu::Add, W64, RDX, (Object::SIZE + Object::ALIGNMENT - 1) as i32);
            self.asm.alu_imm(Alu::And, W64, RDX, -(Object::ALIGNMENT as i32));
        } else {
            self.asm.mov_imm(RDX, definition.size_with(fixed_len));
        }
        self.bump(ty);

        if contents == Contents::Default && (has_len_operand || definition.size > MAX_UNROLLED_ZEROING) {
            self.asm.mov(W64, RDI, RAX);
            self.asm.zero(RSI);
            self.call_builtin(Builtin::MemSet);
        } else if contents == Contents::Default {
            (Object::SIZE..definition.size).step_by(8).for_each(|at| self.asm.store_imm(8, Mem::at(RAX, at as i32), 0));
        }
        self.asm.mov(W32, SCRATCH, Mem::at(CONTEXT, self.layout.type_id(ty)));
        self.asm.store(W32, Mem::at(RAX, Object::TYPE_ID), SCRATCH);
        if has_len_operand {
            let len = self.pop();
            self.move_to_reg(Repr::I32, RDX, self.source(len));
            self.asm.store(W32, Mem::at(RAX, Object::EXTRA), RDX);
        } else if definition.kind == Kind::Array {
            self.asm.store_imm(4, Mem::at(RAX, Object::EXTRA), fixed_len as i32);
        }

        match contents {
            Contents::Default => {}
            Contents::Repeated => self.repeat(definition.element()),
            Contents::Fields => definition.fields.iter().rev().for_each(|&field| self.initialize(field, 0)),
            Contents::Elements(len) => (0..len).rev().for_each(|index| self.initialize(definition.element(), index)),
        }
        self.push_reg(Repr::Ref, RAX);
    }

    /// Takes `rdx` bytes of the heap, and leaves their address in `rax`.
    fn bump(&mut self, ty: u32) {
        let top = Mem::at(RCX, HeapHead::TOP);
        self.asm.mov(W64, RCX, Mem::at(CONTEXT, Header::STORE));
        self.asm.mov(W64, RAX, top);
        self.asm.alu(Alu::Add, W64, RAX, RDX);
        self.asm.alu(Alu::Cmp, W64, RAX, Mem::at(RCX, HeapHead::LIMIT));
        let (full, references) = (self.detour(Cond::ABOVE), self.references());
        self.defer(full, Cold::Reserve(ty, references));
        self.asm.mov(W64, RAX, top);
        self.asm.add_to_memory(W64, top, RDX);
    }

    /// The cold path of [`bump`](Self::bump).
    pub fn reserve(&mut self, ty: u32, references: List, resume: u32) {
        self.asm.mov(W64, RDI, CONTEXT);
        self.asm.mov_imm(RSI, ty.into());
        self.call_builtin(Builtin::Reserve);
        self.add_stack_map(references);
        self.asm.jump_back(Cond::ALWAYS, resume);
    }

    /// Pops a value into a field, or an element, of the new object in `rax`.
    fn initialize(&mut self, field: Field, index: u32) {
        self.regs.unlock_all();
        self.regs.lock(RAX);
        let value = self.pop_source();
        self.store_field(field, Mem::at(RAX, field.offset + ((index as i32) << field.shift())), value);
    }

    /// Pops a value into all `rdx` elements of the new array in `rax`.
    fn repeat(&mut self, element: Field) {
        let height = self.stack.len() - 1;
        self.settle(height);
        let array = self.operand_slot(height + 1);
        self.asm.store(W64, array, RAX);
        self.asm.mov(W64, RDI, RAX);
        self.asm.zero(RSI);
        self.call_fill(element, height);
        self.asm.mov(W64, RAX, array);
        self.pop();
    }

    fn array_fill(&mut self, element: Field) {
        let height = self.stack.len() - 2;
        self.settle(height);
        let (len, _) = (self.pop(), self.pop());
        self.plan_move(Repr::I32, RDX, self.source(len));
        self.pass_integers(&[RDI, RSI]);
        self.call_fill(element, height);
        self.check_array_status();
    }

    /// The value is in the slot for `height`, and the other arguments are in place.
    fn call_fill(&mut self, element: Field, height: usize) {
        let value = self.operand_slot(height);
        self.asm.mov_imm(RCX, element.shift().into());
        self.asm.lea(W64, R8, value);
        self.call_builtin(Builtin::FillArray);
    }

    fn check_array_status(&mut self) {
        self.asm.alu_imm(Alu::Cmp, W32, RAX, ArrayStatus::Null as i32);
        self.trap_if(Cond::EQUAL, Trap::NullArray);
        self.trap_if(Cond::ABOVE, Trap::ArrayOutOfBounds);
    }
}

//! Structs, arrays and `i31`s.
//!
//! A null reference traps by the first access through it.

use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::{Header, HeapHead, Object};
use stoker_abi::{Builtin, List, Trap};
use stoker_asm::x64::Width::{W32, W64};
use stoker_asm::x64::avx::{VPBROADCASTB, VPBROADCASTD, VPBROADCASTQ, VPBROADCASTW, VPXOR};
use stoker_asm::x64::{Alu, Cond, Mem, R8, R9, RAX, RCX, RDI, RDX, RSI, Reg, Rotate};
use stoker_module::instr::{Gc, Sign};
use stoker_module::{Contents, Field, Kind, Repr};

use super::Codegen;
use super::cold::Cold;
use super::probes::Argument;
use crate::front::registers::{CONTEXT, SCRATCH, VECTOR_SCRATCH};
use crate::front::value::Source;

impl Codegen<'_> {
    pub fn gc(&mut self, instr: Gc) {
        let module = self.module;
        match instr {
            Gc::New(ty, contents) => self.new_object(ty, contents),
            Gc::StructGet { ty, field, sign } => {
                let address = self.pop_field_address(module.field(ty, field));
                self.load_access(module.field(ty, field).access(sign), address, Some(Trap::NullStruct));
            }
            Gc::StructSet { ty, field } => {
                let (value, address) = (self.pop_source(), self.pop_field_address(module.field(ty, field)));
                self.set_field(module.field(ty, field), address, value, Some(Trap::NullStruct));
            }
            Gc::ArrayGet(ty, sign) => {
                let address = self.pop_array_address(module.field(ty, 0));
                self.load_access(module.field(ty, 0).access(sign), address, None);
            }
            Gc::ArraySet(ty) => {
                let (value, address) = (self.pop_source(), self.pop_array_address(module.field(ty, 0)));
                self.set_field(module.field(ty, 0), address, value, None);
            }
            Gc::ArrayLen => {
                let (array, len) = (self.pop_reg(), self.result(Repr::I32));
                self.may_trap(Trap::NullArray);
                self.asm.mov(W32, len, Mem::at(array, Object::EXTRA));
                self.push_reg(Repr::I32, len);
            }
            Gc::ArrayFill(ty) => self.array_fill(module.field(ty, 0)),
            Gc::ArrayCopy(ty) => {
                self.pass_integers(&[RDI, RSI, RDX, RCX, R8]);
                self.call_on_elements(module.field(ty, 0), R9, [Builtin::CopyArray, Builtin::CopyReferences]);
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

    /// The same in an object that may be old, with the write barrier. `trap` is for a null object, if it may be one.
    fn set_field(&mut self, field: Field, address: Mem, value: Source, trap: Option<Trap>) {
        let barrier = match value {
            Source::Reg(reference) if field.may_hold_object() => Some((reference, self.allocate(Repr::I64))),
            _ => None,
        };
        trap.into_iter().for_each(|trap| self.may_trap(trap));
        self.store_field(field, address, value);
        let Some((reference, nursery)) = barrier else { return };
        self.asm.lea(W64, SCRATCH, address);
        self.asm.mov(W64, nursery, Mem::at(CONTEXT, Header::STORE));
        self.asm.mov(W64, nursery, Mem::at(nursery, HeapHead::NURSERY));
        self.asm.alu(Alu::Cmp, W64, SCRATCH, nursery);
        let is_young = self.asm.skip(Cond::ABOVE_OR_EQUAL);
        self.asm.alu(Alu::Cmp, W64, reference, nursery);
        let crosses = self.detour(Cond::ABOVE_OR_EQUAL);
        self.asm.land(is_young);
        self.defer(crosses, Cold::Remember);
    }

    /// The cold path of the write barrier. The slot's address is in [`SCRATCH`].
    pub fn remember(&mut self, resume: u32) {
        self.call_preserving(Builtin::Remember, Argument::Scratch);
        self.asm.jump_back(Cond::ALWAYS, resume);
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

        self.asm.mov(W32, SCRATCH, Mem::at(CONTEXT, self.layout.type_id(ty)));
        self.asm.store(W32, Mem::at(RAX, Object::TYPE_ID), SCRATCH);
        if has_len_operand {
            let len = self.pop();
            self.move_to_reg(Repr::I32, SCRATCH, self.source(len));
            self.asm.store(W32, Mem::at(RAX, Object::EXTRA), SCRATCH);
        } else if definition.kind == Kind::Array {
            self.asm.store_imm(4, Mem::at(RAX, Object::EXTRA), fixed_len as i32);
        }

        let pattern = VECTOR_SCRATCH[0];
        match contents {
            Contents::Default if has_len_operand || definition.size > Object::MAX_UNROLLED_ZEROING => {
                self.asm.avx3(VPXOR, pattern, pattern, pattern);
                self.fill_object(pattern);
            }
            Contents::Default => {
                let words = (Object::SIZE..definition.size).step_by(8);
                words.for_each(|at| self.asm.store_imm(8, Mem::at(RAX, at as i32), 0));
            }
            Contents::Repeated => {
                self.pop_pattern(definition.element(), pattern);
                self.fill_object(pattern);
            }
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
        self.asm.lea(W64, SCRATCH, Mem::indexed(RAX, RDX, 0, 0));
        self.asm.alu(Alu::Cmp, W64, SCRATCH, Mem::at(RCX, HeapHead::LIMIT));
        let (full, references) = (self.detour(Cond::ABOVE), self.references());
        self.asm.store(W64, top, SCRATCH);
        self.defer(full, Cold::Allocate(ty, references));
    }

    /// The cold path of [`bump`](Self::bump).
    pub fn allocate_slowly(&mut self, ty: u32, references: List, resume: u32) {
        self.asm.mov(W64, RDI, CONTEXT);
        self.asm.mov_imm(RSI, ty.into());
        self.call_builtin(Builtin::Allocate);
        self.add_stack_map(references);
        self.asm.mov(W64, RAX, Mem::at(RCX, HeapHead::ALLOCATED));
        self.asm.jump_back(Cond::ALWAYS, resume);
    }

    /// Pops a value into a field, or an element, of the new object in `rax`.
    fn initialize(&mut self, field: Field, index: u32) {
        self.regs.unlock_all();
        self.regs.lock(RAX);
        let value = self.pop_source();
        self.store_field(field, Mem::at(RAX, field.offset + ((index as i32) << field.shift())), value);
    }

    /// Pops a value, and repeats it across a vector register.
    fn pop_pattern(&mut self, element: Field, pattern: Reg) {
        let height = self.stack.len() - 1;
        self.settle(height);
        let value = self.operand_slot(height);
        match [VPBROADCASTB, VPBROADCASTW, VPBROADCASTD, VPBROADCASTQ].get(usize::from(element.shift())) {
            Some(&broadcast) => self.asm.avx2(broadcast, pattern, value),
            None => self.load(Repr::V128, pattern, value),
        }
        self.pop();
    }

    /// Fills all but the header of the new object in `rax`, whose size is in `rdx`.
    fn fill_object(&mut self, pattern: Reg) {
        self.asm.mov_imm(RCX, Object::SIZE.into());
        let again = self.asm.offset();
        for offset in (0..Object::OVERRUN).step_by(Repr::V128.size() as usize) {
            self.store(Repr::V128, Mem::indexed(RAX, RCX, 0, offset as i32), pattern);
        }
        self.asm.alu_imm(Alu::Add, W64, RCX, Object::OVERRUN as i32);
        self.asm.alu(Alu::Cmp, W64, RCX, RDX);
        self.asm.jump_back(Cond::BELOW, again);
    }

    fn array_fill(&mut self, element: Field) {
        let height = self.stack.len() - 2;
        self.settle(height);
        let (len, _) = (self.pop(), self.pop());
        self.plan_move(Repr::I32, RDX, self.source(len));
        self.pass_integers(&[RDI, RSI]);
        let value = self.operand_slot(height);
        self.asm.lea(W64, R8, value);
        self.call_on_elements(element, RCX, [Builtin::FillArray, Builtin::FillReferences]);
    }

    /// Calls the builtin that suits an array's elements. All its arguments are in place but the one for `last`.
    fn call_on_elements(&mut self, element: Field, last: Reg, [plain, with_barrier]: [Builtin; 2]) {
        if element.may_hold_object() {
            self.asm.mov(W64, last, Mem::at(CONTEXT, Header::STORE));
            self.call_builtin(with_barrier);
        } else {
            self.asm.mov_imm(last, element.shift().into());
            self.call_builtin(plain);
        }
        self.asm.alu_imm(Alu::Cmp, W32, RAX, ArrayStatus::Null as i32);
        self.trap_if(Cond::EQUAL, Trap::NullArray);
        self.trap_if(Cond::ABOVE, Trap::ArrayOutOfBounds);
    }
}

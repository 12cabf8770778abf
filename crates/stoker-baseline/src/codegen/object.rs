//! Structs, arrays and `i31`s.
//!
//! A null reference traps by the first access through it.

use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::{Header, HeapHead, Object};
use stoker_abi::{Builtin, Trap};
use stoker_module::instr::{Gc, Sign};
use stoker_module::{Field, Repr};

use super::Codegen;
use super::cold::Cold;
use super::probes::Argument;
use crate::front::isa::{Address, Condition};
use crate::front::value::Source;
use crate::masm::*;

impl<I: Backend> Codegen<'_, I>
where
    Self: MacroAssembler<I>,
{
    pub fn gc(&mut self, instr: Gc) {
        let module = self.module;
        match instr {
            Gc::New(ty, contents) => self.new_object(ty, contents),
            Gc::StructGet { ty, field, sign } => {
                let address = self.pop_field_address(module.field(ty, field));
                self.push_loaded(module.field(ty, field).access(sign), address, Some(Trap::NullStruct));
            }
            Gc::StructSet { ty, field } => {
                let (value, address) = (self.pop_source(), self.pop_field_address(module.field(ty, field)));
                self.set_field(module.field(ty, field), address, value, Some(Trap::NullStruct));
            }
            Gc::ArrayGet(ty, sign) => {
                let address = self.pop_array_address(module.field(ty, 0));
                self.push_loaded(module.field(ty, 0).access(sign), address, None);
            }
            Gc::ArraySet(ty) => {
                let (value, address) = (self.pop_source(), self.pop_array_address(module.field(ty, 0)));
                self.set_field(module.field(ty, 0), address, value, None);
            }
            Gc::ArrayLen => {
                let (array, len) = (self.pop_reg(), self.result(Repr::I32));
                self.load_checked(len, I::Address::at(array, Object::EXTRA), Trap::NullArray);
                self.push_reg(Repr::I32, len);
            }
            Gc::ArrayFill(ty) => self.array_fill(module.field(ty, 0)),
            Gc::ArrayCopy(ty) => {
                self.pass_integers(&I::BUILTIN_ARGUMENTS[..5]);
                self.call_on_elements(
                    module.field(ty, 0),
                    I::BUILTIN_ARGUMENTS[5],
                    [Builtin::CopyArray, Builtin::CopyReferences],
                );
            }
            Gc::Test(cast) => self.ref_test(cast),
            Gc::Cast(cast) => {
                self.test_cast(cast);
                self.trap_if(I::Cond::NOT_EQUAL, Trap::CastFailure);
            }
            Gc::I31New => {
                let (value, reference) = (self.pop_reg(), self.result(Repr::Ref));
                self.load_address(Repr::I32, reference, I::Address::indexed(value, value, 0, 1));
                self.push_reg(Repr::Ref, reference);
            }
            Gc::I31Get(sign) => {
                let reference = self.pop();
                let value = self.writable(reference);
                let is_null = !self.is_nonzero(Repr::I32, value);
                self.trap_if(is_null, Trap::NullI31);
                self.apply(Operation::Shr(sign), Repr::I32, value, 1);
                self.push_reg(Repr::I32, value);
            }
        }
    }

    pub fn pop_source(&mut self) -> Source<I> {
        let value = self.pop();
        self.const_or_reg(value)
    }

    /// Stores in an object that may be old, with the write barrier. `trap` is for a null object, if it may be one.
    fn set_field(&mut self, field: Field, address: I::Address, value: Source<I>, trap: Option<Trap>) {
        let barrier = match value {
            Source::Reg(reference) if field.may_hold_object() => Some((reference, self.allocate(Repr::I64))),
            _ => None,
        };
        self.store_source(field.access(Sign::Unsigned), address, value, trap);
        let Some((reference, nursery)) = barrier else { return };
        self.load_address(Repr::I64, I::SCRATCH, address);
        self.load(Repr::I64, nursery, I::Address::at(I::CONTEXT, Header::STORE));
        self.load(Repr::I64, nursery, I::Address::at(nursery, HeapHead::NURSERY));
        self.compare(Repr::I64, I::SCRATCH, nursery);
        let is_young = self.asm.skip(I::Cond::ABOVE_OR_EQUAL);
        self.compare(Repr::I64, reference, nursery);
        let crosses = self.detour(I::Cond::ABOVE_OR_EQUAL);
        self.land(is_young);
        self.defer(crosses, Cold::Remember);
    }

    /// The cold path of the write barrier. The slot's address is in [`Isa::SCRATCH`].
    pub fn remember(&mut self, resume: u32) {
        self.call_preserving(Builtin::Remember, Argument::Scratch);
        self.asm.jump_back(I::Cond::ALWAYS, resume);
    }

    fn pop_field_address(&mut self, field: Field) -> I::Address {
        let object = self.pop_reg();
        if field.offset >= Object::NULL_GUARD {
            let is_null = !self.is_nonzero(Repr::Ref, object);
            self.trap_if(is_null, Trap::NullStruct);
        }
        I::Address::at(object, field.offset)
    }

    /// Pops an index and an array. As for a table, a processor that mispredicts the check goes on with element zero.
    fn pop_array_address(&mut self, element: Field) -> I::Address {
        let (index, array) = (self.pop_reg(), self.pop_reg());
        self.compare_with_memory(Repr::I32, index, I::Address::at(array, Object::EXTRA), Some(Trap::NullArray));
        self.trap_if(I::Cond::ABOVE_OR_EQUAL, Trap::ArrayOutOfBounds);
        self.mask_index(index);
        // An address scales its index by eight at most.
        if element.shift() > 3 {
            self.add_words(I::SCRATCH, I::SCRATCH, I::SCRATCH);
        }
        I::Address::indexed(array, I::SCRATCH, element.shift().min(3), element.offset)
    }

    fn array_fill(&mut self, element: Field) {
        let [array, start, count, last, pointer, _] = I::BUILTIN_ARGUMENTS;
        let height = self.stack.len() - 2;
        self.settle(height);
        let (len, _) = (self.pop(), self.pop());
        self.plan_move(Repr::I32, count, self.source(len));
        self.pass_integers(&[array, start]);
        let value = self.operand_slot(height);
        let value = self.slot_address(value);
        self.load_address(Repr::I64, pointer, value);
        self.call_on_elements(element, last, [Builtin::FillArray, Builtin::FillReferences]);
    }

    /// Calls the builtin that suits an array's elements. All its arguments are in place but the one for `last`.
    fn call_on_elements(&mut self, element: Field, last: I::Reg, [plain, with_barrier]: [Builtin; 2]) {
        if element.may_hold_object() {
            self.load(Repr::I64, last, I::Address::at(I::CONTEXT, Header::STORE));
            self.call_builtin(with_barrier);
        } else {
            self.move_int(last, element.shift().into());
            self.call_builtin(plain);
        }
        self.compare_with_constant(Repr::I32, I::BUILTIN_RESULT, ArrayStatus::Null as i32);
        self.trap_if(I::Cond::EQUAL, Trap::NullArray);
        self.trap_if(I::Cond::ABOVE, Trap::ArrayOutOfBounds);
    }
}

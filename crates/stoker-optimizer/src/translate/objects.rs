//! Structs, arrays and `i31`s.
//!
//! A null reference traps by the first access through it. No access to an object is one that Cranelift may move, so no
//! address within an object is in use across a call.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::{HeapHead, Object};
use stoker_abi::{Builtin, Trap};
use stoker_module::instr::{Gc, Sign};
use stoker_module::{Contents, Field, Kind};

use super::context::Region;
use super::{POINTER, Translator};
use crate::backend::trap_codes;

/// A larger struct is zeroed by a call.
const MAX_UNROLLED_ZEROING: u32 = 128;

impl Translator<'_> {
    pub fn gc(&mut self, instr: Gc) {
        let module = self.module;
        let field_of = |ty: u32, index: u32| module.definitions[ty as usize].fields[index as usize];
        match instr {
            Gc::New(ty, contents) => self.new_object(ty, contents),
            Gc::StructGet { ty, field, sign } => {
                let (flags, object) = self.pop_struct(field_of(ty, field));
                self.load_object_field(flags, field_of(ty, field), sign, object);
            }
            Gc::StructSet { ty, field } => {
                let (value, (flags, object)) = (self.pop(), self.pop_struct(field_of(ty, field)));
                self.set_object_field(flags, field_of(ty, field), value, object);
            }
            Gc::ArrayGet(ty, sign) => {
                let (flags, address) = self.pop_element(field_of(ty, 0));
                self.load_object_field(flags, field_of(ty, 0), sign, address);
            }
            Gc::ArraySet(ty) => {
                let (value, (flags, address)) = (self.pop(), self.pop_element(field_of(ty, 0)));
                self.set_object_field(flags, field_of(ty, 0), value, address);
            }
            Gc::ArrayLen => self.unary(Self::array_len),
            Gc::ArrayFill(ty) => {
                let (len, value, start, array) = (self.pop(), self.pop(), self.pop(), self.pop());
                let status = self.fill_array(field_of(ty, 0), array, [start, len], value);
                self.check_array_status(status);
            }
            Gc::ArrayCopy(ty) => {
                let mut arguments = self.pop_many(5);
                arguments.iter_mut().for_each(|argument| *argument = self.word(*argument));
                arguments.push(self.word_constant(field_of(ty, 0).shift()));
                let status = self.call_c(Builtin::CopyArray, &arguments);
                self.check_array_status(status);
            }
            Gc::Test(cast) => self.unary(|this, reference| this.passes(cast, reference)),
            Gc::Cast(cast) => self.ref_cast(cast),
            Gc::I31New => self.unary(|this, value| {
                let doubled = this.ins().ishl_imm_u(value, 1);
                let tagged = this.ins().iadd_imm_u(doubled, 1);
                this.word(tagged)
            }),
            Gc::I31Get(sign) => self.unary(|this, reference| {
                let tagged = this.narrow(types::I32, reference);
                this.ins().trapz(tagged, trap_codes::encode(Trap::NullI31));
                if sign == Sign::Signed { this.ins().sshr_imm_u(tagged, 1) } else { this.ins().ushr_imm_u(tagged, 1) }
            }),
        }
    }

    /// Pops a struct, and returns the flags for an access to one of its fields.
    fn pop_struct(&mut self, field: Field) -> (MemFlagsData, Value) {
        let object = self.pop();
        if field.offset >= Object::NULL_GUARD {
            self.ins().trapz(object, trap_codes::encode(Trap::NullStruct));
        }
        (self.trapping_flags(Region::Objects, Trap::NullStruct), object)
    }

    fn array_len(&mut self, array: Value) -> Value {
        let flags = self.trapping_flags(Region::Headers, Trap::NullArray);
        self.ins().load(types::I32, flags, array, Object::EXTRA)
    }

    /// Pops an index and an array. Returns where the array would begin if that element were its first, and the flags for
    /// an access.
    fn pop_element(&mut self, element: Field) -> (MemFlagsData, Value) {
        let (index, array) = (self.pop(), self.pop());
        let len = self.array_len(array);
        let (out_of_bounds, index) = (self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, index, len), self.word(index));
        let offset = self.ins().ishl_imm_u(index, i64::from(element.shift()));
        let address = self.ins().iadd(array, offset);
        (self.trapping_flags(Region::Objects, Trap::ArrayOutOfBounds), self.guard(out_of_bounds, address))
    }

    /// Pushes a field.
    pub fn load_object_field(&mut self, flags: MemFlagsData, field: Field, sign: Sign, object: Value) {
        let value = self.load_access(field.access(sign), flags, object, field.offset);
        self.references.add_typed(field.value_type(), value);
        self.push(value);
    }

    fn set_object_field(&mut self, flags: MemFlagsData, field: Field, value: Value, object: Value) {
        if self.settings.exact_traps {
            // Keeps the store before this one from being deleted as dead.
            self.ins().sequence_point();
        }
        self.store_access(field.access(Sign::Unsigned), flags, value, object, field.offset);
    }

    /// Makes an object from the top operands, and pushes it.
    pub fn new_object(&mut self, ty: u32, contents: Contents) {
        let definition = &self.module.definitions[ty as usize];
        let mut operands = self.pop_many(contents.operands(self.module, ty));
        let len = match contents {
            Contents::Elements(len) => Some(self.ins().iconst(types::I32, i64::from(len))),
            _ if definition.kind == Kind::Array => operands.pop(),
            _ => None,
        };
        let size = match len {
            Some(len) => self.array_size(definition.element(), len),
            None => self.word_constant(definition.size),
        };
        let (object, flags) = (self.bump(ty, size), self.flags(Region::Objects));

        match (contents, len) {
            (Contents::Default, None) if definition.size <= MAX_UNROLLED_ZEROING => {
                // Each field is written as it will be read, so that Cranelift knows what it holds.
                operands = definition.fields.iter().map(|field| self.constant(field.repr(), 0)).collect();
            }
            (Contents::Default, _) => {
                let zero = self.word_constant(0_u32);
                self.call_c(Builtin::MemSet, &[object, zero, size]);
            }
            _ => {}
        }
        let (headers, type_id) = (self.flags(Region::Headers), self.load_field(types::I32, self.layout.type_id(ty)));
        self.ins().store(headers, type_id, object, Object::TYPE_ID);
        if let Some(len) = len {
            self.ins().store(headers, len, object, Object::EXTRA);
        }
        if let (Contents::Repeated, Some(len)) = (contents, len) {
            let start = self.word_constant(0_u32);
            self.fill_array(definition.element(), object, [start, len], operands[0]);
        } else {
            for (index, value) in operands.into_iter().enumerate() {
                let (field, element) = definition.place(index);
                let offset = field.address(0, element) as i32;
                self.store_access(field.access(Sign::Unsigned), flags, value, object, offset);
            }
        }
        self.push(object);
    }

    fn array_size(&mut self, element: Field, len: Value) -> Value {
        let len = self.word(len);
        let bytes = self.ins().ishl_imm_u(len, i64::from(element.shift()));
        let padded = self.ins().iadd_imm_u(bytes, i64::from(Object::SIZE + Object::ALIGNMENT - 1));
        self.ins().band_imm_s(padded, -i64::from(Object::ALIGNMENT))
    }

    /// Takes `size` bytes of the heap.
    fn bump(&mut self, ty: u32, size: Value) -> Value {
        let (flags, store) = (self.flags(Region::Buffer), self.buffer());
        let (top, limit) = (
            self.ins().load(POINTER, flags, store, HeapHead::TOP),
            self.ins().load(POINTER, flags, store, HeapHead::LIMIT),
        );
        let end = self.ins().iadd(top, size);
        let is_full = self.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        self.rarely(is_full, |this| {
            let ty = this.word_constant(ty);
            this.call_preserving(Builtin::Reserve, &[ty, size]);
            this.mark_safepoint();
        });
        let object = self.ins().load(POINTER, flags, store, HeapHead::TOP);
        let end = self.ins().iadd(object, size);
        self.ins().store(flags, end, store, HeapHead::TOP);
        self.references.add(object);
        object
    }

    /// The value goes by way of the store's buffer, which suits every type.
    fn fill_array(&mut self, element: Field, array: Value, [start, len]: [Value; 2], value: Value) -> Value {
        let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
        self.ins().store(flags, value, buffer, 0);
        let arguments = [array, self.word(start), self.word(len), self.word_constant(element.shift()), buffer];
        self.call_c(Builtin::FillArray, &arguments)
    }

    fn check_array_status(&mut self, status: Value) {
        let is_null = self.ins().icmp_imm_u(IntCC::Equal, status, ArrayStatus::Null as i64);
        self.trap_if(is_null, Trap::NullArray);
        self.trap_if(status, Trap::ArrayOutOfBounds);
    }
}

//! Structs, arrays and `i31`s.
//!
//! A null reference traps by the first access through it. No access to an object is one that Cranelift may move, so no
//! address within an object is in use across a call.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Value, types};
use stoker_abi::convention::ArrayStatus;
use stoker_abi::layout::{HeapHead, Object};
use stoker_abi::{Builtin, Trap};
use stoker_module::instr::{Gc, Sign};
use stoker_module::{Contents, Field, Kind, Repr, Storage, ValType};

use super::context::Region;
use super::{POINTER, Translator};
use crate::backend::trap_codes;

impl Translator<'_> {
    pub fn gc(&mut self, instr: Gc) {
        let module = self.module;
        match instr {
            Gc::New(ty, contents) => self.new_object(ty, contents),
            Gc::StructGet { ty, field, sign } => {
                let (flags, object) = self.pop_struct(module.field(ty, field));
                self.load_object_field(flags, module.field(ty, field), sign, object);
            }
            Gc::StructSet { ty, field } => {
                let (value, (flags, object)) = (self.pop(), self.pop_struct(module.field(ty, field)));
                self.set_object_field(flags, module.field(ty, field), value, object);
                self.write_barrier(module.field(ty, field), value, object, object);
            }
            Gc::ArrayGet(ty, sign) => {
                let (flags, address) = self.pop_element(module.field(ty, 0));
                self.load_object_field(flags, module.field(ty, 0), sign, address);
            }
            Gc::ArraySet(ty) => {
                let (array, value, (flags, address)) =
                    (self.peek(2), self.pop(), self.pop_element(module.field(ty, 0)));
                self.set_object_field(flags, module.field(ty, 0), value, address);
                self.write_barrier(module.field(ty, 0), value, array, address);
            }
            Gc::ArrayLen => self.unary(Self::array_len),
            Gc::ArrayFill(ty) => self.array_fill(module.field(ty, 0)),
            Gc::ArrayCopy(ty) => {
                let mut arguments = self.pop_many(5);
                arguments.iter_mut().for_each(|argument| *argument = self.word(*argument));
                let (builtin, last) =
                    self.for_elements(module.field(ty, 0), [Builtin::CopyArray, Builtin::CopyReferences]);
                arguments.push(last);
                self.call_on_elements(builtin, &arguments);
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

    /// Has a store remembered if it has put a young object in an old one. `base` is what the field's offset is from.
    fn write_barrier(&mut self, field: Field, value: Value, object: Value, base: Value) {
        let is_fresh = self.references.is_fresh(object, self.cursor.current_block());
        if !field.may_hold_object() || !self.references.contains(value) || is_fresh {
            return;
        }
        let (flags, store) = (self.flags(Region::Context), self.buffer());
        let nursery = self.ins().load(POINTER, flags, store, HeapHead::NURSERY);
        let (in_old, remember, rest) = (self.new_block(), self.new_block(), self.new_block());
        let is_young = self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, base, nursery);
        self.ins().brif(is_young, rest, &[], in_old, &[]);
        self.begin_block(in_old);
        let crosses = self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, value, nursery);
        self.ins().brif(crosses, remember, &[], rest, &[]);
        self.begin_cold_block(remember);
        let slot = self.ins().iadd_imm_s(base, i64::from(field.offset));
        self.call_preserving(Builtin::Remember, &[slot]);
        self.ins().jump(rest, &[]);
        self.begin_block(rest);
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
        let (headers, type_id) = (self.flags(Region::Headers), self.load_field(types::I32, self.layout.type_id(ty)));
        self.ins().store(headers, type_id, object, Object::TYPE_ID);
        if let Some(len) = len {
            self.ins().store(headers, len, object, Object::EXTRA);
        }

        match contents {
            Contents::Default if len.is_none() && definition.size <= Object::MAX_UNROLLED_ZEROING => {
                // Each field is written as it will be read, so that Cranelift knows what it holds.
                operands = definition.fields.iter().map(|field| self.constant(field.repr(), 0)).collect();
            }
            Contents::Default => {
                let zeros = self.constant(Repr::V128, 0);
                self.fill_object(object, size, zeros);
            }
            Contents::Repeated => {
                let pattern = self.pattern(definition.element(), operands.remove(0));
                self.fill_object(object, size, pattern);
            }
            Contents::Fields | Contents::Elements(_) => {}
        }
        for (index, value) in operands.into_iter().enumerate() {
            let (field, element) = definition.place(index);
            let offset = field.address(0, element) as i32;
            self.store_access(field.access(Sign::Unsigned), flags, value, object, offset);
        }
        self.references.set_fresh(object, self.cursor.current_block());
        self.push(object);
    }

    /// A vector with an element's value in each lane.
    fn pattern(&mut self, element: Field, value: Value) -> Value {
        let lane = match element.storage {
            Storage::Value(ValType::V128) => return value,
            Storage::Value(_) => value,
            Storage::Packed(bytes) => self.narrow(if bytes == 1 { types::I8 } else { types::I16 }, value),
        };
        let vector = self.type_of(lane).by(Repr::V128.size() / u32::from(element.bytes()));
        self.ins().splat(vector.expect("each scalar has a vector type"), lane)
    }

    /// Fills all but the header of a new object with a vector.
    fn fill_object(&mut self, object: Value, size: Value, pattern: Value) {
        let (flags, again, rest) = (self.flags(Region::Objects), self.new_block(), self.new_block());
        let (first, end) = (self.ins().iadd_imm_u(object, i64::from(Object::SIZE)), self.ins().iadd(object, size));
        let address = self.cursor.func.dfg.append_block_param(again, POINTER);
        self.ins().jump(again, &[first.into()]);
        self.begin_block(again);
        for offset in (0..Object::OVERRUN).step_by(Repr::V128.size() as usize) {
            self.ins().store(flags, pattern, address, offset as i32);
        }
        let next = self.ins().iadd_imm_u(address, i64::from(Object::OVERRUN));
        let has_more = self.ins().icmp(IntCC::UnsignedLessThan, next, end);
        self.ins().brif(has_more, again, &[next.into()], rest, &[]);
        self.begin_block(rest);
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
        let (fits, full, rest) = (self.new_block(), self.new_block(), self.new_block());
        let top = self.ins().load(POINTER, flags, store, HeapHead::TOP);
        let (end, limit) = (self.ins().iadd(top, size), self.ins().load(POINTER, flags, store, HeapHead::LIMIT));
        let is_full = self.ins().icmp(IntCC::UnsignedGreaterThan, end, limit);
        self.ins().brif(is_full, full, &[], fits, &[]);

        self.begin_cold_block(full);
        let ty = self.word_constant(ty);
        self.call_preserving(Builtin::Allocate, &[ty, size]);
        self.mark_safepoint();
        let allocated = self.ins().load(POINTER, flags, store, HeapHead::ALLOCATED);
        self.ins().jump(rest, &[allocated.into()]);

        self.begin_block(fits);
        self.ins().store(flags, end, store, HeapHead::TOP);
        self.ins().jump(rest, &[top.into()]);

        self.begin_block(rest);
        let object = self.cursor.func.dfg.append_block_param(rest, POINTER);
        self.references.add(object);
        object
    }

    /// The value goes by way of the store's buffer, which suits every type.
    fn array_fill(&mut self, element: Field) {
        let (len, value, start, array) = (self.pop(), self.pop(), self.pop(), self.pop());
        let (flags, buffer) = (self.flags(Region::Buffer), self.buffer());
        self.ins().store(flags, value, buffer, 0);
        let (builtin, fourth) = self.for_elements(element, [Builtin::FillArray, Builtin::FillReferences]);
        let arguments = [array, self.word(start), self.word(len), fourth, buffer];
        self.call_on_elements(builtin, &arguments);
    }

    /// The builtin that suits an array's elements, and the argument that differs between the two.
    fn for_elements(&mut self, element: Field, [plain, with_barrier]: [Builtin; 2]) -> (Builtin, Value) {
        if element.may_hold_object() {
            (with_barrier, self.buffer())
        } else {
            (plain, self.word_constant(element.shift()))
        }
    }

    fn call_on_elements(&mut self, builtin: Builtin, arguments: &[Value]) {
        let status = self.call_c(builtin, arguments);
        let is_null = self.ins().icmp_imm_u(IntCC::Equal, status, ArrayStatus::Null as i64);
        self.trap_if(is_null, Trap::NullArray);
        self.trap_if(status, Trap::ArrayOutOfBounds);
    }
}

//! Casts. A test has no branches: for a null or an `i31` it reads [`HeapHead::NOTHING`], which fails.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stoker_abi::Trap;
use stoker_abi::layout::{HeapHead, Lineage, Object, tested_type_id};
use stoker_module::{Cast, Test, TypeTest};

use super::context::Region;
use super::{POINTER, Translator};
use crate::backend::trap_codes;

impl Translator<'_> {
    pub fn ref_cast(&mut self, cast: Cast) {
        let reference = self.peek(0);
        let passes = match cast.test(self.module) {
            // The commonest cast can let a null fault, and needs no conditional move.
            Test::Type(test) if !cast.passes_null() => {
                if cast.may_be_i31 {
                    let is_i31 = self.is_i31(reference);
                    self.trap_if(is_i31, Trap::CastFailure);
                }
                let flags = self.trapping_flags(Region::Headers, Trap::CastFailure);
                let actual = self.ins().load(types::I32, flags, reference, tested_type_id(test));
                self.compare_type(IntCC::Equal, test, actual)
            }
            _ => self.passes(cast, reference),
        };
        self.ins().trapz(passes, trap_codes::encode(Trap::CastFailure));
    }

    /// Whether a reference passes a cast.
    pub fn passes(&mut self, cast: Cast, reference: Value) -> Value {
        let if_not_null = match cast.test(self.module) {
            Test::Always => self.ins().icmp_imm_u(IntCC::NotEqual, reference, 0),
            Test::Never => self.ins().iconst(types::I8, 0),
            Test::I31 => self.is_i31(reference),
            Test::Kinds { excluded, i31 } => {
                let (flags, actual) = (self.flags(Region::Context), self.type_id_of(cast, reference, Object::TYPE_ID));
                let lineage = self.lineage(actual);
                let kind = self.ins().load(types::I32, flags, lineage, Lineage::KIND);
                let unwanted = self.ins().band_imm_u(kind, i64::from(excluded));
                let has_kind = self.ins().icmp_imm_u(IntCC::Equal, unwanted, 0);
                match i31.then(|| self.is_i31(reference)) {
                    Some(is_i31) => self.ins().bor(has_kind, is_i31),
                    None => has_kind,
                }
            }
            Test::Type(test) => {
                let actual = self.type_id_of(cast, reference, tested_type_id(test));
                self.compare_type(IntCC::Equal, test, actual)
            }
        };
        match cast.passes_null().then(|| self.is_zero(reference)) {
            Some(is_null) => self.ins().bor(if_not_null, is_null),
            None => if_not_null,
        }
    }

    /// Pushes whether the top operand is an object. Rotated, an `i31` is negative and a null is zero.
    pub fn is_object(&mut self) {
        let reference = self.peek(0);
        let rotated = self.ins().rotr_imm_u(reference, 1);
        self.nullary(|this| this.ins().icmp_imm_s(IntCC::SignedGreaterThan, rotated, 0));
    }

    /// Pushes whether the top operand, which is an object, has exactly one of the module's types.
    pub fn has_type(&mut self, ty: u32) {
        let (flags, object) = (self.flags(Region::Headers), self.peek(0));
        let actual = self.ins().load(types::I32, flags, object, Object::TYPE_ID);
        let expected = self.load_field(types::I32, self.layout.type_id(ty));
        self.nullary(|this| this.ins().icmp(IntCC::Equal, actual, expected));
    }

    fn is_i31(&mut self, reference: Value) -> Value {
        let tag = self.ins().band_imm_u(reference, 1);
        self.ins().icmp_imm_u(IntCC::NotEqual, tag, 0)
    }

    fn type_id_of(&mut self, cast: Cast, reference: Value, offset: i32) -> Value {
        let (flags, mut readable) = (self.flags(Region::Headers), reference);
        if cast.may_be_null {
            let nothing = self.nothing();
            readable = self.ins().select(reference, reference, nothing);
        }
        if cast.may_be_i31 {
            let (is_i31, nothing) = (self.is_i31(reference), self.nothing());
            readable = self.ins().select(is_i31, nothing, readable);
        }
        self.ins().load(types::I32, flags, readable, offset)
    }

    fn nothing(&mut self) -> Value {
        let store = self.buffer();
        self.ins().iadd_imm_s(store, i64::from(HeapHead::NOTHING))
    }

    /// Compares the type with the id `actual`, or its supertype at the right depth, with the wanted one.
    pub fn compare_type(&mut self, cond: IntCC, test: TypeTest, actual: Value) -> Value {
        let flags = self.flags(Region::Context);
        let candidate = test.depth.map_or(actual, |depth| {
            let mut lineage = self.lineage(actual);
            if depth >= Lineage::MIN_IDS {
                // A type that is not so deep offers its topmost supertype instead, which cannot be the wanted one.
                let own_depth = self.ins().load(types::I32, flags, lineage, Lineage::DEPTH);
                let is_shallow = self.ins().icmp_imm_u(IntCC::UnsignedLessThan, own_depth, i64::from(depth));
                let shifted = self.ins().iadd_imm_s(lineage, i64::from(Lineage::id(0) - Lineage::id(depth)));
                lineage = self.ins().select(is_shallow, shifted, lineage);
            }
            self.ins().load(types::I32, flags, lineage, Lineage::id(depth))
        });
        let expected = self.load_field(types::I32, self.layout.type_id(test.ty));
        self.ins().icmp(cond, candidate, expected)
    }

    fn lineage(&mut self, type_id: Value) -> Value {
        let (flags, store, index) = (self.flags(Region::Context), self.buffer(), self.word(type_id));
        let table = self.ins().load(POINTER, flags, store, HeapHead::LINEAGES);
        let offset = self.ins().ishl_imm_u(index, i64::from(POINTER.bytes().ilog2()));
        let entry = self.ins().iadd(table, offset);
        self.ins().load(POINTER, flags, entry, 0)
    }
}

//! Reading a module's types, once the validator has accepted them.

use wasmparser as wp;

use crate::{Definition, FuncType, GlobalType, HeapType, Kind, Limits, Module, RefType, Storage, TableType, ValType};

impl Module {
    pub(crate) fn read_group(&mut self, group: &wp::RecGroup) {
        let start = self.definitions.len();
        let indices = start as u32..(start + group.types().len()) as u32;
        // A member may name a later one, and what that means depends on its kind.
        self.definitions.extend(group.types().map(|ty| Definition::new(kind(ty), [])));

        for (index, ty) in (start..).zip(group.types()) {
            let field = |field: &wp::FieldType| match field.element_type {
                wp::StorageType::I8 => (Storage::Packed(1), field.mutable),
                wp::StorageType::I16 => (Storage::Packed(2), field.mutable),
                wp::StorageType::Val(ty) => (Storage::Value(self.val_type(ty)), field.mutable),
            };
            let mut signature = FuncType::default();
            let definition = match &ty.composite_type.inner {
                wp::CompositeInnerType::Struct(it) => Definition::new(Kind::Struct, it.fields.iter().map(field)),
                wp::CompositeInnerType::Array(it) => Definition::new(Kind::Array, [field(&it.0)]),
                _ => {
                    let (func, convert) = (ty.unwrap_func(), |&ty| self.val_type(ty));
                    signature = FuncType::new(func.params().iter().map(convert), func.results().iter().map(convert));
                    Definition::func(signature.params())
                }
            };
            let supertype = ty.supertype_idxs.first().and_then(|index| index.as_module_index());
            let depth = supertype.map_or(0, |above| self.definitions[above as usize].depth + 1);
            self.definitions[index] =
                Definition { is_final: ty.is_final, supertype, depth, group: indices.clone(), ..definition };
            self.types.push(signature);
        }
    }

    fn val_type(&self, ty: wp::ValType) -> ValType {
        match ty {
            wp::ValType::I32 => ValType::I32,
            wp::ValType::I64 => ValType::I64,
            wp::ValType::F32 => ValType::F32,
            wp::ValType::F64 => ValType::F64,
            wp::ValType::V128 => ValType::V128,
            wp::ValType::Ref(ty) => ValType::Ref(self.ref_type(ty)),
        }
    }

    fn ref_type(&self, ty: wp::RefType) -> RefType {
        use wp::AbstractHeapType as Abstract;
        let heap = match ty.heap_type() {
            wp::HeapType::Abstract { ty, .. } => match ty {
                Abstract::Func => HeapType::Func,
                Abstract::Extern => HeapType::Extern,
                Abstract::Any => HeapType::Any,
                Abstract::Eq => HeapType::Eq,
                Abstract::Struct => HeapType::Struct,
                Abstract::Array => HeapType::Array,
                Abstract::I31 => HeapType::I31,
                Abstract::Exn => HeapType::Exn,
                Abstract::None => HeapType::None,
                Abstract::NoFunc => HeapType::NoFunc,
                Abstract::NoExtern => HeapType::NoExtern,
                Abstract::NoExn => HeapType::NoExn,
                Abstract::Cont | Abstract::NoCont => unreachable!("validation refuses continuations"),
            },
            wp::HeapType::Concrete(wp::UnpackedIndex::Module(index)) => match self.definitions[index as usize].kind {
                Kind::Func => HeapType::Concrete(index),
                _ => HeapType::Object(index),
            },
            other => unreachable!("validation refuses references to {other:?}"),
        };
        RefType { nullable: ty.is_nullable(), heap }
    }

    pub(crate) fn table_type(&self, ty: wp::TableType) -> TableType {
        TableType {
            element: self.ref_type(ty.element_type),
            limits: Limits { min: ty.initial, max: ty.maximum, is_64: ty.table64, is_shared: false },
        }
    }

    pub(crate) fn global_type(&self, ty: wp::GlobalType) -> GlobalType {
        GlobalType { content: self.val_type(ty.content_type), mutable: ty.mutable }
    }
}

fn kind(ty: &wp::SubType) -> Kind {
    match ty.composite_type.inner {
        wp::CompositeInnerType::Struct(_) => Kind::Struct,
        wp::CompositeInnerType::Array(_) => Kind::Array,
        _ => Kind::Func,
    }
}

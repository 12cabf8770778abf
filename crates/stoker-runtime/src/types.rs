//! One number for each function type, so that a signature check is one comparison.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use stoker_module::{ExternType, FuncType, GlobalType, HeapType, Module, RefType, TableType, ValType};

use crate::lock;

/// The function types that an engine has met. In these, [`HeapType::Concrete`] holds an id from this registry.
#[derive(Debug, Default)]
pub struct TypeRegistry(Mutex<Types>);

#[derive(Debug, Default)]
struct Types {
    by_id: Vec<Arc<FuncType>>,
    ids: HashMap<Arc<FuncType>, u32>,
}

impl Types {
    fn intern(&mut self, ty: &FuncType) -> u32 {
        self.ids.get(ty).copied().unwrap_or_else(|| {
            let (id, ty) = (self.by_id.len() as u32, Arc::new(ty.clone()));
            self.by_id.push(ty.clone());
            self.ids.insert(ty, id);
            id
        })
    }
}

impl TypeRegistry {
    pub(crate) fn intern(&self, ty: &FuncType) -> u32 {
        lock(&self.0).intern(ty)
    }

    pub(crate) fn get(&self, id: u32) -> Arc<FuncType> {
        lock(&self.0).by_id[id as usize].clone()
    }

    /// A type can name only those before it, so one pass numbers them all.
    pub(crate) fn intern_module(&self, module: &Module) -> TypeIds {
        let (mut types, mut ids) = (lock(&self.0), TypeIds(Vec::with_capacity(module.types.len())));
        for ty in &module.types {
            let id = types.intern(&ids.func(ty));
            ids.0.push(id);
        }
        ids
    }
}

/// The registry's id for each of a module's types.
#[derive(Debug)]
pub(crate) struct TypeIds(pub Vec<u32>);

impl TypeIds {
    fn reference(&self, ty: RefType) -> RefType {
        match ty.heap {
            HeapType::Concrete(index) => RefType { heap: HeapType::Concrete(self.0[index as usize]), ..ty },
            _ => ty,
        }
    }

    fn value(&self, ty: ValType) -> ValType {
        match ty {
            ValType::Ref(ty) => ValType::Ref(self.reference(ty)),
            _ => ty,
        }
    }

    fn func(&self, ty: &FuncType) -> FuncType {
        FuncType::new(ty.params().iter().map(|&ty| self.value(ty)), ty.results().iter().map(|&ty| self.value(ty)))
    }

    pub fn table(&self, ty: TableType) -> TableType {
        TableType { element: self.reference(ty.element), ..ty }
    }

    pub fn global(&self, ty: GlobalType) -> GlobalType {
        GlobalType { content: self.value(ty.content), ..ty }
    }

    pub fn entity(&self, ty: ExternType) -> ExternType {
        match ty {
            ExternType::Func(ty) => ExternType::Func(self.func(&ty)),
            ExternType::Table(ty) => ExternType::Table(self.table(ty)),
            ExternType::Global(ty) => ExternType::Global(self.global(ty)),
            other => other,
        }
    }
}

//! Checking what an instance is given for its imports, and linking it.

use std::sync::Arc;

use stoker_abi::layout::ContextPlace;
use stoker_module::{Entity, ExternType};

use crate::{Error, Extern, HostFunc, InstanceId, LoadedModule, Store};

/// What an instance is given for one of its imports.
#[derive(Clone, Copy)]
pub enum Import<'a> {
    /// Something in the store.
    Extern(Extern),
    /// A host function, which need not be in the store first.
    Host(&'a Arc<HostFunc>),
}

impl Store {
    /// The store must have met the module's types.
    pub(crate) fn check_imports(&self, code: &LoadedModule, imports: &[Import<'_>]) -> Result<(), Error> {
        let module = code.module();
        if module.imports.len() != imports.len() {
            return Err(Error::Arity { what: "imports", expected: module.imports.len(), found: imports.len() });
        }
        let type_id = |indices: &[u32], index: u32| code.type_ids.0[indices[index as usize] as usize];
        // The host says nothing of its own functions' recursion groups or supertypes, so for those the signature is enough.
        // One that an instance has imported and passed on has the type that it was given there.
        let host_fits = |func: &HostFunc, index| func.ty == *self.heap.ty(type_id(&module.functions, index)).signature;
        for (import, &given) in module.imports.iter().zip(imports) {
            let satisfies = match (import.entity, given) {
                (Entity::Func(index), Import::Host(func)) => host_fits(func, index),
                (Entity::Func(index), Import::Extern(Extern::Func(func))) => {
                    let (reference, binding) = self.read_ref(self.funcs[func].reference);
                    binding.is_some_and(|binding| binding.importer.is_none() && host_fits(&binding.func, index))
                        || self.heap.ty(reference.type_id).extends(type_id(&module.functions, index))
                }
                (Entity::Tag(index), Import::Extern(Extern::Tag(tag))) => {
                    self.tags[tag].type_id == type_id(&module.tags, index)
                }
                (entity, _) => self.types.satisfies(&self.import_type(given), &code.entity_type(entity)),
            };
            if !satisfies {
                return Err(Error::ImportType {
                    module: import.module.clone(),
                    name: import.name.clone(),
                    expected: code.entity_type(import.entity).into(),
                    found: self.import_type(given).into(),
                });
            }
        }
        Ok(())
    }

    fn import_type(&self, given: Import<'_>) -> ExternType {
        match given {
            Import::Extern(item) => self.extern_type(item),
            Import::Host(func) => ExternType::Func(func.ty.clone()),
        }
    }

    /// The imports must have been checked.
    pub(crate) fn link(&mut self, id: InstanceId, code: &LoadedModule, imports: &[Import<'_>]) {
        let (module, layout) = (code.module(), code.layout());
        self.hosts.reserve(module.imported.functions as usize);
        for (import, &given) in module.imports.iter().zip(imports) {
            let (Entity::Func(index)
            | Entity::Table(index)
            | Entity::Memory(index)
            | Entity::Global(index)
            | Entity::Tag(index)) = import.entity;
            let function = || ContextPlace::Imported(layout.imported_function(index));
            let bind = |store: &mut Self, func, own_type: Option<u32>| {
                let type_id = own_type.unwrap_or(code.type_ids.0[module.functions[index as usize] as usize]);
                store.bind(func, type_id, Some(id), index)
            };
            let (place, address) = match given {
                Import::Host(func) => (function(), bind(self, func.clone(), None)),
                Import::Extern(Extern::Func(func)) => {
                    let address = self.funcs[func].reference;
                    let (reference, binding) = self.read_ref(address);
                    let host = binding.map(|it| (it.func.clone(), it.importer.map(|_| reference.type_id)));
                    (function(), host.map_or(address, |(func, own_type)| bind(self, func, own_type)))
                }
                Import::Extern(Extern::Tag(tag)) => {
                    self.instances[id].tags.push(tag);
                    continue;
                }
                Import::Extern(Extern::Table(table)) => {
                    self.instances[id].tables.push(table);
                    (layout.table(index), self.tables[table].extent.address())
                }
                Import::Extern(Extern::Memory(memory)) => {
                    self.instances[id].memories.push(memory);
                    (layout.memory(index), self.memories[memory].extent.address())
                }
                Import::Extern(Extern::Global(global)) => {
                    self.instances[id].globals.push(global);
                    (layout.global(index), self.globals[global].address())
                }
            };
            self.instances[id].field_at(place).set(address);
        }
    }
}

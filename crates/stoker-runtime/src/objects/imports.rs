//! Checking what an instance is given for its imports, and linking it.

use std::any::TypeId;
use std::sync::Arc;

use stoker_abi::layout::ContextPlace;
use stoker_module::{Entity, ExternType};

use super::{Extern, FuncRefPtr, HostFunc, InstanceId, LoadedModule, Objects, Progress};
use crate::Error;
use crate::gc::Heap;

/// What an instance is given for one of its imports.
#[derive(Clone, Copy)]
pub enum Import<'a> {
    /// Something in the store.
    Extern(Extern),
    /// A host function, which need not be in the store first.
    Host(&'a Arc<HostFunc>),
    /// One of an instance's functions, by its index there. That spares giving it an id.
    FuncOf(InstanceId, u32),
}

impl Objects {
    /// The function that an import is, if that is in the store.
    fn imported_func(&self, import: Import<'_>) -> Option<FuncRefPtr> {
        match import {
            Import::Extern(Extern::Func(func)) => Some(self.funcs[func].reference),
            Import::FuncOf(id, index) => {
                let instance = &self.instances[id];
                assert!(instance.progress != Progress::Allocated, "the instance was never made");
                Some(instance.func_ref(index))
            }
            _ => None,
        }
    }
}

/// The store must have met the module's types. `host` is its type of host.
pub(crate) fn check_imports(
    objects: &Objects,
    heap: &Heap,
    host: TypeId,
    loaded: &LoadedModule,
    imports: &[Import<'_>],
) -> Result<(), Error> {
    let module = loaded.module();
    if module.imports.len() != imports.len() {
        return Err(Error::Arity { what: "imports", expected: module.imports.len(), found: imports.len() });
    }
    // The host says nothing of its own functions' recursion groups or supertypes, so for those the signature is enough.
    // One that an instance has imported and passed on has the type that it was given there.
    let host_fits = |func: &HostFunc, index| {
        assert!(func.host == host, "the function is for stores with another type of data");
        func.ty == *heap.ty(loaded.function_type_id(index)).signature
    };
    let type_of = |given| match given {
        Import::Extern(item) => objects.extern_type(heap, item),
        Import::Host(func) => ExternType::Func(func.ty.clone()),
        Import::FuncOf(id, index) => objects.instances[id].module.entity_type(Entity::Func(index)),
    };
    for (import, &given) in module.imports.iter().zip(imports) {
        let satisfies = match (import.entity, given) {
            (Entity::Func(index), Import::Host(func)) => host_fits(func, index),
            (Entity::Func(index), _) if let Some(reference) = objects.imported_func(given) => {
                let own_host_func = reference.binding().filter(|binding| binding.importer.is_none());
                own_host_func.is_some_and(|binding| host_fits(&binding.func, index))
                    || heap.ty(reference.read().type_id).extends(loaded.function_type_id(index))
            }
            (Entity::Tag(index), Import::Extern(Extern::Tag(tag))) => {
                objects.tags[tag].type_id == loaded.type_ids.id(module.tags[index as usize])
            }
            (entity, _) => heap.registry.satisfies(&type_of(given), &loaded.entity_type(entity)),
        };
        if !satisfies {
            return Err(Error::ImportType {
                module: import.module.clone(),
                name: import.name.clone(),
                expected: loaded.entity_type(import.entity).into(),
                found: type_of(given).into(),
            });
        }
    }
    Ok(())
}

/// # Safety
/// The imports must have been [checked](check_imports) for the instance's module.
pub(crate) unsafe fn link(objects: &mut Objects, id: InstanceId, imports: &[Import<'_>]) {
    let loaded = objects.instances[id].module.clone();
    let (module, layout) = (loaded.module(), loaded.layout());
    objects.funcs.reserve_bindings(module.imported.functions as usize);
    for (import, &given) in module.imports.iter().zip(imports) {
        let (Entity::Func(index)
        | Entity::Table(index)
        | Entity::Memory(index)
        | Entity::Global(index)
        | Entity::Tag(index)) = import.entity;
        let in_store = objects.imported_func(given);
        let instance = &mut objects.instances[id];
        let function = || ContextPlace::Imported(layout.imported_function(index));
        let (place, address) = match given {
            Import::Host(func) => {
                // SAFETY: its host and its signature have been checked.
                let bound =
                    unsafe { objects.funcs.bind(func.clone(), loaded.function_type_id(index), Some((id, index))) };
                (function(), bound.address())
            }
            Import::Extern(Extern::Func(_)) | Import::FuncOf(..) => {
                let mut reference = in_store.expect("it is a function in the store");
                if let Some(binding) = reference.binding() {
                    let was_imported = binding.importer.is_some();
                    let type_id = if was_imported { reference.read().type_id } else { loaded.function_type_id(index) };
                    // SAFETY: it is in this store already, and keeps its type or has been checked against the new one.
                    reference = unsafe { objects.funcs.bind(binding.func.clone(), type_id, Some((id, index))) };
                }
                (function(), reference.address())
            }
            Import::Extern(Extern::Tag(tag)) => {
                instance.add_tag(tag);
                continue;
            }
            Import::Extern(Extern::Table(table)) => {
                instance.tables.push(table);
                (layout.table(index), objects.tables[table].address())
            }
            Import::Extern(Extern::Memory(memory) | Extern::SharedMemory(memory)) => {
                // SAFETY: promised by the caller.
                unsafe { instance.link_memory(memory, &objects.memories) };
                continue;
            }
            Import::Extern(Extern::Global(global)) => {
                instance.globals.push(global);
                (layout.global(index), objects.globals[global].address())
            }
        };
        // SAFETY: promised by the caller.
        unsafe { instance.link(place, address) };
    }
}

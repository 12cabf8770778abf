//! Instances: laying out a context, linking its imports, and defining the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use stoker_module::Entity;
use stoker_module::layout::{FuncRef, Header, Place};

use crate::exception::Tag;
use crate::global::Global;
use crate::mapping::{Field, Mapping};
use crate::memory::{Memory, Reservation};
use crate::segments::Elements;
use crate::store::Linked;
use crate::table::Table;
use crate::{Driver, Error, Extern, GlobalId, InstanceId, LoadedModule, MemoryId, Store, TableId, TagId};

pub(crate) struct Instance {
    /// Its module's number in the store.
    pub module: usize,
    pub code: Arc<LoadedModule>,
    home: Reservation,
    slots: u32,
    pub memories: Vec<MemoryId>,
    pub tables: Vec<TableId>,
    pub globals: Vec<GlobalId>,
    pub tags: Vec<TagId>,
    pub dropped_data: Vec<bool>,
    pub elements: Vec<Elements>,
}

impl Instance {
    fn context(&self) -> usize {
        self.home.base
    }

    /// The field at an offset that the module's layout gave.
    fn field<T: Copy>(&self, offset: i32) -> Field<T> {
        let address = self.context().wrapping_add_signed(offset as isize);
        assert!(self.home.pages.start() <= address && address + size_of::<T>() <= self.context());
        // SAFETY: all below the context is writable, and the store keeps the instance for as long as the field's holder.
        unsafe { Field::at(address) }
    }

    /// Adds one to a counter slot, as generated code would.
    pub fn count(&self, slot: u32) {
        let address = self.field::<u64>(self.code.module().layout.slot(slot)).address();
        // SAFETY: slots are aligned, and other threads only read them.
        let slot = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        slot.store(slot.load(Relaxed) + 1, Relaxed);
    }

    /// Whether a word is the address of the [`FuncRef`] of a function that it defines.
    pub fn has_func_ref(&self, word: usize) -> bool {
        let module = self.code.module();
        let offset = word.wrapping_sub(self.context().wrapping_add_signed(module.layout.func_ref(0) as isize));
        offset.is_multiple_of(size_of::<FuncRef>()) && offset / size_of::<FuncRef>() < module.functions.len()
    }

    /// The address of a function's [`FuncRef`].
    pub fn func_ref(&self, function: u32) -> Result<usize, Error> {
        let module = self.code.module();
        if function < module.imported.functions {
            return Ok(self.field(module.layout.imported_function(function)).get());
        }
        let field: Field<FuncRef> = self.field(module.layout.func_ref(function));
        if field.get().cell == 0 {
            let type_id = self.code.type_ids.0[module.functions[function as usize] as usize];
            field.set(FuncRef { cell: self.code.cell(function)?, context: self.context(), type_id, index: function });
        }
        Ok(field.address())
    }
}

/// One instance's counter slots. Any thread may read them, even after the store has gone.
#[derive(Clone)]
pub struct Slots {
    _pages: Arc<Mapping>,
    first: usize,
    len: u32,
}

impl Slots {
    /// A slot's value.
    #[inline]
    pub fn read(&self, index: u32) -> u64 {
        assert!(index < self.len, "there is no slot {index}");
        // SAFETY: slots descend from `first`, aligned, within `_pages`. Generated code writes each with one instruction.
        unsafe { AtomicU64::from_ptr((self.first - 8 * index as usize) as *mut u64) }.load(Relaxed)
    }
}

impl Store {
    /// Makes an instance with `slots` counter slots. Its segments are not yet [applied](Self::apply_segments).
    pub fn instantiate(
        &mut self,
        code: &Arc<LoadedModule>,
        driver: Arc<dyn Driver>,
        imports: &[Extern],
        slots: u32,
    ) -> Result<InstanceId, Error> {
        self.check_imports(code, imports)?;
        // Constant expressions make their objects with no collection.
        self.collect_if_full();
        code.type_ids.0.iter().for_each(|&type_id| self.meet_type(type_id));
        let module = code.module();
        let first_memory = module.memories.first().copied().filter(|_| module.layout.is_at_context(0));
        let home = Reservation::new(module.layout.size(slots), first_memory)?;

        let known = self.modules.iter().position(|linked| Arc::ptr_eq(&linked.code, code));
        let id = self.instances.push(Instance {
            module: known.unwrap_or(self.modules.len()),
            code: code.clone(),
            home,
            slots,
            memories: Vec::new(),
            tables: Vec::new(),
            globals: Vec::new(),
            tags: Vec::new(),
            dropped_data: vec![false; module.data.len()],
            elements: Vec::new(),
        });
        if known.is_none() {
            self.modules.push(Linked { code: code.clone(), driver, user: code.add_user(&self.interrupts) });
        }

        let instance = &self.instances[id];
        let header = (instance.context() - size_of::<Header>()) as *mut Header;
        // SAFETY: the header ends at the context pointer, in pages that stay until the store is dropped.
        unsafe {
            header.write(Header {
                instance: id.into(),
                store: self.shared.address(),
                stack_limit: AtomicUsize::new(0),
            });
            self.interrupts.add_context(&raw const (*header).stack_limit as usize);
        }
        for (index, &type_id) in (0..).zip(&code.type_ids.0) {
            instance.field(module.layout.type_id(index)).set(type_id);
        }
        self.link(id, code, imports);
        self.define(id, code)?;
        Ok(id)
    }

    fn check_imports(&self, code: &LoadedModule, imports: &[Extern]) -> Result<(), Error> {
        let wanted = &code.module().imports;
        if !Arc::ptr_eq(&self.types, &code.types) {
            return Err(Error::ForeignEngine);
        }
        if wanted.len() != imports.len() {
            return Err(Error::Arity { what: "imports", expected: wanted.len(), found: imports.len() });
        }
        for (import, &given) in wanted.iter().zip(imports) {
            let (expected, found) = (code.entity_type(import.entity), self.extern_type(given));
            let type_id = |indices: &[u32], index: u32| code.type_ids.0[indices[index as usize] as usize];
            let satisfies = match (import.entity, given) {
                (Entity::Func(index), Extern::Func(func)) => {
                    self.func_satisfies(func, type_id(&code.module().functions, index))
                }
                (Entity::Tag(index), Extern::Tag(tag)) => self.tags[tag].type_id == type_id(&code.module().tags, index),
                _ => self.types.satisfies(&found, &expected),
            };
            if !satisfies {
                let (module, name) = (import.module.clone(), import.name.clone());
                return Err(Error::ImportType { module, name, expected: expected.into(), found: found.into() });
            }
        }
        Ok(())
    }

    fn link(&mut self, id: InstanceId, code: &LoadedModule, imports: &[Extern]) {
        let layout = &code.module().layout;
        for (import, &given) in code.module().imports.iter().zip(imports) {
            let (Entity::Func(index)
            | Entity::Table(index)
            | Entity::Memory(index)
            | Entity::Global(index)
            | Entity::Tag(index)) = import.entity;
            let (place, address) = match given {
                Extern::Func(func) => {
                    let type_id = code.type_ids.0[code.module().functions[index as usize] as usize];
                    (Place::Imported(layout.imported_function(index)), self.bind(func, id, index, type_id))
                }
                Extern::Tag(tag) => {
                    self.instances[id].tags.push(tag);
                    continue;
                }
                Extern::Table(table) => {
                    self.instances[id].tables.push(table);
                    (layout.table(index), self.tables[table].extent.address())
                }
                Extern::Memory(memory) => {
                    self.instances[id].memories.push(memory);
                    (layout.memory(index), self.memories[memory].extent.address())
                }
                Extern::Global(global) => {
                    self.instances[id].globals.push(global);
                    (layout.global(index), self.globals[global].address())
                }
            };
            self.instances[id].field(offset(place)).set(address);
        }
    }

    fn define(&mut self, id: InstanceId, code: &LoadedModule) -> Result<(), Error> {
        let module = code.module();
        for (index, &ty) in (0..).zip(&module.tags) {
            let instance = &mut self.instances[id];
            if index >= module.imported.tags {
                instance
                    .tags
                    .push(self.tags.push(Tag { type_id: code.type_ids.0[ty as usize], owner: Some((id, index)) }));
            }
            instance.field(module.layout.tag(index)).set(instance.tags[index as usize].0);
        }
        for (index, value) in (module.imported.globals..).zip(&module.global_values) {
            let ty = code.type_ids.global(module.globals[index as usize]);
            let address = self.instances[id].field::<u64>(offset(module.layout.global(index))).address();
            // SAFETY: the layout gives each global room for its type, in the context.
            let global = unsafe { Global::at(ty, address) };
            global.set(self.evaluate(id, value)?);
            self.instances[id].globals.push(self.globals.push(global));
        }
        for (index, fill) in (module.imported.tables..).zip(&module.table_fills) {
            let ty = code.type_ids.table(module.tables[index as usize]);
            let extent = self.instances[id].field(offset(module.layout.table(index)));
            let table = Table::new(ty, self.evaluate(id, fill)? as u64, extent)?;
            self.instances[id].tables.push(self.tables.push(table));
        }
        for (index, &limits) in (0..).zip(&module.memories).skip(module.imported.memories as usize) {
            let instance = &mut self.instances[id];
            let extent = instance.field(offset(module.layout.memory(index)));
            let memory = match module.layout.is_at_context(index) {
                true => Memory::new(limits, &instance.home, extent)?,
                false => Memory::new(limits, &Reservation::new(0, Some(limits))?, extent)?,
            };
            instance.memories.push(self.memories.push(memory));
        }
        self.define_elements(id)
    }

    /// One of an instance's functions, tables, memories, globals or tags.
    pub fn entity(&mut self, id: InstanceId, entity: Entity) -> Result<Extern, Error> {
        let instance = &self.instances[id];
        Ok(match entity {
            Entity::Func(index) => Extern::Func(self.func_id(instance.func_ref(index)?)),
            Entity::Table(index) => Extern::Table(instance.tables[index as usize]),
            Entity::Memory(index) => Extern::Memory(instance.memories[index as usize]),
            Entity::Global(index) => Extern::Global(instance.globals[index as usize]),
            Entity::Tag(index) => Extern::Tag(instance.tags[index as usize]),
        })
    }

    /// The number, and the driver, of an instance's module.
    #[inline]
    pub fn module_of(&self, id: InstanceId) -> (usize, &Arc<dyn Driver>) {
        let module = self.instances[id].module;
        (module, &self.modules[module].driver)
    }

    /// The module that an instance was made from.
    #[inline]
    pub fn code_of(&self, id: InstanceId) -> &Arc<LoadedModule> {
        &self.instances[id].code
    }

    /// Every instance.
    pub fn instances(&self) -> impl Iterator<Item = InstanceId> + use<> {
        (0..self.instances.0.len()).map(InstanceId::from)
    }

    /// An instance's counter slots.
    pub fn slots(&self, id: InstanceId) -> Slots {
        let instance = &self.instances[id];
        let first = instance.context().wrapping_add_signed(instance.code.module().layout.slot(0) as isize);
        Slots { _pages: instance.home.pages.clone(), first, len: instance.slots }
    }

    /// The instance that a context belongs to.
    ///
    /// # Safety
    /// `context` must be the context of one of this store's instances.
    pub(crate) unsafe fn instance_at(&self, context: usize) -> InstanceId {
        // SAFETY: a context has a header, and this field of it never changes.
        unsafe { (*((context - size_of::<Header>()) as *const Header)).instance.into() }
    }
}

fn offset(place: Place) -> i32 {
    let (Place::Inline(offset) | Place::Imported(offset)) = place;
    offset
}

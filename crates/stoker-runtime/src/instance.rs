//! Instances: laying out a context, linking its imports, and applying its segments.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use stoker_module::layout::{FuncRef, Header, Place};
use stoker_module::{ConstExpr, Entity, Trap};

use crate::global::Global;
use crate::mapping::{Field, Mapping};
use crate::memory::{Memory, Reservation};
use crate::store::Linked;
use crate::table::{Table, span};
use crate::{Driver, Error, Extern, GlobalId, InstanceId, LoadedModule, MemoryId, Store, TableId};

pub(crate) struct Instance {
    /// Its module's number in the store.
    pub module: usize,
    code: Arc<LoadedModule>,
    home: Reservation,
    slots: u32,
    pub memories: Vec<MemoryId>,
    pub tables: Vec<TableId>,
    globals: Vec<GlobalId>,
    pub dropped_data: Vec<bool>,
    pub dropped_elements: Vec<bool>,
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

    /// The address of a function's [`FuncRef`].
    fn func_ref(&self, function: u32) -> Result<usize, Error> {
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
            dropped_data: vec![false; module.data.len()],
            dropped_elements: vec![false; module.elements.len()],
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
            if !found.satisfies(&expected) {
                let (module, name) = (import.module.clone(), import.name.clone());
                return Err(Error::ImportType { module, name, expected: expected.into(), found: found.into() });
            }
        }
        Ok(())
    }

    fn link(&mut self, id: InstanceId, code: &LoadedModule, imports: &[Extern]) {
        let layout = &code.module().layout;
        for (import, &given) in code.module().imports.iter().zip(imports) {
            let (Entity::Func(index) | Entity::Table(index) | Entity::Memory(index) | Entity::Global(index)) =
                import.entity;
            let (place, address) = match given {
                Extern::Func(func) => (Place::Imported(layout.imported_function(index)), self.bind(func, id, index)),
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
        Ok(())
    }

    /// Copies an instance's active segments. After a trap, those before it stay copied, as the specification asks.
    pub fn apply_segments(&mut self, id: InstanceId) -> Result<(), Error> {
        let code = self.instances[id].code.clone();
        let module = code.module();
        let start = |store: &Self, expr, is_64| {
            store.evaluate(id, expr).map(|bits| if is_64 { bits as u64 } else { u64::from(bits as u32) })
        };
        for (index, segment) in (0..).zip(&module.elements) {
            if let Some((table, expr)) = &segment.active {
                let to = start(self, expr, module.tables[*table as usize].limits.is_64)?;
                self.init_table(id, [*table, index], [to, 0, segment.items.len() as u64])?;
                self.instances[id].dropped_elements[index as usize] = true;
            }
        }
        for (index, segment) in (0..).zip(&module.data) {
            if let Some((memory, expr)) = &segment.active {
                let to = start(self, expr, module.memories[*memory as usize].is_64)?;
                self.init_memory(id, [*memory, index], [to, 0, segment.items.len() as u64])?;
                self.instances[id].dropped_data[index as usize] = true;
            }
        }
        Ok(())
    }

    /// `table.init`.
    pub(crate) fn init_table(
        &mut self,
        id: InstanceId,
        [table, segment]: [u32; 2],
        operands: [u64; 3],
    ) -> Result<(), Error> {
        let ([to, from, len], instance) = (operands, &self.instances[id]);
        let items = match instance.dropped_elements[segment as usize] {
            true => &[],
            false => &*instance.code.module().elements[segment as usize].items,
        };
        let items = &items[span(from, len, items.len()).ok_or(Trap::TableOutOfBounds)?];
        let elements = self.tables[instance.tables[table as usize]].slice(to, len)?;
        for (element, item) in elements.iter_mut().zip(items) {
            *element = evaluate(instance, &self.globals.0, item)? as u64;
        }
        Ok(())
    }

    /// `memory.init`.
    pub(crate) fn init_memory(
        &mut self,
        id: InstanceId,
        [memory, segment]: [u32; 2],
        operands: [u64; 3],
    ) -> Result<(), Trap> {
        let ([to, from, len], instance) = (operands, &self.instances[id]);
        let module = instance.code.module();
        let range = &module.data[segment as usize].items;
        let data = match instance.dropped_data[segment as usize] {
            true => &[],
            false => &module.bytes()[range.start as usize..range.end as usize],
        };
        let bytes = self.memories[instance.memories[memory as usize]].bytes_mut();
        let (to, from) = span(to, len, bytes.len()).zip(span(from, len, data.len())).ok_or(Trap::MemoryOutOfBounds)?;
        bytes[to].copy_from_slice(&data[from]);
        Ok(())
    }

    fn evaluate(&self, id: InstanceId, expr: &ConstExpr) -> Result<u128, Error> {
        evaluate(&self.instances[id], &self.globals.0, expr)
    }

    pub(crate) fn func_ref(&self, id: InstanceId, function: u32) -> Result<usize, Error> {
        self.instances[id].func_ref(function)
    }

    /// One of an instance's functions, tables, memories or globals.
    pub fn entity(&mut self, id: InstanceId, entity: Entity) -> Result<Extern, Error> {
        let instance = &self.instances[id];
        Ok(match entity {
            Entity::Func(index) => Extern::Func(self.func_id(instance.func_ref(index)?)),
            Entity::Table(index) => Extern::Table(instance.tables[index as usize]),
            Entity::Memory(index) => Extern::Memory(instance.memories[index as usize]),
            Entity::Global(index) => Extern::Global(instance.globals[index as usize]),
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

fn evaluate(instance: &Instance, globals: &[Global], expr: &ConstExpr) -> Result<u128, Error> {
    let mut failure = None;
    let bits = expr.evaluate(|entity| match entity {
        Entity::Global(index) => globals[usize::from(instance.globals[index as usize])].get(),
        Entity::Func(index) => instance.func_ref(index).map_err(|error| failure = Some(error)).unwrap_or(0) as u128,
        Entity::Table(_) | Entity::Memory(_) => unreachable!("a constant expression reads only globals and functions"),
    });
    failure.map_or(Ok(bits), Err)
}

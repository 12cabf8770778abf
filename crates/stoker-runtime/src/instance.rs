//! Instances: laying out a context, defining what is in it, and leaving it for the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use stoker_abi::layout::{ContextPlace, Extent, FuncRef, Header};
use stoker_module::Entity;

use crate::exception::Tag;
use crate::global::Global;
use crate::mapping::{Advice, Field, Mapping, PAGE};
use crate::memory::{Memory, Reservation, initial_size};
use crate::segments::Elements;
use crate::store::Linked;
use crate::table::Table;
use crate::template::Template;
use crate::{
    Activity, Driver, Error, Extern, GlobalId, Import, InstanceId, LoadedModule, MemoryId, Store, TableId, TagId,
};

pub(crate) struct Instance {
    /// Its module's number in the store.
    pub module: usize,
    pub code: Arc<LoadedModule>,
    home: Reservation,
    slots: u32,
    /// Absent for a module's first instance.
    pub template: Option<Arc<Template>>,
    /// Whether all of its active segments have been applied.
    pub is_complete: bool,
    pub memories: Vec<MemoryId>,
    pub tables: Vec<TableId>,
    pub globals: Vec<GlobalId>,
    pub tags: Vec<TagId>,
    pub dropped_data: Vec<bool>,
    pub elements: Vec<Elements>,
}

impl Instance {
    pub fn context(&self) -> usize {
        self.home.base
    }

    /// The field at an offset that the module's layout gave.
    fn field<T: Copy>(&self, offset: i32) -> Field<T> {
        let address = self.context().wrapping_add_signed(offset as isize);
        assert!(self.home.pages.start() <= address && address + size_of::<T>() <= self.context());
        // SAFETY: all below the context is writable, and the store keeps the instance for as long as the field's holder.
        unsafe { Field::at(address) }
    }

    /// The same for a place, whether the value is there or its address.
    pub fn field_at<T: Copy>(&self, place: ContextPlace) -> Field<T> {
        let (ContextPlace::Inline(offset) | ContextPlace::Imported(offset)) = place;
        self.field(offset)
    }

    /// Offers its home to the module's next instance.
    ///
    /// # Safety
    /// Nothing may use the context or the first memory any more, unless it holds their pages.
    unsafe fn leave_home(mut self) {
        let is_free = self.is_complete && Arc::get_mut(&mut self.home.pages).is_some();
        let Some(template) = self.template.as_ref().filter(|_| is_free) else { return };
        let (module, layout, context) = (self.code.module(), self.code.layout(), self.context());
        let has_memory = !module.memories.is_empty() && layout.is_at_context(0);
        let len = if has_memory { self.field_at::<Extent>(layout.memory(0)).get().len } else { 0 };
        let func_ref = |index| context.wrapping_add_signed(layout.func_ref(index) as isize);
        let (slots, kept) = (context - layout.size(self.slots), func_ref(0)..func_ref(module.functions.len() as u32));
        let whole_pages = if self.slots == 0 { slots..slots } else { slots / PAGE * PAGE..kept.start / PAGE * PAGE };
        // SAFETY: the ranges are in the writable part of the home, and the caller has done with it.
        template.offer_spare(self.home, self.slots, |home| unsafe {
            for range in [whole_pages.end..kept.start, kept.end..context] {
                (range.start as *mut u8).write_bytes(0, range.len());
            }
            home.pages.discard(whole_pages) && home.wipe_memory(len as usize)
        });
    }

    /// Adds one to a counter slot, as generated code would.
    pub fn count(&self, slot: u32) {
        let address = self.field::<u64>(self.code.layout().slot(slot)).address();
        // SAFETY: slots are aligned, and other threads only read them.
        let slot = unsafe { AtomicU64::from_ptr(address as *mut u64) };
        slot.store(slot.load(Relaxed) + 1, Relaxed);
    }

    /// Whether a word is the address of the [`FuncRef`] of a function that it defines.
    pub fn has_func_ref(&self, word: usize) -> bool {
        let (module, layout) = (self.code.module(), self.code.layout());
        let offset = word.wrapping_sub(self.context().wrapping_add_signed(layout.func_ref(0) as isize));
        offset.is_multiple_of(size_of::<FuncRef>()) && offset / size_of::<FuncRef>() < module.functions.len()
    }

    /// The address of a function's [`FuncRef`].
    pub fn func_ref(&self, function: u32) -> Result<usize, Error> {
        let (module, layout) = (self.code.module(), self.code.layout());
        if function < module.imported.functions {
            return Ok(self.field(layout.imported_function(function)).get());
        }
        let field: Field<FuncRef> = self.field(layout.func_ref(function));
        // Looking first whether it has been made would fault a new page in twice, once to read and once to write.
        field.set(new_func_ref(&self.code, function, self.context())?);
        Ok(field.address())
    }

    /// Gives a new home a template's references.
    fn place_func_refs(&self, func_refs: &[FuncRef]) {
        if let Some(first) = func_refs.first() {
            let start = self.field::<FuncRef>(self.code.layout().func_ref(first.index)).address();
            let pages = start / PAGE * PAGE..self.context();
            // If nearly all will be written, one call is cheaper than a fault for each.
            if pages.len() > 2 * PAGE && size_of_val(func_refs) >= pages.len() / 16 {
                self.home.pages.advise(pages, Advice::PopulateForWriting);
            }
        }
        for reference in func_refs {
            let field = self.field(self.code.layout().func_ref(reference.index));
            field.set(FuncRef { context: self.context(), ..*reference });
        }
    }
}

/// The reference to a defined function in one context.
pub(crate) fn new_func_ref(code: &LoadedModule, index: u32, context: usize) -> Result<FuncRef, Error> {
    let type_id = code.type_ids.0[code.module().functions[index as usize] as usize];
    Ok(FuncRef { cell: code.cell(index)?, context, type_id, index })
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
        imports: &[Import<'_>],
        slots: u32,
    ) -> Result<InstanceId, Error> {
        if !Arc::ptr_eq(&self.types, &code.types) {
            return Err(Error::ForeignEngine);
        }
        self.meet_type(code.type_ids.0.iter().copied().max().unwrap_or_default());
        self.check_imports(code, imports)?;
        // Constant expressions collect only at the heap's limit.
        self.collect_if_full();

        let (module, layout) = (code.module(), code.layout());
        let first_memory = module.memories.first().copied().filter(|_| layout.is_at_context(0));
        let (template, mut is_reused) = (code.template.for_instance(code), false);
        let home = self.memory_quota.spend(first_memory.map_or(Ok(0), initial_size)?, || {
            let spare = template.as_ref().and_then(|template| template.take_spare(slots));
            is_reused = spare.is_some();
            spare.map_or_else(|| Reservation::new(layout.size(slots), first_memory, template.as_deref()), Ok)
        })?;
        let is_mapped = template.as_ref().is_some_and(|template| template.image.is_some());
        self.report(Activity::Instantiated { is_mapped, is_reused });

        let known = self.modules.iter().position(|linked| Arc::ptr_eq(&linked.code, code));
        let id = self.instances.push(Instance {
            module: known.unwrap_or(self.modules.len()),
            code: code.clone(),
            home,
            slots,
            template,
            is_complete: false,
            memories: Vec::new(),
            tables: Vec::new(),
            globals: Vec::new(),
            tags: Vec::new(),
            dropped_data: vec![false; module.data.len()],
            elements: Vec::new(),
        });
        if known.is_none() {
            let user = code.add_user(&self.interrupts);
            self.has_evictable_code |= user.is_some();
            self.modules.push(Linked { code: code.clone(), driver, user });
        }

        let instance = &self.instances[id];
        if let Some(template) = instance.template.as_ref().filter(|_| !is_reused) {
            instance.place_func_refs(&template.func_refs);
        }
        let header = (instance.context() - size_of::<Header>()) as *mut Header;
        // SAFETY: the header ends at the context pointer, in pages that stay until the store is dropped.
        unsafe {
            header.write(Header {
                misses: 0,
                instance: id.into(),
                store: self.shared.address(),
                stack_limit: AtomicUsize::new(0),
            });
            self.interrupts.add_context(&raw const (*header).stack_limit as usize);
        }
        for (index, &type_id) in (0..).zip(&code.type_ids.0) {
            instance.field(layout.type_id(index)).set(type_id);
        }
        self.link(id, code, imports);
        self.define(id, code)?;
        Ok(id)
    }

    fn define(&mut self, id: InstanceId, code: &LoadedModule) -> Result<(), Error> {
        let (module, layout) = (code.module(), code.layout());
        for (index, &ty) in (0..).zip(&module.tags) {
            let instance = &mut self.instances[id];
            if index >= module.imported.tags {
                instance
                    .tags
                    .push(self.tags.push(Tag { type_id: code.type_ids.0[ty as usize], owner: Some((id, index)) }));
            }
            instance.field(layout.tag(index)).set(instance.tags[index as usize].0);
        }
        for (index, value) in (module.imported.globals..).zip(&module.global_values) {
            let ty = code.type_ids.global(module.globals[index as usize]);
            let address = self.instances[id].field_at::<u64>(layout.global(index)).address();
            // SAFETY: the layout gives each global room for its type, in the context.
            let global = unsafe { Global::at(ty, address) };
            global.set(self.evaluate(id, value)?);
            self.instances[id].globals.push(self.globals.push(global));
        }
        for (index, fill) in (module.imported.tables..).zip(&module.table_fills) {
            let ty = code.type_ids.table(module.tables[index as usize]);
            let extent = self.instances[id].field_at(layout.table(index));
            let table = Table::new(ty, self.evaluate(id, fill)? as u64, extent, &mut self.table_quota)?;
            self.instances[id].tables.push(self.tables.push(table));
        }
        for (index, &limits) in (0..).zip(&module.memories).skip(module.imported.memories as usize) {
            let instance = &self.instances[id];
            let extent = instance.field_at(layout.memory(index));
            let memory = match layout.is_at_context(index) {
                true => self.memories.push(Memory::new(limits, &instance.home, extent)),
                false => self.add_memory(limits, extent)?,
            };
            self.instances[id].memories.push(memory);
        }
        self.define_elements(id)
    }

    /// Ends every instance, as the store is dropped.
    pub(crate) fn leave_homes(&mut self) {
        self.memories.0.clear();
        // SAFETY: no code runs in a store that is being dropped, and dropping the rest of it reads no context.
        self.instances.0.drain(..).for_each(|instance| unsafe { instance.leave_home() });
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
        let first = instance.context().wrapping_add_signed(instance.code.layout().slot(0) as isize);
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

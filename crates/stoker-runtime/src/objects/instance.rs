//! An instance, and its context: the state that its generated code reaches.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stoker_abi::layout::{ContextPlace, Extent, FuncRef, Header};
use stoker_module::{ConstExpr, Limits};

use super::memory::initial_size;
use super::reservation::Reservation;
use super::segments::is_plain;
use super::template::Template;
use super::{
    CounterSlots, Elements, FuncRefPtr, Global, GlobalId, InstanceId, LoadedModule, Memories, MemoryId, TableId, TagId,
};
use crate::Error;
use crate::pinned::Field;
use crate::sys::{Advice, page_size};

/// The context of one of a store's instances. They last as long as the store, and this never leaves it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ContextPtr(usize);

impl ContextPtr {
    /// # Safety
    /// `address` must be the context of an instance of the store's.
    #[inline]
    pub unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    pub fn address(self) -> usize {
        self.0
    }

    fn header(self) -> *mut Header {
        (self.0 - size_of::<Header>()) as *mut Header
    }

    #[inline]
    pub fn instance(self) -> InstanceId {
        // SAFETY: a context has a header, and this field of it never changes.
        InstanceId(unsafe { (*self.header()).instance })
    }

    pub fn first_function(self) -> u32 {
        // SAFETY: as above.
        unsafe { (*self.header()).first_function }
    }

    /// Lets so many guards miss before one is reported.
    pub fn allow_misses(self, count: u32) {
        // SAFETY: a context has a header, and only the store's thread uses this field of it.
        unsafe { (*self.header()).misses = count.into() };
    }
}

/// How far instantiation has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Progress {
    /// It may lack what its code needs, so nothing may reach that code.
    Allocated,
    /// It has all its imports and definitions.
    Defined,
    /// All its active segments have been applied too.
    Complete,
}

pub(crate) struct Instance {
    /// Its module's number in the store.
    pub number: usize,
    pub module: Arc<LoadedModule>,
    reservation: Reservation,
    /// Absent for a module's first instance.
    pub(super) template: Option<Arc<Template>>,
    /// Whether its reservation was an earlier instance's.
    pub is_reused: bool,
    pub progress: Progress,
    pub memories: Vec<MemoryId>,
    pub tables: Vec<TableId>,
    pub globals: Vec<GlobalId>,
    pub tags: Vec<TagId>,
    pub dropped_data: Vec<bool>,
    pub elements: Vec<Elements>,
}

impl Instance {
    /// An instance with a context and no more. `store` is the address of the store's [`Shared`](crate::shared::Shared).
    pub fn new(
        module: &Arc<LoadedModule>,
        number: usize,
        id: InstanceId,
        first_function: u32,
        store: usize,
        memories: &mut Memories,
    ) -> Result<Self, Error> {
        let template = module.template.for_instance(module);
        let size = module.memory_at_context().map_or(Ok(0), initial_size)?;
        let (reservation, is_reused) =
            memories.spend(size, || match template.as_ref().and_then(|template| template.take_spare()) {
                Some(spare) => Ok((spare, true)),
                None => Ok((Reservation::for_instance(module, template.as_deref())?, false)),
            })?;
        let instance = Self {
            number,
            module: module.clone(),
            reservation,
            template,
            is_reused,
            progress: Progress::Allocated,
            memories: Vec::new(),
            tables: Vec::new(),
            globals: Vec::new(),
            tags: Vec::new(),
            dropped_data: vec![false; module.module().data.len()],
            elements: Vec::new(),
        };
        if let Some(template) = instance.template.as_ref().filter(|_| !is_reused) {
            instance.place_func_refs(&template.func_refs);
        }
        // SAFETY: the header ends at the context pointer, in committed pages that nothing else has yet.
        let header = unsafe { &mut *instance.context().header() };
        (header.instance, header.first_function, header.store) = (id.0, first_function, store);
        for (index, &type_id) in (0..).zip(module.type_ids.all()) {
            instance.field(module.layout().type_id(index)).set(type_id);
        }
        Ok(instance)
    }

    #[inline]
    pub fn context(&self) -> ContextPtr {
        ContextPtr(self.reservation.base)
    }

    /// Whether its data is mapped, and not copied.
    pub fn is_mapped(&self) -> bool {
        self.template.as_ref().is_some_and(|template| template.image.is_some())
    }

    #[inline]
    fn address(&self, offset: i32) -> usize {
        self.reservation.base.wrapping_add_signed(offset as isize)
    }

    /// The field at an offset that the module's layout gave for a `T`.
    fn field<T: Copy>(&self, offset: i32) -> Field<T> {
        let address = self.address(offset);
        assert!(self.slots_end() <= address && address + size_of::<T>() <= self.reservation.base);
        // SAFETY: all from the slots up to the context is committed, and the store keeps it as long as the field's holder.
        unsafe { Field::at(address) }
    }

    fn slots_end(&self) -> usize {
        self.reservation.base - self.module.layout().size(0)
    }

    /// The extent of a memory or a table that it defines.
    fn extent(&self, place: ContextPlace) -> Field<Extent> {
        let ContextPlace::Inline(offset) = place else { unreachable!("an import has no extent of its own") };
        self.field(offset)
    }

    /// Where its next table keeps its extent.
    pub fn next_table_extent(&self) -> Field<Extent> {
        self.extent(self.module.layout().table(self.tables.len() as u32))
    }

    /// Its next global, which has yet to be set.
    pub fn next_global(&self) -> Global {
        let index = self.globals.len();
        let ty = self.module.type_ids.global(self.module.module().globals[index]);
        let ContextPlace::Inline(offset) = self.module.layout().global(index as u32) else {
            unreachable!("the imports have been linked")
        };
        // SAFETY: the layout gives each global room for its type, in the context.
        unsafe { Global::at(ty, self.field::<u64>(offset).address()) }
    }

    pub fn add_tag(&mut self, tag: TagId) {
        self.field(self.module.layout().tag(self.tags.len() as u32)).set(tag.0);
        self.tags.push(tag);
    }

    pub fn define_memory(&mut self, limits: Limits, memories: &mut Memories) -> Result<(), Error> {
        if limits.is_shared {
            let memory = memories.add_shared(limits)?;
            // SAFETY: it has just been made with this type.
            unsafe { self.link_memory(memory, memories) };
            return Ok(());
        }
        let (layout, index) = (self.module.layout(), self.memories.len() as u32);
        let extent = self.extent(layout.memory(index));
        self.memories.push(match layout.is_at_context(index) {
            true => memories.add_reserved(limits, &self.reservation, extent),
            false => memories.add(limits, extent)?,
        });
        Ok(())
    }

    /// Gives it its next memory, whose extent is elsewhere.
    ///
    /// # Safety
    /// The memory must be of the same store, and have the type that the module asks for.
    pub(super) unsafe fn link_memory(&mut self, id: MemoryId, memories: &Memories) {
        let (layout, index) = (self.module.layout(), self.memories.len() as u32);
        self.field(layout.memory_base(index)).set(memories[id].base());
        // SAFETY: promised by the caller.
        unsafe { self.link(layout.memory(index), memories[id].address()) };
        self.memories.push(id);
    }

    /// Points an import at what it has been given.
    ///
    /// # Safety
    /// `address` must be that of something in the same store, which has the import's type.
    pub(super) unsafe fn link(&self, place: ContextPlace, address: usize) {
        let ContextPlace::Imported(offset) = place else { unreachable!("only an import is linked") };
        self.field(offset).set(address);
    }

    /// Whether its next element segment can be left [unevaluated](Elements::Unevaluated).
    pub fn is_next_segment_plain(&self, items: &[ConstExpr]) -> bool {
        match &self.template {
            Some(template) => template.shapes[self.elements.len()].is_some(),
            None => is_plain(items),
        }
    }

    pub fn slots(&self) -> CounterSlots {
        CounterSlots { space: self.module.slots.clone(), _pages: self.reservation.pages.clone(), end: self.slots_end() }
    }

    /// A counter slot that some of its code uses.
    pub fn slot(&self, slot: u32) -> &AtomicU64 {
        // SAFETY: the reservation is its module's, and is borrowed.
        unsafe { self.module.slots.slot(self.slots_end(), slot) }.expect("code uses only committed slots")
    }

    /// Adds one to such a slot, as generated code would.
    pub fn count(&self, slot: u32) {
        let slot = self.slot(slot);
        slot.store(slot.load(Relaxed) + 1, Relaxed);
    }

    /// Whether a word is the address of the [`FuncRef`] of a function that it defines.
    pub(super) fn has_func_ref(&self, word: usize) -> bool {
        let offset = word.wrapping_sub(self.address(self.module.layout().func_ref(0)));
        offset.is_multiple_of(size_of::<FuncRef>())
            && offset / size_of::<FuncRef>() < self.module.module().functions.len()
    }

    /// The reference to one of its functions. Its imports must have been linked.
    pub fn func_ref(&self, function: u32) -> FuncRefPtr {
        let layout = self.module.layout();
        let address = if function < self.module.module().imported.functions {
            self.field(layout.imported_function(function)).get()
        } else {
            let reference = self.module.func_ref(function, self.reservation.base);
            // Looking first whether it has been made would fault a new page in twice, once to read and once to write.
            let field = self.field(layout.func_ref(function));
            field.set(reference);
            field.address()
        };
        // SAFETY: it has been made, either here or for the import.
        unsafe { FuncRefPtr::new(address) }
    }

    /// Gives a new reservation a template's references.
    fn place_func_refs(&self, func_refs: &[FuncRef]) {
        let (layout, context) = (self.module.layout(), self.reservation.base);
        if let Some(first) = func_refs.first() {
            let pages = self.address(layout.func_ref(first.index)) / page_size() * page_size()..context;
            // If nearly all will be written, one call is cheaper than a fault for each.
            if pages.len() > 2 * page_size() && size_of_val(func_refs) >= pages.len() / 16 {
                self.reservation.pages.advise(pages, Advice::PopulateForWriting);
            }
        }
        for reference in func_refs {
            self.field(layout.func_ref(reference.index)).set(FuncRef { context, ..*reference });
        }
    }

    /// The addresses of the references in its segments, for the collector to update.
    pub(super) fn traced_slots(&mut self) -> impl Iterator<Item = usize> {
        self.elements.iter_mut().flat_map(Elements::references).map(|reference| std::ptr::from_mut(reference) as usize)
    }

    /// Offers its reservation to the module's next instance, wiped but for its function references and its header.
    ///
    /// # Safety
    /// Nothing may use the context or the first memory any more, unless it holds their pages.
    pub(super) unsafe fn leave_reservation(self) {
        let is_free = self.progress == Progress::Complete && Arc::strong_count(&self.reservation.pages) == 1;
        let Some(template) = self.template.as_ref().filter(|_| is_free) else { return };
        let (layout, context) = (self.module.layout(), self.reservation.base);
        let memory_len = self.module.memory_at_context().map_or(0, |_| self.extent(layout.memory(0)).get().len);
        let func_refs = self.slots_end()..self.address(layout.func_ref(self.module.module().functions.len() as u32));
        let slot_pages = match self.module.slots.capacity() {
            0 => func_refs.start..func_refs.start,
            slots => {
                (context - layout.size(slots)) / page_size() * page_size()..func_refs.start / page_size() * page_size()
            }
        };
        // SAFETY: the ranges that are written are in committed pages, and the caller has done with them all.
        template.offer_spare(self.reservation, |reservation| unsafe {
            for range in [slot_pages.end..func_refs.start, func_refs.end..context - size_of::<Header>()] {
                (range.start as *mut u8).write_bytes(0, range.len());
            }
            reservation.wipe(slot_pages, memory_len as usize, template.image.as_ref())
        });
    }
}

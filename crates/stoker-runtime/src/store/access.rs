//! What the host can make, read and change in a store. Every value that it gives is checked, by `lower`.

use std::any::Any;
use std::sync::Arc;

use stoker_abi::layout::Object;
use stoker_module::{Entity, ExternType, Field, FuncType, GlobalType, Kind, Limits, TableType, ValType};

use super::Store;
use crate::objects::{Global, Tag};
use crate::types::HOST_TYPE;
use crate::{
    Bits, CallCount, CallTree, CastCount, CounterSlots, Error, Extern, FuncId, GlobalId, Host, HostFunc, InstanceId,
    LoadedModule, MemoryId, SharedMemory, TableId, TagId, gc,
};

/// Instances.
impl Store {
    /// How many modules have instances here. They are numbered in the order of their first.
    pub fn module_count(&self) -> usize {
        self.objects.modules.len()
    }

    /// Every instance.
    pub fn instances(&self) -> impl Iterator<Item = InstanceId> + use<> {
        (0..self.objects.instances.len()).map(InstanceId::from)
    }

    /// The module that an instance was made from.
    #[inline]
    pub fn module_of(&self, id: InstanceId) -> &Arc<LoadedModule> {
        &self.objects.instances[id].module
    }

    /// That module's number.
    #[inline]
    pub fn module_number(&self, id: InstanceId) -> usize {
        self.objects.instances[id].number
    }

    /// One of an instance's functions, tables, memories, globals or tags.
    pub fn entity(&mut self, id: InstanceId, entity: Entity) -> Extern {
        self.objects.entity(&self.heap, id, entity)
    }

    /// The type of anything in the store.
    pub fn extern_type(&self, item: Extern) -> ExternType {
        self.objects.extern_type(&self.heap, item)
    }
}

/// Counts.
impl Store {
    /// An instance's counter slots.
    pub fn slots(&self, id: InstanceId) -> CounterSlots {
        self.objects.instances[id].slots()
    }

    /// What the probes at indirect calls have counted. A site and target may appear once for each instance.
    pub fn call_counts(&self) -> impl Iterator<Item = CallCount> {
        self.measurements.call_counts(&self.objects)
    }

    /// What the probes at casts have counted. A site and operand may appear more than once.
    pub fn cast_counts(&self) -> impl Iterator<Item = CastCount> {
        self.measurements.cast_counts(&self.objects)
    }

    /// The calling-context tree so far.
    pub fn call_tree(&self) -> CallTree {
        self.measurements.contexts.as_ref().map(|contexts| contexts.tree(self.exec.meter)).unwrap_or_default()
    }
}

/// Functions.
impl Store {
    /// Adds a host function.
    pub fn new_func(&mut self, func: Arc<HostFunc>) -> FuncId {
        assert!(func.host == self.host_type, "the function is for stores with another type of data");
        let type_id = self.intern(&func.ty);
        // SAFETY: the host has just been checked, and the type is the function's own.
        let reference = unsafe { self.objects.funcs.bind(func, type_id, None) };
        self.objects.funcs.id(&self.heap, reference)
    }

    /// A function's type.
    pub fn func_type(&self, id: FuncId) -> &Arc<FuncType> {
        &self.objects.funcs[id].ty
    }

    fn intern(&mut self, ty: &FuncType) -> u32 {
        let type_id = self.heap.registry.intern(ty);
        self.heap.meet_type(type_id);
        type_id
    }
}

/// Memories.
impl Store {
    /// Makes a memory that belongs to no instance.
    pub fn new_memory(&mut self, limits: Limits) -> Result<MemoryId, Error> {
        let extent = self.objects.new_field();
        self.objects.memories.add(limits, extent)
    }

    /// The id of a shared memory, which the store keeps from now on.
    pub fn adopt_memory(&mut self, memory: &Arc<SharedMemory>) -> MemoryId {
        self.objects.memories.adopt(memory)
    }

    /// A memory, if it is shared.
    pub fn shared_memory(&self, id: MemoryId) -> Option<&Arc<SharedMemory>> {
        self.objects.memories[id].shared()
    }

    /// A memory's type, with its present size as the minimum.
    pub fn memory_type(&self, id: MemoryId) -> Limits {
        self.objects.memories[id].ty()
    }

    /// The contents of a memory that is not shared.
    #[inline]
    pub fn memory(&self, id: MemoryId) -> &[u8] {
        self.objects.memories[id].bytes()
    }

    /// The same.
    #[inline]
    pub fn memory_mut(&mut self, id: MemoryId) -> &mut [u8] {
        self.objects.memories[id].bytes_mut()
    }

    /// Adds pages to a memory, and returns how many it had.
    pub fn grow_memory(&mut self, id: MemoryId, delta: u64) -> Result<u64, Error> {
        self.objects.memories.grow(id, delta)
    }

    /// Limits the bytes of all linear memories together, and likewise of all tables. What exists already stays.
    pub fn set_max_memory(&mut self, bytes: u64) {
        (self.objects.memories.quota.limit, self.objects.tables.quota.limit) = (bytes, bytes);
    }

    /// Limits the bytes of each linear memory, and the elements of each table. There must be none yet.
    pub fn set_max_sizes(&mut self, memory_bytes: u64, table_elements: u64) {
        (self.objects.memories.max_size, self.objects.tables.max_elements) = (memory_bytes, table_elements);
    }

    /// The size of all linear memories together, in bytes.
    pub fn memory_size(&self) -> u64 {
        self.objects.memories.size()
    }
}

/// Tables.
impl Store {
    /// Makes a table that belongs to no instance.
    pub fn new_table(&mut self, ty: TableType, fill: Bits) -> Result<TableId, Error> {
        if ty.limits.is_shared {
            return Err(Error::Limits("a table cannot be shared"));
        }
        let (fill, extent) = (self.lower(ValType::Ref(ty.element), fill)?, self.objects.new_field());
        // SAFETY: `lower` has checked the value.
        unsafe { self.objects.tables.add(ty, fill as u64, extent) }
    }

    /// A table's type, with its present size as the minimum.
    pub fn table_type(&self, id: TableId) -> TableType {
        self.objects.tables[id].ty()
    }

    /// An element of a table, unless the index is out of bounds.
    pub fn table_get(&mut self, id: TableId, index: u64) -> Option<Bits> {
        let table = &self.objects.tables[id];
        let (ty, element) = (table.element_type(), table.get(index)?);
        // SAFETY: a table holds values of its type.
        Some(unsafe { self.lift(ty, element.into()) })
    }

    /// Sets an element of a table.
    pub fn table_set(&mut self, id: TableId, index: u64, value: Bits) -> Result<(), Error> {
        let element = self.lower(self.objects.tables[id].element_type(), value)?;
        // SAFETY: `lower` has checked the value.
        unsafe { self.objects.tables.slice(id, index, 1) }?.fill(element as u64);
        Ok(())
    }

    /// Adds elements to a table, and returns how many it had.
    pub fn grow_table(&mut self, id: TableId, delta: u64, fill: Bits) -> Result<u64, Error> {
        let fill = self.lower(self.objects.tables[id].element_type(), fill)?;
        // SAFETY: `lower` has checked the value.
        unsafe { self.objects.tables.grow(id, delta, fill as u64) }
    }
}

/// Globals.
impl Store {
    /// Makes a global that belongs to no instance.
    pub fn new_global(&mut self, ty: GlobalType, value: Bits) -> Result<GlobalId, Error> {
        let raw = self.lower(ty.content, value)?;
        // SAFETY: the field has room for any value, and `lower` has checked this one.
        unsafe {
            let global = Global::at(ty, self.objects.new_field::<u128>().address());
            global.set(raw);
            Ok(self.objects.globals.add(global))
        }
    }

    /// A global's type.
    pub fn global_type(&self, id: GlobalId) -> GlobalType {
        self.objects.globals[id].ty
    }

    /// A global's value.
    pub fn global_get(&mut self, id: GlobalId) -> Bits {
        let global = self.objects.globals[id];
        // SAFETY: a global holds a value of its type.
        unsafe { self.lift(global.ty.content, global.get()) }
    }

    /// Sets a mutable global.
    pub fn global_set(&mut self, id: GlobalId, value: Bits) -> Result<(), Error> {
        let global = self.objects.globals[id];
        if !global.ty.mutable {
            return Err(Error::Immutable);
        }
        // SAFETY: `lower` checks the value.
        unsafe { global.set(self.lower(global.ty.content, value)?) };
        Ok(())
    }
}

/// Tags and exceptions.
impl Store {
    /// Makes a tag that belongs to no instance. Its exceptions carry the parameters of `ty`.
    pub fn new_tag(&mut self, ty: &FuncType) -> TagId {
        let type_id = self.intern(ty);
        self.objects.tags.add(Tag { type_id, owner: None })
    }

    /// A tag's type.
    pub fn tag_type(&self, id: TagId) -> &Arc<FuncType> {
        &self.heap.ty(self.objects.tags[id].type_id).signature
    }

    /// What the module that defines a tag calls it. It may hold any character.
    pub fn tag_name(&self, id: TagId) -> Option<String> {
        self.objects.tags[id].owner.map(|(instance, index)| self.module_of(instance).module().tag_name(index))
    }

    /// Makes an exception, and returns a handle. `payload` must be as long as the tag's parameters.
    pub fn new_exception(&mut self, host: &mut dyn Host, tag: TagId, payload: &[Bits]) -> Result<Bits, Error> {
        let header = Object { type_id: self.objects.tags[tag].type_id, extra: tag.0 };
        self.reserve(host, self.heap.size_of(header))?;
        let fields = self.heap.ty(header.type_id).definition.fields.iter().enumerate();
        let lowered = fields.map(|(index, &field)| Ok((field, self.lower(field.value_type(), payload[index])?)));
        let lowered: Vec<_> = lowered.collect::<Result<_, Error>>()?;
        let exception = self.heap.place(header);
        // SAFETY: the object is new, the fields are its own, and `lower` has checked their values.
        unsafe {
            lowered.into_iter().for_each(|(field, raw)| gc::write(field.address(exception, 0), field.bytes(), raw));
            Ok(self.lift_object(exception))
        }
    }

    /// The tag of the exception that a handle is for.
    pub fn exception_tag(&self, handle: Bits) -> Result<TagId, Error> {
        assert_eq!(self.object_kind(handle)?, Kind::Func, "the handle is not for an exception");
        Ok(TagId(self.heap.resolve(handle)?.1.extra))
    }
}

/// The heap's objects, by their handles.
impl Store {
    /// Makes a handle outlast the host function that is running.
    pub fn keep(&mut self, handle: Bits) {
        self.heap.handles.keep(handle);
    }

    /// Ends a handle, so that its object can be collected.
    pub fn release(&mut self, handle: Bits) {
        self.heap.handles.release(handle);
    }

    /// Moves a value of the host's into the heap, and returns a handle.
    pub fn new_host_value(&mut self, host: &mut dyn Host, value: Box<dyn Any + Send + Sync>) -> Result<Bits, Error> {
        self.reserve(host, self.heap.ty(HOST_TYPE).definition.size.into())?;
        let object = self.heap.place_host_value(value);
        // SAFETY: the object is new.
        Ok(unsafe { self.lift_object(object) })
    }

    /// The value of the host's that a handle is for, if it is for one.
    pub fn host_value(&self, handle: Bits) -> Option<&(dyn Any + Send + Sync)> {
        self.heap.host_value(handle)
    }

    /// What sort of object a handle is for.
    pub fn object_kind(&self, handle: Bits) -> Result<Kind, Error> {
        Ok(self.heap.ty(self.heap.resolve(handle)?.1.type_id).definition.kind)
    }

    /// The fields of a struct, the elements of an array or the payload of an exception. A packed one is zero-extended.
    pub fn object_values(&mut self, handle: Bits) -> Result<Vec<(ValType, Bits)>, Error> {
        let (object, Object { type_id, extra }) = self.heap.resolve(handle)?;
        let definition = &self.heap.ty(type_id).definition;
        let repeats = if definition.kind == Kind::Array { extra as usize } else { 1 };
        let places = definition.fields.iter().flat_map(|field| (0..repeats).map(move |index| (field, index)));
        let read = |(field, index): (&Field, usize)| {
            // SAFETY: the place is within the object.
            (field.value_type(), unsafe { gc::read(field.address(object, index), field.bytes()) })
        };
        let values: Vec<_> = places.map(read).collect();
        // SAFETY: each is a value of its field's type, and lifting moves nothing.
        Ok(values.into_iter().map(|(ty, raw)| (ty, unsafe { self.lift(ty, raw) })).collect())
    }
}

//! How the host holds objects, which move: by handles, which keep them alive.
//!
//! An object has one handle at a time, so equal handles mean the same object. A handle that is made while a host function
//! runs is released when that returns, unless it is kept. Any other lasts until the host releases it.

use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;

use stoker_abi::layout::Object;
use stoker_module::{Field, HeapType, Kind, ValType};

use super::header;
use crate::types::HOST_TYPE;
use crate::{Bits, Error, Store};

#[derive(Default)]
pub(crate) struct Handles {
    entries: Vec<Entry>,
    free: Vec<u32>,
    /// The entry of each object that has one.
    by_address: HashMap<usize, u32>,
    /// The handles that the host functions under way will release, the outermost's first.
    scoped: Vec<u64>,
}

#[derive(Default)]
struct Entry {
    /// Zero if the entry is free.
    object: Cell<usize>,
    /// How often the entry has been released. It tells a stale handle from the present one.
    generation: u32,
    is_kept: bool,
}

/// A reference to the `i31` that is the low bits of a number.
pub(crate) fn i31(value: u32) -> u32 {
    value << 1 | 1
}

impl Handles {
    /// A handle is even and not zero, so it differs from null and from an `i31`.
    fn handle(&self, index: u32) -> u64 {
        u64::from(self.entries[index as usize].generation) << 32 | u64::from(index + 1) << 1
    }

    fn find(&self, handle: u64) -> Option<usize> {
        let index = (handle as u32 >> 1).checked_sub(1)?;
        let entry = self.entries.get(index as usize)?;
        (entry.object.get() != 0 && self.handle(index) == handle).then_some(index as usize)
    }

    fn hold(&mut self, object: usize, is_scoped: bool) -> u64 {
        if let Some(&index) = self.by_address.get(&object) {
            return self.handle(index);
        }
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        (entry.object, entry.is_kept) = (Cell::new(object), !is_scoped);
        self.by_address.insert(object, index);
        let handle = self.handle(index);
        self.scoped.extend(is_scoped.then_some(handle));
        handle
    }

    fn release(&mut self, index: usize) {
        let entry = &mut self.entries[index];
        self.by_address.remove(&entry.object.take());
        entry.generation = entry.generation.wrapping_add(1);
        self.free.push(index as u32);
    }

    /// Begins the scope of a host function.
    #[inline]
    pub fn open_scope(&self) -> usize {
        self.scoped.len()
    }

    pub fn close_scope(&mut self, scope: usize) {
        while self.scoped.len() > scope {
            let found = self.scoped.pop().and_then(|handle| self.find(handle));
            if let Some(index) = found.filter(|&index| !self.entries[index].is_kept) {
                self.release(index);
            }
        }
    }

    /// The address of each entry's reference, for the collector to update.
    pub(super) fn slots(&self) -> impl Iterator<Item = usize> {
        self.entries.iter().map(|entry| entry.object.as_ptr() as usize)
    }

    /// Catches up with a collection.
    pub(super) fn reindex(&mut self) {
        self.by_address.clear();
        self.by_address.extend(self.entries.iter().map(|entry| entry.object.get()).zip(0..).filter(|it| it.0 != 0));
    }
}

impl Store {
    /// What the host may see of a reference that is neither null nor to a function.
    pub(crate) fn lift_object(&mut self, word: usize) -> Bits {
        if word & 1 == 1 { word as Bits } else { self.heap.handles.hold(word, self.innermost != 0).into() }
    }

    /// The reverse, if the reference has this type.
    pub(crate) fn lower_object(&self, wanted: HeapType, bits: Bits) -> Result<Option<usize>, Error> {
        if bits & 1 == 1 {
            let fits = matches!(wanted, HeapType::Any | HeapType::Extern | HeapType::Eq | HeapType::I31);
            return Ok(fits.then_some(bits as u32 as usize));
        }
        let (object, Object { type_id, .. }) = self.resolve(bits)?;
        let ty = self.heap.ty(type_id);
        let fits = match (wanted, ty.definition.kind) {
            (wanted, Kind::Func) => wanted == HeapType::Exn,
            (HeapType::Any | HeapType::Extern, _) => true,
            (HeapType::Eq | HeapType::Struct, Kind::Struct) | (HeapType::Eq | HeapType::Array, Kind::Array) => true,
            (HeapType::Object(id), Kind::Struct | Kind::Array) => ty.extends(id),
            _ => false,
        };
        Ok(fits.then_some(object))
    }

    /// The present address and the header of a handle's object.
    pub(crate) fn resolve(&self, handle: Bits) -> Result<(usize, Object), Error> {
        let handles = &self.heap.handles;
        let object = handles.entries[handles.find(handle as u64).ok_or(Error::Released)?].object.get();
        // SAFETY: the collector keeps each entry up to date.
        Ok((object, unsafe { header(object) }))
    }

    /// Makes a handle outlast the host function that is running.
    pub fn keep(&mut self, handle: Bits) {
        if let Some(index) = self.heap.handles.find(handle as u64) {
            self.heap.handles.entries[index].is_kept = true;
        }
    }

    /// Ends a handle, so that its object can be collected.
    pub fn release(&mut self, handle: Bits) {
        if let Some(index) = self.heap.handles.find(handle as u64) {
            self.heap.handles.release(index);
        }
    }

    /// Moves a value of the host's into the heap, and returns a handle.
    pub fn new_host_value(&mut self, value: Box<dyn Any + Send + Sync>) -> Result<Bits, Error> {
        self.reserve(self.heap.ty(HOST_TYPE).definition.size.into())?;
        let object = self.place(Object { type_id: HOST_TYPE, extra: self.heap.host_values.len() as u32 });
        self.heap.host_values.push((object, value));
        Ok(self.lift_object(object))
    }

    /// The value of the host's that a handle is for, if it is for one.
    pub fn host_value(&self, handle: Bits) -> Option<&(dyn Any + Send + Sync)> {
        let (_, Object { type_id, extra }) = self.resolve(handle).ok()?;
        (type_id == HOST_TYPE).then(|| &*self.heap.host_values[extra as usize].1)
    }

    /// What sort of object a handle is for.
    pub fn object_kind(&self, handle: Bits) -> Result<Kind, Error> {
        Ok(self.heap.ty(self.resolve(handle)?.1.type_id).definition.kind)
    }

    /// The fields of a struct, the elements of an array or the payload of an exception. A packed one is zero-extended.
    pub fn object_values(&mut self, handle: Bits) -> Result<Vec<(ValType, Bits)>, Error> {
        let (object, Object { type_id, extra }) = self.resolve(handle)?;
        let definition = &self.heap.ty(type_id).definition;
        let repeats = if definition.kind == Kind::Array { extra as usize } else { 1 };
        let places = definition.fields.iter().flat_map(|field| (0..repeats).map(move |index| (field, index)));
        let read = |(field, index): (&Field, usize)| {
            // SAFETY: the place is within the object.
            (field.value_type(), unsafe { super::read(field.address(object, index), field.bytes()) })
        };
        let values: Vec<_> = places.map(read).collect();
        Ok(values.into_iter().map(|(ty, raw)| (ty, self.lift(ty, raw))).collect())
    }
}

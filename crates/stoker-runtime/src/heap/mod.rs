//! A store's heap: structs, arrays, exceptions and the host's values.
//!
//! There are two spaces. Objects are made by bumping a pointer in one, and a collection copies those that can still be
//! reached to the other. So making an object is a few instructions, a dead one costs nothing, and no store of a reference
//! needs a barrier.
//!
//! Objects move only in [`Store::collect`]. That runs when generated code has called the runtime to make an object, or
//! when the host has control. Either way every frame is at a call that has a stack map.

mod arrays;
mod check;
mod collect;
mod handles;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use stoker_abi::Trap;
use stoker_abi::layout::Object;

pub(crate) use self::arrays::{Source, copy_array, fill_array};
pub(crate) use self::handles::{Handles, i31};
use crate::mapping::{Advice, HUGE_PAGE, Mapping, READ_WRITE};
use crate::types::{Type, TypeTable};
use crate::{Activity, Error, InstanceId, Store};

/// The most that [`HeapOptions::limit`] can be. An object's place in a space must fit 32 bits, in units of its alignment.
pub const MAX_HEAP_LIMIT: u64 = 16 << 30;

/// How much may be allocated between two collections, at least. It is small enough to stay in a processor's cache.
const MIN_ROOM: usize = 2 << 20;
/// Beyond that, how many bytes may be allocated for each that a collection had to visit. So the work of collecting is in
/// proportion to that of allocating, however much is live.
const ROOM_PER_LIVE_BYTE: usize = 2;

/// How a store's heap behaves.
#[derive(Clone, Copy, Debug)]
pub struct HeapOptions {
    /// How many bytes the objects that can be reached may take.
    pub limit: u64,
    /// Whether to collect at every allocation, check every stack map first, and overwrite what has been left behind.
    pub stress: bool,
    /// Whether to report every allocation as an [`Activity`].
    pub observed: bool,
}

pub(crate) struct Heap {
    /// The one in use, then the other. They are mapped when the first object is made.
    spaces: Option<[Mapping; 2]>,
    /// How much of a space may be used before the next collection.
    budget: usize,
    /// Has every type that this store has met.
    types: Arc<TypeTable>,
    /// Each value of the host's, with the address of the object that stands for it.
    host_values: Vec<(usize, Box<dyn Any + Send + Sync>)>,
    pub handles: Handles,
}

impl Heap {
    pub fn new(types: Arc<TypeTable>) -> Self {
        Self { spaces: None, budget: 0, types, host_values: Vec::new(), handles: Handles::default() }
    }

    /// One of the types that the store has [met](Store::meet_type).
    #[inline]
    pub fn ty(&self, id: u32) -> &Type {
        self.types.get(id).expect("the store has met the type of all that is in it")
    }
}

/// # Safety
/// `object` must be the present address of an object.
#[inline]
pub(crate) unsafe fn header(object: usize) -> Object {
    // SAFETY: promised by the caller.
    unsafe { *(object as *const Object) }
}

impl Store {
    /// Makes a type, and every one with a lesser id, known to this store's casts and collections.
    pub(crate) fn meet_type(&mut self, id: u32) {
        if self.heap.types.get(id).is_none() {
            self.heap.types = self.types.table();
            self.publish_types();
        }
    }

    pub(crate) fn publish_types(&self) {
        self.shared.heap.lineages.set(self.heap.types.lineages.as_ptr() as usize);
    }

    /// The addresses that objects take.
    fn objects(&self) -> Range<usize> {
        self.heap.spaces.as_ref().map_or(0..0, |[space, _]| space.start()..self.shared.heap.top.get())
    }

    /// How many bytes of the heap are in use, by objects that are dead or alive.
    pub fn heap_size(&self) -> usize {
        self.objects().len()
    }

    /// A space is larger than the limit, so that a heap which is nearly full is not collected at every step.
    fn space_size(&self) -> usize {
        let limit = self.options.heap.limit.min(MAX_HEAP_LIMIT) as usize;
        (limit + limit / 4).next_multiple_of(HUGE_PAGE).max(HUGE_PAGE)
    }

    fn set_budget(&mut self, budget: usize) {
        self.heap.budget = budget.min(self.space_size());
        let HeapOptions { stress, observed, .. } = self.options.heap;
        self.shared.heap.limit.set(if stress || observed { 0 } else { self.objects().start + self.heap.budget });
    }

    /// Collects if most of the room for objects has been used.
    pub(crate) fn collect_if_full(&mut self) {
        let room = self.options.heap.limit.min(self.heap.budget as u64);
        if self.heap_size() as u64 > room - room / 8 {
            self.collect();
        }
    }

    /// Makes sure that an object of this size can be made at the top of the heap. Objects may move.
    pub(crate) fn reserve(&mut self, size: u64) -> Result<(), Error> {
        if self.options.heap.stress || self.heap_size() as u64 + size > self.heap.budget as u64 {
            self.collect();
            self.extend(size)?;
        }
        Ok(())
    }

    /// The same for an object of one of an instance's types, which a guest is about to make.
    pub(crate) fn reserve_for(&mut self, instance: InstanceId, ty: u32, size: u64) -> Result<(), Error> {
        self.reserve(size)?;
        if self.options.heap.observed {
            self.report(Activity::Allocated { module: self.code_of(instance).module(), ty, bytes: size });
        }
        Ok(())
    }

    /// Makes room without moving anything. All that is in the heap counts against its limit.
    pub(crate) fn extend(&mut self, size: u64) -> Result<(), Error> {
        let needed = self.heap_size() as u64 + size;
        if needed > self.options.heap.limit.min(MAX_HEAP_LIMIT) {
            return Err(Trap::HeapExhausted.into());
        }
        if self.heap.spaces.is_none() {
            let map = || Mapping::private(self.space_size(), READ_WRITE).map_err(Error::allocating("a heap"));
            let spaces = [map()?, map()?];
            // A program that makes only a few objects should not pay for a huge page.
            spaces.iter().for_each(|space| space.advise(space.start() + HUGE_PAGE..space.end(), Advice::HugePages));
            self.shared.heap.top.set(spaces[0].start());
            self.heap.spaces = Some(spaces);
        }
        if needed > self.heap.budget as u64 {
            self.set_budget(needed as usize + MIN_ROOM);
        }
        Ok(())
    }

    /// Makes an object of a type that the store has met, in room that has been made for it. Its fields are zero.
    pub(crate) fn place(&mut self, header: Object) -> usize {
        let (object, size) = (self.objects().end, self.heap.ty(header.type_id).definition.size_with(header.extra));
        assert!(self.heap_size() as u64 + size <= self.heap.budget as u64, "no room was made");
        // SAFETY: the bytes are within the space, and no object has them.
        unsafe {
            (object as *mut u8).write_bytes(0, size as usize);
            (object as *mut Object).write(header);
        }
        self.shared.heap.top.set(object + size as usize);
        object
    }
}

/// Reads a field or an element.
///
/// # Safety
/// `bytes` bytes at `address`, at most 16, must be part of an object.
pub(crate) unsafe fn read(address: usize, bytes: u8) -> u128 {
    let mut raw = [0; 16];
    // SAFETY: promised by the caller.
    unsafe { raw.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.into()) };
    u128::from_le_bytes(raw)
}

/// Writes a field or an element.
///
/// # Safety
/// As for [`read`], and `raw` must be a value of its type.
pub(crate) unsafe fn write(address: usize, bytes: u8, raw: u128) {
    // SAFETY: promised by the caller.
    unsafe { (address as *mut u8).copy_from_nonoverlapping(raw.to_le_bytes().as_ptr(), bytes.into()) };
}

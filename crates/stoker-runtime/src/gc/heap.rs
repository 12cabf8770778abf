//! The two spaces: making room in them, making objects, and collecting.

use std::any::Any;
use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use stoker_abi::Trap;
use stoker_abi::layout::Object;
use stoker_module::{HeapType, Kind};

use super::copy::Copier;
use super::handles::Handles;
use super::{Lifetime, WORD, header, is_i31};
use crate::shared::SharedRef;
use crate::sys::{Growable, HUGE_PAGE, PAGE};
use crate::types::{HOST_TYPE, Type, TypeRegistry, TypeTable};
use crate::{Bits, Error};

/// The most that [`HeapOptions::limit`] can be. An object's place in a space must fit 32 bits, in units of its alignment.
pub const MAX_HEAP_LIMIT: u64 = 16 << 30;

/// How much may be allocated between two collections, at least. It is small enough to stay in a processor's cache.
const MIN_ROOM: usize = 2 << 20;
/// Beyond that, how many bytes may be allocated for each that a collection had to visit. So the work of collecting is in
/// proportion to that of allocating, however much is live.
const ROOM_PER_LIVE_BYTE: usize = 2;
/// How much of the space that is not in use keeps its memory, at least. Faulting pages in again would double the cost of a
/// small heap.
const KEPT: usize = 16 * HUGE_PAGE;
/// What overwrites dead objects under stress. As a reference it faults, and as a type it is unknown.
const POISON: u8 = 0xda;

type HostValue = Box<dyn Any + Send + Sync>;

/// How a store's heap behaves.
#[derive(Clone, Copy, Debug)]
pub struct HeapOptions {
    /// How many bytes the objects that can be reached may take.
    pub limit: u64,
    /// Whether to collect at every allocation, check every stack map first, and overwrite what has been left behind.
    pub stress: bool,
    /// Whether to report every allocation as an [`Activity`](crate::Activity).
    pub observed: bool,
}

pub(crate) struct Heap {
    pub options: HeapOptions,
    shared: SharedRef,
    /// The one in use, then the other. They are reserved when the first object is made, and both are committed as far as the
    /// budget, so a collection cannot fail.
    spaces: Option<[Growable; 2]>,
    /// How much of a space may be used before the next collection.
    budget: usize,
    /// Whether the next allocation must begin with one all the same.
    is_due: Cell<bool>,
    pub registry: Arc<TypeRegistry>,
    /// Has every type that this store has met.
    types: Arc<TypeTable>,
    /// Each value of the host's, with the address of the object that stands for it.
    host_values: Vec<(usize, HostValue)>,
    pub handles: Handles,
}

/// The references outside the heap, as a collection is shown them.
pub(crate) struct Roots<'a> {
    copier: Copier<'a>,
    /// How long finding them has taken, in words copied.
    cost: usize,
}

impl Roots<'_> {
    /// # Safety
    /// `slot` must be the address of a reference of this store's.
    #[inline]
    pub unsafe fn visit(&mut self, slot: usize) {
        self.cost += 1;
        // SAFETY: promised by the caller.
        unsafe { self.copier.update(slot) }
    }

    /// Allows for searching that took as long as copying so many words.
    pub fn searched(&mut self, words: usize) {
        self.cost += words;
    }
}

impl Heap {
    pub fn new(registry: &Arc<TypeRegistry>, options: HeapOptions, shared: SharedRef) -> Self {
        let heap = Self {
            options: HeapOptions { limit: options.limit.min(MAX_HEAP_LIMIT), ..options },
            shared,
            spaces: None,
            budget: 0,
            is_due: Cell::new(false),
            registry: registry.clone(),
            types: registry.table(),
            host_values: Vec::new(),
            handles: Handles::default(),
        };
        heap.publish_types();
        heap
    }

    /// One of the types that the store has [met](Self::meet_type).
    #[inline]
    pub fn ty(&self, id: u32) -> &Type {
        self.types.met(id)
    }

    /// Makes a type, and every one with a lesser id, known to this store's casts and collections.
    pub fn meet_type(&mut self, id: u32) {
        if self.types.get(id).is_none() {
            self.types = self.registry.table();
            self.publish_types();
        }
    }

    fn publish_types(&self) {
        self.shared.heap.lineages.set(self.types.lineages.as_ptr() as usize);
    }

    /// The addresses that objects take.
    pub fn extent(&self) -> Range<usize> {
        self.spaces.as_ref().map_or(0..0, |[space, _]| space.start()..self.shared.heap.top.get())
    }

    /// The address of each object, dead or alive.
    pub fn objects(&self) -> impl Iterator<Item = usize> {
        let mut rest = self.extent();
        std::iter::from_fn(move || {
            let object = (!rest.is_empty()).then_some(rest.start)?;
            // SAFETY: objects lie end to end.
            rest.start += self.size_of(unsafe { header(object) }) as usize;
            Some(object)
        })
    }

    pub fn size_of(&self, Object { type_id, extra }: Object) -> u64 {
        self.ty(type_id).definition.size_with(extra)
    }

    /// A space is larger than the limit, so that a heap which is nearly full is not collected at every step.
    fn space_size(&self) -> usize {
        let limit = self.options.limit as usize;
        (limit + limit / 4).next_multiple_of(HUGE_PAGE).max(HUGE_PAGE)
    }

    fn set_budget(&mut self, budget: usize) -> io::Result<()> {
        let budget = budget.min(self.space_size());
        let grown = self.spaces.iter_mut().flatten().try_for_each(|space| space.grow_to(budget));
        self.budget = self.spaces.iter().flatten().map(Growable::committed).fold(budget, usize::min);
        let must_call = self.options.stress || self.options.observed || self.is_due.get();
        self.shared.heap.limit.set(if must_call { 0 } else { self.extent().start + self.budget });
        grown
    }

    /// Makes the next allocation begin with a collection.
    pub fn collect_soon(&self) {
        self.is_due.set(true);
        self.shared.heap.limit.set(0);
    }

    /// Whether an object of this size can be made with no collection first.
    pub fn has_room(&self, size: u64) -> bool {
        !self.options.stress && !self.is_due.get() && self.extent().len() as u64 + size <= self.budget as u64
    }

    /// Whether most of the room for objects has been used.
    pub fn is_nearly_full(&self) -> bool {
        let room = self.options.limit.min(self.budget as u64);
        self.extent().len() as u64 > room - room / 8
    }

    /// Makes room without moving anything. All that is in the heap counts against its limit.
    pub fn extend(&mut self, size: u64) -> Result<(), Error> {
        let needed = self.extent().len() as u64 + size;
        if needed > self.options.limit {
            return Err(Trap::HeapExhausted.into());
        }
        if self.spaces.is_none() {
            let reserve = || Growable::reserve(self.space_size()).map_err(Error::allocating("a heap"));
            let spaces = [reserve()?, reserve()?];
            self.shared.heap.top.set(spaces[0].start());
            self.spaces = Some(spaces);
        }
        if needed > self.budget as u64 {
            self.set_budget(needed as usize + MIN_ROOM).map_err(Error::allocating("a heap"))?;
        }
        Ok(())
    }

    /// Makes an object of a type that the store has met, in room that has been made for it. Its fields are zero.
    pub fn place(&mut self, header: Object) -> usize {
        let (object, size) = (self.extent().end, self.size_of(header));
        assert!(self.extent().len() as u64 + size <= self.budget as u64, "no room was made");
        // SAFETY: the bytes are committed, and no object has them.
        unsafe {
            (object as *mut u8).write_bytes(0, size as usize);
            (object as *mut Object).write(header);
        }
        self.shared.heap.top.set(object + size as usize);
        object
    }

    /// The same for a value of the host's.
    pub fn place_host_value(&mut self, value: HostValue) -> usize {
        let object = self.place(Object { type_id: HOST_TYPE, extra: self.host_values.len() as u32 });
        self.host_values.push((object, value));
        object
    }

    /// Frees every object that cannot be reached from a handle or a root. Returns the host's values that have died, to be
    /// dropped once the store is whole again, or `None` if there has never been an object.
    ///
    /// # Safety
    /// `find_roots` must visit every other reference that will be used again.
    pub unsafe fn collect(&mut self, find_roots: impl FnOnce(&mut Roots<'_>)) -> Option<Vec<HostValue>> {
        self.is_due.set(false);
        let (from, to) = (self.extent(), self.spaces.as_ref()?[1].start());
        // SAFETY: the other space is committed as far as this one has been used.
        let mut roots = Roots { copier: unsafe { Copier::new(&self.types, from.clone(), to) }, cost: 0 };
        find_roots(&mut roots);
        // SAFETY: a handle's slot holds a reference.
        self.handles.slots().for_each(|slot| unsafe { roots.visit(slot) });
        let Roots { mut copier, cost } = roots;
        copier.scan();

        let mut dead = Vec::new();
        for (object, value) in std::mem::take(&mut self.host_values) {
            // SAFETY: this is the address that the value had in the old space.
            let Some(copy) = (unsafe { copier.copy_of(object) }) else {
                dead.push(value);
                continue;
            };
            // SAFETY: the copy is an object, and this field of it is the value's place.
            unsafe { (*(copy as *mut Object)).extra = self.host_values.len() as u32 };
            self.host_values.push((copy, value));
        }
        let live = copier.copied();
        self.handles.reindex();
        self.flip(live, from);
        // With less room, the next collection comes sooner, and `extend` reports it if that is not enough.
        let _ = self.set_budget(live + MIN_ROOM.max(ROOM_PER_LIVE_BYTE * (live + WORD * cost)));
        Some(dead)
    }

    fn flip(&mut self, live: usize, dead: Range<usize>) {
        let spaces = self.spaces.as_mut().expect("there has been a collection");
        spaces.swap(0, 1);
        self.shared.heap.top.set(spaces[0].start() + live);
        // The next collection will need about as much as this one has, so keeping that adds nothing to the peak.
        let kept = KEPT.max(live.next_multiple_of(HUGE_PAGE));
        if self.options.stress {
            // SAFETY: the range is within a space, and nothing refers to it any more.
            unsafe { (dead.start as *mut u8).write_bytes(POISON, dead.len()) };
        } else if dead.len() > kept {
            // SAFETY: as above.
            unsafe { spaces[1].discard(dead.start + kept..dead.end.next_multiple_of(PAGE)) };
        }
    }

    /// What the host may see of a reference.
    ///
    /// # Safety
    /// `reference` must be an `i31`, or the present address of an object.
    pub unsafe fn lift(&mut self, reference: usize, lifetime: Lifetime) -> Bits {
        if is_i31(reference as u64) { reference as Bits } else { self.handles.hold(reference, lifetime).into() }
    }

    /// The reverse, if the reference has this type.
    pub fn lower(&self, wanted: HeapType, bits: Bits) -> Result<Option<usize>, Error> {
        if is_i31(bits as u64) {
            let fits = matches!(wanted, HeapType::Any | HeapType::Extern | HeapType::Eq | HeapType::I31);
            return Ok(fits.then_some(bits as u32 as usize));
        }
        let (object, Object { type_id, .. }) = self.resolve(bits)?;
        let ty = self.ty(type_id);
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
    pub fn resolve(&self, handle: Bits) -> Result<(usize, Object), Error> {
        let object = self.handles.object(handle).ok_or(Error::Released)?;
        // SAFETY: the collector keeps each handle up to date.
        Ok((object, unsafe { header(object) }))
    }

    /// The value of the host's that a handle is for, if it is for one.
    pub fn host_value(&self, handle: Bits) -> Option<&(dyn Any + Send + Sync)> {
        let (_, Object { type_id, extra }) = self.resolve(handle).ok()?;
        (type_id == HOST_TYPE).then(|| &*self.host_values[extra as usize].1)
    }
}

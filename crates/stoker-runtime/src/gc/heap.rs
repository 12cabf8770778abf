//! Making room for objects, making them, and collecting.

use std::any::Any;
use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use stoker_abi::Trap;
use stoker_abi::layout::Object;
use stoker_module::{HeapType, Kind};

use super::compact::Compactor;
use super::followed::Followed;
use super::handles::Handles;
use super::host_values::{HostValue, HostValues};
use super::promote::{Evacuated, Promoter};
use super::sizing::{MIN_NURSERY, Sizing};
use super::spaces::{Spaces, poison};
use super::{Lifetime, WORD, for_each_slot, header, is_i31, points_into};
use crate::shared::SharedRef;
use crate::types::{HOST_TYPE, Type, TypeRegistry, TypeTable};
use crate::{Bits, Error};

/// The most that [`HeapOptions::limit`] can be. An object's place in a space must fit 32 bits, in units of its alignment.
pub const MAX_HEAP_LIMIT: u64 = 16 << 30;

/// Under stress, a larger object than this is old from the start, so that small tests have some that are.
const LARGE_UNDER_STRESS: usize = 256;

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
    /// They are reserved when the first object is made.
    spaces: Option<Spaces>,
    sizing: Sizing,
    /// How far young objects may reach before the next collection.
    nursery_end: usize,
    /// Whether the next allocation must begin with one all the same.
    is_due: Cell<bool>,
    pub registry: Arc<TypeRegistry>,
    /// Has every type that this store has met.
    types: Arc<TypeTable>,
    host_values: HostValues,
    pub handles: Handles,
    pub followed: Followed,
}

/// What a collection has done.
pub(crate) struct Collection {
    pub is_major: bool,
    /// How many bytes it has found to be live, of those that it has looked at.
    pub live: usize,
    /// The host's values that have died, to be dropped once the store is whole again.
    dead: Vec<HostValue>,
}

/// The references outside the heap, as a collection is shown them.
pub(crate) struct Roots<'a> {
    /// The objects that are being collected.
    objects: Range<usize>,
    /// Takes each slot that refers to one of them.
    found: &'a mut dyn FnMut(usize),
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
        if points_into(unsafe { *(slot as *const usize) }, &self.objects) {
            (self.found)(slot);
        }
    }

    /// Allows for searching that took as long as copying so many words.
    pub fn searched(&mut self, words: usize) {
        self.cost += words;
    }
}

/// Shows `found` each handle and root that refers to one of some objects, and returns what the search has cost.
fn search(
    handles: &Handles,
    find_roots: &mut impl FnMut(&mut Roots<'_>),
    objects: Range<usize>,
    found: &mut dyn FnMut(usize),
) -> usize {
    let mut roots = Roots { objects, found, cost: 0 };
    find_roots(&mut roots);
    // SAFETY: a handle's slot holds a reference.
    handles.slots().for_each(|slot| unsafe { roots.visit(slot) });
    roots.cost
}

impl Heap {
    pub fn new(registry: &Arc<TypeRegistry>, options: HeapOptions, shared: SharedRef) -> Self {
        let heap = Self {
            options,
            shared,
            spaces: None,
            sizing: Sizing::new(options.limit.min(MAX_HEAP_LIMIT) as usize),
            nursery_end: 0,
            is_due: Cell::new(false),
            registry: registry.clone(),
            types: registry.table(),
            host_values: HostValues::default(),
            handles: Handles::default(),
            followed: Followed::default(),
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

    /// The addresses that old objects take.
    fn old(&self) -> Range<usize> {
        self.spaces.as_ref().map_or(0..0, Spaces::old_objects)
    }

    /// The addresses that young objects take.
    fn young(&self) -> Range<usize> {
        self.spaces.as_ref().map_or(0..0, |spaces| spaces.nursery.first..self.shared.heap.top.get())
    }

    /// How many bytes objects take, dead or alive.
    pub fn size(&self) -> usize {
        self.old().len() + self.young().len()
    }

    /// The address of each object, dead or alive, from the lowest.
    pub fn objects(&self) -> impl Iterator<Item = usize> {
        [self.old(), self.young()].into_iter().flat_map(move |mut rest| {
            std::iter::from_fn(move || {
                let object = (!rest.is_empty()).then_some(rest.start)?;
                // SAFETY: objects lie end to end.
                rest.start += self.size_of(unsafe { header(object) }) as usize;
                Some(object)
            })
        })
    }

    pub fn size_of(&self, Object { type_id, extra }: Object) -> u64 {
        self.types.shape(type_id).size(extra) as u64
    }

    /// Whether the next allocation must begin with a major collection, whatever room there is.
    fn must_collect(&self) -> bool {
        self.options.stress || self.is_due.get()
    }

    /// Makes the next allocation begin with a major collection.
    pub fn collect_soon(&self) {
        self.is_due.set(true);
        self.shared.heap.limit.set(0);
    }

    fn fits_nursery(&self, size: usize) -> bool {
        self.young().end + size <= self.nursery_end && !(self.options.stress && size > LARGE_UNDER_STRESS)
    }

    /// Whether an object of this size can be made with nothing done first.
    pub fn has_room(&self, size: u64) -> bool {
        !self.must_collect() && self.fits_nursery(size as usize)
    }

    /// Whether a minor collection is the way to make room for it. A large object would leave much of the nursery unused.
    pub fn wants_minor(&self, size: u64) -> bool {
        !self.must_collect() && !self.young().is_empty() && size as usize <= self.sizing.nursery / 2
    }

    /// Makes room for it, unless a major collection should come first.
    pub fn try_extend(&mut self, size: u64) -> bool {
        !self.must_collect()
            && self.size() + size as usize <= self.sizing.threshold
            && self.commit(size as usize).is_ok()
    }

    /// Whether most of the room for objects has been used.
    pub fn is_nearly_full(&self) -> bool {
        let room = self.sizing.limit.min(self.sizing.threshold);
        self.size() > room - room / 8
    }

    /// Makes room without moving anything. All that is in the heap counts against its limit.
    pub fn extend(&mut self, size: u64) -> Result<(), Error> {
        if self.size() + size as usize > self.sizing.limit {
            return Err(Trap::HeapExhausted.into());
        }
        self.commit(size as usize).map_err(Error::allocating("a heap"))
    }

    /// Commits what an object needs, in whichever space it will be made.
    fn commit(&mut self, size: usize) -> io::Result<()> {
        if self.spaces.is_none() {
            // Under stress, the old objects move up and down their space.
            let reserved = self.sizing.capacity() * if self.options.stress { 3 } else { 1 };
            self.spaces = Some(Spaces::reserve(reserved, &self.shared)?);
            self.fit_nursery();
        }
        if self.fits_nursery(size) {
            return Ok(());
        }
        let young = self.young().len();
        self.spaces.as_mut().expect("they have been reserved").grow_old(size + young)
    }

    /// Makes the nursery as large as it should be, or as it can be while there is room to promote all of it.
    fn fit_nursery(&mut self) {
        let (wanted, top) = (self.sizing.nursery.min(self.sizing.capacity() - self.old().len()), self.young().end);
        let spaces = self.spaces.as_mut().expect("they have been reserved");
        // With less room, the next collection comes sooner, and `extend` reports it if that is not enough.
        let _ = spaces.grow_nursery(wanted);
        let size = wanted.min(spaces.old.usable_end() - spaces.old_end);
        self.nursery_end = (spaces.nursery.start() + size).min(spaces.nursery.usable_end()).max(top);
        let must_call = self.must_collect() || self.options.observed;
        self.shared.heap.limit.set(if must_call { 0 } else { self.nursery_end });
    }

    /// Takes `size` bytes for an object of a type that the store has met, in room that has been made for it. Its header and
    /// its fields must be written before anything else is done with the heap, and need no barrier.
    pub fn allocate(&mut self, type_id: u32, size: u64) -> usize {
        let object = self.take_bytes(type_id, size as usize);
        self.followed.note_object(object);
        object
    }

    fn take_bytes(&mut self, type_id: u32, size: usize) -> usize {
        let young = self.young();
        if self.fits_nursery(size) {
            self.shared.heap.top.set(young.end + size);
            return young.end;
        }
        let spaces = self.spaces.as_mut().expect("no room was made");
        let object = spaces.old_end;
        assert!(object + size + young.len() <= spaces.old.usable_end(), "no room was made");
        spaces.old_end += size;
        let definition = &self.ty(type_id).definition;
        for offset in definition.traced_offsets() {
            let end = if definition.kind == Kind::Array { size } else { offset + WORD };
            // SAFETY: the slots are the new object's.
            unsafe { self.shared.cards.remember(object + offset..object + end) };
        }
        self.fit_nursery();
        object
    }

    /// The same, and writes the header. The fields are zero.
    pub fn place(&mut self, header: Object) -> usize {
        let size = self.size_of(header);
        let object = self.allocate(header.type_id, size);
        // SAFETY: the bytes are committed, and no other object has them.
        unsafe {
            (object as *mut u8).write_bytes(0, size as usize);
            (object as *mut Object).write(header);
        }
        object
    }

    /// The same for a value of the host's.
    pub fn place_host_value(&mut self, value: HostValue) -> usize {
        let object = self.place(Object { type_id: HOST_TYPE, extra: self.host_values.next_place() });
        self.host_values.add(object, value);
        object
    }

    /// Frees the young objects that cannot be reached from a handle, a root or an old object. A major collection frees every
    /// object that cannot be reached from a handle or a root. Returns `None` if there has never been an object.
    ///
    /// # Safety
    /// Each time that it is called, `find_roots` must visit every other reference that will be used again.
    pub unsafe fn collect(&mut self, is_major: bool, mut find_roots: impl FnMut(&mut Roots<'_>)) -> Option<Collection> {
        self.is_due.set(false);
        let size = self.size();
        let spaces = self.spaces.as_mut()?;
        let evacuates_old = self.sizing.takes_evacuation(size) && spaces.grow_old(size).is_ok();
        let mut collection = Collection { is_major: is_major || evacuates_old, live: 0, dead: Vec::new() };
        // SAFETY: promised by the caller. A minor collection leaves no young object, and no remembered slot.
        unsafe {
            self.promote(evacuates_old, &mut find_roots, &mut collection);
            if collection.is_major {
                self.compact(&mut find_roots, &mut collection);
            }
        }
        self.handles.reindex();
        self.fit_nursery();
        Some(collection)
    }

    /// With `evacuates_old`, it copies the live old objects too, and so has no use for the remembered set.
    ///
    /// # Safety
    /// As for [`collect`](Self::collect). If the old objects are copied, there must be room, and a compaction must follow.
    unsafe fn promote(
        &mut self,
        evacuates_old: bool,
        find_roots: &mut impl FnMut(&mut Roots<'_>),
        collection: &mut Collection,
    ) {
        let young = self.young();
        if young.is_empty() {
            return self.shared.cards.drain(|_| {});
        }
        let from = Evacuated { young: young.clone(), old: if evacuates_old { self.old() } else { 0..0 } };
        let spaces = self.spaces.as_mut().expect("there are objects");
        // SAFETY: there is always room to promote the whole nursery. Roots and remembered slots hold references, and once
        // they and the copies are up to date, nothing refers to the nursery.
        unsafe {
            let mut promoter = Promoter::new(&self.types, from.clone(), spaces.old_end);
            let cost = search(&self.handles, find_roots, from.hull(), &mut |slot| promoter.add_root(slot));
            self.shared.cards.drain(|slot| {
                if !evacuates_old {
                    promoter.add_root(slot);
                }
            });
            collection.live = promoter.finish() - spaces.old_end;
            spaces.old_end += collection.live;
            self.host_values.sweep(evacuates_old, |object| promoter.survivor(object), &mut collection.dead);
            self.followed.sweep(evacuates_old, |object| promoter.survivor(object));
            if !evacuates_old {
                self.sizing.suspect_nepotism(collection.live);
            }
            self.sizing.after_minor(collection.live, cost);

            let nursery = &mut spaces.nursery;
            nursery.first = nursery.start();
            if self.options.stress {
                poison(young.clone());
                // A stale reference should find the poison, and not the next object.
                if young.end - nursery.start() < MIN_NURSERY / 2 {
                    nursery.first = young.end;
                }
            } else {
                nursery.discard(nursery.start() + self.sizing.kept_nursery()..young.end);
            }
            self.shared.heap.top.set(nursery.first);
        }
    }

    /// # Safety
    /// As for [`collect`](Self::collect). There must be no young object, and no remembered slot.
    unsafe fn compact(&mut self, find_roots: &mut impl FnMut(&mut Roots<'_>), collection: &mut Collection) {
        let spaces = self.spaces.as_mut().expect("there are objects");
        let (old, start) = (spaces.old_objects(), spaces.old.start());
        // Under stress every object must move, and to where none was, so that any stale reference finds the poison.
        let goes_up = self.options.stress && old.start - start < old.len() && spaces.grow_old(old.len()).is_ok();
        let to = if goes_up { old.end } else { start };
        // SAFETY: promised by the caller. Afterwards nothing refers to what is not within the new range.
        unsafe {
            let mut compactor = Compactor::new(&self.types, &self.shared.cards, old.clone());
            let cost = search(&self.handles, find_roots, old.clone(), &mut |slot| compactor.add_root(slot));
            compactor.mark();
            let end = compactor.compact(to);
            self.host_values.sweep(true, |object| compactor.survivor(object), &mut collection.dead);
            self.followed.sweep(true, |object| compactor.survivor(object));
            (spaces.old.first, spaces.old_end, collection.live) = (to, end, end - to);
            self.sizing.after_major(collection.live, cost);
            if self.options.stress {
                poison(if goes_up { old } else { end.max(old.start)..old.end });
            } else {
                // The rest will be filled again before the next major collection.
                spaces.old.discard((start + self.sizing.threshold + self.sizing.nursery).max(end)..old.end);
            }
        }
    }

    /// The first old slot that refers to a young object and has not been remembered. There should be none.
    pub fn forgotten_slot(&self) -> Option<usize> {
        let (young, mut forgotten) = (self.young(), None);
        for object in self.objects().take_while(|object| !young.contains(object)) {
            // SAFETY: it is an old object.
            unsafe {
                for_each_slot(&self.types, object, |slot| {
                    if points_into(*(slot as *const usize), &young) && !self.shared.cards.is_set(slot) {
                        forgotten.get_or_insert(slot);
                    }
                });
            }
        }
        forgotten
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
        (type_id == HOST_TYPE).then(|| self.host_values.get(extra))
    }
}

//! The structures that generated code shares with the runtime.
//!
//! Every function is passed a **context** pointer. An instance's state lies below that address, and the
//! first memory begins at it, unless that is imported or shared:
//!
//! ```text
//!  counter slots │ references │ type ids │ tags │ imported functions │ globals │ tables │ memories │ Header │ memory 0 …
//!                                                                                                           ▲ context
//! ```
//!
//! So one register reaches both, a memory access is `[context + address + offset]`, and a probe is
//! `add [context - slot], 1`. Addresses are zero-extended, so no access reaches below the context. Any other memory's
//! base is one load away.

use std::cell::Cell;
use std::mem::offset_of;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use stoker_module::{Definition, Module, TypeTest};

use crate::convention::BUFFER_SIZE;

/// The fixed part of a context. It ends at the context pointer.
#[derive(Default)]
#[repr(C)]
pub struct Header {
    /// How many calls optimised code has made that its profile never saw. It wraps.
    pub cold_calls: AtomicU32,
    /// The function that made the last.
    pub cold_caller: AtomicU32,
    /// How many more misses of guards may pass before one is reported.
    pub misses: i64,
    /// The runtime's record of the instance.
    pub instance: u32,
    /// How many functions the modules before its own in the store have.
    pub first_function: u32,
    /// The runtime's record of the store. It begins with the buffer of [`crate::convention`], and then a [`HeapHead`].
    pub store: usize,
    /// Code must call the runtime if the stack pointer is below this. An interrupt raises it to the top.
    pub stack_limit: AtomicUsize,
}

impl Header {
    const START: i32 = -(size_of::<Self>() as i32);
    /// The offset of [`cold_calls`](Self::cold_calls) from the context pointer.
    pub const COLD_CALLS: i32 = Self::START + offset_of!(Self, cold_calls) as i32;
    /// The offset of [`cold_caller`](Self::cold_caller) from the context pointer.
    pub const COLD_CALLER: i32 = Self::START + offset_of!(Self, cold_caller) as i32;
    /// The offset of [`misses`](Self::misses) from the context pointer.
    pub const MISSES: i32 = Self::START + offset_of!(Self, misses) as i32;
    /// The offset of [`first_function`](Self::first_function) from the context pointer.
    pub const FIRST_FUNCTION: i32 = Self::START + offset_of!(Self, first_function) as i32;
    /// The offset of [`store`](Self::store) from the context pointer.
    pub const STORE: i32 = Self::START + offset_of!(Self, store) as i32;
    /// The offset of [`stack_limit`](Self::stack_limit) from the context pointer.
    pub const STACK_LIMIT: i32 = Self::START + offset_of!(Self, stack_limit) as i32;
}

/// Where a memory's bytes or a table's elements are. A memory's base never changes.
///
/// A shared memory has one for all its instances, whose length any thread may raise at any time.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent {
    /// The address of the first.
    pub base: usize,
    /// How many there are.
    pub len: u64,
}

impl Extent {
    /// The offset of [`base`](Self::base).
    pub const BASE: i32 = offset_of!(Self, base) as i32;
    /// The offset of [`len`](Self::len).
    pub const LEN: i32 = offset_of!(Self, len) as i32;
}

/// What a function reference points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FuncRef {
    /// The address of the function's entry cell, which holds the address of its best code.
    pub cell: usize,
    /// The context to pass it.
    pub context: usize,
    /// The engine's id for its type.
    pub type_id: u32,
    /// Its index in its module.
    pub index: u32,
}

impl FuncRef {
    /// The offset of [`cell`](Self::cell).
    pub const CELL: i32 = offset_of!(Self, cell) as i32;
    /// The offset of [`context`](Self::context).
    pub const CONTEXT: i32 = offset_of!(Self, context) as i32;
    /// The offset of [`type_id`](Self::type_id).
    pub const TYPE_ID: i32 = offset_of!(Self, type_id) as i32;
}

/// How every struct, array, exception and value of the host's begins.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Object {
    /// The engine's id for its type.
    pub type_id: u32,
    /// An array's length, the store's id for an exception's tag, or the place of a value of the host's.
    pub extra: u32,
}

impl Object {
    /// The offset of [`type_id`](Self::type_id).
    pub const TYPE_ID: i32 = offset_of!(Self, type_id) as i32;
    /// The offset of [`extra`](Self::extra).
    pub const EXTRA: i32 = offset_of!(Self, extra) as i32;
    /// The offset of the first field or element.
    pub const SIZE: u32 = size_of::<Self>() as u32;
    /// Every object's address and size are multiples of this.
    pub const ALIGNMENT: u32 = Definition::ALIGNMENT;
    /// Nothing is ever mapped below this address, so a field at a lesser offset from null needs no check.
    pub const NULL_GUARD: i32 = 4096;
    /// So many bytes past the end of the newest object may be overwritten. So it is filled this many at a time, with no tail.
    pub const OVERRUN: u32 = 32;
    /// A larger struct is zeroed by a loop, as an array is.
    pub const MAX_UNROLLED_ZEROING: u32 = 128;
}

const _: () = assert!(Object::SIZE == Definition::HEADER_SIZE);

/// The offset of the id of a tested function's or object's type, from where the reference points.
#[inline]
pub fn tested_type_id(test: TypeTest) -> i32 {
    if test.is_func { FuncRef::TYPE_ID } else { Object::TYPE_ID }
}

/// What a cast reads of a type: an array of 32-bit numbers. They are its [`Kind`](stoker_module::Kind), its depth, and
/// the id of each type from its topmost supertype down to itself.
pub struct Lineage;

impl Lineage {
    /// The offset of the kind.
    pub const KIND: i32 = 0;
    /// The offset of the depth.
    pub const DEPTH: i32 = 4;
    /// The ids are padded to this many, so that only a deeper cast has to check the depth.
    pub const MIN_IDS: u32 = 8;

    /// The offset of the id of the type at a depth.
    pub const fn id(depth: u32) -> i32 {
        8 + 4 * depth as i32
    }
}

/// What generated code knows of a store's heap.
#[derive(Default)]
#[repr(C)]
pub struct HeapHead {
    /// Where the next object goes.
    pub top: Cell<usize>,
    /// Code must call [`Builtin::Allocate`](crate::Builtin::Allocate) for an object that would end past this.
    pub limit: Cell<usize>,
    /// Where that has put the object. Until the next safepoint, a store to a new object needs no barrier.
    pub allocated: Cell<usize>,
    /// Every young object is at or above this address, and every old one below it. Code that stores a young object in an old
    /// one must call [`Builtin::Remember`](crate::Builtin::Remember).
    pub nursery: Cell<usize>,
    /// The address of an array that has, at each type's id, the address of its [`Lineage`].
    pub lineages: Cell<usize>,
    /// Zeros, which read as a function or an object of the type of the host's values. No cast asks for that type, so a
    /// test can read this in place of a null or an `i31`, and need not branch.
    nothing: [u8; size_of::<FuncRef>()],
}

impl HeapHead {
    /// Its offset in the runtime's record of the store.
    pub const START: i32 = BUFFER_SIZE as i32;
    /// The offset there of [`top`](Self::top).
    pub const TOP: i32 = Self::START + offset_of!(Self, top) as i32;
    /// The offset there of [`limit`](Self::limit).
    pub const LIMIT: i32 = Self::START + offset_of!(Self, limit) as i32;
    /// The offset there of [`allocated`](Self::allocated).
    pub const ALLOCATED: i32 = Self::START + offset_of!(Self, allocated) as i32;
    /// The offset there of [`nursery`](Self::nursery).
    pub const NURSERY: i32 = Self::START + offset_of!(Self, nursery) as i32;
    /// The offset there of [`lineages`](Self::lineages).
    pub const LINEAGES: i32 = Self::START + offset_of!(Self, lineages) as i32;
    /// The offset there of something that fails every test of its type.
    pub const NOTHING: i32 = Self::START + offset_of!(Self, nothing) as i32;
}

/// Where something is, relative to the context pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContextPlace {
    /// It is at this offset.
    Inline(i32),
    /// Its address is at this offset. That is so of every shared memory, even in the module that defines it.
    Imported(i32),
}

const BASE_COPY_SIZE: i32 = size_of::<usize>() as i32;

/// The offsets within the contexts of one module's instances.
#[derive(Debug)]
pub struct ContextLayout {
    memories: Vec<ContextPlace>,
    tables: Vec<ContextPlace>,
    globals: Vec<ContextPlace>,
    imported_functions: i32,
    tags: i32,
    type_ids: i32,
    func_refs: i32,
}

impl ContextLayout {
    /// The most counter slots that a module may have. It keeps their offsets within 32 bits.
    pub const MAX_SLOTS: u32 = 1 << 27;

    /// The validator's limits, a million or fewer of each entity, keep every offset far from overflow.
    pub fn new(module: &Module) -> Self {
        let mut next = Header::START;
        let mut allocate = |size: usize| {
            next -= size.next_multiple_of(8) as i32;
            next
        };
        let memories = (0..).zip(&module.memories).map(|(index, limits)| {
            // One that is elsewhere has a copy of its base, and then its extent's address.
            let offset = allocate(size_of::<Extent>());
            match index < module.imported.memories || limits.is_shared {
                true => ContextPlace::Imported(offset + BASE_COPY_SIZE),
                false => ContextPlace::Inline(offset),
            }
        });
        let memories = memories.collect();
        let mut places = |imported: u32, sizes: &mut dyn Iterator<Item = usize>| -> Vec<ContextPlace> {
            let place = |(index, size)| {
                if index < imported {
                    ContextPlace::Imported(allocate(8))
                } else {
                    ContextPlace::Inline(allocate(size))
                }
            };
            (0..).zip(sizes).map(place).collect()
        };
        let imported = module.imported;
        Self {
            memories,
            tables: places(imported.tables, &mut module.tables.iter().map(|_| size_of::<Extent>())),
            globals: places(imported.globals, &mut module.globals.iter().map(|ty| ty.content.repr().size() as usize)),
            imported_functions: allocate(8 * imported.functions as usize),
            tags: allocate(4 * module.tags.len()),
            type_ids: allocate(4 * module.types.len()),
            func_refs: allocate(size_of::<FuncRef>() * module.functions.len()),
        }
    }

    /// How many bytes lie below the context pointer, if there are `slots` counter slots.
    pub fn size(&self, slots: u32) -> usize {
        self.func_refs.unsigned_abs() as usize + 8 * slots as usize
    }

    /// Whether a memory begins at the context pointer.
    #[inline]
    pub fn is_at_context(&self, memory: u32) -> bool {
        memory == 0 && matches!(self.memories[0], ContextPlace::Inline(_))
    }

    /// A memory's [`Extent`].
    #[inline]
    pub fn memory(&self, index: u32) -> ContextPlace {
        self.memories[index as usize]
    }

    /// The offset of a word that holds a memory's base. It does not change once the instance has been made.
    #[inline]
    pub fn memory_base(&self, index: u32) -> i32 {
        match self.memory(index) {
            ContextPlace::Inline(extent) => extent + Extent::BASE,
            ContextPlace::Imported(address) => address - BASE_COPY_SIZE,
        }
    }

    /// A table's [`Extent`].
    #[inline]
    pub fn table(&self, index: u32) -> ContextPlace {
        self.tables[index as usize]
    }

    /// A global's value. It is aligned to 8 bytes, even if it is a vector.
    #[inline]
    pub fn global(&self, index: u32) -> ContextPlace {
        self.globals[index as usize]
    }

    /// The offset of the address of an imported function's [`FuncRef`].
    #[inline]
    pub fn imported_function(&self, index: u32) -> i32 {
        self.imported_functions + 8 * index as i32
    }

    /// The offset of the store's 32-bit id for one of the module's tags.
    #[inline]
    pub fn tag(&self, index: u32) -> i32 {
        self.tags + 4 * index as i32
    }

    /// The offset of the engine's 32-bit id for one of the module's types.
    #[inline]
    pub fn type_id(&self, index: u32) -> i32 {
        self.type_ids + 4 * index as i32
    }

    /// The offset of a defined function's one [`FuncRef`], which is zero until something refers to the function.
    #[inline]
    pub fn func_ref(&self, function: u32) -> i32 {
        self.func_refs + size_of::<FuncRef>() as i32 * function as i32
    }

    /// The offset of a 64-bit counter slot.
    #[inline]
    pub fn slot(&self, index: u32) -> i32 {
        self.func_refs - 8 - 8 * index as i32
    }
}

//! What generated code and the stubs reach of a store, through a context's header.

use std::cell::{Cell, UnsafeCell};
use std::mem::{MaybeUninit, offset_of};
use std::ops::Deref;
use std::rc::Rc;

use bytemuck::Pod;
use stoker_abi::ContextNode;
use stoker_abi::allocator::Role;
use stoker_abi::convention::BUFFER_SIZE;
use stoker_abi::layout::HeapHead;

use crate::pinned::Field;

#[repr(C)]
pub(crate) struct Shared {
    buffer: UnsafeCell<MaybeUninit<[u8; BUFFER_SIZE]>>,
    pub heap: HeapHead,
    /// The address of the node of the calling context that is running.
    pub context: Cell<usize>,
    pub cards: CardTable,
    /// How many more calls may nest.
    pub depth_left: Cell<i64>,
    /// How many frames are of roots of the part that is counted. If the whole program is, this is always one.
    pub open_roots: Cell<u64>,
    /// How many calls of a program's allocators are under way, if they are watched.
    pub open_allocators: Cell<u64>,
    /// The arguments of the outermost, by their roles.
    pub allocator_arguments: [Cell<u64>; Role::COUNT],
    pub targets: PairTableHead,
    pub casts: PairTableHead,
}

const _: () = assert!(offset_of!(Shared, heap) == HeapHead::START as usize);
const _: () = assert!(offset_of!(Shared, context) == ContextNode::CURRENT as usize);

impl Shared {
    /// The value at an offset that [`stoker_abi::convention`] gave. It is read only at the size at which it was written.
    #[inline]
    pub fn buffer<T: Pod>(&self, offset: i32) -> Field<T> {
        assert!(offset as usize + size_of::<T>() <= BUFFER_SIZE);
        // SAFETY: it is within the buffer, which lives as long as the store.
        unsafe { Field::at(self.buffer.get() as usize + offset as usize) }
    }
}

/// Each part of a store has one of these.
#[derive(Clone)]
pub(crate) struct SharedRef(Rc<Shared>);

// SAFETY: every clone is in one store, so they all move to another thread together.
unsafe impl Send for SharedRef {}

impl SharedRef {
    /// All but the buffer is zero. Clearing that too would be much of the cost of a small store.
    pub fn new() -> Self {
        let mut shared = Rc::<Shared>::new_uninit();
        let start = Rc::get_mut(&mut shared).expect("it is new").as_mut_ptr().cast::<u8>();
        // SAFETY: the buffer comes first and may hold anything, and all after it is integers.
        Self(unsafe {
            start.add(BUFFER_SIZE).write_bytes(0, size_of::<Shared>() - BUFFER_SIZE);
            shared.assume_init()
        })
    }

    pub fn address(&self) -> usize {
        Rc::as_ptr(&self.0) as usize
    }
}

impl Deref for SharedRef {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// Where the write barrier finds the table beside the heap's old space.
#[repr(C)]
pub(crate) struct CardTable {
    /// Where the card for address zero would be.
    pub origin: Cell<usize>,
    /// The address of the first in the list of cards that have remembered slots, or zero.
    pub dirty: Cell<usize>,
}

/// What is kept for each [`SPAN`](Self::SPAN) bytes of the old space.
#[repr(C)]
pub(crate) struct Card {
    /// One for each word.
    pub bits: Cell<u64>,
    /// The next in the list of dirty cards. During a major collection, where its first live word goes.
    pub link: Cell<usize>,
}

impl Card {
    pub const SPAN: usize = u64::BITS as usize * size_of::<usize>();
}

/// Where the stubs find a pair table.
#[repr(C)]
pub(crate) struct PairTableHead {
    /// The address of a power of two of [`PairRow`]s, of which at least one is empty.
    pub rows: Cell<usize>,
    /// Turns a hash into the byte offset of a row.
    pub mask: Cell<usize>,
}

/// How often one site has met one subject.
#[derive(Clone, Default)]
#[repr(C)]
pub(crate) struct PairRow {
    /// A context, shifted by [`CONTEXT_SHIFT`](Self::CONTEXT_SHIFT), and a number in its module. Zero marks an empty row.
    pub site: u64,
    pub subject: u64,
    pub count: Cell<u64>,
    /// For a call's target that has become usual, the counter slot that counts it too, or else all ones. Before that, zero.
    pub value: Cell<u64>,
}

impl PairRow {
    /// A context is aligned to 64 KiB and below 2^48, so after this shift it leaves the low 32 bits for a number.
    pub const CONTEXT_SHIFT: u32 = 16;
    /// The first of a call's targets to be counted this often is taken to be its usual one.
    pub const USUAL: u64 = 200;
    /// The subjects of a cast: zero for null, this for an `i31`, and from the next one up for each id of a type.
    pub const I31: u64 = 1;
    pub const FIRST_TYPE: u64 = 2;
}

//! The store, which owns instances and all that they can reach, and what it needs from the engine above it.

use std::any::{Any, TypeId};
use std::cell::{Cell, UnsafeCell};
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use stoker_abi::convention::BUFFER_SIZE;
use stoker_abi::layout::HeapHead;
use stoker_module::{ExternType, Module};
use stoker_policy::MethodId;

use crate::activation::Ending;
use crate::code::User;
use crate::contexts::Contexts;
use crate::exception::Tag;
use crate::func::Func;
use crate::global::Global;
use crate::heap::{Heap, HeapOptions};
use crate::host::HostBinding;
use crate::ids::Arena;
use crate::instance::Instance;
use crate::mapping::{Field, Pinned};
use crate::memory::Memory;
use crate::quota::Quota;
use crate::table::Table;
use crate::tally::{Tally, TallyHead};
use crate::{
    BoxError, Extern, FuncId, GlobalId, InstanceId, Interrupts, LoadedModule, MemoryId, Requests, TableId, TagId,
    TypeRegistry,
};

/// The engine's side of one module: it supplies the code, and hears what that code reports.
pub trait Driver: Any + Send + Sync {
    /// Installs a function's first code.
    fn first_call(&self, function: u32) -> Result<(), BoxError>;

    /// A function's entry countdown has expired.
    fn entry_expired(&self, function: u32);

    /// A function's loop countdown has expired at the `loop` at `offset`. `frame` tells apart the frames that exist at
    /// one time.
    fn loop_expired(&self, function: u32, offset: u32, frame: usize) -> Resume;

    /// A frame is about to move into optimised code.
    fn loop_transferred(&self, function: u32, offset: u32);

    /// The guards of the call at `offset` have missed, in `function`'s code, and a report was due. `target` is
    /// what is called, if it is of the same instance. Returns how many more misses may pass.
    fn guard_missed(&self, _function: u32, _offset: u32, _target: Option<u32>) -> u32 {
        u32::MAX
    }

    /// A probe has observed a value.
    fn observe(&self, id: u32, value: u64);

    /// How many instructions a frame that stands at `position` has begun and not yet taken from the meter.
    fn uncharged(&self, position: u32) -> i64;

    /// What the policy calls the function that holds `position`.
    fn method_at(&self, position: u32) -> MethodId;
}

/// Where a frame should go on after its loop countdown has expired. If there is no such code, it stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resume {
    /// Where it is.
    Here,
    /// In the baseline code that calls of its function go to now.
    InBaseline,
    /// In the optimised code for its loop.
    Optimized,
}

/// The embedder's state, which is lent to a store for the length of a call.
pub trait Host: Any {
    /// Runs at a yieldpoint, after [`Interrupts::attend`] or [`Interrupts::ask_for_sample`].
    fn attend(&mut self, store: &mut Store, requests: Requests);

    /// Runs after each host function, if [`StoreOptions::reports_host_calls`]. It must not make objects move.
    fn after_host_call(&mut self, _: &Store) {}
}

/// Something that the runtime has done for a guest, and that can be counted.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Activity<'a> {
    /// An exception has been thrown, and a guest's handler has been found for it or not.
    Thrown { tag: TagId, is_caught: bool },
    /// An object of one of a module's types is being made. This is reported only if [`HeapOptions::observed`].
    Allocated { module: &'a Module, ty: u32, bytes: u64 },
    /// An instance has been made. Its data may be mapped rather than copied, and its home may be an earlier instance's.
    Instantiated { is_mapped: bool, is_reused: bool },
    /// The heap has been collected. The sizes are in bytes.
    Collected { live: u64, freed: u64, took: Duration },
}

type Observer = Box<dyn Fn(&Store, Activity<'_>) + Send>;

/// What a store must know of the code that it will run.
#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// How many bytes of stack guest frames may take.
    pub stack_size: usize,
    /// How deep calls may nest, in code that has the depth hooks.
    pub max_depth: u32,
    /// Whether code has those hooks.
    pub limits_depth: bool,
    /// Whether code keeps the meter in its register.
    pub metered: bool,
    /// Whether to record where abandoned frames stood.
    pub counting: bool,
    /// Whether code has the calling-context hooks.
    pub contexts: bool,
    /// Whether to call [`Host::after_host_call`].
    pub reports_host_calls: bool,
    /// How its heap behaves.
    pub heap: HeapOptions,
}

/// The part of a store that generated code and the assembly hooks reach, through a context's header.
#[repr(C)]
pub(crate) struct Shared {
    buffer: UnsafeCell<MaybeUninit<[u8; BUFFER_SIZE]>>,
    pub heap: HeapHead,
    /// How many more calls may nest.
    pub depth_left: Cell<i64>,
    /// The address of the top of the stack of calling contexts.
    pub context_top: Cell<usize>,
    /// How high that may go.
    pub context_limit: Cell<usize>,
    pub context_edges: TallyHead,
    pub targets: TallyHead,
    pub casts: TallyHead,
}

impl Shared {
    /// All but the buffer is zero. Clearing that too would be much of the cost of a small store.
    fn new() -> Pinned<Self> {
        let mut shared = Box::<Self>::new_uninit();
        // SAFETY: the buffer comes first and may hold anything, and all after it is integers.
        Pinned::from(unsafe {
            shared.as_mut_ptr().cast::<u8>().add(BUFFER_SIZE).write_bytes(0, size_of::<Self>() - BUFFER_SIZE);
            shared.assume_init()
        })
    }
}

const _: () = assert!(std::mem::offset_of!(Shared, heap) == HeapHead::START as usize);

/// A module that has instances in a store.
pub(crate) struct Linked {
    pub code: Arc<LoadedModule>,
    pub driver: Arc<dyn Driver>,
    /// Present if the module's code may be evicted.
    pub user: Option<Arc<User>>,
}

/// Instances, and the functions, memories, tables, globals and tags that they share. Only objects are freed before the
/// store is.
pub struct Store {
    id: u64,
    /// The type of the [`Host`] that each call lends it.
    pub(crate) host_type: TypeId,
    pub(crate) types: Arc<TypeRegistry>,
    pub(crate) options: StoreOptions,
    pub(crate) shared: Pinned<Shared>,
    pub(crate) interrupts: Arc<Interrupts>,
    /// The limit for the stack that the store last ran on.
    pub(crate) stack_limit: usize,
    /// The address of its innermost activation, or zero.
    pub(crate) innermost: usize,
    /// Why that activation is being unwound.
    pub(crate) ending: Option<Box<Ending>>,
    pub(crate) modules: Vec<Linked>,
    pub(crate) has_evictable_code: bool,
    pub(crate) instances: Arena<InstanceId, Instance>,
    /// The functions that the host has seen, and their ids by the address of their reference.
    pub(crate) funcs: Arena<FuncId, Func>,
    pub(crate) func_ids: HashMap<usize, FuncId>,
    pub(crate) hosts: Vec<Pinned<HostBinding>>,
    pub(crate) memories: Arena<MemoryId, Memory>,
    pub(crate) tables: Arena<TableId, Table>,
    pub(crate) memory_quota: Quota,
    pub(crate) table_quota: Quota,
    pub(crate) globals: Arena<GlobalId, Global>,
    pub(crate) tags: Arena<TagId, Tag>,
    pub(crate) heap: Heap,
    observer: Option<Observer>,
    fields: Vec<Pinned<Cell<u128>>>,
    /// The copy of a frame image that a loop transfer hands over.
    pub(crate) image: Vec<u8>,
    pub(crate) meter: i64,
    /// How many frames were abandoned, by module and position.
    pub(crate) stops: HashMap<(usize, u32), u64>,
    pub(crate) targets: Tally,
    pub(crate) casts: Tally,
    pub(crate) contexts: Option<Contexts>,
}

impl Store {
    /// An empty store, for the modules that were loaded with `types`, and for calls that lend it an `H`.
    pub fn new<H: Host>(types: &Arc<TypeRegistry>, options: StoreOptions) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let shared = Shared::new();
        shared.depth_left.set(options.max_depth.into());
        let store = Self {
            id: NEXT_ID.fetch_add(1, Relaxed),
            host_type: TypeId::of::<H>(),
            types: types.clone(),
            options,
            interrupts: Arc::default(),
            stack_limit: 0,
            innermost: 0,
            ending: None,
            modules: Vec::new(),
            has_evictable_code: false,
            instances: Arena::default(),
            funcs: Arena::default(),
            func_ids: HashMap::new(),
            hosts: Vec::new(),
            memories: Arena::default(),
            tables: Arena::default(),
            memory_quota: Quota::unlimited("linear memory"),
            table_quota: Quota::unlimited("tables"),
            globals: Arena::default(),
            tags: Arena::default(),
            heap: Heap::new(types.table()),
            observer: None,
            fields: Vec::new(),
            image: Vec::new(),
            meter: i64::MAX,
            stops: HashMap::new(),
            targets: Tally::new(&shared.targets),
            casts: Tally::new(&shared.casts),
            contexts: None,
            shared,
        };
        store.publish_types();
        store
    }

    /// A number that no other store in this process has had.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Has `observer` told of each [`Activity`].
    pub fn observe(&mut self, observer: impl Fn(&Self, Activity<'_>) + Send + 'static) {
        self.observer = Some(Box::new(observer));
    }

    #[inline]
    pub(crate) fn report(&self, activity: Activity<'_>) {
        if let Some(observer) = &self.observer {
            observer(self, activity);
        }
    }

    /// The handle by which other threads get this store's attention.
    pub fn interrupts(&self) -> &Arc<Interrupts> {
        &self.interrupts
    }

    /// How many more instructions may be executed. It is negative once more than that have been.
    pub fn meter(&self) -> i64 {
        self.meter
    }

    /// Sets the [`meter`](Self::meter).
    pub fn set_meter(&mut self, meter: i64) {
        if let Some(contexts) = &self.contexts {
            contexts.rebase(&self.shared, meter.wrapping_sub(self.meter));
        }
        self.meter = meter;
    }

    /// The drivers of the modules that have instances here. A module's place in this order is its number in the store.
    pub fn drivers(&self) -> impl ExactSizeIterator<Item = &Arc<dyn Driver>> {
        self.modules.iter().map(|module| &module.driver)
    }

    /// The type of anything in the store.
    pub fn extern_type(&self, item: Extern) -> ExternType {
        match item {
            Extern::Func(id) => ExternType::Func((**self.func_type(id)).clone()),
            Extern::Table(id) => ExternType::Table(self.table_type(id)),
            Extern::Memory(id) => ExternType::Memory(self.memory_type(id)),
            Extern::Global(id) => ExternType::Global(self.global_type(id)),
            Extern::Tag(id) => ExternType::Tag((**self.tag_type(id)).clone()),
        }
    }

    /// Room for a value that is in no context.
    pub(crate) fn new_field<T: Copy>(&mut self) -> Field<T> {
        const { assert!(size_of::<T>() <= size_of::<u128>()) };
        let home = Pinned::new(Cell::new(0));
        // SAFETY: it is large enough, and the store keeps it for as long as it keeps the field's holder.
        let field = unsafe { Field::at(home.address()) };
        self.fields.push(home);
        field
    }

    /// The value at an offset that [`stoker_abi::convention`] gave. It is read only at the size at which it was written.
    #[inline]
    pub(crate) fn buffer<T: Copy>(&self, offset: i32) -> Field<T> {
        assert!(offset as usize + size_of::<T>() <= BUFFER_SIZE);
        // SAFETY: it is within the buffer, which lives as long as the store.
        unsafe { Field::at(self.shared.buffer.get() as usize + offset as usize) }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.interrupts.forget_contexts();
        self.leave_homes();
    }
}

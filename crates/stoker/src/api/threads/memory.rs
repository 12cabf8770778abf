//! Linear memories that threads share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stoker_runtime::{self as runtime, MemoryId, Width, Word};

use crate::api::context::Parts;
use crate::api::externs::outside;
use crate::api::store::Stored;
use crate::{AsContext, Engine, Error, Extern, Limits, Result, Trap, WaitResult};

/// A linear memory that guests and the host may use from many threads at once. It belongs to no store, and a clone is the
/// same memory.
///
/// Another thread may write any byte at any time, so there is no slice of them. [`read`](Self::read) and
/// [`write`](Self::write) copy, with a relaxed atomic access to each byte. The `atomic_` methods are sequentially consistent,
/// as a guest's atomic instructions are, and fail unless the offset is a multiple of the size of the access.
///
/// ```
/// use stoker::{Engine, Limits, Linker, Module, SharedMemory, Store};
///
/// let engine = Engine::default();
/// let memory = SharedMemory::new(&engine, Limits::new(1, Some(4)).shared())?;
/// let module = Module::new(&engine, r#"
///     (module (import "env" "memory" (memory 1 4 shared)) (data (i32.const 8) "hi"))"#)?;
/// let mut linker = Linker::new();
/// linker.define("env", "memory", memory.clone());
/// std::thread::spawn(move || linker.instantiate(&mut Store::new(&engine, ()), &module)).join().unwrap()?;
///
/// let mut text = [0; 2];
/// memory.read(8, &mut text)?;
/// assert_eq!(&text, b"hi");
/// # Ok::<(), stoker::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedMemory(Arc<runtime::SharedMemory>);

/// What an [`Extern`] holds for a shared memory: one store's name for it. [`Extern::into_shared_memory`] gives the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SharedMemoryHandle(pub(crate) Stored<MemoryId>);

impl SharedMemory {
    /// A memory whose limits are in pages of 64 KiB. They must be [shared](Limits::shared), and have a maximum.
    ///
    /// The host cannot take it past the engine's [`max_memory`](crate::Config::max_memory). It also counts against the limit of
    /// each store in which an instance has it.
    pub fn new(engine: &Engine, limits: Limits) -> Result<Self> {
        Self::for_linker(engine, limits).map(Self::revealed)
    }

    /// One that the embedder has not asked for.
    pub(crate) fn for_linker(engine: &Engine, limits: Limits) -> Result<Self> {
        let config = &engine.0.config;
        let max_size = config.max_memory.into_iter().chain(config.max_memory_size).min();
        Ok(Self(runtime::SharedMemory::new(limits, max_size.unwrap_or(u64::MAX))?))
    }

    /// To be called on each that the embedder is given.
    pub(crate) fn revealed(self) -> Self {
        self.0.reveal_to_host();
        self
    }

    pub(crate) fn from_handle(store: &impl AsContext, handle: SharedMemoryHandle) -> Self {
        let (core, state) = store.parts();
        Self(core.shared_memory(handle.0.of(state.common.id)).expect("the handle is for a shared memory").clone())
    }

    /// The memory as an import for [`Instance::new`](crate::Instance::new). The store then keeps it alive.
    pub fn to_extern(&self, store: &mut impl AsContext) -> Extern {
        let (core, state) = store.parts_mut();
        Extern::SharedMemory(SharedMemoryHandle(state.common.id.tag(core.adopt_memory(&self.0))))
    }

    /// Its limits, with its present size as the minimum.
    pub fn ty(&self) -> Limits {
        self.0.ty()
    }

    /// Its size, in pages of 64 KiB.
    pub fn size(&self) -> u64 {
        self.ty().min
    }

    /// Its size in bytes. Another thread may raise that, and nothing lowers it.
    #[inline]
    pub fn data_size(&self) -> usize {
        self.0.size() as usize
    }

    /// Adds pages, and returns how many it had.
    pub fn grow(&self, pages: u64) -> Result<u64> {
        Ok(self.0.grow(pages)?)
    }

    /// Fills `buffer` from an offset, unless that passes the memory's end.
    pub fn read(&self, offset: usize, buffer: &mut [u8]) -> Result<()> {
        self.0.read(offset as u64, buffer).map_err(|_| outside(self.data_size(), offset, buffer.len()))
    }

    /// Copies `bytes` to an offset, unless that passes the memory's end.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<()> {
        self.0.write(offset as u64, bytes).map_err(|_| outside(self.data_size(), offset, bytes.len()))
    }

    fn word(&self, offset: u64, width: Width) -> Result<Word<'_>> {
        let len = width as usize;
        self.0.word(offset, width).map_err(|trap| match trap {
            Trap::UnalignedAtomic => {
                Error::usage(format!("an atomic access to {len} bytes at {offset:#x} is unaligned"))
            }
            _ => outside(self.data_size(), offset as usize, len),
        })
    }

    /// Wakes at most `count` of the guests and the host's threads that wait at an offset, the earliest first. Returns how many.
    pub fn atomic_notify(&self, offset: u64, count: u32) -> Result<u32> {
        Ok(self.word(offset, Width::W32)?.notify(count))
    }
}

macro_rules! atomic_methods {
    ($($ty:ty, $width:ident: $load:ident $store:ident $cmpxchg:ident $wait:ident;)*) => {$(
        impl SharedMemory {
            /// The number at an offset.
            pub fn $load(&self, offset: u64) -> Result<$ty> {
                Ok(self.word(offset, Width::$width)?.load() as $ty)
            }

            /// Sets the number at an offset.
            pub fn $store(&self, offset: u64, value: $ty) -> Result<()> {
                self.word(offset, Width::$width).map(|word| word.store(value.into()))
            }

            /// Sets the number at an offset if it is `expected`, and returns what it was.
            pub fn $cmpxchg(&self, offset: u64, expected: $ty, new: $ty) -> Result<$ty> {
                Ok(self.word(offset, Width::$width)?.compare_exchange(expected.into(), new.into()) as $ty)
            }

            /// If the number at an offset is `expected`, blocks this thread until it is notified or the time runs out. No
            /// interrupt wakes it.
            pub fn $wait(&self, offset: u64, expected: $ty, timeout: Option<Duration>) -> Result<WaitResult> {
                Ok(self.word(offset, Width::$width)?.wait(expected.into(), timeout))
            }
        }
    )*};
}

atomic_methods! {
    u32, W32: atomic_load32 atomic_store32 atomic_cmpxchg32 atomic_wait32;
    u64, W64: atomic_load64 atomic_store64 atomic_cmpxchg64 atomic_wait64;
}

/// Two are equal if they are the same memory.
impl PartialEq for SharedMemory {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for SharedMemory {}

impl fmt::Debug for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedMemory").field(&self.ty()).finish()
    }
}

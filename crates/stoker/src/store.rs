//! The store, which owns instances and the embedder's data.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoker_counters::Harvester;
use stoker_policy::{MapCheck, Ring};
use stoker_runtime::{Host, Interrupts, Requests};

use crate::derived::Derived;
use crate::{Backtrace, Engine, Error, Profile, Result, activity, lock, profile, tiers};

/// Instances and all that they own, with a `T` for host functions to use. Only the objects in its heap are freed
/// before it is dropped.
///
/// One thread uses a store at a time. Threads that each have their own can share an engine and its modules.
pub struct Store<T: 'static> {
    core: stoker_runtime::Store,
    state: State<T>,
}

/// All of a store that the runtime does not keep.
pub struct State<T> {
    pub(crate) common: Common,
    pub(crate) data: T,
}

pub(crate) struct Common {
    pub id: StoreId,
    pub engine: Engine,
    pub harvesters: Vec<Harvester>,
    pub derived: Derived,
    samples: Ring,
    visitors: Visitors,
}

/// The asynchronous hooks that wait for a yieldpoint.
type Visitors = Arc<Mutex<Vec<Box<dyn FnOnce(&mut stoker_runtime::Store) + Send>>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoreId(u64);

/// An id, and the store in which it means something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stored<I>(StoreId, I);

impl StoreId {
    pub(crate) fn tag<I>(self, id: I) -> Stored<I> {
        Stored(self, id)
    }
}

impl<I> Stored<I> {
    pub fn belongs_to(&self, store: StoreId) -> bool {
        self.0 == store
    }

    #[inline]
    #[track_caller]
    pub fn of(self, store: StoreId) -> I {
        assert!(self.0 == store, "a handle was used with a store that it does not belong to");
        self.1
    }
}

/// Access to a store: the [`Store`] itself, or the [`Caller`](crate::Caller) that a host function is given.
pub trait AsContext {
    /// The embedder's data.
    type Data: 'static;

    #[doc(hidden)]
    fn parts(&self) -> (&stoker_runtime::Store, &State<Self::Data>);

    #[doc(hidden)]
    fn parts_mut(&mut self) -> (&mut stoker_runtime::Store, &mut State<Self::Data>);
}

impl<T> AsContext for Store<T> {
    type Data = T;

    fn parts(&self) -> (&stoker_runtime::Store, &State<T>) {
        (&self.core, &self.state)
    }

    fn parts_mut(&mut self) -> (&mut stoker_runtime::Store, &mut State<T>) {
        (&mut self.core, &mut self.state)
    }
}

impl<T: 'static> Host for State<T> {
    fn attend(&mut self, store: &mut stoker_runtime::Store, requests: Requests) {
        let common = &mut self.common;
        if requests.sample {
            common.samples.miss(requests.missed_samples);
            tiers::sample(store, &mut common.samples);
        }
        if requests.attend {
            common.derived.harvest(&common.engine.0, store);
            let visitors = std::mem::take(&mut *lock(&common.visitors));
            visitors.into_iter().for_each(|visit| visit(store));
        }
    }
}

impl<T> Store<T> {
    /// An empty store. If the engine consumes fuel, it has none.
    pub fn new(engine: &Engine, data: T) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let mut core = stoker_runtime::Store::new(&engine.0.types, engine.0.store_options());
        if engine.0.config.fuel {
            core.set_meter(0);
        } else if let Some(period) = engine.0.config.sample {
            core.set_meter(i64::from(period) - 1);
        }
        if engine.counters().is_on() {
            let counters = engine.counters().clone();
            core.observe(move |store, what| activity::count(&counters, store, what));
        }
        let common = Common {
            id: StoreId(NEXT_ID.fetch_add(1, Relaxed)),
            engine: engine.clone(),
            harvesters: Vec::new(),
            derived: Derived::default(),
            samples: Ring::default(),
            visitors: Visitors::default(),
        };
        engine.0.adaptive.add_store(core.interrupts());
        Self { core, state: State { common, data } }
    }

    /// Its engine.
    pub fn engine(&self) -> &Engine {
        &self.state.common.engine
    }

    /// The embedder's data.
    pub fn data(&self) -> &T {
        &self.state.data
    }

    /// The embedder's data.
    pub fn data_mut(&mut self) -> &mut T {
        &mut self.state.data
    }

    /// Lets guests execute this many more instructions. More than `i64::MAX` is taken as that.
    ///
    /// A guest that needs more traps at its next checkpoint: a function's entry, a back edge, a call to the host, or the
    /// end of the call. That is the same place in every tier.
    pub fn set_fuel(&mut self, fuel: u64) -> Result<()> {
        self.fuel()?;
        self.core.set_meter(i64::try_from(fuel).unwrap_or(i64::MAX));
        Ok(())
    }

    /// How much fuel is left.
    pub fn fuel(&self) -> Result<u64> {
        match self.engine().0.config.fuel {
            true => Ok(u64::try_from(self.core.meter()).unwrap_or(0)),
            false => Err(Error::usage("the engine was not configured to consume fuel")),
        }
    }

    /// Frees every object that neither a guest nor a handle can reach. This also happens whenever the heap fills up.
    pub fn collect_garbage(&mut self) {
        self.core.collect();
    }

    /// How many bytes of the heap are in use, by objects that are alive or have yet to be collected.
    pub fn heap_size(&self) -> usize {
        self.core.heap_size()
    }

    /// A handle by which any thread can stop this store's guest.
    pub fn interrupt_handle(&self) -> Result<InterruptHandle> {
        match self.engine().0.config.interruptible {
            true => Ok(InterruptHandle(self.core.interrupts().clone(), self.state.common.visitors.clone())),
            false => Err(Error::usage("the engine was not configured to be interruptible")),
        }
    }

    /// Exactly what this store's guests have executed so far. Modules are listed in order of first instantiation.
    pub fn profile(&self) -> Result<Profile> {
        let config = &self.engine().0.config;
        match config.profile {
            true => Ok(profile::build(&self.core, config)),
            false => Err(Error::usage("the engine was not configured to profile")),
        }
    }

    /// Brings the engine's `opcode/` counters up to date with this store, as dropping it also does. Every other counter
    /// is always up to date.
    pub fn harvest(&mut self) {
        let common = &mut self.state.common;
        common.derived.harvest(&common.engine.0, &self.core);
    }
}

impl<T> Drop for Store<T> {
    fn drop(&mut self) {
        self.harvest();
    }
}

impl<T: fmt::Debug> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("data", self.data()).finish_non_exhaustive()
    }
}

/// Acts on a store's guest at its next yieldpoint: the entry of a function that makes calls, or a back edge.
#[derive(Clone)]
pub struct InterruptHandle(Arc<Interrupts>, Visitors);

impl fmt::Debug for InterruptHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterruptHandle").finish_non_exhaustive()
    }
}

impl InterruptHandle {
    /// Makes the guest trap with [`Trap::Interrupted`](crate::Trap::Interrupted), once. If none is running, the next to
    /// run does. A host function that is waiting for something has to be woken separately.
    pub fn interrupt(&self) {
        self.0.stop();
    }

    /// Runs `hook` once, on the guest's thread, with its stack. The guest then goes on.
    pub fn at_next_yieldpoint(&self, hook: impl FnOnce(&Backtrace) + Send + 'static) {
        self.visit(|store| Backtrace::live(store).as_ref().map(hook).unwrap_or_default());
    }

    /// Checks the guest's stack maps against its heap, once, and gives `hook` what was found. If `collect` is set, the
    /// guest's next allocation then begins with a collection.
    ///
    /// A yieldpoint has no map of its own, so the innermost frame is left out. [`Config::gc_stress`](crate::Config::gc_stress)
    /// checks that one too.
    pub fn check_maps(&self, collect: bool, hook: impl FnOnce(MapCheck) + Send + 'static) {
        self.visit(move |store| hook(store.check_maps(collect)));
    }

    fn visit(&self, visitor: impl FnOnce(&mut stoker_runtime::Store) + Send + 'static) {
        lock(&self.1).push(Box::new(visitor));
        self.0.attend(Duration::ZERO);
    }

    /// Makes the guest do as [`Store::harvest`] does, and go on. Waits at most `patience` for that, and says whether it has.
    pub fn harvest(&self, patience: Duration) -> bool {
        self.0.attend(patience)
    }
}

//! The store, which owns instances and the embedder's data.

use std::fmt;

use stoker_counters::Harvester;
use stoker_policy::Ring;
use stoker_runtime::{Host, Requests};

use crate::context::Lent;
use crate::derived::Derived;
use crate::interrupt::Visitors;
use crate::profile::Readings;
use crate::{AsContext, Engine, Error, Profile, Result, activity, lock, profile, tiers};

/// Instances and all that they own, with a `T` for host functions to use. Only the objects in its heap are freed
/// before it is dropped.
///
/// One thread uses a store at a time. Threads that each have their own can share an engine and its modules.
pub struct Store<T: 'static> {
    /// This is dropped first: its harvesters hold the pages that the instances could leave to later ones.
    state: State<T>,
    core: stoker_runtime::Store,
}

/// All of a store that the runtime does not keep.
pub struct State<T> {
    pub(crate) common: Common,
    /// Absent only while [`Store::into_data`] drops the rest.
    data: Option<T>,
}

pub(crate) struct Common {
    pub id: StoreId,
    pub engine: Engine,
    pub harvesters: Vec<Harvester>,
    /// What had been counted when the profile was last reset.
    pub profile_start: Readings,
    pub visitors: Visitors,
    derived: Derived,
    samples: Ring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StoreId(pub(crate) u64);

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

impl<T> State<T> {
    pub(crate) fn data(&self) -> &T {
        self.data.as_ref().expect("a store has its data until it is dropped")
    }

    pub(crate) fn data_mut(&mut self) -> &mut T {
        self.data.as_mut().expect("a store has its data until it is dropped")
    }
}

impl Common {
    /// To be called before the host calls a function.
    #[inline]
    pub fn before_call(&mut self, store: &stoker_runtime::Store) {
        self.derived.catch_up(&self.engine.0, store);
        self.engine.0.adaptive.guest_is_starting();
    }

    pub fn harvest(&mut self, store: &stoker_runtime::Store) {
        self.derived.harvest(&self.engine.0, store);
    }

    pub fn check_profiling(&self) -> Result<()> {
        self.engine
            .0
            .config
            .profile
            .then_some(())
            .ok_or_else(|| Error::usage("the engine was not configured to profile"))
    }

    pub fn profile(&self, store: &stoker_runtime::Store) -> Result<Profile> {
        self.check_profiling().map(|()| profile::build(store, &self.engine.0.config, &self.profile_start))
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
            common.harvest(store);
            let visitors = std::mem::take(&mut *lock(&common.visitors));
            visitors.into_iter().for_each(|visit| visit(store, common));
        }
    }

    fn after_host_call(&mut self, store: &stoker_runtime::Store) {
        self.common.derived.catch_up(&self.common.engine.0, store);
    }
}

impl<T> Store<T> {
    /// An empty store. If the engine consumes fuel, it has none.
    pub fn new(engine: &Engine, data: T) -> Self {
        let config = &engine.0.config;
        let mut core = stoker_runtime::Store::new::<State<T>>(&engine.0.types, engine.0.store_options());
        core.set_max_memory(config.max_memory.unwrap_or(u64::MAX));
        if config.fuel {
            core.set_meter(0);
        }
        if engine.counters().is_on() {
            let counters = engine.counters().clone();
            core.observe(move |store, what| activity::count(&counters, store, what));
        }
        let common = Common {
            id: StoreId(core.id()),
            engine: engine.clone(),
            harvesters: Vec::new(),
            profile_start: Readings::default(),
            visitors: Visitors::default(),
            derived: Derived::default(),
            samples: Ring::default(),
        };
        engine.0.adaptive.add_store(core.interrupts());
        Self { core, state: State { common, data: Some(data) } }
    }

    /// Drops the store, and returns the embedder's data.
    pub fn into_data(mut self) -> T {
        self.state.data.take().expect("a store has its data until it is dropped")
    }
}

impl<T> AsContext for Store<T> {
    type Data = T;

    fn lend(&self) -> Lent<&stoker_runtime::Store, &State<T>> {
        Lent(&self.core, &self.state)
    }

    fn lend_mut(&mut self) -> Lent<&mut stoker_runtime::Store, &mut State<T>> {
        Lent(&mut self.core, &mut self.state)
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

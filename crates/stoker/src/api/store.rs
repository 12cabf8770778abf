//! The store, which owns instances and the embedder's data.

use std::sync::Arc;
use std::{fmt, mem};

use stoker_counters::Harvester;
use stoker_policy::{Expiry, Ring};
use stoker_runtime::{Activity, BoxError, Host, Requests, Resume};

use super::context::Lent;
use super::interrupt::Mailbox;
use super::threads::Membership;
use crate::instrument::{self, Instrumentation, MachineTraces, OpcodeCounts, Readings};
use crate::jit::{self, Jit, Scheduler};
use crate::{AsContext, Engine, Error, Module, Profile, Result, ThreadGroup, lock};

/// Instances and all that they own, with a `T` for host functions to use. Only the objects in its heap are freed
/// before it is dropped.
///
/// One thread uses a store at a time. Threads that each have their own can share an engine and its modules.
pub struct Store<T: 'static> {
    /// This is dropped first: its harvesters hold the pages that the instances could leave to later ones.
    state: State<T>,
    core: Box<stoker_runtime::Store>,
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
    /// The modules that have instances here, by their numbers in the store.
    pub modules: Vec<Module>,
    pub harvesters: Vec<Harvester>,
    #[cfg(feature = "component")]
    pub components: crate::component::Components,
    /// What had been counted when the profile was last reset. A group keeps its own.
    pub(super) profile_start: Readings,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) membership: Option<Membership>,
    /// A store that has this has a membership too.
    pub(super) threads: Option<ThreadGroup>,
    /// The engine's. Each call needs it, and the way there is four loads long.
    scheduler: Arc<Scheduler>,
    /// Present if the engine counts them.
    opcodes: Option<OpcodeCounts>,
    /// Made at the first sample, since it is most of the size of a store.
    samples: Option<Box<Ring>>,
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
    fn jit(&self, module: usize) -> &Jit {
        &self.modules[module].jit
    }

    /// To be called before the host calls a function, and before a guest goes on after a wait.
    #[inline]
    pub fn before_call(&mut self, store: &stoker_runtime::Store) {
        self.catch_up(store);
        self.scheduler.guest_is_starting();
    }

    /// Discards what ran before a reset of the counters that came while the host had control.
    #[inline]
    fn catch_up(&mut self, store: &stoker_runtime::Store) {
        if self.opcodes.as_ref().is_some_and(|opcodes| opcodes.is_stale(&self.engine.0.pipeline.measures)) {
            self.harvest(store);
        }
    }

    pub fn harvest(&mut self, store: &stoker_runtime::Store) {
        if let Some(opcodes) = &mut self.opcodes {
            opcodes.harvest(&self.engine.0.pipeline.measures, store, &instrumentations(&self.modules));
        }
        self.contribute(store);
    }

    /// Tells its groups that it has an instance of `module`.
    pub(super) fn meet(&self, module: &Module) {
        self.membership.iter().for_each(|membership| membership.meet(module));
        self.threads.iter().for_each(|threads| threads.meet(module));
    }

    /// Brings the profile of its group up to date with it.
    pub(super) fn contribute(&self, store: &stoker_runtime::Store) {
        if let Some(membership) = self.membership.as_ref().filter(|_| self.engine.0.pipeline.measures.profiles()) {
            membership.contribute(store, &self.modules);
        }
    }

    pub(super) fn check_profiling(&self) -> Result<()> {
        if self.engine.0.pipeline.measures.profiles() {
            Ok(())
        } else {
            Err(Error::usage("the engine was not configured to profile"))
        }
    }

    pub fn profile(&self, store: &stoker_runtime::Store) -> Result<Profile> {
        self.check_profiling()?;
        if let Some(membership) = &self.membership {
            return Ok(membership.profile(store, &self.modules, false));
        }
        Ok(self.own_profile(store, MachineTraces::of(store, false)))
    }

    fn own_profile(&self, store: &stoker_runtime::Store, traces: MachineTraces) -> Profile {
        let (measures, modules) = (&self.engine.0.pipeline.measures, instrumentations(&self.modules));
        instrument::build_profile(&modules, measures, &self.profile_start, Readings::of(store, &modules), &traces)
    }

    /// The profile, which is reset at the same instant.
    pub fn take_profile(&mut self, store: &stoker_runtime::Store) -> Result<Profile> {
        self.check_profiling()?;
        match &self.membership {
            Some(membership) => Ok(membership.profile(store, &self.modules, true)),
            None => {
                let profile = self.own_profile(store, MachineTraces::of(store, true));
                self.profile_start = Readings::of(store, &instrumentations(&self.modules));
                Ok(profile)
            }
        }
    }

    pub fn reset_profile(&mut self, store: &stoker_runtime::Store) -> Result<()> {
        self.check_profiling()?;
        MachineTraces::of(store, true);
        match &self.membership {
            Some(membership) => membership.reset_profile(store, &self.modules),
            None => self.profile_start = Readings::of(store, &instrumentations(&self.modules)),
        }
        Ok(())
    }
}

pub(super) fn instrumentations(modules: &[Module]) -> Vec<&Instrumentation> {
    modules.iter().map(|module| &*module.jit.instrumentation).collect()
}

impl<T: 'static> Host for State<T> {
    fn first_call(&mut self, module: usize, function: u32) -> Result<(), BoxError> {
        Ok(self.common.jit(module).compile_first(function).map_err(Error::from)?)
    }

    fn entry_expired(&mut self, module: usize, function: u32) {
        self.common.jit(module).expired(function, Expiry::Entry);
    }

    fn loop_expired(&mut self, module: usize, function: u32, offset: u32, frame: usize) -> Resume {
        self.common.jit(module).expired(function, Expiry::Loop { offset, frame })
    }

    fn osr_entered(&mut self, module: usize, function: u32, offset: u32) {
        self.common.jit(module).osr_entered(function, offset);
    }

    fn guard_missed(&mut self, module: usize, function: u32, offset: u32, target: Option<u32>) -> u32 {
        self.common.jit(module).guard_missed(function, offset, target)
    }

    fn frames_are_large(&mut self, module: usize, function: u32) {
        self.common.jit(module).shrink_frames(function);
    }

    fn observe(&mut self, module: usize, id: u32, value: u64) {
        self.common.jit(module).instrumentation.observe(id, value);
    }

    fn target_slot(&self, module: usize, offset: u32) -> Option<u32> {
        self.common.jit(module).instrumentation.target_slot(offset)
    }

    fn uncharged(&mut self, module: usize, position: u32) -> i64 {
        instrument::uncharged(self.common.modules[module].parsed(), position)
    }

    fn has_entered_part(&self, module: usize, position: u32) -> bool {
        self.common.jit(module).instrumentation.has_entered_part(position)
    }

    fn is_allocator(&self, module: usize, position: u32) -> bool {
        let function = self.common.modules[module].parsed().function_at(position);
        self.common.jit(module).instrumentation.allocators.spans(function)
    }

    fn attend(&mut self, store: &stoker_runtime::Store, requests: Requests) {
        let common = &mut self.common;
        if requests.sample {
            let samples = common.samples.get_or_insert_default();
            samples.miss(requests.missed_samples);
            jit::take_sample(store, |module| &common.modules[module].jit, samples);
        }
        if requests.attend {
            common.harvest(store);
            let visitors = mem::take(&mut *lock(&common.mailbox.visitors));
            visitors.into_iter().for_each(|visit| visit(store, common));
        }
    }

    fn after_host_call(&mut self, store: &stoker_runtime::Store) {
        self.common.catch_up(store);
    }

    fn after_wait(&mut self, store: &stoker_runtime::Store) {
        self.common.before_call(store);
    }

    fn report(&mut self, store: &stoker_runtime::Store, activity: Activity<'_>) {
        let counters = self.common.engine.counters();
        if counters.is_on() {
            instrument::count_activity(counters, store, activity);
        }
    }
}

impl<T> Store<T> {
    /// An empty store. If the engine consumes fuel, it has none.
    pub fn new(engine: &Engine, data: T) -> Self {
        let config = &engine.0.config;
        let mut core = stoker_runtime::Store::new::<State<T>>(&engine.0.runtime);
        core.set_max_memory(config.max_memory.unwrap_or(u64::MAX));
        core.set_max_sizes(config.max_memory_size.unwrap_or(u64::MAX), config.max_table_elements.unwrap_or(u64::MAX));
        if config.fuel {
            core.set_fuel(0);
        }
        let common = Common {
            id: StoreId(core.id()),
            engine: engine.clone(),
            modules: Vec::new(),
            harvesters: Vec::new(),
            #[cfg(feature = "component")]
            components: Default::default(),
            profile_start: Readings::default(),
            mailbox: Arc::default(),
            membership: None,
            threads: None,
            scheduler: engine.0.pipeline.scheduler.clone(),
            opcodes: engine.0.pipeline.measures.wanted.opcodes.then(OpcodeCounts::default),
            samples: None,
        };
        engine.0.pipeline.scheduler.add_store(core.interrupts());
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
        self.core.end_objects();
        if let Some(threads) = self.state.common.threads.take() {
            threads.forget(self.state.common.id);
        }
        if let Some(membership) = self.state.common.membership.take() {
            membership.leave(&self.core);
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for Store<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("data", self.data()).finish_non_exhaustive()
    }
}

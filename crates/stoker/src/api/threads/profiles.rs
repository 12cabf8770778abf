//! One profile of many stores.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use stoker_runtime::{Interrupts, SharedTraces};

use crate::api::context::Parts;
use crate::api::store::{Common, StoreId, instrumentations};
use crate::instrument::{Contribution, MachineTraces, Readings, Totals, build_profile};
use crate::{Engine, Module, Profile, Result, Store, lock};

/// How long a profile waits for the running stores to reach a yieldpoint. One that is in a host function may not.
const PATIENCE: Duration = Duration::from_millis(100);

/// Any number of stores with one profile, such as those of a service's requests. Clones are cheap, and any thread may use one.
///
/// The profile is their sum. It has all of a store that has been dropped or [harvested](Store::harvest). One that is running adds
/// its counts at its next yieldpoint; if that takes over 100 ms, they are left to a later profile. The stores share nothing else,
/// and one that has been dropped takes no room.
///
/// ```
/// use stoker::{Config, Engine, Instance, Module, ProfileGroup};
///
/// let engine = Engine::new(Config::new().profile(true));
/// let module = Module::new(&engine, "(func nop nop) (start 0)")?;
/// let group = ProfileGroup::new(&engine)?;
/// for _ in 0..10 {
///     Instance::new(&mut group.new_store(()), &module, &[])?;
/// }
/// assert_eq!(group.profile().instructions(), 20);
/// # Ok::<(), stoker::Error>(())
/// ```
#[derive(Clone)]
pub struct ProfileGroup(Arc<Sum>);

struct Sum {
    engine: Engine,
    traces: SharedTraces,
    stores: Mutex<HashMap<StoreId, Arc<Interrupts>>>,
    counts: Mutex<Counts>,
}

struct Counts {
    /// The modules that have had instances in any member, by their numbers in the group.
    modules: Vec<Module>,
    totals: Totals,
    /// What had been counted when the profile was last reset.
    profile_start: Readings,
}

/// One store's part in a group.
pub(crate) struct Membership {
    pub group: ProfileGroup,
    contribution: Mutex<Contribution>,
}

impl ProfileGroup {
    /// A group with no stores. It fails unless the engine was configured to profile.
    pub fn new(engine: &Engine) -> Result<Self> {
        let mut store = Store::new(engine, ());
        let (core, state) = store.parts_mut();
        state.common.check_profiling()?;
        Ok(Self::of(core, &mut state.common))
    }

    /// The group of a store, which is made if there is none.
    pub(super) fn of(core: &mut stoker_runtime::Store, common: &mut Common) -> Self {
        if let Some(membership) = &common.membership {
            return membership.group.clone();
        }
        let profile_start = mem::take(&mut common.profile_start);
        let group = Self(Arc::new(Sum {
            engine: common.engine.clone(),
            traces: core.share_traces(),
            stores: Mutex::default(),
            counts: Mutex::new(Counts { modules: Vec::new(), totals: Totals::default(), profile_start }),
        }));
        group.admit(core, common);
        // By coming first, its modules and contexts keep the numbers that they have in `profile_start`.
        common.contribute(core);
        group
    }

    fn admit(&self, core: &mut stoker_runtime::Store, common: &mut Common) {
        core.join_traces(&self.0.traces);
        common.membership = Some(Membership { group: self.clone(), contribution: Mutex::default() });
        lock(&self.0.stores).insert(common.id, core.interrupts().clone());
    }

    /// An empty store, whose [`profile`](Store::profile) is the group's.
    pub fn new_store<T>(&self, data: T) -> Store<T> {
        let mut store = Store::new(&self.0.engine, data);
        let (core, state) = store.parts_mut();
        self.admit(core, &mut state.common);
        store
    }

    /// What the stores have executed since the group was made, or its profile was last taken.
    pub fn profile(&self) -> Profile {
        self.gather(None);
        self.build(false)
    }

    /// The same, and the next begins where this one ends.
    pub fn take_profile(&self) -> Profile {
        self.gather(None);
        self.build(true)
    }

    /// Brings the sum up to date with the stores that are running, other than the one that asks.
    fn gather(&self, asker: Option<&Arc<Interrupts>>) {
        let is_asker = |store: &Arc<Interrupts>| asker.is_some_and(|asker| Arc::ptr_eq(asker, store));
        let stores = lock(&self.0.stores).values().filter(|it| it.is_in_call() && !is_asker(it)).cloned().collect();
        harvest(stores, PATIENCE);
    }

    fn build(&self, reset: bool) -> Profile {
        let mut counts = lock(&self.0.counts);
        let (modules, now) = (counts.modules.clone(), counts.totals.readings.clone());
        let start =
            if reset { mem::replace(&mut counts.profile_start, now.clone()) } else { counts.profile_start.clone() };
        drop(counts);
        let (measures, traces) = (&self.0.engine.0.pipeline.measures, MachineTraces::shared(&self.0.traces, reset));
        build_profile(&instrumentations(&modules), measures, &start, now, &traces)
    }
}

/// Makes some stores harvest. Waits at most `patience`, and says whether they all have.
pub(super) fn harvest(stores: Vec<Arc<Interrupts>>, patience: Duration) -> bool {
    let start = Instant::now();
    let asked: Vec<_> = stores.iter().map(|store| (store, store.ask_to_attend())).collect();
    asked.iter().all(|(store, before)| store.await_attendance(*before, patience.saturating_sub(start.elapsed())))
}

impl Counts {
    fn number(&mut self, module: &Module) -> usize {
        self.modules.iter().position(|known| Arc::ptr_eq(&known.jit, &module.jit)).unwrap_or_else(|| {
            self.modules.push(module.clone());
            self.modules.len() - 1
        })
    }
}

impl Membership {
    /// Notes that the store has an instance of `module`. Its samples are in the sum before the store has contributed.
    pub fn meet(&self, module: &Module) {
        if self.group.0.engine.0.pipeline.measures.profiles() {
            lock(&self.group.0.counts).number(module);
        }
    }

    /// Adds what the store has counted since it last did.
    pub fn contribute(&self, store: &stoker_runtime::Store, modules: &[Module]) {
        let now = Readings::of(store, &instrumentations(modules));
        let counts = &mut *lock(&self.group.0.counts);
        let numbers: Vec<usize> = modules.iter().map(|module| counts.number(module)).collect();
        counts.totals.add(&mut lock(&self.contribution), now, &numbers);
    }

    /// The group's profile. With `reset`, the next begins where this one ends.
    pub fn profile(&self, store: &stoker_runtime::Store, modules: &[Module], reset: bool) -> Profile {
        self.group.gather(Some(store.interrupts()));
        self.contribute(store, modules);
        self.group.build(reset)
    }

    pub fn reset_profile(&self, store: &stoker_runtime::Store, modules: &[Module]) {
        self.group.gather(Some(store.interrupts()));
        self.contribute(store, modules);
        let mut counts = lock(&self.group.0.counts);
        counts.profile_start = counts.totals.readings.clone();
    }

    /// To be called when the store has harvested for the last time.
    pub fn leave(self, store: &stoker_runtime::Store) {
        lock(&self.group.0.stores).remove(&StoreId(store.id()));
        store.interrupts().acknowledge();
    }
}

impl fmt::Debug for ProfileGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfileGroup").field("stores", &lock(&self.0.stores).len()).finish_non_exhaustive()
    }
}

//! The stores of one program's threads, as one run.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, mem};

use stoker_runtime::{Budget, Interrupts};

use crate::api::context::Parts;
use crate::api::store::{Common, StoreId, instrumentations};
use crate::instrument::{Contribution, MachineTraces, Readings, Totals, build_profile};
use crate::{Engine, Error, Module, Profile, Result, Store, lock};

/// How long a profile waits for the other threads to reach a yieldpoint. One that is in a host function may not.
const PROFILE_PATIENCE: Duration = Duration::from_millis(100);

/// The stores of one program's threads, from [`Store::thread_group`]. Clones are cheap, and any thread may use one.
///
/// They count as one run, through any of them:
///
/// - A [profile](Store::profile) is their sum, with each thread's stacks rooted where the host called it. It has all of a store
///   that has been dropped or [harvested](Store::harvest). One that is running adds its counts at its next yieldpoint; if that
///   takes over 100 ms, they are left to a later profile.
/// - They draw on one [fuel](Store::set_fuel) budget, and run out only if together they need more.
/// - [`max_memory`](crate::Config::max_memory) is for all of their memories together.
/// - An [interrupt](crate::InterruptHandle::interrupt) does as [`stop`](Self::stop) does.
#[derive(Clone)]
pub struct ThreadGroup(pub(crate) Arc<Group>);

pub(crate) struct Group {
    engine: Engine,
    budget: Budget,
    members: Mutex<Members>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Members {
    stores: HashMap<StoreId, Arc<Interrupts>>,
    is_stopped: bool,
    /// Whether one has had an instance of a module that lacks yieldpoints.
    is_unstoppable: bool,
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
    pub group: ThreadGroup,
    contribution: Mutex<Contribution>,
}

impl ThreadGroup {
    /// The group of a store, which is made if there is none.
    pub(crate) fn of(core: &mut stoker_runtime::Store, common: &mut Common) -> Self {
        if let Some(membership) = &common.membership {
            return membership.group.clone();
        }
        let profile_start = mem::take(&mut common.profile_start);
        let group = Self(Arc::new(Group {
            engine: common.engine.clone(),
            budget: core.share_budget(),
            members: Mutex::default(),
            counts: Mutex::new(Counts { modules: Vec::new(), totals: Totals::default(), profile_start }),
        }));
        group.admit(core, common);
        // By coming first, its modules and contexts keep the numbers that they have in `profile_start`.
        common.contribute(core);
        group
    }

    fn admit(&self, core: &stoker_runtime::Store, common: &mut Common) {
        common.mailbox.group.get_or_init(|| Arc::downgrade(&self.0));
        common.membership = Some(Membership { group: self.clone(), contribution: Mutex::default() });
        common.modules.iter().for_each(|module| self.meet(module));
        let mut members = lock(&self.0.members);
        if members.is_stopped {
            core.interrupts().set_halted(true);
        }
        members.stores.insert(common.id, core.interrupts().clone());
    }

    /// Notes that a member has an instance of `module`.
    pub(crate) fn meet(&self, module: &Module) {
        lock(&self.0.members).is_unstoppable |= !module.is_interruptible();
    }

    /// An empty store for one more thread. It fails if the engine is [deterministic](crate::Config::deterministic), or if
    /// there is no room for the thread's stack.
    pub fn new_store<T>(&self, data: T) -> Result<Store<T>> {
        if self.0.engine.0.config.deterministic {
            return Err(Error::usage(
                "a deterministic run cannot start a thread, since threads race differently each time",
            ));
        }
        let mut store = Store::new(&self.0.engine, data);
        let (core, state) = store.parts_mut();
        core.reserve_stack()?;
        core.join(&self.0.budget);
        self.admit(core, &mut state.common);
        Ok(store)
    }

    /// Makes every member's guest trap with [`Trap::Interrupted`](crate::Trap::Interrupted) at each yieldpoint and each wait,
    /// until [`resume`](Self::resume). That includes stores that are made later.
    pub fn stop(&self) {
        self.0.set_stopped(true);
    }

    /// Whether [`stop`](Self::stop) reaches every loop: each module that a member has instantiated is
    /// [interruptible](Module::is_interruptible).
    pub fn can_stop(&self) -> bool {
        !lock(&self.0.members).is_unstoppable
    }

    /// Lets guests run again.
    pub fn resume(&self) {
        self.0.set_stopped(false);
    }
}

impl Group {
    pub fn set_stopped(&self, is_stopped: bool) {
        let mut members = lock(&self.members);
        members.is_stopped = is_stopped;
        members.stores.values().for_each(|store| store.set_halted(is_stopped));
    }

    /// Makes each member that `is_asked` harvest. Waits at most `patience`, and says whether they all have.
    pub fn harvest(&self, is_asked: impl Fn(&Arc<Interrupts>) -> bool, patience: Duration) -> bool {
        let start = Instant::now();
        let members = lock(&self.members);
        let asked = members.stores.values().filter(|store| is_asked(store));
        let asked: Vec<_> = asked.map(|store| (store.clone(), store.ask_to_attend())).collect();
        drop(members);
        asked.iter().all(|(store, before)| store.await_attendance(*before, patience.saturating_sub(start.elapsed())))
    }
}

impl Membership {
    /// Adds what the store has counted since it last did.
    pub fn contribute(&self, store: &stoker_runtime::Store, modules: &[Module]) {
        let now = Readings::of(store, &instrumentations(modules));
        let counts = &mut *lock(&self.group.0.counts);
        let number = |module: &Module| {
            counts.modules.iter().position(|known| Arc::ptr_eq(&known.jit, &module.jit)).unwrap_or_else(|| {
                counts.modules.push(module.clone());
                counts.modules.len() - 1
            })
        };
        let numbers: Vec<usize> = modules.iter().map(number).collect();
        counts.totals.add(&mut lock(&self.contribution), now, &numbers);
    }

    /// Brings the sum up to date with this store, and with the others that are running.
    fn gather(&self, store: &stoker_runtime::Store, modules: &[Module]) {
        let is_running_elsewhere =
            |other: &Arc<Interrupts>| other.is_in_call() && !Arc::ptr_eq(other, store.interrupts());
        self.group.0.harvest(is_running_elsewhere, PROFILE_PATIENCE);
        self.contribute(store, modules);
    }

    /// The group's profile. With `reset`, the next begins where this one ends.
    pub fn profile(&self, store: &stoker_runtime::Store, modules: &[Module], reset: bool) -> Profile {
        self.gather(store, modules);
        let mut counts = lock(&self.group.0.counts);
        let (modules, now) = (counts.modules.clone(), counts.totals.readings.clone());
        let start =
            if reset { mem::replace(&mut counts.profile_start, now.clone()) } else { counts.profile_start.clone() };
        drop(counts);
        build_profile(
            &instrumentations(&modules),
            &self.group.0.engine.0.pipeline.measures,
            &start,
            now,
            &MachineTraces::of(store, reset),
        )
    }

    pub fn reset_profile(&self, store: &stoker_runtime::Store, modules: &[Module]) {
        self.gather(store, modules);
        let mut counts = lock(&self.group.0.counts);
        counts.profile_start = counts.totals.readings.clone();
    }

    /// To be called when the store has harvested for the last time.
    pub fn leave(self, store: &stoker_runtime::Store) {
        lock(&self.group.0.members).stores.remove(&StoreId(store.id()));
        store.interrupts().acknowledge();
    }
}

impl fmt::Debug for ThreadGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadGroup").field("stores", &lock(&self.0.members).stores.len()).finish_non_exhaustive()
    }
}

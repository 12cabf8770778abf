//! The stores of one program's threads, as one run.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoker_runtime::{Budget, Interrupts};

use super::profiles::{self, ProfileGroup};
use crate::api::context::Parts;
use crate::api::store::{Common, StoreId};
use crate::{Engine, Error, Module, Result, Store, lock};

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
    profiles: ProfileGroup,
}

#[derive(Default)]
struct Members {
    stores: HashMap<StoreId, Arc<Interrupts>>,
    is_stopped: bool,
    /// Whether one has had an instance of a module that lacks yieldpoints.
    is_unstoppable: bool,
}

impl ThreadGroup {
    /// The group of a store, which is made if there is none.
    pub(crate) fn of(core: &mut stoker_runtime::Store, common: &mut Common) -> Self {
        if let Some(group) = &common.threads {
            return group.clone();
        }
        let group = Self(Arc::new(Group {
            engine: common.engine.clone(),
            budget: core.share_budget(),
            members: Mutex::default(),
            profiles: ProfileGroup::of(core, common),
        }));
        group.admit(core, common);
        group
    }

    fn admit(&self, core: &stoker_runtime::Store, common: &mut Common) {
        common.mailbox.group.get_or_init(|| Arc::downgrade(&self.0));
        common.threads = Some(self.clone());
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

    /// Notes that a member is being dropped.
    pub(crate) fn forget(&self, store: StoreId) {
        lock(&self.0.members).stores.remove(&store);
    }

    /// An empty store for one more thread. It fails if the engine is [deterministic](crate::Config::deterministic), or if
    /// there is no room for the thread's stack.
    pub fn new_store<T>(&self, data: T) -> Result<Store<T>> {
        if self.0.engine.0.config.deterministic {
            return Err(Error::usage(
                "a deterministic run cannot start a thread, since threads race differently each time",
            ));
        }
        let mut store = self.0.profiles.new_store(data);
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
        let asked = lock(&self.members).stores.values().filter(|store| is_asked(store)).cloned().collect();
        profiles::harvest(asked, patience)
    }
}

impl fmt::Debug for ThreadGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ThreadGroup").field("stores", &lock(&self.0.members).stores.len()).finish_non_exhaustive()
    }
}

//! Acting on a running guest from another thread.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoker_policy::MapCheck;
use stoker_runtime::{Interrupts, Store};

use crate::profile::Readings;
use crate::store::Common;
use crate::{Backtrace, Profile, Result, lock};

type Visitor = Box<dyn FnOnce(&mut Store, &mut Common) + Send>;

/// The asynchronous hooks that wait for a yieldpoint.
pub(crate) type Visitors = Arc<Mutex<Vec<Visitor>>>;

/// Acts on a store's guest at its next yieldpoint: the entry of a function that makes calls, or a back edge. If no guest is
/// running, the request waits for the next that does.
#[derive(Clone)]
pub struct InterruptHandle(Arc<Interrupts>, Visitors);

impl InterruptHandle {
    pub(crate) fn new(store: &Store, common: &Common) -> Self {
        Self(store.interrupts().clone(), common.visitors.clone())
    }

    /// Makes the guest trap with [`Trap::Interrupted`](crate::Trap::Interrupted), once. A host function that is waiting for
    /// something has to be woken separately.
    pub fn interrupt(&self) {
        self.0.stop();
    }

    /// Runs `hook` once, on the guest's thread, with its stack. The guest then goes on.
    pub fn at_next_yieldpoint(&self, hook: impl FnOnce(&Backtrace) + Send + 'static) {
        self.visit(|store, _| Backtrace::live(store).as_ref().map(hook).unwrap_or_default());
    }

    /// The same, with the store's [`profile`](crate::Store::profile).
    pub fn read_profile(&self, hook: impl FnOnce(Result<Profile>) + Send + 'static) {
        self.visit(|store, common| hook(common.profile(store)));
    }

    /// The same, and [resets](crate::Store::reset_profile) the profile at that instant. So each instruction is in just one
    /// of a series of these.
    pub fn take_profile(&self, hook: impl FnOnce(Result<Profile>) + Send + 'static) {
        self.visit(|store, common| hook(common.profile(store).inspect(|_| common.profile_start = Readings::of(store))));
    }

    /// Checks the guest's stack maps against its heap, once, and gives `hook` what was found. If `collect` is set, the
    /// guest's next allocation then begins with a collection.
    ///
    /// A yieldpoint has no map of its own, so the innermost frame is left out. [`Config::gc_stress`](crate::Config::gc_stress)
    /// checks that one too.
    pub fn check_maps(&self, collect: bool, hook: impl FnOnce(MapCheck) + Send + 'static) {
        self.visit(move |store, _| hook(store.check_maps(collect)));
    }

    /// Makes the guest do as [`Store::harvest`](crate::Store::harvest) does, and go on. Waits at most `patience` for that,
    /// and says whether it has.
    pub fn harvest(&self, patience: Duration) -> bool {
        self.0.attend(patience)
    }

    fn visit(&self, visitor: impl FnOnce(&mut Store, &mut Common) + Send + 'static) {
        lock(&self.1).push(Box::new(visitor));
        self.0.attend(Duration::ZERO);
    }
}

impl fmt::Debug for InterruptHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("InterruptHandle").finish_non_exhaustive()
    }
}

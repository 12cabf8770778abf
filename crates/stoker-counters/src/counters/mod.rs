//! One engine's counters. Its methods are grouped by caller: the compiler's in `compile`, the runtime's in `count`,
//! and those of whoever reads the totals in `harvest`.

mod compile;
mod count;
mod harvest;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use self::harvest::Harvester;
use crate::report::Reportable;
use crate::selection::options::Options;
use crate::selection::{Candidate, Selection};
use crate::sites::family::Family;
use crate::sites::fidelity::Fidelity;
use crate::totals::registry::{Kind, Registry};
use crate::totals::slots::Feed;

/// The counters of one engine. Clones are handles to the same counters, for any thread.
///
/// Whether a name is selected is decided before any lock is taken, so counters that are off never contend.
#[derive(Clone)]
pub struct Counters(Arc<Shared>);

struct Shared {
    selection: Selection,
    granularity: u32,
    site_limit: Option<u64>,
    state: Mutex<State>,
}

/// One lock covers the totals and what each feed has seen, so a hit moves from one to the other in a single step, and a
/// reset falls wholly before or after a harvest.
#[derive(Default)]
struct State {
    /// By [`Kind`].
    registries: [Registry; 2],
    feeds: BTreeMap<u64, Feed>,
    next_feed: u64,
    tables: Vec<Arc<dyn Reportable>>,
    gate_closed: bool,
    sites_inserted: u64,
    resets: u64,
    /// `None` once the warm-up has ended.
    warmup: Option<Duration>,
}

impl State {
    fn registry(&mut self, kind: Kind) -> &mut Registry {
        &mut self.registries[kind as usize]
    }
}

impl Counters {
    /// With nothing selected, this costs one small allocation.
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared {
            granularity: options.buckets,
            site_limit: options.site_limit,
            state: Mutex::new(State { warmup: options.warmup, ..State::default() }),
            selection: Selection::new(options),
        }))
    }

    /// Whether any counter could be on. If not, a VM can skip describing its sites.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.0.selection.has_pattern(Kind::Static) || self.0.selection.has_pattern(Kind::Dynamic)
    }

    /// Whether a counter of this fidelity whose name starts with `prefix` could be on. It may err towards `true`, never
    /// towards `false`, and takes no lock.
    #[inline]
    pub fn may_select(&self, kind: Kind, prefix: &str, fidelity: Fidelity) -> bool {
        self.0.selection.may_select(kind, prefix, fidelity)
    }

    /// Whether any member of a family could be on, in either registry.
    #[inline]
    pub fn wants(&self, family: &Family) -> bool {
        Kind::BOTH.into_iter().any(|kind| self.may_select(kind, family.prefix(), family.fidelity()))
    }

    /// Whether a function is to get no counters. Sites check this themselves; ask in order to skip a whole function.
    pub fn excludes(&self, function: &str) -> bool {
        self.0.selection.excludes(function)
    }

    /// One line for each pattern that has matched no counter so far. Print them at exit: they are likely misspelt.
    pub fn warnings(&self) -> Vec<String> {
        self.0.selection.warnings()
    }

    /// A panic in the VM's slot reader poisons the lock between two whole updates, so the state is still sound.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts hits at once, with no slot between.
    fn add_hits(&self, state: &mut State, candidate: &Candidate<'_>, hits: u64) {
        let registry = state.registry(candidate.kind);
        let mut terms = Vec::new();
        self.0.selection.expand(registry, candidate, &mut terms);
        for term in terms {
            term.add(registry, 1, hits, self.0.granularity);
        }
    }
}

/// Counters with nothing selected.
impl Default for Counters {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("on", &self.is_on()).finish_non_exhaustive()
    }
}

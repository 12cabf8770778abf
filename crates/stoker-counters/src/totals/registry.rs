//! A tree of counters, keyed by name.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::sites::fidelity::Fidelity;
use crate::syntax::name::{self, Link, SortKey};
use crate::syntax::pattern::Pattern;
use crate::totals::histogram::Bucket;

/// Which of the two registries a counter is in. One name may be in both, as two counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Counts at compile time: how often the compiler did something.
    Static,
    /// Counts as the program runs.
    Dynamic,
}

impl Kind {
    /// In the order of a report, and of the arrays that `kind as usize` indexes.
    pub(crate) const BOTH: [Self; 2] = [Self::Static, Self::Dynamic];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Static => "static",
            Self::Dynamic => "dynamic",
        }
    }
}

/// A counter's place in its registry. Counters are never removed, so it stays valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CounterId(usize);

pub(crate) struct Counter {
    /// Where its name is in [`Registry::names`].
    pub name: Range<usize>,
    /// How many ancestors it has.
    pub depth: u8,
    /// The depth of the last ancestor that its count rolls up into, or its own depth if there is none.
    reach: u8,
    /// The lowest that it was asked for with. `None` if it exists only as a parent or a breakdown.
    pub fidelity: Option<Fidelity>,
    /// What was added under this very name. Children are summed in when a total is read, which makes an addition cost
    /// the same at any depth, and keeps a parent equal to the sum of its parts through the rounding of a decay.
    pub own: i128,
    /// Hits by delta. Buckets are not counters, so nothing can roll them up.
    pub buckets: BTreeMap<Bucket, i128>,
}

impl Counter {
    pub fn rolls_up(&self) -> bool {
        self.reach < self.depth
    }
}

/// All names given to a registry are well-formed and printable.
#[derive(Default)]
pub(crate) struct Registry {
    counters: Vec<Counter>,
    /// All names end to end. Reports share this, and it is copied only if a counter is created while one is alive.
    names: Arc<String>,
    /// Ordered rather than hashed: each counter pays for its place once, when it is created, and every report is then a
    /// linear walk with nothing to sort. Nor can a guest choose names that collide.
    index: BTreeMap<SortKey, CounterId>,
}

impl Registry {
    /// Finds a counter, or creates it along with any missing ancestors.
    ///
    /// `piece` is the offset of a breakdown's piece in the name. The part that holds it never rolls up, whichever
    /// separator precedes it: the ancestors above have the same hits already, from the counter being broken down.
    pub fn intern(&mut self, name: &str, piece: Option<usize>) -> CounterId {
        let key = SortKey::of(name);
        if let Some(&id) = self.index.get(&key) {
            return id;
        }
        let (depth, reach) = name::parent(name).map_or((0, 0), |(parent, link)| {
            let holds_piece = piece.is_some_and(|at| (parent.len()..name.len()).contains(&at));
            let parent = self.intern(parent, piece);
            let Counter { depth, reach, .. } = self.counters[parent.0];
            (depth + 1, if link == Link::RollUp && !holds_piece { reach } else { depth + 1 })
        });
        let id = CounterId(self.counters.len());
        let start = self.names.len();
        Arc::make_mut(&mut self.names).push_str(name);
        self.counters.push(Counter {
            name: start..self.names.len(),
            depth,
            reach,
            fidelity: None,
            own: 0,
            buckets: BTreeMap::new(),
        });
        self.index.insert(key, id);
        id
    }

    /// Interns a counter that is asked for by name. Returns it with its fidelity, the lowest of any request so far.
    pub fn request(&mut self, name: &str, fidelity: Fidelity) -> (CounterId, Fidelity) {
        let id = self.intern(name, None);
        let lowest = self.counters[id.0].fidelity.get_or_insert(fidelity);
        *lowest = fidelity.min(*lowest);
        (id, *lowest)
    }

    pub fn names(&self) -> &Arc<String> {
        &self.names
    }

    pub fn find(&self, name: &str) -> Option<&Counter> {
        self.index.get(&SortKey::of(name)).map(|id| &self.counters[id.0])
    }

    /// `None` only for an id from another engine's registry.
    pub fn get_mut(&mut self, id: CounterId) -> Option<&mut Counter> {
        self.counters.get_mut(id.0)
    }

    /// Every counter, each one directly before its descendants, and siblings in the order of a report.
    pub fn walk(&self) -> impl ExactSizeIterator<Item = &Counter> {
        self.index.values().map(|id| &self.counters[id.0])
    }

    /// A counter's own count, plus all that rolls up into it.
    pub fn total(&self, name: &str) -> Option<i128> {
        let mut onwards = self.index.range(SortKey::of(name)..).map(|(_, id)| &self.counters[id.0]);
        let root = onwards.next().filter(|root| self.names[root.name.clone()] == *name)?;
        let descendants = onwards.take_while(|counter| counter.depth > root.depth);
        let parts = descendants.filter(|counter| counter.reach <= root.depth);
        Some(parts.fold(root.own, |sum, counter| sum.saturating_add(counter.own)))
    }

    pub fn reset(&mut self) {
        for counter in &mut self.counters {
            counter.own = 0;
            counter.buckets.clear();
        }
    }

    /// Divides the counters that match, and all their descendants so that shares keep their meaning.
    pub fn decay(&mut self, pattern: &Pattern, rate: f64) {
        // Exact below 2^53, and beyond that precise enough for any decision.
        let divide = |count: &mut i128| *count = (*count as f64 / rate) as i128;
        let mut matched_depth = None;
        for id in self.index.values() {
            let counter = &mut self.counters[id.0];
            if matched_depth.is_none_or(|depth| counter.depth <= depth) {
                matched_depth =
                    pattern.matches_ignoring_case(&self.names[counter.name.clone()]).then_some(counter.depth);
            }
            if matched_depth.is_some() {
                divide(&mut counter.own);
                counter.buckets.values_mut().for_each(divide);
                counter.buckets.retain(|_, hits| *hits != 0);
            }
        }
    }
}

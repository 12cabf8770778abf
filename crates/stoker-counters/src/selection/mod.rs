//! What the user chose, and applying it to a request: whether its counter is on, and what else each hit feeds.

pub(crate) mod breakdown;
pub(crate) mod options;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::selection::breakdown::By;
use crate::selection::options::Options;
use crate::sites::fidelity::Fidelity;
use crate::sites::site::Location;
use crate::syntax::escape::printable;
use crate::syntax::name;
use crate::syntax::pattern::Pattern;
use crate::totals::aggregation::Term;
use crate::totals::registry::{Kind, Registry};

/// A pattern that remembers whether it ever had an effect.
struct Watched {
    pattern: Pattern,
    used: AtomicBool,
}

impl Watched {
    fn new(pattern: Pattern) -> Self {
        Self { pattern, used: AtomicBool::new(false) }
    }

    fn note(&self, used: bool) -> bool {
        if used {
            self.used.store(true, Relaxed);
        }
        used
    }

    fn matches_counter(&self, name: &str) -> bool {
        self.note(self.pattern.matches_ignoring_case(name))
    }

    fn warning(&self, role: &str, missing: &str) -> Option<String> {
        let pattern = self.pattern.to_string();
        (!self.used.load(Relaxed)).then(|| format!("the {role} pattern `{}` matched no {missing}", printable(&pattern)))
    }
}

/// A well-formed, printable name that the pattern of its registry matches. Only its fidelity can still turn it off.
pub(crate) struct Candidate<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub fidelity: Fidelity,
    pub weight: i64,
    pub location: Option<&'a Location<'a>>,
}

pub(crate) struct Selection {
    /// By [`Kind`].
    counters: [Option<Watched>; 2],
    min_fidelity: Option<Fidelity>,
    histograms: Option<Watched>,
    breakdowns: Vec<(By, Watched)>,
    uninstrumented: Option<Watched>,
}

impl Selection {
    pub fn new(options: Options) -> Self {
        Self {
            counters: [options.static_counters, options.counters].map(|pattern| pattern.map(Watched::new)),
            min_fidelity: options.min_fidelity,
            histograms: options.histograms.map(Watched::new),
            breakdowns: options.breakdowns.into_iter().map(|it| (it.by, Watched::new(it.pattern))).collect(),
            uninstrumented: options.uninstrumented.map(Watched::new),
        }
    }

    #[inline]
    pub fn has_pattern(&self, kind: Kind) -> bool {
        self.counters[kind as usize].is_some()
    }

    pub fn matches(&self, kind: Kind, name: &str) -> bool {
        self.counters[kind as usize].as_ref().is_some_and(|watched| watched.pattern.matches_ignoring_case(name))
    }

    #[inline]
    pub fn may_select(&self, kind: Kind, prefix: &str, fidelity: Fidelity) -> bool {
        let watched = self.counters[kind as usize].as_ref();
        watched.is_some_and(|watched| self.admits(fidelity) && watched.pattern.may_match_under(prefix))
    }

    fn admits(&self, fidelity: Fidelity) -> bool {
        self.min_fidelity.is_none_or(|minimum| fidelity >= minimum)
    }

    pub fn excludes(&self, function: &str) -> bool {
        self.uninstrumented.as_ref().is_some_and(|watched| watched.note(watched.pattern.matches(function)))
    }

    /// Creates the candidate's counter and, if it is on, appends everything that one hit of it adds to.
    pub fn expand(&self, registry: &mut Registry, candidate: &Candidate<'_>, terms: &mut Vec<Term>) {
        let &Candidate { kind, name, fidelity, weight, location } = candidate;
        let (counter, fidelity) = registry.request(name, fidelity);
        if !self.counters[kind as usize].as_ref().is_some_and(|watched| watched.note(self.admits(fidelity))) {
            return;
        }
        let bucketed = self.histograms.as_ref().is_some_and(|watched| watched.matches_counter(name));
        terms.push(Term { counter, weight, bucketed });

        let Some(location) = location else { return };
        for by in By::ALL {
            // However many patterns ask for this kind of breakdown, it is added once, from the longest name that any
            // of them matches. That name's chain contains the chains of the others.
            let patterns = self.breakdowns.iter().filter(|(wanted, _)| *wanted == by);
            let matched =
                patterns.filter_map(|(_, it)| name::roll_up_chain(name).find(|name| it.matches_counter(name)));
            let Some(nearest) = matched.max_by_key(|name| name.len()) else { continue };
            for (name, piece) in by.counters(nearest, location) {
                terms.push(Term { counter: registry.intern(&name, Some(piece)), weight, bucketed: false });
            }
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        let admitted =
            self.min_fidelity.map_or("counter".into(), |level| format!("counter of fidelity {level} or better"));
        let [statics, dynamics] = &self.counters;
        let mut warnings = Vec::new();
        warnings.extend(statics.iter().filter_map(|it| it.warning("static counter", &admitted)));
        warnings.extend(dynamics.iter().filter_map(|it| it.warning("counter", &admitted)));
        warnings.extend(self.histograms.iter().filter_map(|it| it.warning("histogram", "counter that is on")));
        warnings.extend(self.breakdowns.iter().filter_map(|(_, it)| it.warning("breakdown", "counter that is on")));
        warnings.extend(
            self.uninstrumented.iter().filter_map(|it| it.warning("uninstrumented", "function that would be counted")),
        );
        warnings
    }
}

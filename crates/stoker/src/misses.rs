//! Guards that keep missing.
//!
//! An instance counts the misses of all its guards together, and reports one in so many. When those of one function add up
//! to the policy's `miss-count`, it is compiled once more with what they showed, and that code counts nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use stoker_optimizer::Misses;

use crate::lock;
use crate::module::ModuleInner;

/// A function of the usual size is judged by about this many reports.
const REPORTS: u32 = 48;
/// The latest are kept.
const MAX_SAMPLES: usize = 64;

/// By function.
#[derive(Default)]
pub(crate) struct MissedGuards(Mutex<HashMap<u32, Watch>>);

#[derive(Default)]
struct Watch {
    /// The offset of each call that was reported, and its target if that was of the same instance.
    samples: VecDeque<(u32, Option<u32>)>,
    misses: u32,
    is_complete: bool,
}

impl ModuleInner {
    /// Takes a report from a function's optimised code, and returns how many misses may pass before the next.
    pub fn note_miss(&self, function: u32, offset: u32, target: Option<u32>) -> u32 {
        let options = &self.engine.0.adaptive.options;
        // An odd period does not fall in step with targets that take turns.
        let period = (options.typical_miss_count() / REPORTS) | 1;
        let mut watches = lock(&self.missed_guards.0);
        let watch = watches.entry(function).or_default();
        if !watch.is_complete {
            watch.samples.push_front((offset, target));
            watch.samples.truncate(MAX_SAMPLES);
            watch.misses = watch.misses.saturating_add(period);
            watch.is_complete = watch.misses >= options.miss_count(self.parsed().body(function).len() as u32);
            if watch.is_complete {
                drop(watches);
                self.reoptimize(function);
            }
        }
        period - 1
    }

    /// Whether the guards in a function's optimised code have kept missing.
    pub fn has_missed(&self, function: u32) -> bool {
        lock(&self.missed_guards.0).get(&function).is_some_and(|watch| watch.is_complete)
    }

    /// What they showed of one call, which may be in a function that was inlined.
    pub fn misses_at(&self, function: u32, offset: u32) -> Option<Misses> {
        let watches = lock(&self.missed_guards.0);
        let samples = &watches.get(&function).filter(|watch| watch.is_complete)?.samples;
        let targets = || samples.iter().filter(|sample| sample.0 == offset).map(|sample| sample.1);
        let total = targets().count();
        let is_usual = |&target: &u32| 2 * targets().filter(|&other| other == Some(target)).count() > total;
        (total > 0).then(|| Misses { usual_target: targets().flatten().find(is_usual) })
    }
}

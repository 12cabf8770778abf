//! Guards that keep missing.
//!
//! An instance counts the misses of all its guards together, and reports one in so many. When those of one function add up
//! to the policy's `miss-count`, it is compiled once more with what they showed, and that code counts nothing.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use stoker_optimizer::Misses;
use stoker_policy::Options;

use crate::lock;

/// A function of the usual size is judged by about this many reports.
const REPORTS: u32 = 48;
/// The latest are kept.
const MAX_SAMPLES: usize = 64;

/// By function.
#[derive(Default)]
pub(super) struct MissedGuards(Mutex<HashMap<u32, Watch>>);

#[derive(Default)]
struct Watch {
    /// The offset of each call that was reported, and its target if that was of the same instance.
    samples: VecDeque<(u32, Option<u32>)>,
    misses: u32,
    is_complete: bool,
}

/// How many misses a report stands for. An odd number does not fall in step with targets that take turns.
pub(super) fn period(options: &Options) -> u32 {
    (options.typical_miss_count() / REPORTS) | 1
}

impl MissedGuards {
    /// Takes a report of so many misses, and says whether it has brought the function to its limit.
    pub fn record(&self, function: u32, offset: u32, target: Option<u32>, misses: u32, limit: u32) -> bool {
        let mut watches = lock(&self.0);
        let watch = watches.entry(function).or_default();
        if watch.is_complete {
            return false;
        }
        watch.samples.push_front((offset, target));
        watch.samples.truncate(MAX_SAMPLES);
        watch.misses = watch.misses.saturating_add(misses);
        watch.is_complete = watch.misses >= limit;
        watch.is_complete
    }

    /// Whether the guards in a function's optimised code have kept missing.
    pub fn keep_missing(&self, function: u32) -> bool {
        lock(&self.0).get(&function).is_some_and(|watch| watch.is_complete)
    }

    /// What they showed of one call, which may be in a function that was inlined.
    pub fn at(&self, function: u32, offset: u32) -> Option<Misses> {
        let watches = lock(&self.0);
        let samples = &watches.get(&function).filter(|watch| watch.is_complete)?.samples;
        let targets = || samples.iter().filter(|sample| sample.0 == offset).map(|sample| sample.1);
        let total = targets().count();
        let is_usual = |&target: &u32| 2 * targets().filter(|&other| other == Some(target)).count() > total;
        (total > 0).then(|| Misses { usual_target: targets().flatten().find(is_usual) })
    }
}

//! Optimised code that keeps making calls which its profile never saw. Most often it is from the cache, and for other input.
//!
//! Such a call only adds one to a number in its instance, and leaves its function's index beside that. The sampler gives all
//! that a tick has added to the last function, which is right on average. Once they have cost as much as compiling would,
//! the function is profiled and optimised again.

use std::sync::Mutex;
use std::time::Duration;

use foldhash::HashMap;
use stoker_policy::Method;

use super::Jit;
use crate::lock;

/// Each wastes a few nanoseconds, so fewer than one in this long cost too little to matter, however long the run.
const RARE: Duration = Duration::from_nanos(100);

/// By function.
#[derive(Default)]
pub(super) struct ColdCalls(Mutex<HashMap<u32, Tally>>);

#[derive(Clone, Copy, Default)]
struct Tally {
    calls: u64,
    /// How often they have had the function profiled again. Each time takes twice as many.
    relearned: u32,
}

/// Whether so many cold calls in so long are worth a look.
pub(super) fn are_frequent(calls: u32, time: Duration) -> bool {
    RARE * calls > time
}

impl Jit {
    /// Takes some cold calls that a function's optimised code has made.
    pub(super) fn made_cold_calls(&self, function: u32, calls: u32) {
        // The guest's thread may have been between its two writes.
        if !self.module.parsed().defined_functions().contains(&function) {
            return;
        }
        let (scheduler, method) = (&self.pipeline.scheduler, &self.function(function));
        let tally = {
            let mut tallies = lock(&self.cold_calls.0);
            let tally = tallies.entry(function).or_default();
            tally.calls += u64::from(calls);
            *tally
        };
        let limit = u64::from(scheduler.options.miss_count(method.size())) << tally.relearned.min(30);
        if tally.calls < limit || !scheduler.consult(|policy, now| policy.relearn(method, now)) {
            return;
        }
        lock(&self.cold_calls.0).insert(function, Tally { calls: 0, relearned: tally.relearned + 1 });
        if self.start_profile(function).unwrap_or(false) {
            self.cache.as_ref().inspect(|cache| cache.mark_misjudged(function));
            self.module.code().resume_profiling(function);
        }
    }

    /// Whether this run has found a function's optimised code wanting, so that the cache's is of no use.
    pub(super) fn was_misjudged(&self, function: u32) -> bool {
        self.missed_guards.keep_missing(function)
            || lock(&self.cold_calls.0).get(&function).is_some_and(|it| it.relearned > 0)
    }
}

//! Giving functions their code: the tiers, the threads that compile, and the optimiser's advisor.
//!
//! An engine has one [`Pipeline`], and each of its modules is served by a [`Jit`].

mod advisor;
mod cold_calls;
mod compile;
mod listing;
mod method_profile;
mod misses;
mod pipeline;
mod precompile;
mod sample;
mod scheduler;
#[cfg(test)]
mod tests;
mod tiers;
mod warm;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use stoker_cache::Kind;

use self::cold_calls::ColdCalls;
use self::method_profile::MethodProfiles;
use self::misses::MissedGuards;
pub(crate) use self::pipeline::{Pipeline, PipelineOptions};
pub use self::precompile::Precompiled;
pub(crate) use self::precompile::precompile;
pub(crate) use self::sample::take_sample;
pub(crate) use self::scheduler::{Announcement, Scheduler};
use self::warm::WarmStart;
use crate::cache::Records;
use crate::instrument::Instrumentation;
use crate::module::ModuleInner;

/// Each takes some tens of microseconds, and the program's user is waiting.
const MAX_PROFILES_AT_EXIT: usize = 32;

/// Compiles one module's functions, as its code and the policy ask. `tiers.rs` has what it decides, and `compile.rs` how it
/// runs the compilers.
pub(crate) struct Jit {
    pub module: Arc<ModuleInner>,
    pub pipeline: Arc<Pipeline>,
    pub instrumentation: Arc<Instrumentation>,
    /// Absent if the engine has no cache.
    pub cache: Option<Records>,
    method_profiles: MethodProfiles,
    missed_guards: MissedGuards,
    cold_calls: ColdCalls,
    warm: WarmStart,
    /// The functions that were optimised for the size of their frames.
    shrunk: Mutex<HashSet<u32>>,
}

impl Jit {
    pub fn new(pipeline: &Arc<Pipeline>, module: ModuleInner) -> Arc<Self> {
        let module = Arc::new(module);
        let instrumentation = Arc::new(Instrumentation::new(&module, &pipeline.measures, pipeline.scheduler.clone()));
        let jit = Arc::new(Self {
            module,
            pipeline: pipeline.clone(),
            cache: pipeline.cache.as_ref().map(|cache| Records::new(cache, &instrumentation)),
            instrumentation,
            method_profiles: MethodProfiles::default(),
            missed_guards: MissedGuards::default(),
            cold_calls: ColdCalls::default(),
            warm: WarmStart::default(),
            shrunk: Mutex::default(),
        });
        pipeline.scheduler.add(&jit);
        jit
    }

    /// Leaves the next run the baseline code, and hints of what this one had no time to compile.
    fn save_hints(&self) {
        let Some(cache) = self.cache.as_ref().filter(|cache| cache.is_open()) else { return };
        self.save_baseline(cache);
        let unfinished = self.pipeline.scheduler.consult(|policy, _| policy.unfinished(self.module.id));
        cache.mark_hot(&unfinished);
        for &function in unfinished.iter().take(MAX_PROFILES_AT_EXIT) {
            if !cache.lists(function, Kind::Profile) {
                self.save_profile(cache, function);
            }
        }
    }

    fn save_profile(&self, cache: &Records, function: u32) {
        if let Some(profile) = self.method_profiles.snapshot(self.module.code(), function) {
            cache.save_profile(function, &profile);
        }
    }
}

impl Drop for Jit {
    fn drop(&mut self) {
        self.save_hints();
        self.pipeline.scheduler.remove(self.module.id);
    }
}

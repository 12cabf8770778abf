//! What all of an engine's modules are compiled with.

use std::path::PathBuf;
use std::sync::Arc;

use stoker_abi::{Architecture, Settings};
use stoker_cache::Folder;
use stoker_counters::{Family, Kind};
use stoker_optimizer::{Processor, Tactics};
use stoker_policy::{Event, Hooks, Level, Options, Topic};
use stoker_runtime::CodeKind;

use super::scheduler::{Announcement, Scheduler};
use crate::cache::Cache;
use crate::families;
use crate::instrument::Measures;
use crate::key::key;
use crate::log::Log;
use crate::pool::Pool;

/// At the warm level, a callee may have only this fraction of the usual size.
const WARM_DIVISOR: u32 = 8;

pub(crate) struct PipelineOptions {
    pub settings: Settings,
    pub first_code: CodeKind,
    pub processor: Processor,
    pub policy: Options,
    pub measures: Measures,
    pub hooks: Hooks<Announcement>,
    /// The cache's folder, and the most bytes that it may hold.
    pub cache: Option<(PathBuf, u64)>,
}

pub(crate) struct Pipeline {
    pub settings: Settings,
    /// What a function gets at its first call, unless it is optimised at once.
    pub(super) first_code: CodeKind,
    pub(super) processor: Processor,
    pub measures: Arc<Measures>,
    pub scheduler: Arc<Scheduler>,
    pub(super) cache: Option<Arc<Cache>>,
    pub(super) baseline_compilers: Pool<stoker_baseline::Compiler>,
    pub(super) cranelift_compilers: Pool<stoker_optimizer::Compiler>,
}

impl Pipeline {
    pub fn new(options: PipelineOptions) -> Self {
        let PipelineOptions { settings, first_code, processor, policy, measures, hooks, cache } = options;
        let mut pipeline = Self {
            settings,
            first_code,
            processor,
            scheduler: Arc::new(Scheduler::new(policy, hooks, measures.counters.clone())),
            measures: Arc::new(measures),
            cache: None,
            baseline_compilers: Pool::default(),
            cranelift_compilers: Pool::default(),
        };
        pipeline.cache = cache.and_then(|(path, max_size)| pipeline.open_cache(path, max_size)).map(Arc::new);
        pipeline
    }

    fn open_cache(&self, path: PathBuf, max_size: u64) -> Option<Cache> {
        let Measures { wanted, counters, options, .. } = &*self.measures;
        // What the optimiser counts of its own work cannot be worked out again without it.
        if families::OF_OPTIMIZER.iter().any(|family| counters.wants(family)) {
            return None;
        }
        let warn = |error| {
            self.log().note(Topic::Warnings, None, || format!("the cache {} is not used: {error}", path.display()));
        };
        let folder = Folder::open(&path, max_size).map_err(warn).ok()?;
        let machine = (env!("STOKER_BUILD"), Architecture::HOST, self.processor.features());
        let settings = Settings { countdowns: false, ..self.settings };
        let counters = (&options.counters, &options.histograms, &options.uninstrumented);
        let engine = key(&[], (machine, settings, wanted, counters, self.tactics(Level::Hot)));
        Some(Cache::new(folder, engine, self.scheduler.clone()))
    }

    pub fn log(&self) -> &(dyn Log + 'static) {
        &*self.scheduler
    }

    /// What the optimiser is to try.
    pub(super) fn tactics(&self, level: Level) -> Tactics {
        let wanted = self.scheduler.options.optimizations();
        Tactics {
            layout: wanted.layout,
            guards: wanted.guards,
            count_misses: wanted.recompile,
            count_cold_calls: wanted.recompile,
            hot_types: wanted.hot_types,
            hot_arms: wanted.hot_arms,
            blend: wanted.blend,
            relax_branches: wanted.tighten,
            thread_jumps: wanted.thread_jumps,
            inline_size: if level == Level::Warm { wanted.inline_size / WARM_DIVISOR } else { wanted.inline_size },
            inline_share: wanted.inline_share,
            count_ir: self.measures.counters.wants(&families::IR),
        }
    }

    /// Counts what is both something that the compiler did and an event of the run.
    pub(super) fn count_event(&self, family: &Family, part: &str) {
        let counters = &self.measures.counters;
        if counters.wants(family) {
            counters.bump(family, &[part]);
            let added = counters.add(Kind::Static, family.name(&[part]), family.fidelity(), 1);
            added.expect("a family's name is well formed");
        }
    }

    /// How many bytes of machine code its modules have now.
    pub fn code_size(&self) -> usize {
        self.scheduler.jits().iter().map(|jit| jit.module.code().size()).sum()
    }

    /// Stops optimising, and leaves hints in the cache.
    pub fn shut_down(&self) {
        if self.scheduler.shut_down() {
            self.scheduler.jits().iter().for_each(|jit| jit.save_hints());
            let queries = self.cache.as_ref().map(|cache| cache.query_time()).unwrap_or_default();
            self.log().note(Topic::Counts, None, || format!("cache queries took {queries:.1?}"));
            self.scheduler.emit(Event::Shutdown);
        }
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        self.shut_down();
    }
}

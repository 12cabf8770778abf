//! The engine: what the modules and stores of one configuration share.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stoker_abi::Settings;
use stoker_cache::Folder;
use stoker_counters::Counters;
use stoker_optimizer::Processor;
use stoker_policy::{Event, Options, Topic};
use stoker_runtime::{CodeKind, HeapOptions, StoreOptions, TypeRegistry};

use crate::adaptive::Adaptive;
use crate::{Config, Tier, activity, derived, families, lock};

/// What a native main thread has.
const STACK_SIZE: u64 = 8 << 20;
const MAX_STACK_SIZE: u64 = 64 << 30;
const MAX_HEAP: u64 = 2 << 30;
const DETERMINISTIC_DEPTH: u32 = 100_000;
/// The depth limit must come first in every tier. It does unless frames average over 10 KiB.
const DETERMINISTIC_STACK_SIZE: u64 = 1 << 30;

/// Compiles modules and schedules their optimisation. Clones are cheap, and share everything.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineInner>);

pub(crate) struct EngineInner {
    pub config: Config,
    pub settings: Settings,
    /// What a function gets at its first call, unless it is optimised at once.
    pub first_code: CodeKind,
    /// Whether each function has a probe plan, from which exact counts can be rebuilt.
    pub counting: bool,
    /// Whether any `opcode/` counter is on.
    pub counts_opcodes: bool,
    pub counters: Counters,
    pub types: Arc<TypeRegistry>,
    pub adaptive: Arc<Adaptive>,
    pub cache: Option<Arc<Folder>>,
    /// The time that queries of the cache have taken, if any hook wants to know.
    pub cache_nanos: AtomicU64,
    pub baseline_compilers: Pool<stoker_baseline::Compiler>,
    pub cranelift_compilers: Pool<stoker_optimizer::Compiler>,
}

/// The policy's options: the tier's, then the user's, then what the compilers rule out.
fn policy_options(config: &Config, first_code: CodeKind) -> Options {
    let mut options = if config.tier == Tier::Stress { Options::stress() } else { Options::default() };
    let (default, fixed) = match config.tier {
        Tier::Baseline => ("", "exclude,no-sampler,no-ahead"),
        Tier::Opt => ("count=0", "no-sampler,no-ahead"),
        _ if first_code == CodeKind::Portable => ("", "no-profiler,no-ahead"),
        _ => ("", ""),
    };
    for text in [default].into_iter().chain(config.jit.iter().map(String::as_str)).chain([fixed]) {
        options.apply(text).expect("`Config::jit` has checked it");
    }
    options
}

impl Engine {
    /// An engine. It starts no thread until there is something to compile in the background.
    pub fn new(config: &Config) -> Self {
        let mut config = config.clone();
        config.stacks &= config.profile;
        let counters = Counters::new(config.counters.clone());
        let opcodes = derived::any_is_on(&counters, &config.counters);
        let (counting, metered) = (config.profile || opcodes, config.fuel || config.stacks);
        let has_baseline = config.tier != Tier::Portable && !config.oldest_processor && stoker_baseline::is_supported();
        let first_code = if has_baseline { CodeKind::Baseline } else { CodeKind::Portable };
        let adaptive = Adaptive::new(policy_options(&config, first_code), config.hooks.clone(), counters.clone());
        // What the optimiser counts of its own work cannot be worked out again without it.
        let is_watched = families::OF_OPTIMIZER.iter().any(|family| counters.wants(family));
        let cache = config.cache.as_ref().filter(|_| config.tier != Tier::Baseline && !is_watched).and_then(
            |(path, max_size)| {
                let warn = |error| {
                    adaptive
                        .note(Topic::Warnings, None, || format!("the cache {} is not used: {error}", path.display()))
                };
                Folder::open(path, *max_size).map_err(warn).ok().map(Arc::new)
            },
        );
        Self(Arc::new(EngineInner {
            settings: Settings {
                countdowns: !matches!(config.tier, Tier::Baseline | Tier::Opt),
                yieldpoints: config.interruptible,
                metered,
                exact_traps: counting || metered,
                canonical_nans: config.deterministic,
            },
            first_code,
            counting,
            counts_opcodes: opcodes,
            counters,
            types: Arc::default(),
            adaptive: Arc::new(adaptive),
            cache,
            cache_nanos: AtomicU64::new(0),
            baseline_compilers: Pool(Mutex::default()),
            cranelift_compilers: Pool(Mutex::default()),
            config,
        }))
    }

    /// The debug counters of every store of this engine.
    ///
    /// The `opcode/` family is rebuilt by each store: see [`Store::harvest`](crate::Store::harvest).
    pub fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// How many bytes of machine code its modules have now.
    pub fn code_size(&self) -> usize {
        self.0.adaptive.modules().iter().map(|module| module.0.code.code_size()).sum()
    }

    /// Stops optimising, and leaves hints in the cache for the next run. Guests can still run.
    ///
    /// Dropping the engine and all its modules does the same. This is for a process that exits without dropping them.
    pub fn shut_down(&self) {
        self.0.shut_down();
    }
}

impl EngineInner {
    fn shut_down(&self) {
        if self.adaptive.shut_down() {
            self.adaptive.modules().iter().for_each(|module| module.0.save_hints());
            let queries = Duration::from_nanos(self.cache_nanos.load(Relaxed));
            self.adaptive.note(Topic::Counts, None, || format!("cache queries took {queries:.1?}"));
            self.adaptive.emit(Event::Shutdown);
        }
    }

    pub fn store_options(&self) -> StoreOptions {
        let usual_stack = if self.config.deterministic { DETERMINISTIC_STACK_SIZE } else { STACK_SIZE };
        StoreOptions {
            stack_size: self.config.max_stack.unwrap_or(usual_stack).min(MAX_STACK_SIZE) as usize,
            max_depth: DETERMINISTIC_DEPTH,
            metered: self.settings.metered,
            counting: self.counting,
            contexts: self.config.stacks,
            reports_host_calls: self.counts_opcodes,
            limits_depth: self.config.deterministic,
            heap: HeapOptions {
                limit: self.config.max_heap.unwrap_or(MAX_HEAP),
                stress: self.config.gc_stress,
                observed: activity::counts_allocations(&self.counters),
            },
        }
    }

    pub fn processor(&self) -> Processor {
        if self.config.oldest_processor { Processor::Oldest } else { Processor::Host }
    }
}

impl Drop for EngineInner {
    fn drop(&mut self) {
        self.shut_down();
    }
}

impl Default for Engine {
    fn default() -> Self {
        Self::new(&Config::new())
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Engine").field(&self.0.config).finish()
    }
}

/// Idle compilers, kept for the memory that they have already allocated.
pub(crate) struct Pool<T>(Mutex<Vec<Box<T>>>);

impl<T> Pool<T> {
    pub fn with<R>(&self, new: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let idle = lock(&self.0).pop();
        let mut item = idle.unwrap_or_else(|| Box::new(new()));
        let result = work(&mut item);
        lock(&self.0).push(item);
        result
    }
}

//! The engine: what the modules and stores of one configuration share.

use std::fmt;
use std::sync::{Arc, Mutex};

use stoker_counters::Counters;
use stoker_module::Settings;
use stoker_optimizer::Processor;
use stoker_runtime::{StoreOptions, TypeRegistry};

use crate::scheduler::Scheduler;
use crate::{Config, Tier, derived, lock};

/// What a native main thread has.
const STACK_SIZE: usize = 8 << 20;
const DETERMINISTIC_DEPTH: u32 = 100_000;
/// The depth limit must come first in every tier. It does unless frames average over 10 KiB.
const DETERMINISTIC_STACK_SIZE: usize = 1 << 30;

/// Compiles modules and schedules their optimisation. Clones are cheap, and share everything.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<EngineInner>);

pub(crate) struct EngineInner {
    pub config: Config,
    pub settings: Settings,
    pub first_compiler: Compiler,
    /// Whether each function has a probe plan, from which exact counts can be rebuilt.
    pub counting: bool,
    /// Whether any `opcode/` counter is on.
    pub counts_opcodes: bool,
    pub counters: Counters,
    pub types: Arc<TypeRegistry>,
    pub scheduler: Arc<Scheduler>,
    pub baseline_compilers: Pool<stoker_baseline::Compiler>,
    pub cranelift_compilers: Pool<stoker_optimizer::Compiler>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compiler {
    Baseline,
    Portable,
    Optimizer,
}

impl Compiler {
    pub fn name(self) -> &'static str {
        match self {
            Self::Baseline => "baseline",
            Self::Portable => "portable",
            Self::Optimizer => "opt",
        }
    }
}

impl Engine {
    /// An engine. It starts no thread until there is something to optimise.
    pub fn new(config: &Config) -> Self {
        let mut config = config.clone();
        config.stacks &= config.profile;
        let counters = Counters::new(config.counters.clone());
        let opcodes = derived::any_is_on(&counters, &config.counters);
        let (counting, metered) = (config.profile || opcodes, config.fuel || config.stacks);
        Self(Arc::new(EngineInner {
            settings: Settings {
                countdowns: !matches!(config.tier, Tier::Baseline | Tier::Opt),
                yieldpoints: config.interruptible,
                metered,
                exact_traps: counting || metered,
                canonical_nans: config.deterministic,
            },
            first_compiler: match config.tier {
                Tier::Opt => Compiler::Optimizer,
                Tier::Portable => Compiler::Portable,
                _ if config.oldest_processor || !stoker_baseline::is_supported() => Compiler::Portable,
                _ => Compiler::Baseline,
            },
            counting,
            counts_opcodes: opcodes,
            counters,
            types: Arc::default(),
            scheduler: Arc::new(Scheduler::new(config.tier)),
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
}

impl EngineInner {
    pub fn store_options(&self) -> StoreOptions {
        StoreOptions {
            stack_size: if self.config.deterministic { DETERMINISTIC_STACK_SIZE } else { STACK_SIZE },
            max_depth: DETERMINISTIC_DEPTH,
            metered: self.settings.metered,
            counting: self.counting,
            contexts: self.config.stacks,
        }
    }

    pub fn processor(&self) -> Processor {
        if self.config.oldest_processor { Processor::Oldest } else { Processor::Host }
    }
}

impl Drop for EngineInner {
    fn drop(&mut self) {
        self.scheduler.shut_down();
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

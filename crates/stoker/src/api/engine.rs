//! The engine: what the modules and stores of one configuration share.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use stoker_abi::Settings;
use stoker_counters::Counters;
use stoker_optimizer::Processor;
use stoker_policy::Options;
use stoker_runtime::{CodeKind, HeapOptions, Runtime, SamplerOptions, StackLimit, StoreOptions};

use crate::instrument::{self, Measures, Wanted};
use crate::jit::{Pipeline, PipelineOptions};
use crate::report::Clock;
use crate::{Config, Tier};

const MAX_STACK_SIZE: u64 = 64 << 30;
/// The room for each call, when so many are allowed that the usual size would not do.
const AMPLE_FRAME_SIZE: u64 = 1 << 10;
const MAX_HEAP: u64 = 2 << 30;
const DETERMINISTIC_DEPTH: u32 = 100_000;
const SAMPLE_PERIOD: Duration = Duration::from_millis(1);
/// The shortest and the longest.
const SAMPLE_PERIODS: [Duration; 2] = [Duration::from_micros(50), Duration::from_secs(1)];

/// Compiles modules and schedules their optimisation. Clones are cheap, and share everything.
#[derive(Clone)]
pub struct Engine(pub(super) Arc<EngineInner>);

pub(super) struct EngineInner {
    pub config: Config,
    pub runtime: Runtime,
    pub pipeline: Arc<Pipeline>,
}

/// The policy's options: the tier's, then the user's, then what the compilers rule out.
fn policy_options(config: &Config, first_code: CodeKind) -> Options {
    let mut options = match config.tier {
        Tier::Stress => Options::stress(),
        Tier::Opt => Options::eager(),
        _ => Options::default(),
    };
    config.jit.iter().for_each(|overrides| options.change(overrides));
    if config.time.is_some() || config.allocations {
        options.disable_eviction();
    }
    if config.tier == Tier::Baseline {
        options.exclude_all();
    }
    if !config.tier.tiers_up() {
        options.disable_sampler();
        options.disable_ahead();
    } else if first_code == CodeKind::Portable {
        options.disable_profiler();
        options.disable_ahead();
    }
    options
}

fn store_options(config: &Config, Measures { wanted, only, sampler, counters, .. }: &Measures) -> StoreOptions {
    let within_limit = |bytes: u64| bytes.min(MAX_STACK_SIZE) as usize;
    let stack = match (config.max_stack, config.max_call_depth) {
        (bytes, Some(calls)) => {
            let ample = (u64::from(calls) * AMPLE_FRAME_SIZE).max(StackLimit::DEPTH_BYTES as u64);
            StackLimit::Calls { calls, bytes: within_limit(bytes.unwrap_or(ample)) }
        }
        (Some(bytes), None) => StackLimit::Bytes(within_limit(bytes)),
        // The exact limit on depth must come first in every tier. It does unless frames average over 40 KiB.
        (None, None) if config.deterministic => StackLimit::Bytes(StackLimit::DEPTH_BYTES),
        (None, None) => StackLimit::Depth,
    };
    StoreOptions {
        stack,
        max_depth: config.deterministic.then(|| config.max_call_depth.unwrap_or(DETERMINISTIC_DEPTH)),
        metered: wanted.metered(),
        has_fuel: wanted.fuel,
        counting: wanted.counting(),
        counts_part: only.is_some(),
        contexts: wanted.stacks,
        reports_host_calls: wanted.opcodes,
        sampler: *sampler,
        allocations: config.allocations,
        heap: HeapOptions {
            limit: config.max_heap.unwrap_or(MAX_HEAP),
            stress: config.gc_stress,
            observed: config.allocations || instrument::counts_allocations(counters),
        },
    }
}

impl Engine {
    /// An engine. It starts no thread until there is something to compile in the background.
    pub fn new(config: &Config) -> Self {
        let counters = Counters::new(config.counters.clone());
        let wanted = Wanted {
            profile: config.profile,
            stacks: config.profile && config.stacks,
            fuel: config.fuel,
            deterministic: config.deterministic,
            opcodes: instrument::counts_opcodes(&counters, &config.counters),
        };
        let only = config.only.clone().filter(|_| config.profile);
        let period = config.sample_period.unwrap_or(SAMPLE_PERIOD).clamp(SAMPLE_PERIODS[0], SAMPLE_PERIODS[1]);
        let sampler = config.time.map(|clock| SamplerOptions { period, counts_waits: clock == Clock::Wall });
        let allocators = config.allocations.then(|| config.allocators.clone());
        let measures = Measures {
            wanted,
            only,
            sampler,
            allocators,
            counters,
            options: config.counters.clone(),
            tiers_up: config.tier.tiers_up(),
        };
        let runtime = Runtime::new(store_options(config, &measures));

        let has_baseline = config.tier != Tier::Portable && !config.oldest_processor && stoker_baseline::is_supported();
        let first_code = if has_baseline { CodeKind::Baseline } else { CodeKind::Portable };
        let processor = if config.oldest_processor { Processor::Oldest } else { Processor::Host };
        let pipeline = Pipeline::new(PipelineOptions {
            settings: Settings {
                countdowns: config.tier.tiers_up(),
                yieldpoints: config.interruptible,
                metered: wanted.metered(),
                exact_traps: wanted.counting() || wanted.metered(),
                maps_positions: sampler.is_some(),
                canonical_nans: config.deterministic || config.canonical_nans,
                fused_multiply_add: processor.has_fused_multiply_add()
                    && !config.deterministic
                    && !config.relaxed_simd_deterministic,
            },
            first_code,
            processor,
            policy: policy_options(config, first_code),
            measures,
            hooks: config.hooks.clone(),
            cache: config.cache.clone().filter(|_| config.tier != Tier::Baseline),
        });
        Self(Arc::new(EngineInner { config: config.clone(), runtime, pipeline: Arc::new(pipeline) }))
    }

    /// The debug counters of every store of this engine.
    ///
    /// The `opcode/` family is rebuilt by each store: see [`Store::harvest`](crate::Store::harvest).
    pub fn counters(&self) -> &Counters {
        &self.0.pipeline.measures.counters
    }

    /// How many bytes of machine code its modules have now.
    pub fn code_size(&self) -> usize {
        self.0.pipeline.code_size()
    }

    /// Stops optimising, and leaves hints in the cache for the next run. Guests can still run.
    ///
    /// Dropping the engine and all its modules does the same. This is for a process that exits without dropping them.
    pub fn shut_down(&self) {
        self.0.pipeline.shut_down();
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

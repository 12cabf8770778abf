//! What an engine measures.

use stoker_counters::Counters;
use stoker_runtime::SamplerOptions;

use super::{Allocator, slots};

/// Which measurements an engine takes, apart from its counters.
#[derive(Clone, Copy, Hash)]
pub(crate) struct Wanted {
    pub profile: bool,
    pub stacks: bool,
    pub fuel: bool,
    /// Whether calls count their depth, and the meter is kept for a virtual clock.
    pub deterministic: bool,
    /// Whether any `opcode/` counter is on.
    pub opcodes: bool,
}

impl Wanted {
    /// Whether each function has a probe plan, from which exact counts can be rebuilt.
    pub fn counting(self) -> bool {
        self.profile || self.opcodes
    }

    pub fn metered(self) -> bool {
        self.fuel || self.stacks || self.deterministic
    }

    /// Whether every function gets some probe, and so needs a flow graph.
    pub(super) fn needs_flow(self) -> bool {
        let Self { profile, stacks, fuel, deterministic, opcodes } = self;
        profile || stacks || fuel || deterministic || opcodes
    }
}

/// All that one engine measures.
pub(crate) struct Measures {
    pub wanted: Wanted,
    /// The pattern for the roots of the part that is profiled, unless the whole program is.
    pub only: Option<String>,
    /// How time is sampled, if it is.
    pub sampler: Option<SamplerOptions>,
    /// If allocations are recorded, the allocators to watch besides those that are known.
    pub allocators: Option<Vec<Allocator>>,
    pub counters: Counters,
    /// What those were made from.
    pub options: stoker_counters::Options,
    /// Whether functions change tier, so that a call can cross from one to another.
    pub tiers_up: bool,
}

impl Measures {
    /// Whether stack traces are recorded.
    pub fn traces(&self) -> bool {
        self.sampler.is_some() || self.allocators.is_some()
    }

    /// Whether stores have profiles of any kind.
    pub fn profiles(&self) -> bool {
        self.wanted.profile || self.traces()
    }

    /// The most counter slots that a module of some size may use.
    pub fn max_slots(&self, module_size: usize) -> u32 {
        if self.wanted.counting() || self.counters.is_on() { slots::capacity(module_size) } else { 0 }
    }
}

//! What a compiler is given.

use stoker_module::Module;

use crate::layout::ContextLayout;
use crate::probe::Probes;

/// A function to compile.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// Its module.
    pub module: &'a Module,
    /// Where that module's instances keep their state.
    pub layout: &'a ContextLayout,
    /// Its index in the module.
    pub function: u32,
    /// What to do besides running it.
    pub probes: &'a Probes,
    /// What else shapes the code.
    pub settings: Settings,
}

impl Job<'_> {
    /// If there is a first memory and it is not at the context, the offset from there of the word that holds its base.
    #[inline]
    pub fn distant_base(&self) -> Option<i32> {
        let is_distant = !self.module.memories.is_empty() && !self.layout.is_at_context(0);
        is_distant.then(|| self.layout.memory_base(0))
    }
}

/// The choices that affect generated code. All code of one engine is made with the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// Unoptimised code keeps its countdowns, and can leave by on-stack replacement.
    pub countdowns: bool,
    /// Back edges are yieldpoints, as every check of the stack is.
    pub yieldpoints: bool,
    /// A register is kept for the meter.
    pub metered: bool,
    /// Every trap is attributed to its own instruction, even where that costs speed.
    pub exact_traps: bool,
    /// The code comes with the [positions](crate::CompiledFunction::positions) of all its instructions.
    pub maps_positions: bool,
    /// Arithmetic that yields a NaN yields the canonical one.
    pub canonical_nans: bool,
    /// `relaxed_madd` and `relaxed_nmadd` round once. The processor must have instructions for that.
    pub fused_multiply_add: bool,
}

/// How much a back edge takes from the loop countdown, given the loop's size in bytes.
///
/// A large loop is mostly branches, of which one turn runs few, so size counts only up to a point.
pub fn back_edge_weight(loop_size: u32) -> i8 {
    (loop_size / 8).clamp(1, 32) as i8
}

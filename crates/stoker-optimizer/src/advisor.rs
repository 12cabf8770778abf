//! What the optimiser asks of the engine as it goes, and what it tells it.

use std::fmt::Display;
use std::sync::Arc;

use stoker_abi::probe::{Action, Probes};
use stoker_profile::MethodProfile;

/// Which optimisations to make, and how keenly. The default makes none that needs a profile or another function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tactics {
    /// Move seldom executed blocks out of line.
    pub layout: bool,
    /// Test an indirect call for its usual targets, and call those directly.
    pub guards: bool,
    /// Count the misses of those guards, and report some of them to the runtime.
    pub count_misses: bool,
    /// Count the calls that the profile never saw, and that could have been inlined or guarded if it had.
    pub count_cold_calls: bool,
    /// Test a cast's operand for its usual type.
    pub hot_types: bool,
    /// Test for the usual arms of a `br_table` before the jump through its table.
    pub hot_arms: bool,
    /// Choose between floats with no branch, unless the choice is biased.
    pub blend: bool,
    /// Send a jump past the tests whose outcome it has decided.
    pub thread_jumps: bool,
    /// Shorten the machine code, and keep its jumps away from where the processor is slow with them.
    pub relax_branches: bool,
    /// The largest body, in bytes, that may be inlined.
    pub inline_size: u32,
    /// How much of a function's work a call must be, in percent, for a callee of the function's own size to be inlined.
    /// A smaller one needs less, in proportion.
    pub inline_share: u32,
    /// Ask the advisor about the instructions that are left after optimisation.
    pub count_ir: bool,
}

/// What became of a call, a cast or a `br_table`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// This function's body took its place.
    Inlined(u32),
    /// This function is called.
    NotInlined(u32, Reason),
    /// An indirect call has been found to lead to this function.
    GuardHit(u32),
    /// It has been found to lead to none that was expected.
    GuardMiss,
    /// A cast has been given an object of this type, which was expected.
    TypeHit(u32),
    /// It has been given something else.
    TypeMiss,
    /// A test has found that a `br_table` takes this arm.
    HotArm(u32),
}

/// What has been seen of a call whose guards have kept missing.
#[derive(Clone, Copy, Debug)]
pub struct Misses {
    /// The function that most of the misses led to, if there is one.
    pub usual_target: Option<u32>,
}

/// Why a call was not inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// It is not made often enough for the callee's size.
    Cold,
    /// The callee is too large.
    Size,
    /// The caller has grown enough.
    Budget,
    /// It is within too many inlined calls.
    Depth,
    /// It is within the callee.
    Recursive,
    /// The callee has a tail call, a handler or too many locals.
    Shape,
    /// The callee loops for so long that the call costs nothing beside it.
    Long,
    /// The callee is not valid, which is an error only once it is called.
    Invalid,
    /// The user has asked that the callee never be optimised.
    Excluded,
}

impl Reason {
    /// One word for it, as in the counter `inline/refused/<name>`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cold => "cold",
            Self::Size => "size",
            Self::Budget => "budget",
            Self::Depth => "depth",
            Self::Recursive => "recursive",
            Self::Shape => "shape",
            Self::Long => "long",
            Self::Invalid => "invalid",
            Self::Excluded => "excluded",
        }
    }
}

/// The engine's side of one optimising compilation. Each default does nothing.
pub trait Advisor {
    /// What to try.
    fn tactics(&self) -> Tactics {
        Tactics::default()
    }

    /// How the function under compilation, or one that is inlined in it, has been seen to run.
    fn profile(&mut self, _function: u32) -> Option<Arc<MethodProfile>> {
        None
    }

    /// Whether the guards of the call at `offset` have kept missing in earlier code.
    fn misses(&self, _offset: u32) -> Option<Misses> {
        None
    }

    /// The probes for an inlined copy of a function, or why there may not be one.
    fn probes(&mut self, _callee: u32) -> Result<Arc<Probes>, Reason> {
        Ok(Arc::default())
    }

    /// Takes a decision on the instruction at `offset`, and returns a probe for each execution of the code that it led to.
    fn decided(&mut self, _offset: u32, _decision: Decision) -> Option<Action> {
        None
    }

    /// Is offered the IR as it goes to instruction selection. Only formatting it takes any time.
    fn optimized(&mut self, _ir: &dyn Display) {}

    /// Takes the opcodes of a straight run of IR instructions that begins at `offset`, each with how many there are.
    /// Returns a slot in which to count the run's executions.
    fn count_ir(&mut self, _offset: u32, _opcodes: &[(String, u32)]) -> Option<u32> {
        None
    }
}

impl Advisor for Tactics {
    fn tactics(&self) -> Tactics {
        *self
    }
}

//! The calling-context tree, and the inclusive costs that follow from it.

use serde::{Deserialize, Serialize};

use crate::FunctionId;

/// A calling-context tree: one node for each distinct chain of calls. A tail call's target replaces its caller.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stacks {
    /// The limit on the length of a chain.
    pub depth_bound: Bound,
    /// The limit on the number of contexts.
    pub size_bound: Bound,
    /// The nodes, each after its parent.
    pub contexts: Vec<Context>,
}

/// A limit on the tree. What runs beyond it is charged to the innermost context that the tree does hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bound {
    /// The most that the engine would record.
    pub limit: u32,
    /// Whether the run needed more.
    pub reached: bool,
}

/// A function, as reached by one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The caller's place in [`Stacks::contexts`], or `None` if the host called.
    pub parent: Option<u32>,
    /// The function.
    pub function: FunctionId,
    /// How often it was called in this context.
    pub calls: u64,
    /// How many instructions it executed here, without those of its children.
    pub instructions: u64,
}

//! The calling-context tree, and the inclusive costs that follow from it.

use std::collections::BTreeMap;
use std::convert::identity;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use super::Tree;
use crate::{FunctionId, add};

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
    /// The caller's index in [`Stacks::contexts`], or `None` if the host called.
    pub parent: Option<u32>,
    /// The function.
    pub function: FunctionId,
    /// How often it was called in this context.
    pub calls: u64,
    /// How many instructions it executed here, without those of its children.
    pub instructions: u64,
}

impl Stacks {
    /// For each function, the instructions that were executed while it was on the stack.
    ///
    /// Recursion does not multiply them: only a function's outermost contexts are summed.
    pub fn inclusive(&self) -> BTreeMap<FunctionId, u64> {
        self.inclusive_by(identity)
    }

    /// The same for groups of functions: what was executed while any of a group was on the stack.
    pub(crate) fn inclusive_by<G: Copy + Hash + Ord>(&self, group: impl Fn(FunctionId) -> G) -> BTreeMap<G, u64> {
        let mut groups: BTreeMap<G, u64> = BTreeMap::new();
        self.for_each_outermost(&group, |context, instructions| {
            add(groups.entry(group(context.function)).or_default(), instructions)
        });
        groups
    }

    /// Whether any call was left out of the tree.
    pub(crate) fn is_cut(&self) -> bool {
        self.depth_bound.reached || self.size_bound.reached
    }

    /// Each context's own instructions.
    pub(super) fn own(&self) -> Vec<u64> {
        self.contexts.iter().map(|context| context.instructions).collect()
    }

    /// Visits each context that has no other of its function's group above it, with the instructions of its subtree.
    pub(crate) fn for_each_outermost<G: Copy + Eq + Hash>(
        &self,
        group: impl Fn(FunctionId) -> G,
        mut visit: impl FnMut(&Context, u64),
    ) {
        let recursions = self.recursions(|index| group(self.contexts[index].function));
        for (index, instructions) in self.outermost(self.own(), &recursions) {
            visit(&self.contexts[index], instructions);
        }
    }
}

impl Tree for Stacks {
    fn size(&self) -> usize {
        self.contexts.len()
    }

    fn link(&self, node: usize) -> Option<u32> {
        self.contexts[node].parent
    }
}

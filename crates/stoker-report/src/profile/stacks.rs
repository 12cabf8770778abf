//! The calling-context tree, and the inclusive costs that follow from it.

use std::collections::{BTreeMap, HashMap};
use std::convert::identity;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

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

    /// For each context, its instructions and those of all below it.
    pub(crate) fn subtrees(&self) -> Vec<u64> {
        // Children come after their parent, so a backward pass meets each subtree whole.
        let mut subtrees: Vec<u64> = self.contexts.iter().map(|context| context.instructions).collect();
        for index in (0..subtrees.len()).rev() {
            if let Some(parent) = self.parent(index) {
                subtrees[parent] = subtrees[parent].saturating_add(subtrees[index]);
            }
        }
        subtrees
    }

    /// Visits each context that has no other of its function's group above it, with the instructions of its subtree.
    pub(crate) fn for_each_outermost<G: Copy + Eq + Hash>(
        &self,
        group: impl Fn(FunctionId) -> G,
        mut visit: impl FnMut(&Context, u64),
    ) {
        let subtrees = self.subtrees();
        let mut chain = Vec::new();
        let mut open: HashMap<G, usize> = HashMap::new();
        for (index, depth) in self.preorder() {
            for left in chain.drain(depth..) {
                open.entry(left).and_modify(|contexts| *contexts -= 1);
            }
            let context = &self.contexts[index];
            let group = group(context.function);
            let contexts = open.entry(group).or_default();
            if *contexts == 0 {
                visit(context, subtrees[index]);
            }
            *contexts += 1;
            chain.push(group);
        }
    }

    /// Each context's index and how many lie above it, with every subtree in one piece.
    pub(crate) fn preorder(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let mut first_child = vec![None; self.contexts.len()];
        let mut next_sibling = vec![None; self.contexts.len()];
        let mut next = None;
        for index in (0..self.contexts.len()).rev() {
            let first = match self.parent(index) {
                Some(parent) => &mut first_child[parent],
                None => &mut next,
            };
            next_sibling[index] = first.replace(index);
        }
        let mut above: Vec<usize> = Vec::new();
        std::iter::from_fn(move || {
            while next.is_none() {
                next = next_sibling[above.pop()?];
            }
            let index = next?;
            next = first_child[index];
            above.push(index);
            Some((index, above.len() - 1))
        })
    }

    pub(crate) fn parent(&self, index: usize) -> Option<usize> {
        self.contexts[index].parent.map(|parent| parent as usize).filter(|&parent| parent < index)
    }
}

//! The calling-context tree, and the inclusive costs that follow from it.

use std::collections::BTreeMap;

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

impl Stacks {
    /// For each function, the instructions that were executed while it was on the stack.
    ///
    /// Recursion does not multiply them: only a function's outermost contexts are summed.
    pub fn inclusive(&self) -> BTreeMap<FunctionId, u64> {
        // Children come after their parent, so a backward pass meets each subtree whole. It also links siblings.
        let mut subtrees: Vec<u64> = self.contexts.iter().map(|context| context.instructions).collect();
        let mut first_child = vec![None; subtrees.len()];
        let mut next_sibling = vec![None; subtrees.len()];
        let mut next = None;
        for (place, context) in self.contexts.iter().enumerate().rev() {
            next_sibling[place] = match context.parent.map(|parent| parent as usize).filter(|&parent| parent < place) {
                Some(parent) => {
                    subtrees[parent] = subtrees[parent].saturating_add(subtrees[place]);
                    first_child[parent].replace(place)
                }
                None => next.replace(place),
            };
        }

        // A walk in preorder, in which `open` is the chain of contexts above `next`.
        let mut functions: BTreeMap<FunctionId, Inclusive> = BTreeMap::new();
        let mut open = Vec::new();
        loop {
            if let Some(place) = next {
                let function = functions.entry(self.contexts[place].function).or_default();
                if function.open == 0 {
                    function.instructions = function.instructions.saturating_add(subtrees[place]);
                }
                function.open += 1;
                open.push(place);
                next = first_child[place];
            } else if let Some(place) = open.pop() {
                functions.entry(self.contexts[place].function).and_modify(|function| function.open -= 1);
                next = next_sibling[place];
            } else {
                return functions.into_iter().map(|(id, function)| (id, function.instructions)).collect();
            }
        }
    }
}

#[derive(Default)]
struct Inclusive {
    instructions: u64,
    /// How many of the function's contexts the walk is inside.
    open: usize,
}

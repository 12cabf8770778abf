//! The dominator tree, by the iterative algorithm of Cooper, Harvey and Kennedy.

use std::ops::Range;

use super::Budget;
use crate::graph::{ENTRY, Graph, NodeId};

/// The dominators of a sorted graph. A node's number is greater than its dominator's.
pub struct Dominators {
    parents: Vec<NodeId>,
    /// For each node, the edges that lead to it.
    incoming: Vec<Range<usize>>,
    /// Where each edge comes from.
    sources: Vec<NodeId>,
}

impl Dominators {
    pub fn new(graph: &Graph<'_>, budget: &mut Budget) -> Option<Self> {
        const UNKNOWN: NodeId = NodeId::MAX;
        let mut this = Self::without_parents(graph);
        let mut parents = vec![UNKNOWN; graph.nodes.len()];
        parents[ENTRY] = ENTRY;

        let mut changed = true;
        while std::mem::take(&mut changed) {
            for node in 1..parents.len() {
                let mut steps = this.predecessors(node).len();
                let common = |mut a: NodeId, mut b: NodeId| {
                    while a != b {
                        (a, b) = (parents[a.max(b)], a.min(b));
                        steps += 1;
                    }
                    a
                };
                let known = this.predecessors(node).iter().copied().filter(|&source| parents[source] != UNKNOWN);
                let parent = known.reduce(common).expect("some edge comes from an earlier node");
                budget.spend(steps)?;
                changed |= parent != std::mem::replace(&mut parents[node], parent);
            }
        }
        this.parents = parents;
        Some(this)
    }

    /// Lists each node's predecessors from the last to the first. In that order a long run of branches to
    /// one label is climbed once, not once for each branch.
    fn without_parents(graph: &Graph<'_>) -> Self {
        let mut edges = 0;
        let reserve = |degree| {
            edges += degree;
            edges - degree..edges - degree
        };
        let mut incoming: Vec<_> = graph.in_degrees().into_iter().map(reserve).collect();
        let mut sources = vec![ENTRY; edges];
        for node in (0..graph.nodes.len()).rev() {
            for &successor in graph.successors(node) {
                sources[incoming[successor].end] = node;
                incoming[successor].end += 1;
            }
        }
        Self { parents: Vec::new(), incoming, sources }
    }

    pub fn predecessors(&self, node: NodeId) -> &[NodeId] {
        &self.sources[self.incoming[node].clone()]
    }

    /// A node's immediate dominator.
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.parents[node]
    }

    /// The nodes in a preorder of the tree, each with its depth.
    pub fn preorder(&self) -> Vec<(NodeId, usize)> {
        let count = self.parents.len();
        let mut sizes = vec![1; count];
        (1..count).rev().for_each(|node| sizes[self.parents[node]] += sizes[node]);

        let mut order = vec![(ENTRY, 0); count];
        // For each node, the place in the order and the depth of its next child.
        let mut next = vec![(1, 1); count];
        for node in 1..count {
            let (place, depth) = next[self.parents[node]];
            next[self.parents[node]].0 += sizes[node];
            order[place] = (node, depth);
            next[node] = (place + 1, depth + 1);
        }
        order
    }
}

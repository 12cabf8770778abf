//! Moves a graph's entry to the header of a loop.
//!
//! An entry at an inner loop is a second way into each loop around it. Cranelift would no longer see those
//! as loops, and would hoist nothing out of them. So the rest of their current turn is *peeled*: it runs in
//! a copy of their nodes, which joins the loop proper at its header.
//!
//! ```text
//!  entry ─▶ inner′ ─▶ rest′ ─▶ outer ─▶ inner ─▶ rest ─▶ …
//!             ↺                  ▲        ↺       │
//!                                └────────────────┘
//! ```
//!
//! A node's **version** is how many of the enclosing loops, counted from the outermost, are still in that
//! first turn. It starts as their number, and falls on reaching one's header or on leaving one.

use std::collections::HashMap;

use super::{ENTRY, Graph, Loop, Node, NodeId, Terminator};

/// How many enclosing loops are peeled at most. Those further out turn too seldom to matter.
const MAX_DEPTH: usize = 4;

/// How much a peeled graph may weigh: the graph without peeling, an eighth more, and this allowance.
const ALLOWANCE: usize = 2000;

/// A graph's nodes and edges, as they are with some loops peeled.
struct Peeled {
    nodes: Vec<Node>,
    successors: Vec<NodeId>,
    size: usize,
}

impl Graph<'_> {
    /// Makes the graph begin at the loop with this offset, if there is one, and returns it.
    pub fn enter_at_loop(&mut self, offset: u32) -> Option<Loop> {
        let index = self.loops.binary_search_by_key(&offset, |candidate| candidate.start).ok()?;
        let entered = self.loops[index];
        self.nodes[ENTRY] = Node { position: offset, order: entered.start_order, ..Node::default() };
        self.connect(ENTRY, Terminator::Goto, &[entered.header]);

        let enclosing: Vec<Loop> = self.loops[..index].iter().copied().filter(|outer| outer.end > offset).collect();
        let merged = self.peel(&[]);
        let limit = merged.size + merged.size / 8 + ALLOWANCE;
        let Peeled { nodes, successors, .. } = (enclosing.len().saturating_sub(MAX_DEPTH)..enclosing.len())
            .map(|outermost| self.peel(&enclosing[outermost..]))
            .find(|peeled| peeled.size <= limit)
            .unwrap_or(merged);
        (self.nodes, self.successors) = (nodes, successors);
        Some(entered)
    }

    /// Makes each version of each node that the entry can reach.
    fn peel(&self, enclosing: &[Loop]) -> Peeled {
        let mut peeled = Peeled { nodes: Vec::new(), successors: Vec::new(), size: 0 };
        let mut found = vec![(ENTRY, enclosing.len())];
        let mut numbers = HashMap::new();
        while let Some(&(node, version)) = found.get(peeled.nodes.len()) {
            let start = peeled.successors.len();
            for &successor in self.successors(node) {
                let order = self.nodes[successor].order;
                let in_first_turn =
                    |outer: &&Loop| successor != outer.header && outer.start_order < order && order < outer.end_order;
                let copy = (successor, enclosing[..version].iter().take_while(in_first_turn).count());
                peeled.successors.push(*numbers.entry(copy).or_insert_with(|| {
                    found.push(copy);
                    found.len() - 1
                }));
            }
            peeled.nodes.push(Node { successors: start..peeled.successors.len(), ..self.nodes[node].clone() });
            peeled.size += self.weight(node);
        }
        peeled
    }
}

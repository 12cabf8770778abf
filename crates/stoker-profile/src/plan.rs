//! Counting only the edges off a maximum spanning tree (Knuth 1973; Ball and Larus 1994).
//!
//! As much flows out of a block as into it. A leaf of the tree has just one edge whose count is
//! unknown, so that law gives it; remove the leaf and repeat. Choosing the heaviest tree leaves the
//! probes on the edges where they cost least.

use crate::{Edge, FlowGraph, Node};

/// The edges of one [`FlowGraph`] that must be counted.
#[derive(Clone, Debug)]
pub struct ProbePlan {
    probed: Vec<Edge>,
}

impl ProbePlan {
    /// The cheapest plan for `graph`, by its weights.
    pub fn new(graph: &FlowGraph) -> Self {
        // Plain numbers sort fastest. Each has an edge's index below the rank of its weight.
        let mut heaviest_first: Vec<u64> =
            graph.edges().map(|edge| u64::from(!rank(graph.weight(edge))) << 32 | u64::from(edge.0)).collect();
        heaviest_first.sort_unstable();

        let mut forest = Forest((0..graph.node_count() as u32).collect());
        let mut is_probed = vec![false; heaviest_first.len()];
        for edge in heaviest_first.iter().map(|&key| Edge(key as u32)) {
            let (from, to) = graph.ends(edge);
            is_probed[edge.index()] = !forest.join(from, to);
        }
        let mut probed = Vec::with_capacity((is_probed.len() + 1).saturating_sub(graph.node_count()));
        probed.extend(graph.edges().filter(|edge| is_probed[edge.index()]));
        Self { probed }
    }

    /// The edges to count, in ascending order.
    pub fn probed(&self) -> &[Edge] {
        &self.probed
    }

    /// Every count in `graph`, from those of [`probed`](Self::probed), given in the same order.
    ///
    /// `stranded` says how many activations entered a node and never left it: those still running,
    /// and those that a trap or an exception abandoned. An activation that appeared in a node without
    /// passing an edge, as by on-stack replacement, counts as -1 there, and is not in the node's count.
    ///
    /// # Panics
    /// If `probes` has the wrong length, or the plan was made for another graph.
    pub fn rebuild(
        &self,
        graph: &FlowGraph,
        probes: &[u64],
        stranded: impl IntoIterator<Item = (Node, i64)>,
    ) -> FlowCounts {
        assert_eq!(probes.len(), self.probed.len(), "one count is needed for each probed edge");
        let mut edges = vec![0; graph.edges().len()];
        let mut balances = vec![Balance::default(); graph.node_count()];

        let mut known = self.probed.iter().zip(probes).peekable();
        for edge in graph.edges() {
            let (from, to) = graph.ends(edge);
            if let Some((_, &count)) = known.next_if(|(probed, _)| **probed == edge) {
                edges[edge.index()] = count;
                Balance::flow(&mut balances, from, to, count);
            } else {
                balances[from.index()].attach(edge);
                balances[to.index()].attach(edge);
            }
        }
        for (node, count) in stranded {
            Balance::flow(&mut balances, node, Node::OUTSIDE, count as u64);
        }

        for start in 0..balances.len() {
            let mut leaf = Node::new(start);
            while let Balance { unknown: 1, unknown_edges, surplus } = balances[leaf.index()] {
                let edge = Edge(unknown_edges);
                let (from, to) = graph.ends(edge);
                let count = if from == leaf { surplus } else { surplus.wrapping_neg() };
                edges[edge.index()] = count;
                Balance::flow(&mut balances, from, to, count);
                balances[from.index()].detach(edge);
                balances[to.index()].detach(edge);
                leaf = if from == leaf { to } else { from };
            }
        }
        FlowCounts::from_edges(graph, edges)
    }
}

/// A number that is in the same order as [`f32::total_cmp`] puts a weight.
fn rank(weight: f32) -> u32 {
    if weight.is_sign_negative() { !weight.to_bits() } else { weight.to_bits() | 1 << 31 }
}

/// What is known of one node while counts are rebuilt.
#[derive(Clone, Copy, Default)]
struct Balance {
    /// Known flow in, less known flow out, modulo 2^64.
    surplus: u64,
    /// How many of its edges have no count yet.
    unknown: u32,
    /// Those edges' indices, XORed together: once one is left, this is it.
    unknown_edges: u32,
}

impl Balance {
    fn attach(&mut self, edge: Edge) {
        self.unknown += 1;
        self.unknown_edges ^= edge.0;
    }

    fn detach(&mut self, edge: Edge) {
        self.unknown -= 1;
        self.unknown_edges ^= edge.0;
    }

    fn flow(balances: &mut [Self], from: Node, to: Node, count: u64) {
        balances[from.index()].surplus = balances[from.index()].surplus.wrapping_sub(count);
        balances[to.index()].surplus = balances[to.index()].surplus.wrapping_add(count);
    }
}

/// Disjoint sets of nodes: each entry is a node's parent, and a root is its own.
struct Forest(Vec<u32>);

impl Forest {
    fn root(&mut self, node: Node) -> usize {
        let mut node = node.index();
        while self.0[node] as usize != node {
            self.0[node] = self.0[self.0[node] as usize];
            node = self.0[node] as usize;
        }
        node
    }

    /// Unites two nodes' sets, and says whether they were apart.
    fn join(&mut self, a: Node, b: Node) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b) as u32;
        a != b
    }
}

/// How often each block was entered and each edge taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FlowCounts {
    nodes: Vec<u64>,
    edges: Vec<u64>,
}

impl FlowCounts {
    /// The counts of a graph whose every edge was counted, given in order of addition.
    ///
    /// # Panics
    /// If `edges` has the wrong length.
    pub fn from_edges(graph: &FlowGraph, edges: Vec<u64>) -> Self {
        assert_eq!(edges.len(), graph.edges().len(), "one count is needed for each edge");
        let mut nodes = vec![0u64; graph.node_count()];
        for (edge, &count) in graph.edges().zip(&edges) {
            let entered = &mut nodes[graph.ends(edge).1.index()];
            *entered = entered.wrapping_add(count);
        }
        Self { nodes, edges }
    }

    /// How often a block was entered. For [`Node::OUTSIDE`], how often the method returned.
    pub fn node(&self, node: Node) -> u64 {
        self.nodes[node.index()]
    }

    /// How often an edge was taken.
    pub fn edge(&self, edge: Edge) -> u64 {
        self.edges[edge.index()]
    }
}

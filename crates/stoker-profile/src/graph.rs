//! A method's control flow, reduced to numbered blocks and weighted edges.

/// A basic block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

impl Node {
    /// Everything that is not this method. Calls come from here, and returns go here.
    pub const OUTSIDE: Self = Self(0);

    /// The node with this index. [`Node::OUTSIDE`] is 0, and the rest follow in order of addition.
    pub const fn new(index: usize) -> Self {
        Self(index as u32)
    }

    /// This node's index.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A way from one block to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge(pub(crate) u32);

impl Edge {
    /// This edge's index. Edges are numbered from 0 in order of addition.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A control-flow graph. It may be irreducible, and may have parallel edges and self-loops.
#[derive(Clone, Debug)]
pub struct FlowGraph {
    nodes: u32,
    ends: Vec<(Node, Node)>,
    weights: Vec<f32>,
}

impl Default for FlowGraph {
    fn default() -> Self {
        Self::new()
    }
}

impl FlowGraph {
    /// A graph that has only [`Node::OUTSIDE`].
    pub fn new() -> Self {
        Self { nodes: 1, ends: Vec::new(), weights: Vec::new() }
    }

    /// Takes away all but [`Node::OUTSIDE`], and keeps the allocations.
    pub fn clear(&mut self) {
        self.nodes = 1;
        self.ends.clear();
        self.weights.clear();
    }

    /// Adds a block.
    #[inline]
    pub fn add_node(&mut self) -> Node {
        self.nodes += 1;
        Node(self.nodes - 1)
    }

    /// Adds an edge. `weight` is what a probe on it is expected to cost: how often it is taken,
    /// times the price of counting it once. Weights affect speed alone, never a count.
    ///
    /// # Panics
    /// If either node is not of this graph.
    #[inline]
    pub fn add_edge(&mut self, from: Node, to: Node, weight: f32) -> Edge {
        assert!(from.0 < self.nodes && to.0 < self.nodes, "the edge joins nodes of another graph");
        self.ends.push((from, to));
        self.weights.push(weight);
        Edge(self.ends.len() as u32 - 1)
    }

    /// The number of nodes, [`Node::OUTSIDE`] included.
    pub fn node_count(&self) -> usize {
        self.nodes as usize
    }

    /// Every edge, in order of addition.
    pub fn edges(&self) -> impl ExactSizeIterator<Item = Edge> + DoubleEndedIterator + use<> {
        (0..self.ends.len() as u32).map(Edge)
    }

    /// The nodes that an edge leaves and enters.
    #[inline]
    pub fn ends(&self, edge: Edge) -> (Node, Node) {
        self.ends[edge.index()]
    }

    /// An edge's weight.
    #[inline]
    pub fn weight(&self, edge: Edge) -> f32 {
        self.weights[edge.index()]
    }

    /// Replaces an edge's weight, for instance by a measured one.
    pub fn set_weight(&mut self, edge: Edge, weight: f32) {
        self.weights[edge.index()] = weight;
    }
}

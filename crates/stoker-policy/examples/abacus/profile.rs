//! Exact counts of a function's instructions from a few probes, by `stoker-profile`.

use std::cell::{Cell, RefCell};

use stoker_profile::{FlowGraph, Node, ProbePlan};

use crate::bytecode::{Op, Pc, Way};

pub struct Profile {
    graph: FlowGraph,
    plan: ProbePlan,
    /// For each instruction and [`Way`], the number of its probe if it has one.
    probes: Vec<[Option<usize>; 2]>,
    hits: Vec<Cell<u64>>,
    /// Where frames stood when a fault abandoned them.
    stranded: RefCell<Vec<Pc>>,
}

/// Each instruction is a node of its own. A larger VM would have one for each basic block.
fn node(pc: Pc) -> Node {
    Node::new(pc + 1)
}

impl Profile {
    pub fn new(code: &[Op]) -> Self {
        let mut graph = FlowGraph::new();
        code.iter().for_each(|_| _ = graph.add_node());
        // The heaviest edge is never probed, so no tier needs a way to count this one.
        graph.add_edge(Node::OUTSIDE, node(0), f32::INFINITY);
        let mut edges = Vec::new();
        for (pc, op) in code.iter().enumerate() {
            let ways = op.ways(pc);
            for &(way, to) in &ways {
                edges.push((
                    graph.add_edge(node(pc), to.map_or(Node::OUTSIDE, node), 1.0 / ways.len() as f32),
                    pc,
                    way,
                ));
            }
        }
        let plan = ProbePlan::new(&graph);
        let mut probes = vec![[None; 2]; code.len()];
        for (edge, pc, way) in edges {
            probes[pc][way as usize] = plan.probed().binary_search(&edge).ok();
        }
        Self { hits: vec![Cell::new(0); plan.probed().len()], graph, plan, probes, stranded: RefCell::default() }
    }

    pub fn probe_count(&self) -> usize {
        self.hits.len()
    }

    /// Notes that an instruction was left, if that is one of the few things that must be counted.
    pub fn pass(&self, pc: Pc, way: Way) {
        if let Some(probe) = self.probes[pc][way as usize] {
            self.hits[probe].update(|hits| hits + 1);
        }
    }

    /// Notes that an instruction began and will never be left.
    pub fn strand(&self, pc: Pc) {
        self.stranded.borrow_mut().push(pc);
    }

    /// How often each instruction began.
    pub fn counts(&self) -> Vec<u64> {
        let hits: Vec<u64> = self.hits.iter().map(Cell::get).collect();
        let counts = self.plan.rebuild(&self.graph, &hits, self.stranded.borrow().iter().map(|&pc| (node(pc), 1)));
        (0..self.probes.len()).map(|pc| counts.node(node(pc))).collect()
    }
}

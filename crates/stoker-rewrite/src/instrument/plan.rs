//! Where a rewritten function counts, and how its other counts follow.
//!
//! A module cannot walk its own frames to see where they stood when it exited. So a block is cut after each call that may
//! not return, and the part before has an edge out of the function. Nothing could count such an edge, so it is always in
//! the spanning tree, and conservation of flow then tells how many frames left by it.
//!
//! Nor can code go between a handler and its label. So a block that exceptions lead to gets a **porch**, where all its
//! edges arrive. The way on from there can be counted, and what the other edges do not explain was caught.

use std::collections::BTreeMap;

use stoker_module::flow::Flow;
use stoker_module::probe::{Point, When};
use stoker_module::{Module, Result, Scratch};
use stoker_profile::{Edge, FlowCounts, FlowGraph, Node, ProbePlan};

use super::survey::Survey;

/// The weight that keeps an edge in the tree. All such edges join the outside to different nodes, so they form no cycle.
const UNCOUNTABLE: f32 = f32::INFINITY;

/// A place in a function, and the slot that counts there.
///
/// [`When::NotTaken`] at a call is its return. `When::Arm(0)` stands for every arm of a `br_table`, whose slots follow
/// one another, so that its operand can pick one.
pub(super) type Probe = (Point, u32);

pub(super) struct Plan {
    pub flow: Flow,
    /// The flow's graph with its blocks cut. The flow's edges come first, under the same numbers.
    graph: FlowGraph,
    points: Vec<Point>,
    /// The edge out of each call that may not return, and of each throw.
    exits: Vec<Edge>,
    tree: ProbePlan,
    /// The slot of each probed edge.
    slots: Vec<u32>,
}

/// What is true of a whole module's plans.
pub(super) struct Plans {
    /// The first slot that no probe has.
    pub slots: u32,
    /// Differs if any probe does.
    pub fingerprint: u64,
}

impl Plans {
    /// Visits the plan of each defined function, in order.
    pub fn visit(module: &Module, survey: &Survey, mut visit: impl FnMut(u32, Plan)) -> Result<Self> {
        let (mut plans, scratch) = (Self { slots: 1, fingerprint: 0 }, &mut Scratch::default());
        for function in module.defined_functions() {
            let plan =
                Plan::new(Flow::new(module, function, scratch)?, module.body(function).end, survey, &mut plans.slots);
            for (edge, &slot) in plan.tree.probed().iter().zip(&plan.slots) {
                let probe = u64::from(slot) << 32 | edge.index() as u64;
                plans.fingerprint = (plans.fingerprint.rotate_left(5) ^ probe).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            }
            visit(function, plan);
        }
        Ok(plans)
    }
}

impl Plan {
    fn new(flow: Flow, end: u32, survey: &Survey, next_slot: &mut u32) -> Self {
        let mut graph = FlowGraph::new();
        let mut last_parts: Vec<Node> =
            [Node::OUTSIDE].into_iter().chain(flow.nodes().map(|_| graph.add_node())).collect();
        let mut cuts = Vec::new();
        for &(offset, _) in flow.calls.iter().filter(|call| survey.may_exit(call.1)) {
            let (node, _) = flow.locate(offset).expect("a call is in a block");
            // The frame of a tail call is gone before its callee can exit.
            if flow.tail_calls.binary_search(&offset).is_err() {
                let after = graph.add_node();
                let before = std::mem::replace(&mut last_parts[node.index()], after);
                cuts.push((offset, node, before, after));
            }
        }

        let mut porches = BTreeMap::new();
        for (edge, point) in flow.graph.edges().zip(&flow.points) {
            let to = flow.graph.ends(edge).1;
            if matches!(point.when, When::Caught(_)) && flow.offset(to) != end {
                porches.entry(to).or_insert_with(|| (graph.add_node(), edge));
            }
        }

        let mut runs = vec![0.0; last_parts.len()];
        for (edge, point) in flow.graph.edges().zip(&flow.points) {
            let (from, to) = flow.graph.ends(edge);
            runs[to.index()] += flow.graph.weight(edge);
            let porch = porches.get(&to);
            let to = match point.when {
                // One edge stands for all the clauses that lead to a block. The rest go nowhere.
                When::Caught(_) if porch.is_none_or(|porch| porch.1 != edge) => Node::OUTSIDE,
                _ => porch.map_or(to, |porch| porch.0),
            };
            let weight = match point.when {
                When::Caught(_) => UNCOUNTABLE,
                // Counting one arm counts them all.
                When::Arm(_) => 0.0,
                // Branches to the function's own label meet past its last `end`, where no code can go.
                When::Leaving if flow.offset(from) == end => UNCOUNTABLE,
                _ => flow.graph.weight(edge),
            };
            graph.add_edge(last_parts[from.index()], to, weight);
        }
        let (mut points, mut exits) = (flow.points.clone(), Vec::new());
        for (offset, node, before, after) in cuts {
            graph.add_edge(before, after, runs[node.index()]);
            exits.push(graph.add_edge(before, Node::OUTSIDE, UNCOUNTABLE));
            points.extend([When::NotTaken, When::Leaving].map(|when| Point { offset, when }));
        }
        for &offset in &flow.throws {
            let (node, _) = flow.locate(offset).expect("a throw is in a block");
            exits.push(graph.add_edge(last_parts[node.index()], Node::OUTSIDE, UNCOUNTABLE));
            points.push(Point { offset, when: When::Leaving });
        }
        for (node, (porch, _)) in porches {
            graph.add_edge(porch, node, runs[node.index()]);
            let offset = flow.loops.binary_search(&node).map_or(flow.offset(node), |index| flow.loop_bodies[index]);
            points.push(Point { offset, when: When::Before });
        }

        let tree = ProbePlan::new(&graph);
        let slots = assign_slots(&points, tree.probed(), next_slot);
        Self { flow, graph, points, exits, tree, slots }
    }

    /// In order.
    pub fn probes(&self) -> Vec<Probe> {
        let probe = |(edge, &slot): (&Edge, &u32)| match self.points[edge.index()] {
            Point { offset, when: When::Arm(arm) } => (Point { offset, when: When::Arm(0) }, slot - arm),
            point => (point, slot),
        };
        let mut probes: Vec<_> = self.tree.probed().iter().zip(&self.slots).map(probe).collect();
        probes.retain(|probe| !matches!(probe.0.when, When::Caught(_)));
        probes.sort_unstable();
        probes.dedup();
        probes
    }

    /// The counts of the flow's graph, and how many frames stopped at each call. `None` if the function never ran.
    pub fn rebuild(&self, read: impl Fn(u32) -> u64) -> Option<(FlowCounts, Vec<(u32, u64)>)> {
        let probed: Vec<u64> = self.slots.iter().map(|&slot| read(slot)).collect();
        let counts = probed.iter().any(|&count| count != 0).then(|| self.tree.rebuild(&self.graph, &probed, []))?;
        // A trap leaves frames where no edge accounts for them, and can so take a count below zero.
        let count = |edge| counts.edge(edge).cast_signed().max(0).cast_unsigned();
        let stops = self.exits.iter().map(|&edge| (self.points[edge.index()].offset, count(edge))).collect();
        Some((FlowCounts::from_edges(&self.flow.graph, self.flow.graph.edges().map(count).collect()), stops))
    }
}

fn assign_slots(points: &[Point], probed: &[Edge], next: &mut u32) -> Vec<u32> {
    let mut take = |slots: usize| {
        let first = *next;
        *next += slots as u32;
        first
    };
    let mut arms: Vec<u32> = points.iter().filter(|it| matches!(it.when, When::Arm(_))).map(|it| it.offset).collect();
    arms.sort_unstable();
    let tables: Vec<(u32, u32)> = arms.chunk_by(u32::eq).map(|arms| (arms[0], take(arms.len()))).collect();
    let slot = |edge: &Edge| match points[edge.index()] {
        Point { offset, when: When::Arm(arm) } => tables[tables.partition_point(|table| table.0 < offset)].1 + arm,
        _ => take(1),
    };
    probed.iter().map(slot).collect()
}

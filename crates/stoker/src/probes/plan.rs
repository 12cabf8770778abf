//! Which edges of a function are counted, and how every other count follows from theirs.

use stoker_module::flow::Flow;
use stoker_module::probe::{Action, Point, When};
use stoker_profile::{FlowCounts, FlowGraph, Node, ProbePlan};

use super::List;

/// How a function is counted. Its code in every tier adds to the same slots, so a frame can change tier at any time.
pub(crate) struct Plan {
    pub flow: Flow,
    /// If only some passes are counted: their period, and their graph.
    sampled: Option<(u32, FlowGraph)>,
    edges: ProbePlan,
    /// The slot of the first probed edge. The rest follow.
    pub first_slot: u32,
    pub is_at_home: bool,
}

/// A **pass** runs from a function's entry or a loop's header to the next header or return. In this graph, flow is
/// conserved whichever passes are counted: every edge to a header leaves, and each header has one more from the outside.
fn graph_of_passes(flow: &Flow) -> FlowGraph {
    let (whole, mut passes) = (&flow.graph, FlowGraph::new());
    flow.nodes().for_each(|_| _ = passes.add_node());
    let mut arrivals = vec![0.0; flow.loops.len()];
    for edge in whole.edges() {
        let (from, to) = whole.ends(edge);
        let header = flow.loops.binary_search(&to).inspect(|&index| arrivals[index] += whole.weight(edge));
        passes.add_edge(from, if header.is_ok() { Node::OUTSIDE } else { to }, whole.weight(edge));
    }
    flow.loops.iter().zip(arrivals).for_each(|(&header, weight)| _ = passes.add_edge(Node::OUTSIDE, header, weight));
    passes
}

impl Plan {
    /// A plan that has yet to be given its slots.
    pub fn new(flow: Flow, sample: Option<u32>) -> Self {
        let sampled = sample.map(|period| (period, graph_of_passes(&flow)));
        let edges = ProbePlan::new(sampled.as_ref().map_or(&flow.graph, |sampled| &sampled.1));
        Self { flow, sampled, edges, first_slot: 0, is_at_home: false }
    }

    pub fn slots(&self) -> u32 {
        self.edges.probed().len() as u32
    }

    pub fn add_probes(&self, list: &mut List) {
        let (flow, slots) = (&self.flow, self.edges.probed().iter().map(|edge| edge.index()).zip(self.first_slot..));
        let Some((period, _)) = self.sampled else {
            return list.extend(slots.map(|(edge, slot)| (flow.points[edge], Action::Count(slot))));
        };
        let header = |index: usize| Point { offset: flow.loop_bodies[index], when: When::Before };
        let starts = [flow.points[0]].into_iter().chain((0..flow.loops.len()).map(header));
        list.extend(starts.map(|start| (start, Action::Checkpoint(period as i32))));
        let point = |edge: usize| flow.points.get(edge).copied().unwrap_or_else(|| header(edge - flow.points.len()));
        list.extend(slots.map(|(edge, slot)| (point(edge), Action::SampledCount(slot))));
    }

    /// What one counted pass stands for.
    pub fn scale(&self) -> u64 {
        self.sampled.as_ref().map_or(1, |sampled| sampled.0.into())
    }

    /// Whether a frame that stands at `position` is in the middle of what is counted. A pass ends before its back edge.
    pub fn holds(&self, position: u32) -> bool {
        let is_on_back_edge =
            || self.flow.loops.binary_search_by_key(&position, |&header| self.flow.offset(header)).is_ok();
        self.sampled.is_none() || !is_on_back_edge()
    }

    /// Every count, from the value of each slot and the frames that have stopped, or resumed, at each position.
    pub fn rebuild(&self, probed: &[u64], stops: &[(u32, u64)], resumed: &[(u32, u64)]) -> FlowCounts {
        let signed = stops.iter().map(|it| (it.0, it.1 as i64)).chain(resumed.iter().map(|it| (it.0, -(it.1 as i64))));
        let stranded = signed.filter_map(|(at, frames)| Some((self.flow.locate(at)?.0, frames)));
        self.edges.rebuild(self.sampled.as_ref().map_or(&self.flow.graph, |sampled| &sampled.1), probed, stranded)
    }
}

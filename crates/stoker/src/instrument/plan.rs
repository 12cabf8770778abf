//! Which edges of a function are counted, and how every other count follows from theirs.

use stoker_abi::probe::Action;
use stoker_module::flow::Flow;
use stoker_module::instr::Callee;
use stoker_profile::{FlowCounts, ProbePlan};

use super::List;

/// How a function is counted. Its code in every tier adds to the same slots, so a frame can change tier at any time.
pub(crate) struct Plan {
    pub flow: Flow,
    edges: ProbePlan,
    /// The slot of the first probed edge. The rest follow.
    pub first_slot: u32,
    /// Whether another run would give it the same slots.
    pub is_repeatable: bool,
}

impl Plan {
    /// A plan that has yet to be given its slots.
    pub fn new(flow: Flow) -> Self {
        Self { edges: ProbePlan::new(&flow.graph), flow, first_slot: 0, is_repeatable: false }
    }

    /// How many slots count its edges.
    pub fn slots(&self) -> u32 {
        self.edges.probed().len() as u32
    }

    /// The offsets of the calls through a table or a reference, in order.
    fn indirect_calls(&self) -> impl Iterator<Item = u32> {
        self.flow.calls.iter().filter(|call| !matches!(call.1, Callee::Direct(_))).map(|call| call.0)
    }

    /// How many follow those: two for each such call, for its usual target and the count of that.
    pub fn target_slots(&self) -> u32 {
        2 * self.indirect_calls().count() as u32
    }

    /// Each such call's offset, with the first of its two.
    pub fn targets(&self) -> impl Iterator<Item = (u32, u32)> {
        self.indirect_calls().zip((self.first_slot + self.slots()..).step_by(2))
    }

    /// `count` gives the probe for a slot.
    pub fn add_probes(&self, list: &mut List, count: impl Fn(u32) -> Action) {
        let points = self.edges.probed().iter().map(|edge| self.flow.points[edge.index()]);
        list.extend(points.zip((self.first_slot..).map(count)));
    }

    /// Every count, from the value of each slot and the frames that have stopped, or resumed, at each position.
    pub fn rebuild(&self, probed: &[u64], stops: &[(u32, u64)], resumed: &[(u32, u64)]) -> FlowCounts {
        let signed = stops.iter().map(|it| (it.0, it.1 as i64)).chain(resumed.iter().map(|it| (it.0, -(it.1 as i64))));
        let stranded = signed.filter_map(|(at, frames)| Some((self.flow.locate(at)?.0, frames)));
        self.edges.rebuild(&self.flow.graph, probed, stranded)
    }
}

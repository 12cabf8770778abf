//! Seeing through the dispatch that all of Go's jumps go by, so that a line is entered from where its source says.

use stoker_profile::{Edge, Node};

use super::Code;
use super::executions::Arrivals;
use crate::total;

impl Code<'_> {
    /// The block that an edge leads to, or for one of Go's jumps the block that it is to.
    pub(super) fn target(&self, edge: Edge) -> Node {
        self.jumps.targets.get(&edge).copied().unwrap_or(self.flow.graph.ends(edge).1)
    }

    /// Takes the jumps out of what came from the dispatch, since they have arrived by their own [`target`](Self::target). The
    /// rest began a call, or resumed a goroutine, which goes on as if the call in the block before had just returned.
    pub(super) fn bypass_dispatch(&self, arrivals: &mut Arrivals) {
        let Some(dispatch) = self.jumps.dispatch else { return };
        let mut jumped = vec![Vec::new(); arrivals.len()];
        self.jumps.targets.iter().for_each(|(&edge, to)| jumped[to.index()].push(self.edge(edge)));
        for (index, (arrivals, jumped)) in arrivals.iter_mut().zip(jumped).enumerate() {
            let dispatched = total(arrivals.extract_if(.., |arrival| arrival.0 == dispatch).map(|arrival| arrival.1));
            let rest = dispatched.saturating_sub(total(jumped));
            if rest != 0 {
                arrivals.push((Node::new(index.saturating_sub(1)), rest));
            }
        }
    }
}

//! Where Go's jumps go. Each sets a local to its target's PC, and branches back to the dispatch at the head of the function.

use std::collections::HashMap;

use stoker_profile::{Edge, Node};
use wasmparser::BinaryReader;

use crate::flow::Flow;
use crate::probe::When;
use crate::{Module, Opcode};

/// The jumps of a function. One that is not Go's has none.
#[derive(Default)]
pub struct GoJumps {
    /// The block that they all go through.
    pub dispatch: Option<Node>,
    /// For each edge back to that, the block that control goes on to.
    pub targets: HashMap<Edge, Node>,
}

impl Module {
    /// Follows each jump in the flow of one of its functions.
    pub fn go_jumps(&self, flow: &Flow) -> GoJumps {
        self.is_go().then(|| self.follow_jumps(flow)).flatten().unwrap_or_default()
    }

    fn follow_jumps(&self, flow: &Flow) -> Option<GoJumps> {
        let arm = |edge: Edge| match flow.points[edge.index()].when {
            When::Arm(pc) => Some((flow.graph.ends(edge), pc)),
            _ => None,
        };
        let arms: Vec<_> = flow.graph.edges().filter_map(arm).collect();
        let dispatch = arms.iter().map(|((from, _), _)| *from).min()?;
        let sections: HashMap<u32, Node> =
            arms.into_iter().filter(|((from, _), _)| *from == dispatch).map(|((_, to), pc)| (pc, to)).collect();

        let target = |edge: Edge| {
            let (from, to) = flow.graph.ends(edge);
            let instrs = (to == dispatch && from > to).then(|| &flow.instrs[flow.span(from)])?;
            let [.., (constant, Opcode::I32Const), (_, Opcode::LocalSet), (_, Opcode::Br)] = *instrs else {
                return None;
            };
            let pc = BinaryReader::new(&self.bytes()[constant as usize + 1..], 0).read_var_i32().ok()?;
            Some((edge, *sections.get(&pc.cast_unsigned())?))
        };
        Some(GoJumps { dispatch: Some(dispatch), targets: flow.graph.edges().filter_map(target).collect() })
    }
}

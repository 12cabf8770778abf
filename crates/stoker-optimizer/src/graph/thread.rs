//! Recovers the `goto`s that a producer had to disguise.
//!
//! Wasm has no `goto`, so Go for all its jumps, and LLVM for those of irreducible loops, set a local to a
//! constant and branch to a `br_table` on that local. Going straight to the arm saves an indirect jump.
//! It also spares the register allocator a point where every variable of every arm is live.

use smallvec::SmallVec;
use stoker_module::instr::Instr;

use super::{Exit, Graph, NodeId, Op, VariableId};

/// How many nodes of probes and polls may come before the `br_table`: an edge's, and a latch.
const MAX_DETOUR: usize = 2;

impl Graph<'_> {
    /// Sends each edge that leads to a `br_table` with a known operand to the arm that it would take.
    pub fn thread_jumps(&mut self) {
        for node in 0..self.nodes.len() {
            if self.nodes[node].exit != Exit::Switch {
                for edge in self.nodes[node].successors.clone() {
                    self.successors[edge] = self.shortcut(node, self.successors[edge]).unwrap_or(self.successors[edge]);
                }
            }
        }
    }

    fn shortcut(&mut self, from: NodeId, mut to: NodeId) -> Option<NodeId> {
        let mut skipped = SmallVec::<[NodeId; MAX_DETOUR + 1]>::new();
        while skipped.len() < MAX_DETOUR && self.nodes[to].exit == Exit::Goto && self.work(to).next().is_none() {
            skipped.push(to);
            to = self.successors(to)[0];
        }
        let index = self.final_constant(from, self.selector(to)?)?;
        let arms = self.successors(to);
        let mut target = arms[(index as usize).min(arms.len() - 1)];
        skipped.push(to);
        self.nodes[to].bypassed = true;

        // Probes must still run, so the nodes that have any are copied. A poll is there to break cycles,
        // and each of those has a jump that goes backwards.
        let backwards = self.nodes[target].order <= self.nodes[from].order;
        let needed = |(_, op): &(u32, Op<'_>)| matches!(op, Op::Probe(..)) || (backwards && matches!(op, Op::Poll));
        for &node in skipped.iter().rev() {
            if self.ops(node).iter().any(needed) {
                let copy = self.add_node(self.nodes[node].clone());
                self.connect(copy, Exit::Goto, &[target]);
                target = copy;
            }
        }
        Some(target)
    }

    /// A node's ops, but for those that the program cannot notice.
    fn work(&self, node: NodeId) -> impl Iterator<Item = &Op<'_>> {
        self.ops(node).iter().map(|(_, op)| op).filter(|op| !matches!(op, Op::Probe(..) | Op::Poll))
    }

    /// The variable that a node switches on, if that is all it does.
    fn selector(&self, node: NodeId) -> Option<VariableId> {
        let mut work = self.work(node);
        match (self.nodes[node].exit, work.next(), work.next()) {
            (Exit::Switch, Some(&Op::Get(variable)), None) => Some(variable),
            _ => None,
        }
    }

    /// The constant that a node leaves in a variable, if it leaves one.
    fn final_constant(&self, node: NodeId, wanted: VariableId) -> Option<u64> {
        let ops = self.ops(node);
        let assignment = ops
            .iter()
            .rposition(|(_, op)| matches!(*op, Op::Set(variable) | Op::Keep { variable, .. } if variable == wanted))?;
        match ops[..=assignment] {
            [.., (_, Op::Instr(Instr::Const(_, bits))), (_, Op::Set(_) | Op::Keep { depth: 0, .. })] => Some(bits),
            _ => None,
        }
    }
}

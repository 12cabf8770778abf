//! Sends a jump past the tests whose outcome it has already decided.
//!
//! Wasm has no `goto`, so Go for all its jumps, and LLVM for those of irreducible loops, set a local to a constant and
//! branch to a test of that local. An inlined function that returns a constant to a test looks the same. Going straight
//! to the outcome saves a jump that is often indirect. It also spares the register allocator a point where every
//! variable of every outcome is live.

use smallvec::SmallVec;
use stoker_module::Repr;
use stoker_module::instr::{Cmp, Instr, IntBinary};

use super::{Graph, Node, NodeId, Op, Terminator, VariableId};

/// How many nodes a jump may be sent past, and how many ops each may have. Those that have an effect are copied.
const MAX_NODES: usize = 8;
const MAX_OPS: usize = 12;

/// A run of the nodes that follow one, with the constants that it has left.
struct Trial<'g, 'm> {
    graph: &'g Graph<'m>,
    from: NodeId,
    /// What the run has put in variables, the latest last.
    assigned: SmallVec<[(VariableId, Option<u32>); 4]>,
}

impl Trial<'_, '_> {
    /// Which successor a node goes to, if that is certain and the node only moves and tests values.
    fn run(&mut self, node: NodeId) -> Option<NodeId> {
        let (ops, successors) = (self.graph.ops(node), self.graph.successors(node));
        let mut stack = SmallVec::<[Option<u32>; 4]>::new();
        if ops.len() > MAX_OPS {
            return None;
        }
        for (_, op) in ops {
            let mut binary = |op: fn(u32, u32) -> u32| {
                let (right, left) = (stack.pop()?, stack.pop()?);
                Some(left.zip(right).map(|(left, right)| op(left, right)))
            };
            let result = match *op {
                Op::Instr(Instr::Compare(Repr::I32, Cmp::Eq)) => binary(|a, b| (a == b).into())?,
                Op::Instr(Instr::Compare(Repr::I32, Cmp::Ne)) => binary(|a, b| (a != b).into())?,
                Op::Instr(Instr::IntBinary(Repr::I32, IntBinary::And)) => binary(|a, b| a & b)?,
                Op::Instr(Instr::Eqz(Repr::I32)) => stack.pop()?.map(|a| (a == 0).into()),
                Op::Instr(Instr::Const(Repr::I32, bits)) => Some(bits as u32),
                Op::Equals(wanted) => stack.last()?.map(|a| (a == wanted).into()),
                Op::Get(variable) => self.value(variable),
                Op::Set(variable) => {
                    self.assigned.push((variable, stack.pop()?));
                    continue;
                }
                Op::Keep { depth, variable } => {
                    self.assigned.push((variable, *stack.iter().nth_back(depth)?));
                    continue;
                }
                Op::Probe(..) | Op::Poll => continue,
                _ => return None,
            };
            stack.push(result);
        }
        match self.graph.nodes[node].terminator {
            Terminator::Goto => Some(successors[0]),
            Terminator::Branch => Some(successors[usize::from(stack.pop()?? == 0)]),
            Terminator::Switch => Some(successors[(stack.pop()?? as usize).min(successors.len() - 1)]),
            _ => None,
        }
    }

    fn value(&self, variable: VariableId) -> Option<u32> {
        match self.assigned.iter().rfind(|assignment| assignment.0 == variable) {
            Some(assignment) => assignment.1,
            None => self.graph.final_constant(self.from, variable),
        }
    }
}

impl Graph<'_> {
    /// Sends each edge that leads to tests with known operands to where those would take it.
    pub fn thread_jumps(&mut self) {
        for node in 0..self.nodes.len() {
            if self.nodes[node].terminator != Terminator::Switch {
                for edge in self.nodes[node].successors.clone() {
                    self.successors[edge] = self.shortcut(node, self.successors[edge]);
                }
            }
        }
    }

    fn shortcut(&mut self, from: NodeId, to: NodeId) -> NodeId {
        let mut trial = Trial { graph: self, from, assigned: SmallVec::new() };
        let path: SmallVec<[NodeId; MAX_NODES + 1]> =
            std::iter::successors(Some(to), |&node| trial.run(node)).take(MAX_NODES + 1).collect();
        drop(trial);
        let is_test = |&node: &NodeId| self.nodes[node].terminator != Terminator::Goto;
        let Some(last_test) = path[..path.len() - 1].iter().rposition(is_test) else { return to };

        // A poll is there to break cycles, and each of those has a jump that goes backwards. A `catch` clause stands at
        // the start of its `try_table` but is reached from within, so any jump of its own may be that one.
        let mut target = path[last_test + 1];
        let order = self.nodes[target].order;
        let is_clause = self.ops(from).iter().any(|(_, op)| matches!(op, Op::Unpack(_)));
        let backwards = is_clause || order <= self.nodes[from].order;
        let has_effect = |(_, op): &(u32, Op<'_>)| match op {
            Op::Poll => backwards,
            _ => matches!(op, Op::Probe(..) | Op::Set(_) | Op::Keep { .. }),
        };
        for &node in path[..=last_test].iter().rev() {
            self.nodes[node].bypassed = true;
            if self.ops(node).iter().any(has_effect) {
                let copy = self.add_node(Node { order, ..self.nodes[node].clone() });
                self.connect(copy, Terminator::Goto, &[target]);
                target = copy;
            }
        }
        target
    }

    /// The constant that a node leaves in a variable, if it leaves one.
    fn final_constant(&self, node: NodeId, wanted: VariableId) -> Option<u32> {
        let mut ops = self.ops(node).iter().rev().map(|(_, op)| op);
        let assignment =
            ops.find(|op| matches!(**op, Op::Set(variable) | Op::Keep { variable, .. } if variable == wanted))?;
        match (assignment, ops.find(|op| !matches!(op, Op::Keep { .. } | Op::Probe(..)))?) {
            (Op::Set(_) | Op::Keep { depth: 0, .. }, &Op::Instr(Instr::Const(Repr::I32, bits))) => Some(bits as u32),
            _ => None,
        }
    }
}

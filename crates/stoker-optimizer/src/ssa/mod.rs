//! Plans pruned SSA form, as Cytron and others do, for 64 variables at a time.
//!
//! A node takes a parameter for a variable only if that is live there and two definitions of it meet. With
//! this known beforehand, every branch is written once with all its arguments, and Cranelift, which never
//! removes a dead parameter, is given none. Building SSA on demand instead would cost a table entry for
//! each variable in each block, and leave needless parameters on the headers of nested loops.

mod dominators;
mod sets;

use self::dominators::Dominators;
use self::sets::{Sets, unite};
use crate::graph::{Graph, NodeId, Op, VariableId};

/// Keeps the analyses, and the size of what they ask of Cranelift, linear in the size of the function.
struct Budget(usize);

impl Budget {
    /// In steps, each about an operation on a word.
    const BASE: usize = 1 << 22;
    const PER_OP: usize = 256;

    /// What a word of memory counts as.
    const WORD: usize = 8;
    /// What a branch's argument counts as: each is an operand for the register allocator.
    const ARGUMENT: usize = 16;
    /// How many live ranges the allocator is allowed to sort for one step.
    const MERGES_PER_STEP: usize = 8;
    /// How many enclosing loops Cranelift is allowed to search for one step, when it hoists an instruction.
    const LOOPS_PER_STEP: usize = 4;

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.0.checked_sub(steps).map(|left| self.0 = left)
    }
}

/// How a sorted graph's variables become SSA values.
pub struct Plan {
    /// The nodes in a preorder of the dominator tree, each with its depth there.
    pub order: Vec<(NodeId, usize)>,
    live: Sets,
    params: Sets,
}

impl Plan {
    /// Gives up on a graph that would take too long, whose variables must then stay in memory.
    pub fn new(graph: &Graph<'_>) -> Option<Self> {
        let budget = &mut Budget(Budget::BASE + Budget::PER_OP * graph.size());
        let width = Sets::width(graph.variables.len());
        budget.spend(3 * graph.nodes.len() * width * Budget::WORD)?;

        let (mut live, assigned) = reads_and_writes(graph, width);
        propagate_liveness(graph, &mut live, &assigned, budget)?;
        let dominators = Dominators::new(graph, budget)?;
        let params = place_params(graph, &dominators, &live, assigned, budget)?;
        let mut webs = vec![0; graph.variables.len()];
        for node in 0..graph.nodes.len() {
            // The allocator merges a variable's parameters one by one, and sorts what it has each time.
            for variable in params.iter(node) {
                webs[variable] += 1;
                budget.spend(webs[variable] / Budget::MERGES_PER_STEP)?;
            }
            budget.spend((graph.ops(node).len() + 1) * graph.nodes[node].depth as usize / Budget::LOOPS_PER_STEP)?;
            // On-stack replacement stores every live variable.
            let osr_exits = graph.ops(node).iter().filter(|(_, op)| matches!(op, Op::Countdown(_))).count();
            let arguments = params.len(node) * dominators.predecessors(node).len() + live.len(node) * osr_exits;
            budget.spend(live.len(node) + arguments * Budget::ARGUMENT)?;
        }
        Some(Self { order: dominators.preorder(), live, params })
    }

    /// The variables whose values at the start of a node may yet be read.
    pub fn live(&self, node: NodeId) -> impl Iterator<Item = VariableId> {
        self.live.iter(node)
    }

    /// The variables that a node takes as parameters.
    pub fn params(&self, node: NodeId) -> impl Iterator<Item = VariableId> {
        self.params.iter(node)
    }
}

/// For each node, the variables that it reads before writing them, and those that it writes.
fn reads_and_writes(graph: &Graph<'_>, width: usize) -> (Sets, Sets) {
    let mut reads = Sets::new(graph.nodes.len(), width);
    let mut writes = reads.clone();
    for node in 0..graph.nodes.len() {
        for (_, op) in graph.ops(node) {
            match *op {
                Op::Get(variable) if !writes.contains(node, variable) => reads.insert(node, variable),
                Op::Set(variable) | Op::Keep { variable, .. } => writes.insert(node, variable),
                _ => {}
            }
        }
    }
    (reads, writes)
}

fn propagate_liveness(graph: &Graph<'_>, live: &mut Sets, assigned: &Sets, budget: &mut Budget) -> Option<()> {
    let mut live_out = vec![0; Sets::width(graph.variables.len())];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for node in (0..graph.nodes.len()).rev() {
            budget.spend((1 + graph.successors(node).len()) * (1 + live_out.len()))?;
            live_out.fill(0);
            graph.successors(node).iter().for_each(|&successor| unite(&mut live_out, live.row(successor)));
            changed |= live.grow(node, live_out.iter().zip(assigned.row(node)).map(|(live, killed)| live & !killed));
        }
    }
    Some(())
}

/// A join is in the dominance frontier of just those nodes that lie, in the tree, between its predecessors
/// and its dominator. It takes what they define, and its parameters are definitions in their turn.
fn place_params(
    graph: &Graph<'_>,
    dominators: &Dominators,
    live: &Sets,
    mut defined: Sets,
    budget: &mut Budget,
) -> Option<Sets> {
    let (count, width) = (graph.nodes.len(), Sets::width(graph.variables.len()));
    let mut params = Sets::new(count, width);
    let mut arriving = vec![0; width];
    let (mut visit, mut last_visits) = (0_usize, vec![0; count]);
    let mut changed = true;
    while std::mem::take(&mut changed) {
        budget.spend(count)?;
        for join in (0..count).filter(|&node| dominators.predecessors(node).len() > 1) {
            visit += 1;
            arriving.fill(0);
            for &(mut node) in dominators.predecessors(join) {
                budget.spend(1 + width)?;
                while node != dominators.parent(join) && std::mem::replace(&mut last_visits[node], visit) != visit {
                    budget.spend(1 + width)?;
                    unite(&mut arriving, defined.row(node));
                    node = dominators.parent(node);
                }
            }
            params.grow(join, arriving.iter().zip(live.row(join)).map(|(defined, live)| defined & live));
            changed |= defined.grow(join, params.row(join).iter().copied());
        }
    }
    Some(params)
}

//! Walks the graph, and writes the branches between its nodes.

use std::collections::HashMap;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, BlockArg, BlockCall, InstBuilder, JumpTableData, Value};
use smallvec::SmallVec;
use stoker_abi::Trap;
use stoker_module::Repr;

use super::exceptions::Protection;
use super::{Frame, Translator, ir_type};
use crate::backend::trap_codes;
use crate::graph::{NodeId, Op, Terminator};

/// A `br_table` with no more runs of like arms than this is cheaper as comparisons. A jump through a table
/// takes eight instructions, and is harder to predict.
const MAX_TESTED_RUNS: usize = 4;

impl Translator<'_> {
    /// Translates every node, beginning in the current block.
    pub fn walk(&mut self, frame: &mut Frame<'_>) {
        let graph = frame.graph;
        let (in_degrees, cold) = (graph.in_degrees(), graph.cold_nodes());
        let mut continues = true;
        for index in 0..graph.nodes.len() {
            let (node, depth) = frame.plan.map_or((index, 0), |plan| plan.order[index]);
            frame.descend(depth);
            if !continues {
                self.begin_node(frame, node, cold[node]);
            }
            self.stack.clear();
            for (position, op) in graph.ops(node) {
                self.set_position(*position);
                self.op(frame, node, op);
            }
            // A node's only successor, if it has no other predecessor, is next in either order.
            let next = (graph.nodes[node].terminator == Terminator::Goto).then(|| graph.successors(node)[0]);
            continues = next.is_some_and(|next| in_degrees[next] == 1 && (cold[next] || !cold[node]));
            if !continues {
                self.terminate(frame, node);
            }
        }
    }

    fn begin_node(&mut self, frame: &mut Frame<'_>, node: NodeId, cold: bool) {
        self.recent.clear();
        let block = self.block_of(frame, node);
        self.is_cold = cold;
        self.begin_block(block);
        for variable in frame.params(node) {
            let repr = frame.graph.variables[variable].repr;
            let param = self.cursor.func.dfg.append_block_param(block, ir_type(repr));
            if repr == Repr::Ref {
                self.references.add_choice(param);
            }
            self.set(frame, variable, param);
        }
    }

    fn op(&mut self, frame: &mut Frame<'_>, node: NodeId, op: &Op<'_>) {
        match *op {
            Op::Instr(ref instr) => self.instr(instr),
            Op::Select(bias) => self.select(bias),
            Op::Call(callee) => self.call(callee),
            Op::TailCall(callee) => self.tail_call(callee),
            Op::Throw(tag) => self.throw(tag),
            Op::ThrowRef => self.throw_ref(),
            Op::Get(variable) => self.nullary(|this| this.get(frame, variable)),
            Op::Set(variable) => {
                let value = self.pop();
                self.set(frame, variable, value);
            }
            Op::Keep { depth, variable } => {
                let value = self.peek(depth);
                self.set(frame, variable, value);
            }
            Op::Element(table) => self.element(table),
            Op::Refers(function) => self.refers(function),
            Op::Equals(number) => {
                let operand = self.peek(0);
                self.nullary(|this| this.ins().icmp_imm_u(IntCC::Equal, operand, i64::from(number)));
            }
            Op::Holds { table, index, function } => self.holds(table, index, function),
            Op::Reference(function) => self.nullary(|this| this.own_reference(function)),
            Op::Missed(offset) => self.count_miss(frame.function, offset),
            Op::ColdCall => self.count_cold_call(frame.function),
            Op::IsObject => self.is_object(),
            Op::HasType(ty) => self.has_type(ty),
            Op::CheckCallee(callee) => self.check_callee(callee),
            Op::Passes(cast) => {
                let reference = self.peek(0);
                self.nullary(|this| this.passes(cast, reference));
            }
            Op::Protect(tags) => self.protection = Protection::Wanted(tags),
            Op::HasTag(tag) => self.nullary(|this| this.has_tag(tag)),
            Op::Unpack(catch) => self.unpack(catch),
            Op::CallingContext => self.nullary(Self::current_context),
            Op::ResumeContext => {
                let caller = self.pop();
                self.leave_context(Some(caller));
            }
            Op::Probe(action, offset) => self.probe(action, offset),
            Op::Poll => self.poll(),
            Op::Countdown(index) => self.count_back_edge(frame, node, frame.graph.loops[index]),
        }
    }

    fn terminate(&mut self, frame: &mut Frame<'_>, node: NodeId) {
        let graph = frame.graph;
        let successors = graph.successors(node);
        self.set_position(graph.nodes[node].position);
        match graph.nodes[node].terminator {
            Terminator::Goto => self.jump(frame, successors[0]),
            Terminator::Branch => self.branch(frame, node, successors[0], successors[1]),
            Terminator::Switch => self.switch(frame, successors, graph.nodes[node].bypassed),
            Terminator::Invoke => {
                let Protection::Made(caught) = std::mem::replace(&mut self.protection, Protection::None) else {
                    unreachable!("the node has made a protected call")
                };
                self.jump(frame, successors[0]);
                self.begin_cold_block(caught);
                self.jump(frame, successors[1]);
            }
            Terminator::Return => self.leave(self.module.function_type(frame.function).results()),
            Terminator::TailCall => {}
            Terminator::Unreachable => self.unreachable(),
        }
    }

    fn block_of(&mut self, frame: &mut Frame<'_>, node: NodeId) -> Block {
        *frame.blocks[node].get_or_insert_with(|| self.new_block())
    }

    fn edge(&mut self, frame: &mut Frame<'_>, to: NodeId) -> (Block, SmallVec<[BlockArg; 16]>) {
        (self.block_of(frame, to), frame.params(to).map(|variable| self.get(frame, variable).into()).collect())
    }

    fn jump(&mut self, frame: &mut Frame<'_>, to: NodeId) {
        let (block, arguments) = self.edge(frame, to);
        self.ins().jump(block, &arguments);
    }

    /// Jumps if `condition` is zero, and otherwise goes on in a new block.
    fn jump_unless(&mut self, frame: &mut Frame<'_>, condition: Value, to: NodeId) {
        let (next, (block, arguments)) = (self.new_block(), self.edge(frame, to));
        self.ins().brif(condition, next, &[], block, &arguments);
        self.begin_block(next);
    }

    /// Cranelift lays out the second target first. That should be the likelier. Failing a profile, the producer
    /// has usually put it first, and a loop's body comes before its exits. A back edge has no say.
    fn branch(&mut self, frame: &mut Frame<'_>, from: NodeId, mut if_true: NodeId, mut if_false: NodeId) {
        let mut condition = self.pop_condition();
        let (graph, nodes) = (frame.graph, &frame.graph.nodes);
        let true_is_first = match *graph.odds(from) {
            [yes, no] if yes != no && nodes[if_true].depth == nodes[if_false].depth && if_false > from => yes > no,
            _ => nodes[if_true].order < nodes[if_false].order,
        };
        if if_true > from && true_is_first {
            (condition, if_true, if_false) = (self.is_zero(condition), if_false, if_true);
        }
        let (first, second) = (self.edge(frame, if_true), self.edge(frame, if_false));
        self.ins().brif(condition, first.0, &first.1, second.0, &second.1);
    }

    /// Arms that pass arguments go through a block for each distinct target. So the arguments are listed
    /// once, however many arms share them, and are computed only if that target is chosen.
    fn switch(&mut self, frame: &mut Frame<'_>, successors: &[NodeId], bypassed: bool) {
        let index = self.pop();
        let runs = successors.chunk_by(|a, b| a == b);
        if runs.clone().count() <= MAX_TESTED_RUNS {
            return self.test_in_turn(frame, index, runs);
        }
        if bypassed {
            // What still comes this way has mostly come from above, with the selector as yet unset.
            self.jump_unless(frame, index, successors[0]);
        }
        let mut blocks = HashMap::new();
        let mut relays = Vec::new();
        let mut arms = Vec::with_capacity(successors.len());
        for &to in successors {
            let block = *blocks.entry(to).or_insert_with(|| match frame.params(to).next() {
                Some(_) => relays.push_mut((self.new_block(), to)).0,
                None => self.block_of(frame, to),
            });
            arms.push(BlockCall::new(block, [], &mut self.cursor.func.dfg.value_lists));
        }
        let default = arms.pop().expect("a table has a default");
        let table = self.cursor.func.create_jump_table(JumpTableData::new(default, &arms));
        self.ins().br_table(index, table);
        for (relay, to) in relays {
            self.begin_block(relay);
            self.jump(frame, to);
        }
    }

    /// A switch as comparisons, one for each run of arms with the same target but the last.
    fn test_in_turn<'n>(
        &mut self,
        frame: &mut Frame<'_>,
        index: Value,
        mut runs: impl DoubleEndedIterator<Item = &'n [NodeId]>,
    ) {
        let default = runs.next_back().expect("a table has a default")[0];
        let mut end = 0;
        for run in runs {
            end += run.len() as i64;
            let beyond = self.ins().icmp_imm_u(IntCC::UnsignedGreaterThanOrEqual, index, end);
            self.jump_unless(frame, beyond, run[0]);
        }
        self.jump(frame, default);
    }

    fn unreachable(&mut self) {
        if self.settings.exact_traps {
            // Cranelift makes a branch to a block that only traps into a trap at the branch's position.
            self.ins().sequence_point();
        }
        self.ins().trap(trap_codes::encode(Trap::Unreachable));
    }
}

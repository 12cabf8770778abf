//! Turns Wasm's blocks, and the branches out of them, into nodes and edges.

use std::collections::HashMap;

use stoker_abi::probe::When;
use stoker_module::instr::{BlockType, BrTable, Instr, arms};
use stoker_module::{Block, BlockKind, Cast, Repr};

use super::build::Builder;
use super::inline::Activation;
use super::{Loop, NodeId, Op, Terminator};

/// How much likelier a branch hint is taken to make its side.
const HINTED_ODDS: u32 = 100;

/// What a branch to an open block must know.
#[derive(Clone, Copy)]
pub(super) struct Label {
    /// How many operands lie beneath it.
    pub base: usize,
    /// How many a branch to it carries.
    arity: usize,
    /// Where such a branch goes.
    target: NodeId,
    /// Whether there has been one.
    reached: bool,
    /// The second arm of an `if`, until that begins.
    otherwise: Option<NodeId>,
    /// A loop's index in [`Graph::loops`](super::Graph::loops), unless it is inlined.
    loop_index: Option<usize>,
}

impl Builder<'_, '_> {
    pub fn leave(&mut self) {
        self.probes(self.offset, When::Leaving);
        if self.is_inlining() {
            self.jump((self.labels.len() - self.current().labels) as u32);
        } else {
            self.stop(Terminator::Return, self.job.module.function_type(self.job.function).results().len());
        }
    }

    fn open_block(&mut self, kind: BlockKind, ty: BlockType, base: usize) {
        let (arity, target) = (kind.label_types(ty, self.job.module).len(), self.node());
        let label = Label { base, arity, target, reached: false, otherwise: None, loop_index: None };
        self.labels.open(kind, ty, self.offset, label);
    }

    pub fn begin_block(&mut self, kind: BlockKind, ty: BlockType) {
        self.open_block(kind, ty, self.operands.height() - ty.params(self.job.module).len());
    }

    /// Begins a block that has no parameters, whatever its type says, on the operands below `base`.
    pub fn begin_block_above(&mut self, base: usize, ty: BlockType) {
        self.open_block(BlockKind::Plain, ty, base);
    }

    /// Back edges meet at a latch, which does whatever entering the loop from above does not.
    pub fn begin_loop(&mut self, ty: BlockType) {
        let (header, height) = (self.node(), self.operands.height());
        let index = (!self.is_inlining()).then_some(self.graph.loops.len());
        if index.is_some() {
            let (start, order) = (self.offset, self.order);
            self.graph.loops.push(Loop { start, end: start, height, header, start_order: order, end_order: order });
        }
        self.goto(header, height, 0);
        self.begin_block(BlockKind::Loop, ty);
        self.label(0).loop_index = index;
        self.depth += 1;

        let latch = self.label(0).target;
        self.begin(latch);
        self.probes(self.offset, When::BackEdge);
        if self.job.settings.yieldpoints {
            self.emit(Op::Poll);
        }
        if let Some(index) = index.filter(|_| self.job.settings.countdowns) {
            self.emit(Op::Countdown(index));
        }
        self.goto(header, height, 0);
        // The node above the loop also ends at this offset, but the latch lies within the loop.
        self.graph.nodes[latch].order += 1;
        self.begin(header);
    }

    pub fn begin_if(&mut self, ty: BlockType) {
        let node = self.close_with_test(false);
        let (then, otherwise) = (self.node(), self.node());
        self.graph.connect(node, Terminator::Branch, &[then, otherwise]);
        self.weigh_branch(node);
        self.begin_block(BlockKind::Then, ty);
        self.label(0).otherwise = Some(otherwise);
        self.begin(then);
        self.probes(self.offset, When::Taken);
    }

    /// Begins the second arm, if the innermost block is an `if` that still lacks one.
    pub fn begin_else(&mut self) {
        let Some(otherwise) = self.label(0).otherwise.take() else { return };
        if self.open.is_some() {
            self.jump(0);
        }
        let Block { ty, offset, data: label, .. } = *self.labels.enter_else();
        self.operands.reset(label.base, ty.params(self.job.module));
        self.begin(otherwise);
        self.probes(offset, When::NotTaken);
    }

    pub fn end(&mut self) {
        self.begin_else();
        if matches!(self.labels.label(0).kind, BlockKind::Try | BlockKind::Catch) {
            self.end_try(self.labels.target(0));
        }
        let Block { kind, ty, data: Label { base, arity, target, reached, loop_index, .. }, .. } = self.labels.close();
        if kind == BlockKind::TryTable {
            self.handlers.leave(self.labels.len());
        }
        if kind == BlockKind::Loop {
            self.depth -= 1;
            if let Some(index) = loop_index {
                self.graph.loops[index].end = self.offset;
                self.graph.loops[index].end_order = self.order;
            }
        } else if reached {
            if self.open.is_some() {
                self.goto(target, base, arity);
            }
            self.operands.reset(base, ty.results(self.job.module));
            self.begin(target);
        }
    }

    fn label(&mut self, depth: u32) -> &mut Label {
        &mut self.labels.label(depth).data
    }

    pub fn jump(&mut self, depth: u32) {
        self.label(depth).reached = true;
        let Label { target, base, arity, .. } = *self.label(depth);
        self.goto(target, base, arity);
    }

    /// Between nodes: where a conditional branch to a label leads. If there are probes to run or operands
    /// to move on the way, that is a node of its own.
    fn edge(&mut self, depth: u32, when: When) -> NodeId {
        let Label { target, base, arity, .. } = *self.label(depth);
        if (arity == 0 || base + arity == self.operands.height()) && self.actions(self.offset, when).is_empty() {
            self.label(depth).reached = true;
            return target;
        }
        let node = self.node();
        self.begin(node);
        self.probes(self.offset, when);
        self.jump(depth);
        node
    }

    /// Begins the node that follows a branch when it is not taken.
    fn fall_through(&mut self) -> NodeId {
        let next = self.node();
        self.begin(next);
        self.probes(self.offset, When::NotTaken);
        next
    }

    pub fn branch_if(&mut self, depth: u32) {
        let node = self.close_with_test(false);
        let successors = [self.edge(depth, When::Taken), self.fall_through()];
        self.graph.connect(node, Terminator::Branch, &successors);
        self.weigh_branch(node);
    }

    pub fn branch_on_cast(&mut self, depth: u32, cast: Cast, on_success: bool) {
        self.cast(cast, |this, outcome| {
            if let Some(passes) = outcome {
                return this.push_outcome(passes == on_success);
            }
            this.operands.fetch(1);
            this.operands.replace(this.operands.height(), [Repr::I32]);
            this.emit(Op::Passes(cast));
            if !on_success {
                this.emit(Op::Instr(Instr::Eqz(Repr::I32)));
            }
        });
        self.branch_if(depth);
    }

    pub fn branch_on_null(&mut self, depth: u32) {
        let node = self.close_with_test(true);
        let taken = self.edge(depth, When::Taken);
        self.operands.push_reference();
        let next = self.fall_through();
        self.graph.connect(node, Terminator::Branch, &[next, taken]);
    }

    pub fn branch_on_non_null(&mut self, depth: u32) {
        let node = self.close_with_test(true);
        self.operands.push_reference();
        let taken = self.edge(depth, When::Taken);
        self.operands.reset(self.operands.height() - 1, &[]);
        let next = self.fall_through();
        self.graph.connect(node, Terminator::Branch, &[taken, next]);
    }

    pub fn switch(&mut self, table: &BrTable<'_>) {
        let profile = self.current().profile.clone();
        let counts = profile.as_ref().and_then(|profile| profile.switch(self.offset));
        let counts = counts.filter(|counts| counts.len() == table.len() as usize + 1).unwrap_or_default();
        self.test_usual_arms(counts, |this, arm| {
            this.probes(this.offset, When::Arm(arm));
            this.jump(arms(table).nth(arm as usize).expect("there is a count for each arm"));
        });
        let node = self.close_with_test(false);
        let mut shared = HashMap::new();
        let edge = |(arm, depth)| match self.actions(self.offset, When::Arm(arm)) {
            [] => *shared.entry(depth).or_insert_with(|| self.edge(depth, When::Arm(arm))),
            _ => self.edge(depth, When::Arm(arm)),
        };
        let successors: Vec<NodeId> = (0..).zip(arms(table)).map(edge).collect();
        self.graph.connect(node, Terminator::Switch, &successors);
        self.graph.weigh(node, counts);
    }

    /// Records how often the conditional branch in hand has gone each way, or else what the module hints.
    fn weigh_branch(&mut self, node: NodeId) {
        let Activation { function, profile, .. } = self.current();
        let seen = profile.as_ref().and_then(|profile| profile.branch(self.offset)).map(|it| [it.taken, it.not_taken]);
        let hinted = || {
            let hints = self.job.module.branch_hints(*function);
            let index = hints.binary_search_by_key(&self.offset, |hint| hint.offset).ok()?;
            Some(if hints[index].taken { [HINTED_ODDS, 1] } else { [1, HINTED_ODDS] })
        };
        if let Some(odds) = seen.filter(|&odds| odds != [0, 0]).or_else(hinted) {
            self.graph.weigh(node, &odds);
        }
    }
}

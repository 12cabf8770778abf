//! Turns Wasm's blocks, and the branches out of them, into nodes and edges.

use std::collections::HashMap;

use stoker_abi::probe::When;
use stoker_module::instr::{BlockType, BrTable, Instr, arms};
use stoker_module::{Cast, Repr};

use super::build::Builder;
use super::inline::Activation;
use super::{Exit, Loop, NodeId, Op};

/// How much likelier a branch hint is taken to make its side.
const HINTED_ODDS: u32 = 100;

/// A block that is open.
pub(super) struct Label {
    kind: Kind,
    ty: BlockType,
    /// How many operands lie beneath it.
    base: usize,
    /// How many a branch to it carries.
    arity: usize,
    /// Where such a branch goes.
    target: NodeId,
    /// Whether there has been one.
    reached: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Block,
    /// The innermost of [`Builder::handlers`].
    Try,
    /// One of [`Graph::loops`], unless it is inlined.
    Loop(Option<usize>),
    /// An `if` before its `else`.
    If {
        offset: u32,
        otherwise: NodeId,
    },
}

impl<'m> Builder<'m, '_> {
    pub fn unreachable(&mut self, instr: Instr<'m>) {
        match instr {
            Instr::Block(_) | Instr::Loop(_) | Instr::If(_) | Instr::TryTable(_) => self.dead_blocks += 1,
            Instr::End if self.dead_blocks > 0 => self.dead_blocks -= 1,
            Instr::End => self.end(),
            Instr::Else if self.dead_blocks == 0 => self.begin_else(),
            _ => {}
        }
    }

    pub fn leave(&mut self) {
        self.probes(self.offset, When::Leaving);
        match self.is_inlining() {
            true => self.jump((self.labels.len() - self.current().labels) as u32),
            false => self.stop(Exit::Return, self.job.module.function_type(self.job.function).results().len()),
        }
    }

    pub fn begin_block(&mut self, kind: Kind, ty: BlockType) {
        let params = ty.params(self.job.module).len();
        let arity = if matches!(kind, Kind::Loop(_)) { params } else { ty.results(self.job.module).len() };
        let target = self.node();
        self.labels.push(Label { kind, ty, base: self.operands.height() - params, arity, target, reached: false });
    }

    /// Begins a block that has no parameters, whatever its type says, on the operands below `base`.
    pub fn begin_block_above(&mut self, base: usize, ty: BlockType) {
        let (arity, target) = (ty.results(self.job.module).len(), self.node());
        self.labels.push(Label { kind: Kind::Block, ty, base, arity, target, reached: false });
    }

    /// Back edges meet at a latch, which does whatever entering the loop from above does not.
    pub fn begin_loop(&mut self, ty: BlockType) {
        let (header, height, span) = (self.node(), self.operands.height(), (self.order, self.order));
        let index = (!self.is_inlining()).then_some(self.graph.loops.len());
        self.graph.loops.extend(index.map(|_| Loop { start: self.offset, end: self.offset, height, header, span }));
        self.goto(header, height, 0);
        self.begin_block(Kind::Loop(index), ty);
        self.depth += 1;

        let latch = self.labels[self.labels.len() - 1].target;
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
        self.graph.connect(node, Exit::Branch, &[then, otherwise]);
        self.weigh_branch(node);
        self.begin_block(Kind::If { offset: self.offset, otherwise }, ty);
        self.begin(then);
        self.probes(self.offset, When::Taken);
    }

    /// Begins the second arm, if the innermost block is an `if` that still lacks one.
    pub fn begin_else(&mut self) {
        let Some(&Label { kind: Kind::If { offset, otherwise }, ty, base, .. }) = self.labels.last() else { return };
        if self.open.is_some() {
            self.jump(0);
        }
        self.label(0).kind = Kind::Block;
        self.operands.reset(base, ty.params(self.job.module));
        self.begin(otherwise);
        self.probes(offset, When::NotTaken);
    }

    pub fn end(&mut self) {
        self.begin_else();
        let Label { kind, ty, base, arity, target, reached } = self.labels.pop().expect("the block was validated");
        if let Kind::Try = kind {
            self.handlers.pop();
        }
        if let Kind::Loop(index) = kind {
            self.depth -= 1;
            if let Some(ended) = index.map(|index| &mut self.graph.loops[index]) {
                (ended.end, ended.span.1) = (self.offset, self.order);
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
        let index = self.labels.len() - 1 - depth as usize;
        &mut self.labels[index]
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
        self.graph.connect(node, Exit::Branch, &successors);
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
        self.graph.connect(node, Exit::Branch, &[next, taken]);
    }

    pub fn branch_on_non_null(&mut self, depth: u32) {
        let node = self.close_with_test(true);
        self.operands.push_reference();
        let taken = self.edge(depth, When::Taken);
        self.operands.reset(self.operands.height() - 1, &[]);
        let next = self.fall_through();
        self.graph.connect(node, Exit::Branch, &[taken, next]);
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
        self.graph.connect(node, Exit::Switch, &successors);
        self.graph.weigh(node, counts);
    }

    /// Records how often the conditional branch in hand has gone each way, or else what the module hints.
    fn weigh_branch(&mut self, node: NodeId) {
        let Activation { function, profile, .. } = self.current();
        let seen = profile.as_ref().and_then(|profile| profile.branch(self.offset)).map(|it| [it.taken, it.not_taken]);
        let hinted = || {
            let hints = self.job.module.branch_hints(*function);
            let hint = hints[hints.binary_search_by_key(&self.offset, |hint| hint.offset).ok()?];
            Some(if hint.taken { [HINTED_ODDS, 1] } else { [1, HINTED_ODDS] })
        };
        if let Some(odds) = seen.filter(|&odds| odds != [0, 0]).or_else(hinted) {
            self.graph.weigh(node, &odds);
        }
    }
}

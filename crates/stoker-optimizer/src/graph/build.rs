//! Decodes a body into a graph. All that depends on Wasm's structured control flow is here, and so is the
//! place of every probe that is not in the middle of a call.

use std::collections::HashMap;

use stoker_module::instr::{BlockType, BrTable, Callee, Gc, Instr, Simd, arms};
use stoker_module::probe::{Action, When};
use stoker_module::{Cast, Decoder, FrameImage, Job, Module, Opcode, Repr, Result, Scratch, Sink};

use super::exceptions::Handler;
use super::inline::Activation;
use super::operands::Operands;
use super::{Exit, Graph, Loop, Node, NodeId, Op};
use crate::{Advisor, Tactics};

/// How much likelier a branch hint is taken to make its side.
const HINTED_ODDS: u32 = 100;

/// A block that is open.
struct Label {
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
enum Kind {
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

pub(super) struct Builder<'m, 'a> {
    pub job: Job<'m>,
    pub advisor: &'a mut dyn Advisor,
    pub tactics: Tactics,
    pub graph: Graph<'m>,
    pub operands: Operands,
    /// The outer function, and those that are being inlined in it.
    pub activations: Vec<Activation>,
    /// The size of all the bodies that have been inlined.
    pub inlined_size: u32,
    pub handlers: Vec<Handler>,
    labels: Vec<Label>,
    /// The node that takes new ops, or `None` in unreachable code.
    open: Option<NodeId>,
    /// How many blocks have begun in unreachable code and not yet ended.
    dead_blocks: usize,
    /// The offset of the instruction in hand.
    pub offset: u32,
    /// What a node that ends here has for its `order` and its `depth`.
    order: u32,
    depth: u32,
}

/// Lets the builder take one instruction at a time, and ask the validator about the stack in between.
struct Latest<'m>(Option<Instr<'m>>);

impl<'m> Sink<'m> for Latest<'m> {
    #[inline(always)]
    fn instr(&mut self, _: u32, _: Opcode, instr: Instr<'m>) {
        self.0 = Some(instr);
    }
}

impl<'m> Graph<'m> {
    /// Reads and validates a function.
    pub fn build(job: Job<'m>, advisor: &mut dyn Advisor, scratch: &mut Scratch) -> Result<Self> {
        let mut image = FrameImage::default();
        let decoder = Decoder::new(job.module, job.function, scratch, |count, repr| image.declare(count, repr))?;
        let tactics = advisor.tactics();
        let ops = Vec::with_capacity(job.module.body(job.function).len() / 2);
        let mut builder = Builder {
            job,
            tactics,
            graph: Self { ops, is_weighed: tactics.layout, ..Self::default() },
            operands: Operands::new(image),
            activations: vec![Activation::outer(job.function, advisor.profile(job.function))],
            advisor,
            inlined_size: 0,
            handlers: Vec::new(),
            labels: Vec::new(),
            open: None,
            dead_blocks: 0,
            offset: 0,
            order: 0,
            depth: 0,
        };
        let entry = builder.node();
        builder.begin(entry);
        builder.read(decoder, scratch)?;
        Ok(Self { image: builder.operands.image, variables: builder.operands.variables, ..builder.graph })
    }
}

impl<'m> Builder<'m, '_> {
    /// Reads the body of the innermost activation.
    pub fn read(&mut self, mut decoder: Decoder<'m>, scratch: &mut Scratch) -> Result<()> {
        let (module, &Activation { function, operands, labels, .. }) = (self.job.module, self.current());
        self.offset = module.body(function).start;
        // The outer function's are in its prologue, which a loop entry does not have.
        if self.is_inlining() {
            self.probes(self.offset, When::Before);
        }
        self.begin_block_above(operands, BlockType::Func(module.functions[function as usize]));

        let mut latest = Latest(None);
        while self.labels.len() > labels {
            // The step of two leaves room for a latch.
            (self.offset, self.order) = (decoder.offset(), self.order + 2);
            decoder.run_to(self.offset + 1, &mut latest)?;
            match latest.0.take() {
                Some(instr) if self.is_reachable() => self.reachable(instr, &decoder),
                Some(instr) => self.unreachable(instr),
                None => break,
            }
        }
        decoder.finish(&mut latest, scratch)?;
        if self.is_inlining() && self.is_reachable() {
            self.probes(self.offset, When::Leaving);
        } else if self.is_reachable() {
            self.leave();
        }
        Ok(())
    }

    pub fn current(&self) -> &Activation {
        self.activations.last().expect("the outer function is never popped")
    }

    fn is_inlining(&self) -> bool {
        self.activations.len() > 1
    }

    pub fn is_reachable(&self) -> bool {
        self.open.is_some()
    }

    pub fn label_count(&self) -> usize {
        self.labels.len()
    }

    /// The position of the instruction in hand.
    pub fn position(&self) -> u32 {
        self.offset + self.current().shift
    }

    fn reachable(&mut self, instr: Instr<'m>, decoder: &Decoder<'m>) {
        self.probes(self.offset, When::Before);
        let module = self.job.module;
        match instr {
            Instr::Nop => {}
            Instr::Block(ty) => self.begin_block(Kind::Block, ty),
            Instr::Loop(ty) => self.begin_loop(ty),
            Instr::If(ty) => self.begin_if(ty),
            Instr::Else => self.begin_else(),
            Instr::End => self.end(),
            Instr::Br(depth) => self.jump(depth),
            Instr::BrIf(depth) => self.branch_if(depth),
            Instr::BrOnNull(depth) => self.branch_on_null(depth),
            Instr::BrOnNonNull(depth) => self.branch_on_non_null(depth),
            Instr::BrOnCast { depth, cast, on_success } => self.branch_on_cast(depth, cast, on_success),
            Instr::TryTable(ty) => self.begin_try(ty),
            Instr::Throw(tag) => self.throw(instr, module.tag_definition(tag).fields.len()),
            Instr::ThrowRef => self.throw(instr, 1),
            Instr::BrTable(table) => self.switch(&table),
            Instr::Unreachable => self.stop(Exit::Unreachable, 0),
            Instr::Return => self.leave(),
            Instr::ReturnCall(Callee::Direct(function)) if module.counter(function).is_some() => self.leave(),
            Instr::ReturnCall(callee) => self.tail_call(callee),
            Instr::Call(callee) => self.call(callee),
            Instr::Gc(Gc::Test(cast)) => self.cast(cast, |this, outcome| match outcome {
                Some(passes) => {
                    this.discard();
                    this.push_outcome(passes);
                }
                None => this.straight(instr.clone(), decoder),
            }),
            Instr::Gc(Gc::Cast(cast)) => self.cast(cast, |this, outcome| {
                if outcome != Some(true) {
                    this.straight(instr.clone(), decoder);
                }
            }),
            _ => self.straight(instr, decoder),
        }
    }

    fn unreachable(&mut self, instr: Instr<'m>) {
        match instr {
            Instr::Block(_) | Instr::Loop(_) | Instr::If(_) | Instr::TryTable(_) => self.dead_blocks += 1,
            Instr::End if self.dead_blocks > 0 => self.dead_blocks -= 1,
            Instr::End => self.end(),
            Instr::Else if self.dead_blocks == 0 => self.begin_else(),
            _ => {}
        }
    }

    /// An instruction after which the node goes on.
    fn straight(&mut self, instr: Instr<'m>, decoder: &Decoder<'m>) {
        let results = result_count(&instr, self.job.module);
        let types = (0..results).rev().map(|depth| decoder.operand(depth).expect("the code is reachable"));
        let &Activation { operands, locals, .. } = self.current();
        self.operands.replace(operands + decoder.height() - results, types);
        let mut local = |index: u32| self.operands.local(locals + index as usize);
        let op = match instr {
            Instr::LocalGet(index) => Op::Get(local(index)),
            Instr::LocalSet(index) => Op::Set(local(index)),
            Instr::LocalTee(index) => Op::Keep { depth: 0, variable: local(index) },
            _ => Op::Instr(instr),
        };
        self.emit(op);
    }

    pub fn node(&mut self) -> NodeId {
        self.graph.add_node(Node::default())
    }

    pub fn emit(&mut self, op: Op<'m>) {
        let position = self.position();
        self.graph.ops.push((position, op));
    }

    fn actions(&self, offset: u32, when: When) -> &[Action] {
        self.current().probes.as_deref().unwrap_or(self.job.probes).at(offset, when)
    }

    pub fn probes(&mut self, offset: u32, when: When) {
        for index in 0..self.actions(offset, when).len() {
            let action = self.actions(offset, when)[index];
            if action.reads_operand() {
                self.operands.fetch(1);
            }
            let position = offset + self.current().shift;
            self.graph.ops.push((position, Op::Probe(action, offset)));
        }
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

    pub fn begin(&mut self, node: NodeId) {
        self.open = Some(node);
        self.operands.open();
        self.graph.nodes[node].ops.start = self.graph.ops.len();
    }

    /// Ends the open node. What follows it needs the operands below `base`, and on those the top `carried`.
    pub fn close(&mut self, base: usize, carried: usize) -> NodeId {
        let id = self.open.take().expect("the code is reachable");
        let (position, node, ops) = (self.position(), &mut self.graph.nodes[id], &mut self.graph.ops);
        self.operands.epilogue(base, carried, |op| ops.push((position, op)));
        ops.splice(node.ops.start..node.ops.start, self.operands.prologue().map(|op| (position, op)));
        (node.ops.end, node.position, node.order, node.depth) = (ops.len(), position, self.order, self.depth);
        id
    }

    /// Ends the open node with an exit that pops the top operand and tests it.
    pub fn close_with_test(&mut self, operand_survives: bool) -> NodeId {
        let below = self.operands.height() - 1;
        self.operands.fetch(1);
        let node = self.close(below + usize::from(operand_survives), 0);
        self.operands.reset(below, &[]);
        node
    }

    pub fn goto(&mut self, target: NodeId, base: usize, carried: usize) {
        let node = self.close(base, carried);
        self.graph.connect(node, Exit::Goto, &[target]);
    }

    pub fn stop(&mut self, exit: Exit, operands: usize) {
        self.operands.fetch(operands);
        let node = self.close(0, 0);
        self.graph.connect(node, exit, &[]);
    }

    fn leave(&mut self) {
        self.probes(self.offset, When::Leaving);
        match self.is_inlining() {
            true => self.jump((self.labels.len() - self.current().labels) as u32),
            false => self.stop(Exit::Return, self.job.module.function_type(self.job.function).results().len()),
        }
    }

    fn begin_block(&mut self, kind: Kind, ty: BlockType) {
        let params = ty.params(self.job.module).len();
        let arity = if matches!(kind, Kind::Loop(_)) { params } else { ty.results(self.job.module).len() };
        let target = self.node();
        self.labels.push(Label { kind, ty, base: self.operands.height() - params, arity, target, reached: false });
    }

    pub fn begin_try_block(&mut self, ty: BlockType) {
        self.begin_block(Kind::Try, ty);
    }

    /// Begins a block that has no parameters, whatever its type says, on the operands below `base`.
    pub fn begin_block_above(&mut self, base: usize, ty: BlockType) {
        let (arity, target) = (ty.results(self.job.module).len(), self.node());
        self.labels.push(Label { kind: Kind::Block, ty, base, arity, target, reached: false });
    }

    /// Back edges meet at a latch, which does whatever entering the loop from above does not.
    fn begin_loop(&mut self, ty: BlockType) {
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

    fn begin_if(&mut self, ty: BlockType) {
        let node = self.close_with_test(false);
        let (then, otherwise) = (self.node(), self.node());
        self.graph.connect(node, Exit::Branch, &[then, otherwise]);
        self.weigh_branch(node);
        self.begin_block(Kind::If { offset: self.offset, otherwise }, ty);
        self.begin(then);
        self.probes(self.offset, When::Taken);
    }

    /// Begins the second arm, if the innermost block is an `if` that still lacks one.
    fn begin_else(&mut self) {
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

    fn branch_if(&mut self, depth: u32) {
        let node = self.close_with_test(false);
        let successors = [self.edge(depth, When::Taken), self.fall_through()];
        self.graph.connect(node, Exit::Branch, &successors);
        self.weigh_branch(node);
    }

    fn branch_on_cast(&mut self, depth: u32, cast: Cast, on_success: bool) {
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

    fn branch_on_null(&mut self, depth: u32) {
        let node = self.close_with_test(true);
        let taken = self.edge(depth, When::Taken);
        self.operands.push_reference();
        let next = self.fall_through();
        self.graph.connect(node, Exit::Branch, &[next, taken]);
    }

    fn branch_on_non_null(&mut self, depth: u32) {
        let node = self.close_with_test(true);
        self.operands.push_reference();
        let taken = self.edge(depth, When::Taken);
        self.operands.reset(self.operands.height() - 1, &[]);
        let next = self.fall_through();
        self.graph.connect(node, Exit::Branch, &[taken, next]);
    }

    fn switch(&mut self, table: &BrTable<'_>) {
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
}

/// How many values an instruction that does not branch pushes. The validator's heights tell the rest.
fn result_count(instr: &Instr<'_>, module: &Module) -> usize {
    match *instr {
        Instr::Runtime(op, [immediate, _]) => op.result(module, immediate).iter().len(),
        Instr::Drop | Instr::LocalSet(_) | Instr::GlobalSet(_) | Instr::TableSet(_) => 0,
        Instr::Store(..) | Instr::Simd(Simd::StoreLane(..)) | Instr::MemoryCopy { .. } | Instr::MemoryFill(_) => 0,
        Instr::Gc(Gc::StructSet { .. } | Gc::ArraySet(_) | Gc::ArrayFill(_) | Gc::ArrayCopy(_)) => 0,
        _ => 1,
    }
}

//! Decodes a body into a graph, a node at a time.

use stoker_abi::probe::{Action, When};
use stoker_abi::{FrameImage, Job};
use stoker_module::instr::{BlockType, Callee, Gc, Instr, Simd};
use stoker_module::{Decoder, Module, Opcode, Result, Scratch, Sink};

use super::blocks::{Kind, Label};
use super::exceptions::Handler;
use super::inline::Activation;
use super::operands::Operands;
use super::{Exit, Graph, Node, NodeId, Op};
use crate::{Advisor, Tactics};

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
    pub labels: Vec<Label>,
    /// The node that takes new ops, or `None` in unreachable code.
    pub open: Option<NodeId>,
    /// How many blocks have begun in unreachable code and not yet ended.
    pub dead_blocks: usize,
    /// The offset of the instruction in hand.
    pub offset: u32,
    /// What a node that ends here has for its `order` and its `depth`.
    pub order: u32,
    pub depth: u32,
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

    pub fn is_inlining(&self) -> bool {
        self.activations.len() > 1
    }

    pub fn is_reachable(&self) -> bool {
        self.open.is_some()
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

    pub fn actions(&self, offset: u32, when: When) -> &[Action] {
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

//! Decodes a body into a graph, a node at a time.

use stoker_abi::probe::{Action, When};
use stoker_abi::{FrameImage, Handlers, Job};
use stoker_module::instr::{BlockType, Callee, Condition, Control, Gc, Instr};
use stoker_module::{BlockKind, ControlStack, Decoder, Opcode, Result, Scratch, Sink};

use super::blocks::Label;
use super::inline::Activation;
use super::operands::Operands;
use super::{Bias, Graph, Node, NodeId, Op, Terminator};
use crate::{Advisor, Tactics};

/// A branch that goes one way less often than this costs less, with its wrong predictions, than a blend.
const RARE: f64 = 0.1;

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
    pub handlers: Handlers<NodeId, NodeId>,
    pub labels: ControlStack<Label>,
    /// The node that takes new ops, or `None` in unreachable code.
    pub open: Option<NodeId>,
    /// The latest node to count a cold call.
    pub counted_node: Option<NodeId>,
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
        let decoder = image.begin(job, scratch)?;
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
            handlers: Handlers::default(),
            labels: ControlStack::default(),
            open: None,
            counted_node: None,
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
            let Some(instr) = latest.0.take() else { break };
            if self.is_reachable() {
                self.probes(self.offset, When::Before);
            } else if self.labels.skips(&instr) {
                continue;
            }
            self.instr(instr, &decoder);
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

    pub fn current_mut(&mut self) -> &mut Activation {
        self.activations.last_mut().expect("the outer function is never popped")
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

    fn control(&mut self, control: Control<'m>) {
        let module = self.job.module;
        match control {
            Control::Block(ty) => self.begin_block(BlockKind::Plain, ty),
            Control::Loop(ty) => self.begin_loop(ty),
            Control::If(ty) => self.begin_if(ty),
            Control::TryTable(ty) => self.begin_try_table(ty),
            Control::Try(ty) => self.begin_try(ty),
            Control::Catch { tag } => self.begin_catch(tag),
            Control::Delegate(depth) => self.delegate(depth),
            Control::Else => self.begin_else(),
            Control::End => self.end(),
            Control::Br(depth) => self.jump(depth),
            Control::BrIf(depth, Condition::NonZero) => self.branch_if(depth),
            Control::BrIf(depth, Condition::Null) => self.branch_on_null(depth),
            Control::BrIf(depth, Condition::NonNull) => self.branch_on_non_null(depth),
            Control::BrIf(depth, Condition::Cast { cast, on_success }) => self.branch_on_cast(depth, cast, on_success),
            Control::BrTable(table) => self.switch(&table),
            Control::Call(callee) => self.call(callee),
            Control::ReturnCall(Callee::Direct(function)) if module.counter(function).is_some() => self.leave(),
            Control::ReturnCall(callee) => self.tail_call(callee),
            Control::Return => self.leave(),
            Control::Throw { tag } => self.throw(Op::Throw(tag), module.tag_definition(tag).fields.len()),
            Control::ThrowRef => self.throw(Op::ThrowRef, 1),
            Control::Rethrow(depth) => self.rethrow(depth),
            Control::Unreachable => self.stop(Terminator::Unreachable, 0),
        }
    }

    fn instr(&mut self, instr: Instr<'m>, decoder: &Decoder<'m>) {
        if let Instr::Control(control) = instr {
            self.control(control);
        } else if let Instr::Gc(Gc::Test(cast)) = instr {
            self.cast(cast, |this, outcome| match outcome {
                Some(passes) => {
                    this.discard();
                    this.push_outcome(passes);
                }
                None => this.straight(instr.clone(), decoder),
            });
        } else if let Instr::Gc(Gc::Cast(cast)) = instr {
            self.cast(cast, |this, outcome| {
                if outcome != Some(true) {
                    this.straight(instr.clone(), decoder);
                }
            });
        } else if !matches!(instr, Instr::Nop) {
            self.straight(instr, decoder);
        }
    }

    /// An instruction after which the node goes on.
    fn straight(&mut self, instr: Instr<'m>, decoder: &Decoder<'m>) {
        let results = instr.results(self.job.module).expect("it does not transfer control");
        let types = (0..results).rev().map(|depth| decoder.operand(depth).expect("the code is reachable"));
        let &Activation { operands, locals, .. } = self.current();
        self.operands.replace(operands + decoder.height() - results, types);
        let mut local = |index: u32| self.operands.local(locals + index as usize);
        let op = if let Instr::LocalGet(index) = instr {
            Op::Get(local(index))
        } else if let Instr::LocalSet(index) = instr {
            Op::Set(local(index))
        } else if let Instr::LocalTee(index) = instr {
            Op::Keep { depth: 0, variable: local(index) }
        } else if matches!(instr, Instr::Select) && self.tactics.blend {
            Op::Select(self.bias())
        } else {
            Op::Instr(instr)
        };
        self.emit(op);
    }

    fn bias(&self) -> Bias {
        match self.current().profile.as_ref().and_then(|profile| profile.probability(self.offset)) {
            Some(taken) if taken.min(1.0 - taken) < RARE => Bias::Strong,
            Some(_) => Bias::Weak,
            None => Bias::Unknown,
        }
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
            let Action::PassParameter(_, index) = action else {
                self.graph.ops.push((position, Op::Probe(action, offset)));
                continue;
            };
            let &Activation { function, locals, .. } = self.current();
            let repr = self.job.module.function_type(function).params()[index as usize].repr();
            self.operands.replace(self.operands.height(), [repr]);
            let get = Op::Get(self.operands.local(locals + index as usize));
            self.graph.ops.extend([(position, get), (position, Op::Probe(action, offset))]);
            self.discard();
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

    /// Ends the open node with a terminator that pops the top operand and tests it.
    pub fn close_with_test(&mut self, operand_survives: bool) -> NodeId {
        let below = self.operands.height() - 1;
        self.operands.fetch(1);
        let node = self.close(below + usize::from(operand_survives), 0);
        self.operands.reset(below, &[]);
        node
    }

    pub fn goto(&mut self, target: NodeId, base: usize, carried: usize) {
        let node = self.close(base, carried);
        self.graph.connect(node, Terminator::Goto, &[target]);
    }

    pub fn stop(&mut self, terminator: Terminator, operands: usize) {
        self.operands.fetch(operands);
        let node = self.close(0, 0);
        self.graph.connect(node, terminator, &[]);
    }
}

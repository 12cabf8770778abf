//! A function's basic blocks and the edges between them: the one definition of what is counted.

use std::mem;
use std::ops::Range;

use stoker_profile::{Edge, FlowGraph, Node};

use crate::instr::{BlockType, Callee, Condition, Control, Gc, Instr, RuntimeOp};
use crate::probe::{Point, When};
use crate::{BlockKind, Cast, ControlStack, Decoder, Module, Opcode, Repr, Result, Scratch, Sink};

/// How many turns a loop is guessed to make for each time that it is entered.
const TURNS: f32 = 8.0;

/// How often a clause is guessed to catch something, for each time that its block is entered.
const CAUGHT: f32 = 1e-3;

/// The control flow of one function. Unreachable code is left out.
#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// The graph, weighted by a guess at what each edge would cost to count. Nodes are in order of
    /// offset, the first edge enters the function, and only back edges lead to an earlier block.
    ///
    /// A frame that catches an exception stops where it stands, as one that is abandoned does, and enters again from
    /// outside by the edge of its clause. So a call that may throw does not end its block.
    pub graph: FlowGraph,
    /// For each edge, where a probe counts it.
    pub points: Vec<Point>,
    /// Every instruction that counts, in order.
    pub instrs: Vec<(u32, Opcode)>,
    /// Every call, in order.
    pub calls: Vec<(u32, Callee)>,
    /// The offsets of those that are tail calls, in order.
    pub tail_calls: Vec<u32>,
    /// Every instruction that throws, in order.
    pub throws: Vec<u32>,
    /// Every instruction that may put its thread to sleep, in order.
    pub waits: Vec<u32>,
    /// Every cast or test of a reference that may be to an object, in order.
    pub casts: Vec<u32>,
    /// Every `select` that follows some arithmetic on floats, and so is likely to choose between two, in order.
    pub selects: Vec<u32>,
    /// Each loop's header, in order.
    pub loops: Vec<Node>,
    /// For each loop, the offset of the instruction after its `loop`.
    pub loop_bodies: Vec<u32>,
    /// For each node but the outside.
    blocks: Vec<Start>,
}

/// Where a basic block begins.
#[derive(Clone, Copy, Debug)]
struct Start {
    offset: u32,
    /// An index into [`Flow::instrs`].
    instr: u32,
}

impl Flow {
    /// Reads and validates a defined function.
    pub fn new(module: &Module, function: u32, scratch: &mut Scratch) -> Result<Self> {
        let decoder = Decoder::new(module, function, scratch, |_, _| {})?;
        let body = module.body(function);
        let FlowBuffers { mut flow, mut control, spare } = mem::take(&mut scratch.flow);
        flow.clear();
        control.clear();
        let mut builder = Builder { module, flow, control, spare, here: None, fresh: false, has_seen_floats: false };
        let ty = BlockType::Func(module.functions[function as usize]);
        builder.control.open(
            BlockKind::Plain,
            ty,
            body.start,
            Label { branches: builder.spare.pop().unwrap_or_default(), ..Label::default() },
        );
        let entry =
            OpenEdge { from: Node::OUTSIDE, point: Point { offset: body.start, when: When::Before }, share: 1.0 };
        builder.begin_block([entry]);
        decoder.finish(&mut builder, scratch)?;
        let Builder { flow, control, spare, .. } = builder;
        scratch.flow = FlowBuffers { flow, control, spare };
        // A copy has no room to spare, and an engine that counts keeps one for every function that has run.
        Ok(scratch.flow.flow.clone())
    }

    fn clear(&mut self) {
        let Self {
            graph,
            points,
            instrs,
            calls,
            tail_calls,
            throws,
            waits,
            casts,
            selects,
            loops,
            loop_bodies,
            blocks,
        } = self;
        [tail_calls, throws, waits, casts, selects, loop_bodies].into_iter().for_each(Vec::clear);
        graph.clear();
        points.clear();
        instrs.clear();
        calls.clear();
        loops.clear();
        blocks.clear();
    }

    /// Every block.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (1..self.blocks.len() + 1).map(Node::new)
    }

    /// The offset at which a block begins. A loop's header begins at its `loop`.
    #[inline]
    pub fn offset(&self, node: Node) -> u32 {
        self.blocks[node.index() - 1].offset
    }

    /// Which of [`instrs`](Self::instrs) a block holds.
    #[inline]
    pub fn span(&self, node: Node) -> Range<usize> {
        let end = self.blocks.get(node.index()).map_or(self.instrs.len(), |next| next.instr as usize);
        self.blocks[node.index() - 1].instr as usize..end
    }

    /// The block of a frame that stands at `position`, and the instructions in it that have not begun.
    /// A frame that is still in its prologue has no block.
    pub fn locate(&self, position: u32) -> Option<(Node, Range<usize>)> {
        let node = Node::new(self.blocks.partition_point(|block| block.offset <= position));
        (node != Node::OUTSIDE)
            .then(|| (node, self.instrs.partition_point(|instr| instr.0 <= position)..self.span(node).end))
    }

    /// Whether an edge is a branch back to a loop's header.
    pub fn is_back_edge(&self, edge: Edge) -> bool {
        let (from, to) = self.graph.ends(edge);
        to != Node::OUTSIDE && to <= from
    }
}

/// An edge whose target has not been reached yet.
#[derive(Clone, Copy)]
struct OpenEdge {
    from: Node,
    point: Point,
    /// How often it is guessed to be taken in one call of the function.
    share: f32,
}

#[derive(Default)]
struct Label {
    /// The header, if this is a loop.
    header: Option<Node>,
    /// How many loops are open, this one included.
    loop_depth: u32,
    /// The way past the first arm of an `if`, until its `else`.
    otherwise: Option<OpenEdge>,
    /// In a `try`, how often each clause is guessed to catch something in one call of the function.
    caught: f32,
    /// The branches to its end.
    branches: Vec<OpenEdge>,
}

#[derive(Clone, Copy)]
struct Here {
    node: Node,
    /// How often it is guessed to run in one call of the function.
    runs: f32,
}

/// Memory that one builder leaves for the next.
#[derive(Default)]
pub(super) struct FlowBuffers {
    flow: Flow,
    control: ControlStack<Label>,
    spare: Vec<Vec<OpenEdge>>,
}

struct Builder<'m> {
    module: &'m Module,
    flow: Flow,
    control: ControlStack<Label>,
    /// Empty lists, for the branches to a label.
    spare: Vec<Vec<OpenEdge>>,
    /// The current block, or `None` in unreachable code.
    here: Option<Here>,
    /// Whether the current block is waiting to learn its offset from the next instruction.
    fresh: bool,
    has_seen_floats: bool,
}

impl<'m> Sink<'m> for Builder<'_> {
    #[inline(always)]
    fn instr(&mut self, offset: u32, opcode: Opcode, instr: Instr<'m>) {
        if self.here.is_none() && self.control.skips(&instr) {
            return;
        }
        self.reach(offset);
        if instr.counts() {
            self.flow.instrs.push((offset, opcode));
        }
        if let Instr::Control(control) = instr {
            self.transfer(offset, control);
        } else if let Instr::Gc(Gc::Test(cast) | Gc::Cast(cast)) = instr {
            self.cast(offset, cast);
        } else if let Instr::FloatBinary(..) | Instr::Compare(Repr::F32 | Repr::F64, _) = instr {
            self.has_seen_floats = true;
        } else if matches!(instr, Instr::Select) && self.has_seen_floats {
            self.flow.selects.push(offset);
        } else if let Instr::Futex(op, _) = instr
            && op != RuntimeOp::MemoryNotify
        {
            self.flow.waits.push(offset);
        }
    }
}

impl Builder<'_> {
    #[inline]
    fn transfer(&mut self, offset: u32, control: Control<'_>) {
        match control {
            Control::Block(ty) => self.open(BlockKind::Plain, ty, offset),
            Control::Loop(ty) => self.begin_loop(ty, offset),
            Control::If(ty) => self.begin_if(ty, offset),
            Control::TryTable(ty) => self.begin_try_table(ty, offset),
            Control::Try(ty) => self.begin_try(ty, offset),
            Control::Else => self.begin_else(offset),
            Control::Catch { .. } => self.begin_catch(offset),
            Control::End | Control::Delegate(_) => self.end(offset),
            Control::Br(depth) => self.jump(depth, offset),
            Control::BrIf(depth, condition) => self.fork(depth, condition, offset),
            Control::BrTable(table) => self.switch(&table, offset),
            Control::Call(callee) => self.flow.calls.push((offset, callee)),
            Control::ReturnCall(callee) => {
                self.flow.calls.push((offset, callee));
                self.flow.tail_calls.push(offset);
                self.leave(offset);
            }
            Control::Return => self.leave(offset),
            Control::Throw { .. } | Control::ThrowRef | Control::Rethrow(_) => {
                self.flow.throws.push(offset);
                self.here = None;
            }
            Control::Unreachable => self.here = None,
        }
    }

    /// Gives an offset to the block, and to the body of the loop, that are waiting for one.
    #[inline]
    fn reach(&mut self, offset: u32) {
        if self.fresh {
            self.fresh = false;
            self.flow.blocks.push(Start { offset, instr: self.flow.instrs.len() as u32 });
        }
        if self.flow.loop_bodies.len() < self.flow.loops.len() {
            self.flow.loop_bodies.push(offset);
        }
    }

    fn cast(&mut self, offset: u32, cast: Cast) {
        if cast.sees_objects(self.module) {
            self.flow.casts.push(offset);
        }
    }

    /// A way out of the current block, taken with some probability.
    fn way_out(&self, offset: u32, when: When, probability: f32) -> Option<OpenEdge> {
        self.here.map(|here| OpenEdge {
            from: here.node,
            point: Point { offset, when },
            share: here.runs * probability,
        })
    }

    fn connect(&mut self, edge: OpenEdge, to: Node) {
        self.flow.graph.add_edge(edge.from, to, edge.share * probe_price(edge.point.when));
        self.flow.points.push(edge.point);
    }

    /// Starts the block that `entries` lead to. With none, what follows is unreachable.
    fn begin_block(&mut self, entries: impl IntoIterator<Item = OpenEdge>) {
        self.here = None;
        for entry in entries {
            let Here { node, runs } = self.here.unwrap_or_else(|| Here { node: self.flow.graph.add_node(), runs: 0.0 });
            self.connect(entry, node);
            self.here = Some(Here { node, runs: (runs + entry.share).clamp(1e-20, 1e20) });
        }
        self.fresh = self.here.is_some();
    }

    fn open(&mut self, kind: BlockKind, ty: BlockType, offset: u32) {
        let loop_depth = self.control.label(0).data.loop_depth + u32::from(kind == BlockKind::Loop);
        self.control.open(
            kind,
            ty,
            offset,
            Label { loop_depth, branches: self.spare.pop().unwrap_or_default(), ..Label::default() },
        );
    }

    fn begin_loop(&mut self, ty: BlockType, offset: u32) {
        self.begin_block(self.way_out(offset, When::Before, 1.0));
        self.reach(offset);
        self.open(BlockKind::Loop, ty, offset);
        let header = self.here.as_mut().expect("the loop is reachable");
        header.runs *= TURNS;
        self.flow.loops.push(header.node);
        self.control.label(0).data.header = Some(header.node);
    }

    fn begin_try_table(&mut self, ty: BlockType, offset: u32) {
        for (clause, catch) in (0..).zip(self.module.catches(offset)) {
            let caught = self.way_out(offset, When::Caught(clause), CAUGHT);
            self.branch(catch.depth, caught.map(|edge| OpenEdge { from: Node::OUTSIDE, ..edge }));
        }
        self.open(BlockKind::TryTable, ty, offset);
    }

    fn begin_try(&mut self, ty: BlockType, offset: u32) {
        self.open(BlockKind::Try, ty, offset);
        self.control.label(0).data.caught = CAUGHT * self.here.expect("the `try` is reachable").runs;
    }

    fn begin_catch(&mut self, offset: u32) {
        self.jump(0, offset);
        self.control.enter_catch();
        let share = self.control.label(0).data.caught;
        self.begin_block([OpenEdge { from: Node::OUTSIDE, point: Point { offset, when: When::Caught(0) }, share }]);
    }

    fn begin_if(&mut self, ty: BlockType, offset: u32) {
        self.open(BlockKind::Then, ty, offset);
        self.control.label(0).data.otherwise = self.way_out(offset, When::NotTaken, 0.5);
        self.begin_block(self.way_out(offset, When::Taken, 0.5));
    }

    fn begin_else(&mut self, offset: u32) {
        self.jump(0, offset);
        let otherwise = self.control.enter_else().data.otherwise.take();
        self.begin_block(otherwise);
    }

    fn end(&mut self, offset: u32) {
        let Label { otherwise, mut branches, .. } = self.control.close().data;
        branches.extend(otherwise);
        if !branches.is_empty() {
            branches.extend(self.way_out(offset, When::Before, 1.0));
            self.begin_block(branches.drain(..));
        }
        self.spare.push(branches);
        if self.control.is_empty() {
            self.reach(offset + 1);
            self.leave(offset);
        }
    }

    fn branch(&mut self, depth: u32, edge: Option<OpenEdge>) {
        let Some(edge) = edge else { return };
        let label = &mut self.control.label(depth).data;
        match label.header {
            Some(header) => self.connect(edge, header),
            None => label.branches.push(edge),
        }
    }

    fn jump(&mut self, depth: u32, offset: u32) {
        self.branch(depth, self.way_out(offset, When::Before, 1.0));
        self.here = None;
    }

    fn fork(&mut self, depth: u32, condition: Condition, offset: u32) {
        if let Condition::Cast { cast, .. } = condition {
            self.cast(offset, cast);
        }
        let loop_depth = self.control.label(0).data.loop_depth;
        let target = self.control.label(depth);
        let taken = if target.data.loop_depth < loop_depth {
            1.0 / TURNS
        } else if target.kind == BlockKind::Loop {
            1.0 - 1.0 / TURNS
        } else {
            0.5
        };
        self.branch(depth, self.way_out(offset, When::Taken, taken));
        self.begin_block(self.way_out(offset, When::NotTaken, 1.0 - taken));
    }

    fn switch(&mut self, table: &wasmparser::BrTable<'_>, offset: u32) {
        for (arm, depth) in (0..).zip(crate::instr::arms(table)) {
            self.branch(depth, self.way_out(offset, When::Arm(arm), 1.0 / (table.len() + 1) as f32));
        }
        self.here = None;
    }

    fn leave(&mut self, offset: u32) {
        if let Some(edge) = self.way_out(offset, When::Leaving, 1.0) {
            self.connect(edge, Node::OUTSIDE);
        }
        self.here = None;
    }
}

/// What one execution of a probe costs at such a moment. On a jump it needs a block and a jump of its own.
pub fn probe_price(when: When) -> f32 {
    match when {
        When::Taken | When::Arm(_) => 1.5,
        _ => 1.0,
    }
}

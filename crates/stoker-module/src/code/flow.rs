//! A function's basic blocks and the edges between them: the one definition of what is counted.

use std::ops::Range;

use stoker_profile::{Edge, FlowGraph, Node};

use crate::instr::{Callee, Gc, Instr};
use crate::probe::{Point, When};
use crate::{Decoder, Module, Opcode, Result, Scratch, Sink};

/// How many turns a loop is guessed to make for each time that it is entered.
const TURNS: f32 = 8.0;

/// How often a clause is guessed to catch something, for each time that its `try_table` is entered.
const CAUGHT: f32 = 1e-3;

/// The control flow of one function. Unreachable code is left out.
#[derive(Debug, Default)]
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
    /// Every cast or test of a reference that may be to an object, in order.
    pub casts: Vec<u32>,
    /// Each loop's header, in order.
    pub loops: Vec<Node>,
    /// For each loop, the offset of the instruction after its `loop`.
    pub loop_bodies: Vec<u32>,
    /// For each node but the outside, its offset and the index of its first instruction.
    blocks: Vec<(u32, u32)>,
}

impl Flow {
    /// Reads and validates a defined function.
    pub fn new(module: &Module, function: u32, scratch: &mut Scratch) -> Result<Self> {
        let decoder = Decoder::new(module, function, scratch, |_, _| {})?;
        let body = module.body(function);
        let mut builder =
            Builder { module, flow: Self::default(), frames: vec![Frame::default()], here: None, fresh: false };
        builder.flow.instrs.reserve(body.len() / 2);
        let entry = Exit { from: Node::OUTSIDE, point: Point { offset: body.start, when: When::Before }, share: 1.0 };
        builder.begin_block([entry]);
        decoder.finish(&mut builder, scratch)?;
        Ok(builder.flow)
    }

    /// Every block.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (1..self.blocks.len() + 1).map(Node::new)
    }

    /// The offset at which a block begins. A loop's header begins at its `loop`.
    pub fn offset(&self, node: Node) -> u32 {
        self.blocks[node.index() - 1].0
    }

    /// Which of [`instrs`](Self::instrs) a block holds.
    pub fn span(&self, node: Node) -> Range<usize> {
        let end = self.blocks.get(node.index()).map_or(self.instrs.len(), |next| next.1 as usize);
        self.blocks[node.index() - 1].1 as usize..end
    }

    /// The block of a frame that stands at `position`, and the instructions in it that have not begun.
    /// A frame that is still in its prologue has no block.
    pub fn locate(&self, position: u32) -> Option<(Node, Range<usize>)> {
        let node = Node::new(self.blocks.partition_point(|block| block.0 <= position));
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
struct Exit {
    from: Node,
    point: Point,
    /// How often it is guessed to be taken in one call of the function.
    share: f32,
}

#[derive(Default)]
struct Frame {
    /// The header, if this is a loop.
    header: Option<Node>,
    /// How many loops are open, this one included.
    loop_depth: u32,
    /// The way past the first arm of an `if`, until its `else`.
    otherwise: Option<Exit>,
    /// The branches to its end.
    exits: Vec<Exit>,
}

struct Builder<'m> {
    module: &'m Module,
    flow: Flow,
    frames: Vec<Frame>,
    /// The current block and how often it is guessed to run, or `None` in unreachable code.
    here: Option<(Node, f32)>,
    /// Whether the current block is waiting to learn its offset from the next instruction.
    fresh: bool,
}

impl<'m> Sink<'m> for Builder<'_> {
    #[inline(always)]
    fn instr(&mut self, offset: u32, opcode: Opcode, instr: Instr<'m>) {
        self.record(offset, opcode);
        if let Instr::Gc(Gc::Test(cast) | Gc::Cast(cast)) | Instr::BrOnCast { cast, .. } = instr
            && self.here.is_some()
            && cast.sees_objects(self.module)
        {
            self.flow.casts.push(offset);
        }
        match instr {
            Instr::Block(_) => self.open(None, None),
            Instr::Loop(_) => self.begin_loop(offset),
            Instr::If(_) => self.begin_if(offset),
            Instr::TryTable(_) => self.begin_try(offset),
            Instr::Else => self.begin_else(offset),
            Instr::End => self.end(offset),
            Instr::Br(depth) => self.jump(depth, offset),
            Instr::BrIf(depth) | Instr::BrOnNull(depth) | Instr::BrOnNonNull(depth) | Instr::BrOnCast { depth, .. } => {
                self.fork(depth, offset)
            }
            Instr::BrTable(table) => self.switch(&table, offset),
            Instr::Return => self.leave(offset),
            Instr::Unreachable | Instr::Throw(_) | Instr::ThrowRef => self.here = None,
            Instr::Call(callee) => self.call(offset, callee),
            Instr::ReturnCall(callee) => {
                self.call(offset, callee);
                self.leave(offset);
            }
            _ => {}
        }
    }
}

impl Builder<'_> {
    #[inline]
    fn record(&mut self, offset: u32, opcode: Opcode) {
        if self.fresh {
            self.fresh = false;
            self.flow.blocks.push((offset, self.flow.instrs.len() as u32));
        }
        if self.flow.loop_bodies.len() < self.flow.loops.len() {
            self.flow.loop_bodies.push(offset);
        }
        if opcode.counts() && self.here.is_some() {
            self.flow.instrs.push((offset, opcode));
        }
    }

    fn call(&mut self, offset: u32, callee: Callee) {
        if self.here.is_some() {
            self.flow.calls.push((offset, callee));
        }
    }

    /// A way out of the current block, taken with some probability.
    fn exit(&self, offset: u32, when: When, probability: f32) -> Option<Exit> {
        self.here.map(|(from, runs)| Exit { from, point: Point { offset, when }, share: runs * probability })
    }

    fn connect(&mut self, exit: Exit, to: Node) {
        self.flow.graph.add_edge(exit.from, to, exit.share * probe_price(exit.point.when));
        self.flow.points.push(exit.point);
    }

    /// Starts the block that `entries` lead to. With none, what follows is unreachable.
    fn begin_block(&mut self, entries: impl IntoIterator<Item = Exit>) {
        self.here = None;
        for entry in entries {
            let (node, runs) = self.here.unwrap_or_else(|| (self.flow.graph.add_node(), 0.0));
            self.connect(entry, node);
            self.here = Some((node, (runs + entry.share).clamp(1e-20, 1e20)));
        }
        self.fresh = self.here.is_some();
    }

    fn open(&mut self, header: Option<Node>, otherwise: Option<Exit>) {
        let loop_depth = self.frames[self.frames.len() - 1].loop_depth + u32::from(header.is_some());
        self.frames.push(Frame { header, loop_depth, otherwise, exits: Vec::new() });
    }

    fn begin_loop(&mut self, offset: u32) {
        self.begin_block(self.exit(offset, When::Before, 1.0));
        self.record(offset, Opcode::Loop);
        self.here = self.here.map(|(header, runs)| (header, runs * TURNS));
        let header = self.here.map(|here| here.0);
        self.flow.loops.extend(header);
        self.open(header, None);
    }

    fn begin_try(&mut self, offset: u32) {
        for (clause, catch) in (0..).zip(self.module.catches(offset)) {
            let caught = self.exit(offset, When::Caught(clause), CAUGHT);
            self.branch(catch.depth, caught.map(|exit| Exit { from: Node::OUTSIDE, ..exit }));
        }
        self.open(None, None);
    }

    fn begin_if(&mut self, offset: u32) {
        self.open(None, self.exit(offset, When::NotTaken, 0.5));
        self.begin_block(self.exit(offset, When::Taken, 0.5));
    }

    fn begin_else(&mut self, offset: u32) {
        self.jump(0, offset);
        let otherwise = self.frames.last_mut().and_then(|frame| frame.otherwise.take());
        self.begin_block(otherwise);
    }

    fn end(&mut self, offset: u32) {
        let Frame { otherwise, mut exits, .. } = self.frames.pop().expect("the block was validated");
        exits.extend(otherwise);
        if !exits.is_empty() {
            exits.extend(self.exit(offset, When::Before, 1.0));
            self.begin_block(exits);
        }
        if self.frames.is_empty() {
            self.record(offset + 1, Opcode::End);
            self.leave(offset);
        }
    }

    fn branch(&mut self, depth: u32, exit: Option<Exit>) {
        let target = self.frames.len() - 1 - depth as usize;
        match (exit, self.frames[target].header) {
            (Some(exit), Some(header)) => self.connect(exit, header),
            (exit, _) => self.frames[target].exits.extend(exit),
        }
    }

    fn jump(&mut self, depth: u32, offset: u32) {
        self.branch(depth, self.exit(offset, When::Before, 1.0));
        self.here = None;
    }

    fn fork(&mut self, depth: u32, offset: u32) {
        let (target, innermost) =
            (&self.frames[self.frames.len() - 1 - depth as usize], &self.frames[self.frames.len() - 1]);
        let taken = match (target.loop_depth < innermost.loop_depth, target.header) {
            (true, _) => 1.0 / TURNS,
            (false, Some(_)) => 1.0 - 1.0 / TURNS,
            (false, None) => 0.5,
        };
        self.branch(depth, self.exit(offset, When::Taken, taken));
        self.begin_block(self.exit(offset, When::NotTaken, 1.0 - taken));
    }

    fn switch(&mut self, table: &wasmparser::BrTable<'_>, offset: u32) {
        for (arm, depth) in (0..).zip(crate::instr::arms(table)) {
            self.branch(depth, self.exit(offset, When::Arm(arm), 1.0 / (table.len() + 1) as f32));
        }
        self.here = None;
    }

    fn leave(&mut self, offset: u32) {
        if let Some(exit) = self.exit(offset, When::Leaving, 1.0) {
            self.connect(exit, Node::OUTSIDE);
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

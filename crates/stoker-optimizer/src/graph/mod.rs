//! A function as basic blocks over variables.
//!
//! Nothing here is structured, so entering at a loop, peeling and threading jumps only move edges, and
//! the translator never hears of them. The operand stack is empty between nodes: an operand that outlives
//! its node is put in a variable, like a local.

mod blocks;
mod build;
mod calls;
mod exceptions;
mod guards;
mod heat;
mod inline;
mod operands;
mod order;
mod peel;
mod thread;

use std::ops::Range;

use stoker_abi::probe::Action;
use stoker_abi::{FrameImage, FrameTables, Inlined, List};
use stoker_module::instr::{Callee, Catch, Instr};
use stoker_module::{Cast, Repr};

/// An index into [`Graph::nodes`].
pub type NodeId = usize;

/// An index into [`Graph::variables`].
pub type VariableId = usize;

/// Where execution begins. No edge leads here.
pub const ENTRY: NodeId = 0;

#[derive(Default)]
pub struct Graph<'m> {
    pub nodes: Vec<Node>,
    pub variables: Vec<Variable>,
    /// The outer function's reachable loops, in order of offset.
    pub loops: Vec<Loop>,
    pub image: FrameImage,
    /// The lists of tags that handlers catch.
    pub frames: FrameTables,
    pub inlined: Vec<Inlined>,
    /// Each with its position. Copies of a node share them.
    ops: Vec<(u32, Op<'m>)>,
    successors: Vec<NodeId>,
    /// Whether `odds` are kept.
    is_weighed: bool,
    odds: Vec<u32>,
}

#[derive(Clone, Default)]
pub struct Node {
    pub terminator: Terminator,
    /// The position of the instruction that ends it.
    pub position: u32,
    /// That instruction's place among all that were read, inlined ones included.
    pub order: u32,
    /// How many loops are around it.
    pub depth: u32,
    /// Whether some jumps have been threaded past it.
    pub bypassed: bool,
    ops: Range<usize>,
    successors: Range<usize>,
    odds: Range<usize>,
}

/// A step within a node.
pub enum Op<'m> {
    /// An instruction that neither transfers control nor names a local.
    Instr(Instr<'m>),
    /// A `select` that may become a blend.
    Select(Bias),
    /// A call that is not inlined.
    Call(Callee),
    /// A tail call. Its node's terminator is [`Terminator::TailCall`].
    TailCall(Callee),
    /// Throws a new exception with this tag.
    Throw(u32),
    /// Throws the top operand.
    ThrowRef,
    /// Pushes a variable.
    Get(VariableId),
    /// Pops into a variable.
    Set(VariableId),
    /// Copies an operand, which has `depth` others above it, into a variable.
    Keep { depth: usize, variable: VariableId },
    /// Replaces the top operand with the element of this table that it selects for a call.
    Element(u32),
    /// Pushes whether the top operand refers to this function.
    Refers(u32),
    /// Pushes whether the top operand is this number.
    Equals(u32),
    /// Pushes whether an element, which the table is sure to have, refers to a function.
    Holds { table: u32, index: u32, function: u32 },
    /// Pushes the reference to a function that has just been found in a table.
    Reference(u32),
    /// Counts a miss of the guards of the call at this offset. The top operand is the reference to be called.
    Missed(u32),
    /// Counts a call that the profile never saw.
    ColdCall,
    /// Pushes the node of the current calling context.
    CallingContext,
    /// Leaves that for its caller's, which it pops.
    ResumeContext,
    /// Pushes whether the top operand is neither null nor an `i31`.
    IsObject,
    /// Pushes whether the top operand, which is an object, has exactly this type.
    HasType(u32),
    /// Traps unless the top operand may be called so. A call that is not direct then pops it.
    CheckCallee(Callee),
    /// Pushes whether the top operand passes a cast.
    Passes(Cast),
    /// Gives the next instruction, which may throw, a handler for these tags. Its node's terminator is [`Terminator::Invoke`].
    Protect(List),
    /// At a landing: pushes whether the exception has this tag.
    HasTag(u32),
    /// At a landing: pushes what a clause passes on.
    Unpack(Catch),
    /// A probe of the instruction at this offset.
    Probe(Action, u32),
    /// A yieldpoint.
    Poll,
    /// The countdown on the back edges of one of [`Graph::loops`].
    Countdown(usize),
}

/// How much a `select` has been seen to favour one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bias {
    Strong,
    Weak,
    Unknown,
}

/// How a node ends.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Terminator {
    /// To its one successor.
    Goto,
    /// To its first successor if the top operand is not zero, or else to its second.
    Branch,
    /// To the successor that the top operand selects, or else to its last.
    Switch,
    /// To its first successor, or to its second if its last instruction throws.
    Invoke,
    /// With the top operands as results.
    Return,
    /// With its last op.
    TailCall,
    /// With a trap.
    #[default]
    Unreachable,
}

/// A local that the code mentions, or an operand of some type at some height.
#[derive(Clone, Copy)]
pub struct Variable {
    pub repr: Repr,
    /// Which of the outer function's locals it is, if it is one.
    pub local: Option<u32>,
    /// Its offset in the frame image.
    pub image_offset: i32,
}

#[derive(Clone, Copy)]
pub struct Loop {
    /// The offset of its `loop`.
    pub start: u32,
    /// The offset of its `end`.
    pub end: u32,
    /// How many operands are on the stack at its header.
    pub height: usize,
    header: NodeId,
    /// The [`Node::order`] of its `loop`.
    start_order: u32,
    /// That of its `end`.
    end_order: u32,
}

impl<'m> Graph<'m> {
    pub fn ops(&self, node: NodeId) -> &[(u32, Op<'m>)] {
        &self.ops[self.nodes[node].ops.clone()]
    }

    pub fn successors(&self, node: NodeId) -> &[NodeId] {
        &self.successors[self.nodes[node].successors.clone()]
    }

    /// How much there is to translate in a node.
    pub fn weight(&self, node: NodeId) -> usize {
        1 + self.nodes[node].ops.len() + self.nodes[node].successors.len()
    }

    /// How much there is to translate in all.
    pub fn size(&self) -> usize {
        (0..self.nodes.len()).map(|node| self.weight(node)).sum()
    }

    /// Whether the function calls neither another function nor the runtime.
    pub fn is_leaf(&self) -> bool {
        let mut ops = (0..self.nodes.len()).flat_map(|node| self.ops(node));
        !ops.any(|(_, op)| {
            matches!(op, Op::Call(_) | Op::TailCall(_) | Op::Instr(Instr::Runtime { .. } | Instr::Futex(..)))
        })
    }

    /// Whether it counts where its guesses are wrong, so that other code may take its place.
    pub fn may_be_replaced(&self) -> bool {
        (0..self.nodes.len()).flat_map(|node| self.ops(node)).any(|(_, op)| matches!(op, Op::Missed(_) | Op::ColdCall))
    }

    /// Whether any of its calls has a handler.
    pub fn has_handlers(&self) -> bool {
        self.nodes.iter().any(|node| node.terminator == Terminator::Invoke)
    }

    /// Whether any of its variables is a reference.
    pub fn has_references(&self) -> bool {
        self.variables.iter().any(|variable| variable.repr == Repr::Ref)
    }

    fn add_node(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    fn connect(&mut self, node: NodeId, terminator: Terminator, successors: &[NodeId]) {
        let start = self.successors.len();
        self.successors.extend(successors);
        self.nodes[node].terminator = terminator;
        self.nodes[node].successors = start..self.successors.len();
        self.nodes[node].odds = 0..0;
    }
}

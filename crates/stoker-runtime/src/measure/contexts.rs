//! The calling-context tree.
//!
//! The stubs keep a stack of nodes beside the machine's, and charge the meter's fall to whichever is on top. Past either
//! bound a callee gets no node: it pushes its caller's again, so its instructions are charged there and none is lost.

use std::cell::Cell;
use std::collections::HashMap;
use std::{io, slice};

use stoker_abi::Trap;

use super::pair_table::{PairTable, ProbeSite};
use crate::Error;
use crate::objects::ContextPtr;
use crate::shared::SharedRef;
use crate::sys::{Growable, PAGE};

/// How deep the tree may be.
pub const MAX_CONTEXT_DEPTH: u32 = 1000;
/// How many nodes it may have.
pub const MAX_CONTEXTS: u32 = 1_000_000;

const ENTRY_SIZE: usize = size_of::<usize>();

/// The stubs know only the first field.
#[repr(C)]
struct Node {
    /// The instructions executed here and in no child, plus the meter's reading while this node is on top.
    own: Cell<u64>,
    parent: u32,
    depth: u32,
    module: u32,
    function: u32,
}

/// A height of the stack of contexts.
#[derive(Clone, Copy)]
pub(crate) struct ContextMark(usize);

impl ContextMark {
    #[inline]
    pub fn now(shared: &SharedRef) -> Self {
        Self(shared.context_top.get())
    }

    /// The height without so many of the innermost.
    pub fn less(self, contexts: usize) -> Self {
        Self(self.0 - contexts * ENTRY_SIZE)
    }
}

pub(crate) struct Contexts {
    shared: SharedRef,
    /// The first stands for the host. None moves.
    nodes: Growable,
    len: usize,
    /// From a node and a callee to the node that it pushes.
    edges: PairTable,
    /// For each module, the context of its first instance to be called. That has every edge that any has, so instances of
    /// one module share their nodes.
    first_contexts: HashMap<usize, ContextPtr>,
    stack: Growable,
    /// How many bytes of that calls may take.
    room: usize,
    too_deep: bool,
    too_many: bool,
}

fn out_of_memory(cause: io::Error) -> Error {
    Error::allocating("calling contexts")(cause)
}

impl Contexts {
    pub fn new(shared: &SharedRef, stack_size: usize, meter: i64) -> Result<Self, Error> {
        // A call takes 8 bytes of this, and 16 or more of the machine's stack. So only inlined calls, which take none of
        // that, can fill this one first.
        let room = stack_size / 2;
        let mut contexts = Self {
            shared: shared.clone(),
            nodes: Growable::reserve((MAX_CONTEXTS as usize + 1) * size_of::<Node>()).map_err(out_of_memory)?,
            len: 0,
            edges: PairTable::new(shared.clone(), |shared| &shared.context_edges),
            first_contexts: HashMap::new(),
            stack: Growable::reserve(room + PAGE).map_err(out_of_memory)?,
            room,
            too_deep: false,
            too_many: false,
        };
        contexts.push_node(Node { own: Cell::new(meter as u64), parent: 0, depth: 0, module: 0, function: 0 })?;
        contexts.grow_stack(PAGE)?;
        // SAFETY: the stack's first page has just been committed.
        unsafe { (contexts.stack.start() as *mut usize).write(contexts.address(0)) };
        shared.context_top.set(contexts.stack.start());
        Ok(contexts)
    }

    fn nodes(&self) -> &[Node] {
        // SAFETY: so many have been written, and what the stubs change in them is in `Cell`s.
        unsafe { slice::from_raw_parts(self.nodes.start() as *const Node, self.len) }
    }

    fn index(&self, address: usize) -> usize {
        (address - self.nodes.start()) / size_of::<Node>()
    }

    fn address(&self, index: usize) -> usize {
        self.nodes.start() + index * size_of::<Node>()
    }

    fn current(&self) -> usize {
        // SAFETY: `context_top` stays within the stack, at the address of a node.
        self.index(unsafe { *(self.shared.context_top.get() as *const usize) })
    }

    fn push_node(&mut self, node: Node) -> Result<usize, Error> {
        let count = (self.len + 1).next_power_of_two().min(MAX_CONTEXTS as usize + 1);
        self.nodes.grow_to(count * size_of::<Node>()).map_err(out_of_memory)?;
        // SAFETY: the room is committed, and no node has it.
        unsafe { (self.address(self.len) as *mut Node).write(node) };
        self.len += 1;
        Ok(self.len - 1)
    }

    fn grow_stack(&mut self, len: usize) -> Result<(), Error> {
        self.stack.grow_to(len.min(self.room + PAGE)).map_err(out_of_memory)?;
        self.shared.context_limit.set(self.stack.start() + self.room.min(self.stack.committed() - ENTRY_SIZE));
        Ok(())
    }

    /// Removes what has kept a function of a module from pushing a node: a full stack, or a call that is new in this context.
    pub fn prepare_call(&mut self, context: ContextPtr, module: usize, function: u32) -> Result<(), Error> {
        if self.shared.context_top.get() >= self.shared.context_limit.get() {
            if self.shared.context_top.get() - self.stack.start() >= self.room {
                return Err(Trap::StackOverflow.into());
            }
            return self.grow_stack(2 * self.stack.committed());
        }
        let (parent, first) = (self.current(), *self.first_contexts.entry(module).or_insert(context));
        let (subject, site) = (self.address(parent) as u64, ProbeSite { context: first, number: function });
        let child = match self.edges.value(site, subject) {
            Some(child) => child,
            None => {
                let node = self.add_node(parent, module as u32, function)?;
                self.edges.insert(site, subject, self.address(node));
                self.address(node)
            }
        };
        if context != first {
            self.edges.insert(ProbeSite { context, ..site }, subject, child);
        }
        Ok(())
    }

    /// The index of a new node, or past a bound its parent's.
    fn add_node(&mut self, parent: usize, module: u32, function: u32) -> Result<usize, Error> {
        let depth = self.nodes()[parent].depth + 1;
        if depth > MAX_CONTEXT_DEPTH {
            self.too_deep = true;
        } else if self.len > MAX_CONTEXTS as usize {
            self.too_many = true;
        } else {
            return self.push_node(Node { own: Cell::new(0), parent: parent as u32, depth, module, function });
        }
        Ok(parent)
    }

    /// Allows for a change to the meter that no instruction made.
    pub fn rebase(&self, change: i64) {
        self.nodes()[self.current()].own.update(|own| own.wrapping_add_signed(change));
    }

    /// Pops the contexts of abandoned frames.
    pub fn unwind(&self, ContextMark(top): ContextMark, meter: i64) {
        assert!((self.stack.start()..=self.shared.context_top.get()).contains(&top), "the mark is not on the stack");
        self.rebase(meter.wrapping_neg());
        self.shared.context_top.set(top);
        self.rebase(meter);
    }

    pub fn tree(&self, meter: i64) -> CallTree {
        let current = self.current();
        let copy = |(index, node): (usize, &Node)| Context {
            parent: node.parent.checked_sub(1),
            module: node.module as usize,
            function: node.function,
            calls: 0,
            instructions: node.own.get().wrapping_sub(if index == current { meter as u64 } else { 0 }),
        };
        let mut contexts: Vec<Context> = self.nodes().iter().enumerate().skip(1).map(copy).collect();
        for (_, edge) in self.edges.rows().filter(|(_, edge)| edge.value as u64 != edge.subject) {
            contexts[self.index(edge.value) - 1].calls += edge.count.get();
        }
        CallTree { contexts, too_deep: self.too_deep, too_many: self.too_many }
    }
}

/// A copy of the calling-context tree.
#[derive(Clone, Debug, Default)]
pub struct CallTree {
    /// In the order of their first calls, so each is after its parent.
    pub contexts: Vec<Context>,
    /// Whether a call was deeper than [`MAX_CONTEXT_DEPTH`].
    pub too_deep: bool,
    /// Whether a call found [`MAX_CONTEXTS`] nodes already.
    pub too_many: bool,
}

/// One function, as reached by one chain of calls.
#[derive(Clone, Copy, Debug)]
pub struct Context {
    /// The index of its caller's context, unless the host called it.
    pub parent: Option<u32>,
    /// Its module's number in the store.
    pub module: usize,
    /// Its index there.
    pub function: u32,
    /// How often it was called this way.
    pub calls: u64,
    /// The instructions that it executed itself, and those of callees that were past a bound.
    pub instructions: u64,
}

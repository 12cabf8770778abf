//! The calling-context tree.
//!
//! The hooks keep a stack of nodes beside the machine's, and charge the meter's fall to whichever is on top. Past either
//! bound a callee gets no node: it pushes its caller's again, so its instructions are charged there and none is lost.

use std::cell::Cell;
use std::collections::HashMap;

use crate::mapping::{Mapping, PAGE, READ_WRITE, table_with_capacity};
use crate::store::Shared;
use crate::tally::Tally;
use crate::{Error, Store};

/// How deep the tree may be.
pub const MAX_CONTEXT_DEPTH: u32 = 1000;
/// How many nodes it may have.
pub const MAX_CONTEXTS: u32 = 1_000_000;

#[repr(C)]
pub(crate) struct Node {
    /// The instructions executed here and in no child, plus the meter's reading while this node is on top.
    pub own: Cell<u64>,
    parent: u32,
    depth: u32,
    module: u32,
    function: u32,
}

pub(crate) struct Contexts {
    /// The first stands for the host. The capacity is never passed, so no node moves.
    nodes: Vec<Node>,
    /// From a node and a callee to the node that it pushes.
    edges: Tally,
    /// For each module, the context of its first instance to be called. That has every edge that any has, so instances of
    /// one module share their nodes.
    first_contexts: HashMap<usize, usize>,
    _stack: Mapping,
    too_deep: bool,
    too_many: bool,
}

impl Contexts {
    pub fn new(shared: &Shared, stack_size: usize, meter: i64) -> Result<Self, Error> {
        // A call takes 8 bytes of this, and 16 or more of the machine's stack. So only inlined calls, which take none of
        // that, can fill this one first.
        let room = stack_size / 2;
        let stack = Mapping::private(room + PAGE, READ_WRITE).map_err(Error::allocating("a stack of contexts"))?;
        shared.context_limit.set(stack.start() + room);
        let mut nodes = table_with_capacity(MAX_CONTEXTS as usize + 1);
        nodes.push(Node { own: Cell::new(meter as u64), parent: 0, depth: 0, module: 0, function: 0 });
        // SAFETY: the mapping is new and writable.
        unsafe { (stack.start() as *mut *const Node).write(nodes.as_ptr()) };
        shared.context_top.set(stack.start());
        let edges = Tally::new(&shared.context_edges);
        Ok(Self { nodes, edges, first_contexts: HashMap::new(), _stack: stack, too_deep: false, too_many: false })
    }

    fn index(&self, address: usize) -> usize {
        (address - self.nodes.as_ptr() as usize) / size_of::<Node>()
    }

    fn address(&self, index: usize) -> usize {
        self.nodes.as_ptr() as usize + index * size_of::<Node>()
    }

    fn current(&self, shared: &Shared) -> usize {
        // SAFETY: the hooks keep `context_top` within `_stack`, at the address of a node.
        self.index(unsafe { *(shared.context_top.get() as *const usize) })
    }

    /// Decides which node a function pushes when it is called from the current one.
    pub fn add_edge(&mut self, shared: &Shared, context: usize, (module, function): (usize, u32)) {
        let (parent, first) = (self.current(shared), *self.first_contexts.entry(module).or_insert(context));
        let subject = self.address(parent) as u64;
        let child = self.edges.value((first, function), subject).unwrap_or_else(|| {
            let node = self.add_node(parent, module as u32, function);
            let child = self.address(node);
            self.edges.insert(&shared.context_edges, (first, function), subject, child);
            child
        });
        if context != first {
            self.edges.insert(&shared.context_edges, (context, function), subject, child);
        }
    }

    /// The index of a new node, or past a bound its parent's.
    fn add_node(&mut self, parent: usize, module: u32, function: u32) -> usize {
        let depth = self.nodes[parent].depth + 1;
        if depth > MAX_CONTEXT_DEPTH || self.nodes.len() > MAX_CONTEXTS as usize {
            self.too_deep |= depth > MAX_CONTEXT_DEPTH;
            self.too_many |= depth <= MAX_CONTEXT_DEPTH;
            return parent;
        }
        self.nodes.push(Node { own: Cell::new(0), parent: parent as u32, depth, module, function });
        self.nodes.len() - 1
    }

    /// Allows for a change to the meter that no instruction made.
    pub fn rebase(&self, shared: &Shared, change: i64) {
        self.nodes[self.current(shared)].own.update(|own| own.wrapping_add_signed(change));
    }

    /// Pops the contexts of abandoned frames.
    pub fn unwind(&self, shared: &Shared, top: usize, meter: i64) {
        self.rebase(shared, meter.wrapping_neg());
        shared.context_top.set(top);
        self.rebase(shared, meter);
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

impl Store {
    /// The calling-context tree so far.
    pub fn call_tree(&self) -> CallTree {
        let Some(tree) = &self.contexts else { return CallTree::default() };
        let current = tree.current(&self.shared);
        let copy = |(index, node): (usize, &Node)| Context {
            parent: node.parent.checked_sub(1),
            module: node.module as usize,
            function: node.function,
            calls: 0,
            instructions: node.own.get().wrapping_sub(if index == current { self.meter as u64 } else { 0 }),
        };
        let mut contexts: Vec<Context> = tree.nodes.iter().enumerate().skip(1).map(copy).collect();
        for edge in tree.edges.rows().filter(|edge| edge.value as u64 != edge.subject) {
            contexts[tree.index(edge.value) - 1].calls += edge.count.get();
        }
        CallTree { contexts, too_deep: tree.too_deep, too_many: tree.too_many }
    }
}

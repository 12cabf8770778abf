//! The calling-context tree. [`ContextNode`] says how generated code moves in it.
//!
//! Past either bound a callee gets no node of its own, but one of a chain of **sinks**. A node's own instructions are those that
//! are in no child, so the callee's are charged to its caller, and none is lost.

mod grafts;

use std::cell::Cell;
use std::mem::offset_of;
use std::{io, iter, ptr, slice};

use stoker_abi::{ContextNode, Trap};

pub(crate) use self::grafts::FrameContext;
use self::grafts::Graft;
use super::pool::Pool;
use crate::Error;
use crate::arch::SINK;
use crate::shared::SharedRef;

/// How deep the tree may be.
pub const MAX_CONTEXT_DEPTH: u32 = 1000;
/// How many nodes it may have.
pub const MAX_CONTEXTS: u32 = 1_000_000;

/// A table has under eight entries for each child, and those that it has outgrown have as many again.
const MAX_ENTRIES: usize = 16 * MAX_CONTEXTS as usize;
const ENTRY_SIZE: usize = size_of::<usize>();
/// What a call takes of the machine's stack, at least.
const SMALLEST_FRAME: usize = 16;

/// It fills a line of the processor's cache.
#[derive(Default)]
#[repr(C, align(64))]
struct Node {
    head: ContextNode,
    sink: Cell<usize>,
    module: u32,
    function: u32,
    depth: u32,
    children: Cell<u32>,
}

const _: () = assert!(offset_of!(Node, sink) == SINK && size_of::<Node>() == 64);

impl Node {
    fn address(&self) -> usize {
        ptr::from_ref(self) as usize
    }

    fn table(&self) -> &[Cell<usize>] {
        let len = self.head.mask.get() as usize / ENTRY_SIZE + 1;
        // SAFETY: its table has so many entries, and lasts as long as it does.
        unsafe { slice::from_raw_parts(self.head.table.get() as *const Cell<usize>, len) }
    }

    /// The entries of its table, in the order in which they are tried for a function.
    fn entries_for(&self, function: u32) -> impl Iterator<Item = &Cell<usize>> {
        let first = (ContextNode::hash(function) & self.head.mask.get()) as usize / ENTRY_SIZE;
        let (before, from) = self.table().split_at(first);
        from.iter().chain(before)
    }
}

fn out_of_memory(cause: io::Error) -> Error {
    Error::allocating("calling contexts")(cause)
}

/// The calling context at some time.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct ContextMark(usize);

impl ContextMark {
    #[inline]
    pub fn now(shared: &SharedRef) -> Self {
        Self(shared.context.get())
    }
}

pub(crate) struct Contexts {
    shared: SharedRef,
    /// The first stands for the host, and an empty entry leads to it.
    nodes: Pool<Node>,
    /// Each is for calls from the one before.
    sinks: Pool<Node>,
    /// The entries of all the tables. The first is the table of every node that has no child.
    entries: Pool<Cell<usize>>,
    /// Those that are under way, from the outside in.
    grafts: Vec<Graft>,
    /// For each node that was there at the latest, what they have added to its own instructions.
    moved: Vec<i64>,
    too_deep: bool,
    too_many: bool,
}

impl Contexts {
    pub fn new(shared: &SharedRef, stack_size: usize) -> Result<Self, Error> {
        let mut contexts = Self {
            shared: shared.clone(),
            nodes: Pool::new(MAX_CONTEXTS as usize + 1).map_err(out_of_memory)?,
            // Only inlined calls, which take none of the machine's stack, can use these up first.
            sinks: Pool::new(stack_size.div_ceil(SMALLEST_FRAME).max(1)).map_err(out_of_memory)?,
            entries: Pool::new(MAX_ENTRIES).map_err(out_of_memory)?,
            grafts: Vec::new(),
            moved: Vec::new(),
            too_deep: false,
            too_many: false,
        };
        contexts.entries.extend(iter::once(Cell::new(contexts.host()))).map_err(out_of_memory)?;
        let host = Node { head: contexts.childless(ContextNode::NO_KEY), ..Node::default() };
        shared.context.set(contexts.nodes.extend(iter::once(host)).map_err(out_of_memory)?);
        Ok(contexts)
    }

    fn host(&self) -> usize {
        self.nodes.start()
    }

    fn childless(&self, key: u32) -> ContextNode {
        ContextNode { key, table: Cell::new(self.entries.start()), ..ContextNode::default() }
    }

    /// `address` must be one that a table, a node or the store holds.
    fn node(&self, address: usize) -> &Node {
        // SAFETY: all those are of nodes or sinks, which last as long as the tree.
        unsafe { &*(address as *const Node) }
    }

    /// The place among the nodes of the one at an address.
    fn index(&self, address: usize) -> usize {
        (address - self.host()) / size_of::<Node>()
    }

    fn current(&self) -> &Node {
        self.node(self.shared.context.get())
    }

    /// Removes what has kept a function of a module from finding a node in the current context.
    pub fn prepare_call(&mut self, module: usize, function: u32, first_function: u32) -> Result<(), Error> {
        let (parent, is_sink) = (self.current().address(), self.is_sink(self.current()));
        if !is_sink && self.add_child(parent, module, function, first_function.wrapping_add(function))?.is_some() {
            return Ok(());
        }
        let sink = match self.sinks.all().first().filter(|_| !is_sink) {
            Some(first) => first.address(),
            None if self.sinks.is_full() => return Err(Trap::StackOverflow.into()),
            None => self
                .sinks
                .extend(iter::once(Node { head: self.childless(ContextNode::NO_KEY), ..Node::default() }))
                .map_err(out_of_memory)?,
        };
        self.node(parent).sink.set(sink);
        Ok(())
    }

    /// Returns its address, unless it would be past a bound.
    fn add_child(&mut self, parent: usize, module: usize, function: u32, key: u32) -> Result<Option<usize>, Error> {
        let depth = self.node(parent).depth + 1;
        if depth > MAX_CONTEXT_DEPTH || self.nodes.is_full() {
            *if depth > MAX_CONTEXT_DEPTH { &mut self.too_deep } else { &mut self.too_many } = true;
            return Ok(None);
        }
        self.make_room_in(parent)?;
        let head = ContextNode { parent: Cell::new(parent), ..self.childless(key) };
        let node = Node { head, module: module as u32, function, depth, ..Node::default() };
        let child = self.nodes.extend(iter::once(node)).map_err(out_of_memory)?;
        self.node(parent).children.update(|children| children + 1);
        self.place(self.node(parent), child);
        Ok(Some(child))
    }

    /// Sees that a node's table can take one more child. A large one is kept emptier, since two busy children that share an entry
    /// keep taking it from each other.
    fn make_room_in(&mut self, address: usize) -> Result<(), Error> {
        let children = self.node(address).children.get() as usize + 1;
        let len = (children * if children <= 2 { 2 } else { 4 }).next_power_of_two();
        if len > self.node(address).table().len() {
            let host = self.host();
            let table = self.entries.extend(iter::repeat_n(host, len).map(Cell::new)).map_err(out_of_memory)?;
            let node = self.node(address);
            let old = node.table();
            node.head.table.set(table);
            node.head.mask.set(((len - 1) * ENTRY_SIZE) as u32);
            old.iter().map(Cell::get).filter(|&child| child != host).for_each(|child| self.place(node, child));
        }
        Ok(())
    }

    fn place(&self, parent: &Node, child: usize) {
        let mut entries = parent.entries_for(self.node(child).function);
        entries.find(|entry| entry.get() == self.host()).expect("no table is full").set(child);
    }

    /// The nodes that are under way, from the inside out, without the sinks.
    fn open(&self) -> impl Iterator<Item = &Node> {
        let parent = |node: &Node| self.node(node.head.parent.get());
        let innermost = if self.is_sink(self.current()) { parent(&self.sinks.all()[0]) } else { self.current() };
        let (mut next, mut grafts) = (Some(innermost), self.grafts.iter().rev().peekable());
        iter::from_fn(move || {
            let mut node = next?;
            while let Some(graft) = grafts.next_if(|graft| graft.caller == node.address()) {
                node = self.node(graft.origin);
            }
            next = (node.address() != self.host()).then(|| parent(node));
            Some(node)
        })
    }

    fn is_sink(&self, node: &Node) -> bool {
        self.sinks.all().as_ptr_range().contains(&ptr::from_ref(node))
    }

    /// Allows for a change to the meter that no instruction made.
    pub fn rebase(&mut self, change: i64) {
        self.open().for_each(|node| node.head.inclusive.update(|inclusive| inclusive.wrapping_add_signed(change)));
        for graft in 0..self.grafts.len() {
            self.move_instructions(self.grafts[graft], change);
        }
    }

    /// Leaves the context of an abandoned frame.
    pub fn leave(&self, meter: i64) {
        let node = self.current();
        assert!(node.address() != self.host(), "every frame that is counted has a context");
        node.head.inclusive.update(|inclusive| inclusive.wrapping_sub(meter as u64));
        self.shared.context.set(node.head.parent.get());
    }

    /// Leaves all that have been entered since a mark.
    pub fn unwind(&self, ContextMark(mark): ContextMark, meter: i64) {
        while self.shared.context.get() != mark {
            self.leave(meter);
        }
    }

    pub fn tree(&self, meter: i64) -> CallTree {
        let index = |address: usize| self.index(address).checked_sub(1);
        let copy = |node: &Node| Context {
            parent: index(node.head.parent.get()).map(|parent| parent as u32),
            module: node.module as usize,
            function: node.function,
            calls: node.head.calls.get(),
            instructions: node.head.inclusive.get(),
        };
        let mut contexts: Vec<Context> = self.nodes.all()[1..].iter().map(copy).collect();
        for open in self.open().filter_map(|node| index(node.address())) {
            contexts[open].instructions = contexts[open].instructions.wrapping_sub(meter as u64);
        }
        // A node is changed only by its children, which come after it.
        for child in 0..contexts.len() {
            if let Context { parent: Some(parent), instructions, .. } = contexts[child] {
                let own = &mut contexts[parent as usize].instructions;
                *own = own.wrapping_sub(instructions);
            }
        }
        self.allow_for_grafts(&mut contexts, meter);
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

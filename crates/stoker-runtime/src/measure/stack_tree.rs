//! A tree of the machine's stacks, by return address, with a value for each.
//!
//! Addresses are turned into positions only when a profile is made, so an engine that has such a tree never frees code. A
//! signal handler adds to it, so it allocates nothing once it is made.

use crate::Error;

/// How many nodes a tree may have.
const MAX_NODES: usize = 2_000_000;
/// How many of a stack's innermost frames are kept.
const MAX_DEPTH: usize = 1000;
/// So many bits of a stack's hash choose its place among the recent ones.
const RECENT_BITS: u32 = 15;
const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;

/// One entry of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Generated code that waits for a call to return to this address.
    Call(usize),
    /// Generated code that is about to run the instruction at this address.
    Code(usize),
    /// A frame on a goroutine's stack, by Go's PC. These come before the frames of the activation whose resume loop they belong at.
    Suspended(u64),
    /// Something else.
    Work(Work),
}

/// What a thread does for a guest, outside generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// It runs a host function.
    Host,
    /// It does part of the instruction under way, such as `memory.copy`.
    Instruction,
    /// It does that, or the frame that seems to have called it is a stale word on the stack. That is so if the frame is at a call.
    Guessed,
    /// It compiles, or decides whether to.
    Compilation,
    /// It collects garbage.
    Collection,
    /// It does anything else.
    Runtime,
    /// This stands for the outer frames of a stack that is too deep.
    Omitted,
}

/// A [`Place`] in one word.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Key(usize);

impl Work {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 7] = [
        Self::Host,
        Self::Instruction,
        Self::Guessed,
        Self::Compilation,
        Self::Collection,
        Self::Runtime,
        Self::Omitted,
    ];
}

impl Key {
    const CODE: usize = 1 << 63;
    const SUSPENDED: usize = 1 << 62;

    #[inline]
    fn of(place: Place) -> Self {
        Self(match place {
            Place::Call(address) => address,
            Place::Code(address) => address | Self::CODE,
            Place::Suspended(pc) => pc as usize | Self::SUSPENDED,
            Place::Work(work) => work as usize,
        })
    }

    fn place(self) -> Place {
        match Work::ALL.get(self.0) {
            Some(&work) => Place::Work(work),
            None if self.0 & Self::CODE != 0 => Place::Code(self.0 & !Self::CODE),
            None if self.0 & Self::SUSPENDED != 0 => Place::Suspended((self.0 & !Self::SUSPENDED) as u64),
            None => Place::Call(self.0),
        }
    }
}

/// Nodes refer to others by index, and zero is none. A node's children form a binary tree, by the bits of their keys' hashes.
struct Node<V> {
    key: Key,
    parent: u32,
    child: u32,
    siblings: [u32; 2],
    value: V,
}

pub(crate) struct StackTree<V> {
    /// The first stands for the empty stack.
    nodes: Vec<Node<V>>,
    /// The stack in hand, from the inside out.
    stack: Box<[Key; MAX_DEPTH + 1]>,
    /// The one before, from the outside in, with each frame's node. Most of the next is usually the same.
    last: Vec<(Key, u32)>,
    /// Some stacks' hashes, with their nodes. Two of a run's stacks have the same hash in under one run in a hundred million.
    recent: Vec<(u64, u32)>,
    is_cut: bool,
}

/// The stack that a tree is being shown.
pub(crate) struct StackWriter<'a> {
    keys: &'a mut [Key; MAX_DEPTH + 1],
    depth: usize,
    hash: u64,
}

impl StackWriter<'_> {
    /// Adds the next frame outwards, and says whether any more are wanted.
    #[inline]
    pub fn push(&mut self, place: Place) -> bool {
        if self.depth >= MAX_DEPTH {
            (self.keys[MAX_DEPTH], self.depth) = (Key::of(Place::Work(Work::Omitted)), MAX_DEPTH + 1);
            return false;
        }
        let key = Key::of(place);
        self.keys[self.depth] = key;
        self.depth += 1;
        self.hash = (self.hash.rotate_left(29) ^ key.0 as u64).wrapping_mul(MIXER);
        true
    }
}

impl<V: Default> StackTree<V> {
    pub fn new() -> Result<Self, Error> {
        let mut nodes = Vec::new();
        nodes.try_reserve_exact(MAX_NODES).map_err(|error| Error::allocating("stack traces")(error.into()))?;
        nodes.push(Node { key: Key(0), parent: 0, child: 0, siblings: [0; 2], value: V::default() });
        let (stack, last) = (Box::new([Key(0); MAX_DEPTH + 1]), Vec::with_capacity(MAX_DEPTH + 1));
        Ok(Self { nodes, stack, last, recent: vec![(0, 0); 1 << RECENT_BITS], is_cut: false })
    }

    /// The index of the node for the stack that `write` gives. If the tree is full, it is that of a caller.
    #[inline]
    pub fn insert(&mut self, write: impl FnOnce(&mut StackWriter<'_>)) -> u32 {
        let mut writer = StackWriter { keys: &mut self.stack, depth: 0, hash: MIXER };
        write(&mut writer);
        let (depth, hash) = (writer.depth, (writer.hash ^ writer.depth as u64).wrapping_mul(MIXER));
        let place = (hash >> (u64::BITS - RECENT_BITS)) as usize;
        if self.recent[place].0 != hash {
            self.recent[place] = (hash, self.descend(depth));
        }
        self.recent[place].1
    }

    /// Finds or makes the node for the stack in hand.
    fn descend(&mut self, depth: usize) -> u32 {
        let shared = self.stack[..depth].iter().rev().zip(&self.last).take_while(|(key, last)| **key == last.0).count();
        self.last.truncate(shared);
        let mut node = self.last.last().map_or(0, |last| last.1);
        for depth in (0..depth - shared).rev() {
            let Some(child) = self.child(node, self.stack[depth]) else { break };
            self.last.push((self.stack[depth], child));
            node = child;
        }
        node
    }

    fn child(&mut self, parent: u32, key: Key) -> Option<u32> {
        let mut bits = key.0.wrapping_mul(MIXER as usize);
        let (mut next, mut last) = (self.nodes[parent as usize].child, None);
        while next != 0 {
            let node = &self.nodes[next as usize];
            if node.key == key {
                return Some(next);
            }
            bits = bits.rotate_left(1);
            (next, last) = (node.siblings[bits & 1], Some(next));
        }
        if self.nodes.len() == MAX_NODES {
            self.is_cut = true;
            return None;
        }
        let new = self.nodes.len() as u32;
        self.nodes.push(Node { key, parent, child: 0, siblings: [0; 2], value: V::default() });
        match last {
            Some(sibling) => self.nodes[sibling as usize].siblings[bits & 1] = new,
            None => self.nodes[parent as usize].child = new,
        }
        Some(new)
    }

    #[inline]
    pub fn value(&mut self, node: u32) -> &mut V {
        &mut self.nodes[node as usize].value
    }

    /// A copy, with what `read` makes of each value.
    pub fn copy<W>(&mut self, mut read: impl FnMut(&mut V) -> W) -> MachineStacks<W> {
        let copy = |(index, node): (usize, &mut Node<V>)| MachineStack {
            parent: Some(node.parent).filter(|&parent| parent != 0),
            place: if index == 0 { Place::Work(Work::Runtime) } else { node.key.place() },
            value: read(&mut node.value),
        };
        MachineStacks { nodes: self.nodes.iter_mut().enumerate().map(copy).collect(), is_cut: self.is_cut }
    }
}

/// A copy of a tree of stacks.
pub struct MachineStacks<V> {
    /// Each is after its parent.
    pub nodes: Vec<MachineStack<V>>,
    /// Whether the tree was full.
    pub is_cut: bool,
}

/// One node of such a tree.
pub struct MachineStack<V> {
    /// The index of its caller's.
    pub parent: Option<u32>,
    /// Its innermost frame.
    pub place: Place,
    /// What was measured with exactly this stack.
    pub value: V,
}

//! Stack traces with lines, and what was measured at them: sampled time, and allocations.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Tree;
use crate::{FunctionId, add};

/// One entry of a stack trace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Frame {
    /// A guest's function, at one of its instructions. In a caller, that is the call.
    Code {
        /// The function.
        function: FunctionId,
        /// The instruction's offset in the module. In a prologue it is that of the function's body.
        offset: u32,
    },
    /// Work that is not a guest's code: a host function by its name, or the engine's, such as `(memory.copy)` or `(compile)`.
    Other(String),
}

/// A frame, as reached by one chain of frames.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace<V> {
    /// The caller's index in the same list, or `None` for an outermost frame.
    pub parent: Option<u32>,
    /// The innermost frame.
    pub frame: Frame,
    /// What was measured with exactly this stack, without what was measured below it.
    pub value: V,
}

/// A tree of stack traces.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traces<V> {
    /// Each is after its parent, and no two have the same parent and frame.
    pub nodes: Vec<Trace<V>>,
    /// Whether the tree was full, so that some callers bear the costs of their callees.
    pub is_cut: bool,
}

/// Where a program's time went, by samples.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    /// Which time.
    pub clock: Clock,
    /// The time between one thread's samples.
    pub period: Duration,
    /// The stacks that were seen.
    pub traces: Traces<Sampled>,
}

/// Which time is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Clock {
    /// What a thread spends on a processor, in the kernel too.
    Cpu,
    /// That, and what it spends waiting.
    Wall,
}

/// The samples that had one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampled {
    /// How many there were.
    pub samples: u64,
    /// The time that they stand for. One that is taken after a wait stands for more than a period, or for less.
    pub nanoseconds: u64,
}

/// What a program allocated. The innermost frame of a trace is the call of an allocator, or the instruction that made an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocations {
    /// The names of the functions that were watched.
    pub allocators: Vec<String>,
    /// Whether some blocks were never followed, since nothing shows when they are freed. They are in no live figure.
    pub has_unfollowed: bool,
    /// Whether some may be Wasm's own objects. Their deaths are seen only at collections, so the peak is then not exact.
    pub has_objects: bool,
    /// The stacks that allocated.
    pub traces: Traces<Allocated>,
}

/// What was allocated with one stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocated {
    /// All of it. Resizing a block frees it, and allocates another.
    pub total: Amount,
    /// What was live when the whole program first had the most bytes.
    pub at_peak: Amount,
    /// What was live when the profile was taken.
    pub live: Amount,
}

/// Some blocks of memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Amount {
    /// The sum of the sizes that were asked for.
    pub bytes: u64,
    /// How many there are, which is how many calls made them.
    pub blocks: u64,
}

/// What a tree of traces holds.
pub trait Measure: Copy + Default {
    /// Adds another to this.
    fn add(&mut self, other: Self);
}

impl Measure for Sampled {
    fn add(&mut self, other: Self) {
        add(&mut self.samples, other.samples);
        add(&mut self.nanoseconds, other.nanoseconds);
    }
}

impl Measure for Amount {
    fn add(&mut self, other: Self) {
        add(&mut self.bytes, other.bytes);
        add(&mut self.blocks, other.blocks);
    }
}

impl Measure for Allocated {
    fn add(&mut self, other: Self) {
        self.total.add(other.total);
        self.at_peak.add(other.at_peak);
        self.live.add(other.live);
    }
}

impl<V: Measure> Traces<V> {
    /// The sum over all stacks.
    pub fn total(&self) -> V {
        let mut sum = V::default();
        self.nodes.iter().for_each(|node| sum.add(node.value));
        sum
    }

    /// A node's frames, from the inside out.
    pub fn stack(&self, index: usize) -> impl Iterator<Item = &Frame> {
        std::iter::successors(Some(index), |&index| self.parent(index)).map(|index| &self.nodes[index].frame)
    }

    pub(crate) fn is_tree(&self) -> bool {
        self.nodes.iter().zip(0..).all(|(node, index)| node.parent < Some(index))
    }

    /// The function of each frame that has one.
    pub(crate) fn functions(&self) -> impl Iterator<Item = FunctionId> {
        self.nodes.iter().filter_map(|node| match node.frame {
            Frame::Code { function, .. } => Some(function),
            Frame::Other(_) => None,
        })
    }
}

impl<V> Tree for Traces<V> {
    fn size(&self) -> usize {
        self.nodes.len()
    }

    fn link(&self, node: usize) -> Option<u32> {
        self.nodes[node].parent
    }
}

/// Makes [`Traces`] from stacks that may repeat.
#[derive(Default)]
pub struct TraceBuilder<V> {
    nodes: Vec<Trace<V>>,
    indices: HashMap<(Option<u32>, Frame), u32>,
}

impl<V: Measure> TraceBuilder<V> {
    /// The index of the node for a frame and its caller's node.
    pub fn node(&mut self, parent: Option<u32>, frame: Frame) -> u32 {
        *self.indices.entry((parent, frame)).or_insert_with_key(|(_, frame)| {
            self.nodes.push(Trace { parent, frame: frame.clone(), value: V::default() });
            self.nodes.len() as u32 - 1
        })
    }

    /// Adds to a node's value.
    pub fn add(&mut self, node: u32, value: V) {
        self.nodes[node as usize].value.add(value);
    }

    /// The tree.
    pub fn finish(self, is_cut: bool) -> Traces<V> {
        Traces { nodes: self.nodes, is_cut }
    }
}

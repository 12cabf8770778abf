//! The one form that views take a tree of calls in, whether it is of counted contexts or of stack traces.
//!
//! It has only the shape. Costs are lists with a number for each node, since one shape may have several metrics.

use std::borrow::Cow;
use std::cell::OnceCell;

use foldhash::HashMap;

use super::tree::{Tree, sum_by};
use super::{Frame, FunctionId, Metric, Profile, Traces};

/// What a frame runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Routine<'a> {
    Guest(FunctionId),
    /// A host function, or some work of the engine's.
    Other(&'a str),
}

impl Routine<'_> {
    pub fn id(self) -> Option<FunctionId> {
        match self {
            Self::Guest(id) => Some(id),
            Self::Other(_) => None,
        }
    }
}

/// Where a frame stands.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// An index of [`CallTree::routines`].
    pub routine: usize,
    /// Only a guest's frame in a trace has one.
    pub offset: Option<u32>,
}

#[derive(Default)]
pub(crate) struct CallTree<'a> {
    pub routines: Vec<Routine<'a>>,
    pub places: Vec<Place>,
    /// Each node's parent and place.
    nodes: Vec<(Option<u32>, u32)>,
    recursions: OnceCell<Vec<Option<u32>>>,
}

impl Tree for CallTree<'_> {
    fn size(&self) -> usize {
        self.nodes.len()
    }

    fn link(&self, node: usize) -> Option<u32> {
        self.nodes[node].0
    }
}

impl<'a> CallTree<'a> {
    fn new(frames: impl Iterator<Item = (Option<u32>, Routine<'a>, Option<u32>)>) -> Self {
        let (mut tree, mut routines, mut places) = (Self::default(), HashMap::default(), HashMap::default());
        for (parent, routine, offset) in frames {
            let place = *places.entry((routine, offset)).or_insert_with(|| {
                let routine = *routines.entry(routine).or_insert_with(|| {
                    tree.routines.push(routine);
                    tree.routines.len() - 1
                });
                tree.places.push(Place { routine, offset });
                tree.places.len() as u32 - 1
            });
            tree.nodes.push((parent, place));
        }
        tree
    }

    fn of_traces<V>(traces: &'a Traces<V>) -> Self {
        Self::new(traces.nodes.iter().map(|node| match &node.frame {
            &Frame::Code { function, offset } => (node.parent, Routine::Guest(function), Some(offset)),
            Frame::Other(name) => (node.parent, Routine::Other(name), None),
        }))
    }

    /// A node's index in [`Self::places`].
    pub fn place(&self, node: usize) -> usize {
        self.nodes[node].1 as usize
    }

    /// A node's index in [`Self::routines`].
    pub fn routine(&self, node: usize) -> usize {
        self.places[self.place(node)].routine
    }

    /// The function and the offset of a place, if it has them.
    pub fn code_at(&self, place: usize) -> Option<(FunctionId, u32)> {
        let Place { routine, offset } = self.places[place];
        self.routines[routine].id().zip(offset)
    }

    /// The tree without offsets, so that it has one node for each chain of calls, and the costs of those nodes.
    pub fn chains(&self, own: Vec<u64>) -> (Self, Vec<u64>) {
        let places = (0..self.routines.len()).map(|routine| Place { routine, offset: None }).collect();
        let mut chains = Self { routines: self.routines.clone(), places, ..Self::default() };
        let (mut indices, mut mapped) = (HashMap::default(), Vec::<u32>::with_capacity(self.size()));
        for node in 0..self.size() {
            let chain = (self.parent(node).map(|parent| mapped[parent]), self.routine(node) as u32);
            mapped.push(*indices.entry(chain).or_insert_with(|| {
                chains.nodes.push(chain);
                chains.nodes.len() as u32 - 1
            }));
        }
        let own = sum_by(chains.size(), mapped.into_iter().map(|chain| chain as usize).zip(own));
        (chains, own)
    }

    /// What each routine cost by itself.
    pub fn own(&self, own: &[u64]) -> Vec<u64> {
        sum_by(self.routines.len(), own.iter().enumerate().map(|(node, &cost)| (self.routine(node), cost)))
    }

    /// What was spent while each routine was on the stack.
    pub fn inclusive(&self, own: Vec<u64>) -> Vec<u64> {
        let outermost = self.outermost(own, self.recursions_of_routines());
        sum_by(self.routines.len(), outermost.map(|(node, cost)| (self.routine(node), cost)))
    }

    /// The same for so many groups of routines.
    pub fn inclusive_by(&self, own: Vec<u64>, groups: usize, group: impl Fn(usize) -> usize) -> Vec<u64> {
        let group = |node| group(self.routine(node));
        sum_by(groups, self.outermost(own, &self.recursions(group)).map(|(node, cost)| (group(node), cost)))
    }

    /// The [recursions](Tree::recursions) of routines, which take the longest to find of all that a view needs.
    pub fn recursions_of_routines(&self) -> &[Option<u32>] {
        self.recursions.get_or_init(|| self.recursions(|node| self.routine(node)))
    }
}

impl Profile {
    /// The calls by which a metric was measured. Without stacks, each function that was counted stands alone.
    pub(crate) fn call_tree(&self, metric: Metric) -> CallTree<'_> {
        match (metric, &self.stacks) {
            (Metric::Instructions, Some(stacks)) => {
                CallTree::new(stacks.contexts.iter().map(|it| (it.parent, Routine::Guest(it.function), None)))
            }
            (Metric::Instructions, None) => {
                CallTree::new(self.functions.iter().map(|it| (None, Routine::Guest(it.id), None)))
            }
            (Metric::Time, _) => self.time.as_ref().map(|it| CallTree::of_traces(&it.traces)).unwrap_or_default(),
            _ => self.allocations.as_ref().map(|it| CallTree::of_traces(&it.traces)).unwrap_or_default(),
        }
    }

    /// A routine's name, without its module's.
    pub(crate) fn routine_name<'a>(&'a self, routine: Routine<'a>) -> Cow<'a, str> {
        match routine {
            Routine::Guest(id) => self.name(id),
            Routine::Other(name) => name.into(),
        }
    }

    /// The same as [`Self::label`], for any routine.
    pub(crate) fn routine_label<'a>(&'a self, routine: Routine<'a>) -> Cow<'a, str> {
        routine.id().map_or_else(|| self.routine_name(routine), |id| self.label(id))
    }
}

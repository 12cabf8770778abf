//! A set of variables for each node.

use std::iter;

use crate::graph::{NodeId, VariableId};

const BITS: usize = u64::BITS as usize;

#[derive(Clone)]
pub struct Sets {
    words: Vec<u64>,
    width: usize,
}

impl Sets {
    /// How many words a set of this many variables takes.
    pub fn width(variables: usize) -> usize {
        variables.div_ceil(BITS)
    }

    pub fn new(nodes: usize, width: usize) -> Self {
        Self { words: vec![0; nodes * width], width }
    }

    pub fn row(&self, node: NodeId) -> &[u64] {
        &self.words[node * self.width..][..self.width]
    }

    fn row_mut(&mut self, node: NodeId) -> &mut [u64] {
        &mut self.words[node * self.width..][..self.width]
    }

    pub fn insert(&mut self, node: NodeId, variable: VariableId) {
        self.row_mut(node)[variable / BITS] |= 1 << (variable % BITS);
    }

    pub fn contains(&self, node: NodeId, variable: VariableId) -> bool {
        self.row(node)[variable / BITS] & 1 << (variable % BITS) != 0
    }

    /// Adds to a node's set, and tells whether it grew.
    pub fn grow(&mut self, node: NodeId, words: impl Iterator<Item = u64>) -> bool {
        let mut grew = false;
        for (word, more) in self.row_mut(node).iter_mut().zip(words) {
            grew |= more & !*word != 0;
            *word |= more;
        }
        grew
    }

    pub fn len(&self, node: NodeId) -> usize {
        self.row(node).iter().map(|word| word.count_ones() as usize).sum()
    }

    /// A node's variables, in order.
    pub fn iter(&self, node: NodeId) -> impl Iterator<Item = VariableId> {
        self.row(node).iter().enumerate().flat_map(|(index, &word)| {
            let unless_empty = |bits: u64| (bits != 0).then_some(bits);
            iter::successors(unless_empty(word), move |bits| unless_empty(bits & (bits - 1)))
                .map(move |bits| index * BITS + bits.trailing_zeros() as usize)
        })
    }
}

/// Adds one set's words to another's.
pub fn unite(union: &mut [u64], row: &[u64]) {
    union.iter_mut().zip(row).for_each(|(word, more)| *word |= more);
}

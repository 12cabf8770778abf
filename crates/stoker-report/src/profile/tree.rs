//! Walks and sums that suit any tree of calls, whatever it measures.

use std::hash::Hash;

use foldhash::HashMap;

use crate::add;

/// Nodes in a list, each after its parent. A method's `own` has what each node cost without those below it.
pub(crate) trait Tree {
    fn size(&self) -> usize;

    /// The parent that a node names, which may be any number.
    fn link(&self, node: usize) -> Option<u32>;

    fn parent(&self, node: usize) -> Option<usize> {
        self.link(node).map(|parent| parent as usize).filter(|&parent| parent < node)
    }

    /// For each node, its cost and that of all below it.
    fn subtrees(&self, mut own: Vec<u64>) -> Vec<u64> {
        // Children come after their parent, so a backward pass meets each subtree whole.
        for node in (0..own.len()).rev() {
            if let Some(parent) = self.parent(node) {
                own[parent] = own[parent].saturating_add(own[node]);
            }
        }
        own
    }

    /// Each node and how many lie above it, with every subtree in one piece.
    fn preorder(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut first_child = vec![None; self.size()];
        let mut next_sibling = vec![None; self.size()];
        let mut next = None;
        for node in (0..self.size()).rev() {
            let first = match self.parent(node) {
                Some(parent) => &mut first_child[parent],
                None => &mut next,
            };
            next_sibling[node] = first.replace(node as u32);
        }
        let mut above: Vec<usize> = Vec::new();
        std::iter::from_fn(move || {
            while next.is_none() {
                next = next_sibling[above.pop()?];
            }
            let node = next? as usize;
            next = first_child[node];
            above.push(node);
            Some((node, above.len() - 1))
        })
    }

    /// For each node that has another of its group above it, the child of the nearest such one that leads to it.
    ///
    /// The other nodes are outermost: their subtrees hold a group's cost once, however it recurses.
    fn recursions<G: Copy + Eq + Hash>(&self, group: impl Fn(usize) -> G) -> Vec<Option<u32>> {
        let mut calls = vec![None; self.size()];
        // Each open group's greatest depth, and each open node with the depth that it hid.
        let mut depths: HashMap<G, usize> = HashMap::default();
        let mut chain: Vec<(usize, G, Option<usize>)> = Vec::new();
        for (node, depth) in self.preorder() {
            for (_, group, hidden) in chain.drain(depth..).rev() {
                match hidden {
                    Some(depth) => depths.insert(group, depth),
                    None => depths.remove(&group),
                };
            }
            let group = group(node);
            let outer = depths.insert(group, depth);
            chain.push((node, group, outer));
            calls[node] = outer.map(|outer| chain[outer + 1].0 as u32);
        }
        calls
    }

    /// Each outermost node, with its cost and that of all below it.
    fn outermost(&self, own: Vec<u64>, recursions: &[Option<u32>]) -> impl Iterator<Item = (usize, u64)> {
        self.subtrees(own).into_iter().enumerate().filter(|&(node, _)| recursions[node].is_none())
    }

    /// For each node, what the call of it cost, up to where it leads back to its caller's group. So a group's calls and
    /// its own cost add up to all that was spent while it was on the stack.
    fn call_costs(&self, own: Vec<u64>, recursions: &[Option<u32>]) -> Vec<u64> {
        let subtrees = self.subtrees(own);
        let mut costs = subtrees.clone();
        for (call, subtree) in recursions.iter().zip(subtrees).filter_map(|(&call, it)| Some((call? as usize, it))) {
            costs[call] = costs[call].saturating_sub(subtree);
        }
        costs
    }

    /// Where each of another tree's nodes goes in the sum of the two. Those that are new are numbered in order, after
    /// this tree's. Beyond `limit` nodes, one that finds no room is charged to its caller, as in a run.
    fn graft<K: Eq + Hash>(
        &self,
        our_key: impl Fn(usize) -> K,
        other: &impl Tree,
        their_key: impl Fn(usize) -> K,
        limit: usize,
    ) -> Vec<Grafted> {
        let mut children: HashMap<_, u32> = (0..self.size()).map(|it| (self.link(it), our_key(it))).zip(0..).collect();
        let (mut size, mut grafted) = (self.size(), Vec::<Grafted>::with_capacity(other.size()));
        for node in 0..other.size() {
            let caller = other.parent(node).map(|parent| grafted[parent]);
            let parent = caller.map(|caller| caller.node);
            let key = (parent, their_key(node));
            grafted.push(match (caller, children.get(&key)) {
                (Some(caller), known) if caller.fit == Fit::Cut || known.is_none() && size >= limit => {
                    Grafted { node: caller.node, fit: Fit::Cut }
                }
                (_, Some(&node)) => Grafted { node, fit: Fit::Known },
                (_, None) => {
                    children.insert(key, size as u32);
                    size += 1;
                    Grafted { node: size as u32 - 1, fit: Fit::New { parent } }
                }
            });
        }
        grafted
    }
}

/// The node of a sum that one of an added tree's is charged to.
#[derive(Clone, Copy)]
pub(crate) struct Grafted {
    pub node: u32,
    pub fit: Fit,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// The sum has the same chain of calls.
    Known,
    /// It gains that chain.
    New { parent: Option<u32> },
    /// It has no room, so the node is a caller.
    Cut,
}

/// Adds up costs by a number below `groups`.
pub(crate) fn sum_by(groups: usize, costs: impl IntoIterator<Item = (usize, u64)>) -> Vec<u64> {
    let mut sums = vec![0; groups];
    costs.into_iter().for_each(|(group, cost)| add(&mut sums[group], cost));
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Tree for Vec<(Option<u32>, char)> {
        fn size(&self) -> usize {
            self.len()
        }

        fn link(&self, node: usize) -> Option<u32> {
            self[node].0
        }
    }

    #[test]
    fn a_full_sum_charges_callers() {
        let ours = vec![(None, 'a'), (Some(0), 'b')];
        let theirs = vec![(None, 'a'), (Some(0), 'c'), (Some(1), 'd'), (Some(2), 'e'), (Some(0), 'b')];
        let grafted = ours.graft(|it| ours[it].1, &theirs, |it| theirs[it].1, 3);
        let places: Vec<_> = grafted.iter().map(|it| (it.node, it.fit == Fit::Cut)).collect();
        assert_eq!(places, [(0, false), (2, false), (2, true), (2, true), (1, false)]);
    }
}

//! Which nodes belong out of line.

use super::{ENTRY, Graph, NodeId, Terminator};

/// A side of a branch is unlikely if the other is taken this many times as often. Going out of line and back costs two
/// jumps where the other side would have had one, and the rest is a margin for a short profile.
const BIAS: u64 = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heat {
    Unseen,
    Unlikely,
    Ordinary,
}

impl Graph<'_> {
    /// For each node of a sorted graph, whether it is seldom executed.
    pub fn cold_nodes(&self) -> Vec<bool> {
        let mut heat = vec![Heat::Unseen; self.nodes.len()];
        heat[ENTRY] = Heat::Ordinary;
        for node in 0..self.nodes.len() {
            let odds = self.odds(node);
            let total: u64 = odds.iter().copied().map(u64::from).sum();
            for (way, &to) in self.successors(node).iter().enumerate() {
                let along = heat[node].min(match odds.get(way).map(|&count| u64::from(count)) {
                    _ if self.nodes[node].terminator == Terminator::Invoke && way == 1 => Heat::Unseen,
                    Some(0) if total > 0 => Heat::Unseen,
                    Some(count)
                        if self.nodes[node].terminator == Terminator::Branch && BIAS * count < total - count =>
                    {
                        Heat::Unlikely
                    }
                    _ => Heat::Ordinary,
                });
                // A loop's exit is unlikely on each turn, and yet what follows it runs as often as what came before.
                let changes_loop = along == Heat::Unlikely && self.nodes[to].depth != self.nodes[node].depth;
                heat[to] = heat[to].max(if changes_loop { Heat::Ordinary } else { along });
            }
        }
        heat.into_iter().zip(self.doomed_nodes()).map(|(heat, doomed)| doomed || heat != Heat::Ordinary).collect()
    }

    /// How often each way out of a node has been taken, if that is known.
    pub fn odds(&self, node: NodeId) -> &[u32] {
        &self.odds[self.nodes[node].odds.clone()]
    }

    /// Records how often each way out of a node has been taken.
    pub(super) fn weigh(&mut self, node: NodeId, odds: &[u32]) {
        if self.is_weighed && odds.len() == self.successors(node).len() {
            self.nodes[node].odds = self.odds.len()..self.odds.len() + odds.len();
            self.odds.extend(odds);
        }
    }

    /// For each node, whether every way on from it ends in `unreachable`.
    fn doomed_nodes(&self) -> Vec<bool> {
        let mut doomed = vec![false; self.nodes.len()];
        for node in (0..self.nodes.len()).rev() {
            let leaves = matches!(self.nodes[node].terminator, Terminator::Return | Terminator::TailCall);
            doomed[node] = !leaves && self.successors(node).iter().all(|&successor| doomed[successor]);
        }
        doomed
    }
}

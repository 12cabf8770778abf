//! Tidies a graph for translation.

use super::{ENTRY, Graph, NodeId, Terminator};

impl Graph<'_> {
    /// Points every edge past the nodes that do nothing but jump.
    pub fn bypass_empty_nodes(&mut self) {
        let mut destinations: Vec<Option<NodeId>> = vec![None; self.nodes.len()];
        let mut path = Vec::new();
        for edge in 0..self.successors.len() {
            let mut node = self.successors[edge];
            while destinations[node].is_none()
                && self.nodes[node].terminator == Terminator::Goto
                && self.ops(node).is_empty()
            {
                // Until the path ends, each node on it stands for itself. That stops the walk in an empty loop.
                destinations[node] = Some(node);
                path.push(node);
                node = self.successors(node)[0];
            }
            let destination = destinations[node].unwrap_or(node);
            path.drain(..).for_each(|node| destinations[node] = Some(destination));
            self.successors[edge] = destination;
        }
    }

    /// Drops the nodes that cannot be reached, and numbers the rest in reverse postorder.
    pub fn sort(&mut self) {
        let mut postorder = Vec::with_capacity(self.nodes.len());
        let mut seen = vec![false; self.nodes.len()];
        let mut path = vec![(ENTRY, self.successors(ENTRY).iter())];
        while let Some((node, successors)) = path.last_mut() {
            match successors.find(|&&successor| !seen[successor]) {
                Some(&successor) => {
                    seen[successor] = true;
                    path.push((successor, self.successors(successor).iter()));
                }
                None => {
                    postorder.push(*node);
                    path.pop();
                }
            }
        }

        let mut numbers = vec![ENTRY; self.nodes.len()];
        postorder.iter().rev().enumerate().for_each(|(number, &node)| numbers[node] = number);
        self.successors.iter_mut().for_each(|node| *node = numbers[*node]);
        self.nodes = postorder.iter().rev().map(|&node| self.nodes[node].clone()).collect();
    }

    /// For each node, how many edges lead to it.
    pub fn in_degrees(&self) -> Vec<usize> {
        let mut degrees = vec![0; self.nodes.len()];
        (0..self.nodes.len()).flat_map(|node| self.successors(node)).for_each(|&successor| degrees[successor] += 1);
        degrees
    }
}

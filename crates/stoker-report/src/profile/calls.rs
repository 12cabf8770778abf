//! Who called whom, and what those calls cost.

use std::collections::BTreeMap;
use std::convert::identity;

use foldhash::HashMap;

use super::Tree;
use crate::{FunctionId, Profile, Stacks, add, apportion, total};

/// All the calls from one function to another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Calls {
    pub count: u64,
    /// What the callee and its own callees executed. Calls that recurse have none, as an outer call has it already.
    pub instructions: u64,
}

/// By caller, then callee.
pub(crate) type CallGraph = BTreeMap<(FunctionId, FunctionId), Calls>;

/// One function's calls, by callee.
pub(crate) type Callees = BTreeMap<FunctionId, Calls>;

impl Stacks {
    /// Each function's calls, priced so that they and its own instructions add up to all that ran while it was on the stack.
    /// So a call that leads back to its caller has only the instructions up to there.
    pub(crate) fn callees(&self) -> BTreeMap<FunctionId, Callees> {
        let costs = self.call_costs(self.own(), &self.recursions(|index| self.contexts[index].function));
        let mut callees: BTreeMap<FunctionId, Callees> = BTreeMap::new();
        for (index, context) in self.contexts.iter().enumerate() {
            let Some(parent) = self.parent(index) else { continue };
            let calls = callees.entry(self.contexts[parent].function).or_default().entry(context.function).or_default();
            add(&mut calls.count, context.calls);
            add(&mut calls.instructions, costs[index]);
        }
        callees
    }
}

impl Profile {
    /// The counts are exact. So are the instructions if there are stacks, and otherwise they are estimates.
    pub(crate) fn call_graph(&self) -> CallGraph {
        let mut graph = CallGraph::new();
        for function in &self.functions {
            for target in function.call_sites.iter().flat_map(|site| &site.targets) {
                add(&mut graph.entry((function.id, target.function)).or_default().count, target.count);
            }
        }
        match &self.stacks {
            Some(stacks) => measure(&mut graph, stacks),
            None => self.estimate(&mut graph),
        }
        graph
    }

    /// As gprof does (Graham, Kessler and McKusick 1982): every call of a function is taken to cost the same, and
    /// functions that call each other in a cycle are taken as one.
    fn estimate(&self, graph: &mut CallGraph) {
        let indices: HashMap<FunctionId, usize> = self.functions.iter().map(|function| function.id).zip(0..).collect();
        let mut edges: Vec<(usize, usize, &mut Calls)> = graph
            .iter_mut()
            .filter_map(|((caller, callee), calls)| Some((indices[caller], *indices.get(callee)?, calls)))
            .collect();
        let mut callees = vec![Vec::new(); indices.len()];
        edges.iter().for_each(|&(caller, callee, _)| callees[caller].push(callee));
        let cycle_of = cycles(&callees);

        let (mut costs, mut entries) = (vec![0; indices.len()], vec![0; indices.len()]);
        for (function, &cycle) in self.functions.iter().zip(&cycle_of) {
            add(&mut costs[cycle], function.instructions);
            add(&mut entries[cycle], function.calls);
        }
        for (_, callee, calls) in edges.extract_if(.., |edge| cycle_of[edge.0] == cycle_of[edge.1]) {
            entries[cycle_of[callee]] = entries[cycle_of[callee]].saturating_sub(calls.count);
        }
        edges.sort_by_key(|edge| cycle_of[edge.0]);
        for (caller, callee, calls) in edges {
            calls.instructions = apportion(costs[cycle_of[callee]], calls.count, entries[cycle_of[callee]]);
            costs[cycle_of[caller]] = total([costs[cycle_of[caller]], calls.instructions]);
        }
    }
}

/// A tail call's target takes its caller's place in the tree, so its cost lands on no edge.
fn measure(graph: &mut CallGraph, stacks: &Stacks) {
    stacks.for_each_outermost(identity, |context, instructions| {
        let caller = context.parent.and_then(|parent| stacks.contexts.get(parent as usize));
        if let Some(calls) = caller.and_then(|caller| graph.get_mut(&(caller.function, context.function))) {
            add(&mut calls.instructions, instructions);
        }
    });
}

/// Numbers each node's strongly connected component, so that none has a lower number than one that it leads to.
///
/// This is Kosaraju's algorithm: search the reversed graph, then gather components forwards from what finished last.
fn cycles(successors: &[Vec<usize>]) -> Vec<usize> {
    let mut unexplored = vec![Vec::new(); successors.len()];
    for (from, successors) in successors.iter().enumerate() {
        successors.iter().for_each(|&to| unexplored[to].push(from));
    }
    let (mut is_seen, mut finished, mut path) = (vec![false; successors.len()], Vec::new(), Vec::new());
    for root in 0..successors.len() {
        if !is_seen[root] {
            path.push(root);
        }
        while let Some(&node) = path.last() {
            is_seen[node] = true;
            match unexplored[node].pop() {
                Some(next) if is_seen[next] => {}
                Some(next) => path.push(next),
                None => finished.extend(path.pop()),
            }
        }
    }

    let mut components = vec![None; successors.len()];
    for (number, &root) in finished.iter().rev().enumerate() {
        let mut reached = vec![root];
        while let Some(node) = reached.pop() {
            if components[node].is_none() {
                components[node] = Some(number);
                reached.extend(&successors[node]);
            }
        }
    }
    components.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn callees_are_numbered_before_their_callers() {
        let cycle_of = super::cycles(&[vec![2], vec![], vec![3], vec![2, 1], vec![0]]);
        assert_eq!(cycle_of[2], cycle_of[3]);
        assert!([1, 2, 0, 4].map(|node| cycle_of[node]).is_sorted_by(|a, b| a < b), "{cycle_of:?}");
    }
}

//! Who called whom, for the flame graph and for each function's callers and callees.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::index::Numbers;
use crate::profile::{Routine, Tree};
use crate::{Metric, Report, add, costliest};

/// The costliest contexts are kept, and the rest are too thin to see.
const MAX_CONTEXTS: usize = 60_000;

/// A chain of calls: its parent, its function, its cost with all below it, and its own. Each comes after its parent.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Context(pub Option<u32>, pub usize, pub u64, pub u64);

impl Tree for Vec<Context> {
    fn size(&self) -> usize {
        self.len()
    }

    fn link(&self, node: usize) -> Option<u32> {
        self[node].0
    }
}

/// All the calls from one function to another. Under recursion, each end has its own view of their cost.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Edge {
    caller: usize,
    callee: usize,
    calls: u64,
    /// Their part of the caller's cost with its callees: up to where they lead back to it.
    of_caller: u64,
    /// Their part of the callee's: that of the calls that were not made beneath it.
    of_callee: u64,
    is_recursive: bool,
}

/// The edges of the call graph, and the contexts if there are stacks.
pub(super) fn calls<'a>(report: &Report<'a>, numbers: &Numbers<'a>) -> (Vec<Edge>, Option<Vec<Context>>) {
    let profile = report.profile;
    let is_counted = report.metric() == Metric::Instructions;
    let has_stacks = !is_counted || profile.stacks.is_some();
    let mut edges = BTreeMap::new();
    for ((caller, callee), calls) in is_counted.then(|| profile.call_graph()).into_iter().flatten() {
        let mut edge = Edge { calls: calls.count, ..Edge::default() };
        if !has_stacks {
            (edge.of_caller, edge.of_callee) = (calls.instructions, calls.instructions);
            // Only an edge within a cycle is estimated to cost nothing.
            edge.is_recursive =
                calls.instructions == 0 && profile.function(callee).is_some_and(|it| it.instructions != 0);
        }
        edges.insert([caller, callee].map(|id| numbers.functions[&Routine::Guest(id)]), edge);
    }
    let contexts = has_stacks.then(|| measure(report, numbers, &mut edges));
    (edges.into_iter().map(|([caller, callee], edge)| Edge { caller, callee, ..edge }).collect(), contexts)
}

/// Prices the edges by the stacks, and gives the costliest contexts.
fn measure<'a>(report: &Report<'a>, numbers: &Numbers<'a>, edges: &mut BTreeMap<[usize; 2], Edge>) -> Vec<Context> {
    let (tree, own) = report.chains();
    let functions: Vec<_> = tree.routines.iter().map(|routine| numbers.functions[routine]).collect();
    let function = |node| functions[tree.routine(node)];
    let recursions = tree.recursions_of_routines();
    let (subtrees, call_costs) = (tree.subtrees(own.clone()), tree.call_costs(own.clone(), recursions));
    for node in (0..tree.size()).filter(|&node| subtrees[node] != 0) {
        let Some(parent) = tree.parent(node) else { continue };
        let edge = edges.entry([parent, node].map(function)).or_default();
        let is_outermost = recursions[node].is_none();
        add(&mut edge.of_caller, call_costs[node]);
        add(&mut edge.of_callee, if is_outermost { subtrees[node] } else { 0 });
        edge.is_recursive |= !is_outermost || call_costs[node] != subtrees[node];
    }

    // No context costs more than its parent, and ties keep their order, so each that is kept follows its parent.
    let kept = costliest(subtrees.into_iter().enumerate(), MAX_CONTEXTS);
    let indices: HashMap<usize, u32> = kept.iter().map(|context| context.0).zip(0..).collect();
    let context = |&(node, cost): &(usize, u64)| {
        Context(tree.parent(node).map(|parent| indices[&parent]), function(node), cost, own[node])
    };
    kept.iter().map(context).collect()
}

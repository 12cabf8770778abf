//! Time and allocations as callgrind's events.

use std::collections::BTreeMap;
use std::io;

use super::Writer;
use crate::profile::{Routine, Tree, sum_by};
use crate::{Metric, Profile, total};

/// A routine, and an offset in it.
type Site<'a> = (Routine<'a>, Option<u32>);

/// Costs that are yet to be written, each with a number for every event.
#[derive(Default)]
pub(super) struct Traced<'a> {
    /// The name and the total of each event. Any instructions come first.
    pub events: Vec<(&'static str, u64)>,
    /// A site's own costs, and those of its calls of each routine.
    costs: BTreeMap<(Site<'a>, Option<Routine<'a>>), Vec<u64>>,
}

impl<'a> Traced<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut traced = Self::default();
        traced.events.extend(profile.is_counted.then(|| ("Instructions", profile.instructions())));
        for metrics in profile.traced_metrics() {
            let tree = profile.call_tree(metrics[0]);
            let site = |place: usize| (tree.routines[tree.places[place].routine], tree.places[place].offset);
            // The calls from one place of one routine are an edge.
            let edge_of = |node| Some((tree.place(tree.parent(node)?), tree.routine(node)));
            let mut callees: Vec<_> = (0..tree.size()).filter_map(|node| Some((edge_of(node)?, node))).collect();
            callees.sort_unstable();
            let edges = || callees.chunk_by(|a, b| a.0 == b.0);
            let (mut own_costs, mut call_costs) =
                (vec![Vec::new(); tree.places.len()], vec![Vec::new(); edges().count()]);
            for metric in metrics {
                let whole = profile.whole(metric);
                let columns = [(profile.amounts(metric), whole.amount), (profile.events(metric), whole.events)];
                for (name, (own, whole)) in names(metric).into_iter().zip(columns) {
                    let event = traced.events.len();
                    traced.events.push((name, whole));
                    let sums = sum_by(tree.places.len(), (0..tree.size()).map(|node| (tree.place(node), own[node])));
                    own_costs.iter_mut().zip(sums).for_each(|(costs, cost)| set(costs, event, cost));
                    // Calls that recurse have no cost, as an outer call has it already.
                    let outermost = sum_by(tree.size(), tree.outermost(own, tree.recursions_of_routines()));
                    for (costs, nodes) in call_costs.iter_mut().zip(edges()) {
                        set(costs, event, total(nodes.iter().map(|it| outermost[it.1])));
                    }
                }
            }
            let calls =
                edges().map(|nodes| nodes[0].0).map(|(place, callee)| (site(place), Some(tree.routines[callee])));
            let own = (0..tree.places.len()).map(|place| (site(place), None));
            traced.absorb(calls.zip(call_costs).chain(own.zip(own_costs)));
        }
        traced
    }

    /// Adds costs whose events all come after those that it has.
    fn absorb(&mut self, costs: impl Iterator<Item = ((Site<'a>, Option<Routine<'a>>), Vec<u64>)>) {
        let mut later: BTreeMap<_, _> = costs.filter(|entry| !entry.1.is_empty()).collect();
        for (key, earlier) in std::mem::take(&mut self.costs) {
            let costs = later.entry(key).or_default();
            earlier.into_iter().enumerate().for_each(|(event, cost)| set(costs, event, cost));
        }
        self.costs = later;
    }

    /// The events of a call that was counted too, so that it is written once.
    pub fn take_call(&mut self, site: Site<'a>, callee: Routine<'a>, instructions: u64) -> Vec<u64> {
        let mut costs = self.costs.remove(&(site, Some(callee))).unwrap_or_else(|| vec![0]);
        costs[0] = instructions;
        costs
    }
}

fn names(metric: Metric) -> [&'static str; 2] {
    match metric {
        Metric::Instructions => ["Instructions", "Calls"],
        Metric::Time => ["Nanoseconds", "Samples"],
        Metric::Allocated => ["AllocatedBytes", "Allocations"],
        Metric::Peak => ["PeakBytes", "PeakBlocks"],
        Metric::Live => ["LiveBytes", "LiveBlocks"],
    }
}

/// The format takes the events that a line lacks at its end to be 0.
fn set(costs: &mut Vec<u64>, event: usize, cost: u64) {
    if cost != 0 {
        costs.resize(costs.len().max(event + 1), 0);
        costs[event] = cost;
    }
}

impl Writer<'_, '_> {
    /// A function that was counted appears again, and its costs are summed.
    pub(super) fn traces(&mut self) -> io::Result<()> {
        let costs = std::mem::take(&mut self.traced.costs);
        let mut entries: Vec<_> = costs.into_iter().map(|((site, callee), costs)| (site, callee, costs)).collect();
        // A function's calls come before its own lines, while its own file is still the current one.
        entries.sort_by_key(|&((routine, _), callee, _)| (routine, callee.is_none()));

        for entries in entries.chunk_by(|a, b| a.0.0 == b.0.0) {
            let own_file = self.begin(entries[0].0.0)?;
            let mut current_file = own_file.clone();
            for entries in entries.chunk_by(|a, b| a.0 == b.0) {
                let (routine, offset) = entries[0].0;
                let frames = routine.id().zip(offset).map(|(id, at)| self.report.frames(id, at)).unwrap_or_default();
                let offset = offset.unwrap_or(0);
                for &(_, callee, ref costs) in entries {
                    if let Some(callee) = callee {
                        let line = frames.last().filter(|it| it.file == own_file).map_or(0, |it| it.line);
                        self.call(callee, 1, (offset, line), costs)?;
                    } else {
                        let (file, line) = frames.first().map_or((&own_file, 0), |it| (&it.file, it.line));
                        self.switch_file(&mut current_file, file, &own_file)?;
                        self.costs((offset, line), costs)?;
                    }
                }
            }
        }
        Ok(())
    }
}

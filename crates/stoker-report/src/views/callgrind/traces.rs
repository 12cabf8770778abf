//! Time and allocations as callgrind's events.

use std::collections::BTreeMap;
use std::io;

use super::Writer;
use crate::profile::{Routine, Tree, sum_by};
use crate::{Metric, Profile};

/// A routine, and an offset in it.
type Site<'a> = (Routine<'a>, Option<u32>);

/// Costs that are yet to be written, each with a number for every event.
#[derive(Default)]
pub(super) struct Traced<'a> {
    /// The name and the total of each event. Any instructions come first.
    pub events: Vec<(&'static str, u64)>,
    own: BTreeMap<Site<'a>, Vec<u64>>,
    calls: BTreeMap<(Site<'a>, Routine<'a>), Vec<u64>>,
}

impl<'a> Traced<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut traced = Self::default();
        traced.events.extend(profile.is_counted.then(|| ("Instructions", profile.instructions())));
        for metrics in profile.traced_metrics() {
            let tree = profile.call_tree(metrics[0]);
            let site = |place: usize| (tree.routines[tree.places[place].routine], tree.places[place].offset);
            // Calls that recurse have no cost, as an outer call has it already.
            let outermost = tree.outermost(|node| tree.routine(node));
            for metric in metrics {
                let whole = profile.whole(metric);
                let columns = [(profile.amounts(metric), whole.amount), (profile.events(metric), whole.events)];
                for (name, (own, whole)) in names(metric).into_iter().zip(columns) {
                    let event = traced.events.len();
                    traced.events.push((name, whole));
                    let sums = sum_by(tree.places.len(), (0..tree.size()).map(|node| (tree.place(node), own[node])));
                    for (place, cost) in sums.into_iter().enumerate().filter(|place| place.1 != 0) {
                        set(traced.own.entry(site(place)).or_default(), event, cost);
                    }
                    let subtrees = tree.subtrees(own);
                    for ((place, callee), cost) in tree.calls(outermost.iter().map(|&node| (node, subtrees[node]))) {
                        set(traced.calls.entry((site(place), tree.routines[callee])).or_default(), event, cost);
                    }
                }
            }
        }
        traced
    }

    /// The events of a call that was counted too, so that it is written once.
    pub fn take_call(&mut self, site: Site<'a>, callee: Routine<'a>, instructions: u64) -> Vec<u64> {
        let mut costs = self.calls.remove(&(site, callee)).unwrap_or_default();
        set(&mut costs, 0, instructions);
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
    costs.resize(costs.len().max(event + 1), 0);
    costs[event] = cost;
}

impl Writer<'_, '_> {
    /// A function that was counted appears again, and its costs are summed.
    pub(super) fn traces(&mut self) -> io::Result<()> {
        let Traced { own, calls, .. } = std::mem::take(&mut self.traced);
        let calls = calls.into_iter().map(|((site, callee), costs)| (site, Some(callee), costs));
        let mut entries: Vec<_> = calls.chain(own.into_iter().map(|(site, costs)| (site, None, costs))).collect();
        // A function's calls come before its own lines, while its own file is still the current one.
        entries.sort_by_key(|entry| entry.0.0);

        for entries in entries.chunk_by(|a, b| a.0.0 == b.0.0) {
            let own_file = self.begin(entries[0].0.0)?;
            let mut current_file = own_file.clone();
            for &((routine, offset), callee, ref costs) in entries {
                let frames = routine.id().zip(offset).map(|(id, at)| self.report.frames(id, at)).unwrap_or_default();
                let offset = offset.unwrap_or(0);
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
        Ok(())
    }
}

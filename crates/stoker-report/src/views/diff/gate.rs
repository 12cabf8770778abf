//! Whether two totals can be held to a budget at all. A run that did not do the work is cheap, and must not pass.

use std::collections::BTreeMap;

use crate::numbers::{grouped, quantity};
use crate::{Ending, Metric, Profile, Run, add};

/// Each reason why the totals are not those of the same work.
pub(super) fn objections(old: &Profile, new: &Profile, metric: Metric) -> Vec<String> {
    if metric == Metric::Time {
        return vec!["time is sampled, and differs from run to run; give a budget to instructions or to bytes".into()];
    }
    let mut objections = [faults(old, "old", metric), faults(new, "new", metric)].concat();
    if objections.is_empty() && old.run.only != new.run.only {
        objections.push(format!("the old profile counts {}, and the new {}", old.run.scope(), new.run.scope()));
    }
    let (before, after) = (statuses(&old.run), statuses(&new.run));
    if objections.is_empty() && !are_alike(&before, &after) {
        let (before, after) = (describe(&before), describe(&after));
        objections.push(format!("the runs ended in different ways: the old {before}, and the new {after}"));
    }
    // A run that was killed has left no profile to be merged.
    if objections.is_empty() && new.run.count < old.run.count {
        let (before, after) = (quantity(old.run.count, "run"), quantity(new.run.count, "run"));
        objections.push(format!("the old profile has {before}, and the new only {after}"));
    }
    objections
}

fn faults(profile: &Profile, side: &str, metric: Metric) -> Vec<String> {
    let run = &profile.run;
    let subject = |runs| match run.count {
        1 => format!("the {side} run"),
        all => format!("{} of the {} {side} runs", grouped(runs), grouped(all)),
    };
    let cut_short = run.endings().into_iter().filter(|(ending, _)| status(ending).is_none());
    let mut faults: Vec<_> = cut_short.map(|(ending, runs)| format!("{} {ending}", subject(runs))).collect();
    if run.sample_period.is_some() {
        faults.push(format!("the {side} counts are estimates"));
    } else if faults.is_empty() && profile.idle_runs() != 0 {
        let fault = match &run.only {
            Some(pattern) => format!("never called `{pattern}`"),
            None => "executed nothing, or had no `_start` to call".into(),
        };
        faults.push(format!("{} {fault}", subject(profile.idle_runs())));
    }
    if let Some(allocations) = profile.allocations.as_ref().filter(|_| metric.is_of_memory()) {
        if allocations.allocators.is_empty() && allocations.traces.nodes.is_empty() {
            faults.push(format!("the {side} profile watched no allocator, and saw no allocation"));
        }
        if allocations.has_objects && metric == Metric::Peak {
            faults.push(format!("the {side} peak is of structs and arrays, and depends on when they were collected"));
        }
        if allocations.has_unfollowed && metric != Metric::Allocated {
            faults.push(format!("the {side} profile cannot tell when some blocks were freed"));
        }
    }
    if run.has_lost_endings() {
        faults.push(format!("the {side} profile was merged without its runs' endings; merge the runs again"));
    }
    faults
}

/// The exit status of a run that ended normally. One whose ending nobody saw is taken to have succeeded.
fn status(ending: &Ending) -> Option<u32> {
    match *ending {
        Ending::Returned | Ending::Unknown => Some(0),
        Ending::Exited(status) => Some(status),
        _ => None,
    }
}

/// How many runs ended with each status.
fn statuses(run: &Run) -> BTreeMap<u32, u64> {
    let mut statuses = BTreeMap::new();
    for (ending, runs) in run.endings() {
        status(&ending).into_iter().for_each(|status| add(statuses.entry(status).or_default(), runs));
    }
    statuses
}

/// A suite may gain a run. But where statuses are mixed, one more failure must not hide among those expected.
fn are_alike(old: &BTreeMap<u32, u64>, new: &BTreeMap<u32, u64>) -> bool {
    old.keys().eq(new.keys()) && (old.len() == 1 || old.range(1..).eq(new.range(1..)))
}

fn describe(statuses: &BTreeMap<u32, u64>) -> String {
    let part = |(status, &runs)| match statuses.len() {
        1 => format!("status {status}"),
        _ => format!("status {status} in {}", quantity(runs, "run")),
    };
    format!("with {}", statuses.iter().map(part).collect::<Vec<_>>().join(" and "))
}

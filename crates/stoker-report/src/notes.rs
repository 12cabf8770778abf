//! What a reader must know to trust a profile's counts.

use crate::text::{grouped, quantity};
use crate::{Ending, Profile};

impl Profile {
    pub(crate) fn notes(&self) -> Vec<String> {
        let Self { run, stacks, .. } = self;
        let mut notes = Vec::new();
        if let Some(period) = run.sample_period {
            notes.push(format!("these counts are estimates, from 1 pass in {}", grouped(period.into())));
        }
        if run.count != 1 {
            notes.push(format!("these counts are the sum of {}", quantity(run.count, "run")));
        }
        match &run.ending {
            Ending::Returned | Ending::Exited(0) | Ending::Unknown => {}
            ending @ Ending::Exited(_) => notes.push(format!("the run {ending}")),
            ending => notes.push(format!("counts are up to the point where the run {ending}")),
        }
        let varying = match (run.read_clock, run.read_random) {
            (true, true) => Some("a clock and random numbers"),
            (true, false) => Some("a clock"),
            (false, true) => Some("random numbers"),
            (false, false) => None,
        };
        if let Some(what) = varying.filter(|_| !run.deterministic) {
            notes.push(format!("the run read {what}, so counts may vary; --deterministic prevents that"));
        }
        for stacks in stacks.iter() {
            for (bound, unit) in [(stacks.depth_bound, "calls in depth"), (stacks.size_bound, "contexts")] {
                if bound.reached {
                    let limit = grouped(bound.limit.into());
                    notes
                        .push(format!("stacks reached their bound of {limit} {unit}; callers bear the cost beyond it"));
                }
            }
        }
        notes
    }
}

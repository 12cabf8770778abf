//! What a reader must know to trust a profile's counts.

use super::{Ending, Profile};
use crate::numbers::{grouped, quantity};

impl Profile {
    /// Why the counts are not exactly those of the whole program, if they are not.
    pub(crate) fn caveats(&self) -> Vec<String> {
        self.estimate_note().into_iter().chain(self.part_note()).collect()
    }

    fn part_note(&self) -> Option<String> {
        let pattern = self.run.only.as_ref()?;
        Some(match self.functions.is_empty() {
            true => format!("nothing was counted, as no function that matches `{pattern}` was called"),
            false => format!("these counts are only of what ran while `{pattern}` was on the stack"),
        })
    }

    fn estimate_note(&self) -> Option<String> {
        let period = grouped(self.run.sample_period?.into());
        Some(format!("these counts are estimates, from 1 pass in {period}; code that seldom ran may be missing"))
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let Self { run, stacks, .. } = self;
        let mut notes = self.caveats();
        if run.count != 1 {
            notes.push(format!("these counts are the sum of {}", quantity(run.count, "run")));
        }
        for (ending, runs) in run.endings() {
            let subject = if run.count == 1 { "the run".into() } else { format!("{} of the runs", grouped(runs)) };
            match ending {
                Ending::Returned | Ending::Exited(0) | Ending::Unknown => {}
                Ending::Exited(_) => notes.push(format!("{subject} {ending}")),
                _ => notes.push(format!("counts are up to the point where {subject} {ending}")),
            }
        }
        let sources =
            [(run.read_clock, "a clock"), (run.read_random, "random numbers"), (run.read_metadata, "file metadata")];
        let varying: Vec<_> = sources.into_iter().filter_map(|(was_read, what)| was_read.then_some(what)).collect();
        if !varying.is_empty() && !run.deterministic {
            let what = varying.join(" and ");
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

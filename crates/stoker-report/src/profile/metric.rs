//! What a profile measures, and the units of each measure.

use std::fmt;
use std::str::FromStr;

use super::{Allocations, Amount, Clock, Profile};
use crate::numbers::{bytes, duration, grouped};
use crate::total;

/// A kind of cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// Instructions that were executed.
    Instructions,
    /// Sampled time, in nanoseconds.
    Time,
    /// Bytes that were allocated.
    Allocated,
    /// Bytes that were live when the program had the most.
    Peak,
    /// Bytes that were live at the end.
    Live,
}

/// The error for a metric that a profile lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NotMeasured {
    /// It has no counts.
    #[error(
        "the profile has no instruction counts; `stoker profile` records them unless it is given --time or --allocations"
    )]
    Instructions,
    /// It has no time.
    #[error("the profile has no time; record it with `stoker profile --time`")]
    Time,
    /// It has no allocations.
    #[error("the profile has no allocations; record them with `stoker profile --allocations`")]
    Allocations,
    /// It has allocations, but none was followed to its end.
    #[error(
        "the profile cannot tell what was live, as nothing shows when this program frees a block; it has --metric allocated"
    )]
    Frees,
}

/// What was measured of one metric.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    /// In the metric's unit.
    pub amount: u64,
    /// How many calls, samples or blocks make it up.
    pub events: u64,
}

impl Metric {
    /// Every one.
    pub const ALL: [Self; 5] = [Self::Instructions, Self::Time, Self::Allocated, Self::Peak, Self::Live];
    pub(crate) const OF_MEMORY: [Self; 3] = [Self::Allocated, Self::Peak, Self::Live];

    /// What `--metric` calls it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Time => "time",
            Self::Allocated => "allocated",
            Self::Peak => "peak",
            Self::Live => "live",
        }
    }

    pub(crate) fn is_of_memory(self) -> bool {
        Self::OF_MEMORY.contains(&self)
    }

    pub(crate) fn unit(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Time => "nanoseconds",
            _ => "bytes",
        }
    }

    /// What its [`Cost::events`] are.
    pub(crate) fn events(self) -> &'static str {
        match self {
            Self::Instructions | Self::Allocated => "calls",
            Self::Time => "samples",
            Self::Peak | Self::Live => "blocks",
        }
    }

    /// An amount, for people.
    pub(crate) fn show(self, amount: u64) -> String {
        match self {
            Self::Instructions => grouped(amount),
            Self::Time => duration(amount),
            _ => bytes(amount),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Metric {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|metric| metric.name() == text);
        found.ok_or("expected instructions, time, allocated, peak or live")
    }
}

impl Clock {
    /// What formats for programs call it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
        }
    }

    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Cpu => "processor time",
            Self::Wall => "wall time",
        }
    }
}

impl Allocations {
    /// Whether its live figures say anything. If no block was followed, they are 0 whatever the program kept.
    pub(crate) fn knows_live(&self) -> bool {
        !self.has_unfollowed || self.traces.nodes.iter().any(|it| it.value.at_peak != Amount::default())
    }
}

impl Profile {
    /// Whether it has a metric, and if not, how to get it.
    pub fn check_metric(&self, metric: Metric) -> Result<(), NotMeasured> {
        match (metric, &self.allocations) {
            (Metric::Instructions, _) => self.is_counted.then_some(()).ok_or(NotMeasured::Instructions),
            (Metric::Time, _) => self.time.as_ref().map(drop).ok_or(NotMeasured::Time),
            (_, None) => Err(NotMeasured::Allocations),
            (Metric::Allocated, _) => Ok(()),
            (_, Some(allocations)) => allocations.knows_live().then_some(()).ok_or(NotMeasured::Frees),
        }
    }

    /// What a report shows unless it is told: time if there is any, then what was allocated, then instructions.
    pub fn default_metric(&self) -> Metric {
        [Metric::Time, Metric::Allocated].into_iter().find(|&it| self.has(it)).unwrap_or(Metric::Instructions)
    }

    /// The whole run's instructions, nanoseconds or bytes.
    pub fn total(&self, metric: Metric) -> Result<u64, NotMeasured> {
        self.check_metric(metric).map(|()| self.whole(metric).amount)
    }

    pub(crate) fn has(&self, metric: Metric) -> bool {
        self.check_metric(metric).is_ok()
    }

    /// The metrics that it has of time and of memory. Those in one list have one tree.
    pub(crate) fn traced_metrics(&self) -> Vec<Vec<Metric>> {
        let present = |metrics: &[Metric]| metrics.iter().copied().filter(|&it| self.has(it)).collect::<Vec<_>>();
        [present(&[Metric::Time]), present(&Metric::OF_MEMORY)].into_iter().filter(|it| !it.is_empty()).collect()
    }

    /// The whole run's cost.
    pub(crate) fn whole(&self, metric: Metric) -> Cost {
        match metric {
            Metric::Instructions => {
                Cost { amount: self.instructions(), events: total(self.functions.iter().map(|it| it.calls)) }
            }
            _ => Cost {
                amount: total(self.costs(metric).map(|cost| cost.amount)),
                events: total(self.costs(metric).map(|cost| cost.events)),
            },
        }
    }

    /// The own cost of each node of a metric's [tree](Self::call_tree).
    pub(crate) fn costs(&self, metric: Metric) -> impl Iterator<Item = Cost> {
        (0..).map_while(move |node| self.cost(metric, node))
    }

    pub(crate) fn amounts(&self, metric: Metric) -> Vec<u64> {
        self.costs(metric).map(|cost| cost.amount).collect()
    }

    pub(crate) fn events(&self, metric: Metric) -> Vec<u64> {
        self.costs(metric).map(|cost| cost.events).collect()
    }

    /// The same for one node.
    pub(crate) fn cost(&self, metric: Metric, node: usize) -> Option<Cost> {
        let allocated = || Some(&self.allocations.as_ref()?.traces.nodes.get(node)?.value);
        let of_blocks = |amount: Amount| (amount.bytes, amount.blocks);
        let (amount, events) = match (metric, &self.stacks) {
            (Metric::Instructions, Some(stacks)) => stacks.contexts.get(node).map(|it| (it.instructions, it.calls))?,
            (Metric::Instructions, None) => self.functions.get(node).map(|it| (it.instructions, it.calls))?,
            (Metric::Time, _) => {
                self.time.as_ref()?.traces.nodes.get(node).map(|it| (it.value.nanoseconds, it.value.samples))?
            }
            (Metric::Allocated, _) => of_blocks(allocated()?.total),
            (Metric::Peak, _) => of_blocks(allocated()?.at_peak),
            (Metric::Live, _) => of_blocks(allocated()?.live),
        };
        Some(Cost { amount, events })
    }

    /// What a metric's amounts are, for a sentence.
    pub(crate) fn describe(&self, metric: Metric) -> &'static str {
        match metric {
            Metric::Instructions => "instructions",
            Metric::Time => self.time.as_ref().map_or("time", |time| time.clock.describe()),
            Metric::Allocated => "allocated",
            Metric::Peak => "live at the peak",
            Metric::Live => "live at the end",
        }
    }
}

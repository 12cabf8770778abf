//! A source line's figures, which are the same in kind wherever the page shows it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::index::{Call, Numbers};
use crate::report::{Cost, Covered, LineCounts, Way, by_destination};
use crate::total;

/// How many of a line's branches are listed. A line of a library may have thousands, one for each copy.
const MAX_BRANCHES: usize = 24;

/// What a line or an inlined function cost.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Figures {
    pub own: u64,
    pub with_callees: u64,
    /// Whether the cost with callees is an estimate.
    pub is_estimate: bool,
    pub callees: Vec<Call>,
}

impl Figures {
    pub fn new<'a>(cost: &Cost<'a>, numbers: &Numbers<'a>) -> Self {
        let callees = cost.calls.iter().map(|call| numbers.call(call)).collect();
        Self { own: cost.own, with_callees: cost.with_callees(), is_estimate: cost.is_estimate(), callees }
    }
}

#[derive(Serialize)]
pub(super) struct Line {
    line: u32,
    /// Only counts say how often a line ran.
    runs: Option<u64>,
    #[serde(flatten)]
    figures: Figures,
    #[serde(skip_serializing_if = "Option::is_none")]
    branches: Option<Branches>,
}

impl Line {
    pub fn new(line: u32, counts: Option<&LineCounts>, figures: Option<Figures>) -> Self {
        let branches = counts.filter(|counts| !counts.choices.is_empty()).map(Branches::new);
        Self { line, runs: counts.map(|counts| counts.executions), figures: figures.unwrap_or_default(), branches }
    }
}

/// Where a way leads, in words, and how often it was taken.
pub(super) type NamedWay = (String, u64);

pub(super) fn named(ways: Vec<Way>) -> Vec<NamedWay> {
    ways.into_iter().map(|(destination, count)| (destination.to_string(), count)).collect()
}

#[derive(Serialize)]
struct Branches {
    ways: Covered,
    exits: Vec<NamedWay>,
    listed: Vec<Vec<NamedWay>>,
    unlisted: usize,
}

impl Branches {
    fn new(counts: &LineCounts) -> Self {
        let mut branches: Vec<_> = counts.branches().collect();
        if branches.len() > MAX_BRANCHES {
            let rank = |ways: &Vec<Way>| (ways.iter().any(|way| way.1 == 0), total(ways.iter().map(|way| way.1)));
            branches.sort_by_cached_key(|ways| std::cmp::Reverse(rank(ways)));
        }
        Self {
            ways: Covered::of(counts.choices.iter().flatten().copied()),
            exits: named(counts.exits()),
            unlisted: branches.len().saturating_sub(MAX_BRANCHES),
            listed: branches.into_iter().take(MAX_BRANCHES).map(|ways| named(folded(ways))).collect(),
        }
    }
}

/// A `br_table` has many ways to one place. They are joined, but so that those that were never taken still show.
fn folded(ways: Vec<Way>) -> Vec<Way> {
    if ways.len() <= 2 {
        return ways;
    }
    let (taken, missed): (Vec<_>, Vec<_>) = ways.into_iter().partition(|way| way.1 != 0);
    [by_destination(taken), by_destination(missed)].concat()
}

#[derive(Serialize)]
pub(super) struct FileChunk {
    text: Vec<String>,
    lines: Vec<Line>,
}

impl FileChunk {
    pub fn new(
        text: Option<&[String]>,
        counts: &BTreeMap<u32, LineCounts>,
        figures: Option<&BTreeMap<u32, Figures>>,
    ) -> Self {
        let numbers: BTreeSet<_> = counts.keys().chain(figures.into_iter().flat_map(BTreeMap::keys)).collect();
        let line = |line| Line::new(line, counts.get(&line), figures.and_then(|figures| figures.get(&line)).cloned());
        Self { text: text.unwrap_or_default().to_vec(), lines: numbers.into_iter().copied().map(line).collect() }
    }
}

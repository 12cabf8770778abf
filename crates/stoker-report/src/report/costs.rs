//! What parts of a function's source cost, by themselves and with what they call, in any metric.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Code, Report, Spent, Traced};
use crate::profile::Routine;
use crate::source::SourceLocation;
use crate::{add, total};

/// The cost of a line, or of any other part of a function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cost<'a> {
    /// What was inlined from a file that is not at hand counts as its own, as it has no other line to be shown on.
    pub own: u64,
    /// The same with all that was inlined into it.
    pub with_inlined: u64,
    pub calls: Vec<Called<'a>>,
}

/// What some calls of one routine cost.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Called<'a> {
    pub callee: Routine<'a>,
    pub cost: u64,
    pub is_estimate: bool,
}

impl Cost<'_> {
    pub fn with_callees(&self) -> u64 {
        total(self.calls.iter().map(|call| call.cost).chain([self.with_inlined]))
    }

    pub fn is_estimate(&self) -> bool {
        self.calls.iter().any(|call| call.is_estimate)
    }
}

/// One of a module's functions, and what was measured in it.
pub(crate) enum Measured<'m, 'r, 'a> {
    Counted(&'m Report<'a>, &'m Code<'a>),
    /// The number is the function's among the routines.
    Traced(&'m Traced<'r, 'a>, usize),
}

impl<'a> Measured<'_, '_, 'a> {
    /// The cost of each part. `part` says which a location is in. Code that is in one twice over, as a closure is that was
    /// inlined on its own line, counts once.
    pub fn costs_by<P: Ord + Clone>(&self, part: impl Fn(&SourceLocation) -> Option<P>) -> BTreeMap<P, Cost<'a>> {
        match *self {
            Self::Counted(report, code) => counted(report, code, part),
            Self::Traced(traced, routine) => sampled(traced, routine, part),
        }
    }

    /// How often each function that was inlined into it was called, by name and file. Traces do not say.
    pub fn inlined_calls(&self) -> BTreeMap<(Rc<str>, Rc<str>), u64> {
        let mut sums = BTreeMap::new();
        let Self::Counted(_, code) = self else { return sums };
        let mut calls = code.inlined_calls();
        for location in code.locations.all.iter().filter(|location| location.caller.is_some()) {
            if let Some(calls) = location.scope.and_then(|scope| calls.remove(&scope)) {
                add(sums.entry((location.function.clone(), location.file.clone())).or_default(), calls);
            }
        }
        sums
    }
}

fn counted<'a, P: Ord + Clone>(
    report: &Report<'_>,
    code: &Code<'_>,
    part: impl Fn(&SourceLocation) -> Option<P>,
) -> BTreeMap<P, Cost<'a>> {
    let locations = &code.locations;
    let parts = |innermost| locations.chain(Some(innermost)).filter_map(|it| part(&locations.all[it]));
    let mut costs: BTreeMap<P, Cost<'_>> = BTreeMap::new();
    for (location, own) in code.own_instructions().into_iter().enumerate().filter(|location| location.1 != 0) {
        if let Some(part) = part(report.own_location(locations, location)) {
            add(&mut costs.entry(part).or_default().own, own);
        }
        for part in parts(location).collect::<BTreeSet<_>>() {
            add(&mut costs.entry(part).or_default().with_inlined, own);
        }
    }
    for (part, calls) in code.calls_by(parts) {
        costs.entry(part).or_default().calls = calls.iter().map(Called::from).collect();
    }
    costs
}

fn sampled<'a, P: Ord + Clone>(
    traced: &Traced<'_, 'a>,
    routine: usize,
    part: impl Fn(&SourceLocation) -> Option<P>,
) -> BTreeMap<P, Cost<'a>> {
    let Traced { report, tree, .. } = *traced;
    let mut sums: BTreeMap<P, (u64, Spent)> = BTreeMap::new();
    for (offset, spent) in traced.sites(routine) {
        let Some((id, offset)) = tree.routines[routine].id().zip(offset) else { continue };
        let frames = report.frames(id, offset);
        let at_hand = frames.iter().find(|frame| report.sources.has(&frame.file));
        if let Some(part) = at_hand.or(frames.first()).and_then(&part) {
            add(&mut sums.entry(part).or_default().0, spent.own);
        }
        for part in frames.iter().filter_map(&part).collect::<BTreeSet<_>>() {
            let sum = &mut sums.entry(part).or_default().1;
            add(&mut sum.own, spent.own);
            spent.calls.iter().for_each(|(&callee, &cost)| add(sum.calls.entry(callee).or_default(), cost));
        }
    }
    let cost =
        |(part, (own, all)): (P, (u64, Spent))| (part, Cost { own, with_inlined: all.own, calls: traced.called(&all) });
    sums.into_iter().map(cost).collect()
}

impl<'a> Traced<'_, 'a> {
    pub fn called(&self, spent: &Spent) -> Vec<Called<'a>> {
        let called =
            |(&callee, &cost): (&usize, &u64)| Called { callee: self.tree.routines[callee], cost, is_estimate: false };
        spent.calls.iter().map(called).collect()
    }
}

impl From<&super::CallCost> for Called<'_> {
    fn from(call: &super::CallCost) -> Self {
        Self { callee: Routine::Guest(call.callee), cost: call.instructions, is_estimate: call.is_estimate }
    }
}

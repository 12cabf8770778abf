//! What the calls on a line cost.
//!
//! Stacks say exactly what one function's calls of another cost, but not where in the caller they were made. So if several
//! lines call the same function, each gets a share by its number of calls, which is an estimate.

use std::collections::{BTreeMap, BTreeSet};

use super::{Code, Report};
use crate::numbers::{grouped, is_nearly_all};
use crate::source::SourceLocation;
use crate::{CallSite, FunctionId, add, apportion, costliest, total};

/// A call is not called costly unless it has one instruction in this many.
const RAREST_COSTLY_CALL: u64 = 100;

/// What some calls of one function executed, with all that they called in turn.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallCost {
    pub callee: FunctionId,
    pub instructions: u64,
    pub is_estimate: bool,
}

impl CallCost {
    pub fn total(calls: &[Self]) -> u64 {
        total(calls.iter().map(|call| call.instructions))
    }
}

impl Code<'_> {
    /// What the call at an offset cost.
    pub fn calls_at(&self, offset: u32) -> Vec<CallCost> {
        let site = self.profile.and_then(|profile| profile.call_site(offset)).filter(|site| self.returns(site));
        self.price(site.iter().flat_map(|site| &site.targets).map(|target| (target.function, target.count)))
    }

    /// The calls in each of some places. `places` gives those that a call is in, from its innermost location.
    pub fn calls_by<P: Ord, I: IntoIterator<Item = P>>(
        &self,
        places: impl Fn(usize) -> I,
    ) -> BTreeMap<P, Vec<CallCost>> {
        if self.callees.is_empty() {
            return BTreeMap::new();
        }
        let mut counts: BTreeMap<P, BTreeMap<FunctionId, u64>> = BTreeMap::new();
        let sites = self.profile.iter().flat_map(|profile| &profile.call_sites);
        for site in sites.filter(|site| !site.targets.is_empty() && self.returns(site)) {
            let location = self.instr_at(site.offset).and_then(|instr| self.locations.of(instr));
            for place in location.into_iter().flat_map(&places).collect::<BTreeSet<_>>() {
                let counts = counts.entry(place).or_default();
                site.targets.iter().for_each(|target| add(counts.entry(target.function).or_default(), target.count));
            }
        }
        counts.into_iter().map(|(place, counts)| (place, self.price(counts))).collect()
    }

    /// What its callees executed that is on no line: a call has none, they lie beyond the bounds of the stacks, or they were
    /// reached by way of the host or a tail call.
    pub fn unlocated_calls(&self) -> u64 {
        self.called.saturating_sub(self.calls_by(|_| [()]).get(&()).map_or(0, |calls| CallCost::total(calls)))
    }

    /// A tail call's target takes the caller's place on the stack, so it is no cost of the caller's.
    fn returns(&self, site: &CallSite) -> bool {
        self.flow.tail_calls.binary_search(&site.offset).is_err()
    }

    /// The cost of so many calls of each callee, the costliest first.
    fn price(&self, counts: impl IntoIterator<Item = (FunctionId, u64)>) -> Vec<CallCost> {
        let costs = counts.into_iter().filter_map(|(callee, count)| {
            let all = self.callees.get(&callee)?;
            Some(((callee, count != all.count), apportion(all.instructions, count, all.count)))
        });
        let cost = |((callee, is_estimate), instructions)| CallCost { callee, instructions, is_estimate };
        costliest(costs, usize::MAX).into_iter().map(cost).collect()
    }
}

impl Report<'_> {
    /// The cost of some calls as text. An estimate is marked, and a note explains the mark.
    pub(crate) fn call_cost(&self, instructions: u64, is_estimate: bool) -> String {
        if !is_estimate {
            return grouped(instructions);
        }
        self.note("≈ marks a function's cost that is shared among the places that call it, by their numbers of calls");
        format!("≈{}", grouped(instructions))
    }

    /// The costliest calls on lines whose source is at hand. One that has nearly all of the run says nothing, and is left out.
    pub(crate) fn costliest_calls(&self, top: usize) -> Vec<(SourceLocation, CallCost)> {
        let whole = self.profile.instructions();
        let is_telling = |cost| cost >= whole / RAREST_COSTLY_CALL && !is_nearly_all(cost, whole);
        let callers = self
            .callees()
            .iter()
            .map(|(&caller, callees)| (caller, callees.values().map(|calls| calls.instructions).max().unwrap_or(0)));
        let mut found = Vec::new();
        for (caller, most) in costliest(callers.filter(|caller| caller.1 >= whole / RAREST_COSTLY_CALL), usize::MAX) {
            if found.len() == top && found.last().is_none_or(|&(_, cheapest)| cheapest >= most) {
                break;
            }
            let Some(code) = self.code_with_lines(caller) else { continue };
            let line = |innermost| {
                let location = self.own_location(&code.locations, innermost);
                self.sources.has(&location.file).then_some((&location.file, location.line, &location.function))
            };
            for ((file, line, function), calls) in code.calls_by(line) {
                let (file, function) = (file.clone(), function.clone());
                let location = SourceLocation { file, line, function, scope: None, caller: None };
                let telling = calls.into_iter().filter(|call| is_telling(call.instructions));
                found.extend(telling.map(|call| ((location.clone(), call), call.instructions)));
            }
            found = costliest(found, top);
        }
        found.into_iter().map(|(call, _)| call).collect()
    }
}

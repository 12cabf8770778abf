//! What each function cost before and after, by itself and with all that it calls.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::pairing::{self, NEW, OLD, Pair};
use crate::profile::{Routine, Tree, sum_by};
use crate::{FunctionId, FunctionProfile, MAIN_MODULE, Metric, Profile, Stacks, add, summed, total};

/// A cost, in each profile that has what it is the cost of.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Change {
    pub old: Option<u64>,
    pub new: Option<u64>,
}

impl Change {
    pub fn counts(self) -> [u64; 2] {
        [self.old, self.new].map(Option::unwrap_or_default)
    }

    pub fn size(self) -> u64 {
        let [old, new] = self.counts();
        old.abs_diff(new)
    }
}

pub(super) struct FunctionChange {
    /// What a pattern is matched against.
    pub name: String,
    /// Its module's name.
    pub module: String,
    /// What a reader is shown.
    pub label: String,
    pub own: Change,
    /// With all that it calls, if both profiles have stacks.
    pub inclusive: Option<Change>,
    /// Whether it was called beyond the bounds of either's stacks, so that `inclusive` may be too low.
    pub is_cut: bool,
    /// Whether it made tail calls of other functions in either, which `inclusive` leaves out.
    pub made_tail_calls: bool,
}

/// Every function that ran in either profile, in order of label.
pub(super) fn of_functions(old: &Profile, new: &Profile) -> Vec<FunctionChange> {
    let pairs = pairing::pair(old, new);
    let stacks = old.stacks.as_ref().zip(new.stacks.as_ref());
    let in_stacks = stacks.map(|(old, new)| [in_stacks(&pairs, OLD, old), in_stacks(&pairs, NEW, new)]);
    let function = |(index, Pair { name, module, label, copies }): (usize, Pair<'_>)| {
        let change = |cost: &dyn Fn(usize) -> u64| {
            let [old, new] = [OLD, NEW].map(|side| (!copies[side].is_empty()).then(|| cost(side)));
            Change { old, new }
        };
        FunctionChange {
            name,
            module: module.unwrap_or(MAIN_MODULE).into(),
            label,
            own: change(&|side| total(copies[side].iter().map(|copy| copy.instructions))),
            inclusive: in_stacks.as_ref().map(|sides| change(&|side| sides[side][index].inclusive)),
            is_cut: in_stacks.iter().flatten().any(|side| side[index].is_cut),
            made_tail_calls: in_stacks.iter().flatten().any(|side| side[index].made_tail_calls),
        }
    };
    pairs.into_iter().enumerate().map(function).collect()
}

/// Every function that is in either profile's traces, in order of name. Those that share a name are taken together.
pub(super) fn of_traces(profiles: [&Profile; 2], metric: Metric) -> Vec<FunctionChange> {
    /// A function's own and inclusive cost, in each profile that has it.
    type Sides = [Option<(u64, u64)>; 2];

    let mut names: BTreeMap<_, Sides> = BTreeMap::new();
    for (side, profile) in profiles.into_iter().enumerate() {
        let (tree, amounts) = (profile.call_tree(metric), profile.amounts(metric));
        let mut numbers = HashMap::new();
        let group = |&routine: &Routine<'_>| {
            let name = pairing::stable_name(&profile.routine_name(routine));
            let next = numbers.len();
            *numbers.entry((name, routine.id().and_then(|id| profile.qualifier(id)))).or_insert(next)
        };
        let groups: Vec<usize> = tree.routines.iter().map(group).collect();
        let own = sum_by(numbers.len(), groups.iter().copied().zip(tree.own(&amounts)));
        let inclusive = tree.inclusive_by(amounts, numbers.len(), |routine| groups[routine]);
        for (name, group) in numbers {
            names.entry(name).or_default()[side] = Some((own[group], inclusive[group]));
        }
    }
    let is_cut = profiles.iter().any(|profile| match metric {
        Metric::Time => profile.time.as_ref().is_some_and(|time| time.traces.is_cut),
        _ => profile.allocations.as_ref().is_some_and(|allocations| allocations.traces.is_cut),
    });
    let function = |((name, module), [old, new]): ((String, Option<&str>), Sides)| FunctionChange {
        label: pairing::label(&name, module),
        name,
        module: module.unwrap_or(MAIN_MODULE).into(),
        own: Change { old: old.map(|it| it.0), new: new.map(|it| it.0) },
        inclusive: Some(Change { old: old.map(|it| it.1), new: new.map(|it| it.1) }),
        is_cut,
        made_tail_calls: false,
    };
    names.into_iter().map(function).collect()
}

struct InStacks {
    inclusive: u64,
    is_cut: bool,
    made_tail_calls: bool,
}

/// What one profile's stacks say of each pair. One copy that calls another is recursion, and so is counted once.
fn in_stacks(pairs: &[Pair<'_>], side: usize, stacks: &Stacks) -> Vec<InStacks> {
    let mut indices: HashMap<FunctionId, usize> = HashMap::new();
    for (index, pair) in pairs.iter().enumerate() {
        indices.extend(pair.copies[side].iter().map(|copy| (copy.id, index)));
    }
    let inclusive = stacks.inclusive_by(|function| indices.get(&function).copied());
    let mut recorded_calls = vec![0; pairs.len()];
    let mut nested_calls: HashMap<(FunctionId, FunctionId), u64> = HashMap::new();
    for (place, context) in stacks.contexts.iter().enumerate() {
        if let Some(&index) = indices.get(&context.function) {
            add(&mut recorded_calls[index], context.calls);
        }
        if let Some(parent) = stacks.parent(place) {
            add(nested_calls.entry((stacks.contexts[parent].function, context.function)).or_default(), context.calls);
        }
    }
    // A profile does not mark a tail call. But whole stacks have every other call beneath the function that made it.
    let made_tail_calls = |index: usize, caller: &FunctionProfile| {
        let targets = caller.call_sites.iter().flat_map(|site| &site.targets);
        let others = targets.filter(|target| indices.get(&target.function).is_some_and(|&other| other != index));
        summed(others.map(|target| (target.function, target.count)))
            .into_iter()
            .any(|(callee, calls)| calls > nested_calls.get(&(caller.id, callee)).copied().unwrap_or(0))
    };
    let of_pair = |(index, pair): (usize, &Pair<'_>)| InStacks {
        inclusive: inclusive.get(&Some(index)).copied().unwrap_or(0),
        is_cut: stacks.is_cut() && recorded_calls[index] < total(pair.copies[side].iter().map(|copy| copy.calls)),
        made_tail_calls: !stacks.is_cut() && pair.copies[side].iter().any(|copy| made_tail_calls(index, copy)),
    };
    pairs.iter().enumerate().map(of_pair).collect()
}

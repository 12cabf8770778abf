//! Rebuilding exact counts from a store's slots and the frames that never returned.
//!
//! The debug counters share those slots, so a reset cannot clear them. It keeps its [`Readings`] instead, and later
//! profiles are rebuilt from the differences.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{iter, panic, thread};

use stoker_module::Module;
use stoker_report::{
    Bound, Context, Counted, Ending, FunctionId, FunctionProfile, Profile, Run, Source, Stacks, Target,
};
use stoker_runtime::{CallTree, CounterSlots, MAX_CONTEXT_DEPTH, MAX_CONTEXTS, Operand, Store};

use super::{Instrumentation, MachineTraces, Measures, Plan, links};

/// So many take about ten times as long to rebuild as a thread does to start.
const MANY_FUNCTIONS: usize = 200;

/// A module's number in a store, and an offset in that module.
type Position = (usize, u32);

/// All that a store has counted, as it stood at one time.
#[derive(Clone, Default)]
pub(crate) struct Readings {
    /// Each function's slots, summed over the instances of its module, unless all are zero.
    pub(super) slots: HashMap<FunctionId, Vec<u64>>,
    pub(super) stops: HashMap<Position, u64>,
    pub(super) targets: HashMap<(Position, FunctionId), u64>,
    pub(super) casts: HashMap<(Position, Operand), u64>,
    pub(super) tree: CallTree,
}

fn function_id((module, index): (usize, u32)) -> FunctionId {
    FunctionId { module: module as u32, index }
}

fn summed<K: Eq + Hash>(counts: impl Iterator<Item = (K, u64)>) -> HashMap<K, u64> {
    let mut sums = HashMap::new();
    counts.for_each(|(key, count)| *sums.entry(key).or_default() += count);
    sums
}

/// Each count that is greater `now` than `before`, and by how much.
fn risen<K: Copy + Eq + Hash>(now: &HashMap<K, u64>, before: &HashMap<K, u64>) -> impl Iterator<Item = (K, u64)> {
    let rise = |(key, count): (&K, &u64)| (*key, count.saturating_sub(before.get(key).copied().unwrap_or(0)));
    now.iter().map(rise).filter(|risen| risen.1 > 0)
}

impl Readings {
    /// Here and below, `modules` are the store's, in its order.
    pub fn of(store: &Store, modules: &[&Instrumentation]) -> Self {
        let casts = store.cast_counts().map(|cast| (((cast.module, cast.offset), cast.operand), cast.count));
        Self { casts: summed(casts), tree: store.call_tree(), ..Self::of_flow(store, modules) }
    }

    /// Those that [`functions_run`] needs.
    pub(super) fn of_flow(store: &Store, modules: &[&Instrumentation]) -> Self {
        let mut instances: Vec<Vec<CounterSlots>> = vec![Vec::new(); modules.len()];
        store.instances().for_each(|instance| instances[store.module_number(instance)].push(store.slots(instance)));
        let mut slots = HashMap::new();
        for (number, module) in modules.iter().enumerate() {
            let sum = |slot| instances[number].iter().map(|instance| instance.read(slot)).sum::<u64>();
            module.plan_those_that_counted(|slot| instances[number].iter().any(|instance| instance.read(slot) != 0));
            for (function, plan) in module.plans() {
                let sums = (plan.first_slot..).take(plan.slots() as usize).map(sum);
                if sums.clone().any(|sum| sum != 0) {
                    slots.insert(function_id((number, function)), sums.collect());
                }
            }
        }
        let calls = store.call_counts();
        let targets =
            calls.filter_map(|call| Some((((call.module, call.offset), function_id(call.target?)), call.count)));
        let stops = store.stops(|module, position| modules[module].has_entered_part(position));
        Self { slots, stops, targets: summed(targets), ..Self::default() }
    }
}

/// What has happened at the sites of one function.
#[derive(Default)]
struct AtSites {
    stops: Vec<(u32, u64)>,
    resumed: Vec<(u32, u64)>,
    targets: Vec<(u32, Target)>,
}

/// A function that has run between two readings.
pub(super) struct Ran<'a> {
    pub module: &'a Module,
    pub id: FunctionId,
    plan: &'a Plan,
    /// Its slots at each reading, unless all were zero.
    slots: [Option<&'a Vec<u64>>; 2],
    sites: AtSites,
}

impl Ran<'_> {
    /// Rebuilds its counts.
    pub fn count<R>(&self, take: impl FnOnce(Counted<'_>) -> R) -> R {
        let (Self { plan, slots: [earlier, later], .. }, AtSites { stops, resumed, targets }) = (self, &self.sites);
        let read = |slots: &Option<&Vec<u64>>, slot: usize| slots.map_or(0, |slots| slots[slot]);
        let probed: Vec<u64> = (0..plan.slots() as usize).map(|it| read(later, it) - read(earlier, it)).collect();
        take(Counted { flow: &plan.flow, counts: &plan.rebuild(&probed, stops, resumed), stops, resumed, targets })
    }

    fn profile(&self) -> FunctionProfile {
        self.count(|counted| FunctionProfile::new(self.module, self.id, counted))
    }
}

/// Each function that has run in a store between two readings.
pub(super) fn functions_run<'a>(
    modules: &[&'a Instrumentation],
    before: &'a Readings,
    now: &'a Readings,
) -> Vec<Ran<'a>> {
    let owner = |(module, offset): Position| function_id((module, modules[module].module.parsed().function_at(offset)));
    let mut sites: HashMap<FunctionId, AtSites> = HashMap::new();
    for (site, frames) in risen(&now.stops, &before.stops) {
        sites.entry(owner(site)).or_default().stops.push((site.1, frames));
    }
    for (site, frames) in risen(&before.stops, &now.stops) {
        sites.entry(owner(site)).or_default().resumed.push((site.1, frames));
    }
    for ((site, function), count) in risen(&now.targets, &before.targets) {
        sites.entry(owner(site)).or_default().targets.push((site.1, Target { function, count }));
    }

    sites.keys().for_each(|id| modules[id.module as usize].plan_if_adopted(id.index));
    let mut ran = Vec::new();
    for (number, module) in modules.iter().enumerate() {
        for (function, plan) in module.plans() {
            let id = function_id((number, function));
            let (slots, sites) = ([before.slots.get(&id), now.slots.get(&id)], sites.remove(&id));
            if slots[0] != slots[1] || sites.is_some() {
                ran.push(Ran { module: module.module.parsed(), id, plan, slots, sites: sites.unwrap_or_default() });
            }
        }
    }
    ran
}

/// Their profiles, in any order. If they are many, a second thread helps.
fn function_profiles(ran: &[Ran<'_>]) -> Vec<FunctionProfile> {
    let next = AtomicUsize::new(0);
    let work = || iter::from_fn(|| ran.get(next.fetch_add(1, Relaxed))).map(Ran::profile).collect::<Vec<_>>();
    thread::scope(|scope| {
        let helper =
            (ran.len() >= MANY_FUNCTIONS).then(|| thread::Builder::new().spawn_scoped(scope, work).ok()).flatten();
        let mut profiles = work();
        profiles
            .extend(helper.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| panic::resume_unwind(panic))));
        profiles
    })
}

/// The profile of what has run between two readings.
pub(crate) fn build_profile(
    modules: &[&Instrumentation],
    measures: &Measures,
    start: &Readings,
    now: Readings,
    traces: &MachineTraces,
) -> Profile {
    let mut functions =
        if measures.wanted.profile { function_profiles(&functions_run(modules, start, &now)) } else { Vec::new() };
    links::follow(modules, &mut functions);

    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
    let paths: Vec<PathBuf> =
        modules.iter().map(|it| it.module.path.as_deref().map(absolute).unwrap_or_default()).collect();
    let sources: Vec<Source<'_>> = modules
        .iter()
        .zip(&paths)
        .map(|(it, path)| Source { module: it.module.parsed(), path, preload: None })
        .collect();
    let mut run = Run::new(Ending::Unknown);
    let Measures { wanted, only, .. } = measures;
    (run.deterministic, run.only) = (wanted.deterministic, only.clone());
    let mut profile = Profile::new(run, &sources, functions, wanted.stacks.then(|| stacks(&start.tree, now.tree)));
    profile.is_counted = wanted.profile;
    if measures.traces() {
        let time = measures.sampler.map(|options| traces.time(modules, options));
        profile.set_traces(&sources, time, measures.allocators.is_some().then(|| traces.allocations(modules)));
    }
    for (((number, offset), operand), count) in risen(&now.casts, &start.casts) {
        let module = sources[number].module;
        let name = match operand {
            Operand::Null => "(null)".into(),
            Operand::I31 => "(i31)".into(),
            Operand::Type(index) => module.type_name(index),
            Operand::Foreign => "(foreign)".into(),
        };
        let site = profile.casts.entry((function_id((number, module.function_at(offset))), offset)).or_default();
        *site.entry(name).or_default() += count;
    }
    profile
}

/// The contexts in or below which anything has happened between two copies of a tree. It only ever grows at its end.
fn stacks(before: &CallTree, CallTree { contexts: mut all, too_deep, too_many }: CallTree) -> Stacks {
    for (context, earlier) in all.iter_mut().zip(&before.contexts) {
        context.calls -= earlier.calls;
        context.instructions = context.instructions.wrapping_sub(earlier.instructions);
    }
    let mut is_kept = vec![false; all.len()];
    for (place, context) in all.iter().enumerate().rev() {
        is_kept[place] |= context.calls != 0 || context.instructions != 0;
        if let Some(parent) = context.parent {
            is_kept[parent as usize] |= is_kept[place];
        }
    }
    let (mut contexts, mut places) = (Vec::new(), Vec::with_capacity(all.len()));
    for (context, is_kept) in all.iter().zip(is_kept) {
        places.push(contexts.len() as u32);
        contexts.extend(is_kept.then(|| Context {
            parent: context.parent.map(|parent| places[parent as usize]),
            function: function_id((context.module, context.function)),
            calls: context.calls,
            instructions: context.instructions,
        }));
    }
    Stacks {
        depth_bound: Bound { limit: MAX_CONTEXT_DEPTH, reached: too_deep },
        size_bound: Bound { limit: MAX_CONTEXTS, reached: too_many },
        contexts,
    }
}

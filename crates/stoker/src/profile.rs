//! Rebuilding exact counts from a store's slots and the frames that never returned.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use stoker_report::{
    Bound, Context, Counted, Ending, FunctionId, FunctionProfile, Profile, Run, Source, Stacks, Target,
};
use stoker_runtime::{MAX_CONTEXT_DEPTH, MAX_CONTEXTS, Operand, Slots, Store};

use crate::module::ModuleInner;
use crate::{Config, Module};

fn function_id((module, index): (usize, u32)) -> FunctionId {
    FunctionId { module: module as u32, index }
}

/// Visits each function that has run in a store, with its counts summed over the instances of its module.
pub(crate) fn for_each_counted(store: &Store, mut visit: impl FnMut(&ModuleInner, FunctionId, Counted<'_>)) {
    let modules: Vec<&ModuleInner> = store.drivers().map(|driver| ModuleInner::of(&**driver)).collect();
    let owner = |module: usize, offset| function_id((module, modules[module].parsed().function_at(offset)));

    let mut slots: Vec<Vec<Slots>> = vec![Vec::new(); modules.len()];
    store.instances().for_each(|instance| slots[store.module_of(instance).0].push(store.slots(instance)));
    let mut stops: HashMap<FunctionId, Vec<(u32, u64)>> = HashMap::new();
    for ((module, position), frames) in store.stops() {
        stops.entry(owner(module, position)).or_default().push((position, frames));
    }
    let mut targets: HashMap<FunctionId, Vec<(u32, Target)>> = HashMap::new();
    for call in store.call_counts() {
        let target =
            call.target.map(|target| (call.offset, Target { function: function_id(target), count: call.count }));
        targets.entry(owner(call.module, call.offset)).or_default().extend(target);
    }

    let mut probed = Vec::new();
    for (number, module) in modules.iter().enumerate() {
        for (function, plan) in module.instrumentation.iter().flat_map(|it| it.plans(module.parsed())) {
            let id = function_id((number, function));
            let sum = |slot| slots[number].iter().map(|instance| instance.read(slot)).sum::<u64>();
            probed.clear();
            probed.extend((plan.first_slot..).take(plan.slots() as usize).map(|slot| sum(slot) * plan.scale()));
            let mut stops = stops.remove(&id).unwrap_or_default();
            stops.retain(|stop| plan.holds(stop.0));
            stops.iter_mut().for_each(|stop| stop.1 *= plan.scale());
            let mut targets = targets.remove(&id).unwrap_or_default();
            targets.iter_mut().for_each(|(_, target)| target.count *= plan.scale());
            let (counts, stops, targets) = (&plan.rebuild(&probed, &stops), &*stops, &*targets);
            visit(module, id, Counted { flow: &plan.flow, counts, stops, targets });
        }
    }
}

pub(crate) fn build(store: &Store, config: &Config) -> Profile {
    let mut functions = Vec::new();
    for_each_counted(store, |module, id, counted| functions.push(FunctionProfile::new(module.parsed(), id, counted)));

    let modules: Vec<Module> = store.drivers().map(Module::from_driver).collect();
    let absolute = |path: &Path| std::path::absolute(path).unwrap_or_else(|_| path.into());
    let paths: Vec<PathBuf> = modules.iter().map(|module| module.path().map(absolute).unwrap_or_default()).collect();
    let sources: Vec<Source<'_>> = modules
        .iter()
        .zip(&paths)
        .map(|(module, path)| Source { module: module.0.parsed(), path, preload: None })
        .collect();
    let run = Run { deterministic: config.deterministic, sample_period: config.sample, ..Run::new(Ending::Unknown) };
    let mut profile = Profile::new(run, &sources, functions, config.stacks.then(|| stacks(store)));
    for (number, offset, operand, count) in store.cast_counts() {
        let module = sources[number].module;
        let name = match operand {
            Operand::Null => "(null)".into(),
            Operand::I31 => "(i31)".into(),
            Operand::Type(index) => module.type_name(index),
            Operand::Foreign => "(foreign)".into(),
        };
        let site = profile.casts.entry((function_id((number, module.function_at(offset))), offset)).or_default();
        *site.entry(name).or_default() += count * u64::from(config.sample.unwrap_or(1));
    }
    profile
}

fn stacks(store: &Store) -> Stacks {
    let tree = store.call_tree();
    let convert = |context: &stoker_runtime::Context| Context {
        parent: context.parent,
        function: function_id((context.module, context.function)),
        calls: context.calls,
        instructions: context.instructions,
    };
    Stacks {
        depth_bound: Bound { limit: MAX_CONTEXT_DEPTH, reached: tree.too_deep },
        size_bound: Bound { limit: MAX_CONTEXTS, reached: tree.too_many },
        contexts: tree.contexts.iter().map(convert).collect(),
    }
}

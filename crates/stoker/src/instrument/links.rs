//! Following a call of an import to the core module that defines it, which may be in another component.
//!
//! The modules of a component call one another all the time, so a call graph that stopped at each import would fall apart.

use std::collections::HashMap;

use stoker_report::{CallSite, FunctionId, FunctionProfile};

use super::Instrumentation;

/// Gives the calls of some functions their real targets. `modules` are the profile's, in its order.
pub(super) fn follow(modules: &[&Instrumentation], functions: &mut [FunctionProfile]) {
    if modules.iter().all(|it| it.links.get().is_none()) {
        return;
    }
    let numbers: HashMap<u64, u32> = modules.iter().map(|it| it.module.id).zip(0..).collect();
    let definition = |import: FunctionId| {
        let target = (*modules[import.module as usize].links.get()?.get(import.index as usize)?)?;
        Some(FunctionId { module: *numbers.get(&target.module)?, index: target.index })
    };
    for site in functions.iter_mut().flat_map(|function| &mut function.call_sites) {
        for target in &mut site.targets {
            target.function = definition(target.function).unwrap_or(target.function);
        }
        put_in_order(site);
    }
}

/// Several imports may have led to one function.
fn put_in_order(CallSite { targets, .. }: &mut CallSite) {
    targets.sort_unstable_by_key(|target| target.function);
    targets.dedup_by(|next, kept| {
        let is_same = next.function == kept.function;
        if is_same {
            kept.count += next.count;
        }
        is_same
    });
}

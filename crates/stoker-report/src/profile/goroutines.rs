//! Telling a Go function's calls from the times that it was resumed, by its counts alone.
//!
//! A function that can be resumed begins with a `br_table` on its argument, which is 0 for a call. It is also entered at 0 a second
//! time after each call of `morestack`, which is the first thing that it does if its stack is too small.

use stoker_module::Module;

use crate::{FunctionId, FunctionProfile, total};

/// The encoding of `local.get 0`.
const GET_ARGUMENT: [u8; 2] = [0x20, 0];

/// Takes resumptions out of the calls of a Go module's functions, and out of those that its resume loops made. The functions are
/// all of that module, and in order.
pub(super) fn discount_resumptions(module: &Module, functions: &mut [FunctionProfile]) {
    let mut resumptions: Vec<(FunctionId, u64)> = Vec::with_capacity(functions.len());
    for function in &mut *functions {
        let calls = calls(module, function);
        resumptions.push((function.id, function.calls - calls));
        function.calls = calls;
    }
    for site in module.go_resume_sites() {
        let index = module.function_at(site.call);
        let function = functions.iter_mut().find(|function| function.id.index == index);
        let Some(site) = function.and_then(|it| it.call_sites.iter_mut().find(|it| it.offset == site.call)) else {
            continue;
        };
        site.targets.retain(|target| {
            if let Ok(found) = resumptions.binary_search_by_key(&target.function, |it| it.0) {
                let resumed = target.count.min(resumptions[found].1);
                target.count -= resumed;
                resumptions[found].1 -= resumed;
            }
            target.count != 0
        });
    }
}

/// How many of a function's entries were calls.
fn calls(module: &Module, function: &FunctionProfile) -> u64 {
    if module.is_go_exit(function.id.index) {
        return function.calls;
    }
    let (first_call, first_branch) = (function.call_sites.first(), function.branches.first());
    let dispatch = function.switches.first().filter(|switch| {
        let others = [first_call.map(|call| call.offset), first_branch.map(|branch| branch.offset)];
        let is_first = others.into_iter().flatten().all(|other| other > switch.offset);
        is_first && module.bytes()[..switch.offset as usize].ends_with(&GET_ARGUMENT)
    });
    let at_start = dispatch.map_or(function.calls, |switch| switch.arms[0].min(function.calls));

    // `morestack_noctxt` goes on to `morestack`, and is not entered again.
    let grows = |id: FunctionId| id.module == function.id.module && module.is_go_morestack(id.index);
    let Some(site) = first_call.filter(|site| !site.indirect && !grows(function.id)) else { return at_start };
    let growths = total(site.targets.iter().filter(|target| grows(target.function)).map(|target| target.count));
    let unfinished = total(function.stops.iter().filter(|stop| stop.offset == site.offset).map(|stop| stop.frames));
    at_start.saturating_sub(growths.saturating_sub(unfinished))
}

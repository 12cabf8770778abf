//! Finding the function that a sample belongs to.

use stoker_policy::{Method, Ring};
use stoker_profile::Countdown;
use stoker_runtime::{Frame, Store};

use super::Jit;

/// Answers the sampler, at a yieldpoint. `jit_of` knows the store's modules by their numbers.
pub(crate) fn take_sample<'a>(store: &Store, jit_of: impl Fn(usize) -> &'a Jit, ring: &mut Ring) {
    let function_of = |frame: Frame| {
        let jit = jit_of(frame.module);
        jit.function(jit.module.parsed().function_at(frame.position))
    };
    let mut frames = store.running_frames();
    let Some(top) = frames.next() else { return };
    let function = function_of(top);
    let is_on_back_edge = top.position != function.module.parsed().body(function.index).start;
    let countdowns = function.countdowns();
    let is_first_call =
        !top.optimized && countdowns.remaining(Countdown::Entries) == countdowns.budget(Countdown::Entries);
    let sampled = if is_on_back_edge {
        Some(top)
    } else if is_first_call {
        // The time has gone to compiling it.
        None
    } else {
        // A function that has only just been entered has used no time, so the sample is its caller's.
        frames.next()
    };
    let Some(frame) = sampled.filter(|frame| !frame.optimized) else { return ring.miss(1) };
    let (scheduler, at_loop) = (&jit_of(frame.module).pipeline.scheduler, is_on_back_edge.then_some(frame.position));
    scheduler.consult(|policy, _| policy.sample(ring, &function_of(frame), at_loop));
    scheduler.dispatch();
}

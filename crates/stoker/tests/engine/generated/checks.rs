//! What must hold of any case. The property tests and the fuzz targets both call these.

use std::collections::BTreeMap;
use std::time::Duration;

use stoker::counters::Options;
use stoker::report::Clock;
use stoker::{Config, Profile, Tier, Trap};

use super::oracle::{Oracle, plain};
use super::{Case, ours, reference};
use crate::support::{counting, json, on_every_processor, same_in_every_tier, total};

/// Switches on a way of measuring or steering a run for each of six bits.
pub fn measure(config: &mut Config, ways: u8) {
    let [profile, stacks, interruptible, counters, deterministic, traces] =
        [0, 1, 2, 3, 4, 5].map(|bit| ways >> bit & 1 != 0);
    config.profile(profile).stacks(stacks).interruptible(interruptible).deterministic(deterministic);
    if traces {
        config.profile_time(Clock::Wall).sample_period(Duration::from_micros(50)).profile_allocations(true);
    }
    if counters {
        config.counters(Options { histograms: "*#*".parse().ok(), ..counting("*") });
    }
}

/// Returns how many loops were transferred.
pub fn agrees_with_wasmi(case: &Case, fuel: Option<u64>, adjust: impl Fn(&mut Config)) -> i128 {
    let expected = reference::run(case, &case.wasm).map(|run| run.outcome);
    let (mut first_functions, mut transfers) = (None, 0);
    on_every_processor(|tier, config| {
        adjust(config.counters(counting("osr/*,compile/*")));
        let run = ours::run(case, config, fuel);
        match &expected {
            Some(expected) => {
                let outcome = run.outcome.unwrap();
                for ((found, expected), call) in outcome.calls.iter().zip(&expected.calls).zip(&case.calls) {
                    assert_eq!(found, expected, "{call:x?}");
                }
                assert_eq!(&outcome, expected);
            }
            None => assert!(matches!(run.outcome, Err(Trap::MemoryOutOfBounds | Trap::TableOutOfBounds))),
        }
        // Unless it is counting, optimised code may give a trap the offset of a neighbouring instruction.
        let functions: Vec<u32> = run.frames.iter().map(|frame| frame.0).collect();
        assert_eq!(&functions, first_functions.get_or_insert_with(|| functions.clone()));
        assert_eq!(total(run.store.engine(), "compile/failed"), 0);
        if tier == Tier::Stress {
            transfers += total(run.store.engine(), "osr/entered");
        }
    });
    transfers
}

/// For a case that Wasmi cannot run. Returns how many collections and catches there were.
pub fn tiers_agree_under_collection(case: &Case) -> (i128, i128) {
    let expected = ours::run(case, &mut Config::new(), None).outcome;
    let (mut collections, mut catches) = (0, 0);
    on_every_processor(|_, config| {
        config.gc_stress(true).counters(counting("gc/collection,exception/*,compile/*"));
        let run = ours::run(case, config, None);
        assert_eq!(run.outcome, expected);
        assert_eq!(total(run.store.engine(), "compile/failed"), 0);
        collections += total(run.store.engine(), "gc/collection");
        catches += total(run.store.engine(), "exception/catch");
    });
    (collections, catches)
}

pub fn profile_is_exact(case: &Case, oracle: &Oracle, stacks: bool) {
    same_in_every_tier(|config| {
        let run = ours::run(case, config.profile(true).stacks(stacks), None);
        let profile = run.store.profile().unwrap();
        assert_eq!(run.outcome.as_ref(), Ok(&oracle.outcome));
        assert_exact(&profile, oracle);
        if stacks {
            assert_stacks_add_up(&profile);
        }
        (json(&profile), run.frames)
    });
}

pub fn profile_and_fuel_are_exact(case: &Case, oracle: &Oracle) {
    same_in_every_tier(|config| {
        let run = ours::run(case, config.profile(true).stacks(true), Some(oracle.instructions() + 1));
        let profile = run.store.profile().unwrap();
        assert_eq!(run.store.fuel().unwrap(), 1);
        assert_exact(&profile, oracle);
        assert_stacks_add_up(&profile);
        (json(&profile), run.frames)
    });
}

fn assert_exact(profile: &Profile, oracle: &Oracle) {
    assert_eq!(profile.instructions(), oracle.instructions());
    assert!(profile.functions.iter().map(|function| &function.id.index).eq(oracle.functions.keys()));
    for (function, expected) in profile.functions.iter().zip(oracle.functions.values()) {
        let opcodes = profile.opcodes_of(function).into_iter().map(|(name, count)| (plain(name), count));
        assert_eq!(opcodes.collect::<BTreeMap<_, _>>(), expected.opcodes());
        assert_eq!(function.calls, expected.calls);
        for branch in &function.branches {
            assert_eq!(branch.taken + branch.not_taken, expected.count(branch.offset));
        }
        for switch in &function.switches {
            assert_eq!(switch.arms.iter().sum::<u64>(), expected.count(switch.offset));
        }
    }
}

/// The calling-context tree is kept by the meter, and the rest of a profile by other probes.
pub fn assert_stacks_add_up(profile: &Profile) {
    let stacks = profile.stacks.as_ref().unwrap();
    assert_eq!(stacks.contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
    for function in profile.functions.iter().filter(|_| !stacks.depth_bound.reached) {
        let contexts = stacks.contexts.iter().filter(|context| context.function == function.id);
        let sums = contexts.fold((0, 0), |sums, context| (sums.0 + context.calls, sums.1 + context.instructions));
        assert_eq!(sums, (function.calls, function.instructions));
    }
}

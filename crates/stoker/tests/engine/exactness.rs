//! On random modules, trapping ones too, profiles, `opcode/` counters and fuel all agree with an independent oracle.

use std::collections::BTreeMap;

use stoker::Trap;
use stoker::counters::{Kind, Options};

use crate::generated::checks::{assert_stacks_add_up, profile_is_exact};
use crate::generated::oracle::{Oracle, plain};
use crate::generated::{Case, cases, ours};
use crate::support::{counting, json, same_in_every_tier, totals};

fn counted_cases(count: u64) -> impl Iterator<Item = (Oracle, Case)> {
    cases(count).filter_map(|case| Some((Oracle::new(&case)?, case)))
}

#[test]
fn a_profile_is_exact_and_the_same_in_every_tier() {
    for (oracle, case) in counted_cases(24) {
        profile_is_exact(&case, &oracle, case.seed % 4 >= 2);
    }
}

#[test]
fn opcode_counters_are_exact_at_every_offset() {
    for (oracle, case) in counted_cases(8) {
        let options = Options { breakdowns: vec!["offset=*".parse().unwrap()], ..counting("opcode/*") };
        let counters = same_in_every_tier(|config| {
            let mut run = ours::run(&case, config.counters(options.clone()), None);
            run.store.harvest();
            totals(run.store.engine(), Kind::Dynamic)
        });
        let by_offset = counters.iter().filter_map(|(name, &count)| {
            let (opcode, place) = name.strip_prefix("opcode/")?.split_once(":byOffset.")?;
            Some((place.rsplit_once('=')?.1.parse().unwrap(), (plain(opcode), count as u64)))
        });
        let expected = oracle.functions.values().flat_map(|function| function.instructions.clone());
        assert_eq!(by_offset.collect::<BTreeMap<u32, _>>(), expected.collect());
        assert_eq!(counters.get("opcode").copied().unwrap_or(0), oracle.instructions().into());
    }
}

#[test]
fn the_exact_count_is_just_enough_fuel() {
    for (oracle, case) in counted_cases(12) {
        let needed = oracle.instructions();
        let last = same_in_every_tier(|config| {
            let run = ours::run(&case, config, Some(needed + 1));
            assert_eq!(run.store.fuel().unwrap(), 1);
            assert_eq!(ours::run(&case, config, Some(needed)).outcome.as_ref(), Ok(&oracle.outcome));
            ours::run(&case, config, Some(needed - 1)).outcome.unwrap().calls.pop().unwrap()
        });
        // A trap that comes before the next checkpoint wins.
        let own_trap = oracle.outcome.calls.last().unwrap().as_ref().err();
        assert!(last.is_err_and(|trap| trap == Trap::OutOfFuel || Some(&trap) == own_trap));
    }
}

#[test]
fn fuel_runs_out_at_the_same_place_in_every_tier() {
    for (oracle, case) in counted_cases(12) {
        let fuel = oracle.instructions() * (case.seed % 7 + 1) / 8;
        same_in_every_tier(|config| {
            let run = ours::run(&case, config.profile(true).stacks(true), Some(fuel));
            let profile = run.store.profile().unwrap();
            assert!(profile.instructions() > fuel);
            assert_stacks_add_up(&profile);
            (run.outcome.unwrap(), run.frames, json(&profile))
        });
    }
}

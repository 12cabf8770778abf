//! Random modules do on Stoker what they do on Wasmi: the same results, traps, globals, tables and memories.

use stoker::{Config, Tier, Trap};

use crate::generated::{Case, cases, expression_cases, expressions, ours, reference};
use crate::support::{counting, on_every_processor, total};

/// Returns how many loops were transferred.
fn compare(case: &Case, fuel: Option<u64>, adjust: impl Fn(&mut Config)) -> i128 {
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

#[test]
fn random_modules_agree_with_wasmi() {
    let transfers: i128 = cases(40).map(|case| compare(&case, None, |_| {})).sum();
    // One seed by itself may have no loop that repeats.
    assert!(transfers > 0 || std::env::var_os("STOKER_SEEDS").is_some());
}

#[test]
fn every_instruction_agrees_with_wasmi_whatever_its_operands() {
    assert_eq!(expressions::instruction_count(), 394);
    for case in expression_cases(20) {
        compare(&case, None, |_| {});
    }
}

#[test]
fn measuring_a_random_module_changes_nothing_that_it_does() {
    for case in cases(24) {
        // The seed's last bit chooses the generator.
        let [fuel, profile, stacks, interruptible, counters] =
            [0, 1, 2, 3, 4].map(|bit| (case.seed / 2 * 11 + 31) >> bit & 1 != 0);
        compare(&case, fuel.then_some(u64::MAX), |config| {
            config.profile(profile).stacks(stacks).interruptible(interruptible).deterministic(case.seed % 3 == 0);
            if counters {
                config.counters(stoker::counters::Options { histograms: "*#*".parse().ok(), ..counting("*") });
            }
        });
    }
}

//! A sampled profile estimates the exact one.

use std::num::NonZeroU32;

use stoker::{Config, Profile};

use crate::generated::{cases, heap_cases, ours};
use crate::support::{Guest, in_every_tier, json, same_in_every_tier};

const BIASED: &str = r#"(module
    (table funcref (elem $often $seldom))
    (func $often (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
    (func $seldom (param i32) (result i32) (i32.mul (i32.add (local.get 0) (i32.const 1)) (i32.const 3)))
    (func $never unreachable)
    (func (export "run") (param $n i32) (local $x i32)
        (loop
            (if (i32.lt_s (local.get $n) (i32.const 0)) (then (call $never)))
            (local.set $x (call_indirect (param i32) (result i32)
                (local.get $x) (i32.eqz (i32.and (local.get $n) (i32.const 3)))))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"#;

fn sampled(config: &mut Config, period: u32) -> &mut Config {
    config.profile(true).sample(NonZeroU32::new(period))
}

#[test]
fn sampling_every_pass_is_exact() {
    for case in cases(16).chain(heap_cases(8)) {
        let exact = ours::run(&case, Config::new().profile(true), None);
        let expected = exact.store.profile().unwrap();
        in_every_tier(|_, config| {
            let run = ours::run(&case, sampled(config, 1), None);
            assert_eq!(run.outcome, exact.outcome);
            let mut profile = run.store.profile().unwrap();
            assert_eq!(profile.run.sample_period, Some(1));
            profile.run = expected.run.clone();
            assert_eq!(json(&profile), json(&expected));
        });
    }
}

#[test]
fn deterministic_estimates_are_the_same_in_every_tier() {
    for case in cases(12) {
        let exact = ours::run(&case, Config::new().profile(true).deterministic(true), None);
        same_in_every_tier(|config| {
            let run = ours::run(&case, sampled(config, 3).deterministic(true), None);
            assert_eq!(run.outcome, exact.outcome);
            let profile = run.store.profile().unwrap();
            // Each sampled pass is a real one, and is counted whole.
            assert!(profile.instructions() <= 3 * exact.store.profile().unwrap().instructions());
            assert_eq!(profile.instructions() % 3, 0);
            json(&profile)
        });
    }
}

#[test]
fn estimates_are_close() {
    let profile = |config: &Config| {
        let mut guest = Guest::new(config, BIASED);
        guest.run("run", 1_000_000);
        guest.profile()
    };
    let figures = |profile: &Profile| {
        let site = profile.functions.last().unwrap().call_sites.last().unwrap();
        let calls = profile.functions.iter().map(|function| function.calls).take(2);
        calls.chain(site.targets.iter().map(|target| target.count)).chain([profile.instructions()]).collect::<Vec<_>>()
    };
    let exact = figures(&profile(Config::new().profile(true)));
    in_every_tier(|_, config| {
        let estimate = profile(sampled(config, 101));
        assert_eq!(estimate.functions.len(), 3);
        for (estimate, &exact) in figures(&estimate).into_iter().zip(&exact) {
            assert!(estimate % 101 == 0 && estimate.abs_diff(exact) < exact / 50, "{estimate} for {exact}");
        }
    });
}

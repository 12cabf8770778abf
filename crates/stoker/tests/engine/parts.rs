//! Profiles of one part of a program.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use stoker::report::FunctionId;
use stoker::{Caller, Config, Engine, Linker, Module, Profile, Trap};

use crate::generated::checks::assert_stacks_add_up;
use crate::generated::{Case, cases, heap_cases, ours};
use crate::support::{Guest, in_every_tier, json, same_in_every_tier};

/// The calls and the instructions of each function that ran.
type Costs<K> = BTreeMap<K, (u64, u64)>;

fn costs(profile: &Profile) -> Costs<&str> {
    profile.functions.iter().map(|it| (it.name.as_str(), (it.calls, it.instructions))).collect()
}

/// What the stacks of a whole run say was done under the functions of some name.
fn costs_under(whole: &Profile, name: &str) -> Costs<FunctionId> {
    let (mut costs, mut is_inside) = (Costs::new(), Vec::new());
    for context in &whole.stacks.as_ref().unwrap().contexts {
        let inside = whole.name(context.function) == name || context.parent.is_some_and(|it| is_inside[it as usize]);
        is_inside.push(inside);
        if inside {
            let cost = costs.entry(context.function).or_default();
            *cost = (cost.0 + context.calls, cost.1 + context.instructions);
        }
    }
    costs
}

/// A part is counted by probes, and the stacks of the whole run by the meter. Returns how many parts were neither one
/// function nor the whole.
fn parts_agree_with_stacks(case: &Case) -> usize {
    let profile = |config: &mut Config| ours::run(case, config.profile(true), None).store.profile().unwrap();
    let whole = profile(Config::new().stacks(true));
    if whole.stacks.as_ref().unwrap().depth_bound.reached {
        return 0;
    }
    // A random function may well be called `*`, which would then be picked by its name.
    let mut everything = profile(Config::new().stacks(true).profile_only("*|*"));
    everything.run.only = None;
    assert_eq!(json(&everything), json(&whole));
    let mut telling = 0;
    for (number, root) in whole.functions.iter().step_by(whole.functions.len() / 3 + 1).enumerate() {
        let expected = costs_under(&whole, &root.name);
        let inclusive: u64 = expected.values().map(|cost| cost.1).sum();
        telling += usize::from(expected.len() > 1 && inclusive < whole.instructions());
        same_in_every_tier(|config| {
            let part = profile(config.stacks(number % 2 == 0).profile_only(&root.name));
            assert_eq!(
                part.functions.iter().map(|it| (it.id, (it.calls, it.instructions))).collect::<Costs<_>>(),
                expected
            );
            if part.stacks.is_some() {
                assert_stacks_add_up(&part);
            }
            json(&part)
        });
    }
    telling
}

#[test]
fn parts_of_random_modules_are_exact() {
    assert!(cases(16).chain(heap_cases(8)).map(|case| parts_agree_with_stacks(&case)).sum::<usize>() > 0);
}

/// `$inside` and `$outside` take different ways through `$shared`.
const SHARED: &str = r#"(type $box (struct)) (table funcref (elem $left $right))
    (func $left nop)
    (func $right nop nop)
    (func $shared (param i32)
        (if (local.get 0) (then nop))
        (drop (ref.test i31ref (select (result anyref) (struct.new $box) (ref.null any) (local.get 0))))
        (call_indirect (local.get 0)))
    (func $inside (local i32)
        (loop (call $shared (i32.const 1))
            (br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 3)))))
    (func $outside (call $shared (i32.const 0)))
    (func $alone (export "alone") (param i32)
        (loop (call $inside) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
    (func (export "mixed") (param i32)
        (loop (call $outside) (call $inside) (call $outside)
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))"#;

#[test]
fn a_part_has_the_branches_targets_and_casts_that_it_would_have_alone() {
    in_every_tier(|_, config| {
        let mut alone = Guest::new(config.profile(true), SHARED);
        alone.run("alone", 20_000);
        let mut alone = alone.profile();
        alone.functions.retain(|function| function.name != "alone");

        let mut mixed = Guest::new(config.profile_only("inside"), SHARED);
        mixed.run("mixed", 20_000);
        let part = mixed.profile();
        assert_eq!((costs(&part), &part.casts), (costs(&alone), &alone.casts));
        assert_eq!(costs(&part)["right"], (60_000, 120_000));
        for (ours, theirs) in part.functions.iter().zip(&alone.functions) {
            assert_eq!((&ours.blocks, &ours.branches, &ours.loops), (&theirs.blocks, &theirs.branches, &theirs.loops));
            assert_eq!(ours.call_sites, theirs.call_sites);
        }
        assert_eq!(part.run.only.as_deref(), Some("inside"));
    });
}

const LEAVING: &str = r#"(import "host" "f" (func $host)) (tag $tag) (table funcref (elem $leaf))
    (func $leaf (export "leaf") nop)
    (func $throw (throw $tag))
    (func $trap (export "trap") unreachable nop)
    (func $root_throws (call $throw) nop)
    (func $root_catches (block (try_table (catch_all 0) (call $root_throws))) (call $leaf))
    (func $root_jumps (return_call_indirect (i32.const 0)))
    (func $root_traps (export "root_traps") (call $trap) nop)
    (func $root_overflows (export "root_overflows") (call $root_overflows))
    (func $root_calls_host (call $host) (call $leaf))
    (func (export "throws") (block (try_table (catch_all 0) (call $root_throws))) (call $leaf))
    (func (export "catches") (call $root_catches) (call $leaf))
    (func (export "jumps") (call $root_jumps) (call $leaf))
    (func (export "traps") (call $root_traps))
    (func (export "calls_host") (call $root_calls_host) (call $leaf))"#;

fn leaving(config: &mut Config, host: impl Fn(Caller<'_, ()>) + Send + Sync + 'static) -> Guest {
    let config = config.profile(true).stacks(true).profile_only("root_*");
    Guest::linked(config, Linker::new().func_wrap("host", "f", host), LEAVING)
}

#[test]
fn a_part_ends_however_its_root_does() {
    for (entry, expected) in [
        ("throws", vec![("root_throws", 1), ("throw", 1)]),
        ("catches", vec![("root_catches", 2), ("root_throws", 1), ("throw", 1), ("leaf", 1)]),
        ("jumps", vec![("root_jumps", 2)]),
        ("traps", vec![("root_traps", 1), ("trap", 1)]),
    ] {
        in_every_tier(|_, config| {
            let mut guest = leaving(config, |_| {});
            for _ in 0..300 {
                assert_eq!(guest.call::<_, ()>(entry, ()).is_err(), entry == "traps");
                guest.run("leaf", ());
            }
            let profile = guest.profile();
            assert_eq!(costs(&profile), expected.iter().map(|&(name, each)| (name, (300, 300 * each))).collect());
            let sites = profile.functions.iter().flat_map(|function| &function.call_sites);
            assert!(sites.clone().all(|site| site.calls() == 300), "{entry}");
            assert_stacks_add_up(&profile);
        });
    }
}

#[test]
fn a_stack_overflow_ends_a_part() {
    for is_deterministic in [false, true] {
        in_every_tier(|_, config| {
            let mut guest = leaving(config.max_call_depth(5000).deterministic(is_deterministic), |_| {});
            assert_eq!(guest.fail("root_overflows", ()).trap(), Some(Trap::StackOverflow));
            guest.run("leaf", ());
            guest.run("jumps", ());
            let profile = guest.profile();
            assert!(costs(&profile).into_keys().eq(["root_jumps", "root_overflows"]));
            assert_stacks_add_up(&profile);
        });
    }
}

#[test]
fn a_part_goes_on_through_the_host_and_can_be_read_there() {
    in_every_tier(|_, config| {
        let seen = Arc::new(Mutex::new(None));
        let seen_by_host = seen.clone();
        let mut guest = leaving(config, move |mut caller| {
            for (name, traps) in [("root_traps", true), ("leaf", false)] {
                let func = caller.get_export(name).unwrap().into_func().unwrap();
                assert_eq!(func.call(&mut caller, &[]).is_err(), traps);
            }
            *seen_by_host.lock().unwrap() = Some(caller.profile().unwrap());
        });
        guest.run("calls_host", ());
        let mut expected =
            Costs::from([("root_calls_host", (1, 1)), ("root_traps", (1, 1)), ("trap", (1, 1)), ("leaf", (1, 1))]);
        assert_eq!(costs(seen.lock().unwrap().as_ref().unwrap()), expected);
        expected.extend([("root_calls_host", (1, 2)), ("leaf", (2, 2))]);
        assert_eq!(costs(&guest.profile()), expected);
    });
}

#[test]
fn a_module_says_whether_the_pattern_picks_any_of_its_functions() {
    let is_profiled = |config: &Config| Module::new(&Engine::new(config), SHARED).unwrap().is_profiled();
    assert!(is_profiled(Config::new().profile(true)) && is_profiled(Config::new().profile(true).profile_only("*side")));
    assert!(!is_profiled(Config::new().profile(true).profile_only("absent")));
    assert!(!is_profiled(Config::new().profile_only("inside")));
}

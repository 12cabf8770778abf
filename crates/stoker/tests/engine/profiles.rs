//! What a profile holds besides totals, and where fuel is checked.

use stoker::report::{Report, SourceFiles, Style};
use stoker::{Engine, Linker, Module, Profile, Trap};

use crate::support::{Guest, frame_names, in_every_tier, same_in_every_tier};

/// The profile, with stacks, of one call of `main` that may trap.
fn profile(source: &str) -> Profile {
    same_in_every_tier(|config| {
        let mut linker = Linker::new();
        let mut guest = Guest::linked(config.profile(true).stacks(true), linker.func_wrap("host", "f", || {}), source);
        let _ = guest.call::<_, ()>("main", ());
        guest.profile()
    })
}

/// Each context as its chain of names, its calls and its own instructions.
fn contexts(profile: &Profile) -> Vec<(String, u64, u64)> {
    let mut rows: Vec<(String, u64, u64)> = Vec::new();
    for context in &profile.stacks.as_ref().unwrap().contexts {
        let callers = context.parent.map_or(String::new(), |parent| format!("{} > ", rows[parent as usize].0));
        rows.push((callers + &profile.name(context.function), context.calls, context.instructions));
    }
    rows
}

#[test]
fn branches_switch_arms_and_loops_are_counted() {
    let profile = profile(
        r#"(func (export "main") (local $i i32)
            (loop
                (if (i32.lt_u (local.get $i) (i32.const 3)) (then nop))
                (block (block (br_table 0 1 0 1 (i32.rem_u (local.get $i) (i32.const 5)))) nop)
                (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 11)))))"#,
    );
    let main = &profile.functions[0];
    assert!(main.branches.iter().map(|branch| (branch.taken, branch.not_taken)).eq([(3, 8), (10, 1)]));
    assert_eq!(main.switches[0].arms, [3, 2, 2, 4]);
    assert_eq!((main.loops[0].entries, main.loops[0].iterations), (1, 11));
    assert_eq!(profile.opcodes()["nop"], 3 + 5);
}

#[test]
fn branches_on_null_are_counted() {
    let profile = profile(
        r#"(elem declare func $f)
        (func $f (param funcref)
            (block (drop (br_on_null 0 (local.get 0))))
            (drop (block (result (ref func)) (br_on_non_null 0 (local.get 0)) (ref.func $f))))
        (func (export "main") (call $f (ref.func $f)) (call $f (ref.func $f)) (call $f (ref.null func)))"#,
    );
    assert!(profile.functions[0].branches.iter().map(|branch| (branch.taken, branch.not_taken)).eq([(1, 2), (2, 1)]));
    assert_eq!(profile.instructions(), 6 + 3 * 6);
}

#[test]
fn the_start_function_counts_and_constant_expressions_do_not() {
    let source = r#"(global i32 (i32.add (i32.const 1) (i32.const 2))) (func $start nop (block (loop nop))) (start $start)
        (func (export "main"))"#;
    assert_eq!(contexts(&profile(source)), [("start".into(), 1, 2), ("main".into(), 1, 0)]);
}

#[test]
fn a_site_lists_every_target_but_no_call_that_failed() {
    let (functions, elements) = ("(func)".repeat(200), (0..=200).map(|index| format!("{index} ")).collect::<String>());
    let profile = profile(&format!(
        r#"(import "host" "f" (func)) {functions} (table funcref (elem {elements}))
        (func (export "main") (local $i i32)
            (loop
                (call_indirect (i32.div_u (local.get $i) (i32.const 3)))
                (local.set $i (i32.add (local.get $i) (i32.const 1)))
                (br 0)))"#
    ));
    let site = &profile.functions.last().unwrap().call_sites[0];
    assert!(site.targets.iter().map(|target| (target.function.index, target.count)).eq((0..=200).map(|it| (it, 3))));
    assert_eq!(profile.opcodes()["call_indirect"], 201 * 3 + 1);
}

#[test]
fn a_tail_calls_target_replaces_its_caller_in_the_tree() {
    let profile = profile(
        r#"(import "host" "f" (func $host)) (type $t (func)) (elem declare func $leaf)
        (func $leaf nop nop nop)
        (func $hop (return_call_ref $t (ref.func $leaf)))
        (func $out (call $leaf) (return_call $host))
        (func $main (export "main") (call $hop) (call $leaf) (call $out) (call $out) nop)"#,
    );
    let expected = [("main", 1, 5), ("main > hop", 1, 2), ("main > leaf", 2, 6), ("main > out", 2, 4)];
    let expected = expected.into_iter().chain([("main > out > leaf", 2, 6)]);
    assert_eq!(contexts(&profile), Vec::from_iter(expected.map(|(chain, calls, own)| (chain.into(), calls, own))));
}

#[test]
fn the_tree_says_when_it_reached_its_depth_and_loses_no_instruction() {
    for (depth, reached) in [(1000, false), (1001, true), (5000, true)] {
        let profile = profile(&format!(
            r#"(func $down (param i32) (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1))))))
            (func (export "main") (call $down (i32.const {})))"#,
            depth - 2
        ));
        let stacks = profile.stacks.as_ref().unwrap();
        assert_eq!((stacks.depth_bound.limit, stacks.depth_bound.reached), (1000, reached));
        assert_eq!((stacks.contexts.len(), stacks.size_bound.reached), (1000, false));
        assert_eq!(stacks.contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
    }
}

#[test]
fn the_tree_says_when_it_reached_its_size_and_loses_no_instruction() {
    let body = "(param i32) (if (local.get 0) (then
        (call $left (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))) (call $right (local.get 0))))";
    let source = format!(r#"(func $left (export "main") {body}) (func $right {body})"#);
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile(true).stacks(true), &source);
        guest.run("main", 19);
        let profile = guest.profile();
        let stacks = profile.stacks.as_ref().unwrap();
        assert_eq!((stacks.contexts.len(), stacks.size_bound.reached), (stacks.size_bound.limit as usize, true));
        assert_eq!(stacks.contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
    });
}

#[test]
fn counts_are_exact_after_a_stack_overflow() {
    let source = r#"(global $n (export "n") (mut i64) (i64.const 0))
        (func $down (export "down") (global.set $n (i64.add (global.get $n) (i64.const 1))) (call $down) nop)"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile(true).stacks(true), source);
        assert_eq!(guest.fail("down", ()).trap(), Some(Trap::StackOverflow));
        let depth = guest.instance.get_global(&mut guest.store, "n").unwrap().get(&mut guest.store);
        let profile = guest.profile();
        let calls = profile.functions[0].calls;
        assert_eq!((depth, profile.instructions()), ((calls as i64).into(), 5 * calls));
        assert_eq!(profile.stacks.unwrap().contexts.iter().map(|context| context.instructions).sum::<u64>(), 5 * calls);
    });
}

#[test]
fn instances_of_one_module_are_summed_and_other_modules_kept_apart() {
    let source = r#"(table funcref (elem 1)) (func (export "main") (call_indirect (i32.const 0))) (func nop)"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile(true), source);
        let (same, other) = (guest.instance.module(&guest.store), Module::new(guest.store.engine(), source).unwrap());
        guest.run("main", ());
        for module in [other, same] {
            guest.instance = Linker::new().instantiate(&mut guest.store, &module).unwrap();
            guest.run("main", ());
        }
        let functions = guest.profile().functions;
        assert!(functions.iter().map(|it| (it.id.module, it.calls)).eq([(0, 2), (0, 2), (1, 1), (1, 1)]));
        assert!(functions[0].call_sites[0].targets.iter().map(|target| target.count).eq([2]));
    });
}

#[test]
fn fuel_is_checked_at_the_next_checkpoint_unless_a_trap_comes_first() {
    let checkpoints = [
        ("(call $callee) nop", Trap::OutOfFuel, &["callee", "main"][..], 4),
        ("(loop nop (br 0))", Trap::OutOfFuel, &["main"], 5),
        ("(call $host) nop", Trap::OutOfFuel, &["main"], 4),
        ("(loop nop) nop", Trap::OutOfFuel, &[], 5),
        ("(loop unreachable)", Trap::Unreachable, &["main"], 4),
    ];
    let mut linker = Linker::new();
    linker.func_wrap("host", "f", || -> () { panic!("the host was called without fuel") });
    for (rest, trap, frames, instructions) in checkpoints {
        let source = format!(
            r#"(import "host" "f" (func $host)) (func $callee nop) (func $main (export "main") nop nop nop {rest})"#
        );
        in_every_tier(|_, config| {
            let mut guest = Guest::linked(config.consume_fuel(true).profile(true), &linker, &source);
            guest.store.set_fuel(1).unwrap();
            let error = guest.fail("main", ());
            assert_eq!((error.trap(), guest.profile().instructions()), (Some(trap), instructions), "{rest}");
            assert_eq!(error.backtrace().map_or(Vec::new(), |_| frame_names(&error)), frames);
        });
    }
}

#[test]
fn a_store_starts_without_fuel_and_can_be_refuelled() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.consume_fuel(true), r#"(func (export "f") nop nop)"#);
        assert_eq!(guest.fail("f", ()).trap(), Some(Trap::OutOfFuel));
        guest.store.set_fuel(5).unwrap();
        guest.run("f", ());
        assert_eq!(guest.store.fuel().unwrap(), 3);
    });
}

#[test]
fn a_report_takes_only_the_modules_that_were_profiled() {
    let source = r#"(func $main (export "main") (drop (i32.const 42)))"#;
    let (profile, engine) = (profile(source), Engine::default());
    let [same, other] = [source, "(func)"].map(|source| Module::new(&engine, source).unwrap());
    let has_code = |report: &Report<'_>| {
        let mut text = Vec::new();
        report.write_functions(&mut text, &report.find_functions("main"), false, Style::new(5, false)).unwrap();
        String::from_utf8(text).unwrap().contains("i32.const 42")
    };
    let mut report = Report::new(&profile, SourceFiles::default());
    assert!(report.add_module(&other).unwrap_err().to_string().contains("different module"));
    assert!(!has_code(&report));
    report.add_module(&same).unwrap();
    assert!(has_code(&report));
}

//! Inlining, guards and layout each happen, and a program cannot tell, even when their guesses are wrong.

use stoker::counters::{Kind, Options};
use stoker::{Config, Engine, ErrorKind, Extern, Func, Linker, Module, Store, Tier, Trap, Val};

use crate::support::{Guest, counting, frame_names, json, same_in_every_tier, total, totals};

const NESTED: &str = r#"(module
    (memory 1)
    (func $fetch (param i32) (result i32) (i32.load (local.get 0)))
    (func $middle (param i32) (result i32) (local $fresh i32)
        (local.set $fresh (i32.add (local.get $fresh) (i32.const 1)))
        (if (i32.eqz (local.get 0)) (then (return (local.get $fresh))))
        (i32.add (local.get $fresh) (call $fetch (local.get 0))))
    (func $outer (export "outer") (param $address i32) (result i32) (local $turn i32) (local $sum i32)
        (loop
            (local.set $sum (i32.add (local.get $sum) (call $middle (i32.mul (local.get $turn) (local.get $address)))))
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 10))))
        (local.get $sum)))"#;

const DISPATCH: &str = r#"(module
    (type $op (func (result i32)))
    (table (export "table") 5 funcref)
    (elem (i32.const 0) $usual $other $misfit)
    (global $own (export "own") (mut i32) (i32.const 1))
    (func $usual (export "usual") (type $op) (global.get $own))
    (func $other (export "other") (type $op) (i32.const 20))
    (func $misfit)
    (func (export "call") (param i32) (result i32) (call_indirect (type $op) (local.get 0))))"#;

pub fn stress(pattern: &str) -> Config {
    Config::new().tier(Tier::Stress).counters(counting(pattern)).clone()
}

/// A guest whose `name` has been called often enough to be optimised.
pub fn warmed(config: &Config, source: &str, name: &str, argument: i32) -> Guest {
    let mut guest = Guest::new(config, source);
    (0..10).for_each(|_| _ = guest.call::<_, i32>(name, argument).unwrap());
    guest.store.harvest();
    guest.store.engine().counters().reset();
    guest
}

#[test]
fn nested_calls_are_inlined_with_fresh_locals() {
    let mut guest = warmed(&stress("inline/*"), NESTED, "outer", 4);
    assert_eq!(guest.call::<_, i32>("outer", 4).unwrap(), 10);
    assert_eq!(guest.total("inline/accepted"), 10 + 9);
}

#[test]
fn a_backtrace_has_the_inlined_frames() {
    // Counting changes the code, so it is only the static counter that shows the inlining.
    let options = Options { static_counters: "inline/*".parse().ok(), ..Options::default() };
    let mut guest = Guest::new(Config::new().tier(Tier::Stress).counters(options), NESTED);
    (0..10).for_each(|_| _ = guest.call::<_, i32>("outer", 4).unwrap());
    assert!(totals(guest.store.engine(), Kind::Static)["inline/accepted"] >= 2);
    let error = guest.call::<_, i32>("outer", 1 << 20).unwrap_err();
    assert_eq!(error.trap(), Some(Trap::MemoryOutOfBounds));
    assert_eq!(frame_names(&error), ["fetch", "middle", "outer"]);
}

#[test]
fn a_load_keeps_its_frame_when_it_is_folded_into_an_instruction_that_the_optimiser_made() {
    let source = r#"(module (memory 1 1)
        (func $fetch (param i32) (result i32) (i32.load (i32.and (i32.load (local.get 0)) (i32.const 255))))
        (func $outer (export "outer") (param i32) (result i32)
            (if (i32.and (local.get 0) (i32.const 255)) (then (i32.store (i32.const 0) (local.get 0))))
            (call $fetch (local.get 0))))"#;
    let options = Options { static_counters: "inline/*".parse().ok(), ..Options::default() };
    let mut guest = Guest::new(Config::new().tier(Tier::Opt).counters(options), source);
    let error = guest.call::<_, i32>("outer", 1 << 20).unwrap_err();
    assert_eq!(totals(guest.store.engine(), Kind::Static)["inline/accepted"], 1);
    assert_eq!(frame_names(&error), ["fetch", "outer"]);
}

#[test]
fn a_trap_in_inlined_code_leaves_exact_counts() {
    same_in_every_tier(|config| {
        let mut guest = warmed(config.profile(true).stacks(true), NESTED, "outer", 4);
        guest.call::<_, i32>("outer", 1 << 14).unwrap_err();
        json(&guest.profile())
    });
}

#[test]
fn breakdowns_name_the_inlined_function_and_the_body() {
    let breakdowns = ["function=entry/*", "body=entry/*"].map(|text| text.parse().unwrap()).into();
    let mut config = stress("*");
    let mut guest = warmed(config.counters(Options { breakdowns, ..counting("entry/*") }), NESTED, "outer", 4);
    guest.call::<_, i32>("outer", 4).unwrap();
    assert_eq!(guest.total("entry/(fetch):byFunction.(fetch)"), 9);
    assert_eq!(guest.total("entry/(fetch):byBody.(outer).opt"), 9);
}

#[test]
fn each_refusal_has_its_reason() {
    let padding = "nop ".repeat(90);
    let refusals = |jit: &str, callee: &str| {
        let source = format!(
            r#"(module (func $leaf (param i32) (result i32) (local.get 0))
                (func $padded (param i32) (result i32) {padding} (local.get 0))
                (func $callee (param i32) (result i32) {callee})
                (func (export "f") (param i32) (result i32) (call $callee (local.get 0))))"#
        );
        let mut guest = warmed(stress("inline/*").jit(jit).unwrap(), &source, "f", 0);
        assert_eq!(guest.call::<_, i32>("f", 0).unwrap(), 0);
        guest.store.harvest();
        let names = totals(guest.store.engine(), Kind::Dynamic).into_keys();
        names.filter_map(|name| Some(name.strip_prefix("inline/refused/")?.to_owned())).collect::<Vec<_>>()
    };
    let long = format!("{padding} (local.get 0)");
    assert_eq!(refusals("", &long), [""; 0]);
    assert_eq!(refusals("inline-size=50", &long), ["size"]);
    assert_eq!(refusals("inline-share=1000", &long), ["cold"]);
    assert_eq!(refusals("{callee}(exclude)", &long), ["excluded"]);
    assert_eq!(refusals("", "(return_call $leaf (local.get 0))"), ["shape"]);
    let recursive = "(if (result i32) (local.get 0) (then (i32.const 0)) (else (call $callee (i32.const 1))))";
    assert_eq!(refusals("", recursive), ["recursive"]);
    assert_eq!(refusals("inline-size=100", &format!("(local.get 0) {}", "(call $padded)".repeat(8))), ["budget"]);
}

#[test]
fn three_targets_that_share_a_call_each_get_a_guard() {
    let source = r#"(module (table funcref (elem $a $b $c $d))
        (func $a (result i32) (i32.const 1)) (func $b (result i32) (i32.const 10))
        (func $c (result i32) (i32.const 100)) (func $d (result i32) (i32.const 1000))
        (func (export "f") (param $left i32) (result i32) (local $sum i32)
            (loop (local.set $left (i32.sub (local.get $left) (i32.const 1)))
                (local.set $sum (i32.add (call_indirect (result i32) (local.get $left)) (local.get $sum)))
                (br_if 0 (local.get $left)))
            (local.get $sum)))"#;
    let mut guest = warmed(stress("guard/*").jit("loop-factor=2000").unwrap(), source, "f", 3);
    assert_eq!(guest.call::<_, i32>("f", 4).unwrap(), 1111);
    assert_eq!((guest.total("guard/hit"), guest.total("guard/miss")), (3, 1));
}

#[test]
fn a_callee_that_loops_for_long_keeps_code_of_its_own() {
    let source = r#"(module
        (func $spin (param $turns i32) (result i32)
            (loop (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
            (local.get $turns))
        (func (export "f") (param i32) (result i32) (call $spin (local.get 0))))"#;
    for (turns, accepted_and_refused) in [(10, (1, 0)), (1000, (0, 1))] {
        let mut guest = warmed(stress("inline/*").jit("loop-factor=2000").unwrap(), source, "f", turns);
        assert_eq!(guest.call::<_, i32>("f", turns).unwrap(), 0);
        assert_eq!((guest.total("inline/accepted"), guest.total("inline/refused/long")), accepted_and_refused);
    }
}

#[test]
fn an_invalid_callee_is_an_error_only_when_it_is_called() {
    let source = r#"(module (func $bad (i32.add))
        (func (export "f") (param i32) (if (local.get 0) (then (call $bad)))))"#;
    let mut guest = Guest::new(Config::new().tier(Tier::Opt).lazy_validation(true), source);
    guest.run("f", 0);
    assert_eq!(guest.fail("f", 1).kind(), ErrorKind::Module);
}

#[test]
fn a_guard_hits_its_usual_target_and_leaves_the_rest_to_the_general_path() {
    let mut guest = warmed(&stress("guard/*"), DISPATCH, "call", 0);
    let mut call = |index: i32| guest.call::<_, i32>("call", index).map_err(|error| error.trap().unwrap());
    assert_eq!([0, 1].map(&mut call), [Ok(1), Ok(20)]);
    let traps = [Trap::SignatureMismatch, Trap::UninitializedElement, Trap::UndefinedElement];
    assert_eq!([2, 3, 5].map(&mut call), traps.map(Err));
    assert_eq!((guest.total("guard/hit"), guest.total("guard/miss")), (1, 3));
}

#[test]
fn a_guard_is_right_when_the_table_changes_and_across_instances() {
    let engine = Engine::new(&stress("guard/*"));
    let (module, mut store) = (Module::new(&engine, DISPATCH).unwrap(), Store::new(&engine, ()));
    let [first, second] = [(); 2].map(|()| Linker::new().instantiate(&mut store, &module).unwrap());
    let Some(Extern::Global(own)) = second.get_export(&mut store, "own") else { panic!() };
    own.set(&mut store, Val::I32(300)).unwrap();
    let Some(Extern::Table(table)) = first.get_export(&mut store, "table") else { panic!() };
    let call = first.get_typed_func::<i32, i32>(&mut store, "call").unwrap();
    (0..10).for_each(|_| assert_eq!(call.call(&mut store, 0).unwrap(), 1));

    let replaced = |store: &mut Store<()>, function: Option<Func>| {
        table.set(&mut *store, 0, Val::FuncRef(function)).unwrap();
        call.call(store, 0).unwrap()
    };
    let (other, foreign) = (first.get_func(&mut store, "other"), second.get_func(&mut store, "usual"));
    assert_eq!((replaced(&mut store, other), replaced(&mut store, foreign)), (20, 300));
    store.harvest();
    assert!(total(&engine, "guard/hit") > 0);
    assert_eq!(total(&engine, "guard/miss"), 2);
}

#[test]
fn each_can_be_switched_off() {
    for (jit, expected) in [("", (1, 1)), ("no-inline", (1, 0)), ("no-guards", (0, 0))] {
        let mut guest = warmed(stress("guard/*,inline/*").jit(jit).unwrap(), DISPATCH, "call", 0);
        assert_eq!(guest.call::<_, i32>("call", 0).unwrap(), 1);
        assert_eq!((guest.total("guard/hit"), guest.total("inline/accepted")), expected, "{jit}");
    }
}

#[test]
fn ir_counters_show_what_the_optimiser_left() {
    let source = r#"(module (func (export "f") (param $n i32) (param $x i32) (result i32)
        (loop
            (drop (i32.popcnt (local.get $x)))
            (local.set $x (i32.mul (local.get $x) (local.get $n)))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (local.get $x)))"#;
    let options = Options { static_counters: "ir/*".parse().ok(), ..counting("ir/*") };
    let mut guest = Guest::new(Config::new().tier(Tier::Opt).counters(options), source);
    assert_eq!(guest.call::<_, i32>("f", (5, 1)).unwrap(), 120);
    assert_eq!(["ir/imul", "ir/return", "ir/popcnt"].map(|name| guest.total(name)), [5, 1, 0]);
    assert_eq!(totals(guest.store.engine(), Kind::Static)["ir/imul"], 1);
}

#[test]
fn a_trap_at_the_edge_of_an_inlined_function_is_on_its_own_side() {
    let frames = |callee: &str, caller: &str| {
        let source = format!(
            r#"(module (memory 1) (func $callee (param i32) (result i32) {callee})
                (func $caller (export "f") (param i32) {caller}))"#
        );
        same_in_every_tier(|config| frame_names(&Guest::new(config, &source).fail("f", -1)))
    };
    let (call, load) = ("(call $callee (local.get 0))", "(i32.load (local.get 0))");
    assert_eq!(frames("unreachable", &format!("(if (local.get 0) (then {call} drop))")), ["callee", "caller"]);
    assert_eq!(frames("(br_if 0 (local.get 0) (local.get 0))", &format!("{call} unreachable")), ["caller"]);
    let store = "(i32.store (local.get 0) (local.get 0))";
    assert_eq!(frames(&format!("{store} (local.get 0)"), &format!("{call} drop {store}")), ["callee", "caller"]);
    let used = format!("(i32.store (i32.const 0) (i32.add (local.get 0) {call}))");
    assert_eq!(frames(load, &used), ["callee", "caller"]);
    let passed = format!("(i32.store (i32.const 0) (call $callee {load}))");
    assert_eq!(frames("(i32.mul (local.get 0) (i32.const 77))", &passed), ["caller"]);
}

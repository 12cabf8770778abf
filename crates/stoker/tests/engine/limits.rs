//! Functions of extreme shape run, and are counted exactly.

use crate::support::{Guest, in_every_tier};

/// Calls `f` often enough for the `stress` tier to optimise it.
fn assert_runs(source: &str, argument: i32, result: i32, instructions: u64) {
    const CALLS: u64 = 5;
    let wasm = wat::parse_str(source).unwrap();
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.profile(true).consume_fuel(true), &wasm);
        guest.store.set_fuel(CALLS * instructions).unwrap();
        (0..CALLS).for_each(|_| assert_eq!(guest.call::<_, i32>("f", argument).unwrap(), result));
        assert_eq!((guest.profile().instructions(), guest.store.fuel().unwrap()), (CALLS * instructions, 0));
    });
}

fn function(body: String) -> String {
    format!(r#"(func (export "f") (param i32) (result i32) {body})"#)
}

#[test]
fn deep_nesting() {
    let (open, close) = ("block loop local.get 0 if ".repeat(1500), "end end end ".repeat(1500));
    assert_runs(&function(format!("{open} i32.const 7 local.set 0 {close} local.get 0")), 1, 7, 3003);
}

#[test]
fn a_deep_operand_stack() {
    assert_runs(&function("local.get 0 ".repeat(10_000) + &"i32.add ".repeat(9_999)), 3, 30_000, 19_999);
}

#[test]
fn a_huge_switch() {
    let (open, labels) = ("block ".repeat(500), (0..20_000).map(|arm| format!("{} ", arm % 500)).collect::<String>());
    let arms: String = (0..500).map(|arm| format!("end i32.const {arm} return ")).collect();
    assert_runs(&function(format!("{open} local.get 0 br_table {labels} {arms}")), 12_345, 345, 4);
}

#[test]
fn the_most_locals_live_through_a_loop() {
    let body = "(loop (local.set 49999 (i32.add (local.get 49999) (i32.const 2)))
        (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))) (i32.add (local.get 49999) (local.get 25000))";
    assert_runs(&function(format!("(local {}) {body}", "i32 ".repeat(49_999))), 100, 200, 903);
}

#[test]
fn the_most_parameters_and_results() {
    let (types, gets) = ("i32 ".repeat(1000), (0..1000).rev().map(|it| format!("local.get {it} ")).collect::<String>());
    let constants: String = (1..1000).map(|it| format!("i32.const {it} ")).collect();
    let caller = function(format!("local.get 0 {constants} call $reverse return"));
    assert_runs(&format!("(func $reverse (param {types}) (result {types}) {gets}) {caller}"), -5, -5, 2002);
}

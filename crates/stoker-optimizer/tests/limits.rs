//! Refusals, and functions made to be slow to compile.

mod common;

use common::{Subject, compiler};
use stoker_optimizer::{Compiler, Error, Level, Refusal, Tactics};

fn repeated(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

/// Compiles a function in every way, and checks that its code is no more than proportional to it, unless it is refused.
fn assert_linear(function: &str) {
    let mut subject = Subject::new(&format!("(module (global (mut i32) (i32.const 0)) (func {function}))"));
    subject.settings.countdowns = true;
    let optimize = |entry| match compiler().optimize(subject.job(), entry, &mut Tactics::default()) {
        Err(Error::Refused(Refusal::TooTangled)) => None,
        other => Some(other.unwrap()),
    };
    let optimized = [None, subject.loops().last().copied()].into_iter().filter_map(optimize);
    for compiled in optimized.chain([subject.compile(Level::Portable)]) {
        assert!(compiled.code.len() < 50 * subject.body().len(), "{} bytes", compiled.code.len());
    }
}

#[test]
fn a_compiler_can_move_to_another_thread() {
    let (subject, mut moved): (_, Compiler) = (Subject::new("(module (func))"), compiler());
    let expected = moved.compile(subject.job(), Level::Optimized);
    assert_eq!(std::thread::spawn(move || moved.compile(subject.job(), Level::Optimized)).join().unwrap(), expected);
}

#[test]
fn an_invalid_body_is_the_modules_fault_and_does_the_compiler_no_harm() {
    let (valid, mut compiler) = (Subject::new("(module (func))"), compiler());
    for body in ["(i32.add (i32.const 1))", "(block (br 2))", "(local.get 3)", "(i32.const 1)", "unreachable (call 9)"]
    {
        let invalid = Subject::new(&format!("(module (func {body}))"));
        assert!(matches!(compiler.compile(invalid.job(), Level::Optimized), Err(Error::Module(_))), "{body}");
        assert_eq!(compiler.compile(valid.job(), Level::Optimized), Ok(valid.compile(Level::Optimized)));
    }
}

#[test]
fn an_entry_must_be_at_a_reachable_loop() {
    let subject = Subject::new("(module (func nop return (loop)))");
    for offset in subject.body() {
        assert_eq!(
            compiler().optimize(subject.job(), Some(offset), &mut Tactics::default()),
            Err(Refusal::UnsuitableLoop.into())
        );
    }
}

#[test]
fn a_huge_function_is_compiled_but_not_optimised() {
    let subject = Subject::new(&format!("(module (func {}))", "nop ".repeat(2 << 20)));
    assert_eq!(compiler().compile(subject.job(), Level::Optimized), Err(Refusal::TooLarge.into()));
    assert!(compiler().compile(subject.job(), Level::Portable).is_ok());
}

#[test]
fn refusals_have_distinct_names_fit_for_counters() {
    let names: std::collections::HashSet<_> = Refusal::ALL.iter().map(|refusal| refusal.name()).collect();
    assert_eq!(names.len(), Refusal::ALL.len());
    assert!(names.iter().all(|name| name.bytes().all(|byte| byte.is_ascii_lowercase())));
}

#[test]
fn deeply_nested_loops() {
    let turn = "local.get 0 i32.const 1 i32.sub local.tee 0 br_if 0 end ";
    assert_linear(&format!("(param i32) {} {}", "loop ".repeat(5000), turn.repeat(5000)));
}

#[test]
fn many_locals_live_round_many_loops() {
    let loops = repeated(3000, |local| format!("(loop (br_if 0 (local.tee {local} (global.get 0))))"));
    let uses = repeated(3000, |local| format!("(global.set 0 (local.get {local}))"));
    assert_linear(&format!("(local {}) {loops} {uses}", "i32 ".repeat(50_000)));
}

#[test]
fn many_operands_beneath_many_branches() {
    let (operands, branches) = ("global.get 0 ".repeat(5000), "(br_if 0 (global.get 0))".repeat(5000));
    assert_linear(&format!("{operands} (loop {branches}) {}", "global.set 0 ".repeat(5000)));
}

#[test]
fn a_huge_switch_in_a_loop() {
    let arms = repeated(60_000, |arm| format!("{} ", arm % 2000));
    let cases = repeated(2000, |case| format!("end (local.set 0 (i32.add (local.get 0) (i32.const {case})))"));
    assert_linear(&format!(
        "(param i32) loop {} (br_table {arms} (local.get 0)) {cases} br 0 end",
        "block ".repeat(2000)
    ));
}

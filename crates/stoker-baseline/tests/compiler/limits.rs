//! Functions at the edges of what is valid, and past them.

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{Architecture, Job, Settings};
use stoker_module::MAX_OPERANDS;

use crate::{Compilers, TARGETS, compile, parse};

const EVERYTHING: Settings = Settings {
    countdowns: true,
    yieldpoints: true,
    metered: true,
    exact_traps: true,
    maps_positions: true,
    canonical_nans: true,
    fused_multiply_add: true,
};

/// Asserts that a module's function compiles to at most `factor` times its size.
fn assert_linear(text: &str, factor: usize) {
    let module = parse(text);
    for target in TARGETS {
        let function = compile(target, &module, Probes::NONE, EVERYTHING).unwrap();
        assert!(function.code.len() <= factor * module.bytes().len(), "{} bytes for {target:?}", function.code.len());
        assert!(function.sites.iter().is_sorted_by_key(|site| site.code));
    }
}

#[test]
fn the_most_locals_are_zeroed_by_a_loop() {
    let module = parse(&format!("(func (result v128) (local {}) local.get 49999)", "v128 ".repeat(50_000)));
    for target in TARGETS {
        assert!(compile(target, &module, Probes::NONE, EVERYTHING).unwrap().code.len() < 200);
    }
}

#[test]
fn deep_nesting() {
    let (open, close) =
        ("block loop local.get 0 if ".repeat(30_000), "local.get 0 br_if 1 end end end ".repeat(30_000));
    assert_linear(&format!("(func (param i32) {open} {close})"), 10);
}

#[test]
fn assignments_and_blocks_under_a_full_stack() {
    let count = MAX_OPERANDS as usize - 1;
    let (push, pop) = ("local.get 0 ".repeat(count), "i32.add ".repeat(count - 1));
    let work = "i32.const 1 local.set 0 block end ".repeat(count);
    assert_linear(&format!("(func (param i32) (result i32) {push} {work} {pop})"), 5);
}

#[test]
fn a_huge_table_of_branches() {
    assert_linear(&format!("(func (param i32) block loop local.get 0 br_table {} end end)", "0 1 ".repeat(50_000)), 5);
}

#[test]
fn branches_that_carry_many_values() {
    let (types, values) = ("i64 ".repeat(1000), "i64.const 1 ".repeat(1001));
    let branches = "local.get 0 br_if 0 ".repeat(1000);
    assert_linear(&format!("(func (param i32) (result {types}) {values} {branches} br 0)"), 15);
}

#[test]
fn too_many_operands_are_refused() {
    let module = parse(&format!("(func {} unreachable)", "i32.const 0 ".repeat(MAX_OPERANDS as usize + 1)));
    for target in TARGETS {
        let error = compile(target, &module, Probes::NONE, EVERYTHING).unwrap_err();
        assert!(error.to_string().starts_with("limit exceeded"), "{error}");
    }
}

#[test]
fn a_compiler_is_as_new_after_an_error() {
    let module = parse(
        "(func (param f32) (result i32) block (result i32) f32.const 1 local.get 0 f32.lt if local.get 0 i32.eqz end end)
         (func (param i32) (result f32) local.get 0 if unreachable end f32.const 2)",
    );
    let layout = &ContextLayout::new(&module);
    let job = |function| Job { module: &module, layout, function, probes: Probes::NONE, settings: EVERYTHING };
    for target in TARGETS {
        let mut used = Compilers::default();
        assert!(used.compile(target, job(0)).unwrap_err().to_string().contains("type mismatch"));
        assert_eq!(used.compile(target, job(1)).unwrap(), Compilers::default().compile(target, job(1)).unwrap());
    }
}

#[test]
fn a_compiler_can_move_to_another_thread() {
    let (module, mut compiler) = (parse("(func)"), stoker_baseline::Compiler::default());
    let layout = &ContextLayout::new(&module);
    let job = Job { module: &module, layout, function: 0, probes: Probes::NONE, settings: EVERYTHING };
    let elsewhere = std::thread::scope(|scope| scope.spawn(|| compiler.compile(job).cloned()).join().unwrap());
    assert_eq!(elsewhere, compile(Architecture::HOST, &module, Probes::NONE, EVERYTHING));
}

/// The engine's tests run such bodies, and count on their sizes.
#[test]
fn a_short_body_may_outgrow_the_reach_of_its_branches() {
    for (copies, reach) in [(600, 32 << 10), (16_000, 1 << 20)] {
        let filler = "(memory.copy (local.get 0) (local.get 0) (i32.const 128))".repeat(copies);
        let module =
            parse(&format!("(memory 1) (func (param i32) (if (i32.and (local.get 0) (i32.const 1)) (then {filler})))"));
        let function = compile(Architecture::Aarch64, &module, Probes::NONE, Settings::default()).unwrap();
        assert!(4 * module.bytes().len() < reach && function.code.len() > reach);
    }
}

//! What is loaded, what is left until later, and what is refused.

use fastrand::Rng;
use stoker::component::{Component, Linker};
use stoker::{Config, Engine, ErrorKind, Store};

use crate::exercise::{exercise, samples};
use crate::support::{ENGINE, assert_fails};

#[test]
fn modules_share_the_components_bytes() {
    let component = Component::new(&ENGINE, "(component (core module) (component (core module (func))))").unwrap();
    assert_eq!(component.modules().len(), 2);
    let within = |module: &stoker::Module| component.bytes().as_ptr_range().contains(&module.parsed().bytes().as_ptr());
    assert!(component.modules().iter().all(within));
}

#[test]
fn a_body_is_validated_when_those_of_a_core_module_would_be() {
    let text = r#"(component
        (core module $m (func (export "good")) (func (export "bad") i32.const 0))
        (core instance $m (instantiate $m))
        (func (export "good") (canon lift (core func $m "good")))
        (func (export "bad") (canon lift (core func $m "bad"))))"#;
    let eager = Engine::new(Config::new().lazy_validation(false));
    assert_fails(Component::new(&eager, text), ErrorKind::Module, "in the core module at offset 0xa: invalid");

    let lazy = Engine::new(Config::new().lazy_validation(true));
    let mut store = Store::new(&lazy, ());
    let instance = Linker::new().instantiate(&mut store, &Component::new(&lazy, text).unwrap()).unwrap();
    instance.get_func(&store, "good").unwrap().call(&mut store, &[]).unwrap();
    assert_fails(instance.get_func(&store, "bad").unwrap().call(&mut store, &[]), ErrorKind::Module, "type mismatch");
    let segment = "(component (core module (table 1 funcref) (elem (i32.const 0) 5)))";
    assert_fails(Component::new(&lazy, segment), ErrorKind::Module, "unknown function 5");
}

#[test]
fn later_features_are_refused_by_name() {
    let cases = [
        ("(type (stream u8))", "async"),
        ("(type (future))", "async"),
        ("(type (func async))", "async"),
        ("(core func (canon task.return))", "async"),
        ("(core func (canon thread.index))", "threads"),
        ("(type error-context)", "error contexts"),
        ("(type (map string u8))", "maps"),
        ("(type (list u8 4))", "fixed-length lists"),
        (r#"(import "v" (value u8))"#, "values"),
        (r#"(import "i" (implements "a:b/c") (instance))"#, "implements"),
        (r#"(import "wasi:cli/environment@0.3.0-rc-2026-01-06" (instance))"#, "WASI 0.3"),
        (r#"(instance (export "wasi:cli/run@0.3.0"))"#, "WASI 0.3"),
        (r#"(import "c" (component $c)) (instance (instantiate $c))"#, "a component that the host supplies"),
    ];
    for (text, name) in cases {
        let error = Component::new(&ENGINE, format!("(component {text})")).unwrap_err();
        assert!(error.unsupported_feature().is_some_and(|feature| feature.contains(name)), "{text}: {error}");
    }
    assert_fails(Component::new(&ENGINE, "(module)"), ErrorKind::Module, "it is a core module");
}

/// No list's length can then be out of proportion to its bytes.
#[test]
fn no_type_is_empty() {
    for ty in ["(record)", "(tuple)", "(variant)", "(enum)", "(flags)"] {
        assert_fails(Component::new(&ENGINE, format!("(component (type {ty}))")), ErrorKind::Module, "at least one");
    }
}

/// Each of so many components instantiates the one before it so many times.
fn tower(base: &str, levels: usize, times: usize) -> String {
    let level =
        |n: usize| format!("(component $c{} {})", n + 1, format!("(instance (instantiate $c{n}))").repeat(times));
    format!(
        "(component (component $c0 {base}) {} (instance (instantiate $c{levels})))",
        String::from_iter((0..levels).map(level))
    )
}

#[test]
fn expansion_is_limited() {
    let refuses = |text: String, words| assert_fails(Component::new(&ENGINE, text), ErrorKind::Module, words);
    Component::new(&ENGINE, tower("", 99, 1)).unwrap();
    refuses(tower("", 100, 1), "nested more than 100 deep");
    refuses(tower("", 60, 2), "more than 10000 instances");
    refuses(
        tower(&format!("(core module $m) {}", "(core instance (instantiate $m))".repeat(100)), 7, 2),
        "10000 instances",
    );
    refuses(tower(&format!(r#"(type (enum "{}"))"#, "a".repeat(50_000)), 10, 2), "may not pass 8 MiB");

    let types = |each: fn(usize) -> String| format!("(component (type u8) {})", String::from_iter((0..200).map(each)));
    refuses(types(|n| format!("(type (list {n}))")), "too deep");
    refuses(types(|n| format!("(type (tuple {n} {n}))")), "exceeds");
}

#[test]
fn the_functions_that_need_glue_are_limited() {
    let builtins = "(core func (canon resource.new $r))".repeat(1000);
    let lowering =
        |levels| Component::new(&ENGINE, tower(&format!("(type $r (resource (rep i32))) {builtins}"), levels, 2));
    lowering(6).unwrap();
    assert_fails(lowering(7), ErrorKind::Module, "more than 100000 lowered functions");
}

/// A type may hide an instance's exports, so the limit on its depth is no limit on theirs.
#[test]
fn instances_may_export_each_other_to_any_depth() {
    let chain = |links: usize| {
        let wraps = String::from_iter((0..90).map(|n| format!(r#"(instance (export "i" (instance {n})))"#)));
        let link = |n: usize| {
            format!(
                r#"(instance $w{n} (instantiate $wrap (with "in" (instance $i{n}))))
                (alias export $w{n} "out" (instance $i{}))"#,
                n + 1
            )
        };
        let text = format!(
            r#"(component
                (component $wrap (import "in" (instance)) {wraps} (export "out" (instance 90) (instance)))
                (instance $i0) {})"#,
            String::from_iter((0..links).map(link))
        );
        let load = std::thread::Builder::new().stack_size(512 << 10).spawn(|| Component::new(&ENGINE, text));
        load.unwrap().join().unwrap()
    };
    chain(100).unwrap();
    assert_fails(chain(120), ErrorKind::Module, "10000 instances");
}

#[test]
fn a_damaged_component_is_refused_or_runs_but_never_panics() {
    let (rng, mut ran) = (&mut Rng::with_seed(1), 0);
    for sample in samples() {
        assert!(exercise(&sample));
        (0..sample.len()).step_by(7).for_each(|len| _ = exercise(&sample[..len]));
        for _ in 0..800 {
            let (mut bytes, at) = (sample.clone(), rng.usize(8..sample.len()));
            bytes[at] = if rng.bool() { rng.u8(..) } else { bytes[at].wrapping_add_signed(rng.i8(-2..=2)) };
            ran += u32::from(exercise(&bytes));
        }
    }
    assert!(ran > 100, "only {ran} were instantiated");
}

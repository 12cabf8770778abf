//! Counters cost nothing until one is on.

use stoker_counters::Options;
use stoker_optimizer::Level;
use stoker_runtime::CodeKind;

use crate::{Config, Engine, Module, Tier};

/// A function with a site for every family that needs one.
const SOURCE: &str = r#"
    (import "host" "f" (func $host)) (import "stoker:counter" "hit" (func $hit (param i64)))
    (memory 1) (table 1 funcref)
    (func $f (param i32)
        (loop
            (call $host) (call $hit (i64.const 1)) (call $f (local.get 0)) (call_indirect (local.get 0))
            (memory.copy (local.get 0) (local.get 0) (memory.grow (local.get 0)))
            (br_if 0 (i32.load (local.get 0)))))"#;
const FUNCTION: u32 = 2;

/// What each compiler makes of the function.
fn machine_code(tier: Tier, counters: Options) -> [Vec<u8>; 3] {
    let engine = Engine::new(Config::new().tier(tier).counters(counters));
    let jit = Module::new(&engine, SOURCE).unwrap().jit;
    [CodeKind::Baseline, CodeKind::Portable, CodeKind::Optimized].map(|kind| {
        let probes = jit.instrumentation.probes(FUNCTION, kind).unwrap();
        let job = jit.job(FUNCTION, probes.get());
        let cranelift =
            |level| stoker_optimizer::Compiler::new(jit.pipeline.processor).compile(job, level).unwrap().code;
        match kind {
            CodeKind::Baseline => stoker_baseline::Compiler::default().compile(job).unwrap().code.clone(),
            CodeKind::Portable => cranelift(Level::Portable),
            _ => cranelift(Level::Optimized),
        }
    })
}

fn dynamic(pattern: &str) -> Options {
    Options { counters: Some(pattern.parse().unwrap()), ..Options::default() }
}

#[test]
fn with_no_counter_on_the_code_is_the_same() {
    let nothing = ["nothing", "*nothing", "opcode/nothing", "entry/(other)", "guest/miss", "^*", "compile/*,osr/*"];
    let only_static = Options { static_counters: "*".parse().ok(), histograms: "*".parse().ok(), ..Options::default() };
    for tier in Tier::ALL {
        let plain = machine_code(tier, Options::default());
        for options in nothing.map(dynamic).into_iter().chain([only_static.clone()]) {
            assert!(machine_code(tier, options.clone()) == plain, "{tier}: {options:?}");
        }
    }
}

#[test]
fn with_one_on_it_is_not() {
    let plain = machine_code(Tier::Adaptive, Options::default());
    for pattern in ["OPCODE/br_if", "entry/(f)", "guest/hit", "call/host/*", "memory/copy:#bytes"] {
        let counting = machine_code(Tier::Adaptive, dynamic(pattern));
        assert!(counting.iter().zip(&plain).all(|(counting, plain)| counting != plain), "{pattern}");
    }
}

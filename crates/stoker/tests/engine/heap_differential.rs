//! Random modules with objects, exceptions and relaxed vectors, none of which Wasmi has.
//!
//! The two compilers are each other's oracle, and V8 is both's if a Node that is recent enough is installed. Counts are compared with those of a module that
//! has been rewritten to add 1 before every instruction.

use std::io::Write;
use std::process::{Command, Stdio};

use stoker::Config;

use crate::generated::oracle::Oracle;
use crate::generated::{heap_cases, ours};
use crate::support::{counting, json, on_every_processor, same_in_every_tier, total};

#[test]
fn every_tier_agrees_while_each_allocation_collects() {
    let mut activity = [0, 0];
    for case in heap_cases(16) {
        let expected = ours::run(&case, &mut Config::new(), None).outcome;
        on_every_processor(|_, config| {
            config.gc_stress(true).counters(counting("gc/collection,exception/*,compile/*"));
            let run = ours::run(&case, config, None);
            assert_eq!(run.outcome, expected);
            assert_eq!(total(run.store.engine(), "compile/failed"), 0);
            activity[0] += total(run.store.engine(), "gc/collection");
            activity[1] += total(run.store.engine(), "exception/catch");
        });
    }
    assert!(activity.iter().all(|&count| count > 0) || std::env::var_os("STOKER_SEEDS").is_some(), "{activity:?}");
}

#[test]
fn profiles_and_fuel_are_exact() {
    for case in heap_cases(12) {
        let Some(oracle) = Oracle::on_stoker(&case) else { continue };
        same_in_every_tier(|config| {
            let run = ours::run(&case, config.profile(true).stacks(true), Some(oracle.instructions() + 1));
            let profile = run.store.profile().unwrap();
            assert_eq!(run.store.fuel().unwrap(), 1);
            crate::exactness::assert_exact(&profile, &oracle);
            crate::exactness::assert_stacks_add_up(&profile);
            (json(&profile), run.frames)
        });
    }
}

/// Prints what `run` gives for each argument, or fails with status 3 if this V8 lacks a feature.
const SCRIPT: &str = r#"const bytes = require("fs").readFileSync(0);
    if (!WebAssembly.validate(bytes)) process.exit(3);
    const { run } = new WebAssembly.Instance(new WebAssembly.Module(bytes)).exports;
    for (const argument of process.argv.slice(1)) {
        try { console.log(String(run(Number(argument)) >>> 0)); } catch { console.log("fails"); }
    }"#;

#[test]
fn results_agree_with_v8() {
    for case in heap_cases(16).filter(|case| case.seed % 2 == 1) {
        let mut node = Command::new("node");
        node.args(["-e", SCRIPT]).args(case.calls.iter().map(|call| (call.1[0].1 as u32).to_string()));
        let output = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().and_then(|mut node| {
            node.stdin.take().unwrap().write_all(&case.wasm)?;
            node.wait_with_output()
        });
        let Some(output) = output.ok().filter(|output| output.status.code() != Some(3)) else {
            _ = writeln!(std::io::stderr(), "skipping results_agree_with_v8: no Node with exceptions and GC");
            return;
        };
        let calls = ours::run(&case, Config::new().tier(stoker::Tier::Stress), None).outcome.unwrap().calls;
        let line = |call: &Result<Vec<u128>, _>| call.as_ref().map_or("fails\n".into(), |it| format!("{}\n", it[0]));
        assert_eq!(calls.iter().map(line).collect::<String>(), String::from_utf8(output.stdout).unwrap());
    }
}

//! Random modules with objects, exceptions, atomics and relaxed vectors, none of which Wasmi has.
//!
//! The two compilers are each other's oracle, and V8 is the oracle of both. Counts are compared with those of a module that
//! has been rewritten to add 1 before every instruction.

use std::io::Write;
use std::process::{Command, Stdio};

use stoker::Config;

use crate::generated::checks::{profile_and_fuel_are_exact, tiers_agree_under_collection};
use crate::generated::oracle::Oracle;
use crate::generated::{atomic_cases, heap_cases, ours};

#[test]
fn every_tier_agrees_while_each_allocation_collects() {
    let (collections, catches): (Vec<_>, Vec<_>) =
        heap_cases(16).chain(atomic_cases(8)).map(|case| tiers_agree_under_collection(&case)).unzip();
    let activity = [collections, catches].map(|counts| counts.iter().sum::<i128>());
    assert!(activity.iter().all(|&count| count > 0) || std::env::var_os("STOKER_SEEDS").is_some(), "{activity:?}");
}

#[test]
fn profiles_and_fuel_are_exact() {
    for case in heap_cases(12).chain(atomic_cases(6)) {
        let Some(oracle) = Oracle::on_stoker(&case) else { continue };
        profile_and_fuel_are_exact(&case, &oracle);
    }
}

/// Prints what `run` gives for each argument.
const SCRIPT: &str = r#"const compiled = new WebAssembly.Module(require("fs").readFileSync(0));
    const rotate = bits => bits << 9n | bits >> 55n;
    const host = { mix: (left, right) => rotate(BigInt.asUintN(64, left)) ^ BigInt(right) };
    for (const { name } of WebAssembly.Module.imports(compiled).filter(it => it.kind == "memory")) {
        const [, address, shared] = name.split(" "), one = address == "i64" ? 1n : 1;
        host[name] = new WebAssembly.Memory({ initial: one, maximum: one, address, shared: shared != "" });
    }
    const { run } = new WebAssembly.Instance(compiled, { host }).exports;
    for (const argument of process.argv.slice(1)) {
        try { console.log(String(run(Number(argument)) >>> 0)); } catch { console.log("fails"); }
    }"#;

/// The first Node that has `try_table` without a flag.
const OLDEST_NODE: u32 = 25;

/// In CI there must be one. Elsewhere the test says that there is none, and passes.
fn has_recent_node() -> bool {
    let version = Command::new("node").arg("--version").output().map(|output| output.stdout).unwrap_or_default();
    let major = str::from_utf8(&version).ok().and_then(|text| text.strip_prefix('v')?.split('.').next()?.parse().ok());
    let is_recent = major >= Some(OLDEST_NODE);
    if !is_recent {
        let message = format!("there is no Node {OLDEST_NODE} or later; .ci/install-consumers installs one");
        assert!(std::env::var_os("CI").is_none(), "{message}");
        // The test harness would hide the output of `eprintln!`.
        _ = writeln!(std::io::stderr(), "skipping results_agree_with_v8: {message}");
    }
    is_recent
}

#[test]
fn results_agree_with_v8() {
    if !has_recent_node() {
        return;
    }
    for case in heap_cases(16).filter(|case| case.seed % 2 == 1).chain(atomic_cases(8)) {
        let mut node = Command::new("node");
        node.args(["--wasm-allow-mixed-eh-for-testing", "-e", SCRIPT])
            .args(case.calls.iter().map(|call| (call.1[0].1 as u32).to_string()));
        let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        node.stdin.take().unwrap().write_all(&case.wasm).unwrap();
        let output = node.wait_with_output().unwrap();
        assert!(output.status.success());
        let calls = ours::run(&case, Config::new().tier(stoker::Tier::Stress), None).outcome.unwrap().calls;
        let line = |call: &Result<Vec<u128>, _>| call.as_ref().map_or("fails\n".into(), |it| format!("{}\n", it[0]));
        assert_eq!(calls.iter().map(line).collect::<String>(), String::from_utf8(output.stdout).unwrap());
    }
}

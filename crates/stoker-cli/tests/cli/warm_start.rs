//! A warm start compiles nothing, and cached code that does not suit a run is replaced.

use std::fs;

use serde_json::Value;

use crate::cache::MAIN;
use crate::support::{Folder, TRAPPED};

/// How many functions `main` always calls. Their code fills several batches.
const CALLED: u64 = 61;

/// `main` first sleeps for 100 ms, so that a spare core has time. With an argument it calls `last` too.
fn program(addend: u32, last: &str) -> String {
    let function = |addend| {
        format!("(func (result i32) (i32.const 1) {})", format!("(i32.add (i32.const {addend}))").repeat(1000))
    };
    let calls: String = (1..CALLED).map(|index| format!("(i32.add (call {index}))")).collect();
    format!(
        r#"(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
        (memory (export "memory") 1) (data (i32.const 16) "\01\00\00\00\00\00\00\00\00\e1\f5\05") {} {}
        (func $last {last})
        (func $main (export "main") (param i32) (result i32)
            (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))
            (i32.const 0) {calls} (if (local.get 0) (then (call $last))))"#,
        function(addend),
        function(1).repeat(CALLED as usize - 2)
    )
}

fn answer(addend: u32) -> String {
    format!("{}\n", 1001 * (CALLED - 2) + 1 + 1000 * u64::from(addend))
}

/// Runs the program, and gives how many functions were compiled, loaded, and loaded by a spare core.
fn counted(folder: &Folder, flags: &str, argument: u32, addend: u32) -> [u64; 3] {
    let line = format!("run --counters compile/*,cache/* --counters-out c.json {flags} {MAIN} {argument}");
    folder.stoker(&line).status(0).prints(&answer(addend));
    let counters: Value = serde_json::from_slice(&folder.read("c.json")).unwrap();
    ["compile", "cache/baseline", "cache/ahead"].map(|name| counters["dynamic"][name].as_u64().unwrap_or(0))
}

fn cache_size(folder: &Folder) -> u64 {
    fs::read_dir(folder.path(".cache")).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn a_later_run_compiles_only_what_no_earlier_one_called() {
    let folder = Folder::with_app(program(1, "nop"));
    assert_eq!(counted(&folder, "", 0, 1), [CALLED, 0, 0]);
    let size = cache_size(&folder);
    let [compiled, loaded, ahead] = counted(&folder, "", 0, 1);
    assert_eq!((compiled, loaded, cache_size(&folder)), (0, CALLED, size));
    assert_eq!(ahead > 0, std::thread::available_parallelism().unwrap().get() > 1);
    assert_eq!(counted(&folder, "--jit no-ahead", 1, 1), [1, CALLED, 0]);
    assert_eq!(counted(&folder, "--jit threads=0", 1, 1), [0, CALLED + 1, 0]);
    for off in ["--no-cache", "--jit no-cached", "--jit code-limit=9M", "--tier baseline"] {
        assert_eq!(counted(&folder, off, 0, 1), [CALLED, 0, 0], "{off}");
    }
}

#[test]
fn a_spare_core_faults_in_pages_for_baseline_code() {
    let sleep = "(drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))";
    let folder = Folder::with_app(program(1, sleep));
    let has_helped = |flags: &str| {
        let line = format!("run --no-cache --counters pages/* --counters-out c.json {flags} {MAIN} 1");
        folder.stoker(&line).status(0).prints(&answer(1));
        let counters: Value = serde_json::from_slice(&folder.read("c.json")).unwrap();
        counters["dynamic"]["pages/ahead"].as_u64().is_some_and(|times| times > 0)
    };
    assert_eq!(has_helped(""), std::thread::available_parallelism().unwrap().get() > 1);
    assert!(!has_helped("--jit no-ahead"));
}

#[test]
fn with_nobody_watching_the_code_is_installed_before_it_is_called() {
    let folder = Folder::with_app(program(1, "unreachable"));
    let run = |argument| folder.stoker(&format!("run --verbose code --jit no-ahead {MAIN} {argument}"));
    let cold = run(1).status(TRAPPED);
    run(0).status(0);
    let size = cache_size(&folder);
    let warm = run(0).status(0).prints(&answer(1)).says(&["function=last"]);
    assert_eq!((warm.logged("installed tier=baseline"), cache_size(&folder)), (CALLED as u32 + 1, size));
    let backtrace = |stderr: &str| stderr.split_once("error").unwrap().1.to_owned();
    assert_eq!(backtrace(&run(1).status(TRAPPED).stderr), backtrace(&cold.stderr));
}

#[test]
fn a_changed_function_meets_no_stale_code_and_an_invalid_one_matters_only_if_called() {
    let folder = Folder::with_app(program(1, "nop"));
    counted(&folder, "", 1, 1);
    for (addend, last) in [(2, "nop"), (2, "i32.add")] {
        folder.write("app.wat", program(addend, last));
        let [compiled, loaded, _] = counted(&folder, "", 0, addend);
        assert!(loaded > 0 && compiled + loaded == CALLED, "{compiled} {loaded}");
        assert_eq!(counted(&folder, "", 0, addend)[0], 0);
        for _ in 0..2 {
            folder.stoker(&format!("run {MAIN} 0")).status(0).prints(&answer(addend));
        }
    }
    folder.stoker(&format!("run {MAIN} 1")).status(1).says(&["type mismatch"]);
}

#[test]
fn damaged_batches_are_compiled_again_and_replaced() {
    let folder = Folder::with_app(program(1, "nop"));
    counted(&folder, "", 0, 1);
    let files = || fs::read_dir(folder.path(".cache")).unwrap().map(|file| file.unwrap().path());
    let damages: [fn(&mut Vec<u8>); 3] = [|bytes| bytes[1000] ^= 1, |bytes| bytes.truncate(1000), Vec::clear];
    for damage in damages {
        let data = files().find(|file| file.extension().unwrap() == "data").unwrap();
        let mut bytes = fs::read(&data).unwrap();
        damage(&mut bytes);
        fs::write(data, bytes).unwrap();
        assert!(counted(&folder, "", 0, 1)[0] > 0);
        assert_eq!(counted(&folder, "", 0, 1)[..2], [0, CALLED]);
    }
}

#[test]
fn a_profile_is_the_same_cold_and_warm() {
    let folder = Folder::with_app(program(1, "nop"));
    let profile = |flags: &str, argument: u32| {
        folder.stoker(&format!("profile --deterministic {flags} {MAIN} {argument}")).status(0);
        folder.stoker("report --format json").status(0).stdout
    };
    let cold = profile("--no-cache", 0);
    profile("", 1);
    let size = cache_size(&folder);
    assert_eq!((&profile("", 0), cache_size(&folder)), (&cold, size));
    assert_eq!((&profile("--jit no-ahead", 0), cache_size(&folder)), (&cold, size));
    // A part has other probes for the same plans.
    assert_eq!(profile("--only last", 1), profile("--only last --no-cache", 1));
    assert_eq!(profile("", 0), cold);
}

#[test]
fn a_cached_function_that_stops_before_any_probe_is_in_the_profile() {
    let folder = Folder::with_app(program(1, "(drop (i32.div_u (i32.const 1) (i32.const 0)))"));
    let profile = || {
        folder.stoker(&format!("profile --deterministic --jit no-ahead {MAIN} 1")).status(TRAPPED);
        folder.profile()
    };
    let cold = profile();
    assert!(cold["functions"].as_array().unwrap().iter().any(|it| it["name"] == "last" && it["instructions"] == 3));
    assert_eq!(profile(), cold);
}

#[test]
fn a_function_that_has_only_moved_meets_no_stale_positions() {
    let folder = Folder::with_app(program(1, &"nop ".repeat(1001)));
    counted(&folder, "", 0, 1);
    // The first function grows by as much as a later one shrinks, so the module's sections stay the same.
    folder.write("app.wat", program(64, "nop"));
    assert_eq!(counted(&folder, "", 0, 64), [CALLED, 0, 0]);
}

/// `work` makes other calls in each of three modes, directly and through the table.
const MODES: &str = r#"
    (type $step (func (param i32) (result i32))) (table funcref (elem $a $b $c))
    (func $a (type $step) (i32.add (i32.mul (local.get 0) (i32.const 3)) (i32.const 1)))
    (func $b (type $step) (i32.xor (local.get 0) (i32.shr_u (local.get 0) (i32.const 3))))
    (func $c (type $step) (i32.add (local.get 0) (i32.const 77)))
    (func $work (param $mode i32) (param $x i32) (result i32) (local $i i32)
        (loop
            (local.set $x (if (result i32) (local.get $mode) (then (call $b (local.get $x))) (else (call $a (local.get $x)))))
            (local.set $x (call_indirect (type $step) (local.get $x) (local.get $mode)))
            (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1000))))
        (local.get $x))
    (func $main (export "main") (param $mode i32) (param $rounds i32) (result i32) (local $x i32)
        (loop
            (local.set $x (call $work (local.get $mode) (local.get $x)))
            (br_if 0 (local.tee $rounds (i32.sub (local.get $rounds) (i32.const 1)))))
        (local.get $x))"#;

#[test]
fn cached_code_that_was_made_for_other_input_or_for_none_is_replaced() {
    for flags in ["threads=0", "threads=0,no-tighten"] {
        is_replaced(&format!("--jit {flags}"));
    }
}

fn is_replaced(jit: &str) {
    let flags = format!("{jit} --verbose compile,inline,cache");
    for seed in [
        format!("run {flags} {MAIN} 0 20000"),
        format!("compile {jit} app.wat"),
        format!("run --tier opt {jit} {MAIN} 2 1"),
    ] {
        let folder = Folder::with_app(MODES);
        let expected = folder.stoker(&format!("run --tier baseline {MAIN} 2 50000")).status(0).stdout;
        folder.stoker(&seed).status(0);
        let run = || folder.stoker(&format!("run {flags} {MAIN} 2 50000")).status(0).prints(&expected);
        run().says(&["cache hit function=work", "guards keep missing function=work", "inlined b at", "inlined c at"]);
        let settled = run().says(&["cache hit function=work"]);
        assert_eq!(settled.logged("guards keep missing"), 0, "{seed}: {settled:#?}");
    }
}

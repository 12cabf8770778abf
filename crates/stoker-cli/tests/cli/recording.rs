//! `stoker profile --time` and `--allocations`, on whole programs.

use serde_json::Value;

use crate::consumers::installed;
use crate::support::{Folder, TRAPPED, WASI, in_every_tier};

/// Bytes and blocks: in all, at the peak and live.
fn tally(folder: &Folder) -> Vec<u64> {
    let allocations = &folder.profile()["allocations"];
    let numbers = |key| ["bytes", "blocks"].map(|unit| allocations[key][unit].as_u64().unwrap());
    ["allocated", "peak", "live"].into_iter().flat_map(numbers).collect()
}

/// The nanoseconds of the stacks that have these frames, in a row.
fn time_in(folder: &Folder, frames: &str) -> u64 {
    let folded = folder.stoker("report --format folded").status(0).stdout;
    let stacks = folded.lines().filter_map(|line| line.rsplit_once(' '));
    stacks.filter(|(stack, _)| stack.contains(frames)).map(|(_, time)| time.parse::<u64>().unwrap()).sum()
}

#[test]
fn allocations_in_c_and_cpp_are_what_the_program_counts() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::new();
    folder.write("app.cpp", include_str!("../programs/tally.cpp"));
    for level in ["-O0", "-O2"] {
        let build = format!("clang++ --target=wasm32-wasi -std=c++17 -fno-exceptions {level} app.cpp -o app.wasm");
        folder.tool(&build).status(0);
        in_every_tier(|tier| {
            let printed = folder.stoker(&format!("profile --allocations --tier {tier} app.wasm")).status(0).stdout;
            let own: Vec<u64> = printed.split_whitespace().map(|number| number.parse().unwrap()).collect();
            assert_eq!(tally(&folder), own);
        });
    }
}

#[test]
fn allocations_in_rust_are_what_the_program_counts() {
    if !installed(&["rustc-wasm"]) {
        return;
    }
    let folder = Folder::new();
    folder.write("app.rs", include_str!("../programs/tally.rs"));
    for level in ["-Copt-level=0", "-Copt-level=3", "-Copt-level=3 -Clto"] {
        folder.tool(&format!("rustc-wasm --crate-type cdylib --edition 2024 {level} app.rs -o app.wasm")).status(0);
        let own = |which| folder.stoker(&format!("run --invoke run app.wasm {which}")).stdout.trim().parse().unwrap();
        let own: Vec<u64> = (0..6).map(own).collect();
        in_every_tier(|tier| {
            folder.stoker(&format!("profile --allocations --tier {tier} --invoke run app.wasm 0")).status(0);
            assert_eq!(tally(&folder), own);
        });
    }
}

const POOL: &str = r#"
    (func $take (param i32 i32) (result i32) (i32.add (local.get 1) (i32.const 8)))
    (func $give (param i32))
    (func (export "_start")
        (call $give (call $take (i32.const 0) (i32.const 100)))
        (drop (call $take (i32.const 0) (i32.const 7)))
        unreachable)"#;

#[test]
fn an_unknown_allocator_has_to_be_named() {
    let folder = Folder::with_app(POOL);
    folder.stoker("profile --allocations app.wat").refuses(&["found no allocator", "--allocator"]);
    folder.stoker("profile --allocator give app.wat").refuses(&["no function fits `give(size)`"]);
    folder.stoker("profile --allocator take(bytes) app.wat").status(2).says(&["\"bytes\" is none of size"]);
    assert!(!folder.path("stoker.profile").exists());

    folder.stoker("profile --allocator take(_,size) --allocator give(free) app.wat").status(TRAPPED);
    assert_eq!(tally(&folder), [107, 2, 100, 1, 7, 1]);
    assert_eq!(folder.profile()["instructions"], Value::Null);
    folder.stoker("profile --stacks --allocator take(_,size) app.wat").status(TRAPPED);
    assert_eq!((&folder.profile()["instructions"], tally(&folder)[4]), (&15.into(), 107));
}

#[test]
fn time_goes_with_no_probes() {
    let folder = Folder::with_app(POOL);
    for flag in ["--stacks", "--only take", "--allocations"] {
        folder.stoker(&format!("profile --time {flag} app.wat")).status(2).says(&["cannot be used with"]);
    }
    folder.stoker("profile --rate 100 app.wat").status(2).says(&["--time"]);
    folder.stoker("profile --time --rate 0 app.wat").status(2);
}

#[test]
fn a_sleep_is_whole_and_is_only_wall_time() {
    let folder = Folder::with_app(format!(
        r#"{WASI}
        (func $nap (result i32)
            (i32.store (i32.const 80) (i32.const 1))
            (i64.store (i32.const 88) (i64.const 300000000))
            (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 192)))
        (func $main (export "_start") (call $exit (call $nap)))"#
    ));
    let sleep = "main;nap;wasi_snapshot_preview1.poll_oneoff";
    folder.stoker("profile --time=wall --rate 10000 app.wat").status(0).says(&["wall time"]);
    assert!(time_in(&folder, sleep) > 250_000_000);
    folder.stoker("profile --time --rate 10000 app.wat").status(0).says(&["processor time"]);
    assert!(time_in(&folder, sleep) < 50_000_000);
}

#[test]
fn bursts_between_sleeps_get_their_own_time_on_one_core() {
    // It prints how long it has spun, by its own clock.
    let folder = Folder::with_app(format!(
        r#"{WASI}
        (func $now (result i64)
            (drop (call $clock_time_get (i32.const 1) (i64.const 0) (i32.const 32)))
            (i64.load (i32.const 32)))
        (func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func $main (export "main") (result i64) (local $turn i32) (local $spun i64)
            (i32.store (i32.const 80) (i32.const 1))
            (i64.store (i32.const 88) (i64.const 300000))
            (loop
                (local.set $spun (i64.sub (local.get $spun) (call $now)))
                (call $spin (i32.const 500000))
                (local.set $spun (i64.add (local.get $spun) (call $now)))
                (drop (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 192)))
                (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 1500))))
            (local.get $spun))"#
    ));
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cores = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let core = cores.trim().split(['-', ',']).next().unwrap();
    let profile = |clock| {
        let command = format!("taskset -c {core} {} profile --no-cache {clock}", env!("CARGO_BIN_EXE_stoker"));
        let ran = folder.tool(&format!("{command} --invoke main app.wat")).status(0);
        (ran.stdout.trim().parse::<u64>().unwrap(), time_in(&folder, "main;spin"), time_in(&folder, "poll_oneoff"))
    };
    let (own, sampled, _) = profile("--time=wall");
    assert!(sampled > own / 2 && sampled < 2 * own, "{sampled} of {own}");
    let (_, spinning, sleeping) = profile("--time");
    assert!(spinning > 2 * sleeping, "{spinning} and {sleeping}");
}

#[test]
fn each_thread_is_sampled_until_a_timeout_stops_them_all() {
    let folder = Folder::with_app(
        r#"(import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
        (import "env" "memory" (memory 1 1 shared))
        (export "memory" (memory 0))
        (func $ours (loop (br 0)))
        (func $theirs (loop (br 0)))
        (func $wasi_thread_start (export "wasi_thread_start") (param i32 i32) (call $theirs))
        (func $main (export "_start") (drop (call $spawn (i32.const 0))) (call $ours))"#,
    );
    folder.stoker("profile --time=wall --timeout 1s app.wat").status(TRAPPED);
    assert!(time_in(&folder, "main;ours") > 100_000_000 && time_in(&folder, "wasi_thread_start;theirs") > 100_000_000);
}

#[test]
fn cached_code_still_places_its_samples() {
    let folder = Folder::with_app(
        r#"(func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func $main (export "_start") (call $spin (i32.const 300000000)))"#,
    );
    folder.stoker("run --tier opt --timeout 100s app.wat").status(0);
    for hits in [false, true] {
        folder.stoker("profile --time=wall --tier opt --counters cache/* --counters-out counters app.wat").status(0);
        assert_eq!(String::from_utf8(folder.read("counters")).unwrap().contains("cache/hit"), hits);
        assert!(time_in(&folder, "main;spin") > 0);
    }
}

//! Programs that start threads.

use serde_json::Value;

use crate::hosts::shell;
use crate::stopping::{Running, wait_until};
use crate::support::{Folder, TRAPPED, WASI, in_every_tier};

const MEMORY: &str = r#"(import "env" "memory" (memory 2 100 shared)) (export "memory" (memory 0))"#;
const WORKERS: &str = r#"
    (data (i32.const 16) "!")
    (func $hot (param i32) (result i32) (i32.add (local.get 0) (i32.const 1)))
    (func $work (local i32) (loop (br_if 0 (i32.lt_u (local.tee 0 (call $hot (local.get 0))) (i32.const 200_000)))))
    (func $arrive (param i32) (drop (i32.atomic.rmw.add (i32.const 200) (local.get 0)))
        (drop (memory.atomic.notify (i32.const 200) (i32.const 1))))
    (func $await (param $sum i32) (local i32)
        (loop (if (i32.lt_u (local.tee 1 (i32.atomic.load (i32.const 200))) (local.get $sum))
            (then (drop (memory.atomic.wait32 (i32.const 200) (local.get 1) (i64.const -1))) (br 1)))))
    (func $spin (loop nop nop (br 0)))
    (func $wait (drop (memory.atomic.wait32 (i32.const 204) (i32.const 0) (i64.const -1))) unreachable)
    (func $read (i32.store (i32.const 32) (i32.const 48)) (i32.store (i32.const 36) (i32.const 1))
        (drop (call $fd_read (i32.const 0) (i32.const 32) (i32.const 1) (i32.const 40))) unreachable)
    (func $leave (call $exit (i32.const 7)))
    (func $fail unreachable)
    (table funcref (elem $spin $wait $read $leave $fail $work))
    (func $thread (export "wasi_thread_start") (param i32) (param $task i32)
        (if (i32.eq (local.get $task) (i32.const 5)) (then (call $work) (call $arrive (i32.const 1)) return))
        (call $arrive (i32.const 1)) (call_indirect (local.get $task)))

    ;; Three threads and the main one do the same work.
    (func $count (export "count") (result i32)
        (drop (call $spawn (i32.const 5))) (drop (call $spawn (i32.const 5))) (drop (call $spawn (i32.const 5)))
        (call $work) (call $await (i32.const 3)) (i32.atomic.load (i32.const 200)))
    ;; Leaves a thread in a loop, one in a wait and one in a read.
    (func $crowd (export "crowd")
        (drop (call $spawn (i32.const 0))) (drop (call $spawn (i32.const 1))) (drop (call $spawn (i32.const 2)))
        (call $await (i32.const 3)) (call $print (i32.const 16) (i32.const 1)))
    (func (export "then") (param $task i32) (call $crowd) (drop (call $spawn (local.get $task))) (call $wait))
    ;; Gives how many of ten waiting threads could be started.
    (func (export "fill") (result i32) (local i32 i32)
        (loop (local.set 1 (i32.add (local.get 1) (i32.gt_s (call $spawn (i32.const 1)) (i32.const 0))))
            (br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 10))))
        (local.get 1))
    (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"#;
const SPAWN: &str = r#"(import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))"#;

fn program() -> Folder {
    Folder::with_app(format!("{SPAWN} {} {WORKERS}", WASI.replace(r#"(memory (export "memory") 2)"#, MEMORY)))
}

fn function<'a>(profile: &'a Value, name: &str) -> &'a Value {
    profile["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).unwrap()
}

#[test]
fn a_profile_and_the_counters_sum_every_thread() {
    let folder = program();
    in_every_tier(|tier| {
        folder.stoker(&format!("run --tier {tier} --invoke count app.wat")).status(0).prints("3\n");
        let flags = "--stacks --counters entry/*,opcode/* --counters-out counters.json";
        folder.stoker(&format!("profile --tier {tier} {flags} --invoke count app.wat")).status(0).prints("3\n");
        let (profile, counters) =
            (folder.profile(), serde_json::from_slice::<Value>(&folder.read("counters.json")).unwrap());
        assert_eq!(function(&profile, "hot")["calls"], 800_000);
        assert_eq!(function(&profile, "hot")["instructions"], 2_400_000);
        assert_eq!(counters["dynamic"]["entry/(hot)"], 800_000);
        assert_eq!(counters["dynamic"]["opcode"], profile["instructions"]);
        let folded = folder.text("report --format folded");
        for stack in ["count;work;hot 600000", "thread;work;hot 1800000"] {
            assert!(folded.lines().any(|line| line == stack), "{folded}");
        }
    });
}

#[test]
fn a_part_is_counted_only_on_the_threads_that_are_in_it() {
    let folder = program();
    in_every_tier(|tier| {
        for (only, calls) in [("count", 200_000), ("*thread*", 600_000), ("work", 800_000)] {
            folder.stoker(&format!("profile --tier {tier} --only {only} --invoke count app.wat")).status(0);
            assert_eq!(function(&folder.profile(), "hot")["calls"], calls);
        }
    });
}

#[test]
fn any_ending_stops_every_thread_and_saves_an_exact_profile() {
    let folder = program();
    let cases = [
        ("--invoke crowd app.wat", None, 0, "returned", ""),
        ("--invoke then app.wat 3", None, 7, "exited", ""),
        ("--invoke then app.wat 4", None, TRAPPED, "trapped", "fail"),
        ("--timeout 500ms --invoke then app.wat 0", None, TRAPPED, "timed_out", "timed out"),
        ("--fuel 1000000 --invoke then app.wat 0", None, TRAPPED, "out_of_fuel", "all fuel consumed"),
        ("--invoke then app.wat 0", Some("INT"), 130, "interrupted", "interrupted by signal"),
    ];
    in_every_tier(|tier| {
        for (rest, signal, status, ending, message) in cases {
            let mut running = Running::start(&folder, &format!("profile --tier {tier} {rest}"));
            if let Some(signal) = signal {
                running = running.announced();
                running.signal(signal);
            }
            running.finish().status(status).says(&[message]);
            let profile = folder.profile();
            assert_eq!(profile["run"]["ending"], ending);
            let spun = profile["functions"].as_array().unwrap().iter().filter(|function| function["name"] == "spin");
            assert_eq!(spun.map(|spin| spin["instructions"].as_u64().unwrap()).sum::<u64>() % 3, 0);
            if signal.is_none() {
                Running::start(&folder, &format!("run --tier {tier} {rest}")).finish().status(status).says(&[message]);
            }
        }
    });
}

#[test]
fn fuel_is_one_budget_for_all_threads() {
    // Each of the four needs 1,800,000 for its work.
    let folder = program();
    in_every_tier(|tier| {
        let run = |fuel| folder.stoker(&format!("run --tier {tier} --fuel {fuel} --invoke count app.wat"));
        run(7_000_000).status(TRAPPED).says(&["all fuel consumed"]);
        run(7_500_000).status(0).prints("3\n");
    });
}

#[test]
fn threads_that_are_blocked_keep_no_fuel_from_the_others() {
    let folder = Folder::with_app(format!(
        r#"{SPAWN} {MEMORY} (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
        (func (export "wasi_thread_start") (param i32 i32) (drop (i32.atomic.rmw.add (i32.const 200) (i32.const 1)))
            (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))))
        (func (export "_start") (local $i i32) (i64.store (i32.const 24) (i64.const -1))
            (loop (drop (call $spawn (i32.const 0)))
                (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100))))
            (loop (drop (memory.atomic.wait32 (i32.const 204) (i32.const 0) (i64.const 20_000_000)))
                (br_if 0 (i32.lt_u (i32.atomic.load (i32.const 200)) (i32.const 100))))
            (loop (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 100_000)))))"#
    ));
    // The last loop takes 699,300, and all the rest a few thousand.
    folder.stoker("run --fuel 720000 app.wat").status(0);
    folder.stoker("run --fuel 699300 app.wat").status(TRAPPED).says(&["all fuel consumed"]);
}

#[test]
fn an_ending_stops_a_thread_that_loops_in_a_preloaded_module() {
    let folder = Folder::with_app(format!(
        r#"{SPAWN} {MEMORY} (import "library" "spin" (func $spin))
        (func (export "wasi_thread_start") (param i32) (param $fails i32)
            (if (local.get $fails) (then (call $pause) unreachable)) (call $spin))
        (func $pause (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const 100_000_000))))
        (func (export "leave") (drop (call $spawn (i32.const 0))) (call $pause))
        (func (export "stay") (drop (call $spawn (i32.const 1))) (call $spin))"#
    ));
    folder.write("library.wat", r#"(func (export "spin") (loop (br 0)))"#);
    in_every_tier(|tier| {
        let run =
            |name| folder.stoker(&format!("run --tier {tier} --preload library=library.wat --invoke {name} app.wat"));
        run("leave").status(0);
        run("stay").status(TRAPPED).says(&["unreachable"]);
    });
}

#[test]
fn a_spawn_fails_if_there_is_no_room_for_a_stack() {
    // The module, the memory and the main thread's stack take 16 GiB of these 30, and each further stack 4.
    shell(&program(), "ulimit -v 31457280; $0 run --no-cache --invoke fill app.wat").status(0).prints("3\n");
}

#[test]
fn a_spin_loop_gives_way_and_is_counted_exactly() {
    let folder = Folder::with_app(format!(
        r#"{SPAWN} {MEMORY}
        (func (export "wasi_thread_start") (param i32 i32)
            (drop (memory.atomic.wait32 (i32.const 4) (i32.const 0) (i64.const 50_000_000)))
            (i32.atomic.store (i32.const 0) (i32.const 1)))
        (func $join (loop (br_if 0 (i32.eqz (i32.atomic.load (i32.const 0))))))
        (func (export "_start") (drop (call $spawn (i32.const 0))) (call $join))"#
    ));
    in_every_tier(|tier| {
        let flags = "--stacks --counters yieldpoint/backedge/* --counters-out counters.json --jit print-code";
        folder.stoker(&format!("profile --tier {tier} {flags} app.wat")).status(0).says(&["runtime Spin"]);
        let counters = serde_json::from_slice::<Value>(&folder.read("counters.json")).unwrap();
        let turns = counters["dynamic"]["yieldpoint/backedge/(join)"].as_u64().unwrap_or(0) + 1;
        assert_eq!(function(&folder.profile(), "join")["instructions"], 4 * turns);
    });
}

#[test]
fn counters_that_are_read_during_the_run_cover_every_thread() {
    let folder = program();
    let running =
        Running::start(&folder, "run --counters opcode/* --counters-out now --invoke then app.wat 1").announced();
    // Only another thread runs a `nop`, and it never ends.
    wait_until(|| {
        running.signal("USR1");
        std::fs::read_to_string(folder.path("now")).is_ok_and(|counters| counters.contains("nop"))
    });
}

#[test]
fn a_deterministic_run_starts_no_thread_and_says_why() {
    let folder = program();
    folder.stoker("run --deterministic --invoke count app.wat").status(TRAPPED).says(&["deterministic", "interleave"]);
    folder.stoker("run --deterministic --invoke grow app.wat 1").status(0).prints("2\n");
}

#[test]
fn threads_and_their_memory_are_held_to_the_limits() {
    let folder = program();
    for (flags, started) in
        [("", 10), ("--max-threads 4", 4), ("--max-threads 0", 0), ("-W max-instances=3", 2), ("-W max-tables=6", 5)]
    {
        folder.stoker(&format!("run {flags} --invoke fill app.wat")).status(0).prints(&format!("{started}\n"));
    }
    for limit in ["--max-memory 1", "-W max-memory-size=0x100000"] {
        folder.stoker(&format!("run {limit} --invoke count app.wat")).status(0).prints("3\n");
        folder.stoker(&format!("run {limit} --invoke grow app.wat 14")).status(0).prints("2\n");
        folder.stoker(&format!("run {limit} --invoke grow app.wat 15")).status(0).prints("-1\n");
    }
    folder.stoker("run --max-memory 0 --invoke count app.wat").refuses(&["app.wat: ", "limit"]);
    folder.stoker("run -S threads=n --invoke count app.wat").refuses(&["-S threads=n"]);
}

#[test]
fn each_thread_gets_the_preloads_and_the_unknown_imports() {
    let folder = Folder::with_app(format!(
        r#"{SPAWN} {MEMORY} (import "own" "get" (func $get (result i32))) (import "common" "add" (func $add (param i32)))
        (import "env" "absent" (global $zero i32))
        (func (export "wasi_thread_start") (param i32 i32) (call $add (i32.add (call $get) (global.get $zero))))
        (func (export "main") (result i32) (drop (call $spawn (i32.const 0)))
            (loop (br_if 0 (i32.eqz (i32.atomic.load (i32.const 0))))) (i32.add (i32.load (i32.const 0)) (i32.load (i32.const 4))))"#
    ));
    let own = r#"(global (mut i32) (i32.const 1)) (func (export "_initialize") (global.set 0 (i32.const 20)))
        (func $get (export "get") (result i32) global.get 0)"#;
    folder.write("own.wat", own);
    folder.write(
        "common.wat",
        format!(
            r#"{MEMORY} (func (export "_initialize") (drop (i32.atomic.rmw.add (i32.const 4) (i32.const 300))))
            (func (export "add") (param i32) (drop (i32.atomic.rmw.add (i32.const 0) (local.get 0))))"#
        ),
    );
    let rest = "--preload own=own.wat --preload common=common.wat --unknown-imports default --invoke main app.wat";
    in_every_tier(|tier| {
        folder
            .stoker(&format!("profile --tier {tier} {rest}"))
            .status(0)
            .prints("320\n")
            .says(&["2  _initialize [own]"]);
        assert_eq!(folder.profile()["modules"].as_array().unwrap().len(), 3);
    });
    folder.write("own.wat", format!("(memory 1 1 shared) {own}"));
    folder.stoker(&format!("run {rest}")).status(TRAPPED).says(&["own.wat defines a shared memory"]);
}

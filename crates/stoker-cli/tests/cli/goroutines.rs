//! Calls and stacks of Go programs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde_json::Value;

use crate::consumers::installed;
use crate::support::{Folder, TRAPPED, in_every_tier};

const EXITED: i32 = 3;

/// How often the program calls each function, by its source.
const CALLS: [(&str, u64); 13] = [
    ("main.main", 1),
    ("main.block", 1),
    ("main.receive", 1),
    ("main.descend", 301),
    ("main.large", 3),
    ("main.fail", 7),
    ("main.quit", 4),
    ("main.worker", 200),
    ("main.collect", 1),
    ("main.(*machine).run", 1),
    ("main.(*engine).run", 1),
    ("main.count", 1),
    ("main.spin", 1 + 301 + 3 + 3 + 4 + 400 + 1 + 1 + 5),
];

fn build(source: &str, flags: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.write("main.go", source);
    folder.tool(&format!("go-wasm build {flags} -o app.wasm main.go")).status(0);
    folder.read("app.wasm")
}

/// A folder that holds the program as `app.wasm`, if Go is installed.
fn program() -> Option<Folder> {
    static MODULE: LazyLock<Vec<u8>> = LazyLock::new(|| build(include_str!("../programs/goroutines.go"), ""));
    let folder = installed(&["go-wasm"]).then(Folder::new)?;
    folder.write("app.wasm", &*MODULE);
    Some(folder)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn sum_by<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> BTreeMap<K, u64> {
    let mut sums = BTreeMap::new();
    counts.filter(|count| count.1 != 0).for_each(|(key, count)| *sums.entry(key).or_default() += count);
    sums
}

/// One figure of each function, by its index.
fn by_index(records: &Value, key: &str) -> BTreeMap<u64, u64> {
    sum_by(list(records).iter().map(|record| (number(&record["index"]), number(&record[key]))))
}

fn function<'a>(profile: &'a Value, name: &str) -> &'a Value {
    list(&profile["functions"]).iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("{name} did not run"))
}

fn inclusive(profile: &Value, name: &str) -> u64 {
    by_index(&profile["stacks"]["inclusive"], "instructions")[&number(&function(profile, name)["index"])]
}

/// The cost of each stack, by its functions.
fn folded(folder: &Folder, flags: &str) -> Vec<(String, u64)> {
    let text = folder.text(&format!("report --format folded {flags}"));
    let lines = text.lines().map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(stack, cost)| (stack.into(), cost.parse().unwrap())).collect()
}

/// The program's own functions in each stack that ends in `main.spin`. One that calls itself is there once.
fn callers_of_spin(stacks: &[(String, u64)]) -> BTreeSet<String> {
    let own = |stack: &str| {
        let mut names: Vec<_> = stack.split(';').filter_map(|name| name.strip_prefix("main.")).collect();
        names.retain(|name| !name.contains("wrap"));
        names.dedup();
        names.join(" ")
    };
    stacks.iter().filter_map(|(stack, _)| stack.strip_suffix(";main.spin")).map(own).collect()
}

#[track_caller]
fn assert_true_calls(profile: &Value) {
    for (name, calls) in CALLS {
        assert_eq!(function(profile, name)["calls"], calls, "{name}");
    }
    let functions = list(&profile["functions"]);
    let targets = functions.iter().flat_map(|it| list(&it["call_sites"])).flat_map(|site| list(&site["targets"]));
    let mut called = sum_by(targets.map(|target| (number(&target["index"]), number(&target["count"]))));
    called.retain(|&index, _| index >= number(&profile["modules"][0]["imported_functions"]));
    called.insert(number(&function(profile, "_rt0_wasm_wasip1")["index"]), 1);
    assert_eq!(called, by_index(&profile["functions"], "calls"), "the callers disagree with the callees");
}

/// The contexts and the flat counts are measured apart, so each checks the other.
#[track_caller]
fn assert_contexts_add_up(profile: &Value) {
    for key in ["instructions", "calls"] {
        assert_eq!(by_index(&profile["stacks"]["contexts"], key), by_index(&profile["functions"], key), "{key}");
    }
}

#[test]
fn resuming_a_function_is_no_call_of_it() {
    let Some(folder) = program() else { return };
    folder.stoker("profile --deterministic --dir . app.wasm").status(EXITED);
    let expected = folder.profile();
    assert_true_calls(&expected);

    folder.stoker("instrument app.wasm -o counting.wasm").status(0);
    folder.stoker("run --dir . counting.wasm").status(EXITED);
    assert_true_calls(&folder.profile());
}

#[test]
fn a_resumed_frame_keeps_its_callers_in_every_tier() {
    let Some(folder) = program() else { return };
    let mut profiles = Vec::new();
    in_every_tier(|tier| {
        folder.stoker(&format!("profile --stacks --deterministic --tier {tier} app.wasm")).status(EXITED);
        profiles.push(folder.profile());
    });
    let profile = &profiles[0];
    assert!(profiles.iter().all(|other| other == profile), "the tiers differ");
    assert_true_calls(profile);
    assert_contexts_add_up(profile);

    let uncalled = list(&profile["stacks"]["contexts"]).iter().find(|context| context["calls"] == 0);
    assert_eq!(uncalled, None, "a frame was resumed in another context");
    let expected = [
        "large",
        "main (*machine).run (*engine).run",
        "main block receive",
        "main collect",
        "main count main-range1",
        "main fail",
        "main grow descend",
        "quit",
        "worker",
    ];
    assert_eq!(Vec::from_iter(callers_of_spin(&folded(&folder, ""))), expected);
    assert!(inclusive(profile, "main.block") > number(&function(profile, "main.spin")["instructions"]) / 10 * 9);
}

#[test]
fn a_part_goes_on_when_its_root_is_suspended() {
    let Some(folder) = program() else { return };
    folder.stoker("profile --stacks --deterministic app.wasm").status(EXITED);
    let whole = folder.profile();
    for root in ["main.block", "main.descend", "main.fail", "main.worker", "main.quit", "main.leave"] {
        folder.stoker(&format!("profile --deterministic --only {root} app.wasm")).status(EXITED);
        assert_eq!(folder.total(), inclusive(&whole, root));
        folder.stoker(&format!("profile --deterministic --stacks --only {root} app.wasm")).status(EXITED);
        let part = folder.profile();
        assert_eq!([inclusive(&part, root), number(&part["instructions"])], [inclusive(&whole, root); 2]);
        assert_contexts_add_up(&part);
    }
}

#[test]
fn a_run_that_is_stopped_in_a_resumed_frame_is_exact() {
    let Some(folder) = program() else { return };
    for fuel in [5_000_000, 300_000_000] {
        for part in ["", "--only main.main"] {
            let line = format!("profile --stacks --deterministic {part} --fuel {fuel} app.wasm forever");
            folder.stoker(&line).status(TRAPPED);
            assert_contexts_add_up(&folder.profile());
            assert!(folded(&folder, "").iter().all(|(stack, _)| part.is_empty() || stack.starts_with("main.main")));
        }
    }
}

#[test]
fn samples_and_allocations_have_the_callers_of_resumed_frames() {
    let Some(folder) = program() else { return };
    let callers = "wasm_pc_f_loop;runtime.main;main.main;main.block;main.receive;";
    in_every_tier(|tier| {
        folder.stoker(&format!("profile --allocations --tier {tier} app.wasm")).status(EXITED);
        let stacks = folded(&folder, "--metric allocated");
        let in_receive = stacks.iter().filter(|it| it.0.contains("main.receive;runtime.makeslice"));
        assert_eq!(sum_by(in_receive.map(|it| (it.0.contains(callers), it.1))), [(true, 100_000)].into());
    });
    folder.stoker("profile --time=wall --rate 10000 app.wasm").status(EXITED);
    let stacks = folded(&folder, "");
    let in_receive = stacks.iter().filter(|it| it.0.contains("main.receive;"));
    assert_eq!(BTreeSet::from_iter(in_receive.map(|it| it.0.contains(callers))), [true].into());

    // Each caller stands at its call.
    let offsets = |profile: &Value, index: &Value| {
        let traces = list(&profile["time"]["traces"]).iter().filter(|trace| trace["index"] == *index);
        BTreeSet::from_iter(traces.map(|trace| number(&trace["offset"])))
    };
    let sampled = folder.profile();
    folder.stoker("profile app.wasm").status(EXITED);
    let counted = folder.profile();
    let (block, receive) = (function(&counted, "main.block"), function(&counted, "main.receive"));
    let call = list(&block["call_sites"]).iter().find(|site| site["targets"][0]["index"] == receive["index"]);
    assert!(offsets(&sampled, &block["index"]).contains(&number(&call.unwrap()["offset"])));
}

#[test]
fn another_languages_switch_is_not_taken_for_gos_dispatch() {
    let folder = Folder::with_app(
        r#"(table 4097 funcref) (elem (i32.const 4096) $pick) (memory 1) (data (i32.const 0) "x")
        (global i32 (i32.const 0)) (global i64 (i64.const 0)) (global i64 (i64.const 0))
        (func $pick (param i32) (result i32) (block (block (br_table 0 1 (local.get 0)))) (i32.const 0))
        (func (export "_start") (drop (call_indirect (param i32) (result i32) (i32.const 1) (i32.const 4096))))"#,
    );
    folder.stoker("profile --stacks app.wat").status(0);
    assert_eq!(function(&folder.profile(), "pick")["calls"], 1);
}

#[test]
fn a_stack_deeper_than_the_tree_loses_no_instruction() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let source = "package main\n//go:noinline\nfunc down(n int) int { if n == 0 { return 0 }; return down(n-1) + 1 }\n\
                  func main() { println(down(100000)) }";
    let folder = Folder::new();
    folder.write("app.wasm", build(source, "-ldflags=-s"));
    folder.stoker("profile --stacks app.wasm").status(0).says(&["100000\n"]);
    let profile = folder.profile();
    assert_eq!(function(&profile, "main.down")["calls"], 100_001);
    assert_eq!(by_index(&profile["stacks"]["contexts"], "instructions").values().sum::<u64>(), profile["instructions"]);
    assert!(inclusive(&profile, "main.main") > number(&function(&profile, "main.down")["instructions"]));
}

#[test]
fn an_export_that_blocks_stays_the_caller_of_its_frames() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let source = "package main\nimport \"runtime\"\n//go:noinline\nfunc wait() { runtime.Gosched(); runtime.GC() }\n\
                  //go:wasmexport twice\nfunc twice(n int32) int32 { wait(); wait(); return 2 * n }\nfunc main() {}";
    let folder = Folder::new();
    folder.write("app.wasm", build(source, "-buildmode=c-shared"));
    folder.stoker("profile --stacks --invoke twice app.wasm 21").status(0).prints("42\n");
    let profile = folder.profile();
    assert_contexts_add_up(&profile);
    let wait = function(&profile, "main.wait");
    let contexts = list(&profile["stacks"]["contexts"]).iter().filter(|context| context["index"] == wait["index"]);
    assert_eq!(Vec::from_iter(contexts.map(|context| &context["calls"])), [2]);
}

#[test]
fn an_exception_leaves_a_resumed_frame_and_its_callers() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let source = "package main\nimport \"runtime\"\n//go:wasmimport thrower throw\nfunc throw()\n\
                  //go:noinline\nfunc wait() { runtime.Gosched(); throw() }\n\
                  //go:noinline\nfunc outer() { wait() }\n//go:wasmexport run\nfunc run() { outer() }\nfunc main() {}";
    let folder = Folder::with_app(
        r#"(import "go" "run" (func $run)) (func $after nop nop)
        (func $catcher (export "_start") (block (try_table (catch_all 0) (call $run))) (call $after))"#,
    );
    folder.write("go.wasm", build(source, "-buildmode=c-shared"));
    folder.write("thrower.wat", r#"(tag $t) (func (export "throw") (throw $t))"#);
    for (part, expected) in [("", Some(2)), ("--only main.outer", None)] {
        let preloads = "--preload thrower=thrower.wat --preload go=go.wasm";
        folder.stoker(&format!("profile --stacks {part} {preloads} app.wat")).status(0);
        let stacks = BTreeMap::from_iter(folded(&folder, ""));
        assert_eq!(stacks.values().sum::<u64>(), folder.total());
        assert_eq!(stacks.get("catcher;after").copied(), expected);
        assert!(stacks.keys().any(|stack| stack.contains("main.outer [go];main.wait [go];main.throw [go];")));
    }
}

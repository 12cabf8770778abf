//! The flags for debug counters, and `stoker counters`.

use serde_json::{Value, json};

use crate::support::{Folder, TRAPPED, in_every_tier};

const PROGRAM: &str = r#"(import "stoker:counter" "work:#size" (func $size (param i64)))
    (func $work (param i64) (call $size (local.get 0)))
    (func $main (export "_start") (call $work (i64.const 5)) (call $work (i64.const 6)) (call $work (i64.const 100)))
    (func $fail (export "fail") (call $main) unreachable)"#;

fn counters(flags: &str) -> Value {
    let folder = Folder::with_app(PROGRAM);
    assert_eq!(folder.stoker(&format!("run {flags} --counters-out out.json app.wat")).status(0).stderr, "");
    serde_json::from_slice(&folder.read("out.json")).unwrap()
}

#[test]
fn every_family_is_listed_with_its_fidelity() {
    let listing = Folder::new().stoker("counters").status(0).stdout;
    for family in stoker::COUNTER_FAMILIES {
        let line = listing.lines().find(|line| line.split(' ').next() == Some(family.template())).unwrap();
        assert!(line.contains(&family.fidelity().to_string()) && line.ends_with(family.meaning()));
    }
}

#[test]
fn counters_are_printed_at_exit_and_after_a_trap() {
    let folder = Folder::with_app(PROGRAM);
    in_every_tier(|tier| {
        let run =
            |rest| folder.stoker(&format!("{rest} --tier {tier} --counters entry/*,opcode/call app.wat")).prints("");
        run("run").status(0).says(&["Dynamic counters", "75.00%", "entry/(work)", "6", "opcode/call"]);
        run("run --invoke fail").status(TRAPPED).says(&["unreachable", "60.00%", "entry/(work)", "7", "opcode/call"]);
        run("profile").status(0).says(&["entry/(work)", "12 instructions"]);
    });
}

#[test]
fn the_outputs_extension_chooses_its_format() {
    let expected = json!({ "static": {}, "dynamic": { "entry": 4, "entry/(main)": 1, "entry/(work)": 3 } });
    in_every_tier(|tier| assert_eq!(counters(&format!("--tier {tier} --counters entry/*")), expected));
    let folder = Folder::with_app(PROGRAM);
    for (file, piece) in [("out.prom", "name=\"entry/(work)\"} 3\n# EOF\n"), ("out.txt", "Dynamic counters\n")] {
        folder.stoker(&format!("run --counters entry/* --counters-out {file} app.wat")).status(0);
        assert!(String::from_utf8(folder.read(file)).unwrap().contains(piece));
    }
}

#[test]
fn each_flag_reaches_the_counters() {
    let cases = [
        ("--counters guest/* --counter-histograms *#*", "guest/work:#size=96..127", Some(1)),
        ("--counters guest/* --counter-histograms *#* --counter-buckets 1", "guest/work:#size=4..7", Some(2)),
        ("--counters guest/* --counter-histograms *#* --counter-buckets 0", "guest/work:#size=100", Some(1)),
        ("--counters call/direct --counters-by function=call/*", "call/direct:byFunction.(main)", Some(3)),
        ("--counters * --counter-fidelity cheap", "guest/work:#size", Some(111)),
        ("--counters * --counter-fidelity 20", "entry", None),
        ("--counters * --counter-fidelity -10", "entry", Some(4)),
        ("--counters entry/* --counter-limit 1", "entry", Some(1)),
        ("--counters entry/* --uninstrumented main", "entry", Some(3)),
    ];
    for (flags, name, count) in cases {
        assert_eq!(counters(flags)["dynamic"][name].as_u64(), count, "{flags}");
    }
    assert_eq!(counters("--static-counters opcode/*")["static"]["opcode/call"], 4);
}

#[test]
fn a_pattern_that_matched_nothing_gets_a_warning() {
    let folder = Folder::with_app(PROGRAM);
    for pattern in ["entries/*", "opcode/i32.frob"] {
        folder.stoker(&format!("run --counters {pattern} app.wat")).status(0).says(&["warning: ", pattern]);
    }
    // The second run may load its code from the cache.
    for _ in 0..2 {
        let run = |name| {
            folder.stoker(&format!("run --tier opt --counters entry/* --uninstrumented {name} app.wat")).status(0)
        };
        run("mian").says(&["warning: the uninstrumented pattern `mian` matched no function"]);
        assert!(!run("main").stderr.contains("warning"));
    }
}

#[test]
fn a_flag_that_selects_nothing_by_itself_gets_a_warning() {
    let folder = Folder::with_app(PROGRAM);
    for flag in ["--counter-histograms *", "--counters-by function=*", "--counter-limit 1", "--counters-out out"] {
        folder.stoker(&format!("run {flag} app.wat")).status(0).says(&["warning: no counter is on", "--counters"]);
    }
}

#[test]
fn two_outputs_cannot_share_a_file() {
    let folder = Folder::with_app(PROGRAM);
    std::os::unix::fs::symlink("out", folder.path("link")).unwrap();
    for flags in ["-o out --counters-out ./out", "-o out --trace-out link", "--counters-out stoker.profile"] {
        folder.stoker(&format!("profile --counters entry/* {flags} app.wat")).refuses(&["twice"]);
    }
    folder.stoker("profile --counters entry/* -o /dev/null --counters-out /dev/null app.wat").status(0);
}

#[test]
fn a_guests_bad_counter_name_is_one_line() {
    let folder = Folder::with_app(r#"(import "stoker:counter" "a//b" (func (param i64))) (func (export "_start"))"#);
    folder.stoker("run app.wat").refuses(&["app.wat", r#"bad counter name "a//b", at byte 2: "#, "empty part"]);
}

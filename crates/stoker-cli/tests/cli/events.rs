//! `--verbose`, `--trace-out` and `--perf-map`, and the threads that a run starts.

use std::fs::{self, File};
use std::io::Read;
use std::process::Stdio;

use serde_json::Value;
use stoker::policy::Topic;

use crate::cache::{MAIN, answer, program, run};
use crate::hosts::shell;
use crate::support::{Folder, WASI};

/// A hot function whose name would break a line, a terminal or JSON.
const ODD_NAME: &str =
    r#"(func $odd (@name "a\0a\1b[31m\"b") (loop)) (func (export "main") (call $odd) (call $odd) (call $odd))"#;

#[test]
fn each_topic_logs_its_own_events() {
    let folder = Folder::with_app(program(1));
    let topics = [
        ("hooks", "module loaded module=0 file=app.wat", "installed"),
        ("hook-details", "installed tier=opt", "cache stored"),
        ("counts", "initialised count=2 loop-count=4 rule=base loopy=yes cached-code=no cached-profile=no", "queued"),
        ("compile", "queued level=hot waiting=0 function=", "initialised"),
        ("dlt", "loop transferred loop=", "queued"),
        ("profiler", "profiling bytes=", "queued"),
        ("cache", "cache miss reason=absent function=f0", "queued"),
        ("inline", "inlined f", "queued"),
        ("counters", "counter site ", "queued"),
        ("code", "installed tier=osr address=0x", "queued"),
    ];
    for (topic, present, absent) in topics {
        let flags = format!("--tier stress --cache-dir {topic} --counters entry/* --counters-out counters.txt");
        let ran = run(&folder, &format!("{flags} --verbose {topic}")).says(&[present]);
        assert_eq!((ran.logged(absent), ran.logged(" ms] ")), (0, ran.stderr.lines().count() as u32), "{ran:#?}");
    }
    assert_eq!(run(&folder, "--tier stress").stderr, "");
    let names: Vec<_> = Topic::ALL.iter().map(|topic| topic.1).collect();
    folder.stoker("run --verbose compiel app.wat").status(2).says(&names);
}

#[test]
fn a_log_goes_to_a_file_in_whole_lines() {
    let folder = Folder::with_app(ODD_NAME);
    folder.write("log", "old\n".repeat(9999));
    assert_eq!(folder.stoker(&format!("run --tier stress --verbose-out log {MAIN}")).status(0).stderr, "");
    let log = String::from_utf8(folder.read("log")).unwrap();
    assert!(log.lines().all(|line| line.starts_with('[') && !line.contains('\x1b')), "{log}");
    assert!(log.contains("31m\"b") && log.ends_with("] shutdown\n"), "{log}");

    folder.write("app.wat", program(1));
    let mut command = folder.command(&format!("run --verbose-out /dev/stdout {MAIN}"));
    assert!(command.stdout(File::create(folder.path("both")).unwrap()).status().unwrap().success());
    let both = String::from_utf8(folder.read("both")).unwrap();
    assert!(both.contains("] module loaded") && both.ends_with(&answer(1)), "{both}");
}

#[test]
fn a_trace_has_each_compilation_as_a_span_on_a_named_thread() {
    let folder = Folder::with_app(ODD_NAME);
    folder.stoker(&format!("run --jit threads=0,{{a*}}(count=1) --trace-out trace.json {MAIN}")).status(0);
    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    for event in events {
        assert!(event["name"].is_string() && event["pid"].is_u64() && event["ts"].as_f64().unwrap() >= 0.0, "{event}");
        let thread = events.iter().find(|it| it["name"] == "thread_name" && it["tid"] == event["tid"]).unwrap();
        assert_eq!(thread["args"]["name"], "main");
        match event["ph"].as_str().unwrap() {
            "X" => assert!(event["dur"].as_f64().unwrap() > 0.0),
            "i" => assert_eq!(event["s"], "t"),
            other => assert_eq!(other, "M"),
        }
    }
    let spans: Vec<_> = events.iter().filter(|event| event["ph"] == "X").map(|event| &event["name"]).collect();
    assert_eq!(spans, ["compiled a\n\x1b[31m\"b"]);
}

#[test]
fn a_trace_is_written_after_a_trap() {
    let folder = Folder::with_app(program(1));
    folder.stoker("run --trace-out trace.json --invoke never app.wat").status(crate::support::TRAPPED);
    let trace: Value = serde_json::from_slice(&folder.read("trace.json")).unwrap();
    assert_eq!(trace["traceEvents"].as_array().unwrap().last().unwrap()["name"], "shutdown");
}

#[test]
fn an_output_that_is_an_input_or_cannot_be_written_is_refused_before_the_run() {
    let folder = Folder::with_app(program(1));
    folder.stoker(&format!("profile {MAIN}")).status(0);
    folder.write("lib.wat", "(module)");
    fs::hard_link(folder.path("app.wat"), folder.path("link")).unwrap();
    let before = ["app.wat", "lib.wat", "stoker.profile"].map(|name| folder.read(name));
    for flag in ["--verbose-out", "--trace-out"] {
        for line in [
            format!("run {flag} link {MAIN}"),
            format!("run --preload lib=lib.wat {flag} lib.wat {MAIN}"),
            format!("compile {flag} ./app.wat app.wat"),
            format!("compile --profile stoker.profile {flag} stoker.profile app.wat"),
        ] {
            folder.stoker(&line).refuses(&["one of this command's inputs"]);
        }
        folder.stoker(&format!("run {flag} missing/out {MAIN}")).refuses(&["cannot write missing/out"]);
    }
    assert_eq!(["app.wat", "lib.wat", "stoker.profile"].map(|name| folder.read(name)), before);
    folder.stoker(&format!("run --verbose-out out --trace-out ./out {MAIN}")).refuses(&["out: ", "twice"]);
}

#[test]
fn the_perf_map_names_each_piece_of_code() {
    let folder = Folder::with_app(program(1));
    let mut command = folder.command(&format!("run --tier stress --perf-map --verbose code {MAIN}"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    let log = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    let map = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();

    assert!(map.contains(" main [opt]\n") && map.lines().count() == log.lines().count(), "{map}");
    for (line, logged) in map.lines().zip(log.lines()) {
        let [start, size, name, tier] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (size, tier) = (usize::from_str_radix(size, 16).unwrap(), tier.trim_matches(['[', ']']));
        assert!(logged.ends_with(&format!("tier={tier} address=0x{start} bytes={size} function={name}")), "{line}");
    }
}

#[test]
fn perf_finds_a_hot_function_by_its_name() {
    let folder = Folder::with_app(
        r#"(func $hot (export "_start") (local i32)
            (loop (br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 200_000_000)))))"#,
    );
    let record = "perf record -q -N -o perf.data -e cpu-clock:u";
    if shell(&folder, &format!("{record} true")).code != Some(0) {
        return eprintln!("skipped: perf is missing, or may not sample here");
    }
    let guest = "sh -c 'echo $$ >pid; exec $0 run --no-cache --tier baseline --perf-map app.wat' $0";
    let script = format!("{record} {guest} && perf report -i perf.data --stdio >&2 && rm /tmp/perf-$(cat pid).map");
    shell(&folder, &script).status(0).says(&["hot [baseline]"]);
}

#[test]
fn threads_start_only_once_something_is_hot() {
    let folder = Folder::with_app(format!(
        r#"{WASI} (func (export "_start") (call $print (i32.const 16) (i32.const 1))
            (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))))"#
    ));
    for (flags, threads) in [("", 1), ("--jit sampler,threads=1,count=1", 3)] {
        let mut command = folder.command(&format!("run {flags} app.wat"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert_eq!(fs::read_dir(format!("/proc/{}/task", child.id())).unwrap().count(), threads);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn a_function_s_ir_and_code_can_be_printed() {
    let folder = Folder::with_app(
        r#"(module (func $odd (@name "a\0a\1b") (return_call $quiet)) (func $quiet)
        (func $shown (param i32) (block (block (block (block (block (br_table 0 1 2 3 4 0 1 (local.get 0)))
            (call $odd)) (call $odd)) (call $odd)) (call $odd)))
        (func (export "_start") (call $shown (i32.const 3))))"#,
    );
    let print = |flags: &str| folder.stoker(&format!("run {flags} app.wat")).status(0);
    let (prologue, baseline_table) = match cfg!(target_arch = "aarch64") {
        true => ("stp x29, x30", "br x"),
        false => ("push rbp", "a table of 7 jumps"),
    };
    // The second run has the code in its cache.
    for _ in 0..2 {
        let ran = print("--tier opt --jit {shown}(print-ir,print-code),no-inline");
        let ran = ran.says(&["IR tier=opt function=shown", "br_table", "machine code tier=opt function=shown"]);
        assert!(!ran.says(&[prologue, "a table of 7 jumps", r"; a\n\u{1b} ; at 0x"]).stderr.contains("quiet"));
    }
    print("--tier baseline --jit {shown}(print-code)").says(&["machine code tier=baseline", baseline_table]);
}

//! `stoker run`: its flags and exit statuses.

use crate::support::{Folder, Ran, TRAPPED, WASI, in_every_tier};

const ARITHMETIC: &str = r#"
    (func $divide (export "divide") (param i32 i32) (result i32) (i32.div_s (local.get 0) (local.get 1)))
    (func $half (export "half") (param i32) (result i32) (call $divide (local.get 0) (i32.const 0)))
    (func (export "all") (param i32 i64 f32 f64 v128 externref) (result i32 i64 f32 f64 v128 externref)
        local.get 0 local.get 1 local.get 2 local.get 3 local.get 4 local.get 5)"#;

#[test]
fn the_exit_status_is_the_guests() {
    let folder = Folder::with_app(format!(r#"{WASI} (func (export "_start")) (export "exit" (func $exit))"#));
    in_every_tier(|tier| {
        assert_eq!(folder.stoker(&format!("--tier {tier} app.wat")).status(0).prints("").stderr, "");
        for status in [0, 1, 42, 255] {
            let ran = folder.stoker(&format!("run --tier {tier} --invoke exit app.wat {status}"));
            assert_eq!(ran.status(status).stderr, "");
        }
    });
}

#[test]
fn a_trap_gives_its_cause_and_a_backtrace() {
    let folder = Folder::with_app(ARITHMETIC);
    in_every_tier(|tier| {
        let ran = folder.stoker(&format!("run --tier {tier} --invoke half app.wat 1")).status(TRAPPED).prints("");
        ran.says(&["error: app.wat: wasm trap: integer divide by zero\n", "0: ", "0x", "divide\n", "1: ", "half\n"]);
    });
}

#[test]
fn endless_recursion_is_a_trap_with_a_short_report() {
    let folder = Folder::with_app(r#"(func $down (export "_start") (call $down))"#);
    in_every_tier(|tier| {
        let ran = folder.stoker(&format!("run --tier {tier} app.wat")).status(TRAPPED);
        assert!(ran.says(&["call stack exhausted", "down", "more frames"]).stderr.lines().count() < 10);
    });
}

#[test]
fn wrong_usage_has_status_2_and_names_the_fault() {
    let cases = [
        ("", "Usage"),
        ("run", "<MODULE>"),
        ("validate", "<MODULE>"),
        ("wast", "<FILE>"),
        ("run --frobnicate app.wat", "--frobnicate"),
        ("run --tier fast app.wat", "adaptive, baseline, opt, stress, portable"),
        ("run --fuel lots app.wat", "lots"),
        ("run --timeout 5parsecs app.wat", "parsecs"),
        ("run --timeout=-1 app.wat", "negative"),
        ("run --dir ::a app.wat", "empty"),
        ("run --env =1 app.wat", "empty"),
        ("run --preload library.wat app.wat", "NAME=MODULE"),
        ("run --unknown-imports ignore app.wat", "trap, default"),
        ("run --counters [a app.wat", "["),
        ("run --counter-fidelity dear app.wat", "cheap"),
        ("run --counters-by colour=* app.wat", "function"),
        ("report --format xml", "json"),
    ];
    let folder = Folder::with_app("(module)");
    for (line, fault) in cases {
        folder.stoker(line).status(2).prints("").says(&[fault]);
    }
}

#[test]
fn help_and_the_version_go_to_standard_output() {
    let folder = Folder::new();
    folder.stoker("--version").status(0).prints(concat!("stoker ", env!("CARGO_PKG_VERSION"), "\n"));
    for command in ["", "run", "profile", "report", "counters", "validate", "wast"] {
        assert!(folder.stoker(&format!("{command} --help")).status(0).stdout.contains("Usage: stoker"));
    }
}

#[test]
fn invoke_takes_and_prints_values_of_every_type() {
    let folder = Folder::with_app(ARITHMETIC);
    in_every_tier(|tier| {
        let invoke = |rest| folder.stoker(&format!("run --tier {tier} --no-cache --invoke {rest}")).status(0);
        invoke("divide app.wat -12 4").prints("-3\n");
        invoke("all app.wat 4294967295 -0x10 1.5 -inf 0xff null").prints("-1\n-16\n1.5\n-inf\n255\n<null externref>\n");
    });
}

#[test]
fn invoke_says_what_kind_of_object_a_result_is() {
    let folder = Folder::with_app(
        r#"(type $box (struct)) (type $row (array i8)) (func (export "f") (result i31ref anyref eqref anyref)
            (ref.i31 (i32.const -5)) (struct.new $box) (array.new_fixed $row 0) (ref.null any))"#,
    );
    folder.stoker("run --invoke f app.wat").status(0).prints("<i31 -5>\n<struct>\n<array>\n<null anyref>\n");
}

#[test]
fn invoke_explains_what_it_cannot_call() {
    let folder = Folder::with_app(ARITHMETIC);
    folder.stoker("run --invoke sum app.wat").refuses(&["app.wat", "\"sum\"", "\"divide\""]);
    folder.stoker("run --invoke divide app.wat 1").refuses(&["needs 2 arguments, not 1"]);
    for word in ["1.5", "4294967296", "-2147483649", "0x", "-+1", "0x+1"] {
        folder.stoker(&format!("run --invoke divide app.wat 1 {word}")).refuses(&["argument 2", "i32", word]);
    }
    folder.stoker("run app.wat").status(0).says(&["warning: ", "_start", "--invoke"]);
}

#[test]
fn a_library_is_initialised_once_before_it_is_called() {
    let folder = Folder::with_app(
        r#"(global $n (mut i32) (i32.const 0))
        (func (export "_initialize") (if (global.get $n) (then unreachable)) (global.set $n (i32.const 7)))
        (func (export "get") (result i32) (global.get $n))"#,
    );
    folder.stoker("run --invoke get app.wat").status(0).prints("7\n");
    folder.stoker("run --invoke _initialize app.wat").status(0);
}

#[test]
fn preloaded_modules_serve_those_after_them() {
    let divide = |from| format!(r#"(import "{from}" "divide" (func $d (param i32 i32) (result i32)))"#);
    let folder = Folder::with_app(format!(
        r#"{} (func $main (export "main") (param i32) (result i32) (call $d (i32.const 6) (local.get 0)))"#,
        divide("second")
    ));
    folder.write("first.wat", ARITHMETIC);
    folder.write("second.wat", format!(r#"{} (export "divide" (func $d))"#, divide("first")));
    in_every_tier(|tier| {
        let line =
            format!("run --tier {tier} --preload first=first.wat --preload second=second.wat --invoke main app.wat");
        folder.stoker(&format!("{line} 2")).status(0).prints("3\n");
        folder.stoker(&format!("{line} 0")).status(TRAPPED).says(&["divide in first.wat", "main in app.wat"]);
    });
    folder.stoker("run --preload second=second.wat app.wat").refuses(&["second.wat", "unknown import \"first\""]);
}

#[test]
fn unknown_imports_are_refused_or_trap_or_are_zero() {
    let folder = Folder::with_app(
        r#"(import "env" "absent" (func $absent (result i64)))
        (func (export "_start")) (func (export "use") (result i64) (call $absent))"#,
    );
    folder.write(
        "state.wat",
        r#"(import "a" "g" (global i32)) (import "a" "m" (memory 3)) (import "a" "t" (table 2 funcref))
        (func (export "use") (result i32 i32 i32) global.get 0 memory.size table.size)"#,
    );
    folder.stoker("run app.wat").refuses(&["app.wat", "unknown import \"env\" \"absent\""]);
    in_every_tier(|tier| {
        let run = |rest| folder.stoker(&format!("run --tier {tier} --unknown-imports {rest}"));
        run("trap app.wat").status(0);
        run("trap --invoke use app.wat").status(TRAPPED).says(&["\"absent\" was called", "use"]);
        run("default --invoke use app.wat").status(0).prints("0\n");
        run("default --invoke use state.wat").status(0).prints("0\n3\n2\n");
    });
}

#[test]
fn fuel_is_enough_when_it_equals_the_count() {
    let folder = Folder::with_app(ARITHMETIC);
    in_every_tier(|tier| {
        let run = |fuel| folder.stoker(&format!("run --tier {tier} --fuel {fuel} --invoke divide app.wat 6 2"));
        run(3).status(0).prints("3\n");
        run(u64::MAX).status(0);
        run(2).status(TRAPPED).prints("").says(&["wasm trap: all fuel consumed"]);
    });
}

#[test]
fn a_read_only_folder_is_read_and_not_changed() {
    // Opens `in` within a folder, to read it or to empty it, and gives the errno.
    let folder = Folder::with_app(format!(
        r#"{WASI} (data (i32.const 16) "in") (func (export "open") (param $folder i32) (param $flags i32) (param $rights i64) (result i32)
            (call $path_open (local.get $folder) (i32.const 0) (i32.const 16) (i32.const 2) (local.get $flags)
                (local.get $rights) (i64.const 0) (i32.const 0) (i32.const 8)))"#
    ));
    folder.write("kept/in", "input");
    folder.write("open/in", "input");
    let open = |words| folder.text(&format!("run --dir-ro kept::/data --dir open --invoke open app.wat {words}"));
    assert_eq!([open("4 0 2"), open("3 8 64")], ["0\n", "0\n"]);
    assert_ne!(open("4 8 64"), "0\n");
    assert!(folder.read("kept/in") == b"input" && folder.read("open/in").is_empty());
}

#[test]
fn a_module_can_come_from_a_pipe() {
    let folder = Folder::new();
    Ran::from(folder.prepare("run --invoke divide /dev/stdin 6 2").write_stdin(ARITHMETIC)).status(0).prints("3\n");
}

//! The file that an instrumented module writes: it is this run's, and whole, or it is refused.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use stoker::{Engine, Linker, Module, Store};
use stoker_rewrite::Counts;
use stoker_wasi::WasiCtx;

use crate::consumers::{installed, script};
use crate::support::{Folder, TRAPPED, WASI};

const STOKER: &str = env!("CARGO_BIN_EXE_stoker");

/// A folder that holds `counting.wasm`.
fn instrumented(source: &str) -> Folder {
    let folder = Folder::with_app(source);
    folder.stoker("instrument app.wat -o counting.wasm --host wasi").status(0);
    folder
}

/// The same, with the counts of a run that looped 1,024 times.
fn counted() -> Folder {
    let folder = instrumented(
        r#"(func (export "_start") (local i32)
            (loop (br_if 0 (i32.and (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 1023)))))"#,
    );
    folder.stoker("run --dir . counting.wasm").status(0);
    folder
}

#[test]
fn a_run_that_does_not_end_leaves_no_earlier_counts() {
    let cases = [
        (r#"(func (export "_start") unreachable)"#, ""),
        (r#"(func $early unreachable) (start $early) (func (export "_start"))"#, ""),
        (r#"(tag $oops) (func (export "_start") (throw $oops))"#, ""),
        (r#"(func (export "_start") (loop (br 0)))"#, "--fuel 1000000"),
        (r#"(func (export "f") unreachable)"#, "--invoke f"),
    ];
    let earlier = counted().read("stoker.profile");
    for (source, flags) in cases {
        let folder = instrumented(source);
        folder.write("stoker.profile", &earlier);
        folder.write("second/stoker.profile", &earlier);
        folder.stoker(&format!("run --dir . --dir second {flags} counting.wasm")).status(TRAPPED);
        assert!(!folder.path("stoker.profile").exists() && folder.path("second/stoker.profile").exists());
        if flags.is_empty() && !source.contains("throw") && installed(&["node"]) {
            folder.write("stoker.profile", &earlier);
            assert_ne!(folder.tool_with(&["node", &script("wasi.js"), "counting.wasm"]).code, Some(0));
            assert!(!folder.path("stoker.profile").exists());
        }
    }
}

#[test]
fn a_module_whose_segments_cannot_fit_is_refused() {
    instrumented(r#"(memory 1) (data (i32.const 65535) "a") (table 1 funcref) (func) (elem (i32.const 0) 0)"#);
    for source in [r#"(memory 1) (data (i32.const 65535) "ab")"#, "(table 1 funcref) (func) (elem (i32.const 1) 0)"] {
        Folder::with_app(source).stoker("instrument app.wat -o counting.wasm").refuses(&["out of bounds"]);
    }
}

#[test]
fn a_start_function_still_runs_once_and_first() {
    let folder = instrumented(
        r#"(global $n (mut i32) (i32.const 0)) (start $early)
        (func $early (global.set $n (i32.add (global.get $n) (i32.const 7))))
        (func (export "_initialize")) (func (export "_start")) (func (export "n") (result i32) (global.get $n))"#,
    );
    folder.stoker("run --invoke n counting.wasm").status(0).prints("7\n");
}

#[test]
fn counts_that_a_host_saves_say_how_its_calls_ended() {
    let folder = instrumented(&format!(
        r#"{WASI} (func (export "fine") nop) (func (export "trap") unreachable) (func (export "_start"))
        (func (export "exit") (call $exit (i32.const 3)))"#
    ));
    let engine = Engine::default();
    let module = Module::from_file(&engine, folder.path("counting.wasm")).unwrap();
    for (calls, ending) in [("fine", "unknown"), ("trap fine", "failed"), ("exit", "exited"), ("_start", "returned")] {
        let mut store = Store::new(&engine, WasiCtx::builder().preopen(folder.path(""), ".").unwrap().build());
        let mut linker = Linker::new();
        stoker_wasi::add_to_linker(&mut linker, |ctx| ctx);
        let instance = linker.instantiate(&mut store, &module).unwrap();
        for name in calls.split(' ').chain(["stoker_save"]) {
            let result = instance.get_func(&mut store, name).unwrap().call(&mut store, &[]);
            assert_eq!(result.is_err(), matches!(name, "trap" | "exit"));
        }
        assert_eq!(folder.profile()["run"]["ending"], ending);
    }
}

#[test]
fn counts_that_cannot_be_written_fail_the_run_and_go_to_standard_error() {
    let folder = counted();
    let counts = String::from_utf8(folder.read("stoker.profile")).unwrap();
    for (size, flags, status) in [(0, "", 1), (100, "", 1), (0, "--invoke stoker_save", TRAPPED)] {
        let script =
            format!("trap '' XFSZ; exec prlimit --fsize={size} \"$0\" run --no-cache --dir . {flags} counting.wasm");
        let ran = folder.tool_with(&["sh", "-c", &script, STOKER]).status(status);
        let ran = ran.says(&["error: cannot save the counts in \"stoker.profile\": the file is too large\n"]);
        assert!(!folder.path("stoker.profile").exists() && (status == TRAPPED || ran.stderr.ends_with(&counts)));
    }
    folder.tool_with(&["sh", "-c", "\"$0\" run counting.wasm 2> /dev/full", STOKER]).status(1);
}

#[test]
fn a_folder_that_is_not_for_writing_fails_the_run_only_if_it_holds_earlier_counts() {
    let folder = counted();
    let is_root = folder.path("").metadata().unwrap().uid() == 0;
    let launcher = if is_root { "setpriv --bounding-set -dac_override --inh-caps -dac_override" } else { "env" };
    let run = || {
        fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o555)).unwrap();
        let words = launcher.split(' ').chain([STOKER, "run", "--no-cache", "--dir", ".", "counting.wasm"]);
        let ran = folder.tool_with(&Vec::from_iter(words));
        fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o755)).unwrap();
        ran
    };
    run().status(1).says(&["cannot save the counts", "cannot be removed"]);
    fs::remove_file(folder.path("stoker.profile")).unwrap();
    run().status(0).says(&["\nstoker-counts "]);
}

#[test]
fn any_change_to_the_counts_is_refused() {
    let folder = counted();
    let intact = folder.read("stoker.profile");
    Counts::parse(&intact).unwrap();
    for at in 0..intact.len() - 1 {
        let (before, after) = (&intact[..at], &intact[at + 1..]);
        assert!(Counts::parse(before).is_err() && Counts::parse(&[before, after].concat()).is_err(), "at {at}");
        for byte in (b'!'..=b'~').filter(|&byte| byte != intact[at]) {
            assert!(Counts::parse(&[before, &[byte], after].concat()).is_err(), "{byte} at {at}");
            assert!(Counts::parse(&[before, &[byte], &intact[at..]].concat()).is_err(), "{byte} before {at}");
        }
    }
    folder.write("changed", String::from_utf8(intact.clone()).unwrap().replace(" 3ff ", " 4ff "));
    folder.stoker("diff stoker.profile changed").refuses(&["changed: ", "checksum"]);
    folder.write("two", intact.repeat(2));
    folder.stoker("report two").refuses(&["several runs"]);
}

#[test]
fn the_counts_may_be_saved_as_windows_saves_them() {
    let folder = counted();
    let (expected, line) = (folder.profile(), String::from_utf8(folder.read("stoker.profile")).unwrap());
    let windows = format!("\u{feff}\r\n{}\r\n", line.trim_end());
    for contents in [windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()] {
        folder.write("stoker.profile", contents);
        assert_eq!(folder.profile(), expected);
    }
}

#[test]
fn counts_of_version_1_still_open() {
    let folder = Folder::new();
    folder.write("app.wasm", include_bytes!("../stored/tangle.wasm"));
    folder.write("counts", include_bytes!("../stored/tangle.counts"));
    folder.stoker("profile app.wasm").status(7);
    assert_eq!(folder.stoker("report counts --module app.wasm --format json").status(0).json(), folder.profile());
}

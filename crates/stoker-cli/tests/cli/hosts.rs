//! The command runs under emulators, and within the limits that a shell can set.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::consumers::installed;
use crate::support::{Folder, Ran, TRAPPED, WASI};

/// `sum` gets hot, `trap` faults, and `_start` has the process killed once it has run.
fn app() -> Folder {
    Folder::with_app(format!(
        r#"{WASI}
        (func $step (param i32) (result i32) (i32.add (local.get 0) (i32.const 3)))
        (func $sum (export "sum") (param i32) (result i32) (local i32)
            (loop (local.set 1 (call $step (local.get 1))) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
            (local.get 1))
        (func (export "trap") (result i32) (i32.load (i32.const -1)))
        (func (export "_start") (drop (call $sum (i32.const 1000))) (call $print (i32.const 16) (i32.const 1)) (loop (br 0)))"#
    ))
}

/// Runs a shell's command, in which `$0` is `stoker`.
pub fn shell(folder: &Folder, script: &str) -> Ran {
    folder.tool_with(&["bash", "-c", script, env!("CARGO_BIN_EXE_stoker")])
}

fn assert_runs_after(prefix: &str) {
    let folder = app();
    let stoker = |line: &str| shell(&folder, &format!("{prefix} $0 {line}"));
    let hot =
        "profile --stacks --deterministic --no-cache --tier stress --counters osr/entered --invoke sum app.wat 1000";
    stoker(hot).status(0).prints("3000\n").says(&["osr/entered"]);
    stoker("run --no-cache --invoke trap app.wat").status(TRAPPED).says(&["out of bounds memory access"]);
}

#[test]
fn it_runs_under_qemu() {
    let qemu = format!("qemu-{}", std::env::consts::ARCH);
    if installed(&[&qemu]) {
        assert_runs_after(&qemu);
    }
}

#[test]
fn it_runs_under_valgrind() {
    if installed(&["valgrind"]) {
        assert_runs_after("valgrind -q --tool=none");
    }
}

#[test]
fn it_runs_with_little_data_and_small_files() {
    assert_runs_after("ulimit -d 100000;");
    assert_runs_after("ulimit -f 100;");
}

#[test]
fn a_write_past_the_file_size_limit_fails_and_the_program_goes_on() {
    let folder = Folder::with_app(format!(
        r#"{WASI} (func (export "_start") (i32.store (i32.const 4) (i32.const 1))
            (call $exit (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))))"#
    ));
    const EFBIG: i32 = 22;
    shell(&folder, "ulimit -f 0; $0 run --no-cache app.wat > out").status(EFBIG);
}

#[test]
fn a_want_of_memory_is_not_taken_for_a_trap() {
    let folder = Folder::with_app(format!("(func {})", "nop ".repeat(1_000_000)));
    shell(&folder, "ulimit -d 40000; $0 run --no-cache app.wat").status(1).says(&["error: Stoker is out of memory"]);
}

#[test]
fn a_core_dump_has_only_what_is_in_use() {
    let folder = app();
    let pattern = fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap();
    if pattern.trim() != "core" || shell(&folder, "ulimit -c unlimited").code != Some(0) {
        return eprintln!("skipped: this machine writes no core dumps to the current folder");
    }
    let script =
        "ulimit -c unlimited; mkfifo out; $0 run --no-cache app.wat >out & head -c 1 out; kill -ABRT $!; wait $!";
    shell(&folder, script).status(134);
    let entries = fs::read_dir(folder.path("")).unwrap().map(Result::unwrap);
    let mut cores = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("core"));
    let core = cores.next().unwrap().metadata().unwrap();
    assert!(
        core.len() < 100 << 20 && core.blocks() * 512 < 30 << 20,
        "{} bytes in {} blocks",
        core.len(),
        core.blocks()
    );
}

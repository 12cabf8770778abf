//! What the command's flags give a WASI program.

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use crate::support::{Folder, Ran, WASI, in_every_tier};

/// Prints its `args` or its `environ`, with a zero byte after each.
fn echo(what: &str) -> Folder {
    Folder::with_app(format!(
        r#"{WASI} (func (export "_start")
            (drop (call ${what}_sizes_get (i32.const 16) (i32.const 20)))
            (drop (call ${what}_get (i32.const 32) (i32.const 1024)))
            (call $print (i32.const 1024) (i32.load (i32.const 20))))"#
    ))
}

#[test]
fn everything_after_the_module_is_the_guests() {
    let folder = echo("args");
    for command in ["", "run", "profile"] {
        for rest in ["--help", "-h", "--version", "--tier opt", "-o file", "run", "-- x --", "x -- y", "-"] {
            let expected = format!("app.wat\0{}\0", rest.replace(' ', "\0"));
            folder.stoker(&format!("{command} app.wat {rest}")).status(0).prints(&expected);
        }
    }
}

#[test]
fn arguments_are_bytes() {
    let folder = echo("args");
    let output = folder.prepare("run app.wat").args([&b""[..], b"a b", b"\xff"].map(OsStr::from_bytes)).output();
    assert_eq!(output.unwrap().stdout, b"app.wat\0\0a b\0\xff\0");
}

#[test]
fn the_programs_name_is_the_modules_base_name_or_argv0() {
    let folder = echo("args");
    folder.write("bin/-run", folder.read("app.wat"));
    folder.stoker("bin/-run").prints("-run\0");
    folder.stoker("run --argv0 -sh -- bin/-run x").prints("-sh\0x\0");
}

#[test]
fn only_the_variables_that_are_named_reach_the_guest() {
    let folder = echo("environ");
    let mut command = folder.prepare("run --env A=1=2 --env EMPTY= --env PASSED --env UNSET app.wat");
    Ran::from(command.env("PASSED", "on").env("OTHER", "x").env_remove("UNSET")).prints("A=1=2\0EMPTY=\0PASSED=on\0");
    folder.stoker("run --env A=1 --env A=2 app.wat").prints("A=2\0");
}

/// Copies a file in its first folder, or else its input, to its output. An error is its exit status.
fn cat(path: &str) -> String {
    format!(
        r#"{WASI} (data (i32.const 64) "{path}")
        (func $check (param i32) (if (local.get 0) (then (call $exit (local.get 0)))))
        (func (export "_start")
            (if (i32.const {len}) (then (call $check (call $path_open (i32.const 3) (i32.const 1) (i32.const 64)
                (i32.const {len}) (i32.const 0) (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 16)))))
            (i64.store (i32.const 24) (i64.const 0x1000_0000_1000))
            (loop
                (call $check (call $fd_read (i32.load (i32.const 16)) (i32.const 24) (i32.const 1) (i32.const 20)))
                (call $print (i32.const 0x1000) (i32.load (i32.const 20)))
                (br_if 0 (i32.load (i32.const 20)))))"#,
        len = path.len()
    )
}

#[test]
fn a_program_copies_its_input_to_its_output() {
    let (folder, text) = (Folder::with_app(cat("")), "0123456789".repeat(50_000));
    in_every_tier(|tier| {
        for command in ["run", "profile"] {
            let mut command = folder.prepare(&format!("{command} --tier {tier} app.wat"));
            assert!(Ran::from(command.write_stdin(&*text)).status(0).stdout == text);
        }
    });
}

#[test]
fn a_program_reads_inside_its_folder_and_nowhere_else() {
    let folder = Folder::with_app(cat("file"));
    folder.write("data/file", "inside");
    folder.write("outside", "outside");
    symlink("../outside", folder.path("data/link")).unwrap();
    in_every_tier(|tier| drop(folder.stoker(&format!("run --tier {tier} --dir data app.wat")).prints("inside")));
    assert_ne!(folder.stoker("run app.wat").prints("").code, Some(0));
    for path in ["../outside", "link", folder.path("outside").to_str().unwrap()] {
        folder.write("app.wat", cat(path));
        assert_ne!(folder.stoker("run --dir data app.wat").prints("").code, Some(0));
    }
}

#[test]
fn a_folder_has_its_own_name_or_another() {
    let folder = Folder::with_app(format!(
        r#"{WASI} (func (export "name") (param i32)
            (drop (call $dir_name (local.get 0) (i32.const 64) (i32.const 4))) (call $print (i32.const 64) (i32.const 4)))"#
    ));
    folder.write("data/file", "");
    folder.stoker("run --dir data --dir .::/mnt --invoke name app.wat 3").prints("data");
    folder.stoker("run --dir data --dir .::/mnt --invoke name app.wat 4").prints("/mnt");
}

#[test]
fn clocks_and_random_numbers_vary_unless_the_run_is_deterministic() {
    let folder = Folder::with_app(format!(
        r#"{WASI} (func (export "read") (result i64 v128)
            (drop (call $clock_time_get (i32.const 0) (i64.const 1) (i32.const 16)))
            (drop (call $random_get (i32.const 32) (i32.const 16)))
            (i64.load (i32.const 16)) (v128.load (i32.const 32)))"#
    ));
    let read = |flags: &str| folder.stoker(&format!("profile {flags} --invoke read app.wat")).status(0);
    assert_ne!(read("").says(&["note: ", "--deterministic"]).stdout, read("").stdout);
    assert_eq!([&folder.profile()["run"]["read_clock"], &folder.profile()["run"]["read_random"]], [true, true]);
    let first = read("--deterministic");
    assert!(!first.stderr.contains("note: "));
    in_every_tier(|tier| drop(read(&format!("--deterministic --tier {tier}")).prints(&first.stdout)));
}

#[test]
fn the_virtual_clock_follows_the_instructions_however_the_run_is_measured() {
    // As a benchmark warms up, it doubles its turns until 5 ms have passed. Each turn is 7 instructions.
    let folder = Folder::with_app(format!(
        r#"{WASI} (func $step nop)
        (func $now (result i64)
            (drop (call $clock_time_get (i32.const 1) (i64.const 1) (i32.const 16)))
            (i64.load (i32.const 16)))
        (func $time (param $turns i32) (result i64) (local $start i64)
            (local.set $start (call $now))
            (loop (call $step) (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
            (i64.sub (call $now) (local.get $start)))
        (func (export "warm") (result i32 i64) (local $turns i32) (local $took i64)
            (local.set $turns (i32.const 1))
            (loop (local.set $took (call $time (local.tee $turns (i32.shl (local.get $turns) (i32.const 1)))))
                (br_if 0 (i64.lt_u (local.get $took) (i64.const 5_000_000))))
            (local.get $turns) (local.get $took))"#
    ));
    let (turns, around_the_loop, reading) = (1 << 20, 9, 1000);
    let expected = format!("{turns}\n{}\n", 7 * turns + around_the_loop + reading);
    in_every_tier(|tier| {
        for command in ["run", "run --fuel 1000000000", "profile", "profile --stacks"] {
            folder.stoker(&format!("{command} --deterministic --tier {tier} --invoke warm app.wat")).prints(&expected);
        }
    });
}

/// Prints the modification time of `file`, in whole seconds.
const DATE: &str = r#"
    (import "wasi_snapshot_preview1" "path_filestat_get" (func $stat (param i32 i32 i32 i32 i32) (result i32)))
    (memory (export "memory") 1) (data (i32.const 64) "file")
    (func (export "date") (result i64)
        (if (call $stat (i32.const 3) (i32.const 1) (i32.const 64) (i32.const 4) (i32.const 0)) (then unreachable))
        (i64.div_u (i64.load (i32.const 48)) (i64.const 1_000_000_000)))"#;

#[test]
fn a_deterministic_run_sees_an_edit_but_not_which_checkout_it_is_in() {
    let date = |text: &str| {
        let folder = Folder::with_app(DATE);
        folder.write("file", text);
        folder.stoker("run --deterministic --dir . --invoke date app.wat").status(0).stdout.clone()
    };
    assert_eq!(date("N=100000"), date("N=100000"));
    assert_ne!(date("N=100000"), date("N=900000"));
}

/// Go's runtime does this, and traps if a write fails.
#[test]
fn a_program_that_sets_nonblock_loses_nothing_to_a_slow_reader() {
    let folder = Folder::with_app(format!(
        r#"(import "wasi_snapshot_preview1" "fd_fdstat_set_flags" (func $set_flags (param i32 i32) (result i32)))
        {WASI} (func (export "_start")
            (if (call $set_flags (i32.const 1) (i32.const 4)) (then unreachable))
            (call $print (i32.const 16) (i32.const 100_000))
            (call $print (i32.const 16) (i32.const 100_000)))"#
    ));
    for flags in ["", "--timeout 300s"] {
        let mut child = folder.command(&format!("run {flags} app.wat")).stdout(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        thread::sleep(Duration::from_millis(50));
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(0), 199_999));
    }
}

/// Runs `body` with `$fd` open on a file of ten digits that has two names, and returns `len` bytes from address 512.
fn unstable(body: &str, len: usize) -> Vec<u8> {
    let folder = Folder::with_app(format!(
        r#"(import "wasi_unstable" "path_open" (func $open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
        (import "wasi_unstable" "fd_seek" (func $seek (param i32 i64 i32 i32) (result i32)))
        (import "wasi_unstable" "fd_tell" (func $tell (param i32 i32) (result i32)))
        (import "wasi_unstable" "fd_filestat_get" (func $fstat (param i32 i32) (result i32)))
        (import "wasi_unstable" "path_filestat_get" (func $stat (param i32 i32 i32 i32 i32) (result i32)))
        (import "wasi_unstable" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
        (import "wasi_snapshot_preview1" "fd_filestat_get" (func $new_fstat (param i32 i32) (result i32)))
        {WASI} (data (i32.const 64) "digits")
        (func $ok (param i32) (if (local.get 0) (then (call $exit (local.get 0)))))
        (func (export "_start") (local $fd i32)
            (call $ok (call $open (i32.const 3) (i32.const 0) (i32.const 64) (i32.const 6) (i32.const 0)
                (i64.const 2) (i64.const 0) (i32.const 0) (i32.const 16)))
            (local.set $fd (i32.load (i32.const 16)))
            (memory.fill (i32.const 512) (i32.const 0xaa) (i32.const {len}))
            {body}
            (call $print (i32.const 512) (i32.const {len})))"#
    ));
    folder.write("digits", "0123456789");
    std::fs::hard_link(folder.path("digits"), folder.path("twin")).unwrap();
    folder.prepare("run --dir . app.wat").assert().success().get_output().stdout.clone()
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

#[test]
fn wasi_unstable_seeks_from_the_position_the_end_and_the_start() {
    let body = "
        (call $ok (call $seek (local.get $fd) (i64.const 4) (i32.const 2) (i32.const 512)))
        (call $ok (call $seek (local.get $fd) (i64.const 1) (i32.const 0) (i32.const 520)))
        (call $ok (call $seek (local.get $fd) (i64.const -3) (i32.const 1) (i32.const 528)))
        (call $ok (call $tell (local.get $fd) (i32.const 536)))
        (i64.store (i32.const 544)
            (i64.extend_i32_u (call $seek (local.get $fd) (i64.const 0) (i32.const 3) (i32.const 544))))";
    assert_eq!(words(&unstable(body, 40)), [4, 5, 7, 7, 28]);
}

#[test]
fn wasi_unstable_has_a_shorter_filestat_of_the_same_descriptor() {
    let body = "
        (call $ok (call $new_fstat (local.get $fd) (i32.const 512)))
        (call $ok (call $fstat (local.get $fd) (i32.const 576)))
        (call $ok (call $stat (i32.const 3) (i32.const 0) (i32.const 64) (i32.const 6) (i32.const 640)))";
    let all = words(&unstable(body, 192));
    let (new, untouched) = (&all[..8], 0xaaaa_aaaa_aaaa_aaaa);
    let (regular_file, two_links) = (4, 2 << 32);
    let old = [new[0], new[1], regular_file | two_links, 10, new[5], new[6], new[7], untouched];
    assert_eq!(all[8..], [old, old].concat());
}

#[test]
fn wasi_unstable_has_longer_subscriptions() {
    // User data, tag, then a clock's identifier, id, timeout, precision and flags, or else a descriptor.
    let never: [i64; 7] = [11, 0, 1, 1, -1, 0, 0];
    let long_ago = [22, 0, -1, 0, 1_000_000_000_000, -1, 1];
    let readable = [33, 1, 4, 0, 0, 0, 0];
    let stores = [never, long_ago, readable].concat().into_iter().zip((1024..).step_by(8));
    let stores: String = stores.map(|(word, at)| format!("(i64.store (i32.const {at}) (i64.const {word}))")).collect();
    let body =
        format!("{stores} (call $ok (call $poll (i32.const 1024) (i32.const 512) (i32.const 3) (i32.const 576)))");
    let bytes = unstable(&body, 68);
    assert_eq!(words(&bytes[..64]), [22, 0, 0, 0, 33, 1 << 16, 10, 0]);
    assert_eq!(bytes[64..], 2u32.to_le_bytes());
}

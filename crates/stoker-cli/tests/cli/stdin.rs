//! `-`: a module on standard input.

use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::consumers::installed;
use crate::support::{Folder, Ran};

const DOUBLE: &str =
    r#"(func $double (export "double") (param i32) (result i32) (i32.add (local.get 0) (local.get 0)))"#;

fn piped(folder: &Folder, line: &str, module: impl Into<Vec<u8>>) -> Ran {
    Ran::from(folder.prepare(line).write_stdin(module))
}

#[test]
fn a_module_may_come_through_a_pipe_or_a_socket() {
    let folder = Folder::with_app(r#"(import "a" "double" (func $f (param i32) (result i32))) (export "f" (func $f))"#);
    folder.write("-", "not this file");
    piped(&folder, "run --invoke double - 4", DOUBLE).status(0).prints("8\n");
    piped(&folder, "--invoke double - 4", wat::parse_str(DOUBLE).unwrap()).status(0).prints("8\n");
    piped(&folder, "run --preload a=- --invoke f app.wat 4", DOUBLE).status(0).prints("8\n");
    piped(&folder, "validate -", DOUBLE).status(0);
    piped(&folder, "compile -", DOUBLE).status(0);
    piped(&folder, "run -", "").refuses(&["standard input: ", "empty"]);

    // Node gives its children sockets, which cannot be opened as /dev/stdin.
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    ours.write_all(DOUBLE.as_bytes()).unwrap();
    drop(ours);
    Ran::from(folder.command("run --invoke double - 4").stdin(OwnedFd::from(theirs)).output().unwrap())
        .status(0)
        .prints("8\n");
}

#[test]
fn a_report_finds_a_redirected_module_and_asks_for_a_piped_one() {
    let folder = Folder::with_app(DOUBLE);
    piped(&folder, "profile --invoke double - 4", DOUBLE).status(0);
    assert_eq!(folder.profile()["instructions"], 3);
    folder.stoker("report --function double").refuses(&["not read from a file", "--module"]);
    assert!(folder.text("report --function double --module app.wat").contains("i32.add"));

    let file = File::open(folder.path("app.wat")).unwrap();
    Ran::from(folder.command("profile --invoke double - 4").stdin(file).output().unwrap()).status(0);
    assert!(folder.text("report --function double").contains("i32.add"));
}

#[test]
fn no_output_replaces_the_source_of_a_piped_module() {
    if installed(&["clang"]) {
        let folder = Folder::with_words();
        piped(&folder, "profile -o words.c -", folder.read("app.wasm")).refuses(&["words.c", "inputs"]);
    }
}

//! Whatever is wrong with a module, one line names the file, the cause and the place.

use crate::support::{Folder, TRAPPED, in_every_tier};

#[test]
fn every_command_explains_a_bad_module() {
    let wasm = wat::parse_str(r#"(func (export "_start") nop nop nop)"#).unwrap();
    let cases: [(&[u8], &[&str]); 12] = [
        (b"", &["empty"]),
        (b"\0as", &["offset 0x"]),
        (b"\0asm\x02\0\0\0", &["offset 0x4", "version"]),
        (&wasm[..wasm.len() - 2], &["offset 0x", "end"]),
        (b"\x7fELF\x02\x01\x01\0\0\0", &["not a WebAssembly module"]),
        (b"(module)\n\n;; caf\xe9", &["line 3", "UTF-8"]),
        (b"Dear reader,", &["line 1, column 1"]),
        (b"(module\r\n  (func\r\n    i32.frob))", &["line 3, column 5"]),
        (b"(module (func (call $absent)))", &["line 1", "$absent"]),
        (br#"(func (export "_start") i32.add)"#, &["offset 0x", "type mismatch"]),
        (b"(memory 1 (pagesize 1))", &["offset 0x", "custom page sizes"]),
        (b"(component (core module (func i32.frob)))", &["line 1, column 31"]),
    ];
    let folder = Folder::new();
    for (contents, pieces) in cases {
        folder.write("bad.wasm", contents);
        for command in ["run", "profile", "validate"] {
            folder.stoker(&format!("{command} bad.wasm")).refuses(&[&["bad.wasm: "], pieces].concat());
        }
    }
    assert!(!folder.path("stoker.profile").exists());
}

#[test]
fn what_is_missing_is_named() {
    let folder = Folder::with_app("(module)");
    folder.write("folder/file", "");
    for line in ["absent", "run absent", "validate absent", "wast absent", "report absent", "run --dir absent app.wat"]
    {
        folder.stoker(line).status(1).says(&["absent: No such file"]);
    }
    folder.stoker("run --preload a=absent app.wat").refuses(&["absent: No such file"]);
    folder.stoker("run folder").refuses(&["folder: ", "directory"]);
    folder.stoker("run --dir app.wat app.wat").refuses(&["folder app.wat", "Not a directory"]);
}

#[test]
fn a_start_function_of_the_wrong_type_is_explained() {
    Folder::with_app(r#"(func (export "_start") (param i32))"#).stoker("app.wat").refuses(&["app.wat", "_start"]);
}

#[test]
fn validate_reports_every_bad_module_and_is_silent_about_good_ones() {
    let folder = Folder::with_app(r#"(import "anything" "at all" (func))"#);
    folder.write("one.wat", "(func i32.add)");
    folder.write("two.wat", "(");
    assert_eq!(folder.stoker("validate app.wat").status(0).prints("").stderr, "");
    let ran = folder.stoker("validate one.wat app.wat two.wat").status(1).says(&["one.wat: ", "\n", "two.wat: "]);
    assert_eq!(ran.stderr.lines().count(), 2);
}

#[test]
fn run_validates_a_function_at_its_first_call() {
    let folder =
        Folder::with_app(r#"(func $bad i32.add) (func (export "_start")) (func $caller (export "f") (call $bad))"#);
    in_every_tier(|tier| {
        folder.stoker(&format!("run --tier {tier} app.wat")).status(0);
        let ran = folder.stoker(&format!("run --tier {tier} --invoke f app.wat"));
        ran.status(1).says(&["app.wat: invalid module at offset 0x", "type mismatch", "caller"]);
    });
}

#[test]
fn text_may_be_saved_as_windows_saves_it() {
    let text = "\u{feff};; Café.\r\n(module\r\n\t(func (export \"f\") (result i32) ;; one\r\n\t\ti32.const 1))\r\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for contents in [text.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        Folder::with_app(contents).stoker("run --invoke f app.wat").status(0).prints("1\n");
    }
}

#[test]
fn no_name_can_steer_the_terminal() {
    let name = r"\1b[2J\07\0d\u{9b}\u{202e}";
    let folder =
        Folder::with_app(format!(r#"(func (@name "{name}") (export "{name}") (export "_start") unreachable)"#));
    folder.write("import.wat", format!(r#"(import "{name}" "{name}" (func))"#));
    folder.write("twice.wat", format!(r#"(func (export "{name}") (export "{name}"))"#));
    folder.write("counter.wat", format!(r#"(import "stoker:counter" "({name}" (func (param i64)))"#));
    folder.write("script.wast", format!(r#"(module) (assert_return (invoke "{name}"))"#));
    let lines = [
        ("profile --stacks --counters * app.wat", TRAPPED),
        ("report", 0),
        ("run --invoke other app.wat", 1),
        ("run import.wat", 1),
        ("validate twice.wat counter.wat", 1),
        ("wast script.wast", 1),
        ("run \x1b[2J.wat", 1),
    ];
    for (line, status) in lines {
        let ran = folder.stoker(line).status(status);
        let text = ran.stdout + &ran.stderr;
        assert!(text.contains("[2J") && !text.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{text:?}");
    }
}

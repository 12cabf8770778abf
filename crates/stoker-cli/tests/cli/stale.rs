//! A folder of profiles, after its source, its modules or the way to it have changed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::consumers::installed;
use crate::suites::{copies, counts, entries, files, run_test, run_until_stamped, suite};
use crate::support::{Folder, Ran};

const GATE: &str = "report runs --include src --fail-under 10%";
const SPARE: &str = "int spare(void) {\n  return 1;\n}\n";

#[test]
fn an_edit_to_a_file_that_is_not_covered_outdates_its_runs() {
    let Some(folder) = suite() else { return };
    folder.write("tests/below.c", "int main(void) {}\n");
    folder.stoker(GATE).status(1).says(&["tests/below.c has changed"]);
    run_test(&folder, "below", 5, "");
    for selection in ["--include src", "--exclude tests"] {
        assert_eq!(counts(&folder, &format!("runs {selection}"), "src/sign.c"), [2, 2, 0, 2, 2, 0, 2]);
    }
    folder.stoker(GATE).status(0);
}

#[test]
fn a_test_that_was_removed_counts_for_nothing() {
    let Some(folder) = suite() else { return };
    fs::remove_file(folder.path("tests/below.c")).unwrap();
    assert_eq!(counts(&folder, "runs --include src", "src/sign.c"), [1, 1, 0, 1, 1, 0, 1]);
    fs::remove_file(folder.path("tests/above.c")).unwrap();
    folder.stoker(GATE).status(1).says(&["tests/above.c cannot be found"]);
}

#[test]
fn a_file_that_cannot_be_found_or_read_fails_the_gate_until_a_build_does_without_it() {
    let Some(folder) = suite() else { return };
    folder.write("src/spare.c", SPARE);
    run_test(&folder, "more", 5, "src/spare.c -Wl,--no-gc-sections");
    folder.stoker(GATE).status(0);

    fs::File::options().write(true).open(folder.path("src/spare.c")).unwrap().set_len(33 << 20).unwrap();
    folder.stoker(GATE).status(1).says(&["src/spare.c cannot be read"]);
    fs::remove_file(folder.path("src/spare.c")).unwrap();
    folder.write("src/moved.c", SPARE);
    let ran = folder.stoker(GATE).status(1).says(&["src/spare.c cannot be found"]);
    assert!(ran.stdout.contains("src/spare.c"), "{ran:?}");

    run_test(&folder, "more", 5, "src/moved.c -Wl,--no-gc-sections");
    folder.stoker(GATE).status(0);
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [3, 3, 1, 2, 2, 0, 3]);
}

#[test]
fn an_earlier_build_does_not_stand_in_for_a_missing_file() {
    let Some(folder) = suite() else { return };
    folder.write("src/spare.c", SPARE);
    run_test(&folder, "above", 5, "src/spare.c -Wl,--no-gc-sections");
    fs::remove_file(folder.path("src/spare.c")).unwrap();
    folder.stoker(GATE).status(1).says(&["src/spare.c cannot be found", "empty folder"]);
}

#[test]
fn a_file_whose_name_is_not_unicode_fails_the_gate_unless_it_is_left_out() {
    let Some(folder) = suite() else { return };
    let path = folder.path("src").join(OsStr::from_bytes(b"caf\xe9.c"));
    fs::write(&path, "int main(void) {}\n").unwrap();
    let mut clang = Command::new("clang");
    clang.args(["--target=wasm32-wasi", "-g", "-o", "cafe.wasm"]).arg(path).current_dir(folder.path(""));
    Ran::from(clang.output().unwrap()).status(0);
    folder.stoker("profile -q -o runs/ cafe.wasm").status(0);
    folder.stoker(GATE).status(1).says(&["src/caf", "cannot be found"]);
    folder.stoker(&format!("{GATE} --exclude caf*")).status(0);
}

#[test]
fn a_pattern_is_relative_to_the_root_that_holds_the_file() {
    let Some(folder) = suite() else { return };
    folder.write("build/notes", "");
    let root = folder.path("").canonicalize().unwrap();
    let above = root.file_name().unwrap().to_str().unwrap();
    for selection in ["--include src/*.c", "--include ../src", &format!("--exclude tests --exclude {above}")] {
        let mut report = folder.prepare(&format!("report ../runs --source-root .. {selection}"));
        let ran = Ran::from(report.current_dir(folder.path("build"))).status(0);
        assert!(ran.stdout.contains("6 of 7 lines in 1 file"), "{ran:?}");
    }
}

#[test]
fn a_run_after_an_edit_was_undone_counts() {
    if !installed(&["clang"]) {
        return;
    }
    let (folder, source) = (Folder::new(), "int main(void) {\n  return 0;\n}\n");
    folder.write("app.c", source);
    folder.tool("clang --target=wasm32-wasi -g app.c -o app.wasm").status(0);
    folder.write("app.c", source.replace('0', "1"));
    run_until_stamped(&folder);
    folder.write("app.c", source);
    folder.stoker("profile -q -o runs/ app.wasm").status(0);
    assert_eq!(files(&folder, "runs --fail-under 100%"), ["app.c"]);
    assert_eq!(counts(&folder, "runs", "app.c"), [1, 1]);
}

#[test]
fn a_damaged_copy_of_a_module_is_named_and_the_next_run_repairs_it() {
    let (folder, module) = (Folder::new(), wat::parse_str(r#"(module (func $main (export "_start")))"#).unwrap());
    folder.write("app.wasm", &module);
    run_until_stamped(&folder);
    let copy = format!("runs/modules/{}/app.wasm", copies(&folder, "runs")[0]);
    folder.write(&copy, vec![0; module.len()]);
    folder.stoker("profile -q -o runs/ app.wasm").status(0);
    assert_eq!(folder.read(&copy), module);

    folder.write(&copy, vec![0; module.len()]);
    fs::remove_file(folder.path("app.wasm")).unwrap();
    folder.stoker("report runs").refuses(&["copy of a module is unusable", &copy]);
}

#[test]
fn a_link_that_the_program_may_have_made_leads_to_a_folder_only_if_it_leads_to_the_module() {
    let app = r#"(module (func (export "_start")))"#;
    let (folder, outside) = (Folder::with_app(app), Folder::with_app(app));
    symlink(outside.path(""), folder.path("target")).unwrap();
    for output in ["target/coverage/", "target/coverage/../"] {
        folder.stoker(&format!("profile --dir . -o {output} app.wat")).refuses(&["may have made it", "name that"]);
    }
    assert_eq!(entries(&outside, ""), ["app.wat"]);
    folder.stoker("profile -q --dir . -o target/coverage/ target/app.wat").status(0);
    assert_eq!(entries(&outside, "coverage").len(), 2);
}

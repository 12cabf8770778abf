//! Folders of profiles, and the coverage of several modules.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use crate::consumers::{installed, line_with};
use crate::support::{Folder, Ran, TRAPPED};

/// How often each line ran, by its file and its number.
pub type Lines = BTreeMap<(String, u64), u64>;

const APP: &str = r#"(module (func $main (export "_start") nop nop) (func (export "trap") unreachable))"#;
const SIGN: &str = "int sign(int n) {
  if (n < 0)
    return -1;
  if (n > 0)
    return 1;
  return 0;
}
";

/// The coverage that `stoker report` gives with some arguments.
pub fn lines(folder: &Folder, arguments: &str) -> Lines {
    let json = folder.stoker(&format!("report --coverage --format json {arguments}")).status(0).json();
    let mut lines = Lines::new();
    for file in json["files"].as_array().unwrap() {
        for line in file["lines"].as_array().unwrap() {
            let place = (file["path"].as_str().unwrap().into(), line["line"].as_u64().unwrap());
            lines.insert(place, line["executions"].as_u64().unwrap());
        }
    }
    lines
}

pub fn counts(folder: &Folder, arguments: &str, file: &str) -> Vec<u64> {
    lines(folder, arguments).into_iter().filter(|(place, _)| place.0 == file).map(|(_, count)| count).collect()
}

pub fn files(folder: &Folder, arguments: &str) -> Vec<String> {
    let mut files: Vec<_> = lines(folder, arguments).into_keys().map(|(file, _)| file).collect();
    files.dedup();
    files
}

pub fn entries(folder: &Folder, name: &str) -> Vec<String> {
    let names = fs::read_dir(folder.path(name)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect()
}

/// The hash of each module that a folder keeps.
pub fn copies(folder: &Folder, name: &str) -> Vec<String> {
    entries(folder, &format!("{name}/modules")).into_iter().filter(|name| name != "stamps").collect()
}

/// Builds a test of `sign` with some more files or flags, runs it, and removes it as a build tool might.
pub fn run_test(folder: &Folder, name: &str, argument: i32, more: &str) {
    folder.write(&format!("tests/{name}.c"), format!("int sign(int);\nint main(void) {{\n  sign({argument});\n}}\n"));
    folder.tool(&format!("clang --target=wasm32-wasi -g tests/{name}.c src/sign.c {more} -o test.wasm")).status(0);
    folder.stoker("profile --quiet -o runs/ test.wasm").status(0);
    fs::remove_file(folder.path("test.wasm")).unwrap();
}

/// A folder with the runs of two modules, which between them reach all of `sign` but its `return 0`.
pub fn suite() -> Option<Folder> {
    installed(&["clang"]).then(|| {
        let folder = Folder::new();
        folder.write("src/sign.c", SIGN);
        run_test(&folder, "below", -5, "");
        run_test(&folder, "above", 5, "");
        folder
    })
}

#[test]
fn runs_at_once_each_get_a_file_and_share_one_copy_of_the_module() {
    let folder = Folder::with_app(APP);
    let runs: Vec<_> = (0..16).map(|_| folder.command("profile -q -o new/runs/ app.wat").spawn().unwrap()).collect();
    runs.into_iter().for_each(|run| _ = Ran::from(run.wait_with_output().unwrap()).status(0));
    let names = entries(&folder, "new/runs");
    assert_eq!((names.len(), names.iter().filter(|name| name.starts_with("app-")).count()), (17, 16), "{names:?}");
    assert_eq!(copies(&folder, "new/runs").len(), 1);
    assert!(folder.text("report new/runs --metric instructions").starts_with("app.wat executed 32 instructions"));
}

#[test]
fn a_report_outlives_its_module_and_a_move_of_the_folder() {
    let folder = Folder::with_app(APP);
    folder.stoker("profile -q -o runs/ app.wat").status(0);
    folder.stoker("profile -q -o runs/ --invoke trap app.wat").status(TRAPPED);
    folder.write("app.wat", "(module)");
    fs::rename(folder.path("runs"), folder.path("moved")).unwrap();
    assert!(folder.text("report moved --function main").contains("nop"));
    folder.stoker("merge -o sum moved").status(0);
    assert!(folder.text("report sum --function main").contains("nop"));
    assert!(folder.text("report moved").contains("1 of the runs ended badly; for one, app.wat trapped"));

    let copy = format!("moved/modules/{}/app.wat", copies(&folder, "moved")[0]);
    folder.stoker(&format!("report moved -o {copy}")).refuses(&["one of this command's inputs"]);
    // A later run mends a copy that was cut short.
    folder.write(&copy, "\0asm");
    folder.stoker("report moved").refuses(&["is unusable", &copy, "--module"]);
    folder.write("again/app.wat", APP);
    folder.stoker("profile -q -o moved/ again/app.wat").status(0);
    fs::remove_file(folder.path("again/app.wat")).unwrap();
    assert!(folder.text("report moved").starts_with("3 runs of 1 module"));
}

/// Runs `app.wasm` until it is old enough to be given a stamp, and then once more.
pub fn run_until_stamped(folder: &Folder) {
    let stamps = || fs::read_dir(folder.path("runs/modules/stamps")).map_or(0, Iterator::count);
    let (before, run) = (stamps(), || _ = folder.stoker("profile -q -o runs/ app.wasm").status(0));
    assert!((0..1000).any(|_| {
        run();
        stamps() > before
    }));
    run();
}

#[test]
fn a_run_that_leaves_the_dwarf_unread_saves_the_same_profile() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::new();
    // Only a large file is read in part.
    folder.write("app.c", "char big[1 << 21] = {1};\nint main(void) { return big[7]; }\n");
    folder.tool("clang --target=wasm32-wasi -g app.c -o app.wasm").status(0);
    folder.stoker("profile -q app.wasm").status(0);
    run_until_stamped(&folder);
    // The source is not read again either, so these counts are still known to be of the earlier text.
    folder.write("app.c", "char big[1 << 21] = {1};\nint main(void) { return big[8]; }\n");
    folder.stoker("profile -q -o runs/ app.wasm").status(0);
    for name in entries(&folder, "runs").iter().filter(|name| *name != "modules") {
        assert!(folder.read(&format!("runs/{name}")) == folder.read("stoker.profile"));
    }

    fs::remove_dir_all(folder.path(&format!("runs/modules/{}", copies(&folder, "runs")[0]))).unwrap();
    folder.stoker("profile -q -o runs/ app.wasm").status(0);
    assert!(folder.read(&format!("runs/modules/{}/app.wasm", copies(&folder, "runs")[0])) == folder.read("app.wasm"));
}

#[test]
fn a_module_that_is_written_over_is_new_whatever_its_size_and_date() {
    let folder = Folder::new();
    for value in [1, 2] {
        let module = format!(r#"(module (func $main (export "_start") (drop (i32.const {value}))))"#);
        folder.write("app.wasm", wat::parse_str(module).unwrap());
        fs::File::open(folder.path("app.wasm")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        run_until_stamped(&folder);
    }
    assert_eq!(copies(&folder, "runs").len(), 2);
    assert!(folder.text("report runs").contains(" runs of 2 modules"));
}

#[test]
fn a_source_map_is_kept_with_its_module() {
    if !installed(&["asc"]) {
        return;
    }
    let folder = Folder::new();
    folder
        .write("main.ts", "export function run(n: i32): i32 {\n  if (n > 0)\n    return n * 2;\n  return n - 1;\n}\n");
    folder.tool("asc main.ts --debug --sourceMap --outFile build/main.wasm").status(0);
    folder.stoker("profile -q -o runs/ --invoke run build/main.wasm 1").status(0);
    let before = lines(&folder, "runs");
    assert_eq!([3, 4].map(|line| before[&("main.ts".into(), line)]), [1, 0]);
    fs::remove_dir_all(folder.path("build")).unwrap();
    assert_eq!(lines(&folder, "runs"), before);
}

#[test]
fn a_run_that_traps_gives_a_note_on_its_lines_once() {
    let folder =
        Folder::with_app(r#"(module (func (export "_start") unreachable) (@custom "sourceMappingURL" "\07app.map"))"#);
    let ran = folder.stoker("profile app.wat").status(TRAPPED);
    assert_eq!(ran.stderr.matches("the source map app.map").count(), 1, "{ran:?}");
}

#[test]
fn a_module_from_standard_input_and_a_preloaded_one_are_kept() {
    let folder = Folder::new();
    folder.write("lib.wat", r#"(module (func $helper (export "f") (drop (i64.const 77))))"#);
    let main = r#"(module (import "lib" "f" (func $f)) (func $main (export "_start") (call $f)))"#;
    Ran::from(folder.prepare("profile -q -o runs/ --preload lib=lib.wat -").write_stdin(main)).status(0);
    fs::remove_file(folder.path("lib.wat")).unwrap();
    let code = folder.text("report runs --function *");
    assert!(code.contains("i64.const 77") && code.contains("call"), "{code}");
}

#[test]
fn a_folder_that_cannot_be_used_is_found_before_the_program_starts() {
    let (folder, elsewhere) = (Folder::with_app(APP), Folder::new());
    folder.stoker("profile -o app.wat/ --invoke trap app.wat").refuses(&["cannot write app.wat/"]);
    folder.write("runs/notes.txt", "");
    folder.stoker("profile -o runs app.wat").refuses(&["cannot write runs", "end its name with a slash"]);
    symlink(elsewhere.path(""), folder.path("link")).unwrap();
    folder.stoker("profile --dir . -o link/ app.wat").refuses(&["the program may have made it"]);

    symlink(elsewhere.path(""), folder.path("runs/modules")).unwrap();
    folder.stoker("profile -q -o runs/ app.wat").refuses(&["cannot write", "modules"]);
    assert_eq!(entries(&elsewhere, ""), [""; 0]);
}

#[test]
fn what_cannot_be_reported_is_named() {
    let folder = Folder::with_app(APP);
    folder.write("runs/._app.profile", "not a profile");
    folder.stoker("report runs").refuses(&["the folder runs has no profiles"]);
    folder.stoker("profile -q -o runs/ app.wat").status(0);
    assert!(line_with(&folder.text("report runs"), "app.wat adds nothing").contains("stoker merge"));
    folder.stoker("report runs --fail-under 0%").status(1).says(&["no source lines"]);
    folder.stoker("report runs gone").refuses(&["gone", "No such file"]);
    folder.stoker("report runs --coverage --format pprof").refuses(&["text, json, html or lcov"]);
    folder.stoker("report runs --fail-under 0.8").status(2).says(&["not a fraction"]);
    folder.stoker("report runs --exclude [").status(2).says(&["--exclude"]);

    folder.write("other.wat", r#"(module (func (export "_start")))"#);
    folder.stoker("profile -q -o other.profile other.wat").status(0);
    folder.stoker("report runs other.profile --format csv").refuses(&["only coverage joins several"]);
    folder.stoker("profile -q --time -o time.profile app.wat").status(0);
    folder.stoker("report runs time.profile").refuses(&["time.profile", "no instruction counts"]);
    folder.write("runs/cut.profile", &folder.read("other.profile")[..70]);
    folder.stoker("report runs").refuses(&["cut.profile", "truncated"]);
}

#[test]
fn modules_are_joined_by_line_function_and_branch() {
    let Some(folder) = suite() else { return };
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [2, 2, 1, 1, 1, 0, 2]);
    let text = folder.text("report runs");
    assert!(text.starts_with("2 runs of 2 modules covered 92.3%: 12 of 13 lines in 3 files.\n"), "{text}");
    assert!(
        line_with(&text, "src/sign.c").split_whitespace().eq(["85.7%", "6/7", "1/1", "3/4", "src/sign.c"]),
        "{text}"
    );
    assert!(text.ends_with("lines that never ran\nsrc/sign.c: 6\n"), "{text}");
    let tracefile = folder.text("report runs --format lcov");
    assert!(tracefile.contains("FNDA:2,sign\n") && tracefile.contains("BRF:4\nBRH:3\n"), "{tracefile}");

    // A profile counts once, however often it is named.
    let profiles = entries(&folder, "runs").into_iter().filter(|name| name != "modules").map(|it| format!("runs/{it}"));
    let profiles = profiles.collect::<Vec<_>>().join(" ");
    assert_eq!(folder.text(&format!("report {profiles}")), text);
    assert_eq!(folder.text(&format!("report runs {profiles} ./runs/")), text);
}

#[test]
fn the_threshold_is_exact_and_the_report_is_still_written() {
    let Some(folder) = suite() else { return };
    folder.stoker("report runs --include src --fail-under 85.7%").status(0);
    let ran = folder.stoker("report runs --include src --fail-under 85.72% --format lcov -o out.info").status(1);
    ran.says(&["85.7% of 7 lines", "under 85.72%", "1 more"]);
    assert!(folder.read("out.info").ends_with(b"LF:7\nLH:6\nend_of_record\n"));
    folder.stoker("report runs --exclude src --fail-under 100%").status(0);
    let ran = folder.stoker("report runs --include scr --fail-under 1.0%").status(1).says(&["no source lines"]);
    assert!(ran.stdout.contains("`scr` matches no source file"), "{ran:?}");
    folder.stoker("report runs -o src/sign.c").refuses(&["one of this command's inputs"]);
}

#[test]
fn libraries_are_left_out_unless_they_are_asked_for() {
    let Some(folder) = suite() else { return };
    folder.write("vendor/zip/zip.c", "int zip(void) { return 1; }\n");
    folder.write("out/made.c", "int made(void) { return 1; }\n");
    folder.write("out/CACHEDIR.TAG", "");
    run_test(&folder, "more", 5, "vendor/zip/zip.c out/made.c -Wl,--no-gc-sections");
    assert_eq!(files(&folder, "runs --exclude tests"), ["src/sign.c"]);
    assert!(folder.text("report runs").contains("the files in out/, vendor/ are left out"));
    assert_eq!(files(&folder, "runs --include vendor --include a*.c"), ["tests/above.c", "vendor/zip/zip.c"]);
    assert_eq!(files(&folder, "runs --include tests --exclude **/[ab]*.c"), ["tests/more.c"]);
}

#[test]
fn a_file_is_one_whatever_path_led_the_compiler_to_it() {
    let Some(folder) = suite() else { return };
    symlink("src", folder.path("alias")).unwrap();
    folder.tool("clang --target=wasm32-wasi -g tests/above.c alias/sign.c -o test.wasm").status(0);
    folder.stoker("profile -q -o runs/ test.wasm").status(0);
    assert_eq!(files(&folder, "runs --exclude tests"), ["src/sign.c"]);
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [3, 3, 1, 2, 2, 0, 3]);

    // A checkout may change the line ends.
    folder.write("src/sign.c", format!("\u{feff}{}", SIGN.replace('\n', "\r\n")));
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [3, 3, 1, 2, 2, 0, 3]);
}

#[test]
fn the_counts_of_an_earlier_text_are_never_used() {
    let Some(folder) = suite() else { return };
    folder.write("src/sign.c", format!("// A line more.\n{SIGN}"));
    // What is left is wholly covered, but that must not pass.
    let ran = folder.stoker("report runs --fail-under 90%").status(1).says(&["src/sign.c has changed"]);
    assert!(ran.stdout.contains("100.0%") && ran.stdout.contains("src/sign.c changed since"), "{ran:?}");

    run_test(&folder, "above", 5, "");
    // The other test has not been run again.
    assert_eq!(counts(&folder, "runs", "tests/below.c"), [0, 0, 0]);
    folder.stoker("report runs --fail-under 80%").status(1).says(&["61.5% of 13 lines"]);
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [1, 1, 0, 1, 1, 0, 1]);
    assert!(folder.text("report runs --include src --fail-under 70%").contains("leaves out 2 runs"));

    // This edit leaves the module as it was.
    folder.write("src/sign.c", format!("// Other words.\n{SIGN}"));
    run_test(&folder, "above", 5, "");
    assert_eq!(counts(&folder, "runs", "src/sign.c"), [1, 1, 0, 1, 1, 0, 1]);
}

//! Lines from a debug file, from split DWARF and from Go's own table, and advice for a module that has none.

use std::collections::BTreeMap;
use std::fs;

use stoker_report::SourceFiles;

use crate::consumers::{first_number, installed, line_with};
use crate::support::{Folder, TRAPPED};

pub const RECORDS: &str = include_str!("../programs/records.go");
const TURNS: &str = include_str!("../programs/turns.go");

/// The number of the line that has `piece`.
pub fn number_of(text: &str, piece: &str) -> u32 {
    text.lines().position(|line| line.contains(piece)).unwrap() as u32 + 1
}

impl Folder {
    /// Appends a section that names a side file to `app.wasm`.
    pub fn name_side_file(&self, section: &str, url: &str) {
        let sized = |bytes: &[u8]| [&[bytes.len() as u8 | 0x80, (bytes.len() >> 7) as u8], bytes].concat();
        let contents = [sized(section.as_bytes()), sized(url.as_bytes())].concat();
        self.write("app.wasm", [self.read("app.wasm"), vec![0], sized(&contents)].concat());
    }

    /// The executions of each line of one file, in the profile that has the default name.
    pub fn executions(&self, file: &str, options: &str) -> BTreeMap<u32, u64> {
        let tracefile = self.text(&format!("report --format lcov {options}"));
        let record = tracefile.split("end_of_record").find(|record| record.contains(&format!("{file}\n")));
        let lines = record.unwrap_or_default().lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(','));
        lines.map(|(line, count)| (line.parse().unwrap(), count.parse().unwrap())).collect()
    }

    /// A folder that holds `main.go`, and `app.wasm` built from it.
    fn with_go(source: &str, flags: &[&str]) -> Self {
        let folder = Self::new();
        folder.write("main.go", source);
        folder.tool_with(&[&["go-wasm", "build", "-o", "app.wasm"], flags, &["main.go"]].concat()).status(0);
        folder
    }

    /// Moves the DWARF of `app.wasm` to a debug file, as Emscripten does.
    fn separate_dwarf(&self, url: &str) {
        self.write(url, self.read("app.wasm"));
        self.tool("llvm-objcopy --strip-all app.wasm").status(0);
        self.name_side_file("external_debug_info", url);
    }

    /// Builds `words.c` with inlining and some more flags.
    fn build_words(&self, flags: &str) {
        self.tool(&format!("clang --target=wasm32-wasi -O2 -c words.c {flags}")).status(0);
        self.tool("clang --target=wasm32-wasi words.o -o app.wasm").status(0);
    }

    /// Profiles `app.wasm`, and gives its tracefile.
    fn trace(&self) -> String {
        self.stoker("profile app.wasm").status(0);
        self.text("report --format lcov")
    }
}

#[test]
fn a_debug_file_gives_the_lines_and_names_that_the_module_had() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let folder = Folder::with_words();
    let expected = folder.trace();
    assert!(expected.contains("FNDA:2000,remember"), "{expected}");
    folder.separate_dwarf("app.debug.wasm");
    assert_eq!(folder.trace(), expected);
    folder.stoker("profile app.wasm").status(0).says(&["words.c:23  same"]);
    folder.stoker("report --format lcov -o app.debug.wasm").refuses(&["inputs"]);

    folder.tool("llvm-objcopy --only-keep-debug app.debug.wasm").status(0);
    assert_eq!(folder.trace(), expected);

    // The debug file comes before whatever DWARF the module has kept.
    let remnant = wat::parse_str(r#"(module (@custom ".debug_info" "junk"))"#).unwrap();
    folder.write("app.wasm", [&folder.read("app.wasm"), &remnant[8..]].concat());
    assert_eq!(folder.trace(), expected);
}

#[test]
fn names_come_from_wherever_the_debug_file_is_found() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let (folder, elsewhere) = (Folder::with_words(), Folder::new());
    let has_names = |folder: &Folder, module: &str| {
        folder.stoker(&format!("profile {module}")).status(0).says(&["words.c:23"]);
        assert!(folder.profile()["functions"].as_array().unwrap().iter().any(|it| it["name"] == "__main_argc_argv"));
        folder.stoker(&format!("profile --only __main_argc_argv {module}")).status(0);
    };
    folder.separate_dwarf("debug/app.debug.wasm");
    has_names(&folder, "app.wasm");

    // Beside the file that a link leads to, but no further from it.
    std::os::unix::fs::symlink(folder.path("app.wasm"), elsewhere.path("link.wasm")).unwrap();
    elsewhere.stoker("profile link.wasm").status(0).says(&["was not found at debug/app.debug.wasm"]);
    fs::rename(folder.path("debug/app.debug.wasm"), folder.path("app.debug.wasm")).unwrap();
    has_names(&elsewhere, "link.wasm");

    let module = stoker::read_module(&folder.path("app.wasm")).unwrap();
    elsewhere.write("kept.wasm", module.bytes());
    let pack = SourceFiles::here().pack_side_files(&module).unwrap();
    fs::write(SourceFiles::pack_path(&elsewhere.path("kept.wasm")), pack).unwrap();
    has_names(&elsewhere, "kept.wasm");
}

#[test]
fn a_debug_file_that_cannot_be_used_is_named_and_the_counts_stay() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.separate_dwarf("app.debug.wasm");
    let (module, whole) = (folder.read("app.wasm"), folder.read("app.debug.wasm"));
    folder.stoker("profile app.wasm").status(0);
    let total = folder.total();
    folder.build_words("-g");
    folder.tool("llvm-objcopy --only-keep-debug app.wasm codeless.wasm").status(0);
    let (foreign, codeless) = (folder.read("app.wasm"), folder.read("codeless.wasm"));
    folder.write("app.wasm", &module);
    let mut spoiled = whole.clone();
    let lines = whole.windows(12).position(|bytes| bytes == b"\x0b.debug_line").unwrap() + 12;
    spoiled[lines..lines + 8].fill(0xfe);

    let check = |problem: &str| {
        let ran = folder.stoker("profile app.wasm").status(0).says(&["the debug file app.debug.wasm", problem]);
        assert!(!ran.stderr.contains("words.c") && !ran.stderr.contains("-g"), "{ran:?}");
        assert_eq!(folder.total(), total);
    };
    for (contents, problem) in [
        (&whole[..whole.len() / 2], "is damaged"),
        (b"", "is damaged"),
        (&module, "has no DWARF"),
        (&foreign, "another build"),
        (&codeless, "another build"),
    ] {
        folder.write("app.debug.wasm", contents);
        check(problem);
    }
    folder.write("app.debug.wasm", spoiled);
    let ran = folder.stoker("profile app.wasm").status(0).says(&["app.debug.wasm", "is damaged"]);
    assert!(!ran.stderr.contains(" -g"), "{ran:?}");
    fs::remove_file(folder.path("app.debug.wasm")).unwrap();
    check("was not found at app.debug.wasm or beside app.wasm");
}

#[test]
fn a_debug_file_is_read_only_where_the_user_says() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let (folder, outside) = (Folder::with_words(), Folder::new());
    let path = outside.path("app.debug.wasm");
    folder.separate_dwarf(path.to_str().unwrap());
    std::os::unix::fs::symlink(&path, folder.path("app.debug.wasm")).unwrap();
    let ran = folder.stoker("profile app.wasm").status(0).says(&["app.debug.wasm was not found", "--source-root"]);
    assert!(!ran.stderr.contains("words.c") && !ran.stderr.contains("remember"), "{ran:?}");
    assert!(folder.executions("words.c", &format!("--source-root {}", outside.path("").display()))[&23] > 2000);
}

#[test]
fn dwarf_that_was_left_behind_by_a_rewrite_gives_no_lines() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.tool("llvm-objcopy --only-section=.debug_* app.wasm dwarf.wasm").status(0);
    folder.build_words("");
    folder.tool("llvm-objcopy --strip-debug app.wasm").status(0);
    folder.write("app.wasm", [&folder.read("app.wasm"), &folder.read("dwarf.wasm")[8..]].concat());
    let ran = folder.stoker("profile app.wasm").status(0).says(&["the DWARF in app.wasm does not fit the code"]);
    assert!(!ran.stderr.contains("words.c"), "{ran:?}");
}

#[test]
fn split_dwarf_gives_what_whole_dwarf_does() {
    if !installed(&["clang", "llvm-dwp"]) {
        return;
    }
    let folder = Folder::with_words();
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        folder.build_words(version);
        let expected = folder.trace();
        assert!(expected.contains("FNDA:2000,remember"), "{expected}");
        folder.build_words(&format!("{version} -gsplit-dwarf"));
        assert_eq!(folder.trace(), expected);

        folder.tool("llvm-dwp -e app.wasm -o app.wasm.dwp").status(0);
        fs::remove_file(folder.path("words.dwo")).unwrap();
        assert_eq!(folder.trace(), expected);

        folder.write("app.wasm.dwp", "junk");
        folder.stoker("profile app.wasm").status(0).says(&["words.c:23", "app.wasm.dwp is damaged"]);
        fs::remove_file(folder.path("app.wasm.dwp")).unwrap();
        folder.stoker("profile app.wasm").status(0).says(&["words.c:23", "words.dwo was not found"]);
    }
}

#[test]
fn a_copy_of_a_module_takes_its_side_files_in_one_pack() {
    if !installed(&["clang", "llvm-objcopy"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.build_words("-g -gsplit-dwarf");
    let expected = folder.trace();
    folder.separate_dwarf("app.debug.wasm");
    let module = stoker::read_module(&folder.path("app.wasm")).unwrap();
    assert_eq!(SourceFiles::default().pack_side_files(&module), None);
    let pack = SourceFiles::here().pack_side_files(&module).unwrap();
    folder.stoker("profile app.wasm").status(0);

    folder.write("kept/1.wasm", module.bytes());
    fs::write(SourceFiles::pack_path(&folder.path("kept/1.wasm")), pack).unwrap();
    ["app.wasm", "app.debug.wasm", "words.dwo"].iter().for_each(|name| fs::remove_file(folder.path(name)).unwrap());
    assert_eq!(folder.text("report --format lcov --module kept/1.wasm"), expected);
}

#[test]
fn go_has_its_own_names_lines_and_loops() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let at = |piece| number_of(RECORDS, piece);
    for flags in [&[][..], &["-ldflags=-s -w"], &["-gcflags=-N -l"]] {
        let folder = Folder::with_go(RECORDS, flags);
        let summary = folder.stoker("profile app.wasm").status(0).stderr;
        assert!(!summary.contains("line table"), "{summary}");
        let loops = summary.split_once("loop at").unwrap().1;
        let row = line_with(loops, &format!("main.go:{}  main.(*Rec).encode", at("the loop")));
        assert_eq!(row.split_whitespace().collect::<Vec<_>>()[2..4], ["500", "5,500"], "{summary}");

        let executions = folder.executions("main.go", "");
        for (piece, expected) in [
            ("func (r *Rec)", 500),
            ("the loop", 5500),
            ("two tests", 5000),
            ("a letter", 4500),
            ("never", 0),
            ("blocks", 500),
            ("resumes", 501),
            ("the call", 500),
        ] {
            assert_eq!(executions.get(&at(piece)), Some(&expected), "{piece} with {flags:?}");
        }
        assert!(folder.text("report --function main.(*Rec).encode").contains("// a letter"));
    }
}

#[test]
fn go_has_no_loop_or_line_that_its_source_lacks() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let (folder, at) = (Folder::with_go(TURNS, &[]), |piece| number_of(TURNS, piece));
    folder.stoker("profile app.wasm").status(0);
    let executions = folder.executions("main.go", "");
    assert_eq!(["the long loop", "sends", "waits"].map(|piece| executions[&at(piece)]), [101, 100, 3]);
    assert_eq!(executions.get(&at("package main")), None);

    let summary = folder.text("report --top 1000");
    let loops = summary.split_once("loop at").unwrap().1.split("\n\n").next().unwrap();
    let entries_and_iterations = |row: &str| [2, 3].map(|at| first_number(row.split_whitespace().nth(at).unwrap()));
    for row in loops.lines().skip(1) {
        let [entries, iterations] = entries_and_iterations(row);
        assert!(0 < entries && entries <= iterations, "{row}");
    }
    for (piece, expected) in [("the long loop", [1, 101]), ("always blocks", [1, 41])] {
        assert_eq!(entries_and_iterations(line_with(loops, &format!(" main.go:{} ", at(piece)))), expected);
    }
}

#[test]
fn go_functions_are_chosen_and_traced_by_their_names() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let (folder, at) = (Folder::with_go(RECORDS, &[]), |piece| number_of(RECORDS, piece));
    folder.stoker("profile --only main.(*Rec).encode app.wasm").status(0).says(&["500  main.(*Rec).encode"]);

    // Fuel that is ample for all that comes before the endless loop.
    folder.stoker("run --fuel 50000000 app.wasm forever").status(TRAPPED).says(&[
        "main.spin at main.go:",
        &format!("main.wait (inlined) at main.go:{}\n", at("in an inlined function")),
        &format!("main.main at main.go:{}\n", at("the last line")),
    ]);
}

#[test]
fn a_damaged_go_table_costs_only_the_lines() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let folder = Folder::with_go(RECORDS, &[]);
    let mut module = folder.read("app.wasm");
    // The program itself reads the paths of its files only for a traceback.
    let start = module.windows(9).position(|bytes| bytes == b"/main.go\0").unwrap();
    module[start] = 0xff;
    folder.write("app.wasm", module);
    let ran = folder.stoker("profile app.wasm").status(0);
    let ran = ran.says(&["500  main.(*Rec).encode", "app.wasm: Go's line table is damaged"]);
    assert!(!ran.stderr.contains("main.go") && !ran.stderr.contains(" -g"), "{ran:?}");
}

#[test]
fn advice_fits_the_producer() {
    let producers = |name: &str| format!(r#"(@producers (processed-by "{name}" "1"))"#);
    for (sign, advice) in [
        (producers("rustc"), "debug = true"),
        (producers("clang"), "compile it with -g"),
        (producers("TinyGo"), "-no-debug"),
        (producers("Go cmd/compile"), "as Go built it"),
        (r#"(import "env" "emscripten_memcpy_js" (func))"#.into(), "-gsource-map"),
        (r#"(import "dart2wasm" "_1" (func))"#.into(), "--no-source-maps"),
        (r#"(import "js_code" "kotlin.wasm.internal.throwJsError" (func))"#.into(), "Gradle"),
        (r#"(import "env" "abort" (func (param i32 i32 i32 i32)))"#.into(), "asc --sourceMap"),
        (String::new(), "debug information or a source map"),
    ] {
        let folder = Folder::with_app(format!(r#"(module {sign} (func (export "_start") nop))"#));
        folder.stoker("profile --unknown-imports trap app.wat").status(0);
        folder.stoker("report --format lcov").says(&["no source lines", advice]);
    }
}

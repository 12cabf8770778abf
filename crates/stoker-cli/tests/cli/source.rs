//! Source lines, from the DWARF of programs that clang has built.

use std::collections::BTreeMap;
use std::fs;

use crate::consumers::{first_number, installed, line_with};
use crate::support::Folder;

/// Changes some bytes of a custom section, `skip` bytes from the start of its name.
fn overwrite(folder: &Folder, section: &str, skip: usize, junk: &[u8]) {
    let mut module = folder.read("app.wasm");
    let name = [&[section.len() as u8], section.as_bytes()].concat();
    let start = module.windows(name.len()).rposition(|bytes| bytes == name).unwrap() + skip;
    module[start..][..junk.len()].copy_from_slice(junk);
    folder.write("app.wasm", module);
}

#[test]
fn line_counts_agree_with_gcov() {
    if !installed(&["clang", "gcc", "gcov"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile app.wasm oops").status(3).says(&["words.c:23  same"]);
    let tracefile = folder.text("report --format lcov");
    let ours: BTreeMap<_, _> = tracefile.lines().filter_map(|line| line.strip_prefix("DA:")?.split_once(',')).collect();

    folder.tool("gcc --coverage -O0 words.c -o words").status(0);
    folder.tool_with(&[folder.path("words").to_str().unwrap(), "oops"]).status(3);
    let mut agreed = 0;
    for line in folder.tool("gcov --stdout words.c").status(0).stdout.lines() {
        let [count, number, text] = line.splitn(3, ':').map(str::trim).collect::<Vec<_>>()[..] else { continue };
        let theirs = (count != "-").then(|| count.trim_end_matches('*').replace("#####", "0"));
        match (theirs.as_deref(), ours.get(number)) {
            (Some(theirs), Some(&ours)) if theirs == ours => agreed += 1,
            (None, None) => {}
            (Some(_), None) if text.starts_with("case ") => {}
            (None, Some(_)) if text == "}" => {}
            // The two C libraries sort differently.
            (Some(_), Some(_)) if text.contains("int ascending") => {}
            counts => panic!("{counts:?} for {line}"),
        }
    }
    assert_eq!(agreed, 42);
}

#[test]
fn inlined_cpp_keeps_its_names_and_lines() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::new();
    folder.write("shapes.cpp", include_str!("../programs/shapes.cpp"));
    folder.tool("clang --target=wasm32-wasi -g -O2 -fno-exceptions -fno-rtti shapes.cpp -o app.wasm").status(0);
    // Without a name section, the names can only come from DWARF.
    overwrite(&folder, "name", 1, b"none");
    let ran = folder.stoker("profile app.wasm").status(0);
    ran.says(&[
        "2,865,000  96.3%  3,000  geometry::Square::area(unsigned int, unsigned int) const",
        "shapes.cpp:9  unsigned int geometry::churn<",
        "loop at",
        "shapes.cpp:8",
        "75.0%",
        "→ geometry::Square",
    ]);

    let text = folder.text("report --function geometry::S*const");
    assert!(text.contains("inlined: unsigned int geometry::churn<unsigned int, 50>"), "{text}");
    let cost = |piece| first_number(line_with(&text, piece));
    assert!(cost("the call that is inlined") > cost("the hot line"), "{text}");
    assert!(folder.text("report --function Square --instructions").contains("i32.xor"));
    let inlined = folder.text("report --function churn");
    assert!(inlined.contains("the hot line") && !inlined.contains("the call that is inlined"), "{inlined}");
    folder.stoker("report --function Circle").refuses(&["no function that ran matches `Circle`"]);
}

#[test]
fn source_is_read_only_where_the_user_says() {
    if !installed(&["clang"]) {
        return;
    }
    let (built, elsewhere) = (Folder::with_words(), Folder::new());
    built.write("words.c", [&built.read("words.c")[..], "/* café */".as_bytes()].concat());
    elsewhere.write("app.wasm", built.read("app.wasm"));
    elsewhere.stoker("profile app.wasm").status(0);
    let show = |options: &str| elsewhere.text(&format!("report --function same {options}"));
    let text = show("");
    assert!(
        !text.contains("the hot line") && text.contains("words.c:23") && text.contains("note: no source"),
        "{text}"
    );

    let root = fs::canonicalize(built.path("")).unwrap().display().to_string();
    assert!(show(&format!("--source-root {root}")).contains("the hot line"));
    let legacy = include_str!("../../../../examples/words.c").replace('\n', "\r\n").into_bytes();
    elsewhere.write("moved/words.c", [&legacy[..], b"/* caf\xe9 */"].concat());
    assert!(show(&format!("--remap {root}=moved")).contains("23    while (*a && *a == *b) { // the hot line  ["));

    for format in ["html", "json"] {
        let line = format!("report --format {format} --remap {root}=moved -o moved/words.c");
        elsewhere.stoker(&line).refuses(&["moved/words.c", "inputs"]);
    }
    assert!(elsewhere.read("moved/words.c").starts_with(&legacy));
}

#[test]
fn damaged_dwarf_costs_only_the_lines() {
    if !installed(&["clang"]) {
        return;
    }
    for section in [".debug_info", ".debug_abbrev", ".debug_line"] {
        let folder = Folder::with_words();
        overwrite(&folder, section, section.len() + 1, &[0xfe; 600]);
        folder.stoker("profile app.wasm").status(0).says(&["same", "DWARF is damaged"]);
        for format in ["html", "lcov", "callgrind", "pprof", "csv"] {
            folder.stoker(&format!("report --format {format}")).status(0);
        }
    }
}

#[test]
fn a_module_that_has_moved_must_be_the_same() {
    let folder = Folder::with_app(r#"(module (func (export "_start") (nop)))"#);
    folder.stoker("profile app.wat").status(0);
    fs::rename(folder.path("app.wat"), folder.path("moved.wat")).unwrap();
    assert!(folder.text("report").contains("app.wat is gone"));
    folder.stoker("report --function helper").refuses(&["inlined", "app.wat is gone", "--module"]);
    folder.write("app.wat", "(module)");
    folder.stoker("report --function _start").refuses(&["has changed", "--module"]);
    folder.stoker("report --module app.wat").refuses(&["a different module"]);
    assert!(folder.text("report --function _start --module moved.wat").contains("nop"));
}

#[test]
fn inlined_loops_stay_with_the_function_that_has_them() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.tool("clang --target=wasm32-wasi -g -O2 words.c -o app.wasm").status(0);
    let summary = folder.stoker("profile --stacks app.wasm").status(0);
    let summary = summary.says(&["loop at", "words.c:31  remember, inlined in main", "words.c:23  same, inlined in"]);
    assert!(!summary.stderr.contains("_start"), "{summary:?}");
    let text = folder.text("report --function main");
    assert!(line_with(&text, "remember(word);").contains(" 2,000 ") && text.contains("line  words.c\n"), "{text}");
}

#[test]
fn what_is_inlined_from_a_library_is_laid_at_the_line_that_called_it() {
    if !installed(&["clang"]) {
        return;
    }
    let (folder, library) = (Folder::new(), Folder::new());
    library.write("mix.h", "static inline unsigned mix(unsigned x) { return (x * x + 7) ^ (x >> 3) ^ (x << 5); }");
    let turns = "#pragma nounroll\nfor (int i = 0; i < 9000; i++) x = mix(x);";
    folder.write("app.c", format!("#include <mix.h>\nint main(int x, char **_) {{\n{turns}\nreturn x == 0; }}"));
    let root = library.path("").display().to_string();
    folder.tool(&format!("clang --target=wasm32-wasi -g -O2 -I {root} app.c -o app.wasm")).status(0);
    let summary = folder.stoker("profile app.wasm").status(0).says(&["app.c:4"]).stderr;
    assert!(!summary.contains("mix.h"), "{summary}");
    assert!(line_with(&folder.text("report --function main"), "x = mix(x)").contains(" 9,000 "));
    assert!(folder.text(&format!("report --source-root {root}")).contains("mix.h:1  mix, inlined in main"));
}

#[test]
fn a_program_built_without_lines_is_told_so() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    assert!(!folder.stoker("profile app.wasm").status(0).stderr.contains("DWARF"));
    folder.tool("clang --target=wasm32-wasi words.c -o app.wasm").status(0);
    folder.stoker("profile app.wasm").status(0).says(&["same", "the hottest function has no DWARF", "-g"]);

    folder.write("stale.wat", r#"(module (func (export "_start")) (@custom ".debug_info" "\00\00\00\00"))"#);
    folder.stoker("profile stale.wat").status(0);
    let ran = folder.stoker("report --format lcov").status(0).prints("").says(&["stale.wat: its DWARF is damaged"]);
    assert!(!ran.stderr.contains("-g"), "{ran:?}");
}

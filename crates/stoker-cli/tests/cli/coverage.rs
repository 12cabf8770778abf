//! The functions of an lcov tracefile, and what lcov 1 and lcov 2 make of it.

use std::collections::BTreeMap;

use crate::consumers::installed;
use crate::support::Folder;

/// A function's name, the line at which it is defined, and its calls.
type Function = (String, usize, u64);

fn functions(tracefile: &str) -> Vec<Function> {
    let records = |kind| tracefile.lines().filter_map(move |line| line.strip_prefix(kind)?.split_once(','));
    let function = |((listed_at, name), (calls, _)): ((&str, &str), (&str, &str))| {
        let line = name.rsplit_once(" (line ").map_or(listed_at, |(_, line)| line.trim_end_matches(')'));
        (name.into(), line.parse().unwrap(), calls.parse().unwrap())
    };
    records("FN:").zip(records("FNDA:")).map(function).collect()
}

/// Both versions must take the tracefile with no error ignored, and count the functions that it has.
pub fn check_with_lcov(folder: &Folder, tracefile: &str) {
    folder.write("out.info", tracefile);
    let functions = functions(tracefile);
    let called = functions.iter().filter(|function| function.2 != 0).count();
    for genhtml in ["genhtml", "genhtml-2"] {
        let ran = folder.tool(&format!("{genhtml} --branch-coverage -o coverage out.info")).status(0);
        assert!(ran.stdout.contains(&format!("({called} of {} function", functions.len())), "{ran:?}\n{tracefile}");
    }
}

/// Builds a program at each level, and compares the calls with those that its comments give.
fn check_program(name: &str, source: &str, compiler: &str, levels: &[&str], run: &str) -> Vec<Function> {
    let folder = Folder::new();
    folder.write(name, source);
    let comment = |line: &str| line.rsplit_once("// ")?.1.strip_suffix(" calls")?.parse().ok();
    let expected: BTreeMap<usize, u64> =
        (1..).zip(source.lines()).filter_map(|(n, it)| Some((n, comment(it)?))).collect();
    let mut unoptimised = Vec::new();
    for level in levels {
        folder.tool(&format!("{compiler} -g {level} {name} -o app.wasm")).status(0);
        folder.stoker(&format!("profile {run} app.wasm")).status(0);
        let tracefile = folder.text("report --format lcov");
        check_with_lcov(&folder, &tracefile);
        let mut calls: BTreeMap<usize, u64> = BTreeMap::new();
        functions(&tracefile).into_iter().for_each(|(_, line, count)| *calls.entry(line).or_default() += count);
        if unoptimised.is_empty() {
            assert_eq!(calls, expected, "{tracefile}");
            unoptimised = functions(&tracefile);
        }
        // An optimiser may leave nothing of a function.
        assert!(calls.len() >= expected.len() / 2, "{level}: {tracefile}");
        assert!(calls.iter().all(|(line, &count)| count == expected[line]), "{level}: {tracefile}");
    }
    unoptimised
}

#[test]
fn a_c_function_has_its_calls_whether_or_not_it_is_inlined() {
    if installed(&["clang", "genhtml", "genhtml-2"]) {
        let (source, levels) = (include_str!("../programs/coverage.c"), ["-O0", "-O1", "-O2", "-Os -gdwarf-5"]);
        let functions = check_program("app.c", source, "clang --target=wasm32-wasi", &levels, "");
        assert!(functions.iter().map(|it| &it.0).eq(["bump", "steps", "unreached", "leave", "main"]), "{functions:?}");
    }
}

#[test]
fn overloads_templates_and_lambdas_are_each_a_function() {
    if installed(&["clang", "genhtml", "genhtml-2"]) {
        let (source, levels) = (include_str!("../programs/coverage.cpp"), ["-O0", "-O1", "-O2", "-O2 -flto"]);
        check_program("app.cpp", source, "clang --target=wasm32-wasi -fno-exceptions", &levels, "");
    }
}

#[test]
fn rust_closures_are_told_apart_and_generic_copies_are_summed() {
    if installed(&["rustc-wasm", "genhtml", "genhtml-2"]) {
        let levels = ["-Copt-level=0", "-Copt-level=1", "-Copt-level=3 -Clto"];
        let (source, compiler) = (include_str!("../programs/coverage.rs"), "rustc-wasm --crate-type cdylib");
        let functions = check_program("app.rs", source, compiler, &levels, "--invoke run");
        assert!(functions.contains(&("app::run::{closure#1} (line 26)".into(), 26, 0)), "{functions:?}");
    }
}

#[test]
fn functions_of_one_name_stay_apart() {
    if !installed(&["clang", "genhtml", "genhtml-2"]) {
        return;
    }
    let folder = Folder::new();
    let both = "#ifdef A\nstatic int pick(void) { return 1; }\n#else\nstatic int pick(void) { return 2; }\n#endif\n";
    folder.write("pick.h", both);
    folder.write("a.c", "#define A\n#include \"pick.h\"\nint b(void);\nint main(void) { return pick() ? 0 : b(); }\n");
    folder.write("b.c", "#include \"pick.h\"\nint b(void) { return pick(); }\n");
    folder.tool("clang --target=wasm32-wasi -g a.c b.c -o app.wasm").status(0);
    folder.stoker("profile app.wasm").status(0);
    let tracefile = folder.text("report --format lcov");
    assert!(tracefile.contains("FNDA:1,pick (line 2)\nFNDA:0,pick (line 4)\nFNF:2\nFNH:1\n"), "{tracefile}");
    check_with_lcov(&folder, &tracefile);
}

#[test]
fn tracefiles_add_up_whether_or_not_a_lambda_ran() {
    if !installed(&["clang", "lcov-2", "genhtml-2"]) {
        return;
    }
    let folder = Folder::new();
    folder.write("app.cpp", "int main(int n, char **) {\n  auto f = [] { return 0; };\n  return n > 1 ? f() : 0;\n}\n");
    folder.tool("clang --target=wasm32-wasi -g app.cpp -o app.wasm").status(0);
    for (name, arguments) in [("without", ""), ("with", "more")] {
        folder.stoker(&format!("profile app.wasm {arguments}")).status(0);
        folder.stoker(&format!("report --format lcov -o {name}.info")).status(0);
    }
    folder.tool("lcov-2 --branch-coverage -a without.info -a with.info -o sum.info").status(0);
    let ran = folder.tool("genhtml-2 --branch-coverage -o coverage sum.info").status(0);
    assert!(ran.stdout.contains("(2 of 2 functions)"), "{ran:?}");
}

#[test]
fn with_no_source_at_hand_no_library_is_listed() {
    if !installed(&["clang"]) {
        return;
    }
    let (built, elsewhere) = (Folder::with_words(), Folder::new());
    elsewhere.write("app.wasm", built.read("app.wasm"));
    elsewhere.stoker("profile app.wasm").status(0);
    elsewhere.stoker("report --format lcov").status(0).prints("").says(&[
        "tracefile is empty",
        "no source",
        "--source-root",
    ]);
}

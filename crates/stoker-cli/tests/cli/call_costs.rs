//! What a report says that a call cost.

use crate::consumers::{first_number, installed, line_with};
use crate::support::Folder;

impl Folder {
    /// A profile of `calls.c`, with stacks.
    pub fn with_calls() -> Self {
        let folder = Self::new();
        folder.write("calls.c", include_str!("../programs/calls.c"));
        folder.tool("clang --target=wasm32-wasi -g -O0 calls.c -o app.wasm").status(0);
        folder.stoker("profile --stacks app.wasm").status(0);
        folder
    }
}

fn inclusive(folder: &Folder, name: &str) -> u64 {
    let csv = folder.text("report --format csv");
    line_with(&csv, &format!(",{name},")).split(',').nth(5).unwrap().parse().unwrap()
}

/// What a row of source has in its calls: its first column, less its third.
fn in_calls(row: &str) -> u64 {
    let cells: Vec<_> = row.split_whitespace().collect();
    first_number(cells[0].trim_start_matches('≈')) - first_number(cells[2])
}

#[test]
fn a_line_has_the_cost_of_its_calls() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_calls();
    let (dear, shared) = (inclusive(&folder, "dear"), inclusive(&folder, "shared"));
    let text = folder.text("report --function work");
    for (comment, cost, is_estimate) in [
        ("// the inlined call", dear, false),
        ("// in the wrapper", dear, false),
        ("// once", shared / 4, true),
        ("// three times", shared / 4 * 3, true),
        ("i < 3;", 0, false),
    ] {
        let row = line_with(&text, comment);
        assert_eq!((in_calls(row), row.contains('≈')), (cost, is_estimate), "{text}");
    }
    assert!(line_with(&text, "// the inlined call").contains("  [dear ") && text.contains("note: ≈ marks"), "{text}");
    let (_, with_calls) = text.lines().next().unwrap().split_once("; ").unwrap();
    assert_eq!(first_number(with_calls), inclusive(&folder, "work"));

    let summary = folder.text("report");
    let (_, calls) = summary.split_once("call at").unwrap();
    assert_eq!(first_number(line_with(calls, "calls.c:13  dear")), dear);

    folder.stoker("profile app.wasm").status(0);
    assert!(!folder.text("report --function work").contains("with calls"));
}

/// `$even` and `$odd` execute 6 instructions when they call, and `$even` 2 when it does not.
const RECURSIVE: &str = r#"
    (func $even (param i32) (if (local.get 0) (then (call $odd (i32.sub (local.get 0) (i32.const 1))))))
    (func $odd (param i32) (if (local.get 0) (then (call $even (i32.sub (local.get 0) (i32.const 1))))))
    (func $leaf (nop) (nop) (nop))
    (func $jump (call $leaf) (return_call $leaf))
    (func $main (export "_start") (call $even (i32.const 10)) (call $jump))"#;

#[test]
fn recursion_and_tail_calls_are_not_counted_twice() {
    let folder = Folder::with_app(RECURSIVE);
    folder.stoker("profile --stacks app.wat").status(0);
    let even = folder.text("report --function even");
    assert!(even.starts_with("even: 32 instructions (43.8%) in 6 calls; 62 (84.9%) with all that it calls"), "{even}");
    assert!(line_with(&even, "call odd").ends_with(";; costs 30 (48.4%)"), "{even}");
    assert!(line_with(&folder.text("report --function main"), "call even").contains("costs 62 "));
    let jump = folder.text("report --function jump");
    assert!(line_with(&jump, " call leaf").contains("costs 3 ") && jump.matches("costs").count() == 1, "{jump}");
}

#[test]
fn a_function_bears_what_it_calls_beyond_the_bounds_of_the_stacks() {
    let folder = Folder::with_app(RECURSIVE.replace("(i32.const 10)", "(i32.const 3000)"));
    folder.stoker("profile --stacks app.wat").status(0);
    let even = folder.text("report --function even");
    assert!(even.contains("; 18,002 (99.9%) with all that it calls"), "{even}");
}

#[test]
fn inlined_code_with_no_source_takes_one_short_table() {
    if !installed(&["clang"]) {
        return;
    }
    let (folder, library) = (Folder::new(), Folder::new());
    let inner = "static inline unsigned inner(unsigned x) { return (x * x + 7) ^ (x >> 3) ^ (x << 5); }";
    library.write("mix.h", format!("{inner}\nstatic inline unsigned outer(unsigned x) {{ return inner(x); }}"));
    let turns = "#pragma nounroll\nfor (int i = 0; i < 9000; i++) x = outer(x);";
    folder.write("app.c", format!("#include <mix.h>\nint main(int x, char **_) {{\n{turns}\nreturn x == 0; }}"));
    let root = library.path("").display().to_string();
    folder.tool(&format!("clang --target=wasm32-wasi -g -O2 -I {root} app.c -o app.wasm")).status(0);
    folder.stoker("profile app.wasm").status(0);
    let text = folder.text("report --function main");
    assert_eq!(text.matches("executions").count(), 1, "{text}");
    let cost = |piece| first_number(line_with(&text, piece));
    assert!(cost("mix.h:1  inner") > cost("x = outer(x)") / 2, "{text}");
    let rows = text.lines().filter(|line| line.contains("  mix.h:")).map(first_number);
    assert!(rows.sum::<u64>() <= cost("x = outer(x)"), "{text}");
}

//! Where a text report says that a branch sent control.

use crate::consumers::{installed, line_with};
use crate::support::Folder;

#[test]
fn a_branch_is_told_by_the_lines_that_it_leads_to() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_inventory();
    let text = folder.text("report --function discount*|classify*|is_special*|*find_by_name*");
    for (comment, remark) in [
        ("// never true", "  [100.0% to line 51, never to line 47]"),
        ("// never reached", ""),
        ("// the long loop", "  [99.9% to line 13, 0.1% to line 14]"),
        ("// seven ways", "  [16.7% to line 61, 16.7% to line 63, 16.7% to line 65, 4 more]"),
    ] {
        assert!(line_with(&text, comment).ends_with(&format!("{comment}{remark}")), "{comment}:\n{text}");
    }
    let one_line = folder.text("report --function ping*");
    assert!(line_with(&one_line, "sink += i").ends_with("  [97.6% to this line, 2.4% to line 37]"), "{one_line}");
    let both = line_with(&one_line, "depth == 0 ?");
    assert!(both.contains("% to column 32, ") && both.matches("% to column ").count() == 2, "{one_line}");
    assert!(!text.contains("taken"), "{text}");
    let summary = folder.text("report");
    assert!(line_with(&summary, "92.3%  ").contains(" to line 90  "), "{summary}");
}

#[test]
fn the_callers_code_in_an_inlined_call_is_not_taken_for_a_return() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.tool("clang --target=wasm32-wasi -g -O2 words.c -o app.wasm").status(0);
    folder.stoker("profile app.wasm").status(0);
    let text = folder.text("report --function remember");
    assert!(line_with(&text, "i < distinct").ends_with("  [99.8% to line 32, 0.2% to line 35]"), "{text}");
    assert!(line_with(&text, "if (same(").ends_with("  [99.8% to line 31, 0.2% to the caller]"), "{text}");
}

/// Checks a function that has one `if`, which is never true, and some checks of the compiler's.
fn has_one_branch(folder: &Folder, function: &str, remark: &str) {
    let text = folder.text(&format!("report --function {function}"));
    assert!(line_with(&text, "// never true").ends_with(remark), "{text}");
    assert!(line_with(&text, "// checked").ends_with("// checked"), "{text}");
    let tracefile = folder.text("report --format lcov");
    assert!(tracefile.contains("BRF:2\nBRH:1\n"), "{tracefile}");
}

#[test]
fn a_check_that_rust_adds_is_no_branch() {
    if !installed(&["rustc-wasm"]) {
        return;
    }
    let folder = Folder::new();
    let source = r#"#[no_mangle] pub extern "C" fn run(at: usize) -> usize {
        if at > 5 { // never true
            panic!("too far");
        }
        [1, 2, 3][at] * 7 / (at + 1) // checked
    }"#;
    folder.write("pick.rs", source);
    folder.tool("rustc-wasm -g --crate-type cdylib pick.rs -o app.wasm").status(0);
    folder.stoker("profile --invoke run app.wasm 1").status(0);
    has_one_branch(&folder, "run", "  [100.0% to line 5, never to line 3]");
}

#[test]
fn a_check_that_go_adds_is_no_branch_and_its_jumps_are_followed() {
    if !installed(&["go-wasm"]) {
        return;
    }
    let folder = Folder::new();
    let source = "package main
        type Shelf struct { at int; items []*Shelf }
        //go:noinline
        func pick(s *Shelf) {
            if s.at > 5 { // never true
                panic(s)
            }
            s.items = append(s.items, s.items[7/(s.at+8)]) // checked
        }
        func main() { pick(&Shelf{0, make([]*Shelf, 1, 4)}) }";
    folder.write("main.go", source);
    folder.tool("go-wasm build -o app.wasm main.go").status(0);
    folder.stoker("profile app.wasm").status(0);
    has_one_branch(&folder, "main.pick", "  [100.0% to line 8, never to line 6]");
}

#[test]
fn with_no_lines_a_branch_is_told_by_offsets() {
    let folder =
        Folder::with_app(r#"(func $main (export "_start") (if (i32.const 0) (then (nop))) (drop (i32.const 7)))"#);
    folder.stoker("profile app.wat").status(0);
    let text = folder.text("report --function main");
    let offset = |instruction| line_with(&text, instruction).split_whitespace().nth(1).unwrap();
    let remark = format!(";; 100.0% to {}, never to {}", offset("i32.const 7"), offset("nop"));
    assert!(line_with(&text, " if").ends_with(&remark), "{text}");
}

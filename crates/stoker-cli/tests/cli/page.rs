//! The HTML page, as a person uses it in a browser. The scenarios are in `stoker-report/web/tests/page`.

use crate::consumers::{installed, script};
use crate::support::Folder;

impl Folder {
    /// A profile of `inventory.cpp`, with stacks.
    pub fn with_inventory() -> Self {
        let folder = Self::new();
        folder.write("inventory.cpp", include_str!("../programs/inventory.cpp"));
        folder.tool("clang --target=wasm32-wasi -g -O0 inventory.cpp -o app.wasm").status(0);
        folder.stoker("profile --stacks app.wasm").status(0);
        folder
    }
}

fn can_browse() -> bool {
    installed(&["clang", "node", "chromium", &script("../node_modules/playwright-core")])
}

fn browse(scenarios: &[&str]) {
    if !can_browse() {
        return;
    }
    let folder = Folder::with_inventory();
    folder.stoker("report --format html -o out.html").status(0);
    for scenario in scenarios {
        folder.tool_with(&["node", &script("page.js"), scenario, "out.html"]).status(0);
    }
}

#[test]
fn names_can_be_read_at_any_width_and_are_shortened_as_in_a_terminal() {
    browse(&["names", "shortening"]);
}

#[test]
fn code_can_be_scrolled_to_in_a_short_window() {
    browse(&["short"]);
}

#[test]
fn coverage_marks_and_counts_every_way_of_every_branch() {
    browse(&["marks"]);
}

#[test]
fn a_key_goes_to_the_next_uncovered_line() {
    browse(&["uncovered"]);
}

#[test]
fn a_line_has_the_same_shares_in_every_view() {
    browse(&["columns"]);
}

#[test]
fn a_hot_line_is_the_sum_of_its_copies() {
    if !can_browse() {
        return;
    }
    let folder = Folder::new();
    // Each of the lines of `main` is hotter than any one copy of the template's, and cooler than their sum.
    let spin = "volatile int sink;\ntemplate <int N> void spin() {\n  for (int i = 0; i < N; i++) sink += i;\n}\n";
    let loops = "  for (int i = 0; i < 400; i++) sink += i;\n".repeat(11);
    let main = format!("int main(int, char **) {{\n{loops}  spin<100>(), spin<300>(), spin<200>();\n}}\n");
    folder.write("copies.cpp", format!("{spin}{main}"));
    folder.tool("clang --target=wasm32-wasi -g -O0 copies.cpp -o app.wasm").status(0);
    folder.stoker("profile -q app.wasm").status(0);
    folder.stoker("report --format html -o out.html").status(0);
    folder.tool_with(&["node", &script("page.js"), "copies", "out.html"]).status(0);
}

#[test]
fn exact_counts_need_no_tooltip() {
    browse(&["exact"]);
}

#[test]
fn callers_and_callees_add_up_under_recursion() {
    browse(&["recursion"]);
}

#[test]
fn search_finds_functions_that_were_inlined_or_never_ran() {
    browse(&["search"]);
}

#[test]
fn the_flame_graph_takes_keys_at_once_and_opens_what_it_names() {
    browse(&["flame"]);
}

#[test]
fn going_back_sorting_and_changing_tabs_keep_the_place() {
    browse(&["place"]);
}

#[test]
fn a_suite_has_a_page_of_its_coverage() {
    let Some(folder) = crate::suites::suite().filter(|_| can_browse()) else { return };
    folder.write("src/spare.c", "int main(int count, char **_) {\n  if (count > 9)\n    return 1;\n}\n");
    folder.tool("clang --target=wasm32-wasi -g src/spare.c -o spare.wasm").status(0);
    folder.stoker("profile -o runs/ spare.wasm").status(0);
    folder.stoker("report runs/ --exclude tests --exclude nothing --format html -o out.html").status(0);
    assert!(folder.text("report runs/ --exclude tests").starts_with("3 runs of 3 modules covered 81.8%: 9 of 11"));
    folder.tool_with(&["node", &script("page.js"), "suite", "out.html"]).status(0);
}

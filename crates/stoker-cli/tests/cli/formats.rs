//! Each format of a report, read by the program that it is for.

use std::iter::successors;
use std::process::Stdio;

use crate::consumers::{first_number, installed, line_with, script};
use crate::support::{Folder, Ran};

/// Profiles with and without lines and stacks, one of which exited with frames still live, and one with a hostile name.
fn profiles() -> [Folder; 3] {
    let (exited, returned) = (Folder::with_words(), Folder::with_words());
    exited.stoker("profile app.wasm oops").status(3);
    returned.stoker("profile --stacks app.wasm").status(0);
    [exited, returned, Folder::with_hostile_profile()]
}

fn sum(text: &str, number: impl Fn(&str) -> Option<&str>) -> u64 {
    text.lines().filter_map(number).map(|number| number.parse::<u64>().unwrap()).sum()
}

#[test]
fn callgrind_annotate_reads_costs_and_calls() {
    if !installed(&["clang", "callgrind_annotate"]) {
        return;
    }
    let folders = profiles();
    for folder in &folders {
        folder.stoker("report --format callgrind -o out").status(0);
        let ran = folder.tool("callgrind_annotate --threshold=100 --auto=no out").status(0);
        assert_eq!(ran.stderr, "");
        let functions = ran.stdout.split_once("file:function").unwrap().1.lines().filter(|line| line.contains(':'));
        // A dot stands for no cost.
        let functions = functions.filter(|line| !line.trim_start().starts_with('.'));
        assert_eq!(functions.map(first_number).sum::<u64>(), folder.total());
        assert_eq!(first_number(line_with(&ran.stdout, "PROGRAM TOTALS")), folder.total());
    }
    // Only `remember` calls `same`, so there the estimate is as good as the stacks.
    for folder in &folders[..2] {
        let text = folder.tool("callgrind_annotate --inclusive=yes out").status(0).stdout;
        assert!(first_number(line_with(&text, ":remember")) > folder.total() / 10 * 9, "{text}");
        assert!(first_number(line_with(&text, "the hot line")) > folder.total() / 4, "{text}");
    }
}

#[test]
fn pprof_reads_stacks_and_lines() {
    if !installed(&["clang", "go"]) {
        return;
    }
    let folders = profiles();
    for folder in &folders {
        folder.stoker("report --format pprof -o out").status(0);
        let top = folder.tool("go tool pprof -top out").status(0).stdout;
        assert!(top.contains(&format!("of {} total", folder.total())) && !top.contains('\x1b'), "{top}");
    }
    let lines = folders[0].tool("go tool pprof -top -lines -nodecount=1 out").status(0).stdout;
    assert!(lines.trim_end().ends_with("words.c:23"), "{lines}");
    let traces = folders[1].tool("go tool pprof -traces -focus=same out").status(0).stdout;
    assert!(traces.split_whitespace().collect::<Vec<_>>().join(" ").contains("same remember main"), "{traces}");
}

#[test]
fn genhtml_reads_what_ran_and_what_did_not() {
    if !installed(&["clang", "genhtml"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile app.wasm").status(0);
    let tracefile = folder.text("report --format lcov");
    for record in ["FNDA:0,complain", "FNDA:2000,remember", "DA:56,0", "BRDA:32,0,1,1122"] {
        assert!(tracefile.lines().any(|line| line == record), "no {record} in {tracefile}");
    }
    folder.write("out", tracefile);
    let ran = folder.tool("genhtml --branch-coverage -o coverage out").status(0);
    assert!(["40 of 45 lines", "7 of 8 functions", "branches)"].iter().all(|it| ran.stdout.contains(it)), "{ran:?}");
}

#[test]
fn promtool_finds_no_fault() {
    if !installed(&["clang", "promtool"]) {
        return;
    }
    for folder in profiles() {
        let text = folder.text("report --format openmetrics");
        Ran::from(assert_cmd::Command::new("promtool").args(["check", "metrics"]).write_stdin(&*text)).status(0);
        for series in ["stoker_instructions ", "stoker_function_instructions{", "stoker_opcode_instructions{"] {
            assert_eq!(sum(&text, |line| line.strip_prefix(series)?.rsplit(' ').next()), folder.total());
        }
    }
}

#[test]
fn folded_stacks_and_csv_have_the_same_total() {
    if !installed(&["clang"]) {
        return;
    }
    for folder in profiles() {
        assert_eq!(sum(&folder.text("report --format folded"), |line| line.rsplit(' ').next()), folder.total());
        let csv = folder.text("report --format csv");
        assert_eq!(sum(csv.split_once('\n').unwrap().1, |row| row.rsplit(',').nth(3)), folder.total());
    }
}

#[test]
fn the_firefox_profiler_gets_the_same_stacks_as_folded() {
    if !installed(&["clang"]) {
        return;
    }
    for folder in profiles() {
        let document = folder.stoker("report --format firefox").status(0).json();
        let thread = &document["threads"][0];
        let cell = |table: &str, column: &str, row: u64| thread[table][column][row as usize].as_u64();
        let name = |stack| {
            let function = cell("frameTable", "func", cell("stackTable", "frame", stack)?)?;
            Some(thread["stringArray"][cell("funcTable", "name", function)? as usize].as_str()?.replace(';', ":"))
        };
        let line = |sample| {
            let chain = successors(cell("samples", "stack", sample), |&stack| cell("stackTable", "prefix", stack));
            let mut names: Vec<_> = chain.map(|stack| name(stack).unwrap()).collect();
            names.reverse();
            format!("{} {}\n", names.join(";"), cell("samples", "weight", sample).unwrap())
        };
        let lines: String = (0..thread["samples"]["length"].as_u64().unwrap()).map(line).collect();
        assert_eq!(lines, folder.text("report --format folded"));
    }
}

#[test]
fn a_hostile_name_stays_text() {
    let folder = Folder::with_hostile_profile();
    for options in ["--format text", "--format csv", "--format callgrind", "--format folded", "--function markup"] {
        let text = folder.text(&format!("report {options}"));
        assert!(text.contains(r"\u{a}\u{1b}[2J") && !text.contains('\x1b'), "{text}");
    }
    assert!(folder.text("report --format csv").contains(r#","'=</script><b id=markup>"",;"#));
    assert_eq!(folder.text("report --format folded").matches(';').count(), 1);
}

#[test]
fn a_closed_pipe_ends_output_quietly() {
    let folder = Folder::with_hostile_profile();
    for line in ["report", "report --format html -o /dev/stdout", "diff stoker.profile stoker.profile"] {
        let (_, closed) = std::io::pipe().unwrap();
        let ran = Ran::from(folder.command(line).stdout(closed).stderr(Stdio::piped()).output().unwrap());
        assert_eq!(ran.status(0).stderr, "");
    }
}

#[test]
fn the_page_works_in_a_browser() {
    if !installed(&["clang", "node", "chromium", &script("../node_modules/playwright-core")]) {
        return;
    }
    let [edited, words, hostile] = profiles();
    edited.write("words.c", [b"/* An edit. */", &edited.read("words.c")[..]].concat());
    let casts = Folder::with_app(crate::profile::CASTS);
    casts.stoker("profile app.wat").status(0);
    let calls = Folder::with_calls();
    let scenarios = [("words", words), ("edited", edited), ("hostile", hostile), ("casts", casts), ("calls", calls)];
    for (scenario, folder) in scenarios {
        folder.stoker("report --format html -o out.html").status(0);
        folder.tool_with(&["node", &script("page.js"), scenario, "out.html"]).status(0);
    }
}

//! `stoker diff` with stacks: inclusive changes, the budgets of functions, and the JSON.

use serde_json::json;

use crate::consumers::line_with;
use crate::support::{Folder, TRAPPED};

/// `$spin` executes 5 instructions for each turn. Whoever calls it executes 2 more.
const SPIN: &str = "(func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))";

/// Saves a profile, with stacks, of a program that calls each of some functions once. Each has a name and a body.
fn record(folder: &Folder, output: &str, functions: &[(&str, String)]) {
    let calls: String = functions.iter().map(|(name, _)| format!("(call ${name})")).collect();
    let bodies: String = functions.iter().map(|(name, body)| format!("(func ${name} {body})")).collect();
    let down = "(func $down (param i32)
        (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1)))) (else (call $spin (i32.const 20)))))";
    folder.write("app.wat", format!(r#"(func $main (export "_start") {calls}) {bodies} {SPIN} {down}"#));
    let status = folder.stoker(&format!("profile --stacks -o {output} app.wat")).code;
    assert!(matches!(status, Some(0 | TRAPPED)));
}

fn spin(turns: u32) -> String {
    format!("(call $spin (i32.const {turns}))")
}

/// `parse` doubles, and `print` gets faster by as much.
fn traded() -> Folder {
    let folder = Folder::new();
    record(&folder, "old", &[("parse", spin(100)), ("parse_flags", spin(10)), ("print", spin(300))]);
    record(&folder, "new", &[("print", spin(200)), ("parse_flags", spin(10)), ("parse", spin(200))]);
    folder
}

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_function_is_held_to_its_budget_with_all_that_it_calls() {
    let folder = traded();
    folder.stoker("diff old new --fail-above 0").status(0);
    let text = folder.stoker("diff old new --fail-above 0 --budget parse*=2% --budget print=0").status(1).stdout;
    assert!(
        text.lines().next().unwrap().ends_with("within the budget of 0 instructions. 1 function is over its budget.")
    );
    assert_eq!(words(line_with(&text, "over  parse")), "+500 +99.60% 502 1,002 2% over parse");
    assert_eq!(words(line_with(&text, "parse_flags")), "+0 +0.00% 52 52 2% within parse_flags");
    assert_eq!(words(line_with(&text, "within  print")), "-500 -33.29% 1,502 1,002 0 instructions within print");
    folder.stoker("diff old new --budget parse=500").status(0);
    folder.stoker("diff old new --budget parse=499").status(1);
    folder.stoker("diff old new --budget *flags=0").status(0);

    let markdown = folder.stoker("diff old new --budget parse*=2% --format markdown --top 0").status(1).stdout;
    assert!(
        markdown.contains("| `parse` | +500 | +99.60% | 502 | 1,002 | 2% | over |\n\n1 other function kept"),
        "{markdown}"
    );
}

#[test]
fn inclusive_changes_are_listed_when_both_have_stacks() {
    let folder = traded();
    let text = folder.text("diff old new");
    let table: Vec<_> = text.lines().skip(2).map(words).collect();
    let heading = "change relative old new function, with all that it calls";
    assert_eq!(table, [heading, "+500 +99.60% 502 1,002 parse", "-500 -33.29% 1,502 1,002 print"]);
    folder.stoker("profile -o flat app.wat").status(0);
    assert_eq!(folder.text("diff old flat").lines().count(), 1);
}

#[test]
fn recursion_and_copies_that_call_each_other_are_counted_once() {
    let folder = Folder::new();
    let copies = [("work.1", "(call $work.2)".into()), ("work.2", spin(100))];
    record(&folder, "old", &[&[("walk", "(call $down (i32.const 50))".into())], &copies[..]].concat());
    let json = folder.stoker("diff old old --budget down=0 --budget work=0 --format json").status(0).json();
    let costs: Vec<_> = json["function_budgets"].as_array().unwrap().iter().map(|it| &it["inclusive"]["new"]).collect();
    assert_eq!(costs, [50 * 6 + 2 + 102, 1 + 2 * 502]);
}

#[test]
fn a_budget_that_cannot_be_applied_fails_with_the_reason() {
    let folder = traded();
    let gate = |line: &str, reason: &str| {
        let text = folder.stoker(&format!("diff {line}")).status(1).says(&[reason]).stdout;
        assert!(text.contains(reason), "{text}");
    };
    gate("old new --budget print=1% --budget lex*=1%", "`lex*` matches no function that ran in either profile");
    record(&folder, "renamed", &[("parse_flags", spin(10)), ("print", spin(1))]);
    gate("old renamed --budget parse=1%", "`parse` matches no function that ran in the new profile");
    assert!(line_with(&folder.text("diff old renamed --budget parse*=1%"), "within  parse").contains("gone"));
    assert!(
        line_with(&folder.stoker("diff renamed old --budget parse*=1%").status(1).stdout, "over  parse")
            .contains("new")
    );

    gate("renamed renamed --budget parse=1%", "`parse` matches no function that ran in either profile");

    record(&folder, "tail", &[("parse", "(return_call $spin (i32.const 999))".into())]);
    gate("old tail --budget parse=1%", "`parse` made tail calls");
    folder.stoker("diff tail tail --budget main=1% --budget spin=1%").status(0);
    record(&folder, "trapped", &[("parse", "(unreachable)".into())]);
    gate("old trapped --budget parse=1%", "the new run trapped");
    record(&folder, "deep", &[("parse", "(call $down (i32.const 2000))".into())]);
    gate("deep deep --budget spin=1%", "`spin` was called beyond the bounds");
    folder.stoker("diff deep deep --budget parse=1%").status(0);

    folder.stoker("profile -o flat app.wat").status(0);
    folder.stoker("diff flat new --budget parse=1%").refuses(&["flat: the old profile has no stacks", "--stacks"]);
    folder.stoker("diff old flat --budget parse=1%").refuses(&["flat: the new profile has no stacks", "--stacks"]);
    folder.write("app.wat", r#"(import "absent" "f" (func))"#);
    folder.stoker("profile --stacks -o new app.wat").status(1);
    gate("old new --budget parse=1%", "unknown import");
    folder.stoker("diff old new --budget parse").status(2).says(&["PATTERN=BUDGET"]);
}

#[test]
fn the_json_has_every_verdict_and_change() {
    let folder = traded();
    let json = folder.stoker("diff old new --fail-above 7 --budget parse=2.5% --format json --top 0").status(1).json();
    let change = |old: u64, new: u64| json!({ "old": old, "new": new });
    let budget = json!({ "percent": 2.5, "exceeded": true });
    let expected = json!({
        "passed": false,
        "objections": [],
        "instructions": change(2059, 2059),
        "budget": { "instructions": 7, "exceeded": false },
        "function_budgets": [{ "pattern": "parse", "name": "parse", "inclusive": change(502, 1002), "budget": budget }],
        "functions": [
            { "name": "parse", "instructions": change(2, 2), "inclusive": change(502, 1002) },
            { "name": "print", "instructions": change(2, 2), "inclusive": change(1502, 1002) },
        ],
        "notes": [],
    });
    assert_eq!(json, expected);
}

#[test]
fn a_hostile_name_stays_text_in_every_format() {
    let folder = Folder::with_hostile_profile();
    record(&folder, "old", &[("parse", spin(1))]);
    let diff = |format: &str| {
        folder.stoker(&format!("diff old stoker.profile --budget *markup*=1% --format {format}")).status(1)
    };
    for format in ["text", "markdown", "json"] {
        let text = diff(format).stdout;
        assert!(text.contains("markup") && !text.contains('\x1b'), "{text}");
    }
    let held = &diff("json").json()["function_budgets"][0];
    assert!(held["name"].as_str().unwrap().ends_with("\n\x1b[2J"));
    assert_eq!(held["inclusive"], json!({ "old": null, "new": 3 }));
}

//! `stoker diff` and `stoker merge`.

use serde_json::Value;

use crate::consumers::{installed, line_with};
use crate::support::{Folder, TRAPPED};

/// A program whose second function has a name and turns so many times, after some functions that do nothing.
fn build(folder: &Folder, output: &str, name: &str, turns: u32, padding: usize) {
    let turn = format!("(br_if 0 (i32.ne (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const {turns})))");
    let (padding, spin) = ("(func)".repeat(padding), padding + 1);
    let module =
        format!(r#"(module (func (export "_start") (call {spin})) {padding} (func {name} (local i32) (loop {turn})))"#);
    folder.write("app.wat", module);
    folder.stoker(&format!("profile -o {output} app.wat")).status(0);
}

#[test]
fn a_diff_follows_a_function_across_builds_and_keeps_a_budget() {
    let folder = Folder::new();
    build(&folder, "old", "$_ZN3app4spin17h0123456789abcdefE", 100, 0);
    build(&folder, "new", "$_ZN3app4spin17hfedcba9876543210E", 110, 3);
    let text = folder.stoker("diff old new --fail-above 2%").status(1).stdout;
    assert!(text.starts_with("Instructions went from 701 to 771: +70 (+9.99%), over the budget of 2%."), "{text}");
    let markdown = folder.text("diff old new --fail-above 10% --format markdown");
    assert!(markdown.ends_with("--:|\n| `app::spin` | +70 | +10.00% | 700 | 770 |\n"), "{markdown}");
    folder.stoker("diff new old --fail-above 0").status(0);
    folder.stoker("diff old new --fail-above lots").status(2);

    build(&folder, "old", "", 100, 0);
    build(&folder, "new", "", 110, 3);
    assert!(line_with(&folder.text("diff old new"), "+10.00%").ends_with("func[4], was func[1]"));
}

#[test]
fn a_hostile_name_stays_in_its_cell() {
    let folder = Folder::with_hostile_profile();
    build(&folder, "old", "$spin", 1, 0);
    let markdown = folder.text("diff old stoker.profile --format markdown");
    let row = r#"| `` =</script><b id=markup>",;\|`\\u{a}\u{1b}[2J `` | +3 | new | 0 | 3 |"#;
    assert_eq!(line_with(&markdown, "markup"), row);
}

#[test]
fn a_merge_sums_every_count() {
    if !installed(&["clang"]) {
        return;
    }
    let folder = Folder::with_words();
    folder.stoker("profile --stacks -o a app.wasm").status(0);
    folder.stoker("profile --stacks -o b app.wasm oops").status(3);
    let json = |file: &str| folder.stoker(&format!("report {file} --format json")).status(0).json();
    folder.stoker("merge -o ab a b").status(0);
    folder.stoker("merge -o ba b a").status(0);
    let (a, b, sum) = (json("a"), json("b"), json("ab"));
    assert_eq!(sum["functions"], json("ba")["functions"]);
    assert_eq!((&sum["run"]["count"], &sum["run"]["ending"]), (&2.into(), &"unknown".into()));

    /// The sum of the numbers under a key, wherever in the document it is.
    fn under(value: &Value, key: &str, is_inside: bool) -> u64 {
        match value {
            Value::Array(items) => items.iter().map(|item| under(item, key, is_inside)).sum(),
            Value::Object(fields) => fields.iter().map(|(name, it)| under(it, key, is_inside || name == key)).sum(),
            other => other.as_u64().filter(|_| is_inside).unwrap_or(0),
        }
    }
    for key in ["instructions", "opcodes", "calls", "count", "taken", "not_taken", "arms", "frames", "iterations"] {
        assert_eq!(under(&sum, key, false), under(&a, key, false) + under(&b, key, false), "{key}");
    }
}

#[test]
fn different_modules_are_not_merged() {
    let folder = Folder::new();
    build(&folder, "a", "", 1, 0);
    build(&folder, "b", "", 2, 0);
    folder.stoker("merge -o sum a b").refuses(&["cannot add b to a", "different module"]);
    assert!(!folder.path("sum").exists());
}

/// Exits with the status that it is given, traps if that is negative, and returns if it is 100.
const ENDS: &str = r#"(module
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (memory (export "memory") 1)
    (func $setup (nop))
    (start $setup)
    (func (export "end") (param i32)
        (if (i32.lt_s (local.get 0) (i32.const 0)) (then (unreachable)))
        (if (i32.ne (local.get 0) (i32.const 100)) (then (call $exit (local.get 0))))))"#;

#[test]
fn a_budget_passes_only_runs_that_did_their_work_and_ended_alike() {
    let folder = Folder::with_app(ENDS);
    for (name, argument, status) in [("returned", 100, 0), ("zero", 0, 0), ("three", 3, 3), ("trap", -1, TRAPPED)] {
        folder.stoker(&format!("profile -o {name} --invoke end app.wat {argument}")).status(status);
    }
    folder.stoker("profile -o fuel --fuel 3 --invoke end app.wat 0").status(TRAPPED);
    folder.stoker("profile -o idle app.wat").status(0);
    for line in ["good returned zero", "hidden good trap zero", "hidden_idle zero idle", "mixed good three"] {
        folder.stoker(&format!("merge -o {line}")).status(0);
    }
    let gate = |old: &str, new: &str| folder.stoker(&format!("diff {old} {new} --fail-above 1000000"));
    for (old, new) in [("returned", "zero"), ("three", "three"), ("zero", "good"), ("mixed", "mixed")] {
        assert!(gate(old, new).status(0).stdout.contains("within the budget"));
    }
    for (broken, reason) in [
        ("trap", "run trapped: "),
        ("fuel", "run ran out of fuel"),
        ("three", "with status 3"),
        ("idle", "no `_start`"),
        ("hidden", "runs trapped: "),
        ("hidden_idle", "no `_start`"),
        ("mixed", "status 3 in 1 run"),
    ] {
        for (old, new) in [("returned", broken), (broken, "returned")] {
            let text = gate(old, new).status(1).says(&[reason]).stdout;
            assert!(text.contains(reason) && !text.contains("within"), "{text}");
            folder.stoker(&format!("diff {old} {new}")).status(0);
        }
    }
    gate("trap", "trap").status(1);
    let markdown = folder.stoker("diff good hidden --fail-above 500% --format markdown").status(1).stdout;
    assert!(markdown.contains("- `1 of the 4 new runs trapped: "), "{markdown}");
}

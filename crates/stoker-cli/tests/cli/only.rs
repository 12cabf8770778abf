//! `stoker profile --only`.

use crate::consumers::line_with;
use crate::support::{Folder, in_every_tier};

/// `$spin` executes 5 instructions for each turn, and its callers 2 more.
const APP: &str = r#"
    (func $spin (param i32) (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
    (func $parse (call $spin (i32.const 100)))
    (func $print (call $spin (i32.const 300)))
    (func $never)
    (func $main (export "_start") (call $parse) (call $print) (call $parse))"#;

#[test]
fn only_the_part_is_counted_whatever_the_cache_holds() {
    let folder = Folder::with_app(APP);
    in_every_tier(|tier| {
        for (only, total) in [("--only parse", 1004), ("--only print", 1502), ("", 2509), ("--only p*", 2506)] {
            for _ in 0..2 {
                folder.stoker(&format!("profile --tier {tier} {only} app.wat")).status(0);
                assert_eq!(folder.total(), total, "{only}");
            }
        }
    });
}

#[test]
fn every_report_says_which_part_it_has() {
    let folder = Folder::with_app(APP);
    let note = "only of what ran while `parse` was on the stack";
    folder.stoker("profile --stacks --only parse app.wat").status(0).says(&["1,004 instructions in 2 of 5", note]);
    assert_eq!(folder.profile()["run"]["only"], "parse");
    folder.stoker("report --format folded").status(0).prints("parse 4\nparse;spin 1000\n").says(&[note]);
    assert!(line_with(&folder.text("report --function spin"), "br_if").contains("200 "));
}

#[test]
fn a_pattern_that_picks_nothing_is_refused_before_the_run() {
    let folder = Folder::with_app(APP);
    folder.stoker("profile app.wat").status(0);
    folder.stoker("profile --only lex* app.wat").refuses(&["no function matches `lex*`"]);
    assert_eq!(folder.total(), 2509);
    folder.stoker("profile --only never app.wat").status(0).says(&["no function that matches `never` was called"]);
    folder.stoker("diff stoker.profile stoker.profile --fail-above 1%").status(1).says(&["never called `never`"]);
}

#[test]
fn a_build_that_has_lost_the_function_cannot_pass_on_the_last_profile() {
    let folder = Folder::with_app(APP);
    folder.stoker("profile --only parse -o old app.wat").status(0);
    folder.stoker("profile --only parse -o new app.wat").status(0);
    folder.write("app.wat", APP.replace("$parse", "$parse_args"));
    folder.stoker("profile --only parse -o new app.wat").refuses(&["no function matches `parse`", "whole name"]);
    folder.stoker("diff old new --fail-above 1%").status(1).says(&["no function matches `parse`"]);
}

#[test]
fn different_parts_are_neither_summed_nor_held_to_a_budget() {
    let folder = Folder::with_app(APP);
    for line in ["-o part --only parse", "-o whole"] {
        folder.stoker(&format!("profile {line} app.wat")).status(0);
    }
    folder.stoker("merge -o stoker.profile part part").status(0);
    assert_eq!((folder.total(), &folder.profile()["run"]["only"]), (2008, &"parse".into()));
    folder.stoker("merge -o sum whole part").refuses(&["it counts only `parse`, and the other the whole program"]);
    folder.stoker("diff part part --fail-above 0").status(0);
    folder.stoker("diff whole part --fail-above 0").status(1).says(&["the whole program, and the new only `parse`"]);
}

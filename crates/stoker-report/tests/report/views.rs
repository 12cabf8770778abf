//! The summary and the JSON.

use serde_json::json;
use stoker_report::{Context, Ending, Profile, Report, Run, SourceFiles, Stacks};

use crate::support::{id, json, json_text, module, profile_of, sample, text};

/// The notes on a run that exited with 0, after a change to it.
fn notes(change: impl FnOnce(&mut Run)) -> Vec<String> {
    let mut profile = sample();
    (profile.run, profile.stacks) = (Run::new(Ending::Exited(0)), None);
    change(&mut profile.run);
    text(&profile, 1).lines().filter_map(|line| line.strip_prefix("note: ")).map(String::from).collect()
}

/// A tree of contexts, each given as its parent, its function's index and its own instructions.
fn stacks(contexts: impl IntoIterator<Item = (Option<u32>, u32, u64)>) -> Stacks {
    let context = |(parent, index, instructions)| Context { parent, function: id(0, index), calls: 1, instructions };
    Stacks { contexts: contexts.into_iter().map(context).collect(), ..sample().stacks.unwrap() }
}

#[test]
fn the_summary_has_each_table() {
    assert_eq!(text(&sample(), Profile::DEFAULT_TOP), include_str!("samples/version-1.txt"));
}

#[test]
fn top_limits_every_table() {
    let summary = text(&sample(), 1);
    assert!(summary.contains("100  step") && !summary.contains("54  divide"), "{summary}");
    assert!(summary.contains("\nopcodes:  local.get 35.1%\n"), "{summary}");
    assert!(!text(&sample(), 0).contains("share"));
}

#[test]
fn a_run_of_nothing_is_one_line() {
    let profile = profile_of(&module("(module (func))"), Vec::new());
    assert_eq!(text(&profile, 9), "demo.wasm executed 0 instructions in 0 of 1 function.\n");
    assert_eq!((&json(&profile)["functions"], &json(&profile)["opcodes"]), (&json!([]), &json!({})));
}

#[test]
fn notes_say_what_qualifies_the_counts() {
    assert_eq!(notes(|_| {}), [""; 0]);
    assert_eq!(notes(|run| (run.deterministic, run.read_clock) = (true, true)), [""; 0]);
    assert!(notes(|run| run.read_random = true)[0].starts_with("the run read random numbers,"));
    assert!(notes(|run| run.read_metadata = true)[0].starts_with("the run read file metadata,"));
    assert_eq!(notes(|run| run.count = 1200), ["these counts are the sum of 1,200 runs"]);
    assert_eq!(notes(|run| run.ending = Ending::Exited(3)), ["the run exited with status 3"]);
    assert_eq!(notes(|run| run.ending = Ending::TimedOut), ["counts are up to the point where the run timed out"]);
}

#[test]
fn every_format_says_when_counts_are_estimates() {
    let mut profile = sample();
    profile.run.sample_period = Some(1009);
    let summary = text(&profile, 1);
    assert!(summary.contains("executed about ") && summary.contains("estimates, from 1 pass in 1,009"), "{summary}");
    let run = &json(&profile)["run"];
    assert_eq!((&run["estimated"], &run["sample_period"]), (&json!(true), &json!(1009)));

    let report = Report::new(&profile, SourceFiles::default());
    for write in
        [Report::write_csv, Report::write_firefox, Report::write_folded, Report::write_lcov, Report::write_open_metrics]
    {
        write(&report, &mut std::io::sink()).unwrap();
        assert!(report.take_notes()[0].contains("estimates"));
    }
}

#[test]
fn the_firefox_profiler_gets_large_counts_whole_or_not_at_all() {
    let write = |instructions| {
        let (mut profile, mut out) = (sample(), Vec::new());
        profile.stacks = Some(stacks([(None, 1, 7), (Some(0), 2, instructions)]));
        Report::new(&profile, SourceFiles::default()).write_firefox(&mut out).map(|()| out)
    };
    let document: serde_json::Value = serde_json::from_slice(&write(1 << 32).unwrap()).unwrap();
    let samples = &document["threads"][0]["samples"];
    assert_eq!((&samples["weight"], &samples["stack"]), (&json!([7, i32::MAX, i32::MAX, 2]), &json!([0, 1, 1, 1])));
    assert!(write(u64::MAX).unwrap_err().to_string().contains("2^53"));
}

#[test]
fn text_from_a_module_stays_text() {
    let hostile = "\x1b]0;title\x07\"\\\r\n\u{9b}2J\u{7f}\u{202e}gnp\u{2066}é😀";
    let mut profile = sample();
    profile.functions[0].name = hostile.into();
    profile.modules[0].path = hostile.into();
    profile.modules[1].preload = Some(hostile.into());
    profile.run.ending = Ending::Failed(hostile.into());

    assert_eq!(text(&profile, 9).lines().count(), text(&sample(), 9).lines().count());
    for view in [text(&profile, 9), json_text(&profile)] {
        assert!(view.chars().all(|c| matches!(c, ' '..='~' | '\n' | 'é' | '😀' | '…' | '→')), "{view:?}");
    }
    assert_eq!(json(&profile)["functions"][0]["name"], hostile);
}

#[test]
fn long_names_fit_the_line() {
    let mut profile = sample();
    profile.functions[0].name = format!("dict<{}int{}>::find(int)", "vector<".repeat(50), ">".repeat(50));
    profile.functions[1].name = "é".repeat(100_000);
    let summary = text(&profile, 9);
    assert!(summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    assert!(summary.contains("dict<vector<vector<…>>>::find(int)"), "{summary}");
}

#[test]
fn sums_stop_at_the_largest_number() {
    let mut profile = sample();
    profile.functions.iter_mut().for_each(|function| function.instructions = u64::MAX);
    profile.stacks = Some(stacks([(None, 1, u64::MAX), (Some(0), 2, u64::MAX), (None, 1, 1)]));
    assert!(text(&profile, 9).contains("executed 18,446,744,073,709,551,615 instructions"));
    assert_eq!(json(&profile)["stacks"]["inclusive"][0], json!({ "index": 1, "instructions": u64::MAX }));
}

#[test]
fn recursion_does_not_multiply_inclusive_costs() {
    let tree = stacks([
        (None, 1, 1),
        (Some(0), 2, 10),
        (None, 3, 100),
        (Some(1), 1, 1000),
        (Some(3), 2, 10_000),
        (Some(2), 2, 100_000),
    ]);
    assert_eq!(tree.inclusive(), [(id(0, 1), 11_011), (id(0, 2), 111_010), (id(0, 3), 100_100)].into());
}

#[test]
fn a_deep_tree_needs_no_deep_stack() {
    let chain = stacks((0..300_000u32).map(|place| (place.checked_sub(1), place % 2, 1)));
    assert_eq!(chain.inclusive(), [(id(0, 0), 300_000), (id(0, 1), 299_999)].into());
}

#[test]
fn only_preloaded_modules_are_named_in_json() {
    let document = json(&sample());
    let functions = &document["functions"];
    assert_eq!((functions[1].get("module"), &functions[2]["module"]), (None, &json!("maths")));
    let targets = json!([{ "index": 0, "count": 6 }, { "index": 0, "module": "maths", "count": 54 }]);
    assert_eq!(functions[1]["call_sites"][0]["targets"], targets);
}

#[test]
fn json_does_not_depend_on_where_a_module_lay() {
    let mut moved = sample();
    moved.modules[0].path = "/elsewhere/other.wasm".into();
    assert_eq!(json_text(&moved), json_text(&sample()));
}

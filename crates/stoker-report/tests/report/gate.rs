//! What a budget passes, and the endings that a merge keeps for it.

use serde_json::json;
use stoker_report::{Diff, Ending, Profile, Run};

use crate::support::{json, module, profile_of, sample, text};

/// The sum of runs that ended so, after each step has been through a file.
fn sum(endings: &[Ending]) -> Profile {
    let run = |ending: &Ending| {
        let mut profile = sample();
        profile.run = Run::new(ending.clone());
        profile
    };
    endings.iter().map(run).reduce(merged).unwrap()
}

fn merged(mut sum: Profile, other: Profile) -> Profile {
    sum.merge(other).unwrap();
    assert_eq!(Profile::from_bytes(&sum.to_bytes()).unwrap(), sum);
    sum
}

/// Why a budget that no total exceeds still fails.
fn objections(old: &Profile, new: &Profile) -> String {
    let diff = Diff::new(old, new, Some("10000%".parse().unwrap()));
    assert_eq!(diff.is_over_budget(), !diff.objections().is_empty());
    diff.objections().join("\n")
}

#[test]
fn a_profile_that_never_had_an_ending_is_held_to_its_total() {
    use Ending::*;
    let (one, two) = (sum(&[Unknown]), sum(&[Unknown, Unknown]));
    assert_eq!(objections(&one, &two) + &objections(&one, &sum(&[Exited(0), Unknown])), "");
    assert!(Diff::new(&one, &two, Some("2%".parse().unwrap())).is_over_budget());
    assert_eq!(objections(&one, &sum(&[Unknown, TimedOut, Unknown])), "1 of the 3 new runs timed out");
}

#[test]
fn one_more_failure_does_not_hide_among_those_expected() {
    use Ending::*;
    let old = sum(&[Returned, Returned, Exited(1)]);
    assert_eq!(objections(&old, &sum(&[Exited(1), Exited(0), Returned])), "");
    assert_eq!(objections(&old, &sum(&[Exited(1), Returned])), "the old profile has 3 runs, and the new only 2 runs");
    assert!(objections(&old, &sum(&[Returned, Exited(1), Exited(1)])).ends_with("status 1 in 2 runs"));
}

#[test]
fn a_run_of_nothing_fails_even_when_merged() {
    let nothing = profile_of(&module("(module (func))"), Vec::new());
    assert!(objections(&nothing, &nothing).starts_with("the old run executed nothing"));
    let (good, mut nothing) = (sum(&[Ending::Returned]), sum(&[Ending::Returned]));
    nothing.functions.clear();
    assert!(objections(&good, &merged(good.clone(), nothing)).starts_with("1 of the 2 new runs executed nothing"));
}

#[test]
fn views_show_each_ending_of_a_merge() {
    let profile = sum(&[Ending::Exited(3), Ending::Returned, Ending::Exited(3)]);
    let endings = json!([{ "runs": 1, "ending": "returned" }, { "runs": 2, "ending": "exited", "status": 3 }]);
    assert_eq!(json(&profile)["run"]["endings"], endings);
    assert!(text(&profile, 1).contains("note: 2 of the runs exited with status 3"));
}

/// The first release made these, so they are never regenerated.
#[test]
fn stored_estimates_and_merges_without_endings_open_and_fail() {
    let good = sum(&[Ending::Returned]);
    let estimate = Profile::from_bytes(include_bytes!("samples/estimate.bin")).unwrap();
    assert_eq!((estimate.run.sample_period, estimate.instructions() != 0), (Some(7), true));
    assert_eq!(objections(&good, &estimate), "the new counts are estimates");

    let mixed = Profile::from_bytes(include_bytes!("samples/merged-without-endings.bin")).unwrap();
    let mut single = mixed.clone();
    single.run = Run::new(Ending::Returned);
    for profile in [mixed.clone(), merged(single.clone(), mixed.clone()), merged(mixed, single)] {
        assert!(objections(&profile, &good).starts_with("the old profile was merged without its runs' endings"));
    }
}

//! Splitting counters by location.

use proptest::prelude::*;
use stoker_counters::Kind::{Dynamic, Static};
use stoker_counters::{Breakdown, Location, Options, Site};

use crate::vm::{HERE, Vm, all, pattern, request, site};

fn split_by(breakdowns: &[&str]) -> Options {
    Options { breakdowns: breakdowns.iter().map(|text| text.parse().unwrap()).collect(), ..all() }
}

#[test]
fn each_kind_has_its_piece_in_both_registries() {
    let table =
        [("offset=*", "a:byOffset.(f)=12"), ("function=*", "a:byFunction.(f)"), ("body=*", "a:byBody.(main).opt")];
    for (breakdown, name) in table {
        let mut vm =
            Vm::new(Options { static_counters: pattern("a"), counters: pattern("a"), ..split_by(&[breakdown]) });
        vm.count("a", 5);
        vm.assert_counts(Static, &[("a", 1), (name, 1)]);
        vm.assert_counts(Dynamic, &[("a", 5), (name, 5)]);
    }
}

#[test]
fn a_breakdown_repeats_up_to_the_first_colon_and_once_however_many_patterns_ask() {
    let mut vm = Vm::new(split_by(&["function=a:b", "function=*/c", "function=*/?"]));
    vm.count("a:b/c", 5);
    let expected = [("a", 0), ("a:b", 5), ("a:b/c", 5), ("a:b/c:byFunction.(f)", 5), ("a:b:byFunction.(f)", 5)];
    vm.assert_counts(Dynamic, &expected);
}

#[test]
fn a_pattern_that_matches_only_an_ancestor_splits_only_the_sum() {
    let mut vm = Vm::new(split_by(&["function=a"]));
    vm.count("a/x", 5);
    vm.count("a/y", 2);
    vm.assert_counts(Dynamic, &[("a", 7), ("a/x", 5), ("a/y", 2), ("a:byFunction.(f)", 7)]);
}

#[test]
fn a_piece_is_spliced_after_the_first_tilde_outside_parentheses() {
    let mut vm = Vm::new(split_by(&["function=*"]));
    vm.count("(~T)/~/b~", 5);
    let expected = [
        ("(~T)", 5),
        ("(~T)/~", 5),
        ("(~T)/~/b~", 5),
        ("(~T)/~byFunction.(f)", 5),
        ("(~T)/~byFunction.(f)/b~", 5),
        ("(~T):byFunction.(f)", 5),
    ];
    vm.assert_counts(Dynamic, &expected);
}

#[test]
fn locations_are_escaped() {
    let mut vm = Vm::new(split_by(&["body=*"]));
    let location = Location { body: "a/b)\x1b", tier: "opt/2", ..HERE };
    vm.compile(&Site { location, ..site(&[request("a", 1)]) });
    vm.assert_counts(Dynamic, &[("a", 0), (r"a:byBody.(a/b\u{29}\u{1b}).(opt/2)", 0)]);
}

#[test]
fn derived_counts_obey_the_pattern_and_are_split_where_they_have_a_location() {
    let vm = Vm::new(Options { counters: pattern("op/a*"), ..split_by(&["function=op"]) });
    vm.counters.add_derived(&request("op/add", 2), Some(&HERE), 50).unwrap();
    vm.counters.add_derived(&request("op/and", 1), None, 7).unwrap();
    vm.counters.add_derived(&request("op/mul", 1), Some(&HERE), 9).unwrap();
    vm.assert_counts(Dynamic, &[("op", 107), ("op/add", 100), ("op/and", 7), ("op:byFunction.(f)", 100)]);
}

#[test]
fn a_malformed_breakdown_is_refused_at_its_fault() {
    for (text, offset) in [("", 0), ("method=*", 0), ("body", 4), ("body=", 5), ("offset=a[b", 8)] {
        assert_eq!(text.parse::<Breakdown>().unwrap_err().offset(), offset, "{text}");
    }
    assert_eq!("body=n=4".parse::<Breakdown>().unwrap().to_string(), "body=n=4");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_hit_is_counted_twice(name in "~?a~?([/:]~?b?~?c){0,4}") {
        let (mut plain, mut split) = (Vm::new(all()), Vm::new(split_by(&["offset=*", "function=*", "body=*"])));
        plain.count(&name, 1);
        split.count(&name, 1);
        for (name, count) in plain.counters.report().counts(Dynamic) {
            prop_assert_eq!(split.total(name), Some(count));
            let broken_down = match name.split_once('~') {
                Some((before, after)) => format!("{before}~byFunction.(f){after}"),
                None => format!("{name}:byFunction.(f)"),
            };
            prop_assert_eq!(split.total(&broken_down).unwrap_or(0), count);
        }
    }
}

//! The name grammar, escaping and families.

use proptest::prelude::*;
use stoker_counters::Kind::Dynamic;
use stoker_counters::{Counters, Fidelity, Options, check_name, escape, families};

use crate::vm::{Vm, all, pattern, request, site};

families! {
    const FAMILIES;
    COMPILE = "compile/<tier>", FREE, "Functions compiled";
    ENTRY = "entry/(<function>)", MODERATE, "Invocations";
    OSR_ENTERED = "osr/entered", FREE, "Loops transferred";
}

#[test]
fn counts_roll_up_through_slashes_only() {
    let table: [(&str, &[(&str, i128)]); 5] = [
        ("a/b/c", &[("a", 1), ("a/b", 1), ("a/b/c", 1)]),
        ("a/b:c/d", &[("a", 0), ("a/b", 0), ("a/b:c", 1), ("a/b:c/d", 1)]),
        ("x/(std::io/read(i32))/y", &[("x", 1), ("x/(std::io/read(i32))", 1), ("x/(std::io/read(i32))/y", 1)]),
        ("f:#n=4..5", &[("f", 0), ("f:#n=4..5", 1)]),
        ("(a/b)", &[("(a/b)", 1)]),
    ];
    for (name, expected) in table {
        // The pattern matches none of the parents, and they are created all the same.
        let mut vm = Vm::new(Options { counters: pattern(name), ..all() });
        vm.count(name, 1);
        vm.assert_counts(Dynamic, expected);
    }
}

#[test]
fn a_malformed_name_is_refused_at_its_fault() {
    let too_deep = ["a"; 33].join("/");
    let table = [
        ("", 0, "empty part"),
        ("/a", 0, "empty part"),
        ("a/:b", 2, "empty part"),
        ("a:", 2, "empty part"),
        ("a/((b)", 2, "never closed"),
        ("é(b))", 5, "closes nothing"),
        (&too_deep, 63, "more than 32 parts"),
    ];
    for (name, offset, problem) in table {
        let error = check_name(name).unwrap_err();
        assert_eq!(error.offset(), offset, "{error}");
        assert!(error.problem().contains(problem), "{error}");
    }
    assert_eq!(check_name(&too_deep[2..]), Ok(()));
}

#[test]
fn a_site_with_one_malformed_name_counts_nothing() {
    let counters = Counters::new(Options { static_counters: pattern("*"), ..all() });
    let error = counters.site(&site(&[request("good", 1), request("bad//name", 1)])).unwrap_err();
    assert_eq!(error.to_string(), "bad counter name: empty part before this separator\n    bad//name\n        ^");
    assert_eq!(counters.report().to_string(), "");
    assert_eq!(counters.total(Dynamic, "bad)"), None);
}

#[test]
fn names_are_not_format_strings() {
    let mut vm = Vm::new(all());
    vm.count("%s%n{0}{}", 3);
    assert_eq!(vm.counters.report().to_string(), "Dynamic counters\n  3  %s%n{0}{}\n");
}

#[test]
fn families_list_themselves_and_count_by_name() {
    let listed: Vec<_> = FAMILIES.iter().map(|it| (it.template(), it.prefix(), it.fidelity(), it.meaning())).collect();
    assert_eq!(listed[1], ("entry/(<function>)", "entry/(", Fidelity::MODERATE, "Invocations"));
    assert_eq!(listed.len(), 3);

    let vm = Vm::new(Options { counters: pattern("compile/b*,osr/*"), ..all() });
    assert_eq!([COMPILE, ENTRY, OSR_ENTERED].map(|family| vm.counters.wants(&family)), [true, false, true]);
    vm.counters.bump(&COMPILE, &["baseline"]);
    vm.counters.bump(&COMPILE, &["optimised"]);
    vm.counters.bump(&ENTRY, &["main"]);
    vm.counters.bump(&OSR_ENTERED, &[]);
    vm.assert_counts(Dynamic, &[("compile", 1), ("compile/baseline", 1), ("osr", 1), ("osr/entered", 1)]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_text_fills_a_placeholder_as_one_part(text in r"[a()/:~=\\u{}\n\x1b\u{9b}\u{202e}é]{0,12}") {
        let vm = Vm::new(all());
        vm.counters.bump(&COMPILE, &[&text]);
        vm.counters.bump(&ENTRY, &[&text]);
        let [compile, entry] = [COMPILE, ENTRY].map(|family| family.name(&[&text]));
        vm.assert_counts(Dynamic, &[("compile", 1), (&compile, 1), ("entry", 1), (&entry, 1)]);
    }

    #[test]
    fn escaping_can_be_undone(text in r"(\(|\)|\\|u\{|28\}|\n|é){0,10}") {
        let escaped = escape(&text);
        let mut pieces = escaped.split(r"\u{");
        let mut restored = pieces.next().unwrap().to_owned();
        for (hex, rest) in pieces.map(|piece| piece.split_once('}').unwrap()) {
            restored.extend(char::from_u32(u32::from_str_radix(hex, 16).unwrap()));
            restored += rest;
        }
        prop_assert_eq!(restored, text);
    }

    /// A report sums in one sweep and `total` over a range of keys. Both must agree with the rule as it is stated.
    #[test]
    fn a_total_is_the_sum_of_the_names_that_extend_it_through_slashes(
        hits in prop::collection::vec(("[ab]([/:](a|b|a!|a=1|a=-1|a=10)){0,3}", -9..9i64), 1..20),
    ) {
        let counters = Counters::new(all());
        for (name, delta) in &hits {
            counters.add(Dynamic, name, Fidelity::FREE, *delta).unwrap();
        }
        for (name, count) in counters.report().counts(Dynamic) {
            let extends = |rest: &str| rest.is_empty() || rest.starts_with('/') && !rest.contains(':');
            let parts = hits.iter().filter(|(hit, _)| hit.strip_prefix(name).is_some_and(extends));
            prop_assert_eq!(count, parts.map(|&(_, delta)| i128::from(delta)).sum::<i128>());
            prop_assert_eq!(counters.total(Dynamic, name), Some(count));
        }
    }
}

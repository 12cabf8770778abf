//! The pattern language.

use proptest::prelude::*;
use stoker_counters::{Counters, Fidelity, Kind, Options, Pattern};

use crate::vm::{all, pattern};

fn may_select(text: &str, prefix: &str) -> bool {
    Counters::new(Options { counters: pattern(text), ..all() }).may_select(Kind::Dynamic, prefix, Fidelity::FREE)
}

#[test]
fn each_construct_matches_what_it_should() {
    let table: &[(&str, &[&str], &[&str])] = &[
        ("a/b", &["a/b"], &["a", "a/bc", "xa/b", "A/b"]),
        ("a*c", &["ac", "a/b/c", "acc"], &["a", "acb"]),
        ("a?c", &["a/c", "aéc"], &["ac", "abbc"]),
        ("[a-c_]", &["b", "_"], &["d", "-", "ab"]),
        ("[^a]", &["b", "^"], &["a", ""]),
        (r"[-,|\]x-]", &["-", ",", "|", "]", "x"], &["y", "\\"]),
        (r"\*\,\\", &[r"*,\"], &[r"a,\"]),
        ("a|b,c", &["a", "b", "c"], &["a|b"]),
        ("^a|b*", &["c", "ab"], &["a", "bc"]),
        ("a^|^b", &["a^", "^b"], &["c"]),
        ("{a*|b}", &["ax", "b"], &["{b}"]),
        ("{^a}", &["b"], &["a"]),
        ("^{a}", &["b"], &["a"]),
        ("*{{closure}}", &["f::{{closure}}"], &["f::closure"]),
    ];
    for &(text, yes, no) in table {
        let pattern: Pattern = text.parse().unwrap();
        assert_eq!(pattern.to_string(), text);
        yes.iter().for_each(|name| assert!(pattern.matches(name), "{text} should match {name}"));
        no.iter().for_each(|name| assert!(!pattern.matches(name), "{text} should not match {name}"));
    }
}

#[test]
fn ignoring_case_applies_to_sets_and_beyond_ascii() {
    for (text, name, expected) in
        [("Op*", "oPcode", true), ("[a-c]", "B", true), ("[^a]", "A", false), ("É", "é", true)]
    {
        let pattern: Pattern = text.parse().unwrap();
        assert_eq!((pattern.matches_ignoring_case(name), pattern.matches(name)), (expected, !expected), "{text}");
    }
}

#[test]
fn a_malformed_pattern_is_refused_at_its_fault() {
    let table = [
        ("", 0, "something to match"),
        ("{}", 1, "something to match"),
        ("a,,b", 2, "something to match"),
        ("a|", 2, "something to match"),
        ("é[a-", 2, "never closed"),
        ("a[]", 1, "empty"),
        ("[az-b]", 2, "backwards"),
        ("a\\", 1, "nothing to escape"),
        ("{a", 0, "needs a `}`"),
        (r"^{a\}", 1, "needs a `}`"),
    ];
    for (text, offset, problem) in table {
        let error = text.parse::<Pattern>().unwrap_err();
        assert_eq!(error.offset(), offset, "{error}");
        assert!(error.problem().contains(problem), "{error}");
    }
}

/// A matcher that backtracked into every star would not finish.
#[test]
fn many_stars_do_not_blow_up() {
    let pattern: Pattern = format!("{}b", "*a".repeat(100)).parse().unwrap();
    assert!(!pattern.matches(&"a".repeat(10_000)));
}

#[test]
fn prefixes_are_ruled_out_where_that_is_plain() {
    for text in ["*", "OPCODE/i32.add", "op*", "*add", "x,o?code/*", "^call/*", "^opcode/i32*"] {
        assert!(may_select(text, "opcode/"), "{text}");
    }
    for text in ["call/*", "opcode", "[^o]*", "^opcode/*", "^x,op*", "^*"] {
        assert!(!may_select(text, "opcode/"), "{text}");
    }
}

/// The definition of a glob, with no regard for time.
fn matches_by_definition(glob: &[u8], name: &[u8]) -> bool {
    match (glob, name) {
        ([b'*', rest @ ..], _) => (0..=name.len()).any(|taken| matches_by_definition(rest, &name[taken..])),
        ([token, glob @ ..], [c, name @ ..]) => (token == c || *token == b'?') && matches_by_definition(glob, name),
        _ => glob.is_empty() && name.is_empty(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..crate::seeded() })]

    #[test]
    fn matching_agrees_with_the_definition(glob in "[ab*?]{1,7}", name in "[ab]{0,8}") {
        let expected = matches_by_definition(glob.as_bytes(), name.as_bytes());
        prop_assert_eq!(glob.parse::<Pattern>()?.matches(&name), expected);
    }

    #[test]
    fn no_prefix_of_a_match_is_ruled_out(text in r"\^?[aB*?]{1,4}(,[aB*?]{1,4})?", name in "[ab]{0,5}") {
        if text.parse::<Pattern>()?.matches_ignoring_case(&name) {
            prop_assert!((0..=name.len()).all(|end| may_select(&text, &name[..end])));
        }
    }

    #[test]
    fn any_text_parses_or_gets_a_message(text in r"[\[\]{}^\\|,*é\x1b-]{1,7}") {
        match text.parse::<Pattern>() {
            Ok(pattern) => prop_assert_eq!(pattern.to_string(), text),
            Err(error) => prop_assert!(error.to_string().ends_with('^') && !error.to_string().contains('\x1b')),
        }
    }
}

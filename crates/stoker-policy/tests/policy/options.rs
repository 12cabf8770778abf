//! The syntax of options, and options for some routines only.

use stoker_policy::{Options, Overrides};

use crate::vm::{Routine, Vm};

fn error(text: &str) -> String {
    text.parse::<Options>().unwrap_err().to_string()
}

fn value(text: &str, key: &str) -> String {
    text.parse::<Options>().unwrap().help().find(|option| option.key == key).unwrap().default
}

#[test]
fn the_last_pattern_that_matches_a_routine_gives_its_options() {
    let names = ["main", "parse_a", "parse_fuzz", "fuzz_kept", "operator(),"];
    let options = r"{parse_*}(count=1), {*fuzz*} (exclude), {*_kept}(level=warm), {operator(*}(count=3), count=5";
    let mut vm = Vm::new(options, names.map(Routine::plain));
    assert_eq!(names.map(|name| vm.calls_until_compiled(name)), [Some(5), Some(1), None, Some(5), Some(3)]);
}

#[test]
fn an_unknown_key_suggests_the_nearest() {
    for (typed, meant) in [("cuont=1", "count"), ("code_limit=1M", "code-limit"), ("no-sampl", "no-sampler")] {
        let key = typed.split('=').next().unwrap();
        assert_eq!(error(typed), format!("unknown option \"{key}\"; did you mean \"{meant}\"?"));
    }
    assert!(error("{f}(exclud)").ends_with("did you mean \"exclude\"?"));
}

#[test]
fn every_key_takes_its_own_default_and_every_switch_can_be_turned_off() {
    for option in Options::default().help() {
        let (key, default) = (option.key, if option.default.is_empty() { "off" } else { &option.default });
        assert_eq!(format!("{key}={default}").parse(), Ok(Options::default()), "{key}");
        assert_eq!(format!("{{f}}({key}={default})").parse::<Options>().is_ok(), option.per_function, "{key}");
        if ["on", "off"].contains(&&*option.default) {
            assert_eq!([value(key, key), value(&format!("{key},no-{key}"), key)], ["on", "off"]);
        }
    }
}

#[test]
fn overrides_change_only_what_they_name() {
    let overrides: Overrides = "bcount=4,no-sampler,{f}(exclude),bcount=5".parse().unwrap();
    let mut options = Options::eager();
    options.change(&overrides);
    assert_eq!("count=0,bcount=5,no-sampler,{f}(exclude)".parse().as_ref(), Ok(&options));

    let before = options.clone();
    options.apply("count=9,unknown").unwrap_err();
    assert_eq!(options, before);
}

#[test]
fn a_method_sets_what_its_key_does() {
    let mut options = Options::default();
    options.exclude_all();
    options.disable_sampler();
    options.disable_profiler();
    options.disable_ahead();
    assert_eq!("exclude,no-sampler,no-profiler,no-ahead".parse(), Ok(options));
}

#[test]
fn values_have_units() {
    let sizes = ["3m", "2GiB", "1k", "77"].map(|size| value(&format!("code-limit={size}"), "code-limit"));
    assert_eq!(sizes, ["3M", "2048M", "1024", "77"]);
    assert_eq!([value(" dlt-at = 0x10 ,,", "dlt-at"), value("delay=.25", "delay")], ["16", "0.25"]);
}

#[test]
fn a_malformed_setting_is_named_with_what_was_expected() {
    for (text, piece) in [
        ("count", "expected a whole number"),
        ("count=-1", "cannot set \"count=-1\""),
        ("count=4294967296", "from 0 to 4294967295"),
        ("spread=maybe", "expected on or off"),
        ("delay=-1", "seconds"),
        ("tick=inf", "seconds"),
        ("level=scorching", "warm or hot"),
        ("code-limit=99999999999G", "a size such as"),
        ("{f}(spread)", "all functions or none"),
        ("{f}", "expected {PATTERN}(OPTIONS)"),
        ("{f}(count=1", "a `(` is not closed"),
        ("{f(count=1)", "a `{` is not closed"),
    ] {
        assert!(error(text).contains(piece), "{text}: {}", error(text));
    }
}

#[test]
fn no_short_text_makes_the_parser_panic() {
    const PIECES: [&str; 10] = ["{", "}", "(", ")", ",", "\\", "=", "é", "no-", "dlt"];
    let text =
        |number: u32| number.to_string().bytes().map(|digit| PIECES[usize::from(digit - b'0')]).collect::<String>();
    // No number starts with a zero, so each is also tried without its first digit.
    let texts = (10..100_000).map(text).flat_map(|text| [text.chars().skip(1).collect(), text]);
    let accepted = texts.filter_map(|text: String| text.parse::<Options>().ok());
    assert!(accepted.filter(|options| !options.for_function(|| "é".into()).is_excluded()).count() > 10);
}

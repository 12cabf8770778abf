//! Patterns, and the other values of the counters' flags.

#![no_main]

use stoker_counters::{Breakdown, Counters, Fidelity, Kind, Options, Pattern};
use stoker_fuzz::assert_printable;

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (text, name) = input.split_once('\n').unwrap_or((input, input));
    if let Ok(breakdown) = text.parse::<Breakdown>() {
        assert_eq!(breakdown.to_string().parse::<Breakdown>().unwrap(), breakdown);
    }
    if let Ok(fidelity) = text.parse::<Fidelity>() {
        assert_eq!(fidelity.to_string().parse::<Fidelity>().unwrap(), fidelity);
    }
    let pattern = match text.parse::<Pattern>() {
        Ok(pattern) => pattern,
        Err(error) => return assert_printable(&error.to_string()),
    };
    assert_eq!(pattern.to_string(), text);
    _ = pattern.matches(name);

    // The shortcut by which a whole family is skipped must never skip a name that matches.
    let is_match = pattern.matches_ignoring_case(name);
    let counters = Counters::new(Options { counters: Some(pattern), ..Options::default() });
    for (end, _) in name.char_indices().filter(|_| is_match).take(32) {
        assert!(counters.may_select(Kind::Dynamic, &name[..end], Fidelity::MODERATE), "{:?}", &name[..end]);
    }
});

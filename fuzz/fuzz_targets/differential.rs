//! Every tier against Wasmi, or against each other where Wasmi lacks a feature.

#![no_main]

use stoker_fuzz::Input;
use stoker_fuzz::generated::checks::{agrees_with_wasmi, measure, tiers_agree_under_collection};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(Input { case, suits_wasmi, ways }) = Input::new(data) else { return };
    // Half of all runs measure nothing, as most of a user's do.
    let ways = if ways < 128 { 0 } else { ways };
    if suits_wasmi {
        agrees_with_wasmi(&case, (ways & 1 != 0).then_some(u64::MAX), |config| measure(config, ways >> 1));
    } else {
        tiers_agree_under_collection(&case);
    }
});

//! Random modules do on Stoker what they do on Wasmi: the same results, traps, globals, tables and memories.

use crate::generated::checks::{agrees_with_wasmi, measure};
use crate::generated::{cases, expression_cases, expressions, idiom_cases};

#[test]
fn random_modules_agree_with_wasmi() {
    let transfers: i128 = cases(40).map(|case| agrees_with_wasmi(&case, None, |_| {})).sum();
    // One seed by itself may have no loop that repeats.
    assert!(transfers > 0 || std::env::var_os("STOKER_SEEDS").is_some());
}

#[test]
fn every_instruction_agrees_with_wasmi_whatever_its_operands() {
    assert_eq!(expressions::instruction_count(), 394);
    for case in expression_cases(20) {
        agrees_with_wasmi(&case, None, |_| {});
    }
}

#[test]
fn fused_operands_special_constants_and_regular_shuffles_agree_with_wasmi() {
    for case in idiom_cases(16) {
        agrees_with_wasmi(&case, None, |_| {});
    }
}

#[test]
fn measuring_a_random_module_changes_nothing_that_it_does() {
    for case in cases(24) {
        // The seed's last bit chooses the generator.
        let ways =
            (case.seed / 2 * 11 + 31) as u8 & 31 | u8::from(case.seed % 3 == 0) << 5 | u8::from(case.seed % 4 < 2) << 6;
        agrees_with_wasmi(&case, (ways & 1 != 0).then_some(u64::MAX), |config| measure(config, ways >> 1));
    }
}

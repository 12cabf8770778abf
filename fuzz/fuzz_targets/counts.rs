//! Profiles, stacks and fuel in every tier, against a module that adds 1 before each instruction.

#![no_main]

use stoker_fuzz::Input;
use stoker_fuzz::generated::checks::{profile_and_fuel_are_exact, profile_is_exact};
use stoker_fuzz::generated::oracle::Oracle;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(Input { case, suits_wasmi, ways }) = Input::new(data) else { return };
    let Some(oracle) = (if suits_wasmi { Oracle::new(&case) } else { Oracle::on_stoker(&case) }) else { return };
    match ways % 3 {
        0 => profile_and_fuel_are_exact(&case, &oracle),
        way => profile_is_exact(&case, &oracle, way == 1),
    }
});

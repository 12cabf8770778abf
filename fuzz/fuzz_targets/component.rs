//! Loading, linking and calling a damaged component.

#![no_main]

#[path = "../../crates/stoker/tests/component/exercise.rs"]
mod exercise;

use std::sync::LazyLock;

use stoker_fuzz::{Edit, edited};

static SAMPLES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(exercise::samples);

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Edit<'_>>)| {
    let (which, edits) = input;
    exercise::exercise(&edited(&SAMPLES[usize::from(which)], &edits));
});

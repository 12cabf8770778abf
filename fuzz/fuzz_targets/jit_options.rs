//! The value of `--jit` is refused, or else a program runs as it always does.

#![no_main]

use stoker::{Config, Trap};
use stoker_fuzz::SAMPLE;
use stoker_fuzz::support::Guest;
use stoker_policy::Options;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A byte that is not ASCII stands for a key, which a fuzzer would be slow to guess.
    let keys: Vec<_> = Options::default().help().map(|option| option.key).collect();
    let word = |&byte: &u8| match byte {
        0..0x80 => char::from(byte).to_string(),
        0xff => "é".into(),
        _ => keys[usize::from(byte) % keys.len()].to_string(),
    };
    let text: String = input.iter().map(word).collect();
    let mut config = Config::new();
    match config.jit(&text) {
        Ok(config) => assert_eq!(Guest::new(config, SAMPLE).fail("main", ()).trap(), Some(Trap::Unreachable)),
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});

//! What the fuzz targets share. The generators, the oracle and the checks are those of the property tests.

#[path = "../../crates/stoker/tests/engine/generated/mod.rs"]
pub mod generated;
#[path = "../../crates/stoker/tests/engine/support.rs"]
pub mod support;

use generated::{Case, Generator};

/// A module of expressions tries this fraction of the instructions.
const STRIDE: usize = 100;

/// A case made from a fuzzer's input.
pub struct Input {
    pub case: Case,
    /// Whether Wasmi has all the features that it may use.
    pub suits_wasmi: bool,
    /// A byte that is the target's to use.
    pub ways: u8,
}

impl Input {
    /// Also saves the module in the file that `STOKER_FUZZ_MODULE` names, if any.
    pub fn new(data: &[u8]) -> Option<Self> {
        let (&[kind, ways, seed @ ..], choices) = data.split_first_chunk::<10>()?;
        let seed = u64::from_le_bytes(seed);
        let (generator, suits_wasmi) = match kind % 8 {
            0 | 1 => (Generator::Smith, true),
            2 | 3 => (Generator::Busy, true),
            4 => (Generator::BusyWithAtomics, false),
            5 => (Generator::Expressions { first: seed as usize % STRIDE, stride: STRIDE }, true),
            6 => (Generator::SmithWithHeap, false),
            _ => (Generator::Tangled, false),
        };
        let case = Case::new(generator, seed, choices);
        if let Some(path) = std::env::var_os("STOKER_FUZZ_MODULE") {
            std::fs::write(path, &case.wasm).unwrap();
        }
        Some(Self { case, suits_wasmi, ways })
    }
}

/// Where to write, whether to make room first, and what.
pub type Edit<'a> = (u16, bool, &'a [u8]);

/// Damages a valid sample. This gets deep into a parser with no corpus to start from.
pub fn edited(sample: &[u8], edits: &[Edit<'_>]) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for &(at, inserts, new) in edits {
        let at = usize::from(at) % (bytes.len() + 1);
        let end = if inserts { at } else { bytes.len().min(at + new.len()) };
        bytes.splice(at..end, new.iter().copied());
    }
    bytes
}

/// A program whose profile and code have something of every kind.
pub const SAMPLE: &str = r#"(type $box (struct)) (type $unary (func (param i32) (result i32))) (tag $odd)
    (table funcref (elem $half $half $switch))
    (func $half (type $unary)
        (if (i32.and (local.get 0) (i32.const 1)) (then (throw $odd))) (i32.shr_u (local.get 0) (i32.const 1)))
    (func $switch (type $unary) (block (block (br_table 0 1 (local.get 0))) (return (i32.const 1))) (i32.const 2))
    (func $main (export "main") (local $turn i32) (local $box anyref)
        (local.set $box (struct.new $box))
        (loop
            (block (try_table (catch $odd 0)
                (drop (call_indirect (type $unary) (local.get $turn) (i32.rem_u (local.get $turn) (i32.const 3))))))
            (drop (call $switch (ref.test (ref $box) (local.get $box))))
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 1))) (i32.const 20))))
        (unreachable))"#;

/// Fails if text could steer a terminal.
#[track_caller]
pub fn assert_printable(text: &str) {
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
}

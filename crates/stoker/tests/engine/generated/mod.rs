//! Seeded random modules, and one way to run them on Stoker and on Wasmi.

mod busy;
pub mod oracle;
pub mod ours;
pub mod reference;

use std::ops::Range;

use arbitrary::Unstructured;
use stoker::{Engine, ExternType, Module, Trap, ValType};

/// Enough for a function to be optimised in the `stress` tier, and then called again.
const ROUNDS: usize = 5;

/// The SplitMix64 generator.
pub struct Random(u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Bits that are often small, or near a power of two.
    fn bits(&mut self) -> u64 {
        match self.below(4) {
            0 => self.next(),
            1 => (1u64 << self.pick(&[7, 8, 15, 16, 31, 32, 63])) - self.next() % 2,
            _ => (self.next() % 40).wrapping_sub(4),
        }
    }
}

/// A module, and the calls to make in one instance of it.
pub struct Case {
    pub seed: u64,
    pub wasm: Vec<u8>,
    calls: Vec<(String, Vec<(ValType, u128)>)>,
    /// The exports that are not functions.
    state: Vec<String>,
}

/// All that a run leaves to be seen. A value is its bits, and a reference says only whether it is null.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub calls: Vec<Result<Vec<u128>, Trap>>,
    /// A global's value, a table's elements, or a memory's length and hash.
    state: Vec<Vec<u128>>,
}

fn digest(memory: &[u8]) -> Vec<u128> {
    let mix =
        |hash: u128, word: &[u8; 16]| (hash.rotate_left(29) ^ u128::from_le_bytes(*word)).wrapping_mul(0x1_0001_b3);
    vec![memory.len() as u128, memory.as_chunks().0.iter().fold(0, mix)]
}

/// The one host function that a case may import.
fn mix(left: i64, right: i32) -> i64 {
    left.rotate_left(9) ^ i64::from(right)
}

/// As many cases as `STOKER_SEEDS` asks for, or else `count`.
pub fn cases(count: u64) -> impl Iterator<Item = Case> {
    let parse = |text: String| -> Range<u64> {
        let (first, end) = text.split_once("..").unwrap_or(("0", &text));
        let number = |text: &str| text.parse().expect("STOKER_SEEDS is COUNT or FIRST..END");
        number(first)..number(end)
    };
    std::env::var("STOKER_SEEDS").map_or(0..count, parse).map(Case::new)
}

impl Case {
    /// The two generators take turns: `wasm-smith` knows every instruction, and ours keeps its code running.
    fn new(seed: u64) -> Self {
        println!("seed {seed}");
        let random = &mut Random(seed);
        let wasm = if seed.is_multiple_of(2) { smith(random) } else { wat::parse_str(busy::module(random)).unwrap() };
        let (mut calls, mut state) = (Vec::new(), Vec::new());
        let module = Module::new(&Engine::default(), &wasm).unwrap();
        for round in 0..ROUNDS {
            for (name, ty) in module.exports() {
                match ty {
                    ExternType::Func(ty) => {
                        calls.push((name.into(), ty.params().iter().map(|&ty| (ty, argument(random, ty))).collect()));
                    }
                    _ if round == 0 => state.push(name.into()),
                    _ => {}
                }
            }
        }
        Self { seed, wasm, calls, state }
    }
}

fn argument(random: &mut Random, ty: ValType) -> u128 {
    let fraction = random.bits() as i32 as f32 / 4.0;
    match ty {
        ValType::F32 => fraction.to_bits().into(),
        ValType::F64 => f64::from(fraction).to_bits().into(),
        _ => u128::from(random.next()) << 64 | u128::from(random.bits()),
    }
}

fn smith(random: &mut Random) -> Vec<u8> {
    let config = wasm_smith::Config {
        min_types: 4,
        max_types: 12,
        min_funcs: 4,
        max_funcs: 8,
        max_imports: 0,
        min_globals: 2,
        max_globals: 12,
        min_memories: 1,
        max_memories: 3,
        max_tables: 2,
        max_data_segments: 4,
        max_element_segments: 4,
        max_instructions: 400,
        // Growth must succeed or fail for the module's reasons, not an engine's.
        memory_max_size_required: true,
        max_memory32_bytes: 2 << 16,
        max_memory64_bytes: 2 << 16,
        table_max_size_required: true,
        max_table_elements: 100,
        export_everything: true,
        allow_start_export: false,
        canonicalize_nans: true,
        disallow_traps: random.below(2) == 0,
        gc_enabled: false,
        exceptions_enabled: false,
        threads_enabled: false,
        relaxed_simd_enabled: false,
        wide_arithmetic_enabled: false,
        compact_imports_enabled: false,
        ..Default::default()
    };
    let entropy: Vec<u8> = (0..4096).flat_map(|_| random.next().to_le_bytes()).collect();
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap();
    module.ensure_termination(1000).unwrap();
    module.to_bytes()
}

//! Seeded random modules, and one way to run them on Stoker and on Wasmi.

mod busy;
pub mod checks;
pub mod expressions;
mod idioms;
pub mod oracle;
pub mod ours;
pub mod reference;
mod tangled;

use std::ops::Range;

use arbitrary::Unstructured;
use stoker::{Engine, ExternType, Module, Trap, Val, ValType};

/// Enough for a function to be optimised in the `stress` tier, and then called again.
const ROUNDS: usize = 5;

/// The SplitMix64 generator, whose first numbers a fuzzer may choose.
pub struct Random {
    state: u64,
    /// Each stands for one number, so a small change to a fuzzer's input is often a small change to the module.
    choices: std::vec::IntoIter<[u8; 2]>,
}

impl Random {
    fn next(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let state = self.choices.next().map_or(self.state, |choice| u16::from_le_bytes(choice).into());
        let mixed = (state ^ state >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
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

    /// A number at which rounding or a conversion is apt to go wrong.
    fn float(&mut self) -> f64 {
        let magnitude = match self.below(8) {
            0 => self.pick(&[0.0, 1e-40, 1e30, f64::INFINITY, f64::NAN]),
            1 | 2 => self.bits() as f64,
            _ => self.bits() as i32 as f64 / 4.0,
        };
        magnitude * self.pick(&[1.0, -1.0])
    }

    /// Lanes of some one shape.
    fn vector(&mut self) -> u128 {
        let (width, is_float) = self.pick(&[(8, false), (16, false), (32, false), (64, false), (32, true), (64, true)]);
        let mut lane = || match (is_float, width) {
            (true, 32) => (self.float() as f32).to_bits().into(),
            (true, _) => self.float().to_bits(),
            _ => self.bits() & u64::MAX >> (64 - width),
        };
        (0..128 / width).fold(0, |vector, _| vector << width | u128::from(lane()))
    }
}

/// A module, and the calls to make in one instance of it.
pub struct Case {
    pub seed: u64,
    pub wasm: Vec<u8>,
    pub calls: Vec<(String, Vec<(ValType, u128)>)>,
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
        |hash: u128, word: &[u8; 16]| (hash.rotate_left(29) ^ u128::from_le_bytes(*word)).wrapping_mul(0x0100_01b3);
    vec![memory.len() as u128, memory.as_chunks().0.iter().fold(0, mix)]
}

/// The one host function that a case may import.
fn mix(left: i64, right: i32) -> i64 {
    left.rotate_left(9) ^ i64::from(right)
}

/// As many seeds as `STOKER_SEEDS` asks for, or else `count`.
fn seeds(count: u64) -> impl Iterator<Item = u64> {
    let parse = |text: String| -> Range<u64> {
        let (first, end) = text.split_once("..").unwrap_or(("0", &text));
        let number = |text: &str| text.parse().expect("STOKER_SEEDS is COUNT or FIRST..END");
        number(first)..number(end)
    };
    std::env::var("STOKER_SEEDS").map_or(0..count, parse).inspect(|seed| println!("seed {seed}"))
}

/// The ways to make a module.
#[derive(Clone, Copy, Debug)]
pub enum Generator {
    /// `wasm-smith`, which knows every construct that Wasmi does.
    Smith,
    /// Ours, which keeps its code running.
    Busy,
    /// The same, with atomics and shared memories. The one function that its modules export is `run`.
    BusyWithAtomics,
    /// `wasm-smith`, with objects, exceptions and relaxed vectors too.
    SmithWithHeap,
    /// Ours for objects and both forms of exceptions. Its modules export only `run`.
    Tangled,
    /// One in every `stride` instructions, each with many kinds of operand.
    Expressions { first: usize, stride: usize },
    /// Short runs of instructions that a compiler treats specially.
    Idioms,
}

/// Whole programs, from two generators in turn.
pub fn cases(count: u64) -> impl Iterator<Item = Case> {
    seeds(count).map(|seed| Case::new([Generator::Smith, Generator::Busy][seed as usize % 2], seed, &[]))
}

/// Whole programs that Wasmi may not be able to run. Those with odd seeds are [`Generator::Tangled`].
pub fn heap_cases(count: u64) -> impl Iterator<Item = Case> {
    seeds(count).map(|seed| Case::new([Generator::SmithWithHeap, Generator::Tangled][seed as usize % 2], seed, &[]))
}

/// Whole programs with atomics, which Wasmi cannot run.
pub fn atomic_cases(count: u64) -> impl Iterator<Item = Case> {
    seeds(count).map(|seed| Case::new(Generator::BusyWithAtomics, seed, &[]))
}

/// Modules of expressions. Any `count` seeds in a row cover every instruction.
pub fn expression_cases(count: u64) -> impl Iterator<Item = Case> {
    let generator = move |seed| Generator::Expressions { first: (seed % count) as usize, stride: count as usize };
    seeds(count).map(move |seed| Case::new(generator(seed), seed, &[]))
}

/// Modules of idioms.
pub fn idiom_cases(count: u64) -> impl Iterator<Item = Case> {
    seeds(count).map(|seed| Case::new(Generator::Idioms, seed, &[]))
}

impl Case {
    /// The generator's first random numbers come from `choices`, and the rest from the seed.
    pub fn new(generator: Generator, seed: u64, choices: &[u8]) -> Self {
        let random = &mut Random { state: seed, choices: Vec::from(choices.as_chunks().0).into_iter() };
        let wasm = match generator {
            Generator::Smith => smith(random, false),
            Generator::Busy => wat::parse_str(busy::module(random, false)).unwrap(),
            Generator::BusyWithAtomics => wat::parse_str(busy::module(random, true)).unwrap(),
            Generator::SmithWithHeap => smith(random, true),
            Generator::Idioms => wat::parse_str(idioms::module(random)).unwrap(),
            Generator::Tangled => wat::parse_str(tangled::module(random)).unwrap(),
            Generator::Expressions { first, stride } => {
                wat::parse_str(expressions::module(random, first, stride)).unwrap()
            }
        };
        let (mut calls, mut state) = (Vec::new(), Vec::new());
        let module = Module::new(&Engine::default(), &wasm).unwrap();
        for round in 0..ROUNDS {
            for (name, ty) in module.exports() {
                match ty {
                    ExternType::Func(ty) if ty.params().iter().any(|&ty| Val::default_for(ty).is_none()) => {}
                    ExternType::Tag(_) => {}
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

/// No float is a NaN or infinite, since not every generator guards against them.
fn argument(random: &mut Random, ty: ValType) -> u128 {
    let float = Some(random.float()).filter(|float| float.is_finite()).unwrap_or(-0.0);
    match ty {
        ValType::F32 => (float as f32).to_bits().into(),
        ValType::F64 => float.to_bits().into(),
        ValType::V128 => random.vector(),
        _ => random.bits().into(),
    }
}

fn smith(random: &mut Random, beyond_wasmi: bool) -> Vec<u8> {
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
        min_tags: beyond_wasmi.into(),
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
        gc_enabled: beyond_wasmi,
        exceptions_enabled: beyond_wasmi,
        // Its waits may never end.
        threads_enabled: false,
        relaxed_simd_enabled: beyond_wasmi,
        wide_arithmetic_enabled: true,
        ..Default::default()
    };
    let entropy: Vec<u8> = (0..4096).flat_map(|_| random.next().to_le_bytes()).collect();
    let mut module = wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap();
    module.ensure_termination(1000).unwrap();
    module.to_bytes()
}

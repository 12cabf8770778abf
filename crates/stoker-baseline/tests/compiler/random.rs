//! Random modules: whatever the input, the compiler agrees with the validator and its tables are sound.

use arbitrary::Unstructured;
use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::{Action, Probes};
use stoker_abi::{Architecture, CompiledFunction, Job, Settings, Target};
use stoker_module::flow::Flow;
use stoker_module::{Module, Scratch};

use crate::{Compilers, TARGETS};

const MODULES: u64 = 400;

/// A xorshift generator.
fn noise(seed: u64) -> impl Iterator<Item = u64> {
    let step = |state: &u64| {
        let state = state ^ state << 13;
        let state = state ^ state >> 7;
        Some(state ^ state << 17)
    };
    std::iter::successors(Some(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1), step)
}

fn generate(seed: u64) -> Vec<u8> {
    let config = wasm_smith::Config {
        min_types: 4,
        min_funcs: 4,
        max_funcs: 8,
        max_imports: 8,
        max_memories: 3,
        max_tables: 2,
        max_instructions: 1000,
        threads_enabled: true,
        wide_arithmetic_enabled: true,
        compact_imports_enabled: false,
        ..Default::default()
    };
    let entropy: Vec<u8> = noise(seed).take(4096).flat_map(u64::to_le_bytes).collect();
    wasm_smith::Module::new(config, &mut Unstructured::new(&entropy)).unwrap().to_bytes()
}

fn settings(seed: u64) -> Settings {
    let [countdowns, yieldpoints, canonical_nans] = [1, 2, 4].map(|bit| seed & bit != 0);
    Settings { countdowns, yieldpoints, canonical_nans, ..Settings::default() }
}

fn assert_sound(compiled: &CompiledFunction, job: Job<'_>) {
    let (size, body) = (compiled.code.len() as u32, job.module.body(job.function));
    assert!(compiled.sites.iter().is_sorted_by(|one, next| one.code < next.code));
    assert!(compiled.sites.iter().all(|site| site.code < size && body.contains(&site.position)));
    assert!(compiled.relocations.iter().all(|relocation| relocation.at + 4 <= size));
}

#[test]
fn every_edge_of_a_valid_function_can_be_counted() {
    let (mut compiler, mut scratch) = (Compilers::default(), Scratch::default());
    for seed in 0..MODULES {
        let module = Module::parse(Box::new(generate(seed))).unwrap();
        let layout = &ContextLayout::new(&module);
        for (function, target) in
            module.defined_functions().flat_map(|function| TARGETS.map(|target| (function, target)))
        {
            let job = Job { module: &module, layout, function, probes: Probes::NONE, settings: settings(seed) };
            assert_sound(compiler.compile(target, job).unwrap(), job);

            let points = Flow::new(&module, function, &mut scratch).unwrap().points;
            let edges = 0..points.len() as u32;
            let probes = Probes::new(points.iter().copied().zip(edges.clone().map(Action::Profile)).collect());
            let job = Job { probes: &probes, settings: Settings { metered: true, ..job.settings }, ..job };
            let compiled = compiler.compile(target, job).unwrap();
            assert_sound(compiled, job);

            // Each is emitted once, with a relocation for each of its instructions that names its slot.
            let slots = compiled.relocations.iter().filter_map(|relocation| match relocation.target {
                Target::ProfileSlot(slot) => Some(slot),
                _ => None,
            });
            let mut slots: Vec<_> = slots.collect();
            slots.sort_unstable();
            let each = if target == Architecture::X64 { 2 } else { 3 };
            let expected: Vec<_> = edges.flat_map(|edge| std::iter::repeat_n(edge, each)).collect();
            assert_eq!(slots, expected, "seed {seed}, function {function}, {target:?}");
        }
    }
}

#[test]
fn a_damaged_function_is_refused_only_if_it_is_invalid() {
    let (mut compiler, mut scratch) = (Compilers::default(), Scratch::default());
    for seed in 0..MODULES {
        let mut bytes = generate(seed);
        let intact = Module::parse(Box::new(bytes.clone())).unwrap();
        for (function, random) in intact.defined_functions().zip(noise(!seed)) {
            let body = intact.body(function);
            bytes[body.start as usize + (random >> 8) as usize % body.len()] = random as u8;
        }
        let module = Module::parse(Box::new(bytes)).unwrap();
        let layout = &ContextLayout::new(&module);
        for (function, target) in
            module.defined_functions().flat_map(|function| TARGETS.map(|target| (function, target)))
        {
            let job = Job { module: &module, layout, function, probes: Probes::NONE, settings: settings(seed) };
            assert_eq!(compiler.compile(target, job).err(), Flow::new(&module, function, &mut scratch).err());
        }
    }
}

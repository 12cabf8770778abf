//! Random valid modules compile in every way. With debug assertions, Cranelift's verifier checks each.

use arbitrary::Unstructured;
use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::{Action, Probes, When};
use stoker_abi::{Builtin, CodeSite, Inlined, Job, Settings};
use stoker_module::flow::Flow;
use stoker_module::{Module, Scratch};
use stoker_optimizer::{Compiler, Error, Level, Processor, Refusal, Tactics};

const MODULES: u64 = 200;

/// The high bytes of a linear congruential generator.
fn noise(seed: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    std::iter::successors(Some(seed), next).skip(2).take(6000).map(|state| (state >> 56) as u8).collect()
}

/// Now and then the generator gives up.
fn module(source: &mut Unstructured<'_>) -> Option<Module> {
    let config = wasm_smith::Config {
        min_types: 2,
        min_funcs: 3,
        max_funcs: 6,
        max_imports: 4,
        max_memories: 2,
        max_tables: 2,
        max_data_segments: 1,
        max_element_segments: 1,
        max_exports: 0,
        max_instructions: 400,
        threads_enabled: true,
        wide_arithmetic_enabled: true,
        compact_imports_enabled: true,
        ..Default::default()
    };
    Some(Module::parse(Box::new(wasm_smith::Module::new(config, source).ok()?.to_bytes())).unwrap())
}

/// One probe on each edge, of each kind in turn.
fn probes(flow: &Flow) -> Probes {
    let actions = [
        Action::Count(0),
        Action::AddOperand(1),
        Action::PassOperand(Builtin::Observe, 2),
        Action::Call(Builtin::EnterDepth, 0),
        Action::Charge(3),
        Action::CheckFuel,
    ];
    Probes::new(flow.points.iter().copied().zip(actions.into_iter().cycle()).collect())
}

#[test]
fn every_function_and_loop_compiles() {
    let mut compilers = [Processor::Host, Processor::Oldest].map(Compiler::new);
    let mut loops = 0;
    for seed in 0..MODULES {
        let Some(module) = module(&mut Unstructured::new(&noise(seed))) else { continue };
        let bit = |index: u32| seed >> index & 1 == 1;
        let settings = Settings {
            countdowns: bit(0),
            yieldpoints: bit(1),
            metered: bit(2),
            exact_traps: bit(3),
            maps_positions: bit(5),
            canonical_nans: bit(4),
            fused_multiply_add: false,
        };
        let layout = &ContextLayout::new(&module);
        for function in module.defined_functions() {
            let flow = Flow::new(&module, function, &mut Scratch::default()).unwrap();
            let probes = if settings.metered { probes(&flow) } else { Probes::default() };
            let job = Job { module: &module, layout, function, probes: &probes, settings };
            let compiler = &mut compilers[usize::from(bit(5))];

            let tactics = &mut Tactics {
                inline_size: 1000 * u32::from(bit(0)),
                blend: true,
                thread_jumps: true,
                relax_branches: true,
                ..Tactics::default()
            };
            let mut results = vec![compiler.compile(job, Level::Portable), compiler.optimize(job, None, tactics)];
            for offset in flow.loops.iter().map(|&header| Some(flow.offset(header))) {
                // Inlining a callee that never returns shows that a loop after it cannot be reached.
                results.push(match compiler.optimize(job, offset, tactics) {
                    Err(Error::Refused(Refusal::UnsuitableLoop)) => {
                        compiler.optimize(job, offset, &mut Tactics::default())
                    }
                    result => result,
                });
            }
            loops += flow.loops.len();
            for result in results {
                let code = result.unwrap_or_else(|error| panic!("seed {seed}, function {function}: {error}"));
                let outermost = |site: &CodeSite| Inlined::expand(&code.inlined, site.position).last().unwrap();
                assert!(code.sites.iter().all(|site| module.body(function).contains(&outermost(&site))), "seed {seed}");
            }
        }
    }
    assert!(loops > 100, "only {loops} loops were tried");
}

/// Counts are exact only if the optimiser's graph has every edge of the flow graph, once.
#[test]
fn every_edge_of_the_flow_graph_is_probed_once() {
    const MARK: &str = "iconst.i64 0x5a5a_";
    let (mut compiler, mut edges) = (Compiler::new(Processor::Host), 0);
    for seed in 0..MODULES {
        let Some(module) = module(&mut Unstructured::new(&noise(seed))) else { continue };
        let layout = &ContextLayout::new(&module);
        for function in module.defined_functions() {
            let points = Flow::new(&module, function, &mut Scratch::default()).unwrap().points;
            let marks = (0x5a5a_0000..).map(|mark| Action::Call(Builtin::Observe, mark));
            let probes = &Probes::new(points.iter().copied().zip(marks).collect());
            let job = Job { module: &module, layout, function, probes, settings: Settings::default() };
            let ir = compiler.ir(job, Level::Portable, None, &mut Tactics::default()).unwrap();
            let edge = |rest: &str| usize::from_str_radix(&rest[..4], 16).unwrap();
            let mut found: Vec<usize> = ir.split(MARK).skip(1).map(edge).collect();
            found.sort_unstable();
            assert!(found.is_sorted_by(|one, next| one < next), "seed {seed}, function {function}");
            // The optimiser leaves out a handler that nothing can throw to.
            if !points.iter().any(|point| matches!(point.when, When::Caught(_))) {
                assert_eq!(found, Vec::from_iter(0..points.len()), "seed {seed}, function {function}");
                edges += points.len();
            }
        }
    }
    assert!(edges > 500, "only {edges} edges were tried");
}

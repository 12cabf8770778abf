//! Times the compiler on a module's functions.
//!
//! `compile MODULE.wasm [--portable] [--oldest] [--polls] [--loops] [--dump] [FUNCTION...]` compiles the functions
//! with those indices, or all. With `--loops` it compiles an entry at the middle loop of each instead. With `--dump`
//! it writes each one's code to `FUNCTION.bin`, for `objdump -D -b binary -m i386:x86-64`.

use std::error::Error;
use std::time::Instant;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{Job, Settings};
use stoker_module::flow::Flow;
use stoker_module::{Module, Scratch};
use stoker_optimizer::{Compiler, Level, Processor, Tactics};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| arguments.iter().any(|argument| argument == flag);
    let module = Module::parse(Box::new(std::fs::read(arguments.first().ok_or("name a module")?)?))?;
    let layout = &ContextLayout::new(&module);
    let level = if has("--portable") { Level::Portable } else { Level::Optimized };
    let mut compiler = Compiler::new(if has("--oldest") { Processor::Oldest } else { Processor::Host });
    let mut functions: Vec<u32> = arguments.iter().filter_map(|argument| argument.parse().ok()).collect();
    if functions.is_empty() {
        functions.extend(module.defined_functions());
    }

    let mut timings = Vec::new();
    for function in functions {
        let settings = Settings { countdowns: true, yieldpoints: has("--polls"), ..Settings::default() };
        let job = Job { module: &module, layout, function, probes: Probes::NONE, settings };
        let flow = has("--loops").then(|| Flow::new(&module, function, &mut Scratch::default())).transpose()?;
        let start = Instant::now();
        let compiled = match flow {
            Some(flow) if flow.loops.is_empty() => continue,
            Some(flow) => {
                compiler.optimize(job, Some(flow.offset(flow.loops[flow.loops.len() / 2])), &mut Tactics::default())
            }
            None => compiler.compile(job, level),
        };
        let code = compiled.map_err(|error| format!("function {function}: {error}"))?.code;
        timings.push((start.elapsed().as_secs_f64() * 1e3, module.body(function).len(), code.len(), function));
        if has("--dump") {
            std::fs::write(format!("{function}.bin"), code)?;
        }
    }

    timings.sort_by(|a, b| b.0.total_cmp(&a.0));
    println!("{:>10} {:>10} {:>10}  function", "ms", "wasm bytes", "code bytes");
    for (time, wasm, code, function) in timings.iter().take(5) {
        println!("{time:10.1} {wasm:10} {code:10}  {function}");
    }
    let (time, wasm, code) = timings.iter().fold((0.0, 0, 0), |sum, row| (sum.0 + row.0, sum.1 + row.1, sum.2 + row.2));
    println!("{time:10.1} {wasm:10} {code:10}  all {}", timings.len());
    Ok(())
}

//! Compiles every function of a module on one thread, and reports the speed and the size of the code.
//!
//! ```text
//! cargo run --release -p stoker-baseline --example throughput -- MODULE.wasm
//! ```

use std::error::Error;
use std::time::{Duration, Instant};

use stoker_baseline::Compiler;
use stoker_module::probe::Probes;
use stoker_module::{Job, Module, Settings};

/// The fastest of this many rounds is reported.
const ROUNDS: usize = 5;

fn fastest(mut round: impl FnMut() -> stoker_module::Result<()>) -> stoker_module::Result<Duration> {
    (0..ROUNDS).try_fold(Duration::MAX, |best, _| {
        let start = Instant::now();
        round()?;
        Ok(best.min(start.elapsed()))
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = std::env::args_os().nth(1).ok_or("usage: throughput MODULE.wasm")?;
    let module = Module::parse(Box::new(std::fs::read(path)?))?;
    let settings = Settings { countdowns: true, yieldpoints: true, ..Settings::default() };
    let mut compiler = Compiler::default();
    let mut code_size = 0;

    let validating = fastest(|| module.validate_bodies())?;
    let compiling = fastest(|| {
        code_size = 0;
        module.defined_functions().try_for_each(|function| {
            code_size +=
                compiler.compile(Job { module: &module, function, probes: Probes::NONE, settings })?.code.len();
            Ok(())
        })
    })?;

    let megabytes = |bytes: usize| bytes as f64 / 1e6;
    let wasm = megabytes(module.defined_functions().map(|function| module.body(function).len()).sum());
    println!("{wasm:.2} MB of Wasm, {:.2} MB of machine code", megabytes(code_size));
    println!("validating alone:         {:5.1} MB/s", wasm / validating.as_secs_f64());
    println!("validating and compiling: {:5.1} MB/s", wasm / compiling.as_secs_f64());
    Ok(())
}

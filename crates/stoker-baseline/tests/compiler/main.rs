//! The compiler, seen from outside. Its code is run by the tests of the `stoker` crate.

mod golden;
mod limits;
mod listing;
mod random;

use stoker_baseline::Compiler;
use stoker_module::probe::Probes;
use stoker_module::{CompiledFunction, Job, Module, Result, Settings};

fn parse(text: &str) -> Module {
    Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap()
}

/// Compiles a module's first defined function.
fn compile(module: &Module, probes: &Probes, settings: Settings) -> Result<CompiledFunction> {
    Compiler::default().compile(Job { module, function: module.imported.functions, probes, settings }).cloned()
}

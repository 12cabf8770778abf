//! The compiler, seen from outside. Its code is run by the tests of the `stoker` crate.

mod golden;
mod limits;
mod listing;
mod random;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_baseline::Compiler;
use stoker_module::{Module, Result};

fn parse(text: &str) -> Module {
    Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap()
}

/// Compiles a module's first defined function.
fn compile(module: &Module, probes: &Probes, settings: Settings) -> Result<CompiledFunction> {
    let layout = &ContextLayout::new(module);
    Compiler::default().compile(Job { module, layout, function: module.imported.functions, probes, settings }).cloned()
}

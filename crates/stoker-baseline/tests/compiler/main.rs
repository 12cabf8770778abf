//! The compiler, seen from outside. Its code is run by the tests of the `stoker` crate.

mod golden;
mod golden_numeric;
mod limits;
mod listing;
mod random;

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{Architecture, CompiledFunction, Job, Settings};
use stoker_baseline::{aarch64, x64};
use stoker_module::{Module, Result};

const TARGETS: [Architecture; 2] = [Architecture::X64, Architecture::Aarch64];

/// A compiler for each target.
#[derive(Default)]
struct Compilers(x64::Compiler, aarch64::Compiler);

impl Compilers {
    fn compile(&mut self, target: Architecture, job: Job<'_>) -> Result<&CompiledFunction> {
        match target {
            Architecture::X64 => self.0.compile(job),
            Architecture::Aarch64 => self.1.compile(job),
        }
    }
}

fn parse(text: &str) -> Module {
    Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap()
}

/// Compiles a module's first defined function.
fn compile(target: Architecture, module: &Module, probes: &Probes, settings: Settings) -> Result<CompiledFunction> {
    let layout = &ContextLayout::new(module);
    let job = Job { module, layout, function: module.imported.functions, probes, settings };
    Compilers::default().compile(target, job).cloned()
}

//! Loading and compiling, with no engine.

use std::sync::Arc;

use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_runtime::*;

pub fn load(source: &str, options: ModuleOptions) -> (Runtime, Arc<LoadedModule>) {
    let runtime = Runtime::new(StoreOptions {
        stack: StackLimit::Depth,
        max_depth: None,
        metered: false,
        has_fuel: false,
        counting: false,
        counts_part: false,
        contexts: false,
        reports_host_calls: false,
        sampler: None,
        allocations: false,
        heap: HeapOptions { limit: 1 << 20, stress: false, observed: false },
    });
    let module = runtime.load(Box::new(wat::parse_str(source).unwrap()), options).unwrap();
    (runtime, Arc::new(module))
}

/// Baseline code, with no probes and no countdowns.
pub fn compile(loaded: &LoadedModule, function: u32) -> CompiledFunction {
    let (module, layout) = (loaded.module(), loaded.layout());
    let job = Job { module, layout, function, probes: Probes::NONE, settings: Settings::default() };
    stoker_baseline::Compiler::default().compile(job).unwrap().clone()
}

/// The host of one module, which compiles each function at its first call.
pub struct Lazy(pub Arc<LoadedModule>);

impl Host for Lazy {
    fn first_call(&mut self, _: usize, function: u32) -> Result<(), BoxError> {
        // SAFETY: the code is the compiler's, for this function.
        unsafe { self.0.code().install(function, &compile(&self.0, function), CodeKind::Baseline) }?;
        Ok(())
    }
}

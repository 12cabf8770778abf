//! What the modules and the stores of one engine share.

use std::sync::Arc;

use stoker_module::Bytes;

use super::exits::routines;
use crate::types::TypeRegistry;
use crate::{Error, HeapOptions, LoadedModule, ModuleOptions, SamplerOptions, StackLimit, code};

/// What a store must know of the code that it will run.
#[derive(Clone, Copy, Debug)]
pub struct StoreOptions {
    /// How much stack guests may take.
    pub stack: StackLimit,
    /// How deep calls may nest, exactly, if code counts that.
    pub max_depth: Option<u32>,
    /// Whether code keeps the meter in its register.
    pub metered: bool,
    /// Whether that is a limit, and not only a measure.
    pub has_fuel: bool,
    /// Whether to record where abandoned frames stood.
    pub counting: bool,
    /// Whether code counts only while a root of some part of the program is on the stack.
    pub counts_part: bool,
    /// Whether code keeps calling contexts.
    pub contexts: bool,
    /// Whether to call [`Host::after_host_call`](crate::Host::after_host_call).
    pub reports_host_calls: bool,
    /// How to sample time, if at all. Code must then never be evicted, and likewise for the next.
    pub sampler: Option<SamplerOptions>,
    /// Whether to record allocations. The heap must then be observed.
    pub allocations: bool,
    /// How its heap behaves.
    pub heap: HeapOptions,
}

impl StoreOptions {
    /// Whether stores record stack traces.
    #[inline]
    pub fn traces(&self) -> bool {
        self.sampler.is_some() || self.allocations
    }
}

/// A store takes only the modules of its own runtime, so their code and its options agree.
pub struct Runtime {
    pub(super) types: Arc<TypeRegistry>,
    pub(super) options: StoreOptions,
    routines: Vec<usize>,
}

impl Runtime {
    /// A runtime whose stores all have these options.
    pub fn new(options: StoreOptions) -> Self {
        // Loading a module reports a failure.
        let _ = code::prepare_process();
        Self { types: Arc::default(), options, routines: routines(&options) }
    }

    /// Reads a binary module, validating all but its function bodies, and makes room for its code. Nothing is compiled.
    pub fn load(&self, bytes: Bytes, options: ModuleOptions) -> Result<LoadedModule, Error> {
        assert!(!(options.evictable && self.options.traces()), "stack traces refer to code by its address");
        LoadedModule::new(bytes, &self.types, &self.routines, options)
    }
}

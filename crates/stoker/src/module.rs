//! A module once it is loaded. Compiling, caching and counting are for others, which each hold one of these.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use stoker_module::{Entity, Module};
use stoker_policy::{FunctionOptions, MethodId, Options};
use stoker_report::MAIN_MODULE;
use stoker_runtime::{CodeSpace, LoadedModule};

pub(crate) struct ModuleInner {
    pub id: u64,
    pub path: Option<PathBuf>,
    pub loaded: Arc<LoadedModule>,
    options: Arc<Options>,
    /// The indices of the exports, in order of name.
    exports_by_name: Vec<usize>,
}

impl ModuleInner {
    pub fn new(loaded: LoadedModule, path: Option<PathBuf>, options: Arc<Options>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);

        let exports = &loaded.module().exports;
        let mut exports_by_name: Vec<usize> = (0..exports.len()).collect();
        exports_by_name.sort_unstable_by_key(|&index| &exports[index].name);
        Self { id: NEXT_ID.fetch_add(1, Relaxed), path, loaded: Arc::new(loaded), options, exports_by_name }
    }

    pub fn parsed(&self) -> &Module {
        self.loaded.module()
    }

    pub fn code(&self) -> &CodeSpace {
        self.loaded.code()
    }

    pub fn export(&self, name: &str) -> Option<Entity> {
        let exports = &self.parsed().exports;
        let found = self.exports_by_name.binary_search_by_key(&name, |&index| &exports[index].name).ok()?;
        Some(exports[self.exports_by_name[found]].entity)
    }

    /// A function's name, followed by its module's if that is in a component and is not the main one.
    pub fn label(&self, function: u32) -> String {
        let name = self.parsed().function_name(function);
        match self.parsed().name_in_component().filter(|&module| module != MAIN_MODULE) {
            Some(module) => format!("{name} [{module}]"),
            None => name,
        }
    }

    /// What the policy calls a function.
    pub fn method_id(&self, function: u32) -> MethodId {
        MethodId { module: self.id, index: function }
    }

    /// What the user has asked for a function.
    pub fn options(&self, function: u32) -> FunctionOptions {
        self.options.for_function(|| self.parsed().function_name(function))
    }
}

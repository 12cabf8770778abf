//! Counting one part of a program: some functions, its **roots**, and whatever runs while one is on the stack.
//!
//! A store keeps the number of frames that are of roots, and each probe of a profile counts only while that is not zero. So a
//! frame is counted for all its life or for none of it, and as much still flows out of a block as into it.

use stoker_abi::Builtin;
use stoker_abi::probe::Action;
use stoker_module::Module;
use stoker_runtime::LoadedModule;

/// The roots that one module defines, in order.
pub(crate) struct Part(Vec<u32>);

impl Part {
    pub fn new(module: &Module, pattern: &str) -> Self {
        Self(stoker_report::functions_matching(module, pattern))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_root(&self, function: u32) -> bool {
        self.0.binary_search(&function).is_ok()
    }

    /// Whether a frame that stands at `position` is of a root, and past its prologue.
    pub fn is_open_at(&self, module: &Module, position: u32) -> bool {
        let function = module.function_at(position);
        self.has_root(function) && position > module.body(function).start
    }
}

/// The probe that adds to a slot only within the part.
pub(super) fn count(loaded: &LoadedModule, slot: u32) -> Action {
    Action::Call(Builtin::CountInPart, loaded.layout().slot(slot).cast_unsigned())
}

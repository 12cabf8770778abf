//! Printing a function's IR and machine code, for `print-ir` and `print-code`.

use stoker_abi::{CompiledFunction, Routine, Target};
use stoker_policy::Topic;
use stoker_runtime::CodeKind;

use crate::compile::tier_name;
use crate::module::ModuleInner;

impl ModuleInner {
    /// Publishes a title, and then each line of a listing.
    pub fn print(&self, function: u32, what: &str, kind: CodeKind, listing: &str) {
        let adaptive = &self.engine.0.adaptive;
        adaptive.note(Topic::Listings, Some(self.method_id(function)), || format!("{what} tier={}", tier_name(kind)));
        listing.lines().for_each(|line| adaptive.note(Topic::Listings, None, || line.into()));
    }

    /// Each instruction with its offset, what it refers to, and the Wasm instruction that it calls or may trap for.
    pub fn disassemble(&self, compiled: &CompiledFunction) -> String {
        stoker_asm::disassemble(compiled, &|target| self.describe(target))
    }

    fn describe(&self, target: Target) -> String {
        match target {
            Target::Code(routine) | Target::Cell(routine) => match routine {
                Routine::Function(function) => self.parsed().function_name(function).escape_debug().to_string(),
                Routine::Builtin(builtin) => format!("runtime {builtin:?}"),
            },
            Target::Countdown(_, which) => format!("countdown of {which:?}"),
            Target::ProfileSlot(slot) => format!("profile slot {slot}"),
        }
    }
}

//! Printing a function's IR and machine code, for `print-ir` and `print-code`.

use stoker_abi::{CompiledFunction, Routine, Target};
use stoker_module::Module;
use stoker_policy::{MethodId, Topic};
use stoker_runtime::CodeKind;

use crate::log::{Log, tier_name};

/// Publishes a title, and then each line of a listing.
pub(super) fn print(log: &(dyn Log + 'static), method: MethodId, what: &str, kind: CodeKind, listing: &str) {
    log.note(Topic::Listings, Some(method), || format!("{what} tier={}", tier_name(kind)));
    listing.lines().for_each(|line| log.note(Topic::Listings, None, || line.into()));
}

pub(super) fn disassemble(module: &Module, compiled: &CompiledFunction) -> String {
    stoker_asm::disassemble(compiled, &|target| match target {
        Target::Code(routine) | Target::Cell(routine) => match routine {
            Routine::Function(function) => module.function_name(function).escape_debug().to_string(),
            Routine::Builtin(builtin) => format!("runtime {builtin:?}"),
        },
        Target::Countdown(_, which) => format!("countdown of {which:?}"),
        Target::ProfileSlot(slot) => format!("profile slot {slot}"),
    })
}

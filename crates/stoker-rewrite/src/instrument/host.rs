//! What an instrumented module can expect of its host, and so how its counts get out.

use stoker_module::{COUNTER_MODULE, Entity, Import, Module};

use super::ANY_WASI;

/// The exports by which WASI's hosts begin a command and a reactor.
const WASI_ENTRIES: [&str; 2] = ["_start", "_initialize"];

/// What runs an instrumented module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// One with all of WASI preview 1, through which the module writes its own counts.
    Wasi,
    /// JavaScript. The module gets no new import, and exports its counts for [`SCRIPT`](crate::SCRIPT) to save.
    JavaScript,
}

impl Host {
    /// The one that a module was made for.
    pub(super) fn of(module: &Module) -> Self {
        let is_wasi = |import: &Import| ANY_WASI.contains(&&*import.module);
        let needs_more = module.imports.iter().any(|import| !is_wasi(import) && import.module != COUNTER_MODULE);
        let functions = module.exports.iter().filter(|export| matches!(export.entity, Entity::Func(_)));
        let has_entry = functions.clone().any(|export| WASI_ENTRIES.contains(&&*export.name));
        if has_entry && !needs_more {
            return Self::Wasi;
        }
        // Emscripten's JavaScript has only those functions of WASI that its module calls.
        let mut names = module.imports.iter().map(|import| &import.name).chain(functions.map(|export| &export.name));
        let has_shim = names.any(|name| name.contains("emscripten_") || name.starts_with("__syscall_"));
        if module.imports.iter().any(is_wasi) && !has_shim { Self::Wasi } else { Self::JavaScript }
    }
}

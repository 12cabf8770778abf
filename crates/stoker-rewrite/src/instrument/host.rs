//! What an instrumented module can expect of its host, and so how its counts get out and how it ends.

use stoker_module::{COUNTER_MODULE, Entity, Import, Module, ValType};
use wasm_encoder::{InstructionSink, MemArg, MemArgTarget};

use super::ANY_WASI;

/// The exports by which WASI's hosts begin a command and a reactor.
const WASI_ENTRIES: [&str; 2] = ["_start", "_initialize"];
/// The modules from which the JavaScript of Go, wasm-bindgen, Kotlin and Dart is imported, and the engine's own strings.
const JAVASCRIPT_MODULES: [&str; 7] =
    ["gojs", "go", "wbg", "__wbindgen_placeholder__", "js_code", "dart2wasm", "wasm:js-string"];

/// What runs an instrumented module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Host {
    /// One with all of WASI preview 1, through which the module writes its own counts.
    Wasi,
    /// JavaScript. The module gets no new import, and exports its counts for [a script](crate::Instrumented::script) to save.
    JavaScript,
}

impl Host {
    /// The one that a module was made for.
    pub(super) fn of(module: &Module) -> Self {
        let is_wasi = |import: &Import| ANY_WASI.contains(&&*import.module);
        let needs_more = module.imports.iter().any(|import| !is_wasi(import) && import.module != COUNTER_MODULE);
        let mut functions = module.exports.iter().filter(|export| matches!(export.entity, Entity::Func(_)));
        let has_entry = functions.any(|export| WASI_ENTRIES.contains(&&*export.name));
        if has_entry && !needs_more {
            return Self::Wasi;
        }
        // A toolchain's JavaScript has only those functions of WASI that its module calls.
        let has_wasi = has_entry || module.imports.iter().any(is_wasi);
        if has_wasi && !needs_toolchains_javascript(module) { Self::Wasi } else { Self::JavaScript }
    }
}

/// Where an import that ends the program is given its status.
#[derive(Clone, Copy)]
pub(super) enum Status {
    Argument,
    /// Its argument is Go's stack pointer, and the status is just above the return address.
    OnGoStack,
}

impl Status {
    /// Pushes it, in a function that has the import's parameter.
    pub fn read(self, code: &mut InstructionSink<'_>) {
        code.local_get(0);
        if let Self::OnGoStack = self {
            code.i32_load(MemArg { offset: 8, align: 2, target: MemArgTarget::Memory(0), ordering: None });
        }
    }
}

/// The function of an import that ends the program: WASI's, or that of Emscripten's or Go's JavaScript.
pub(super) fn exit(module: &Module, import: &Import) -> Option<(u32, Status)> {
    let Entity::Func(function) = import.entity else { return None };
    let status = match (&*import.module, &*import.name) {
        (from, "proc_exit") if ANY_WASI.contains(&from) => Status::Argument,
        ("env", "exit") if is_emscriptens(module) => Status::Argument,
        ("gojs" | "go", "runtime.wasmExit") if module.memories.first().is_some_and(|it| !it.is_64) => Status::OnGoStack,
        _ => return None,
    };
    (module.function_type(function).params() == [ValType::I32]).then_some((function, status))
}

fn needs_toolchains_javascript(module: &Module) -> bool {
    let is_script = |from: &str| JAVASCRIPT_MODULES.contains(&from) || from.ends_with(".js") || from.ends_with(".mjs");
    is_emscriptens(module) || module.imports.iter().any(|import| is_script(&import.module))
}

fn is_emscriptens(module: &Module) -> bool {
    let mut names = module.imports.iter().map(|it| &it.name).chain(module.exports.iter().map(|it| &it.name));
    names.any(|name| name.contains("emscripten_") || name.starts_with("__syscall_"))
}

//! Which toolchain made a module.

use wasmparser::{BinaryReader, ProducersSectionReader};

use crate::{Entity, Module};

/// A toolchain, by what a user would call it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Producer {
    AssemblyScript,
    Clang,
    Dart,
    Emscripten,
    Go,
    Kotlin,
    Rust,
    Swift,
    TinyGo,
    WasmBindgen,
    Zig,
}

/// Words of the names in the `producers` section. Most languages link a C library, so clang comes last.
const DECLARED: [(&str, Producer); 11] = [
    ("wasm-bindgen", Producer::WasmBindgen),
    ("rustc", Producer::Rust),
    ("tinygo", Producer::TinyGo),
    ("go", Producer::Go),
    ("swift", Producer::Swift),
    ("zig", Producer::Zig),
    ("kotlin", Producer::Kotlin),
    ("dart", Producer::Dart),
    ("assemblyscript", Producer::AssemblyScript),
    ("emscripten", Producer::Emscripten),
    ("clang", Producer::Clang),
];

/// Parts of the names of imports, exports and functions that give away a toolchain which does not declare itself.
const TRACES: [(&str, Producer); 8] = [
    ("__wbindgen", Producer::WasmBindgen),
    ("emscripten_", Producer::Emscripten),
    ("dart2wasm", Producer::Dart),
    ("kotlin.", Producer::Kotlin),
    ("~lib/", Producer::AssemblyScript),
    ("__rtti_base", Producer::AssemblyScript),
    ("tinygo_", Producer::TinyGo),
    ("start.wasi_start", Producer::Zig),
];

impl Module {
    /// The toolchain that made it, if anything tells.
    pub fn producer(&self) -> Option<Producer> {
        let declared = self.declared_producer();
        if declared.is_some_and(|producer| producer != Producer::Clang) {
            return declared;
        }
        self.is_go().then_some(Producer::Go).or_else(|| self.traced_producer()).or(declared)
    }

    fn declared_producer(&self) -> Option<Producer> {
        let fields = ProducersSectionReader::new(BinaryReader::new(self.custom_section("producers"), 0)).ok()?;
        let values = fields.into_iter().map_while(Result::ok).flat_map(|field| field.values);
        let names: Vec<_> = values.map_while(Result::ok).map(|value| value.name.to_lowercase()).collect();
        let is_named = |word: &str| names.iter().any(|name| name.split(' ').any(|it| it == word));
        DECLARED.iter().find(|known| is_named(known.0)).map(|known| known.1)
    }

    fn traced_producer(&self) -> Option<Producer> {
        let imports = self.imports.iter().flat_map(|import| [&*import.module, &*import.name]);
        let exports = self.exports.iter().map(|export| &*export.name);
        let functions = self.defined_functions().filter_map(|function| self.function_symbol(function));
        let names: Vec<&str> = imports.chain(exports).chain(functions).collect();
        let traced = TRACES.iter().find(|(part, _)| names.iter().any(|name| name.contains(part)));
        traced.map(|known| known.1).or(self.has_abort_with_position().then_some(Producer::AssemblyScript))
    }

    /// AssemblyScript's `abort` takes a message, a file, a line and a column. C's takes nothing.
    fn has_abort_with_position(&self) -> bool {
        self.imports.iter().any(|import| {
            let takes_four = matches!(import.entity, Entity::Func(it) if self.function_type(it).params().len() == 4);
            import.module == "env" && import.name == "abort" && takes_four
        })
    }
}

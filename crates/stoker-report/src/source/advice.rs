//! What to tell the user of a module that has no lines.

use stoker_module::{Module, Producer};

/// The note for a module none of whose code has lines.
pub(crate) fn advice_for_module(module: &Module) -> String {
    let producer = module.producer();
    let lacks = match producer {
        Some(Producer::Go) => "line table",
        Some(Producer::AssemblyScript | Producer::Dart | Producer::Kotlin) => "source map",
        Some(Producer::Emscripten) | None => "DWARF or source map",
        _ => "DWARF",
    };
    format!("the module has no {lacks} for its code, so there are no source lines; {}", remedy(producer))
}

/// How to build a module with lines.
pub(super) fn remedy(producer: Option<Producer>) -> &'static str {
    let Some(producer) = producer else {
        return "build it with debug information or a source map (-g, for clang), and give -g to wasm-opt if that runs";
    };
    match producer {
        Producer::AssemblyScript => "give asc --sourceMap, and --debug for names",
        Producer::Clang => "compile it with -g, and give -g to wasm-opt if that runs",
        Producer::Dart => "build it without --no-source-maps, or in Flutter with --source-maps",
        Producer::Emscripten => "give emcc -g or -gsource-map, both when it compiles and when it links",
        Producer::Go => "Go always writes one, so use the module as Go built it, before a tool such as wasm-opt",
        Producer::Kotlin => "use the development build, or set sourceMap in Gradle's compilerOptions",
        Producer::Rust => "set debug = true and strip = false in Cargo's profile",
        Producer::Swift => "build it with -Xswiftc -g, and do not strip it",
        Producer::TinyGo => "build it without -no-debug",
        Producer::WasmBindgen => "set debug = true in Cargo's profile, and give wasm-bindgen --keep-debug",
        Producer::Zig => "build it with -fno-strip",
    }
}

//! Components that are made from the published WIT files, which the crate `wasip2` has.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use stoker::component::{Component, Linker};
use stoker::{Engine, Store};
use stoker_wasi::{WasiCtx, p2};
use wit_component::{ComponentEncoder, IndexType, StringEncoding, dummy_module, embed_component_metadata};
use wit_parser::abi::{AbiVariant, WasmType};
use wit_parser::{FunctionKind, ManglingAndAbi, Resolve, Type, TypeDefKind, WorldId};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let args = "metadata --format-version 1 --offline --filter-platform host-tuple";
    let output = Command::new(env!("CARGO")).args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "wasip2").unwrap();
    Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("wit/deps")
});

/// Adds WASI's packages, with some words replaced.
fn load(resolve: &mut Resolve, renamed: &[(&str, &str)]) {
    resolve.features.insert("network-error-code".into());
    for package in ["io", "clocks", "random", "filesystem", "sockets", "cli"] {
        let path = FOLDER.join(package).with_extension("wit");
        let text = std::fs::read_to_string(&path).unwrap();
        let text = renamed.iter().fold(text, |text, (old, new)| text.replace(old, new));
        resolve.push_str(&path, &text).unwrap();
    }
}

fn add_world(resolve: &mut Resolve, items: &str) -> WorldId {
    let package = resolve.push_str("world.wit", &format!("package test:main; world it {{ {items} }}")).unwrap();
    resolve.select_world(&[package], None).unwrap()
}

fn encode(resolve: &Resolve, world: WorldId, mut module: Vec<u8>) -> Vec<u8> {
    embed_component_metadata(&mut module, resolve, world, StringEncoding::UTF8, false).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

/// A component that exports each function of WASI, and passes its calls on.
///
/// In the exports every handle is a `u32`, which has the same ABI, so a test sees the guest's own numbers and can write any call
/// as text. The method `write` of `descriptor` is `descriptor-write`, and `descriptor-drop` drops one.
pub fn puppet() -> Vec<u8> {
    let mut resolve = Resolve::default();
    load(&mut resolve, &[]);
    let (real_interfaces, real_types) = (resolve.interfaces.len(), resolve.types.len());
    // The type's name is needed for the method.
    load(&mut resolve, &[("wasi:", "puppet:"), ("descriptor-stat", "attributes")]);
    for (_, ty) in resolve.types.iter_mut().skip(real_types) {
        if let TypeDefKind::Handle(_) = ty.kind {
            ty.kind = TypeDefKind::Type(Type::U32);
        }
    }
    // Any function of one number will do as the pattern for a drop.
    let mut functions = resolve.interfaces.iter().skip(real_interfaces).flat_map(|(_, it)| it.functions.values());
    let drop = functions.find(|it| it.name == "[method]pollable.block").unwrap().clone();

    let ids = resolve.interfaces.iter().skip(real_interfaces).map(|(id, _)| id);
    let named = ids.map(|id| (id, resolve.id_of(id).unwrap())).filter(|(_, name)| !name.contains("cli/run"));
    let interfaces = Vec::from_iter(named.map(|(id, name)| (id, name.replace("puppet:", "wasi:"), name)));
    let items = interfaces.iter().map(|(_, real_name, name)| format!("import {real_name}; export {name};"));
    let world = add_world(&mut resolve, &String::from_iter(items));

    let (mut imports, mut exports) = (String::new(), String::new());
    for (id, real_name, name) in interfaces {
        let mut functions = Vec::from_iter(resolve.interfaces[id].functions.drain(..).map(|(_, it)| it));
        for (resource, &ty) in &resolve.interfaces[id].types {
            if let TypeDefKind::Resource = resolve.types[ty].kind {
                functions.push(wit_parser::Function { name: format!("[resource-drop]{resource}"), ..drop.clone() });
            }
        }
        for mut function in functions {
            let imported = function.name.clone();
            function.kind = FunctionKind::Freestanding;
            function.name = match imported.strip_prefix("[resource-drop]") {
                Some(resource) => format!("{resource}-drop"),
                None => imported.replace("[method]", "").replace('.', "-"),
            };
            let label = format!("${}/{}", id.index(), function.name);
            let [import, export] = [AbiVariant::GuestImport, AbiVariant::GuestExport]
                .map(|it| resolve.wasm_signature(world, it, &function));
            let import_type = signature(&import.params, &import.results);
            write!(imports, r#"(import "{real_name}" "{imported}" (func {label} {import_type}))"#).unwrap();

            let arguments: String = (0..export.params.len()).map(|index| format!("(local.get {index})")).collect();
            let result_area = if import.retptr { "(i32.const 0)" } else { "" };
            let (exported, export_type) = (&function.name, signature(&export.params, &export.results));
            let body = format!("(call {label} {arguments} {result_area}) {result_area}");
            write!(exports, r#"(func (export "{name}#{exported}") {export_type} {body})"#).unwrap();
            resolve.interfaces[id].functions.insert(function.name.clone(), function);
        }
    }
    let module = format!(
        r#"(module {imports} {exports}
            (memory (export "memory") 4096)
            (global $top (mut i32) (i32.const 1024))
            (func (export "cabi_realloc") (param i32 i32 i32) (param $size i32) (result i32)
                (global.get $top)
                (global.set $top (i32.and (i32.add (i32.add (global.get $top) (local.get $size)) (i32.const 7)) (i32.const -8)))))"#
    );
    encode(&resolve, world, wat::parse_str(module).unwrap())
}

fn signature(params: &[WasmType], results: &[WasmType]) -> String {
    let name = |ty: &WasmType| if matches!(ty, WasmType::I64 | WasmType::PointerOrI64) { " i64" } else { " i32" };
    format!(
        "(param{}) (result{})",
        String::from_iter(params.iter().map(name)),
        String::from_iter(results.iter().map(name))
    )
}

/// A component that imports all of these interfaces or worlds, and does nothing.
fn dummy(engine: &Engine, items: &[&str]) -> Component {
    let mut resolve = Resolve::default();
    load(&mut resolve, &[]);
    let version = resolve.packages.iter().next().unwrap().1.name.version.clone().unwrap();
    let world = add_world(&mut resolve, &String::from_iter(items.iter().map(|item| format!("{item}@{version};"))));
    Component::new(
        engine,
        encode(&resolve, world, dummy_module(&resolve, world, ManglingAndAbi::Standard32, IndexType::I32)),
    )
    .unwrap()
}

#[test]
fn every_function_of_the_command_world_links_with_the_right_type() {
    let engine = Engine::default();
    let command = dummy(&engine, &["include wasi:cli/command"]);
    assert_eq!(command.imports().len(), 27);
    let mut linker = Linker::new();
    p2::add_to_linker(&mut linker, |ctx| ctx).unwrap();
    let mut store = Store::new(&engine, WasiCtx::builder().build());
    let instance = linker.instantiate(&mut store, &command).unwrap();
    p2::Command::new(&mut store, &instance).unwrap();

    let library = linker.instantiate(&mut store, &dummy(&engine, &["include wasi:cli/imports"])).unwrap();
    assert!(p2::Command::new(&mut store, &library).err().unwrap().to_string().contains("wasi:cli/run"));
}

#[test]
fn a_proxy_gets_no_files_sockets_or_environment() {
    let engine = Engine::default();
    let mut linker = Linker::new();
    p2::add_proxy_to_linker(&mut linker, |ctx: &mut WasiCtx| ctx).unwrap();
    let links = |items: &[&str]| linker.instantiate_pre(&dummy(&engine, items)).is_ok();
    assert!(links(&[
        "include wasi:clocks/imports",
        "import wasi:random/random",
        "import wasi:cli/stdin",
        "import wasi:cli/stdout",
        "import wasi:cli/stderr"
    ]));
    for item in ["import wasi:filesystem/preopens", "import wasi:sockets/tcp", "import wasi:cli/environment"] {
        assert!(!links(&[item]), "{item}");
    }
}

//! Components that are made with the published WIT files, which the crate `wasip2` has. The command's tests use them too.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use wit_component::{ComponentEncoder, IndexType, StringEncoding, dummy_module, embed_component_metadata};
use wit_parser::{ManglingAndAbi, Resolve, WorldId};

/// The world `wasi:http/proxy`, with its unstable functions and one more export.
static PROXY: LazyLock<(Resolve, WorldId)> = LazyLock::new(|| {
    let args = "metadata --format-version 1 --offline --filter-platform host-tuple";
    let output = Command::new(env!("CARGO")).args(args.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "wasip2").unwrap();

    let mut resolve = Resolve { all_features: true, ..Resolve::default() };
    resolve.push_dir(Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("wit")).unwrap();
    let world =
        "package test:main; world it { include wasi:http/proxy@0.2.12; export fetch: func(authority: string) -> u16; }";
    let package = resolve.push_str("world.wit", world).unwrap();
    let world = resolve.select_world(&[package], None).unwrap();
    (resolve, world)
});

fn encode(mut module: Vec<u8>) -> Vec<u8> {
    embed_component_metadata(&mut module, &PROXY.0, PROXY.1, StringEncoding::UTF8, false).unwrap();
    ComponentEncoder::default().module(&module).unwrap().encode().unwrap()
}

/// `handler.wat`.
pub fn handler() -> &'static [u8] {
    static HANDLER: LazyLock<Vec<u8>> = LazyLock::new(|| encode(wat::parse_str(include_str!("handler.wat")).unwrap()));
    &HANDLER
}

pub fn importing_everything() -> Vec<u8> {
    encode(dummy_module(&PROXY.0, PROXY.1, ManglingAndAbi::Standard32, IndexType::I32))
}

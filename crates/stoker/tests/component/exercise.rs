//! Doing all that a host might with any bytes. The fuzz target shares this.

use std::sync::LazyLock;

use stoker::component::types::ComponentItem;
use stoker::component::{Component, Limits, Linker, Type, Val};
use stoker::{Config, Engine, Store, Tier};

const NESTED: &str = r#"(component
    (component $inner
        (core module $m (memory (export "m") 1) (data (i32.const 0) "\08\00\00\00\02\00\00\00h\00i\00")
            (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64))
            (func (export "f") (param i32 i32) (result i32) (i32.const 0)) (func (export "free") (param i32)))
        (core instance $m (instantiate $m))
        (type $r (resource (rep i32) (dtor (core func $m "free"))))
        (export $exported "r" (type $r))
        (core func $new (canon resource.new $r))
        (func (export "new") (param "n" u32) (result (own $exported)) (canon lift (core func $new)))
        (func (export "f") (param "x" (list (option u16))) (result string) (canon lift (core func $m "f") string-encoding=utf16
            (memory (core memory $m "m")) (realloc (core func $m "realloc")) (post-return (core func $m "free")))))
    (instance $inner (instantiate $inner))
    (core module $libc (memory (export "m") 1) (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 64)))
    (core instance $libc (instantiate $libc))
    (core func $f (canon lower (func $inner "f") (memory (core memory $libc "m")) (realloc (core func $libc "realloc"))))
    (core func $new (canon lower (func $inner "new")))
    (alias export $inner "r" (type $r))
    (core func $drop (canon resource.drop $r))
    (core module $main
        (import "" "f" (func $f (param i32 i32 i32))) (import "" "new" (func $new (param i32) (result i32)))
        (import "" "drop" (func $drop (param i32)))
        (func (export "run") (result i32)
            (call $drop (call $new (i32.const 1))) (call $f (i32.const 16) (i32.const 3) (i32.const 8)) (i32.const 8)))
    (core instance $main (instantiate $main
        (with "" (instance (export "f" (func $f)) (export "new" (func $new)) (export "drop" (func $drop))))))
    (func (export "run") (result string) (canon lift (core func $main "run") (memory (core memory $libc "m"))))
    (export "inner" (instance $inner)))"#;

/// Valid components to start from.
pub fn samples() -> [Vec<u8>; 2] {
    [NESTED, include_str!("../../examples/plugin.wat")].map(|text| wat::parse_str(text).unwrap())
}

fn simple_value(ty: &Type) -> Option<Val> {
    ["1", "true", "'a'", r#""añ€""#, "[]", "none", "{}"].iter().find_map(|text| Val::from_wave(ty, text).ok())
}

/// Loads a component, and calls each export for which it can make arguments. Says whether it was instantiated.
pub fn exercise(bytes: &[u8]) -> bool {
    static ENGINE: LazyLock<Engine> =
        LazyLock::new(|| Engine::new(Config::new().tier(Tier::Baseline).consume_fuel(true).max_memory(16 << 20)));

    let Ok(component) = Component::from_binary(&ENGINE, bytes) else { return false };
    let mut store = Store::new(&ENGINE, ());
    store.set_fuel(100_000).unwrap();
    store.set_component_limits(Limits { max_lifted_bytes: 1 << 20, max_handles: 1000 });
    let instance = Linker::new().define_unknown_imports_as_traps(&component).instantiate(&mut store, &component);
    let Ok(instance) = instance else { return false };
    for (name, item) in component.exports() {
        let ComponentItem::ComponentFunc(ty) = item else { continue };
        if let Some(params) = ty.params().map(|(_, ty)| simple_value(ty)).collect::<Option<Vec<_>>>()
            && let Ok(Some(result)) = instance.get_func(&store, name).unwrap().call(&mut store, &params)
        {
            _ = result.to_wave();
        }
    }
    true
}

//! Shared memories: their types, their limits, and the host's access to them.

use std::thread;

use stoker::{
    Config, Engine, ErrorKind, Extern, Instance, Limits, Linker, Memory, Module, RefType, SharedMemory, Store,
};
use stoker::{Table, TableType, Trap, Val};

use crate::support::{Guest, in_every_tier};

const PAGE: usize = 1 << 16;

/// A module that has `memory`, whose addresses are of type `ty`.
fn accessor(memory: &str, ty: &str) -> String {
    let (narrow, widen) = if ty == "i32" { ("i32.wrap_i64", "i64.extend_i32_s") } else { ("", "") };
    format!(
        r#"{memory} (export "memory" (memory 0)) (data $passive "pq") (data ({ty}.const 2) "ab")
        (func (export "load") (param i64) (result i32) local.get 0 {narrow} i32.load8_u)
        (func (export "init") (param i64) local.get 0 {narrow} i32.const 0 i32.const 2 memory.init $passive)
        (func (export "size") (result i64) memory.size {widen})
        (func (export "grow") (param i64) (result i64) local.get 0 {narrow} memory.grow {widen})"#
    )
}

fn importer(engine: &Engine, memory: &SharedMemory, ty: &str) -> Guest {
    let source = accessor(&format!(r#"(import "env" "memory" (memory {ty} 0 100 shared))"#), ty);
    Guest::of(engine, Linker::new().define("env", "memory", memory.clone()), source)
}

#[test]
fn every_store_and_the_host_see_one_memory_and_one_size() {
    in_every_tier(|_, config| {
        for ty in ["i32", "i64"] {
            let engine = Engine::new(config);
            let mut owner = Guest::of(&engine, &Linker::new(), accessor(&format!("(memory {ty} 1 3 shared)"), ty));
            assert_eq!(owner.instance.get_memory(&mut owner.store, "memory"), None);
            let memory = owner.instance.get_shared_memory(&mut owner.store, "memory").unwrap();
            let mut other = importer(&engine, &memory, ty);
            assert_eq!(other.instance.get_shared_memory(&mut other.store, "memory").unwrap(), memory);

            other.run("init", 4_i64);
            let mut bytes = [9; 6];
            memory.read(1, &mut bytes).unwrap();
            assert_eq!(&bytes, b"\0abpq\0");
            assert_eq!(owner.call::<_, i32>("load", PAGE as i64).unwrap_err().trap(), Some(Trap::MemoryOutOfBounds));
            assert_eq!(other.fail("init", PAGE as i64 - 1).trap(), Some(Trap::MemoryOutOfBounds));

            assert_eq!(other.call::<_, i64>("grow", 1_i64).unwrap(), 1);
            assert_eq!(memory.grow(1).unwrap(), 2);
            assert_eq!(owner.call::<_, i64>("size", ()).unwrap(), 3);
            assert_eq!(owner.call::<_, i64>("grow", 1_i64).unwrap(), -1);
            drop(owner);
            memory.write(3 * PAGE - 1, &[7]).unwrap();
            assert_eq!(other.call::<_, i32>("load", 3 * PAGE as i64 - 1).unwrap(), 7);
        }
    });
}

#[test]
fn threads_that_grow_at_once_each_get_pages_of_their_own() {
    let engine = Engine::default();
    let memory = SharedMemory::new(&engine, Limits::new(1, Some(100)).shared()).unwrap();
    let grow = || {
        let mut guest = importer(&engine, &memory, "i32");
        let pages = (0..40).map(|_| guest.call::<_, i64>("grow", 1_i64).unwrap());
        pages.filter(|&page| page >= 0).collect::<Vec<_>>()
    };
    let mut pages = thread::scope(|scope| [(); 4].map(|()| scope.spawn(grow)).map(|it| it.join().unwrap()).concat());
    pages.sort_unstable();
    assert_eq!(pages, Vec::from_iter(1..100));
}

#[test]
fn an_import_must_agree_on_sharing() {
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let limits = Limits::new(1, Some(2));
    let shared = SharedMemory::new(&engine, limits.shared()).unwrap().to_extern(&mut store);
    let own = Extern::from(Memory::new(&mut store, limits).unwrap());
    assert_eq!((shared.into_memory(), own.into_shared_memory(&store)), (None, None));
    assert_eq!(shared.ty(&store).to_string(), "(memory 1 2 shared)");
    for (wanted, right, wrong) in [("shared", shared, own), ("", own, shared)] {
        let module = Module::new(&engine, format!(r#"(import "a" "b" (memory 1 2 {wanted}))"#)).unwrap();
        Instance::new(&mut store, &module, &[right]).unwrap();
        assert_eq!(Instance::new(&mut store, &module, &[wrong]).unwrap_err().kind(), ErrorKind::Link);
    }

    let table = TableType::new(RefType::FUNCREF, limits.shared());
    for error in [
        Memory::new(&mut store, limits.shared()).unwrap_err(),
        Table::new(&mut store, table, Val::FuncRef(None)).unwrap_err(),
        SharedMemory::new(&engine, limits).unwrap_err(),
        SharedMemory::new(&engine, Limits::new(1, None).shared()).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
    }
}

#[test]
fn a_linker_passes_a_shared_memory_on_to_other_stores() {
    let engine = Engine::default();
    let module = Module::new(&engine, accessor(r#"(import "env" "memory" (memory 1 2 shared))"#, "i32")).unwrap();
    let (mut store, mut first, mut second) = (Store::new(&engine, ()), Linker::new(), Linker::new());
    first.define_unknown_imports_as_default_values(&mut store, &module).unwrap();
    let instance = first.instantiate(&mut store, &module).unwrap();
    second.instance(&mut store, "env", instance);
    let memory = instance.get_shared_memory(&mut store, "memory");

    for linker in [first, second] {
        let mut store = Store::new(&engine, ());
        let instance = linker.instantiate(&mut store, &module).unwrap();
        assert_eq!(instance.get_shared_memory(&mut store, "memory"), memory);
    }
}

#[test]
fn the_limit_on_memory_holds_however_a_shared_one_is_made_or_grown() {
    let engine = Engine::new(Config::new().max_memory(4 * PAGE as u64));
    let limits = Limits::new(1, Some(100)).shared();
    assert_eq!(SharedMemory::new(&engine, limits.with_min(5)).unwrap_err().kind(), ErrorKind::Resource);
    let memory = SharedMemory::new(&engine, limits).unwrap();
    assert_eq!(memory.grow(4).unwrap_err().kind(), ErrorKind::Resource);

    let mut guest = importer(&engine, &memory, "i32");
    let own = Memory::new(&mut guest.store, Limits::new(1, None)).unwrap();
    assert_eq!(guest.call::<_, i64>("grow", 3_i64).unwrap(), -1);
    assert_eq!(guest.call::<_, i64>("grow", 2_i64).unwrap(), 1);
    assert_eq!(own.grow(&mut guest.store, 1).unwrap_err().kind(), ErrorKind::Resource);
    assert_eq!(guest.store.memory_size(), 4 * PAGE as u64);

    let mut linker = Linker::new();
    linker.define("env", "memory", memory);
    for source in ["(memory 3 3 shared)", r#"(import "env" "memory" (memory 1 100 shared))"#] {
        let mut store = Store::new(&engine, ());
        store.set_max_memory(2 * PAGE as u64);
        let error = linker.instantiate(&mut store, &Module::new(&engine, source).unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Resource, "{source}");
    }
}

#[test]
fn the_hosts_accesses_are_checked_and_atomic() {
    let memory = SharedMemory::new(&Engine::default(), Limits::new(1, Some(1)).shared()).unwrap();
    let end = PAGE as u64;
    for error in [
        memory.read(PAGE - 1, &mut [0; 2]).unwrap_err(),
        memory.write(usize::MAX, &[0; 2]).unwrap_err(),
        memory.atomic_load32(end).unwrap_err(),
        memory.atomic_store64(4, 0).unwrap_err(),
        memory.atomic_notify(u64::MAX - 3, 1).unwrap_err(),
        memory.atomic_wait32(2, 0, None).unwrap_err(),
    ] {
        assert_eq!(error.kind(), ErrorKind::Usage, "{error}");
    }

    memory.atomic_store64(end - 8, u64::MAX).unwrap();
    memory.atomic_store32(end - 8, 0).unwrap();
    let count = || {
        let mut seen = 0;
        for _ in 0..20_000 {
            while let found = memory.atomic_cmpxchg32(end - 8, seen, seen + 1).unwrap()
                && found != seen
            {
                seen = found;
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(count))));
    let expected = u64::MAX << 32 | 80_000;
    assert_eq!(memory.atomic_cmpxchg64(end - 8, expected, 5).unwrap(), expected);
    assert_eq!(memory.atomic_load64(end - 8).unwrap(), 5);
}

#[test]
fn compact_imports_are_read_as_ordinary_ones() {
    // Two functions from `m` that each give their type, and then two that give it once.
    let imports = b"\x02\x01m\0\x7f\x02\x01a\0\0\x01b\0\0\x01m\0\x7e\0\0\x02\x01c\x01d";
    let wasm = [b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x02", &[imports.len() as u8][..], imports].concat();
    let module = Module::new(&Engine::default(), wasm).unwrap();
    let names = module.imports().map(|(from, name, ty)| format!("{from}.{name}: {ty}"));
    assert_eq!(Vec::from_iter(names), ["m.a: (func)", "m.b: (func)", "m.c: (func)", "m.d: (func)"]);
}

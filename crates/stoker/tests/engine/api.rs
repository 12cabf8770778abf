//! The parts of the API that an embedder meets first: typed references, memory access, limits and prepared instances.

use stoker::*;

use crate::support::{Guest, frame_names, in_every_tier};

const PAGE: u64 = 1 << 16;

#[test]
fn what_threads_share_is_send_and_sync() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(Engine, Module, Config, Linker<()>, InstancePre<()>, InterruptHandle, Error, TypedFunc<i32, ()>, Val)>();
    sent::<Store<Vec<u8>>>();
}

#[test]
fn typed_values_cross_in_registers_and_beyond_them() {
    type Many = (i32, f64, i64, f32, u128, u32, u64, i32, i64, f64, i32, f32);
    let types = "i32 f64 i64 f32 v128 i32 i64 i32 i64 f64 i32 f32";
    let gets: String = (0..12).map(|index| format!("(local.get {index})")).collect();
    let source = format!(
        r#"(import "host" "f" (func (param {types}) (result {types})))
        (func (export "f") (param {types}) (result {types}) (call 0 {gets}))"#
    );
    let mut linker = Linker::new();
    linker.func_wrap(
        "host",
        "f",
        |a: i32, b: f64, c: i64, d: f32, e: u128, f: u32, g: u64, h: i32, i: i64, j: f64, k: i32, l: f32| -> Many {
            (k, j, i, l, !e, f + 1, g + 1, h + 1, c, b, a, d)
        },
    );
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, &linker, &source);
        for _ in 0..20 {
            let results: Many =
                guest.call("f", (-1, 2.5, -3i64, 4.5f32, 5u128, 6u32, 7u64, 8, 9i64, 1.5, 11, 0.5f32)).unwrap();
            assert_eq!(results, (11, 1.5, 9, 0.5, !5, 7, 8, 9, -3, 2.5, -1, 4.5));
        }
    });
}

/// Host functions have stubs of three widths.
#[test]
fn a_host_function_of_any_width_gets_its_arguments_and_gives_its_results() {
    let source = r#"(import "host" "two" (func $two (param i64 i64) (result i64)))
        (import "host" "three" (func $three (param i64 i64 i64) (result i64)))
        (import "host" "pair" (func $pair (param i64) (result i64 i64)))
        (import "host" "float" (func $float (param i64) (result f64)))
        (func (export "f") (param i64) (result f64)
            (call $float (call $three (call $two (call $pair (local.get 0))) (i64.const 3) (i64.const 4))))"#;
    let mut linker = Linker::new();
    linker.func_wrap("host", "two", |a: i64, b: i64| a * 10 + b);
    linker.func_wrap("host", "three", |a: i64, b: i64, c: i64| a * 100 + b * 10 + c);
    linker.func_wrap("host", "pair", |a: i64| (a, a + 1));
    linker.func_wrap("host", "float", |a: i64| a as f64 + 0.5);
    in_every_tier(|_, config| {
        // With a meter, the way back from the host is another.
        for has_stacks in [false, true] {
            let mut guest = Guest::linked(config.profile(true).stacks(has_stacks), &linker, source);
            (0..20).for_each(|_| assert_eq!(guest.call::<_, f64>("f", 1i64).unwrap(), 1234.5));
        }
    });
}

#[test]
fn typed_references_cross_in_both_directions_and_are_checked() {
    let source = r#"(import "host" "twice" (func $twice (param externref (ref func)) (result (ref extern))))
        (type $box (struct (field i32))) (elem declare func $unbox)
        (func (export "relay") (param externref) (result externref) (call $twice (local.get 0) (ref.func $unbox)))
        (func (export "box") (param i32) (result (ref $box)) (struct.new $box (local.get 0)))
        (func $unbox (export "unbox") (param (ref $box)) (result i32) (struct.get $box 0 (local.get 0)))"#;
    let twice = |mut caller: Caller<'_, ()>, text: Option<ExternRef>, func: Func| {
        assert_eq!(caller.get_export("unbox"), Some(func.into()));
        caller.collect_garbage();
        let text = text.map_or("", |text| *text.data(&caller).unwrap().downcast_ref::<&str>().unwrap());
        ExternRef::new(&mut caller, text.repeat(2))
    };
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "twice", twice), source);
        let text = ExternRef::new(&mut guest.store, "ab").unwrap();
        let result: Option<ExternRef> = guest.call("relay", text).unwrap();
        assert_eq!(result.unwrap().data(&guest.store).unwrap().downcast_ref::<String>().unwrap(), "abab");

        let boxed: AnyRef = guest.call("box", 5).unwrap();
        assert_eq!(guest.call::<_, i32>("unbox", boxed).unwrap(), 5);
        for wrong in [None, Some(text.into()), Some(AnyRef::from_i31(&guest.store, 5))] {
            assert_eq!(guest.call::<_, i32>("unbox", wrong).unwrap_err().kind(), ErrorKind::Usage);
        }
        let relay = guest.instance.get_func(&mut guest.store, "relay").unwrap();
        assert!(relay.typed::<ExternRef, ExternRef>(&guest.store).is_err());
        assert!(relay.typed::<AnyRef, Option<ExternRef>>(&guest.store).is_err());
        assert!(relay.typed::<i64, Option<ExternRef>>(&guest.store).is_err());
    });
}

#[test]
#[should_panic = "does not belong to"]
fn a_typed_function_is_useless_with_another_store() {
    let mut guest = Guest::new(&Config::new(), r#"(func (export "f"))"#);
    let func = guest.instance.get_typed_func::<(), ()>(&mut guest.store, "f").unwrap();
    let _ = func.call(&mut Store::new(guest.store.engine(), ()), ());
}

#[test]
fn the_host_cannot_read_or_write_out_of_bounds() {
    let Guest { mut store, instance } =
        Guest::new(&Config::new(), r#"(memory (export "m") 1) (table (export "t") 2 funcref)"#);
    let exports = instance.exports(&mut store).unwrap();
    let [(_, Extern::Memory(memory)), (_, Extern::Table(table))] = exports[..] else { panic!("{exports:?}") };
    assert_eq!((memory.size(&store), table.size(&store)), (1, 2));
    assert_eq!(exports[1].1.ty(&store).to_string(), "(table 2 funcref)");

    let mut buffer = [0; 3];
    memory.write(&mut store, 65_534, b"ab").unwrap();
    memory.read(&store, 65_533, &mut buffer).unwrap();
    for offset in [65_534, usize::MAX] {
        assert_eq!(memory.write(&mut store, offset, b"xyz").unwrap_err().kind(), ErrorKind::Usage);
        assert_eq!(memory.read(&store, offset, &mut buffer).unwrap_err().kind(), ErrorKind::Usage);
    }
    assert_eq!((&buffer, &memory.data(&store)[65_534..]), (b"\0ab", &b"ab"[..]));
    assert_eq!(table.set(&mut store, 2, Val::FuncRef(None)).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn max_memory_limits_a_stores_memories_together_and_its_tables() {
    let source = r#"(memory 1) (memory (export "second") 1) (table 0 funcref)
        (func (export "memory") (param i32) (result i32) (memory.grow (local.get 0)))
        (func (export "table") (param i32) (result i32) (table.grow (ref.null func) (local.get 0)))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.max_memory(4 * PAGE), source);
        assert_eq!([3, 2, 1, 0].map(|pages| guest.call::<_, i32>("memory", pages).unwrap()), [-1, 1, -1, 3]);
        assert_eq!([32_769, 32_768, 1].map(|len| guest.call::<_, i32>("table", len).unwrap()), [-1, 0, -1]);

        let Guest { store, instance } = &mut guest;
        let second = instance.get_memory(store, "second").unwrap();
        let message = "linear memory would take 327680 bytes, which is over the limit of 262144";
        let module = instance.module(store);
        let table = TableType::new(RefType::FUNCREF, Limits::new(1, None));
        let errors = [
            second.grow(store, 1).unwrap_err(),
            Memory::new(store, Limits::new(1, None)).unwrap_err(),
            Instance::new(store, &module, &[]).unwrap_err(),
        ];
        errors.iter().for_each(|error| assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Resource, message)));
        assert_eq!(Table::new(store, table, Val::FuncRef(None)).unwrap_err().kind(), ErrorKind::Resource);

        store.set_max_memory(5 * PAGE);
        assert_eq!((second.grow(store, 1).unwrap(), store.memory_size()), (1, 5 * PAGE));
    });
}

#[test]
fn max_stack_sets_the_depth_of_an_overflow() {
    let source = r#"(global $depth (export "depth") (mut i64) (i64.const 0))
        (func (export "down") (global.set $depth (i64.add (global.get $depth) (i64.const 1))) (call 0))"#;
    in_every_tier(|_, config| {
        let [none, small, large] = [0, 10_001, 200_000].map(|bytes| {
            let mut guest = Guest::new(config.max_stack(bytes), source);
            assert_eq!(guest.fail("down", ()).trap(), Some(Trap::StackOverflow));
            guest.instance.get_global(&mut guest.store, "depth").unwrap().get(&mut guest.store).i64().unwrap()
        });
        assert!(none == 0 && small > 10 && large > 5 * small && large < 200_000, "{small} and {large}");
    });
}

#[test]
fn a_prepared_instance_serves_many_stores_and_gives_their_data_back() {
    let engine = Engine::new(Config::new().consume_fuel(true));
    let module = Module::new(&engine, r#"(import "host" "note" (func)) (func $main (call 0)) (start $main)"#).unwrap();
    let mut linker = Linker::new();
    assert_eq!(linker.instantiate_pre(&module).unwrap_err().kind(), ErrorKind::Link);
    linker.func_wrap("host", "note", |mut caller: Caller<'_, Vec<String>>| {
        let note = format!("{} {}", caller.backtrace().unwrap().frames()[0].function_name(), caller.fuel()?);
        caller.data_mut().push(note);
        caller.set_fuel(100)
    });
    let prepared = linker.instantiate_pre(&module).unwrap();
    drop((linker, module));
    for fuel in [5, 9] {
        let mut store = Store::new(&engine, Vec::new());
        store.set_fuel(fuel).unwrap();
        prepared.instantiate(&mut store).unwrap();
        assert_eq!(store.fuel().unwrap(), 100);
        assert_eq!(store.into_data(), [format!("main {}", fuel - 1)]);
    }
}

#[test]
fn a_host_function_that_panics_releases_its_handles() {
    let mut linker = Linker::new();
    linker.func_wrap("host", "f", |mut caller: Caller<'_, ()>, panics: i32| -> Result<()> {
        ExternRef::new(&mut caller, ())?;
        if panics == 1 { panic!("as asked") } else { Err(Error::host("as asked")) }
    });
    let source = r#"(import "host" "f" (func (param i32))) (func $f (export "f") (param i32) (call 0 (local.get 0)))"#;
    let mut guest = Guest::linked(&Config::new(), &linker, source);
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| guest.run("f", 1))).unwrap_err();
    assert_eq!(frame_names(&guest.fail("f", 0)), ["f"]);
    guest.store.collect_garbage();
    assert_eq!(guest.store.heap_size(), 0);
}

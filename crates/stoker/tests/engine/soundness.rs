//! The kinds of fault in a runtime that Wasmtime's security advisories describe. Each test names those that it follows.

use std::sync::Arc;
use std::thread;

use stoker::*;

use crate::support::{Guest, counting, in_every_tier, same_in_every_tier};

/// RUSTSEC-2021-0110, 2022-0016 and 2022-0100, and CVE-2026-115379. Between the calls a slot holds a reference, then an
/// integer, and a request waits at every yieldpoint.
#[test]
fn references_survive_collections_in_protected_calls_and_nothing_else_does() {
    let source = r#"(import "host" "collect" (func $collect (param i32))) (tag $tag) (type $box (struct (field externref)))
        (func $throws (call $collect (i32.const 1)) (throw $tag))
        (func $make (param externref) (result (ref $box)) (struct.new $box (local.get 0)))
        (func (export "f") (param externref) (result externref i64) (local $kept (ref null $box))
            (call $make (local.get 0))
            (local.set 0 (ref.null extern))
            (block $caught (try_table (catch $tag $caught) (call $throws)))
            (local.set $kept)
            (i64.const 0x7f0000000008)
            (call $collect (i32.const 1))
            (local.set 0 (struct.get $box 0 (local.get $kept)))
            (return_call $pair (local.get 0)))
        (func $pair (param i64 externref) (result externref i64) (local.get 1) (local.get 0))"#;
    let collect = |mut caller: Caller<'_, ()>, _: i32| {
        caller.collect_garbage();
        caller.interrupt_handle().map(|handle| handle.check_maps(true, |check| assert_eq!(check.broken.len(), 0)))
    };
    in_every_tier(|_, config| {
        let config = config.gc_stress(true).interruptible(true);
        let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "collect", collect), source);
        let value = Arc::new(());
        for _ in 0..8 {
            let reference = ExternRef::new(&mut guest.store, value.clone()).unwrap();
            assert_eq!(guest.call("f", reference).ok(), Some((Some(reference), 0x7f00_0000_0008i64)));
            reference.release(&mut guest.store);
        }
        guest.store.collect_garbage();
        assert_eq!(Arc::strong_count(&value), 1);
    });
}

/// RUSTSEC-2026-0568. The host moves a table's elements and the array of types that casts read, in the middle of a loop.
#[test]
fn code_keeps_no_address_that_a_call_can_change() {
    let source = r#"(import "host" "churn" (func $churn (param i32)))
        (type $base (sub (struct))) (type $leaf (sub $base (struct))) (type $one (func (result i32)))
        (table (export "table") 1 funcref) (elem (i32.const 0) $one) (func $one (type $one) (i32.const 1))
        (global $object (mut anyref) (struct.new $leaf))
        (func (export "f") (param $turns i32) (result i32) (local $sum i32)
            (loop
                (i32.add (ref.test (ref $base) (global.get $object)) (call_indirect (type $one) (i32.const 0)))
                (call $churn (local.get $turns))
                (i32.add (ref.test (ref $base) (global.get $object)) (call_indirect (type $one) (i32.const 0)))
                (local.set $sum (i32.add (i32.add) (local.get $sum)))
                (br_if 0 (local.tee $turns (i32.sub (local.get $turns) (i32.const 1)))))
            (local.get $sum))"#;
    let churn = |mut caller: Caller<'_, Vec<Vec<u8>>>, turn: u32| {
        for id in 0..40 {
            let parameter = ValType::Ref(RefType::new(true, HeapType::Concrete(turn * 40 + id)));
            Tag::new(&mut caller, [parameter]);
        }
        caller.get_export("table").and_then(Extern::into_table).unwrap().grow(&mut caller, 100, Val::FuncRef(None))?;
        caller.collect_garbage();
        // What has been freed is soon used again.
        caller.data_mut().extend((3..15).map(|size| vec![0xff; 1 << size]));
        Ok(())
    };
    in_every_tier(|_, config| {
        let engine = Engine::new(config);
        let mut store = Store::new(&engine, Vec::new());
        let module = Module::new(&engine, source).unwrap();
        let instance = Linker::new().func_wrap("host", "churn", churn).instantiate(&mut store, &module).unwrap();
        assert_eq!(instance.get_typed_func::<i32, i32>(&mut store, "f").unwrap().call(&mut store, 50).unwrap(), 200);
    });
}

/// RUSTSEC-2024-0440 and 2026-0569.
#[test]
fn a_host_function_can_fail_with_no_guest_frame_under_it() {
    let source = r#"(import "host" "fail" (func $fail)) (func (export "tail") (return_call $fail))"#;
    let fail = |mut caller: Caller<'_, ()>| -> Result<()> {
        assert!(caller.backtrace().is_none());
        Err(Error::host(format!("{}", caller.get_export("tail").is_some())))
    };
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config.profile(true), Linker::new().func_wrap("host", "fail", fail), source);
        (0..8).for_each(|_| assert_eq!(guest.fail("tail", ()).to_string(), "true"));
        assert_eq!(Func::wrap(&mut guest.store, fail).call(&mut guest.store, &[]).unwrap_err().to_string(), "false");
        assert_eq!(guest.profile().instructions(), 8);
    });
}

/// CVE-2026-115390.
#[test]
fn no_call_or_catch_forgets_the_fuel_of_its_callee() {
    let source = r#"(type $f (func)) (tag $tag) (elem declare func $work)
        (func $work (local i32) (loop (br_if 0 (i32.lt_u (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 100)))))
        (func $throws (call_ref $f (ref.func $work)) (throw $tag))
        (func (export "f") (block (try_table (catch_all 0) (call $throws))) (return_call_ref $f (ref.func $work)))"#;
    let used = same_in_every_tier(|config| {
        let mut guest = Guest::new(config.consume_fuel(true).profile(true), source);
        guest.store.set_fuel(20_000).unwrap();
        (0..8).for_each(|_| guest.run("f", ()));
        (20_000 - guest.store.fuel().unwrap(), guest.profile().instructions())
    });
    assert!(used.0 == used.1 && used.0 > 8 * 1400, "{used:?}");
}

/// An inlined call takes no room on the machine's stack, so that check alone does not bound the chain of calling contexts.
#[test]
fn inlined_recursion_overflows_the_stack_of_contexts_cleanly() {
    const STACK: usize = 96 << 10;
    let ring: String = (1..6).map(|index| format!("(func (call {}))", (index + 1) % 6)).collect();
    let source = format!(
        r#"(global $left (mut i32) (i32.const 0))
        (func (global.set $left (i32.sub (global.get $left) (i32.const 1))) (if (global.get $left) (then (call 1))))
        {ring} (func (export "turn") (param i32) (global.set $left (local.get 0)) (call 0))"#
    );
    let mut config = Config::new();
    config.tier(Tier::Stress).profile(true).stacks(true).max_stack(STACK as u64).counters(counting("inline/accepted"));
    let mut guest = Guest::new(&config, source);
    (0..10).for_each(|_| guest.run("turn", 10));
    let error = guest.fail("turn", 0);
    assert!(guest.total("inline/accepted") > 0);
    assert_eq!((error.trap(), error.backtrace().unwrap().depth()), (Some(Trap::StackOverflow), 1000 + STACK / 16 + 1));
    guest.run("turn", 10);
    let profile = guest.profile();
    let contexts = &profile.stacks.as_ref().unwrap().contexts;
    assert_eq!(contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
}

/// RUSTSEC-2024-0441 and 2026-0223.
#[test]
fn a_bulk_operation_that_fails_changes_nothing() {
    let source = r#"(table $t (export "t") 2 externref) (elem $gone externref (ref.null extern)) (elem $declared declare externref)
        (func (export "init") (param i32) (elem.drop $gone)
            (table.init $t $declared (i32.const 0) (i32.const 0) (i32.const 0))
            (table.init $t $gone (i32.const 0) (i32.const 0) (local.get 0)))
        (func (export "fill") (param externref) (table.fill $t (i32.const 0) (local.get 0) (i32.const 3)))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, source);
        let value = ExternRef::new(&mut guest.store, ()).unwrap();
        guest.run("init", 0);
        assert_eq!([guest.fail("init", 1).trap(), guest.fail("fill", value).trap()], [Some(Trap::TableOutOfBounds); 2]);
        let table = guest.instance.get_table(&mut guest.store, "t").unwrap();
        assert_eq!(table.get(&mut guest.store, 0), Some(Val::ExternRef(None)));
    });
}

/// CVE-2026-115383, and with an odd number of tags CVE-2026-119133.
#[test]
fn a_tag_is_imported_only_as_its_own_type() {
    let types = "(type $base (sub (func (param i31ref)))) (type $sub (sub $base (func (param anyref))))";
    let tags = r#"(tag (export "base") (type $base)) (tag (export "sub") (type $sub)) (tag)"#;
    let Guest { mut store, instance } = Guest::new(&Config::new(), format!("{types} {tags}"));
    for (given, wanted) in [("base", "base"), ("base", "sub"), ("sub", "base"), ("sub", "sub")] {
        let importer =
            Module::new(store.engine(), format!(r#"{types} (import "" "" (tag (type ${wanted})))"#)).unwrap();
        let tag = instance.get_export(&mut store, given).unwrap();
        let refusal = Instance::new(&mut store, &importer, &[tag]).err().map(|error| error.kind());
        assert_eq!(refusal, (given != wanted).then_some(ErrorKind::Link));
    }
}

/// RUSTSEC-2026-0222, 2026-0422 and 2026-0423. An id from another engine may name any type in this one, or none.
#[test]
fn a_made_up_type_lets_no_wrong_value_in() {
    let source = r#"(type $box (struct (field i64))) (type $other (struct (field anyref)))
        (func (export "other") (result anyref) (struct.new_default $other))
        (func (export "small") (param (ref i31))) (func (export "nothing") (param nullref))"#;
    let importer = r#"(type $box (struct (field i64))) (import "" "" (global (ref null $box)))"#;
    let mut guest = Guest::new(&Config::new(), source);
    let other: Option<AnyRef> = guest.call("other", ()).unwrap();
    assert_eq!(["small", "nothing"].map(|name| guest.fail(name, other).kind()), [ErrorKind::Usage; 2]);

    let (store, mut accepted) = (&mut guest.store, 0);
    let importer = Module::new(store.engine(), importer).unwrap();
    for id in (0..20).chain([u32::MAX]) {
        let ty = GlobalType::new(ValType::Ref(RefType::new(true, HeapType::Object(id))), false);
        if let Ok(global) = Global::new(store, ty, other.into()) {
            assert_eq!(Instance::new(store, &importer, &[global.into()]).unwrap_err().kind(), ErrorKind::Link);
            accepted += 1;
        }
    }
    assert_eq!(accepted, 1);
}

/// RUSTSEC-2026-0090.
#[test]
fn the_clone_of_a_linker_outlives_it() {
    let (mut linker, name, answer) = (Linker::<()>::new(), String::from("answer"), Arc::new(42i32));
    linker.func_wrap("host", &name, move || *answer);
    let clone = linker.clone();
    linker.func_wrap("host", &name, || 0i32);
    drop((linker, name));
    let source = r#"(import "host" "answer" (func $answer (result i32))) (export "f" (func $answer))"#;
    assert_eq!(Guest::linked(&Config::new(), &clone, source).call::<_, i32>("f", ()).unwrap(), 42);
}

/// RUSTSEC-2024-0439.
#[test]
fn types_that_threads_register_at_once_stay_apart() {
    let engine = Engine::new(Config::new().tier(Tier::Baseline));
    let work = |thread: usize| {
        for round in 0..30 {
            let fields = "i32 ".repeat(round * 2 + thread % 2);
            let mut guest = Guest::of(
                &engine,
                &Linker::new(),
                format!(
                    r#"(type $a (sub (struct (field {fields})))) (type $b (sub $a (struct (field {fields} i64))))
                    (func (export "f") (result i32 i32)
                        (ref.test (ref $a) (struct.new_default $b)) (ref.test (ref $b) (struct.new_default $a)))"#
                ),
            );
            assert_eq!(guest.call("f", ()).ok(), Some((1, 0)));
        }
    };
    thread::scope(|scope| (0..4).for_each(|thread| drop(scope.spawn(move || work(thread)))));
}

/// RUSTSEC-2026-0359.
#[test]
fn a_long_chain_of_types_needs_no_deep_stack() {
    let chain: String = (0..5000).map(|below| format!("(type (struct (field (ref null {below}))))")).collect();
    let wasm =
        wat::parse_str(format!(r#"(type (struct)) {chain} (global (export "g") anyref (struct.new_default 5000))"#));
    let load_and_drop = move || {
        let Guest { mut store, instance } = Guest::new(&Config::new(), wasm.unwrap());
        instance.get_global(&mut store, "g").unwrap().get(&mut store).anyref().unwrap().unwrap().is_struct(&store)
    };
    assert!(thread::Builder::new().stack_size(256 << 10).spawn(load_and_drop).unwrap().join().unwrap());
}

/// RUSTSEC-2022-0096, 2026-0114 and 2026-0573.
#[test]
fn an_instantiation_that_meets_a_limit_half_way_leaves_the_store_whole() {
    let start = "(type $bytes (array i8)) (global anyref (array.new_default $bytes (i32.const 100)))";
    let endings = [
        "(table i64 0xffffffffffffffff funcref)",
        "(memory 1) (memory i64 0xffffffffffff)",
        "(global anyref (array.new_default $bytes (i32.const 100000)))",
    ];
    let engine = Engine::new(Config::new().max_heap(12_345));
    let mut store = Store::new(&engine, ());
    for ending in endings {
        let module = Module::new(&engine, format!("{start} {ending}")).unwrap();
        for _ in 0..3 {
            let error = Instance::new(&mut store, &module, &[]).unwrap_err();
            assert!(error.kind() == ErrorKind::Resource || error.trap() == Some(Trap::HeapExhausted), "{error:?}");
            store.collect_garbage();
        }
    }
    Instance::new(&mut store, &Module::new(&engine, start).unwrap(), &[]).unwrap();
}

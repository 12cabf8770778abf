//! Calls between a guest and its host, and between instances.

use std::panic::{self, AssertUnwindSafe};

use stoker::{
    Caller, Engine, Error, ErrorKind, ExternRef, FuncType, Linker, Module, Result, Store, Trap, Val, ValType,
};

use crate::support::{Guest, frame_names, in_every_tier, on_every_processor, same_in_every_tier};

fn call_export(caller: &mut Caller<'_, ()>, name: &str, argument: i32) -> Result<i32> {
    caller.get_export(name).unwrap().into_func().unwrap().typed(caller)?.call(caller, argument)
}

#[test]
fn a_hundred_arguments_and_results_cross_in_both_directions() {
    let types = [ValType::I32, ValType::I64, ValType::F32, ValType::F64, ValType::V128].repeat(20);
    let values = |n: i32| [n.into(), (i64::from(n) << 40).into(), (n as f32).into(), f64::from(n).into()];
    let arguments: Vec<Val> =
        (1..=20).flat_map(|n| values(-n).into_iter().chain([Val::V128(!0 / n as u128)])).collect();
    let mut expected = arguments.clone();
    expected.rotate_left(5);

    let (list, gets) = ("i32 i64 f32 f64 v128 ".repeat(20), (0..100).map(|local| format!("local.get {local} ")));
    let gets: String = gets.collect();
    let calls = ["call $f", "return_call $f", "i32.const 0 call_indirect (type $t)", "ref.func $f return_call_ref $t"];
    let exports: String = calls.map(|call| format!(r#"(func (export "{call}") (type $t) {gets} {call})"#)).concat();
    let source = format!(
        r#"(type $t (func (param {list}) (result {list}))) (import "host" "f" (func $f (type $t)))
        (export "itself" (func $f)) (table funcref (elem $f)) {exports}"#
    );
    let mut linker = Linker::new();
    linker.func_new("host", "f", FuncType::new(types.clone(), types), |_, arguments, results| {
        results.copy_from_slice(arguments);
        results.rotate_left(5);
        Ok(())
    });
    on_every_processor(|_, config| {
        let Guest { mut store, instance } = Guest::linked(config, &linker, &source);
        for name in calls.into_iter().chain(["itself"]).cycle().take(25) {
            assert_eq!(instance.get_func(&mut store, name).unwrap().call(&mut store, &arguments).unwrap(), expected);
        }
    });
}

const REENTRANT: &str = r#"(import "host" "back" (func $back (param i32) (result i32)))
    (func $sum (export "sum") (param i32) (result i32)
        (if (i32.eqz (local.get 0)) (then (return (i32.const 0))))
        (i32.add (local.get 0) (call $back (i32.sub (local.get 0) (i32.const 1)))))
    (func $tail (export "tail") (param i32) (result i32) (return_call $back (local.get 0)))
    (func $divide (export "divide") (param i32) (result i32) (i32.div_u (i32.const 1) (local.get 0)))"#;

fn with_back(back: impl Fn(&mut Caller<'_, ()>, i32) -> Result<i32> + Send + Sync + 'static) -> Linker<()> {
    let mut linker = Linker::new();
    linker.func_wrap("host", "back", move |mut caller: Caller<'_, ()>, argument: i32| back(&mut caller, argument));
    linker
}

#[test]
fn a_host_function_can_call_back_even_after_a_tail_call() {
    let linker = with_back(|caller, argument| call_export(caller, "sum", argument));
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config.profile(true).stacks(true).consume_fuel(true), &linker, REENTRANT);
        guest.store.set_fuel(10_000).unwrap();
        assert_eq!(guest.call::<_, i32>("tail", 100).unwrap(), 5050);
        let instructions = 2 + 100 * 9 + 5;
        assert_eq!(
            (guest.profile().instructions(), guest.store.fuel().unwrap()),
            (instructions, 10_000 - instructions)
        );
    });
}

#[test]
fn a_host_function_can_catch_a_trap_and_go_on() {
    let linker = with_back(|caller, argument| {
        let error = call_export(caller, "divide", argument).unwrap_err();
        assert_eq!((error.trap(), &*frame_names(&error)[0]), (Some(Trap::DivisionByZero), "divide"));
        Ok(41)
    });
    let costs = same_in_every_tier(|config| {
        let mut guest = Guest::linked(config.profile(true).stacks(true).deterministic(true), &linker, REENTRANT);
        (0..10).for_each(|_| assert_eq!(guest.call::<_, i32>("sum", 1).unwrap(), 42));
        let contexts = guest.profile().stacks.unwrap().contexts;
        contexts.iter().map(|context| (context.parent, context.calls, context.instructions)).collect::<Vec<_>>()
    });
    assert_eq!(costs, [(None, 10, 90), (Some(0), 10, 30)]);
}

#[test]
fn a_deterministic_store_counts_its_instructions_through_traps_and_changes_of_fuel() {
    let linker = with_back(|caller, argument| {
        assert_eq!(caller.instructions_executed(), Some(caller.profile()?.instructions()));
        caller.set_fuel(5_000)?;
        call_export(caller, "divide", 0).unwrap_err();
        call_export(caller, "sum", argument)
    });
    let total = same_in_every_tier(|config| {
        let mut guest = Guest::linked(config.profile(true).consume_fuel(true).deterministic(true), &linker, REENTRANT);
        guest.store.set_fuel(5_000).unwrap();
        assert_eq!(guest.call::<_, i32>("tail", 100).unwrap(), 5050);
        let before_reset = guest.profile().instructions();
        guest.store.reset_profile().unwrap();
        assert_eq!(guest.store.instructions_executed(), Some(before_reset));
        before_reset
    });
    assert_eq!(total, 2 + 100 * 9 + 5 + 101 * 3);
    assert_eq!(Store::new(&Engine::default(), ()).instructions_executed(), None);
}

#[test]
fn a_hosts_error_comes_back_as_it_was_with_a_backtrace() {
    let linker = with_back(|caller, argument| match argument {
        0 => Err(Error::host(std::fmt::Error)),
        7 => Err(Error::exit(3)),
        _ => call_export(caller, "sum", argument),
    });
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, &linker, REENTRANT);
        let error = guest.call::<_, i32>("sum", 3).unwrap_err();
        assert_eq!((error.kind(), error.downcast_ref()), (ErrorKind::Host, Some(&std::fmt::Error)));
        assert_eq!(frame_names(&error)[0], "sum");
        assert_eq!(guest.call::<_, i32>("sum", 9).unwrap_err().exit_status(), Some(3));
    });
}

#[test]
fn a_hosts_panic_crosses_guest_frames_and_leaves_the_counts_exact() {
    let linker = with_back(|caller, argument| match argument {
        0 => panic::resume_unwind(Box::new(17u8)),
        _ => call_export(caller, "sum", argument),
    });
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config.profile(true), &linker, REENTRANT);
        let payload = panic::catch_unwind(AssertUnwindSafe(|| guest.call::<_, i32>("sum", 5))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&17u8));
        assert_eq!(guest.call::<_, i32>("divide", 1).unwrap(), 1);
        assert_eq!(guest.profile().instructions(), 5 * 8 + 3);
    });
}

#[test]
fn values_of_the_wrong_type_never_reach_a_guest() {
    let source = r#"(type $t (func)) (import "host" "f" (func $f (result i32)))
        (func (export "call") (drop (call $f))) (func (export "take") (param (ref $t)))"#;
    let mut linker = Linker::new();
    linker.func_new("host", "f", FuncType::new([], [ValType::I32]), |_, _, results| {
        results[0] = Val::I64(1);
        Ok(())
    });
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, &linker, source);
        assert_eq!(guest.fail("call", ()).kind(), ErrorKind::Usage);
        let [call, take] = ["call", "take"].map(|name| guest.instance.get_func(&mut guest.store, name).unwrap());
        for wrong in [&[][..], &[Val::I32(1)], &[Val::FuncRef(None)], &[Val::FuncRef(Some(take))]] {
            assert_eq!(take.call(&mut guest.store, wrong).unwrap_err().kind(), ErrorKind::Usage);
        }
        assert_eq!(take.call(&mut guest.store, &[Val::FuncRef(Some(call))]).unwrap(), []);
    });
}

#[test]
fn an_external_reference_comes_back_out_of_a_table() {
    let source = r#"(table 1 externref) (func (export "swap") (param externref) (result externref)
        (table.get (i32.const 0)) (table.set (i32.const 0) (local.get 0)))"#;
    in_every_tier(|_, config| {
        let Guest { mut store, instance } = Guest::new(config, source);
        let (swap, reference) =
            (instance.get_func(&mut store, "swap").unwrap(), ExternRef::new(&mut store, "kept").unwrap());
        let (some, null) = ([Val::ExternRef(Some(reference))], [Val::ExternRef(None)]);
        assert_eq!(swap.call(&mut store, &some).unwrap(), null);
        assert_eq!(swap.call(&mut store, &null).unwrap(), some);
        assert_eq!(reference.data(&store).unwrap().downcast_ref(), Some(&"kept"));
    });
}

#[test]
fn a_guest_sees_that_the_host_has_grown_its_memory_and_table() {
    let source = r#"(import "host" "grow" (func $grow)) (memory (export "memory") i64 1) (table (export "table") 1 funcref)
        (func (export "f") (result i64 i32)
            (drop (i64.load (i64.const 0))) (drop (table.get (i32.const 0))) (drop (memory.size))
            (call $grow)
            (i64.load (i64.sub (i64.shl (memory.size) (i64.const 16)) (i64.const 8)))
            (ref.is_null (table.get (i32.sub (table.size) (i32.const 1)))))"#;
    let grow = |mut caller: Caller<'_, ()>| -> Result<()> {
        let memory = caller.get_export("memory").unwrap().into_memory().unwrap();
        memory.grow(&mut caller, 1)?;
        *memory.data_mut(&mut caller).last_mut().unwrap() = 1;
        let func = Val::FuncRef(caller.get_export("f").unwrap().into_func());
        caller.get_export("table").unwrap().into_table().unwrap().grow(&mut caller, 50_000, func).map(drop)
    };
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "grow", grow), source);
        (0..6).for_each(|_| assert_eq!(guest.call::<_, (i64, i32)>("f", ()).unwrap(), (1 << 56, 0)));
    });
}

#[test]
fn each_instance_keeps_its_own_memory_across_a_call() {
    let library = r#"(memory 1) (data (i32.const 0) "\07")
        (func $read (export "read") (param i32) (result i32) (i32.load8_u (local.get 0)))"#;
    let source = r#"(import "library" "read" (func $read (param i32) (result i32))) (memory 2) (data (i32.const 0) "\01")
        (func $main (export "main") (param i32) (result i32) (i32.add (call $read (local.get 0)) (i32.load (local.get 0))))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, library);
        let module = Module::new(guest.store.engine(), source).unwrap();
        let mut linker = Linker::new();
        linker.instance(&mut guest.store, "library", guest.instance);
        guest.instance = linker.instantiate(&mut guest.store, &module).unwrap();
        (0..6).for_each(|_| assert_eq!(guest.call::<_, i32>("main", 0).unwrap(), 8));
        assert_eq!(frame_names(&guest.call::<_, i32>("main", 1 << 16).unwrap_err()), ["read", "main"]);
    });
}

#[test]
#[should_panic = "a store that it does not belong to"]
fn a_handle_is_useless_with_another_store() {
    let guest = Guest::of(&Engine::default(), &Linker::new(), r#"(func (export "f"))"#);
    guest.instance.get_func(&mut Store::new(guest.store.engine(), ()), "f");
}

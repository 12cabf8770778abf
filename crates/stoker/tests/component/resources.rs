//! Handles, the host's and a guest's.

use std::panic::{AssertUnwindSafe, catch_unwind};

use stoker::component::{
    AbiTrap, Component, Limits, Linker, Resource, ResourceAny, ResourceTable, ResourceTableError, ResourceType, Val,
};
use stoker::{Caller, ErrorKind};

use crate::support::{ENGINE, Running, abi_trap, assert_fails};

struct File;
struct Socket;

/// Imports two resources. `f` is lent a file, as local 0, and runs a body.
fn user(body: &str) -> String {
    format!(
        r#"(component
            (import "file" (type $file (sub resource)))
            (import "socket" (type $socket (sub resource)))
            (import "open" (func $open (result (own $file))))
            (import "read" (func $read (param "file" (borrow $file))))
            (import "close" (func $close (param "file" (own $file))))
            (import "swap" (func $swap (param "lent" (borrow $file)) (param "given" (own $file))))
            (core func $open (canon lower (func $open))) (core func $read (canon lower (func $read)))
            (core func $close (canon lower (func $close))) (core func $swap (canon lower (func $swap)))
            (core func $drop (canon resource.drop $file)) (core func $drop-socket (canon resource.drop $socket))
            (core module $main
                (import "" "open" (func $open (result i32))) (import "" "read" (func $read (param i32)))
                (import "" "close" (func $close (param i32))) (import "" "swap" (func $swap (param i32 i32)))
                (import "" "drop" (func $drop (param i32))) (import "" "drop-socket" (func $drop-socket (param i32)))
                (func (export "f") (param i32) (local $own i32) {body}))
            (core instance $main (instantiate $main (with "" (instance
                (export "open" (func $open)) (export "read" (func $read)) (export "close" (func $close))
                (export "swap" (func $swap)) (export "drop" (func $drop)) (export "drop-socket" (func $drop-socket))))))
            (func (export "f") (param "file" (borrow $file)) (canon lift (core func $main "f"))))"#
    )
}

fn note(mut caller: Caller<'_, Vec<String>>, what: &str, rep: u32) -> stoker::Result<()> {
    caller.data_mut().push(format!("{what} {rep}"));
    Ok(())
}

fn files() -> Linker<Vec<String>> {
    let mut linker = Linker::new();
    linker
        .root()
        .resource("file", ResourceType::host::<File>(), |caller, rep| note(caller, "destroy", rep))
        .resource("socket", ResourceType::host::<Socket>(), |_, _| Ok(()))
        .func_wrap("open", |_, ()| Ok((Resource::<File>::new_own(20),)))
        .func_wrap("read", |caller, (file,): (Resource<File>,)| {
            note(caller, "read", file.rep() + u32::from(file.owned()))
        })
        .func_wrap("close", |caller, (file,): (Resource<File>,)| {
            note(caller, "close", file.rep() + u32::from(!file.owned()))
        })
        .func_wrap("swap", |_, _: (Resource<File>, Resource<File>)| Ok(()));
    linker
}

/// What the host was asked to do.
fn run(body: &str) -> stoker::Result<Vec<String>> {
    let Running { mut store, instance } = Running::with(&user(body), files(), Vec::new());
    store.set_component_limits(Limits { max_handles: 100, ..Limits::default() });
    instance.get_typed_func::<_, ()>(&store, "f")?.call(&mut store, (Resource::<File>::new_borrow(10),))?;
    Ok(store.into_data())
}

#[test]
fn only_dropping_an_owned_handle_destroys_its_resource() {
    let body = "(call $read (local.get 0)) (call $drop (local.get 0))
        (call $read (local.tee $own (call $open))) (call $drop (local.get $own)) (call $close (call $open))";
    assert_eq!(run(body).unwrap(), ["read 10", "read 20", "destroy 20", "close 20"]);
}

#[test]
fn each_misuse_of_a_handle_is_a_trap() {
    let cases = [
        ("", AbiTrap::BorrowsRemain),
        ("(call $read (i32.const 0))", AbiTrap::UnknownHandle(0)),
        ("(call $read (i32.const -1))", AbiTrap::UnknownHandle(u32::MAX)),
        ("(call $drop (local.get 0)) (call $drop (local.get 0))", AbiTrap::UnknownHandle(1)),
        ("(call $close (local.tee $own (call $open))) (call $read (local.get $own))", AbiTrap::UnknownHandle(2)),
        ("(call $drop-socket (local.get 0))", AbiTrap::WrongHandleType(1)),
        ("(call $close (local.get 0))", AbiTrap::HandleIsBorrowed(1)),
        ("(call $swap (local.tee $own (call $open)) (local.get $own))", AbiTrap::HandleIsLent(2)),
        ("(loop (drop (call $open)) (br 0))", AbiTrap::TooManyHandles(100)),
    ];
    for (body, trap) in cases {
        assert_eq!(abi_trap(run(body)), trap, "{body}");
    }
}

#[test]
fn a_handle_may_be_lent_many_times_to_one_call() {
    let text = r#"(component
        (import "file" (type $file (sub resource)))
        (import "poll" (func $poll (param "files" (list (borrow $file)))))
        (core module $libc (memory (export "memory") 1) (data (i32.const 0) "\01\00\00\00\01\00\00\00\01"))
        (core instance $libc (instantiate $libc))
        (core func $poll (canon lower (func $poll) (memory (core memory $libc "memory"))))
        (core func $drop (canon resource.drop $file))
        (core module $main (import "" "poll" (func $poll (param i32 i32))) (import "" "drop" (func $drop (param i32)))
            (func (export "f") (param i32) (call $poll (i32.const 0) (i32.const 3)) (call $drop (local.get 0))))
        (core instance $main (instantiate $main (with "" (instance (export "poll" (func $poll)) (export "drop" (func $drop))))))
        (func (export "f") (param "file" (own $file)) (canon lift (core func $main "f"))))"#;
    let mut linker = files();
    linker.root().func_wrap("poll", |caller, (files,): (Vec<Resource<File>>,)| {
        note(caller, "poll", files.iter().map(Resource::rep).sum())
    });
    let Running { mut store, instance } = Running::with(text, linker, Vec::new());
    let func = instance.get_typed_func::<_, ()>(&store, "f").unwrap();
    func.call(&mut store, (Resource::<File>::new_own(10),)).unwrap();
    assert_eq!(store.data(), &["poll 30", "destroy 10"]);
}

#[test]
fn a_handle_that_is_dropped_makes_room_for_another() {
    let body = "(call $drop (local.get 0)) (loop (call $drop (call $open))
        (br_if 0 (i32.lt_u (local.tee $own (i32.add (local.get $own) (i32.const 1))) (i32.const 500))))";
    assert_eq!(run(body).unwrap().len(), 500);
}

#[test]
fn what_a_dynamic_host_function_borrows_ends_with_its_call() {
    let mut linker = Linker::<Vec<ResourceAny>>::new();
    linker.root().resource("file", ResourceType::host::<File>(), |_, _| Ok(())).func_new(
        "read",
        |mut caller, ty, params, _| {
            assert_eq!(ty.params().next().unwrap().1, &stoker::component::Type::Borrow(ResourceType::host::<File>()));
            let [Val::Resource(file)] = params else { panic!() };
            caller.data_mut().push(*file);
            Ok(())
        },
    );
    let mut running = Running::with(&user("(call $read (local.get 0)) (call $drop (local.get 0))"), linker, Vec::new());
    let file = ResourceAny::try_from_resource(Resource::<File>::new_own(7), &mut running.store).unwrap();
    running.call("f", &[Val::Resource(file)]).unwrap();
    let borrowed = running.store.data()[0];
    assert!(!borrowed.owned());
    assert_fails(running.call("f", &[Val::Resource(borrowed)]), ErrorKind::Usage, "its loan has ended");
    assert_fails(file.try_into_resource::<Socket>(&mut running.store), ErrorKind::Usage, "of another type");
    assert_eq!(file.try_into_resource::<File>(&mut running.store).unwrap().rep(), 7);
}

#[test]
fn a_panic_ends_its_calls_loans_and_poisons_the_instance() {
    let mut linker = files();
    linker.root().func_new("read", |_, _, _, _| panic!("the host has a bug"));
    let mut running = Running::with(&user("(call $read (local.get 0))"), linker, Vec::new());
    let file = ResourceAny::try_from_resource(Resource::<File>::new_own(7), &mut running.store).unwrap();
    catch_unwind(AssertUnwindSafe(|| running.call("f", &[Val::Resource(file)]))).unwrap_err();
    assert_eq!(abi_trap(running.call("f", &[Val::Resource(file)])), AbiTrap::Poisoned);
    assert_eq!(file.try_into_resource::<File>(&mut running.store).unwrap().rep(), 7);
}

#[test]
fn an_instance_that_has_failed_leaves_its_room_for_handles_to_others() {
    let Running { mut store, instance } =
        Running::with(&user("(loop (drop (call $open)) (br 0))"), files(), Vec::new());
    store.set_component_limits(Limits { max_handles: 100, ..Limits::default() });
    let modest = Component::new(&ENGINE, user("(call $drop (local.get 0))"));
    let modest = files().instantiate(&mut store, &modest.unwrap()).unwrap();
    let [greedy, modest] = [instance, modest].map(|it| it.get_typed_func::<_, ()>(&store, "f").unwrap());
    let file = || (Resource::<File>::new_borrow(10),);
    assert_eq!(abi_trap(greedy.call(&mut store, file())), AbiTrap::TooManyHandles(100));
    modest.call(&mut store, file()).unwrap();
}

/// Defines a resource, whose destructor adds its representation to a sum.
const DEFINER: &str = r#"(component
    (core module $state (global $sum (mut i32) (i32.const 0))
        (func (export "destroy") (param i32) (global.set $sum (i32.add (global.get $sum) (local.get 0))))
        (func (export "sum") (result i32) (global.get $sum))
        (func (export "same") (param i32) (result i32) (local.get 0)))
    (core instance $state (instantiate $state))
    (type $defined (resource (rep i32) (dtor (core func $state "destroy"))))
    (export $number "number" (type $defined))
    (core func $new (canon resource.new $defined))
    (core func $drop (canon resource.drop $defined))
    (func (export "new") (param "n" u32) (result (own $number)) (canon lift (core func $new)))
    (func (export "get") (param "n" (borrow $number)) (result u32) (canon lift (core func $state "same")))
    (func (export "consume") (param "n" (own $number)) (canon lift (core func $drop)))
    (func (export "sum") (result u32) (canon lift (core func $state "sum"))))"#;

fn number(running: &mut Running, n: u32) -> ResourceAny {
    let Some(Val::Resource(number)) = running.call("new", &[Val::U32(n)]).unwrap() else { panic!() };
    number
}

#[test]
fn the_host_lends_gives_back_and_drops_a_guests_resources_once() {
    let running = &mut Running::new(DEFINER);
    let (first, second) = (number(running, 30), number(running, 4));
    assert_eq!(Some(first.ty()), running.instance.get_resource(&running.store, "number"));
    assert_eq!(running.call("get", &[Val::Resource(first)]).unwrap(), Some(Val::U32(30)));
    first.resource_drop(&mut running.store).unwrap();
    running.call("consume", &[Val::Resource(second)]).unwrap();

    // These take the places that have just been freed.
    let _ = (number(running, 500), number(running, 500));
    assert_fails(first.resource_drop(&mut running.store), ErrorKind::Usage, "has been dropped");
    assert_fails(running.call("get", &[Val::Resource(second)]), ErrorKind::Usage, "given away");
    assert_eq!(running.call("sum", &[]).unwrap(), Some(Val::U32(34)));
}

#[test]
fn each_instance_has_its_own_resource_type() {
    let running = &mut Running::new(DEFINER);
    let foreign = number(running, 1);
    let component = running.instance.component(&running.store);
    running.instance = Linker::new().instantiate(&mut running.store, &component).unwrap();
    assert_fails(running.call("get", &[Val::Resource(foreign)]), ErrorKind::Usage, "of another type");
    let typed = running.instance.get_typed_func::<(ResourceAny,), (u32,)>(&running.store, "get").unwrap();
    assert_fails(typed.call(&mut running.store, (foreign,)), ErrorKind::Usage, "of another type");
    let as_hosts = running.instance.get_typed_func::<(Resource<File>,), (u32,)>(&running.store, "get");
    assert_fails(as_hosts, ErrorKind::Usage, "does not match borrow");
}

#[test]
fn a_table_keeps_a_parent_until_its_children_have_gone() {
    let mut table = ResourceTable::new();
    table.set_max_capacity(2);
    let parent = table.push("parent").unwrap();
    let child = table.push_child(7u8, &parent).unwrap();
    assert_eq!(table.push(()).unwrap_err(), ResourceTableError::Full);
    assert_eq!(table.delete(Resource::<&str>::new_own(parent.rep())), Err(ResourceTableError::HasChildren));
    assert_eq!(table.delete(Resource::<i8>::new_own(child.rep())), Err(ResourceTableError::WrongType));
    let stale = Resource::<u8>::new_borrow(child.rep());
    assert_eq!((table.delete(child), table.delete(parent)), (Ok(7), Ok("parent")));
    assert!(table.get(&stale) == Err(ResourceTableError::NotPresent) && table.is_empty());
}

//! Finding imports and exports.

use stoker::component::types::{ComponentFunc, ComponentItem};
use stoker::component::{Component, Linker, Resource, ResourceType, Type, Val};
use stoker::{ErrorKind, Module, Store};

use crate::support::{ENGINE, Running, assert_fails};

const VERSIONED: &str = r#"(component
    (import "a:b/types@0.2.1" (instance $types (export "r" (type (sub resource)))))
    (alias export $types "r" (type $r))
    (import "a:b/plain@0.2.1" (instance (type $n u32) (export "n" (type (eq $n)))))
    (import "a:b/host@0.2.1" (instance $host
        (export "r" (type $again (eq $r)))
        (export "get" (func (result u32)))
        (export "unused" (func (param "r" (own $again))))))
    (core func $get (canon lower (func $host "get")))
    (func $get (result u32) (canon lift (core func $get)))
    (instance (export "a:b/guest@0.2.3") (export "get" (func $get)))
    (export "get" (func $get))
    (export "passed-on" (func $host "get")))"#;

fn linker(version: &str) -> Linker<()> {
    let mut linker = Linker::new();
    linker.instance(&format!("a:b/types@{version}")).resource("r", ResourceType::host::<u8>(), |_, _| Ok(()));
    let mut host = linker.instance(&format!("a:b/host@{version}"));
    host.func_wrap("get", |_, ()| Ok((7u32,))).func_wrap("unused", |_, _: (Resource<u8>,)| Ok(()));
    linker
}

#[test]
fn compatible_versions_match_for_imports_and_for_exports() {
    let component = Component::new(&ENGINE, VERSIONED).unwrap();
    let interface = component.get_export_index(None, "a:b/guest@0.2.0").unwrap();
    let (ComponentItem::ComponentFunc(ty), get) = component.get_export(Some(&interface), "get").unwrap() else {
        panic!()
    };
    assert_eq!(ty.to_string(), "func() -> u32");
    assert_eq!(component.get_export_index(None, "a:b/guest@0.3.0"), None);
    assert_eq!(component.for_engine(&ENGINE).unwrap().get_export_index(Some(&interface), "get"), None);

    for version in ["0.2.0", "0.2.1", "0.2.12"] {
        let prepared = linker(version).instantiate_pre(&component).unwrap();
        let get = prepared.typed_export::<(), (u32,)>(get).unwrap();
        let run = || {
            let mut store = Store::new(&ENGINE, ());
            let instance = prepared.instantiate(&mut store).unwrap();
            get.of(&store, instance).call(&mut store, ()).unwrap()
        };
        assert_eq!(
            std::thread::scope(|scope| [scope.spawn(run), scope.spawn(run)].map(|it| it.join().unwrap())),
            [(7,); 2]
        );
    }
    let unknown = r#"unknown import "a:b/types@0.2.1" "r", which is a resource"#;
    assert_fails(linker("0.3.0").instantiate_pre(&component), ErrorKind::Link, unknown);
}

#[test]
fn a_wrong_definition_is_named() {
    let component = Component::new(&ENGINE, VERSIONED).unwrap();
    let refuses = |change: fn(&mut stoker::component::LinkerInstance<'_, ()>), words| {
        let mut linker = linker("0.2.0");
        change(&mut linker.instance("a:b/host@0.2.0"));
        assert_fails(linker.instantiate_pre(&component), ErrorKind::Link, words);
    };
    refuses(
        |host| _ = host.func_wrap("get", |_, ()| Ok((7u64,))),
        r#""get" is a func() -> u32, and `u64` does not match u32"#,
    );
    refuses(|host| _ = host.func_wrap("unused", |_, _: (Resource<i8>,)| Ok(())), "Resource<i8>` does not match own");
    refuses(|host| _ = host.resource("r", ResourceType::host::<i8>(), |_, _| Ok(())), "a different type");
    refuses(|host| _ = host.instance("get"), "is defined as something else");
}

#[test]
fn unknown_imports_become_traps_and_hide_no_compatible_definition() {
    let mut linker = Linker::new();
    linker.instance("a:b/host@0.2.0").func_wrap("get", |_, ()| Ok((7u32,)));
    let mut running = Running::with(VERSIONED, linker, ());
    assert_eq!(running.call("get", &[]).unwrap(), Some(Val::U32(7)));
    assert_fails(running.call("passed-on", &[]), ErrorKind::Usage, "one of the host's functions");
    let called = r#"the unknown import "a:b/host@0.2.1" "get" was called"#;
    assert_fails(Running::new(VERSIONED).call("get", &[]), ErrorKind::Host, called);
}

#[test]
fn an_unknown_import_keeps_only_the_start_of_a_long_name() {
    let text = VERSIONED.replace("a:b/host", &format!("a:b/{}", "host".repeat(10_000)));
    let message = Running::new(&text).call("get", &[]).unwrap_err().to_string();
    assert!(message.contains(r#"the unknown import "a:b/hosthost"#) && message.len() < 1000, "{}", message.len());
}

/// Otherwise a type of a few kilobytes could take gigabytes once its resources were known.
#[test]
fn a_type_that_is_named_twice_is_held_once() {
    fn shares_its_parameters(ty: &ComponentFunc) -> bool {
        let [(_, Type::Option(a)), (_, Type::Option(b))] = Vec::from_iter(ty.params())[..] else { panic!("{ty}") };
        *a.ty() == Type::Own(ResourceType::host::<u8>()) && std::ptr::eq(a.ty(), b.ty())
    }
    let text = r#"(component
        (import "r" (type $r (sub resource)))
        (type $maybe (option (own $r)))
        (type $f (func (param "a" $maybe) (param "b" $maybe)))
        (import "f" (func $f (type $f)))
        (core func $f (canon lower (func $f)))
        (func (export "g") (type $f) (canon lift (core func $f))))"#;
    let mut linker = Linker::new();
    linker.root().resource("r", ResourceType::host::<u8>(), |_, _| Ok(())).func_new("f", |mut caller, ty, _, _| {
        *caller.data_mut() = shares_its_parameters(ty);
        Ok(())
    });
    let mut running = Running::with(text, linker, false);
    running.call("g", &[Val::Option(None), Val::Option(None)]).unwrap();
    assert!(running.store.data());
    assert!(shares_its_parameters(&running.instance.get_func(&running.store, "g").unwrap().ty(&running.store)));
}

#[test]
fn an_imported_module_is_checked_and_can_be_instantiated_twice() {
    let text = r#"(component
        (import "parts" (instance $parts (export "counter" (core module
            (import "env" "step" (global i32)) (import "env" "spare" (func)) (export "next" (func (result i32)))))))
        (alias export $parts "counter" (core module $counter))
        (core module $env (global (export "step") i32 (i32.const 5)) (func (export "spare")))
        (core instance $env (instantiate $env))
        (core instance $a (instantiate $counter (with "env" (instance $env))))
        (core instance $b (instantiate $counter (with "env" (instance $env))))
        (func (export "a") (result u32) (canon lift (core func $a "next")))
        (func (export "b") (result u32) (canon lift (core func $b "next")))
        (export "env" (core module $env)))"#;
    let with = |module: &str| {
        let mut linker = Linker::new();
        linker.instance("parts").module("counter", &Module::new(&ENGINE, module).unwrap());
        linker
    };
    let counter = r#"(import "env" "step" (global i32)) (global (mut i32) (i32.const 0))
        (func (export "next") (result i32) (global.set 1 (i32.add (global.get 0) (global.get 1))) (global.get 1))"#;
    let mut running = Running::with(text, with(counter), ());
    assert_eq!(["a", "a", "b"].map(|name| running.call(name, &[]).unwrap().unwrap()), [5, 10, 5].map(Val::U32));
    assert_eq!(running.instance.get_module(&running.store, "env").unwrap().exports().len(), 2);

    let component = Component::new(&ENGINE, text).unwrap();
    let wrong = [
        ("(module)", "missing expected export `next`"),
        (r#"(memory (export "next") 1)"#, "type mismatch in export `next`"),
        (r#"(import "env" "other" (func)) (func (export "next") (result i32) i32.const 0)"#, "`env::other`"),
    ];
    for (module, words) in wrong {
        assert_fails(with(module).instantiate_pre(&component), ErrorKind::Link, words);
    }
}

#[test]
fn an_export_shows_no_more_than_its_type() {
    let text = r#"(component
        (core module $m (func (export "f"))) (core instance $m (instantiate $m))
        (func $f (canon lift (core func $m "f")))
        (instance $both (export "shown" (func $f)) (export "hidden" (func $f)))
        (export "i" (instance $both) (instance (export "shown" (func)))))"#;
    let component = Component::new(&ENGINE, text).unwrap();
    let instance = component.get_export_index(None, "i");
    assert_eq!(
        ["shown", "hidden"].map(|it| component.get_export_index(instance.as_ref(), it).is_some()),
        [true, false]
    );
}

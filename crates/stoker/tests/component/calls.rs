//! The rules of a call: post-return, leaving, entering again, failing, and what is counted.

use stoker::component::{AbiTrap, Component, Func, Linker, Val};
use stoker::report::{Report, SourceFiles};
use stoker::{Config, Engine, Error, ErrorKind, Store, Tier, Trap};

use crate::support::{ENGINE, REALLOC, Running, Signature, abi_trap, assert_fails};

/// `f` calls the host. Its post-return function and its `realloc` run what they are given.
fn guest(post_return: &str, realloc: &str) -> String {
    format!(
        r#"(component
            (import "host" (func $host))
            (core func $host (canon lower (func $host)))
            (core module $main
                (import "" "host" (func $host))
                (memory (export "memory") 1)
                (data (i32.const 0) "\08\00\00\00\02\00\00\00ok")
                (func (export "realloc") (param i32 i32 i32 i32) (result i32) {realloc} (i32.const 16))
                (func (export "f") (param i32 i32) (result i32) (call $host) (i32.const 0))
                (func (export "free") (param i32) {post_return}))
            (core instance $main (instantiate $main (with "" (instance (export "host" (func $host))))))
            (func (export "f") (param "x" string) (result string) (canon lift (core func $main "f")
                (memory (core memory $main "memory")) (realloc (core func $main "realloc")) (post-return (core func $main "free")))))"#
    )
}

fn idle_host() -> Linker<()> {
    let mut linker = Linker::new();
    linker.root().func_wrap("host", |_, ()| Ok(()));
    linker
}

fn text(text: &str) -> [Val; 1] {
    [Val::String(text.into())]
}

#[test]
fn post_return_runs_after_the_result_has_been_read() {
    let mut running =
        Running::with(&guest("(i32.store8 offset=8 (local.get 0) (i32.const 0x4f))", ""), idle_host(), ());
    assert_eq!(running.call("f", &text("")).unwrap().as_slice(), text("ok"));
    assert_eq!(running.call("f", &text("")).unwrap().as_slice(), text("Ok"));
}

#[test]
fn neither_post_return_nor_realloc_may_call_out() {
    for guest in [guest("(call $host)", ""), guest("", "(call $host)")] {
        assert_eq!(abi_trap(Running::with(&guest, idle_host(), ()).call("f", &text(""))), AbiTrap::CannotLeave);
    }
}

#[test]
fn a_failed_call_poisons_its_instance_and_no_other() {
    let mut linker = Linker::<bool>::new();
    linker.root().func_wrap("host", |caller, ()| if *caller.data() { Err(Error::exit(3)) } else { Ok(()) });
    let mut running = Running::with(&guest("", ""), linker.clone(), true);
    let component = running.instance.component(&running.store);
    let other = linker.instantiate(&mut running.store, &component).unwrap();
    assert_eq!(running.call("f", &text("")).unwrap_err().exit_status(), Some(3));

    *running.store.data_mut() = false;
    assert_eq!(abi_trap(running.call("f", &text(""))), AbiTrap::Poisoned);
    running.instance = other;
    running.call("f", &text("")).unwrap();
}

#[test]
fn wrong_arguments_leave_the_instance_usable() {
    let mut running = Running::with(&guest("", ""), idle_host(), ());
    assert_fails(running.call("f", &[]), ErrorKind::Usage, "expected 1 arguments, found 0");
    assert_fails(running.call("f", &[Val::U8(1)]), ErrorKind::Usage, r#""x" is wrong: expected string, found U8(1)"#);
    running.call("f", &text("")).unwrap();
}

#[test]
fn a_host_function_must_set_its_result_to_the_right_type() {
    let (signature, mut linker) = (Signature::new("(result bool)", &[], &["i32"]), Linker::new());
    linker.root().func_new("f", |_, _, _, _| Ok(()));
    let mut running = Running::with(&signature.chain(&[signature.relay("utf8", REALLOC)]), linker, ());
    assert_fails(running.call("f", &[]), ErrorKind::Usage, "the result of a host function is wrong: expected bool");
}

#[test]
fn a_host_function_may_call_another_instance_but_not_its_caller() {
    let mut linker = Linker::<Vec<Func>>::new();
    linker.root().func_wrap("host", |mut caller, ()| {
        if let [own, other] = std::mem::take(caller.data_mut())[..] {
            assert_eq!(abi_trap(own.call(&mut caller, &text(""))), AbiTrap::CannotEnter);
            other.call(&mut caller, &text(""))?;
        }
        Ok(())
    });
    let mut running = Running::with(&guest("", ""), linker.clone(), Vec::new());
    let other = Component::new(&ENGINE, guest("", "").replace("ok", "no")).unwrap();
    let instances = [running.instance, linker.instantiate(&mut running.store, &other).unwrap()];
    *running.store.data_mut() = instances.map(|it| it.get_func(&running.store, "f").unwrap()).into();
    assert_eq!(running.call("f", &text("")).unwrap().as_slice(), text("ok"));
    assert!(running.store.data().is_empty());
    running.call("f", &text("")).unwrap();
}

/// The child calls its parent, which is allowed, and the parent then calls the child again.
#[test]
fn a_child_cannot_be_entered_twice() {
    let mut running = Running::new(
        r#"(component
            (core module $parent
                (table (export "table") 1 funcref)
                (func (export "f") (param i32) (if (local.get 0) (then
                    (call_indirect (param i32) (i32.sub (local.get 0) (i32.const 1)) (i32.const 0))))))
            (core instance $parent (instantiate $parent))
            (func $f (export "f") (param "depth" u32) (canon lift (core func $parent "f")))
            (component $child
                (import "f" (func $f (param "depth" u32)))
                (core func $f (canon lower (func $f)))
                (func (export "g") (param "depth" u32) (canon lift (core func $f))))
            (instance $child (instantiate $child (with "f" (func $f))))
            (core func $g (canon lower (func $child "g")))
            (core module $tie (import "" "table" (table 1 funcref)) (import "" "g" (func $g (param i32))) (elem (i32.const 0) $g))
            (core instance (instantiate $tie (with "" (instance (export "table" (table $parent "table")) (export "g" (func $g)))))))"#,
    );
    running.call("f", &[Val::U32(1)]).unwrap();
    assert_eq!(abi_trap(running.call("f", &[Val::U32(2)])), AbiTrap::CannotEnter);
}

#[test]
fn glue_that_calls_itself_for_ever_runs_out_of_stack() {
    let mut running = Running::new(
        r#"(component
            (core module $main (table (export "table") 1 funcref) (func (export "f") (return_call_indirect (i32.const 0))))
            (core instance $main (instantiate $main))
            (func $f (export "f") (canon lift (core func $main "f")))
            (core func $g (canon lower (func $f)))
            (core module $tie (import "" "table" (table 1 funcref)) (import "" "g" (func $g)) (elem (i32.const 0) $g))
            (core instance (instantiate $tie (with "" (instance (export "table" (table $main "table")) (export "g" (func $g)))))))"#,
    );
    assert_eq!(running.call("f", &[]).unwrap_err().trap(), Some(Trap::StackOverflow));
}

#[test]
fn an_exception_cannot_be_caught_in_another_component() {
    let signature = Signature::new("", &[], &[]);
    let thrower = signature.source("utf8", REALLOC, "(throw 0)").replace("(memory 1))", "(memory 1)) (tag)");
    let catcher = signature.relay("utf8", REALLOC).replace("(call $f )", "(block (try_table (catch_all 0) (call $f)))");
    let error = Running::new(&signature.chain(&[thrower, catcher])).call("f", &[]).unwrap_err();
    assert!(error.backtrace().is_some());
    assert_eq!(abi_trap(Err::<(), _>(error)), AbiTrap::UncaughtException);
}

#[test]
#[should_panic = "a handle was used with a store that it does not belong to"]
fn a_function_is_of_one_store() {
    let [first, mut second] = [(); 2].map(|()| Running::with(&guest("", ""), idle_host(), ()));
    let _ = first.instance.get_func(&first.store, "f").unwrap().call(&mut second.store, &text(""));
}

#[test]
fn glue_counts_nothing_and_calling_contexts_go_on_across_it() {
    let signature = Signature::new(r#"(param "x" u32) (result u32)"#, &["i32"], &["i32"]);
    let named = |link: String, name: &str| {
        link.replace(r#"(func (export "f") (param i32)"#, &format!(r#"(func ${name} (export "f") (param i32)"#))
    };
    let links = [
        named(signature.source("utf8", REALLOC, "nop nop (local.get 0)"), "inner"),
        named(signature.relay("utf8", REALLOC), "outer"),
    ];
    for tier in Tier::ALL {
        let engine = Engine::new(Config::new().tier(tier).profile(true).stacks(true).consume_fuel(true));
        let (component, mut store) =
            (Component::new(&engine, signature.chain(&links)).unwrap(), Store::new(&engine, ()));
        store.set_fuel(1000).unwrap();
        let instance =
            Linker::new().define_unknown_imports_as_traps(&component).instantiate(&mut store, &component).unwrap();
        let func = instance.get_typed_func::<(u32,), (u32,)>(&store, "f").unwrap();
        (0..10).for_each(|n| assert_eq!(func.call(&mut store, (n,)).unwrap(), (n,)));

        let profile = store.profile().unwrap();
        assert_eq!((profile.instructions(), store.fuel().unwrap()), (50, 950), "{tier}");
        let mut folded = Vec::new();
        Report::new(&profile, SourceFiles::here()).write_folded(&mut folded).unwrap();
        let folded = String::from_utf8(folded).unwrap();
        let across = folded.lines().find_map(|line| line.split_once(';'));
        assert!(
            across.is_some_and(|(outer, inner)| outer.contains("outer")
                && inner.contains("inner")
                && inner.ends_with(" 30")),
            "{folded}"
        );
    }
}

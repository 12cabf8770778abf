//! Exceptions: across tiers, instances and the host, and what is counted on the way.

use stoker::{Caller, Engine, Error, ErrorKind, ExnRef, Linker, Module, Store, Tag, Tier, Trap, Val, ValType};

use crate::support::{Guest, counting, frame_names, in_every_tier, json, same_in_every_tier, tiers_up};

/// Each frame keeps several values across its call, which optimised code holds in the registers that a callee saves.
const DEEP: &str = r#"(tag $odd (param i32 f64)) (tag $other)
    (func $down (param $depth i32) (param $n i32) (result i32) (local $a i32) (local $b i32) (local $c i32)
        (local.set $a (i32.mul (local.get $n) (i32.const 3)))
        (local.set $b (i32.rotl (local.get $n) (local.get $depth)))
        (local.set $c (i32.div_u (local.get $n) (i32.const 7)))
        (if (i32.eqz (local.get $depth)) (then
            (if (i32.and (local.get $n) (i32.const 1)) (then (throw $odd (local.get $n) (f64.const 2))))
            (return (i32.const 0))))
        (call $down (i32.sub (local.get $depth) (i32.const 1)) (local.get $n))
        (i32.and (i32.xor (i32.xor (local.get $a) (local.get $b)) (local.get $c))))
    (func $cleanup (param i32) (result i32)
        (block $any (result exnref)
            (block $wrong (try_table (catch $other $wrong) (catch_all_ref $any)
                (return (call $down (i32.const 5) (local.get 0)))))
            unreachable)
        throw_ref)
    (func $catcher (param i32) (result i32)
        (block $caught (result i32 f64)
            (try_table (catch $odd $caught) (return (call $cleanup (local.get 0))))
            unreachable)
        i32.trunc_f64_s i32.mul)
    (func $sum (export "sum") (param $n i32) (result i32) (local $sum i32) (local $x i32) (local $y i32) (local $z i32)
        (loop
            (local.set $sum (i32.add (local.get $sum) (call $catcher (local.get $n))))
            (local.set $x (i32.add (local.get $x) (i32.const 3)))
            (local.set $y (i32.add (local.get $y) (i32.const 5)))
            (local.set $z (i32.add (local.get $z) (i32.const 8)))
            (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (i32.add (local.get $sum) (i32.sub (i32.add (local.get $x) (local.get $y)) (local.get $z))))
    (func $uncaught (export "uncaught") (drop (call $down (i32.const 2) (i32.const 9))))"#;

#[test]
fn a_catch_restores_what_the_discarded_frames_had_saved() {
    for excluded in ["none", "sum", "catcher", "cleanup", "down"] {
        in_every_tier(|tier, config| {
            config
                .jit(&format!("no-inline,{{{excluded}}}(exclude)"))
                .unwrap()
                .counters(counting("exception/*,compile/*"));
            let mut guest = Guest::new(config, DEEP);
            assert_eq!(guest.call::<_, i32>("sum", 1000).unwrap(), 2 * 500 * 500);
            assert_eq!((guest.total("exception/throw/(odd)"), guest.total("exception/catch/(odd)")), (1000, 1000));
            assert!(tier != Tier::Stress || guest.total("compile/opt") >= 2);
        });
    }
}

#[test]
fn an_uncaught_exception_has_its_tag_its_payload_and_a_backtrace() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config, DEEP);
        let error = guest.fail("uncaught", ());
        assert_eq!((error.kind(), error.trap()), (ErrorKind::Exception, None));
        assert_eq!(error.to_string(), r#"uncaught exception with the tag "odd""#);
        assert_eq!(frame_names(&error), ["down", "down", "down", "uncaught"]);
        guest.store.collect_garbage();
        assert_eq!(error.exception().unwrap().payload(&mut guest.store).unwrap(), [Val::I32(9), Val::from(2.0)]);
    });
}

#[test]
fn a_loop_is_transferred_within_a_handler() {
    let source = r#"(tag $done (param i32))
        (func $step (param i32) (if (i32.eq (local.get 0) (i32.const 5000)) (then (throw $done (local.get 0)))))
        (func (export "f") (result i32) (local $i i32)
            (i32.const 7)
            (block $caught (result i32)
                (try_table (catch $done $caught)
                    (loop (call $step (local.tee $i (i32.add (local.get $i) (i32.const 1)))) (br 0)))
                unreachable)
            (i32.add (local.get $i)) i32.add)"#;
    in_every_tier(|tier, config| {
        let mut guest = Guest::new(config.counters(counting("osr/*")), source);
        assert_eq!(guest.call::<_, i32>("f", ()).unwrap(), 10_007);
        assert!(tier != Tier::Stress || guest.total("osr/entered") == 1);
    });
}

#[test]
fn counts_fuel_and_stacks_are_exact_through_unwinding() {
    let source = r#"(tag $t)
        (func $throw (throw $t) nop)
        (func $middle nop (call $throw) nop nop)
        (func (export "f") (param i32)
            (loop $again (if (local.tee 0 (i32.sub (local.get 0) (i32.const 1))) (then
                (try_table (catch $t $again) (call $middle) nop nop nop)))))"#;
    let (turns, throws) = (200, 199);
    let expected = 5 * turns + (1 + 2 + 1) * throws;
    same_in_every_tier(|config| {
        let mut guest = Guest::new(config.profile(true).stacks(true).consume_fuel(true), source);
        guest.store.set_fuel(expected + 1).unwrap();
        guest.run("f", turns as i32);
        let profile = guest.profile();
        assert_eq!((profile.instructions(), guest.store.fuel().unwrap()), (expected, 1));
        let contexts = profile.stacks.as_ref().unwrap().contexts.iter().map(|it| (it.calls, it.instructions));
        assert_eq!(contexts.collect::<Vec<_>>(), [(1, 5 * turns + throws), (throws, 2 * throws), (throws, throws)]);
        json(&profile)
    });
}

#[test]
fn abandoned_frames_no_longer_count_towards_the_depth_limit() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.deterministic(true), DEEP);
        assert_eq!(guest.call::<_, i32>("sum", 32_000).unwrap(), 2 * 16_000 * 16_000);
    });
}

#[test]
fn no_handler_catches_a_trap_a_stack_overflow_or_spent_fuel() {
    let source = r#"(tag $t) (func $trap unreachable)
        (func (export "trap") (try_table (catch_all 0) (call $trap)))
        (func $recurse (export "recurse") (try_table (catch_all 0) (call $recurse)))
        (func (export "spin") (loop (try_table (catch_all 0) (throw $t))))
        (func (export "null") (try_table (catch_all 0) (throw_ref (ref.null exn))))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.consume_fuel(true), source);
        guest.store.set_fuel(u64::MAX).unwrap();
        for (name, trap) in
            [("trap", Trap::Unreachable), ("recurse", Trap::StackOverflow), ("null", Trap::NullException)]
        {
            assert_eq!(guest.fail(name, ()).trap(), Some(trap));
        }
        guest.store.set_fuel(1000).unwrap();
        assert_eq!(guest.fail("spin", ()).trap(), Some(Trap::OutOfFuel));
    });
}

#[test]
fn an_exception_crosses_host_functions_and_a_host_can_throw_one() {
    let source = r#"(import "host" "tag" (tag $t (param i32))) (import "host" "relay" (func $relay (param i32)))
        (func (export "throw") (param i32) (throw $t (local.get 0)))
        (func (export "catch") (param i32) (result i32)
            (try_table (catch $t 0) (call $relay (local.get 0))) (i32.const -1))"#;
    in_every_tier(|_, config| {
        let engine = Engine::new(config.gc_stress(true));
        let mut store = Store::new(&engine, ());
        let tag = Tag::new(&mut store, [ValType::I32]);
        let relay = move |mut caller: Caller<'_, ()>, n: i32| match n % 3 {
            0 => Err(Error::throw(ExnRef::new(&mut caller, tag, &[Val::I32(n + 100)])?)),
            1 => caller.get_export("throw").unwrap().into_func().unwrap().call(&mut caller, &[Val::I32(n)]).map(drop),
            _ => Err(Error::host("not an exception")),
        };
        let module = Module::new(&engine, source).unwrap();
        let instance =
            Linker::new().define("host", "tag", tag).func_wrap("host", "relay", relay).instantiate(&mut store, &module);
        let catch = instance.unwrap().get_typed_func::<i32, i32>(&mut store, "catch").unwrap();
        for n in 0..30 {
            let expected = [Ok(n + 100), Ok(n), Err(ErrorKind::Host)][n as usize % 3];
            assert_eq!(catch.call(&mut store, n).map_err(|error| error.kind()), expected);
        }
        store.collect_garbage();
        assert_eq!(store.heap_size(), 0);
    });
}

#[test]
fn each_instance_has_tags_of_its_own() {
    let source = r#"(import "other" "throw" (func $other)) (tag $t) (func (export "throw") (throw $t))
        (func (export "catch") (result i32)
            (block $all (block $own (try_table (catch $t $own) (catch_all $all) (call $other)) (return (i32.const 0)))
                (return (i32.const 1)))
            (i32.const 2))"#;
    in_every_tier(|tier, config| {
        let mut linker = Linker::new();
        let mut first = Guest::linked(config, linker.func_wrap("other", "throw", || {}), source);
        let module = first.instance.module(&first.store);
        linker.instance(&mut first.store, "other", first.instance);
        first.instance = linker.instantiate(&mut first.store, &module).unwrap();
        for _ in 0..if tiers_up(tier) { 20 } else { 1 } {
            assert_eq!(first.call::<_, i32>("catch", ()).unwrap(), 2);
        }
    });
}

/// The constant just before the `try_table` is not what the selector holds when the clause is reached.
#[test]
fn a_clause_that_leads_to_a_dispatch_loop_reads_its_selector_anew() {
    let source = r#"(tag $t) (func (export "f") (result i32) (local $state i32)
        (loop $next
            (block $two (block $one (block $zero (br_table $zero $one $two (local.get $state)))
                (local.set $state (i32.const 1))
                (try_table (catch $t $next) (local.set $state (i32.const 2)) (throw $t)))
                (return (i32.const 1))))
        (i32.const 2))"#;
    in_every_tier(|_, config| assert_eq!(Guest::new(config, source).call::<_, i32>("f", ()).unwrap(), 2));
}

//! Hot functions are optimised, and a frame that stays in a loop moves into optimised code with all its values.

use stoker::counters::Kind;
use stoker::{Config, Linker, Tier, Trap};

use crate::support::{Guest, counting, frame_names, in_every_tier, on_every_processor, tiers_up, total, totals};

/// Makes `host.again` answer 1 until `counter` has risen, and for a hundred calls more, and then 0. A guest that loops on
/// it waits for the background compiler however slow that is.
fn until_counted(counter: &'static str, tier: Tier, config: &mut Config, source: &str) -> Guest {
    let engine = stoker::Engine::new(config.counters(counting("osr/*,compile/*")));
    let (watched, calls_left) = (engine.clone(), std::sync::atomic::AtomicI32::new(100));
    let again = move || {
        assert_eq!(total(&watched, "compile/failed"), 0);
        let waiting = tiers_up(tier) && total(&watched, counter) == 0;
        i32::from(waiting || calls_left.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) > 0)
    };
    Guest::of(&engine, Linker::new().func_wrap("host", "again", again), source)
}

/// Runs `main`, which checks its own values, and ends in `unreachable` if they are right.
fn assert_transferred(body: &str) {
    let source = format!(
        r#"(import "host" "again" (func $again (result i32))) (elem declare func $check)
        (func $check (param i32) (drop (i32.div_u (i32.const 1) (local.get 0))))
        (func $main (export "main") {body} unreachable)"#
    );
    for measured in [false, true] {
        on_every_processor(|tier, config| {
            config.profile(measured).stacks(measured).interruptible(measured).deterministic(measured);
            let mut guest = until_counted("osr/entered", tier, config, &source);
            let error = guest.fail("main", ());
            assert_eq!(error.trap(), Some(Trap::Unreachable), "{error:?}");
            assert_eq!(frame_names(&error), ["main"]);
            assert_eq!(error.backtrace().unwrap().frames()[0].is_optimized(), tier != Tier::Baseline);
            assert_eq!(guest.total("osr/entered"), tiers_up(tier).into());
            if measured {
                let profile = guest.profile();
                let main = profile.functions.last().unwrap();
                let context = profile.stacks.as_ref().unwrap().contexts[0];
                assert_eq!((main.calls, context.calls, context.instructions), (1, 1, main.instructions));
            }
        });
    }
}

#[test]
fn a_loop_that_is_the_first_instruction_is_transferred() {
    assert_transferred("(loop (br_if 0 (call $again)))");
}

#[test]
fn nested_loops_keep_their_counters() {
    assert_transferred(
        "(local $outer i32) (local $middle i32) (local $inner i32) (local $passes i32)
        (loop
            (local.set $middle (i32.const 5))
            (loop
                (local.set $inner (i32.const 7))
                (loop
                    (local.set $passes (i32.add (local.get $passes) (i32.const 1)))
                    (br_if 0 (local.tee $inner (i32.sub (local.get $inner) (i32.const 1)))))
                (br_if 0 (local.tee $middle (i32.sub (local.get $middle) (i32.const 1)))))
            (local.set $outer (i32.add (local.get $outer) (i32.const 35)))
            (br_if 0 (call $again)))
        (call $check (i32.eq (local.get $outer) (local.get $passes)))",
    );
}

#[test]
fn a_dispatch_loop_is_transferred_between_two_of_its_states() {
    assert_transferred(
        "(local $state i32) (local $first i32) (local $second i32)
        (block $done (loop $next
            (block $two (block $one (block $zero (br_table $zero $one $two $next $done (local.get $state)))
                (local.set $first (i32.add (local.get $first) (i32.const 3)))
                (local.set $state (i32.const 2))
                (br $next))
                (local.set $state (select (i32.const 0) (i32.const 4) (call $again)))
                (br $next))
            (local.set $second (i32.add (local.get $second) (i32.const 3)))
            (local.set $state (i32.const 1))
            (br $next)))
        (call $check (i32.eq (local.get $first) (local.get $second)))",
    );
}

#[test]
fn locals_operands_and_loop_parameters_of_every_type_survive() {
    let types = "i32 i64 f32 f64 v128 funcref externref";
    let values = "i32.const -7 i64.const 0x123456789abc f32.const 1.5 f64.const -2.25 v128.const i64x2 3 4
        ref.func $check ref.null extern";
    let check = "ref.is_null call $check  ref.is_null i32.eqz call $check
        v128.const i64x2 3 4 i64x2.eq i64x2.all_true call $check
        f64.const -2.25 f64.eq call $check  f32.const 1.5 f32.eq call $check
        i64.const 0x123456789abc i64.eq call $check  i32.const -7 i32.eq call $check";
    let set: String = (0..7).rev().map(|local| format!("local.set {local} ")).collect();
    let get: String = (0..7).map(|local| format!("local.get {local} ")).collect();
    assert_transferred(&format!(
        "(local {types}) {values} {set}  {values} {get}  {values}
        loop (param {types}) (result {types}) call $again br_if 0 end
        {check} {check} {check} {get} {check}"
    ));
}

#[test]
fn a_transferred_frame_returns_all_its_results_to_its_caller() {
    let source = r#"(import "host" "again" (func $again (result i32)))
        (func $spin (result i64 i64 i64 i64 i64 f64)
            (loop (br_if 0 (call $again))) i64.const 1 i64.const 2 i64.const 3 i64.const 4 i64.const 5 f64.const 6)
        (func (export "main") (param i64) (result i64 i64 i64 i64 i64 i64 f64 i64)
            (i64.mul (local.get 0) (local.get 0)) (call $spin) (local.get 0))"#;
    on_every_processor(|tier, config| {
        let mut guest = until_counted("osr/entered", tier, config, source);
        let results: (i64, i64, i64, i64, i64, i64, f64, i64) = guest.call("main", 9i64).unwrap();
        assert_eq!(results, (81, 1, 2, 3, 4, 5, 6.0, 9));
        assert_eq!(guest.total("osr/entered"), tiers_up(tier).into());
    });
}

#[test]
fn a_hot_function_is_optimised_and_a_backtrace_crosses_the_tiers() {
    let source = r#"(import "host" "again" (func $again (result i32)))
        (func $cold unreachable)
        (func $hot (export "hot") (param i32) (result i32) (if (local.get 0) (then (call $cold))) (call $again))
        (func $main (export "main") (drop (call $hot (i32.const 1))))"#;
    on_every_processor(|tier, config| {
        let mut guest = until_counted("compile/opt", tier, config.jit("no-inline").unwrap(), source);
        while guest.call::<_, i32>("hot", 0).unwrap() != 0 {}
        let error = guest.fail("main", ());
        assert_eq!(frame_names(&error), ["cold", "hot", "main"]);
        let optimized: Vec<_> = error.backtrace().unwrap().frames().iter().map(|it| it.is_optimized()).collect();
        assert_eq!(optimized, [tier == Tier::Opt, tier != Tier::Baseline, tier == Tier::Opt]);
    });
}

#[test]
fn only_what_is_called_is_compiled_and_by_the_tiers_first_compiler() {
    in_every_tier(|tier, config| {
        let mut guest = Guest::new(config.counters(counting("compile/*")), r#"(func (export "f")) (func) (func)"#);
        assert_eq!(guest.total("compile"), 0);
        guest.run("f", ());
        let counter = match tier {
            Tier::Opt => "compile/opt",
            Tier::Portable => "compile/portable",
            _ if stoker_baseline::is_supported() => "compile/baseline",
            _ => "compile/portable",
        };
        assert_eq!(totals(guest.store.engine(), Kind::Dynamic), [("compile".into(), 1), (counter.into(), 1)].into());
        guest.instance.module(&guest.store).compile_all().unwrap();
        assert_eq!(guest.total(counter), 3);
    });
}

#[test]
fn the_oldest_processor_gets_no_baseline_code() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.oldest_processor(true).counters(counting("*")), r#"(func (export "f"))"#);
        guest.run("f", ());
        assert_eq!((guest.total("compile"), guest.total("compile/baseline")), (1, 0));
    });
}

//! One module on many threads, and one thread interrupting another.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use stoker::{Caller, Config, Engine, ErrorKind, Linker, Module, Store, Trap};

use crate::support::{Guest, counting, frame_names, in_every_tier, total};

#[test]
fn threads_share_a_modules_code_and_lose_no_count() {
    const THREADS: usize = 8;
    let source = r#"(global $sum (mut i32) (i32.const 0))
        (func $add (param i32) (global.set $sum (i32.add (global.get $sum) (local.get 0))))
        (func (export "sum") (param i32) (result i32)
            (loop (call $add (local.get 0)) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
            (global.get $sum))
        (func (export "trap") (drop (i32.div_u (i32.const 1) (i32.const 0))))"#;
    in_every_tier(|_, config| {
        let engine = Engine::new(config.profile(true).counters(counting("entry/*,opcode/*")));
        let (module, start) = (Module::new(&engine, source).unwrap(), Barrier::new(THREADS));
        let work = || {
            let mut store = Store::new(&engine, ());
            let instance = Linker::new().instantiate(&mut store, &module).unwrap();
            let mut guest = Guest { store, instance };
            start.wait();
            assert_eq!(guest.call::<_, i32>("sum", 50_000).unwrap(), 1_250_025_000);
            assert_eq!(guest.fail("trap", ()).trap(), Some(Trap::DivisionByZero));
            assert_eq!(guest.profile().instructions(), 50_000 * 11 + 4);
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(total(&engine, "entry/(add)"), 50_000 * THREADS as i128);
        assert_eq!(total(&engine, "opcode/i32.add"), 50_000 * THREADS as i128);
    });
}

#[test]
fn a_host_function_can_call_back_from_another_thread() {
    let source = r#"(import "host" "elsewhere" (func $elsewhere))
        (func $down (export "down") (call $down))
        (func (export "main") (call $elsewhere) (call $down))"#;
    let elsewhere = |mut caller: Caller<'_, ()>| {
        let down = caller.get_export("down").unwrap().into_func().unwrap();
        let error = thread::scope(|scope| scope.spawn(|| down.call(&mut caller, &[]).unwrap_err()).join().unwrap());
        assert_eq!(error.trap(), Some(Trap::StackOverflow));
    };
    in_every_tier(|_, config| {
        let mut guest = Guest::linked(config, Linker::new().func_wrap("host", "elsewhere", elsewhere), source);
        let error = guest.fail("main", ());
        assert_eq!(error.trap(), Some(Trap::StackOverflow));
        assert!(error.backtrace().unwrap().depth() > 50_000);
    });
}

/// Each export says that it has started, and then counts in a global for ever.
const SPINNERS: &str = r#"(import "host" "started" (func $started)) (global $n (export "n") (mut i64) (i64.const 0))
    (func $loop (export "loop") (call $started) (loop (global.set $n (i64.add (global.get $n) (i64.const 1))) (br 0)))
    (func $tail (export "tail") (call $started) (call $again))
    (func $again (global.set $n (i64.add (global.get $n) (i64.const 1))) (return_call $again))
    (tag $turn) (func $catch (export "catch") (call $started) (loop (try_table (catch $turn 0)
        (if (i32.const 1) (then (global.set $n (i64.add (global.get $n) (i64.const 1))) (throw $turn))))))
    (func (export "finite") (call $nothing)) (func $nothing)"#;

/// Runs a spinner until `act`, on another thread, has finished.
fn spin(config: &mut Config, name: &str, act: impl FnOnce(&stoker::InterruptHandle, &Engine) + Send) -> Guest {
    let (started, has_started) = mpsc::channel();
    let mut linker = Linker::new();
    linker.func_wrap("host", "started", move || started.send(()).unwrap());
    let mut guest = Guest::linked(config.interruptible(true), &linker, SPINNERS);
    let (handle, engine) = (guest.store.interrupt_handle().unwrap(), guest.store.engine().clone());
    thread::scope(|scope| {
        scope.spawn(move || {
            has_started.recv().unwrap();
            let acted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| act(&handle, &engine)));
            handle.interrupt();
            acted.unwrap();
        });
        let error = guest.fail(name, ());
        assert_eq!(error.trap(), Some(Trap::Interrupted));
        assert_eq!(frame_names(&error).last().unwrap(), name);
    });
    guest
}

#[test]
fn an_interrupt_stops_a_loop_or_a_chain_of_tail_calls_with_exact_counts() {
    for (name, prologue) in [("loop", 1), ("tail", 2)] {
        in_every_tier(|_, config| {
            let mut guest = spin(config.profile(true).stacks(true), name, |_, _| {});
            let passes = guest.instance.get_global(&mut guest.store, "n").unwrap().get(&mut guest.store);
            let profile = guest.profile();
            assert_eq!(passes, ((profile.instructions() as i64 - prologue) / 5).into());
            assert_eq!(profile.instructions() % 5, prologue as u64);
            let contexts = &profile.stacks.as_ref().unwrap().contexts;
            assert_eq!(contexts.iter().map(|context| context.instructions).sum::<u64>(), profile.instructions());
            guest.run("finite", ());
        });
    }
}

/// The code that takes the loop over sends the clause past the loop's header and the test after it.
#[test]
fn a_loop_that_turns_by_catching_still_yields() {
    in_every_tier(|tier, config| {
        spin(config.counters(counting("osr/*")), "catch", |handle, engine| {
            while crate::support::tiers_up(tier) && total(engine, "osr/entered") == 0 {
                thread::sleep(Duration::from_millis(1));
            }
            // The first may be answered on the way into the loop.
            (0..2).for_each(|_| assert!(handle.harvest(Duration::from_secs(600))));
        });
    });
}

#[test]
fn a_running_guest_harvests_on_request_and_is_interrupted_in_optimised_code() {
    in_every_tier(|tier, config| {
        let mut guest = spin(config.counters(counting("opcode/*,osr/*")), "loop", |handle, engine| {
            let mut harvests = 0;
            while harvests < 3 || crate::support::tiers_up(tier) && total(engine, "osr/entered") == 0 {
                assert!(handle.harvest(Duration::from_secs(600)));
                assert_eq!(total(engine, "opcode") % 5, 1);
                harvests += 1;
            }
        });
        let passes = guest.instance.get_global(&mut guest.store, "n").unwrap().get(&mut guest.store);
        assert_eq!(passes, (guest.total("opcode/br") as i64).into());
    });
}

#[test]
fn an_interrupt_waits_for_the_next_call_and_stops_only_that() {
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.interruptible(true), r#"(func (export "f") (call 1)) (func)"#);
        let handle = guest.store.interrupt_handle().unwrap();
        handle.interrupt();
        assert_eq!(guest.fail("f", ()).trap(), Some(Trap::Interrupted));
        guest.run("f", ());
        drop(guest);
        handle.interrupt();
        assert!(!handle.harvest(Duration::ZERO));
    });
}

#[test]
fn what_was_not_configured_is_an_error() {
    let mut store = Store::new(&Engine::default(), ());
    let errors = [store.interrupt_handle().unwrap_err(), store.set_fuel(1).unwrap_err(), store.profile().unwrap_err()];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Usage; 3]);
}

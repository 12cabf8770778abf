//! The stores of a program's threads, as one run.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use stoker::{
    Config, Engine, ErrorKind, InstancePre, Limits, Linker, Memory, Module, ProfileGroup, Store, ThreadGroup, Tier,
    Trap,
};

use crate::support::{Guest, counting, in_every_tier, json, tiers_up, total};

const PAGE: u64 = 1 << 16;

const PROGRAM: &str = r#"(import "host" "started" (func $started)) (memory 1 1 shared)
    (table funcref (elem $even $odd))
    (func $even nop) (func $odd nop)
    (func $work (export "work") (param i32)
        (loop
            (call_indirect (i32.and (local.get 0) (i32.const 1))) (drop (i32.const 0))
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
    (func $fail (export "fail") (call $work (i32.const 3)) unreachable)
    (func $spin (export "spin") (call $started) (loop (br 0)))"#;

/// The program, and what hears each call of `spin`.
fn program(config: &Config) -> (Store<()>, InstancePre<()>, mpsc::Receiver<()>) {
    let (engine, (sender, started)) = (Engine::new(config), mpsc::channel());
    let mut linker = Linker::new();
    linker.func_wrap("host", "started", move || sender.send(()).unwrap());
    (Store::new(&engine, ()), linker.instantiate_pre(&Module::new(&engine, PROGRAM).unwrap()).unwrap(), started)
}

fn instantiate(program: &InstancePre<()>, mut store: Store<()>) -> Guest {
    Guest { instance: program.instantiate(&mut store).unwrap(), store }
}

fn member(group: &ThreadGroup, program: &InstancePre<()>) -> Guest {
    instantiate(program, group.new_store(()).unwrap())
}

#[test]
fn a_profile_group_sums_stores_that_share_nothing_else() {
    in_every_tier(|_, config| {
        let (store, program, started) = program(config.profile(true).stacks(true).interruptible(true));
        let group = ProfileGroup::new(store.engine()).unwrap();
        let mut alone = instantiate(&program, store);
        for turns in 1..6 {
            alone.run("work", turns);
            instantiate(&program, group.new_store(())).run("work", turns);
        }
        assert_eq!(json(&group.take_profile()), json(&alone.profile()));
        assert_eq!(group.profile().instructions(), 0);

        let [mut spinner, mut other] = [(); 2].map(|()| instantiate(&program, group.new_store(())));
        let handle = spinner.store.interrupt_handle().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(spinner.fail("spin", ()).trap(), Some(Trap::Interrupted)));
            started.recv().unwrap();
            while group.profile().instructions() == 0 {}
            handle.interrupt();
        });
        other.run("work", 10);
    });
    assert_eq!(ProfileGroup::new(&Engine::default()).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn the_profile_is_that_of_one_store_which_did_all_the_work() {
    let job = |guest: &mut Guest, number: i32| {
        guest.run("work", 100 * number + 1);
        guest.store.harvest();
        assert_eq!(guest.fail("fail", ()).trap(), Some(Trap::Unreachable));
    };
    in_every_tier(|_, config| {
        let (store, program, _) = program(config.profile(true).stacks(true).counters(counting("opcode/*")));
        let mut alone = instantiate(&program, Store::new(store.engine(), ()));
        let mut main = instantiate(&program, store);
        for guest in [&mut alone, &mut main] {
            job(guest, 7);
            guest.store.reset_profile().unwrap();
            job(guest, 0);
        }
        (1..=20).for_each(|number| job(&mut alone, number));
        alone.store.harvest();

        let (group, program) = (&main.store.thread_group(), &program);
        thread::scope(|scope| (1..=20).for_each(|it| drop(scope.spawn(move || job(&mut member(group, program), it)))));
        let (summed, mut expected) = (main.profile(), alone.profile());
        expected.run = summed.run.clone();
        assert_eq!(json(&summed), json(&expected));
        assert_eq!(main.total("opcode/i32.and"), 2 * (704 + 4 + 21_080));
        assert_eq!(format!("{group:?}"), "ThreadGroup { stores: 1, .. }");
    });
}

#[test]
fn stores_may_meet_modules_in_any_order() {
    let (mut main, program, _) = program(Config::new().profile(true).stacks(true));
    let other = Module::new(main.engine(), r#"(func (export "f") (drop (i32.const 1)))"#).unwrap();
    let mut store = main.thread_group().new_store(()).unwrap();
    let mut main = instantiate(&program, main);
    main.run("work", 1);
    let before = main.profile().instructions();

    let instance = Linker::new().instantiate(&mut store, &other).unwrap();
    let mut guest = Guest { store, instance };
    guest.run("f", ());
    instantiate(&program, guest.store).run("work", 1);
    let profile = main.profile();
    assert_eq!((profile.modules.len(), profile.instructions()), (2, 2 * before + 2));
    let roots = profile.stacks.unwrap().contexts.into_iter().filter(|context| context.parent.is_none());
    assert_eq!(Vec::from_iter(roots.map(|root| (root.function.module, root.calls))), [(0, 2), (1, 1)]);
}

#[test]
fn threads_in_one_hot_loop_all_move_to_optimised_code() {
    let source = r#"(import "host" "optimized" (func $optimized (result i32))) (import "host" "entered" (func $entered))
        (func (export "run") (local i32)
            (call $entered)
            (loop (br_if 0 (i32.and (local.tee 0 (i32.add (local.get 0) (i32.const 1))) (i32.const 0xffff)))
                (br_if 0 (i32.eqz (call $optimized)))))"#;
    in_every_tier(|tier, config| {
        if !tiers_up(tier) {
            return;
        }
        let engine = Engine::new(config.counters(counting("osr/*")));
        let (mut linker, counted) = (Linker::new(), engine.clone());
        let (start, all_in) = (Instant::now(), Barrier::new(3));
        let is_over = move || total(&counted, "osr/entered") >= 3 || start.elapsed() > Duration::from_secs(30);
        linker.func_wrap("host", "optimized", move || i32::from(is_over()));
        // A thread that came late would find optimised code, and never be in the loop that is left behind.
        linker.func_wrap("host", "entered", move || _ = all_in.wait());
        let program = linker.instantiate_pre(&Module::new(&engine, source).unwrap()).unwrap();
        let group = Store::new(&engine, ()).thread_group();
        let run = || member(&group, &program).run("run", ());
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run))));
        assert_eq!(total(&engine, "osr/entered"), 3);
    });
}

#[test]
fn one_interrupt_stops_all_and_running_threads_are_in_the_profile() {
    in_every_tier(|_, config| {
        let (store, program, started) = program(config.interruptible(true).profile(true).stacks(true));
        let handle = store.interrupt_handle().unwrap();
        let mut main = instantiate(&program, store);
        let group = main.store.thread_group();
        let spin = || assert_eq!(member(&group, &program).fail("spin", ()).trap(), Some(Trap::Interrupted));
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(spin);
                started.recv().unwrap();
            }
            // The store that is idle never answers, but the others are asked.
            assert!(!handle.harvest(Duration::from_millis(1)));
            while main.profile().functions.first().is_none_or(|spin| spin.calls < 2) {}
            handle.interrupt();
        });
        spin();
        assert_eq!(main.fail("work", 9).trap(), Some(Trap::Interrupted));
        group.resume();
        main.run("work", 9);
        let profile = main.profile();
        assert_eq!(
            profile.stacks.iter().flat_map(|it| &it.contexts).map(|it| it.instructions).sum::<u64>(),
            profile.instructions()
        );
    });
}

#[test]
fn a_program_with_a_shared_memory_can_be_stopped_in_any_engine() {
    in_every_tier(|_, config| {
        let (mut store, program, started) = program(config);
        let group = store.thread_group();
        let mut guest = member(&group, &program);
        let spinner = thread::spawn(move || guest.fail("spin", ()).trap());
        started.recv().unwrap();
        group.stop();
        assert_eq!(spinner.join().unwrap(), Some(Trap::Interrupted));
    });
}

#[test]
fn threads_draw_on_one_budget_of_fuel() {
    const FUEL: u64 = 3_000_000;
    in_every_tier(|_, config| {
        let (mut main, program, _started) = program(config.consume_fuel(true).profile(true).stacks(true));
        main.set_fuel(FUEL).unwrap();
        let group = main.thread_group();
        let work = || member(&group, &program).run("work", 20_000);
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(main.fuel().unwrap(), FUEL - main.profile().unwrap().instructions());

        let spin = || assert_eq!(member(&group, &program).fail("spin", ()).trap(), Some(Trap::OutOfFuel));
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(spin))));
        // Each passes the limit by one turn at most.
        let profile = main.profile().unwrap();
        assert!((FUEL + 1..=FUEL + 4).contains(&profile.instructions()), "{}", profile.instructions());
        assert_eq!(main.fuel().unwrap(), 0);
        let contexts = profile.stacks.iter().flat_map(|stacks| &stacks.contexts);
        assert_eq!(contexts.map(|context| context.instructions).sum::<u64>(), profile.instructions());
    });
}

#[test]
fn threads_can_spend_the_last_unit_of_fuel() {
    in_every_tier(|_, config| {
        let (mut main, program, _started) = program(config.consume_fuel(true));
        main.set_fuel(u64::from(u32::MAX)).unwrap();
        let group = main.thread_group();
        let work = || member(&group, &program).run("work", 20_000);
        work();
        main.set_fuel(8 * (u64::from(u32::MAX) - main.fuel().unwrap())).unwrap();
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
        assert_eq!(main.fuel().unwrap(), 0);
    });
}

#[test]
fn threads_draw_on_one_budget_of_memory() {
    let mut main = Store::new(&Engine::default(), ());
    main.set_max_memory(4 * PAGE);
    let memory = Memory::new(&mut main, Limits::new(2, None)).unwrap();
    let mut other = main.thread_group().new_store(()).unwrap();
    assert_eq!(Memory::new(&mut other, Limits::new(3, None)).unwrap_err().kind(), ErrorKind::Resource);
    Memory::new(&mut other, Limits::new(2, None)).unwrap();
    assert_eq!(memory.grow(&mut main, 1).unwrap_err().kind(), ErrorKind::Resource);
    drop(other);
    assert_eq!(memory.grow(&mut main, 2).unwrap(), 2);
}

#[test]
fn a_deterministic_engine_starts_no_thread() {
    let mut store = Store::new(&Engine::new(Config::new().tier(Tier::Baseline).deterministic(true)), ());
    let error = store.thread_group().new_store(()).unwrap_err();
    assert!(error.kind() == ErrorKind::Usage && error.to_string().contains("deterministic"), "{error}");
}

//! `memory.atomic.wait32`, `wait64` and `notify`.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use stoker::{Engine, Limits, Linker, Result, SharedMemory, Trap, WaitResult};

use crate::support::{Guest, counting, frame_names, in_every_tier, total};

const PATIENCE: Duration = Duration::from_secs(60);
const FOR_EVER: i64 = -1;

const FUNCTIONS: &str = r#"
    (func $wait (export "wait") (param i32 i32 i64) (result i32)
        (memory.atomic.wait32 offset=8 (local.get 0) (local.get 1) (local.get 2)))
    (func (export "wait64") (param i32 i64 i64) (result i32)
        (memory.atomic.wait64 offset=8 (local.get 0) (local.get 1) (local.get 2)))
    (func (export "notify") (param i32 i32) (result i32) (memory.atomic.notify offset=8 (local.get 0) (local.get 1)))
    ;; Takes every other turn, from the first that it is given up to the last.
    (func (export "turns") (param $turn i32) (param $last i32) (local $seen i32)
        (loop
            (if (i32.ne (local.tee $seen (i32.atomic.load (i32.const 0))) (local.get $turn))
                (then (drop (memory.atomic.wait32 (i32.const 0) (local.get $seen) (i64.const -1))) (br 1)))
            (i32.atomic.store (i32.const 0) (i32.add (local.get $turn) (i32.const 1)))
            (drop (memory.atomic.notify (i32.const 0) (i32.const 1)))
            (br_if 0 (i32.lt_u (local.tee $turn (i32.add (local.get $turn) (i32.const 2))) (local.get $last)))))"#;

fn memory(engine: &Engine) -> SharedMemory {
    SharedMemory::new(engine, Limits::new(1, Some(1)).shared()).unwrap()
}

fn guest(engine: &Engine, memory: &SharedMemory) -> Guest {
    let source = format!(r#"(import "env" "memory" (memory 1 1 shared)) {FUNCTIONS}"#);
    Guest::of(engine, Linker::new().define("env", "memory", memory.clone()), source)
}

/// Returns once the guest is in the queue at offset 8. `wait` makes no call and has no loop, but may have a yieldpoint at its
/// entry, so it takes a second answer to be sure.
fn start_waiting(mut guest: Guest) -> JoinHandle<Result<i32>> {
    let handle = guest.store.interrupt_handle().unwrap();
    let thread = thread::spawn(move || guest.call("wait", (0, 0, FOR_EVER)));
    assert!(handle.harvest(PATIENCE) && handle.harvest(PATIENCE));
    thread
}

#[test]
fn a_wait_checks_its_operands_and_compares_the_whole_word() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config);
        let memory = memory(&engine);
        let mut shared = guest(&engine, &memory);
        memory.atomic_store64(8, u64::MAX - 1).unwrap();
        assert_eq!(shared.call::<_, i32>("wait", (0, 0, FOR_EVER)).unwrap(), 1);
        assert_eq!(shared.call::<_, i32>("wait", (0, -2, 0_i64)).unwrap(), 2);
        assert_eq!(shared.call::<_, i32>("wait64", (0, 0xffff_fffe_i64, FOR_EVER)).unwrap(), 1);
        assert_eq!(shared.call::<_, i32>("wait64", (0, -2_i64, 0_i64)).unwrap(), 2);

        let mut own = Guest::of(&engine, &Linker::new(), format!("(memory 1) {FUNCTIONS}"));
        assert_eq!(own.call::<_, i32>("notify", (0, 1)).unwrap(), 0);
        assert_eq!(own.call::<_, i32>("wait", (0, 0, 0_i64)).unwrap_err().trap(), Some(Trap::UnsharedWait));
        for guest in [&mut shared, &mut own] {
            for (address, trap) in
                [(2, Trap::UnalignedAtomic), (65528, Trap::MemoryOutOfBounds), (-8, Trap::MemoryOutOfBounds)]
            {
                assert_eq!(guest.call::<_, i32>("wait", (address, 0, 0_i64)).unwrap_err().trap(), Some(trap));
                assert_eq!(guest.call::<_, i32>("notify", (address, 0)).unwrap_err().trap(), Some(trap));
            }
            let error = guest.call::<_, i32>("wait64", (4, 0_i64, 0_i64)).unwrap_err();
            assert_eq!(error.trap(), Some(Trap::UnalignedAtomic));
        }
    });
}

#[test]
fn a_timeout_is_waited_out_and_added_up() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config.deterministic(true));
        let (mut guest, start) = (guest(&engine, &memory(&engine)), Instant::now());
        for _ in 0..2 {
            assert_eq!(guest.call::<_, i32>("wait", (0, 0, 15_000_000_i64)).unwrap(), 2);
        }
        assert_eq!(guest.store.time_waited(), Duration::from_millis(30));
        assert!(start.elapsed() >= guest.store.time_waited());
    });
}

#[test]
fn fuel_bounds_a_wait_that_nothing_could_notify() {
    in_every_tier(|_, config| {
        let mut guest =
            Guest::new(config.consume_fuel(true), format!(r#"(memory (export "m") 1 1 shared) {FUNCTIONS}"#));
        let wait = |guest: &mut Guest, expected: i32, timeout: i64| {
            guest.store.set_fuel(1000).unwrap();
            let result = guest.call::<_, i32>("wait", (0, expected, timeout));
            (result.map_err(|error| error.trap().unwrap()), guest.store.fuel().unwrap())
        };
        assert_eq!(wait(&mut guest, 1, FOR_EVER), (Ok(1), 996));
        assert_eq!(wait(&mut guest, 0, 996), (Ok(2), 0));
        assert_eq!(wait(&mut guest, 0, 997), (Err(Trap::OutOfFuel), 0));
        assert_eq!(wait(&mut guest, 0, FOR_EVER), (Err(Trap::OutOfFuel), 0));
        guest.instance.get_shared_memory(&mut guest.store, "m").unwrap();
        assert_eq!(wait(&mut guest, 0, 5000), (Ok(2), 996));
    });
}

#[test]
fn waiters_wake_in_order_and_only_as_many_as_are_asked_for() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config.interruptible(true));
        let memory = memory(&engine);
        let mut waiters = Vec::from_iter((0..5).map(|_| start_waiting(guest(&engine, &memory)))).into_iter();
        let mut notifier = guest(&engine, &memory);
        for (address, asked, woken) in [(4, 9, 0), (0, 0, 0), (0, 1, 1), (0, 2, 2), (0, -1, 2), (0, 1, 0)] {
            assert_eq!(notifier.call::<_, i32>("notify", (address, asked)).unwrap(), woken);
            waiters.by_ref().take(woken as usize).for_each(|waiter| assert_eq!(waiter.join().unwrap().unwrap(), 0));
            assert!(waiters.as_slice().iter().all(|waiter| !waiter.is_finished()));
        }
    });
}

#[test]
fn no_wake_up_is_lost() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config);
        let memory = memory(&engine);
        let play = |first: i32| guest(&engine, &memory).run("turns", (first, 2000));
        thread::scope(|scope| (0..2).for_each(|first| drop(scope.spawn(move || play(first)))));
        assert_eq!(memory.atomic_load32(0).unwrap(), 2000);
    });
}

#[test]
fn notify_counts_just_the_waits_that_it_ends_though_others_time_out() {
    let memory = memory(&Engine::default());
    let wait = || (0..2000).map(|turn| memory.atomic_wait64(8, 0, Some(Duration::from_micros(turn % 20))).unwrap());
    thread::scope(|scope| {
        let waiters = [(); 3].map(|()| scope.spawn(|| wait().filter(|&result| result == WaitResult::Ok).count()));
        let mut woken = 0;
        while !waiters.iter().all(|waiter| waiter.is_finished()) {
            woken += memory.atomic_notify(8, 2).unwrap() as usize;
            thread::sleep(Duration::from_micros(30));
        }
        assert_eq!(waiters.map(|waiter| waiter.join().unwrap()).iter().sum::<usize>(), woken);
        assert!(woken > 0);
    });
}

#[test]
fn a_waiting_guest_can_be_looked_at_and_interrupted() {
    in_every_tier(|_, config| {
        let engine = Engine::new(config.interruptible(true).profile(true).stacks(true).counters(counting("opcode/*")));
        let memory = memory(&engine);
        let guest = guest(&engine, &memory);
        let (handle, (sender, profiles)) = (guest.store.interrupt_handle().unwrap(), mpsc::channel());
        let waiter = start_waiting(guest);
        assert_eq!(total(&engine, "opcode/memory.atomic.wait32"), 1);
        handle.read_profile(move |profile| sender.send(profile.unwrap()).unwrap());
        let profile = profiles.recv_timeout(PATIENCE).unwrap();
        assert_eq!(profile.instructions(), 4);
        assert_eq!(profile.stacks.unwrap().contexts[0].instructions, 4);

        handle.interrupt();
        let error = waiter.join().unwrap().unwrap_err();
        assert_eq!((error.trap(), frame_names(&error)), (Some(Trap::Interrupted), vec!["wait".into()]));
        assert_eq!(memory.atomic_notify(8, 1).unwrap(), 0);
    });
}

#[test]
fn a_signal_wakes_a_waiting_guest() {
    use rustix::process::{Signal, getpid, kill_process};

    let engine = Engine::new(stoker::Config::new().interruptible(true));
    let guest = guest(&engine, &memory(&engine));
    guest.store.interrupt_handle().unwrap().interrupt_on_signal(Signal::URG.as_raw()).unwrap();
    let waiter = start_waiting(guest);
    kill_process(getpid(), Signal::URG).unwrap();
    assert_eq!(waiter.join().unwrap().unwrap_err().trap(), Some(Trap::Interrupted));
}

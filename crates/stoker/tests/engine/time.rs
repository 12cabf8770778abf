//! Sampled time. Only stacks and coarse shares are asserted, since the machine may be busy.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use stoker::report::{Clock, Frame, Measure, Traces};
use stoker::{Caller, Config, Engine, Linker, Module, Profile, Store, Tier};

use crate::support::{Guest, counting, in_every_tier, total};

/// Each stack's value, by its frames' names from the outside in.
pub fn by_names<V: Measure>(profile: &Profile, traces: &Traces<V>, is_empty: fn(&V) -> bool) -> BTreeMap<String, V> {
    let mut stacks: BTreeMap<String, V> = BTreeMap::new();
    for (index, node) in traces.nodes.iter().enumerate().filter(|(_, node)| !is_empty(&node.value)) {
        let name = |frame: &Frame| match frame {
            Frame::Code { function, .. } => profile.name(*function).into_owned(),
            Frame::Other(name) => name.clone(),
            other => panic!("{other:?}"),
        };
        let mut names: Vec<String> = traces.stack(index).map(name).collect();
        names.reverse();
        stacks.entry(names.join(";")).or_default().add(node.value);
    }
    stacks
}

/// The time in each stack, apart from the engine's own work.
fn times(profile: &Profile) -> BTreeMap<String, Duration> {
    let stacks = by_names(profile, &profile.time.as_ref().unwrap().traces, |it| it.samples == 0).into_iter();
    let of_guest = stacks.filter(|(stack, _)| !stack.ends_with("(compile)") && !stack.ends_with("(runtime)"));
    of_guest.map(|(stack, sampled)| (stack, Duration::from_nanos(sampled.nanoseconds))).collect()
}

fn often(config: &mut Config, clock: Clock) -> &mut Config {
    config.profile_time(clock).sample_period(Duration::from_micros(200))
}

/// Runs `work` until every one of some stacks has been sampled, and for a while at least. Returns all that have been.
fn sample_until(guest: &mut Guest, wanted: &[&str], mut work: impl FnMut(&mut Guest)) -> BTreeMap<String, Duration> {
    let start = Instant::now();
    loop {
        work(guest);
        let times = times(&guest.profile());
        let is_enough = times.values().sum::<Duration>() > Duration::from_millis(150);
        if is_enough && wanted.iter().all(|&stack| times.contains_key(stack)) {
            return times;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "some of {wanted:?} are not in {times:?}");
    }
}

#[track_caller]
fn assert_only(times: &BTreeMap<String, Duration>, possible: &[&str]) {
    assert!(times.keys().all(|stack| possible.contains(&stack.as_str())), "{times:#?}");
}

/// Its functions are so short that many samples fall in their prologues, epilogues and tail calls.
const TINY_CALLS: &str = r#"
    (type $unary (func (param i32) (result i32)))
    (table funcref (elem $far))
    (func $leaf (param i32) (result i32) (i32.div_u (i32.const -1) (i32.or (local.get 0) (i32.const 1))))
    (func $middle (param i32) (result i32) (i32.add (call $leaf (local.get 0)) (i32.const 1)))
    (func $far (param i32) (result i32) (i32.rem_u (i32.const -1) (i32.or (local.get 0) (i32.const 1))))
    (func $hop (param i32) (result i32) (return_call_indirect (type $unary) (local.get 0) (i32.const 0)))
    (func $skip (param i32) (result i32) (return_call $hop (local.get 0)))
    (func $inner (param $n i32) (result i32) (local $sum i32)
        (loop $again
            (local.set $sum (call $skip (call $middle (i32.add (local.get $sum) (local.get $n)))))
            (br_if $again (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
        (local.get $sum))
    (global $sink (mut i32) (i32.const 0))
    (func $outer (export "outer") (param i32) (global.set $sink (call $inner (local.get 0))))"#;

#[test]
fn every_sample_has_a_stack_that_the_program_can_have() {
    let wanted = ["outer;inner;middle;leaf", "outer;inner;far"];
    let others = ["outer", "outer;inner", "outer;inner;middle", "outer;inner;hop", "outer;inner;skip"];
    in_every_tier(|_, config| {
        let mut guest = Guest::new(often(config, Clock::Cpu), TINY_CALLS);
        let times = sample_until(&mut guest, &wanted, |guest| guest.run("outer", 2_000_000));
        assert_only(&times, &[&wanted[..], &others].concat());
        assert!(!guest.profile().is_counted);
    });
}

#[test]
fn an_inlined_function_has_a_frame_of_its_own() {
    let mut config = Config::new();
    often(config.jit("threads=0").unwrap(), Clock::Cpu).counters(counting("inline/accepted"));
    let mut guest = Guest::new(&config, TINY_CALLS);
    (0..3).for_each(|_| guest.run("outer", 1_000_000));
    let inlined = guest.total("inline/accepted");
    assert!(inlined > 0, "{:?}", guest.store.engine().counters().report());
    guest.store.reset_profile().unwrap();
    sample_until(&mut guest, &["outer;inner;middle;leaf"], |guest| guest.run("outer", 2_000_000));
    assert!(total(guest.store.engine(), "inline/accepted") > inlined);
}

#[test]
fn a_sample_in_a_leaf_has_the_instruction_that_was_running() {
    let slow = "(local.set $x (f64.sqrt (f64.div (f64.const 1e9) (local.get $x))))".repeat(8);
    let source = format!(
        r#"(func $both (export "both") (param $rare i32) (param $usual i32) (result f64) (local $x f64)
            (local.set $x (f64.const 3))
            (loop $first {slow} (br_if $first (local.tee $rare (i32.sub (local.get $rare) (i32.const 1)))))
            (loop $second {slow} (br_if $second (local.tee $usual (i32.sub (local.get $usual) (i32.const 1)))))
            (local.get $x))"#
    );
    let binary = wat::parse_str(&source).unwrap();
    let second_loop = binary.windows(3).rposition(|bytes| bytes == [0x03, 0x40, 0x44]).unwrap() as u32;
    in_every_tier(|_, config| {
        for (turns, is_second) in [((1, 200_000), true), ((200_000, 1), false)] {
            let mut guest = Guest::new(often(config, Clock::Cpu), &binary);
            sample_until(&mut guest, &["both"], |guest| _ = guest.call::<_, f64>("both", turns).unwrap());
            let mut samples = [0; 2];
            for node in guest.profile().time.unwrap().traces.nodes {
                if let Frame::Code { offset, .. } = node.frame {
                    samples[usize::from((offset >= second_loop) == is_second)] += node.value.samples;
                }
            }
            assert!(samples[1] > 9 * samples[0], "{samples:?}");
        }
    });
}

#[test]
fn the_engines_work_is_under_the_function_that_caused_it() {
    let source = r#"
        (type $bytes (array (mut i8)))
        (type $link (struct (field (ref null $link))))
        (memory 64)
        (global $kept (mut (ref null $link)) (ref.null $link))
        (func $copy (memory.copy (i32.const 0) (i32.const 0x200000) (i32.const 0x200000)))
        (func $fill (param $array (ref $bytes))
            (array.fill $bytes (local.get $array) (i32.const 0) (i32.const 7) (array.len (local.get $array))))
        (func $litter (local $n i32)
            (global.set $kept (ref.null $link))
            (loop $again
                (global.set $kept (struct.new $link (global.get $kept)))
                (br_if $again (i32.lt_u (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 300000)))))
        (func $all (export "all")
            (call $copy)
            (call $fill (array.new_default $bytes (i32.const 0x200000)))
            (call $litter))"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(often(config, Clock::Cpu), source);
        let wanted = ["all;copy;(memory.copy)", "all;fill;(array.fill)", "all;litter;(collect garbage)"];
        sample_until(&mut guest, &wanted, |guest| guest.run("all", ()));
    });

    let large = format!(
        r#"(func $large (param i32) {}) (func $caller (export "caller") (call $large (i32.const 1)))"#,
        "(local.set 0 (i32.rotl (local.get 0) (local.get 0)))".repeat(100_000)
    );
    let mut guest = Guest::new(often(&mut Config::new(), Clock::Wall), large);
    guest.run("caller", ());
    let profile = guest.profile();
    let stacks = by_names(&profile, &profile.time.as_ref().unwrap().traces, |it| it.samples == 0);
    assert!(stacks.contains_key("caller;(compile)"), "{stacks:?}");
}

const WAITING: &str = r#"
    (import "host" "wait" (func $wait))
    (func $spin (export "spin") (param i32)
        (loop $again (br_if $again (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
    (func $idle (call $wait))
    (func $turns (export "turns") (param $turns i32) (param $spins i32)
        (loop $again
            (call $spin (local.get $spins))
            (call $idle)
            (br_if $again (local.tee $turns (i32.sub (local.get $turns) (i32.const 1))))))"#;

#[test]
fn a_wait_counts_only_on_the_wall_clock_and_is_never_interrupted() {
    for clock in [Clock::Cpu, Clock::Wall] {
        // With a timeout, the kernel does not restart a read that a signal has interrupted.
        let (socket, _peer) = UnixStream::pair().unwrap();
        socket.set_read_timeout(Some(Duration::from_millis(2))).unwrap();
        let wait = move || assert_eq!((&socket).read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        let mut config = Config::new();
        config.tier(Tier::Baseline).profile_time(clock).sample_period(Duration::from_micros(50));
        let mut guest = Guest::linked(&config, Linker::new().func_wrap("host", "wait", wait), WAITING);
        guest.run("turns", (150, 200_000));
        let times = times(&guest.profile());
        let waited = times.get("turns;idle;host.wait").copied().unwrap_or_default();
        match clock {
            Clock::Cpu => assert!(waited < Duration::from_millis(100), "{times:?}"),
            Clock::Wall => assert!(waited > Duration::from_millis(250), "{times:?}"),
        }
    }
}

#[test]
fn a_call_back_from_the_host_is_under_the_host_function() {
    let call_back = |mut caller: Caller<'_, ()>| {
        let spin = caller.instance().unwrap().get_typed_func::<i32, ()>(&mut caller, "spin")?;
        spin.call(&mut caller, 5_000_000)
    };
    in_every_tier(|_, config| {
        let mut linker = Linker::new();
        let mut guest = Guest::linked(often(config, Clock::Cpu), linker.func_wrap("host", "wait", call_back), WAITING);
        let times = sample_until(&mut guest, &["turns;idle;host.wait;spin"], |guest| guest.run("turns", (5, 1)));
        assert_only(
            &times,
            &["turns", "turns;spin", "turns;idle", "turns;idle;host.wait", "turns;idle;host.wait;spin"],
        );
    });
}

#[test]
fn a_call_into_an_engine_that_does_not_sample_is_the_host_functions() {
    let other = Mutex::new(Guest::linked(&Config::new(), Linker::new().func_wrap("host", "wait", || {}), WAITING));
    let mut linker = Linker::new();
    linker.allowing_signals(|linker| {
        linker.func_wrap("host", "wait", move || other.lock().unwrap().run("spin", 5_000_000));
    });
    let mut guest = Guest::linked(often(&mut Config::new(), Clock::Cpu), &linker, WAITING);
    let times = sample_until(&mut guest, &["turns;idle;host.wait"], |guest| guest.run("turns", (5, 1)));
    let total = guest.profile().time.unwrap().traces.nodes.iter().map(|node| node.value.nanoseconds).sum();
    assert!(times["turns;idle;host.wait"] > Duration::from_nanos(total) / 2, "{times:?}");
}

#[test]
fn a_program_that_the_clock_paces_does_not_fall_into_step_with_the_samples() {
    let wait_for = |quarter| {
        format!("(func $q{quarter} (loop $again (br_if $again (i32.eq (call $quarter) (i32.const {quarter})))))")
    };
    let source = format!(
        r#"(import "host" "quarter" (func $quarter (result i32))) {}
        (func $frame (export "frame") (call $q0) (call $q1) (call $q2) (call $q3))"#,
        String::from_iter((0..4).map(wait_for))
    );
    let start = Instant::now();
    let mut linker = Linker::new();
    linker.func_wrap("host", "quarter", move || (start.elapsed().as_micros() % 1000 / 250) as i32);
    let mut guest = Guest::linked(Config::new().tier(Tier::Baseline).profile_time(Clock::Wall), &linker, source);
    (0..400).for_each(|_| guest.run("frame", ()));
    let profile = guest.profile();
    let stacks = by_names(&profile, &profile.time.as_ref().unwrap().traces, |it| it.samples == 0);
    for quarter in 0..4 {
        let within = stacks.iter().filter(|(stack, _)| stack.starts_with(&format!("frame;q{quarter}")));
        assert!(within.map(|(_, sampled)| sampled.samples).sum::<u64>() > 50, "{stacks:?}");
    }
}

#[test]
fn a_deep_stack_keeps_its_innermost_frames() {
    let source = r#"
        (func $spin (param i32) (loop $again (br_if $again (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func $down (export "down") (param i32)
            (if (local.get 0) (then (call $down (i32.sub (local.get 0) (i32.const 1)))) (else (call $spin (i32.const 50000000)))))"#;
    let mut guest = Guest::new(often(Config::new().tier(Tier::Baseline), Clock::Cpu), source);
    let stack = format!("(outer frames);{}spin", "down;".repeat(999));
    sample_until(&mut guest, &[&stack], |guest| guest.run("down", 100_000));
}

#[test]
fn each_thread_of_a_group_is_sampled_and_a_reset_starts_again() {
    let engine = Engine::new(often(Config::new().tier(Tier::Baseline), Clock::Wall));
    let spin = "(param i32) (loop $again (br_if $again (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))";
    let source = format!(r#"(func $first (export "first") {spin}) (func $second (export "second") {spin})"#);
    let module = Module::new(&engine, source).unwrap();
    let mut main = Store::new(&engine, ());
    let group = main.thread_group();
    thread::scope(|scope| {
        for name in ["first", "second"] {
            let (mut store, module) = (group.new_store(()).unwrap(), &module);
            scope.spawn(move || {
                let instance = Linker::new().instantiate(&mut store, module).unwrap();
                sample_until(&mut Guest { store, instance }, &[name], |guest| guest.run(name, 20_000_000));
            });
        }
    });
    assert_eq!(Vec::from_iter(times(&main.profile().unwrap()).into_keys()), ["first", "second"]);
    main.reset_profile().unwrap();
    assert_eq!(main.profile().unwrap().time.unwrap().traces.nodes, []);
}

//! Hooks, and the threads behind them: when they start, when they rest and when they end.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use stoker::policy::{Event, Topic};
use stoker::{Config, Linker, Tier, Trap};

use crate::support::{Guest, counting, in_every_tier};

const SPIN: &str = r#"(func $spin (export "spin") (param i32)
    (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))"#;

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn of(config: &mut Config, topic: Topic) -> Self {
        let log = Self::default();
        let lines = log.0.clone();
        config.subscribe(topic, move |notice| {
            let name = notice.function_name().map(|name| format!(" {name}")).unwrap_or_default();
            lines.lock().unwrap().push(format!("{}{name}", notice.event().kind().0));
        });
        log
    }

    fn count(&self, prefix: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|line| line.starts_with(prefix)).count()
    }

    /// Whether the engine, and every thread of its, has dropped the hook.
    fn is_abandoned(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120));
        thread::sleep(Duration::from_millis(1));
    }
}

#[test]
fn a_hook_hears_a_functions_whole_life() {
    let mut config = Config::new();
    let log = Log::of(config.tier(Tier::Stress).jit("no-profiler").unwrap(), Topic::Hooks);
    Guest::new(&config, SPIN).run("spin", 1000);
    let expected = "module loaded, initialised spin, count expired spin, queued spin, transfer requested spin, \
        queued spin, compiled spin, compiled spin, loop transferred spin, module unloaded, shutdown";
    assert_eq!(log.0.lock().unwrap().join(", "), expected);
}

#[test]
fn an_asynchronous_hook_sees_the_guests_stack_on_the_guests_thread() {
    let source = r#"(func $inner (loop (br 0))) (func $outer (export "outer") (call $inner) unreachable)"#;
    in_every_tier(|_, config| {
        let mut guest = Guest::new(config.interruptible(true), source);
        let (handle, (seen, has_seen)) = (guest.store.interrupt_handle().unwrap(), mpsc::channel());
        let stopper = handle.clone();
        handle.at_next_yieldpoint(move |stack| {
            seen.send((thread::current().id(), stack.frames().last().unwrap().function_name())).unwrap();
            stopper.interrupt();
        });
        assert_eq!(guest.fail("outer", ()).trap(), Some(Trap::Interrupted));
        assert_eq!(Vec::from_iter(has_seen), [(thread::current().id(), "outer".into())]);
    });
}

#[test]
fn dropping_a_module_cancels_its_compilations() {
    let mut config = Config::new();
    let log = Log::of(config.jit("count=2,threads=1,no-sampler").unwrap(), Topic::Compile);
    let gate = Arc::new(Mutex::new(()));
    let (closed, waits) = (gate.lock().unwrap(), gate.clone());
    config.subscribe(Topic::Compile, move |notice| {
        if matches!(notice.event(), Event::Started { .. }) {
            drop(waits.lock());
        }
    });
    let unloads = Log::of(&mut config, Topic::Hooks);
    let calls: String = (1..=9).map(|function| format!("(call {function}) (call {function})")).collect();
    let mut guest = Guest::new(&config, format!(r#"(func (export "main") {calls}) {}"#, "(func)".repeat(9)));
    let engine = guest.store.engine().clone();
    guest.run("main", ());
    eventually(|| log.count("started") == 1);
    assert!(log.count("queued") == 9 && engine.code_size() > 0);

    drop((guest, closed));
    eventually(|| unloads.count("module unloaded") == 1);
    assert_eq!(engine.code_size(), 0);
    drop((engine, config));
    eventually(|| log.is_abandoned());
    assert_eq!((log.count("started"), log.count("compiled")), (1, 0));
}

#[test]
fn threads_whose_jobs_overlap_do_not_keep_a_dropped_module_alive() {
    let mut config = Config::new();
    let log = Log::of(config.jit("count=2,threads=4,no-sampler").unwrap(), Topic::Compile);
    let gate = Arc::new(Mutex::new(()));
    let (closed, waits) = (gate.lock().unwrap(), gate.clone());
    config.subscribe(Topic::Compile, move |notice| {
        if matches!(notice.event(), Event::Started { .. }) {
            drop(waits.lock());
        }
    });
    let unloads = Log::of(&mut config, Topic::Hooks);
    let calls: String = (1..=200).map(|function| format!("(call {function}) (call {function})")).collect();
    let callee = format!("(func {})", "(i32.store (i32.load (i32.const 0)) (i32.const 0))".repeat(100));
    let mut guest = Guest::new(&config, format!(r#"(memory 1) (func (export "main") {calls}) {}"#, callee.repeat(200)));
    guest.run("main", ());
    eventually(|| log.count("started") == 4);
    assert_eq!(log.count("queued"), 200);

    drop((guest, closed));
    eventually(|| unloads.count("module unloaded") == 1);
    // A hook that is being told of the module holds it too, so a few more may begin.
    assert!(log.count("compiled") < 100, "{}", log.count("compiled"));
}

#[test]
fn guests_go_on_after_a_shutdown_and_nothing_more_is_optimised() {
    let mut config = Config::new();
    let mut guest = Guest::new(config.tier(Tier::Stress).counters(counting("compile/*")), SPIN);
    guest.store.engine().shut_down();
    guest.run("spin", 1000);
    assert_eq!(guest.total("compile/opt") + guest.total("compile/osr"), 0);
}

#[test]
fn samples_alone_find_a_frame_that_is_stuck() {
    let mut config = Config::new();
    let log = Log::of(config.jit("sampler,dlt-sampling,no-dlt-countdown,no-cost-benefit").unwrap(), Topic::Dlt);
    let start = Instant::now();
    let again = move || i32::from(log.count("loop transferred") == 0 && start.elapsed().as_secs() < 120);
    let source = r#"(import "host" "again" (func $again (result i32)))
        (func (export "main") (loop (br_if 0 (call $again))))"#;
    let mut guest =
        Guest::linked(config.counters(counting("osr/*")), Linker::new().func_wrap("host", "again", again), source);
    guest.run("main", ());
    assert_eq!(guest.total("osr/entered"), 1);
}

/// How often a thread has gone to sleep.
fn sleeps(task: &Path) -> String {
    let status = fs::read_to_string(task.join("status")).unwrap();
    status.lines().find(|line| line.starts_with("voluntary_ctxt_switches")).unwrap().into()
}

#[test]
fn the_sampler_of_an_idle_engine_sleeps_until_a_call_and_ends_with_the_engine() {
    let (mut config, sampler) = (Config::new(), Arc::new(OnceLock::<PathBuf>::new()));
    config.jit("sampler,tick=0.001,idle-after=0.01,idle-tick=0.002,count=1").unwrap();
    let found = sampler.clone();
    config.subscribe(Topic::Profiler, move |notice| {
        if matches!(notice.event(), Event::Phase(_)) {
            found.get_or_init(|| fs::canonicalize("/proc/thread-self").unwrap());
        }
    });
    let mut guest = Guest::new(&config, SPIN);
    guest.run("spin", 1);
    eventually(|| sampler.get().is_some());
    let task = sampler.get().unwrap();

    // A hundred of its slow ticks pass without one.
    let fall_asleep = || {
        let mut asleep = String::new();
        eventually(|| {
            asleep = sleeps(task);
            thread::sleep(Duration::from_millis(200));
            asleep == sleeps(task)
        });
        asleep
    };
    let asleep = fall_asleep();
    guest.run("spin", 1);
    eventually(|| sleeps(task) != asleep);

    // A guest that waits is idle too, until it is notified.
    let source = r#"(memory (export "m") 1 1 shared)
        (func (export "wait") (drop (memory.atomic.wait32 (i32.const 0) (i32.const 0) (i64.const -1))))"#;
    let mut waiter = Guest::of(guest.store.engine(), &Linker::new(), source);
    let memory = waiter.instance.get_shared_memory(&mut waiter.store, "m").unwrap();
    let waiter = thread::spawn(move || waiter.run("wait", ()));
    let asleep = fall_asleep();
    eventually(|| memory.atomic_notify(0, 1).unwrap() == 1);
    eventually(|| sleeps(task) != asleep);
    waiter.join().unwrap();
    drop(guest);
    eventually(|| !task.exists());
}

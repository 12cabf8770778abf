//! What an engine takes from its process: address space, mappings, threads, descriptors and signals.
//!
//! Each test runs alone, in a process of its own. `STOKER_CYCLES=100000` lengthens the test of cycles.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use stoker::policy::{Event, Topic};
use stoker::*;
use wasm_encoder::Section;

const IS_ALONE: &str = "STOKER_TEST_IS_ALONE";

/// Runs the present test again in a new process, where `test` is its body.
fn status_alone(test: impl FnOnce()) -> ExitStatus {
    if env::var_os(IS_ALONE).is_some() {
        set_limit(libc::RLIMIT_CORE, 0);
        test();
        std::process::exit(FINISHED);
    }
    let name = thread::current().name().unwrap().to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args([&name, "--exact", "--nocapture"]).env(IS_ALONE, "1").output().unwrap();
    println!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    output.status
}

/// A status that a process which ran no test would not have.
const FINISHED: i32 = 42;

fn alone(test: impl FnOnce()) {
    assert_eq!(status_alone(test).code(), Some(FINISHED));
}

/// Sets a soft limit, and returns what it was.
fn set_limit(resource: libc::__rlimit_resource_t, soft: u64) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls are given a pointer to a value of the right type.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: soft, ..limit }), 0);
    }
    limit.rlim_cur
}

fn status(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[derive(Clone, Copy, Debug)]
struct Usage {
    kib: u64,
    mappings: usize,
    threads: u64,
    /// Besides the page map, which a process opens once and keeps.
    descriptors: usize,
}

fn usage() -> Usage {
    let files: Vec<_> = fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path()).collect();
    let page_maps = files.iter().filter(|file| file.read_link().is_ok_and(|path| path.ends_with("pagemap"))).count();
    assert!(page_maps <= 1);
    Usage {
        kib: status("VmRSS"),
        mappings: fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
        threads: status("Threads"),
        descriptors: files.len() - page_maps,
    }
}

/// A module with enough data for an image. `sum` adds its first byte, 1, to a word of memory so many times.
fn program() -> Vec<u8> {
    let source = format!(
        r#"(type $box (struct)) (memory 2) (data (i32.const 4096) "{}") (table funcref (elem $add))
        (func $add (i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.load8_u (i32.const 4096)))))
        (func (export "sum") (param i32) (result i32)
            (loop (call_indirect (i32.const 0)) (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
            (i32.load (i32.const 0)))
        (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
        (func (export "allocate") (param i32) (result i32) (ref.is_null (struct.new $box)))
        (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))"#,
        "\\01".repeat(10_000)
    );
    wat::parse_str(source).unwrap()
}

struct Guest(Store<()>, Instance);

impl Guest {
    fn new(engine: &Engine, module: &Module) -> Result<Self> {
        let mut store = Store::new(engine, ());
        Instance::new(&mut store, module, &[]).map(|instance| Self(store, instance))
    }

    fn call(&mut self, name: &str, argument: i32) -> Result<i32> {
        self.1.get_typed_func(&mut self.0, name)?.call(&mut self.0, argument)
    }
}

#[test]
fn ten_thousand_stores_are_alive_at_once() {
    alone(|| {
        let engine = Engine::default();
        let module = Module::new(&engine, program()).unwrap();
        let before = usage();
        let mut guests: Vec<Guest> = (0..10_000).map(|_| Guest::new(&engine, &module).unwrap()).collect();
        for pass in 1..=2 {
            for (number, guest) in (0..).zip(&mut guests) {
                assert_eq!(guest.call("sum", number % 7 + 1).unwrap(), pass * (number % 7 + 1));
                assert_eq!(guest.call("grow", 1).unwrap(), 1 + pass);
            }
        }
        println!("{before:?}, then {:?}", usage());
        assert!(usage().descriptors <= before.descriptors + 1);
        drop((guests, module));
        wait_until(|| usage().mappings < before.mappings + 20);
    });
}

/// Compilers' threads let go of things in their own time.
#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(120), "still {:?}", usage());
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn cycles_of_loading_running_and_dropping_leave_nothing_behind() {
    alone(|| {
        let cycles: u32 = env::var("STOKER_CYCLES").map_or(1000, |cycles| cycles.parse().unwrap());
        let (wasm, started) = (program(), Arc::new(AtomicU32::new(0)));
        let mut config = Config::new();
        let count = started.clone();
        config.jit("count=2,loop-count=2,no-profiler").unwrap().subscribe(Topic::Compile, move |notice| {
            let is_background = thread::current().name() == Some("stoker-opt");
            count.fetch_add((is_background && matches!(notice.event(), Event::Started { .. })).into(), Relaxed);
        });
        let (idle, mut engine) = (usage(), Engine::new(&config));
        let mut run = |cycles: u32| {
            for cycle in 0..cycles {
                if cycle % 100 == 99 {
                    engine = Engine::new(&config);
                }
                let module = Module::new(&engine, &wasm).unwrap();
                for _ in 0..3 {
                    assert_eq!(Guest::new(&engine, &module).unwrap().call("sum", 50).unwrap(), 50);
                }
            }
            engine = Engine::new(&config);
            wait_until(|| usage().threads == idle.threads);
            usage()
        };
        let (warm, after) = (run(cycles / 4), run(cycles));
        println!("{warm:?}, then {after:?}; {started:?} compilations began in the background");
        assert!(started.load(Relaxed) > 0);
        assert_eq!(after.descriptors, idle.descriptors);
        assert!(after.mappings < warm.mappings + 20 && after.kib < warm.kib + 3000);
    });
}

#[test]
fn a_hook_that_panics_ends_no_compilers_thread() {
    alone(|| {
        let (mut config, compiled) = (Config::new(), Arc::new(AtomicU32::new(0)));
        let count = compiled.clone();
        config.jit("count=2,loop-count=2,no-profiler").unwrap().subscribe(Topic::Compile, move |notice| {
            count.fetch_add(matches!(notice.event(), Event::Compiled { .. }).into(), Relaxed);
            std::panic::resume_unwind(Box::new(()));
        });
        let engine = Engine::new(&config);
        let module = Module::new(&engine, program()).unwrap();
        wait_until(|| {
            assert_eq!(Guest::new(&engine, &module).unwrap().call("sum", 10_000).unwrap(), 10_000);
            compiled.load(Relaxed) > 0
        });
    });
}

#[test]
fn a_mapping_that_fails_is_an_error_and_the_engine_goes_on() {
    alone(|| {
        let (engine, wasm) = (Engine::new(Config::new().tier(Tier::Baseline).max_stack(1 << 30)), program());
        let module = Module::new(&engine, &wasm).unwrap();
        let mut guest = Guest::new(&engine, &module).unwrap();
        // There is room for Rust's own allocations, whose failure would end the process.
        let refused = |resource, size, what: &str, attempt: &mut dyn FnMut() -> Result<()>| {
            let before = set_limit(resource, status(size) * 1024 + (50 << 20));
            let error = attempt().unwrap_err();
            set_limit(resource, before);
            assert_eq!(error.kind(), ErrorKind::Resource);
            assert!(error.to_string().starts_with(&format!("cannot allocate {what}")), "{error}");
            attempt().unwrap();
        };
        let unmapped =
            |what, attempt: &mut dyn FnMut() -> Result<()>| refused(libc::RLIMIT_AS, "VmSize", what, attempt);
        unmapped("a code space", &mut || Module::new(&engine, &wasm).map(drop));
        unmapped("address space for a memory", &mut || Guest::new(&engine, &module).map(drop));
        unmapped("a stack", &mut || guest.call("sum", 1).map(drop));
        unmapped("a heap", &mut || guest.call("allocate", 0).map(drop));
        let table = TableType::new(RefType::FUNCREF, Limits::new(10_000_000, None));
        unmapped("a table", &mut || Table::new(&mut guest.0, table, Val::FuncRef(None)).map(drop));
        let memory = Memory::new(&mut guest.0, Limits::new(0, None)).unwrap();
        refused(libc::RLIMIT_DATA, "VmData", "a memory", &mut || memory.grow(&mut guest.0, 10_000).map(drop));
        assert_eq!((memory.size(&guest.0), guest.call("sum", 1).unwrap()), (10_000, 2));
    });
}

const MIB: u64 = 1 << 20;

/// Takes `program` through every tier, with objects, a trap and a later instance.
fn run_in_every_tier(config: &mut Config) {
    for tier in Tier::ALL {
        let engine = Engine::new(config.tier(tier));
        let module = Module::new(&engine, program()).unwrap();
        for _ in 0..3 {
            let mut guest = Guest::new(&engine, &module).unwrap();
            assert_eq!(guest.call("sum", 100_000).unwrap(), 100_000);
            assert_eq!(guest.call("grow", 10).unwrap(), 2);
            assert_eq!(guest.call("allocate", 0).unwrap(), 0);
            assert_eq!(guest.call("load", -1).unwrap_err().trap(), Some(Trap::MemoryOutOfBounds));
        }
    }
}

fn measuring_everything() -> Config {
    let mut config = Config::new();
    let counters = counters::Options { counters: "entry/*".parse().ok(), ..Default::default() };
    config.profile(true).stacks(true).deterministic(true).counters(counters);
    config
}

#[test]
fn address_space_is_committed_only_as_it_is_used() {
    alone(|| {
        // A module of this size may have the most counter slots that any may.
        let padding = format!(r#"(module (@custom "padding" "{}") (func (export "f")))"#, "0".repeat(2 << 20));
        let padded = wat::parse_str(padding).unwrap();
        set_limit(libc::RLIMIT_DATA, status("VmData") * 1024 + 150 * MIB);
        run_in_every_tier(&mut Config::new());
        run_in_every_tier(&mut measuring_everything());
        let engine = Engine::new(&measuring_everything());
        let Guest(mut store, instance) = Guest::new(&engine, &Module::new(&engine, padded).unwrap()).unwrap();
        instance.get_func(&mut store, "f").unwrap().call(&mut store, &[]).unwrap();
        assert_eq!(store.profile().unwrap().functions[0].calls, 1);
    });
}

#[test]
fn a_stack_or_a_heap_that_cannot_grow_says_so() {
    alone(|| {
        let source = r#"(type $link (struct (field (ref null $link))))
            (func $down (export "down") (param i32) (result i32) (i32.add (call $down (local.get 0)) (local.get 0)))
            (func (export "hoard") (param i32) (result i32) (local $list (ref null $link))
                (loop (local.set $list (struct.new $link (local.get $list))) (br 0))
                unreachable)
            (func (export "same") (param i32) (result i32) (local.get 0))"#;
        let engine = Engine::new(Config::new().tier(Tier::Baseline).max_stack(1 << 30));
        let mut guest = Guest::new(&engine, &Module::new(&engine, source).unwrap()).unwrap();
        set_limit(libc::RLIMIT_DATA, status("VmData") * 1024 + 60 * MIB);
        for (name, what) in [("down", "a stack"), ("hoard", "a heap")] {
            let error = guest.call(name, 0).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Resource);
            assert!(error.to_string().starts_with(&format!("cannot allocate {what}")), "{error}");
            assert_eq!(guest.call("same", 7).unwrap(), 7);
        }
    });
}

#[test]
fn a_deep_stack_is_given_back() {
    alone(|| {
        let engine = Engine::new(Config::new().tier(Tier::Baseline).max_stack(100 * MIB));
        let module = Module::new(&engine, r#"(func (export "down") (param i32) (result i32) (call 0 (local.get 0)))"#);
        let (mut guest, before) = (Guest::new(&engine, &module.unwrap()).unwrap(), usage());
        assert_eq!(guest.call("down", 0).unwrap_err().trap(), Some(Trap::StackOverflow));
        assert!(status("VmHWM") > before.kib + 90_000 && usage().kib < before.kib + 15_000, "{:?}", usage());
    });
}

#[test]
fn code_runs_where_no_mapping_may_become_executable() {
    const PR_SET_MDWE: libc::c_int = 65;
    alone(|| {
        // SAFETY: the call takes only numbers.
        if unsafe { libc::prctl(PR_SET_MDWE, 1, 0, 0, 0) } != 0 {
            return println!("skipped: the kernel is older than 6.3");
        }
        run_in_every_tier(&mut Config::new());
        set_limit(libc::RLIMIT_FSIZE, 0);
        run_in_every_tier(&mut Config::new());
    });
}

#[test]
fn with_no_thread_to_be_had_the_guests_own_does_the_work() {
    alone(|| {
        // SAFETY: the call takes only a number. It fails unless the user is root, whom the limit would not bind.
        unsafe { libc::setuid(65534) };
        set_limit(libc::RLIMIT_NPROC, 0);
        assert!(thread::Builder::new().spawn(|| ()).is_err());

        let mut large = program();
        wasm_encoder::CustomSection { name: "".into(), data: vec![1; 20 << 20].into() }.append_to(&mut large);
        let folder = tempfile::tempdir_in("/tmp").unwrap();
        fs::write(folder.path().join("large.wasm"), large).unwrap();
        let counters = counters::Options { counters: "compile/opt".parse().ok(), ..Default::default() };
        let mut config = Config::new();
        config.jit("count=2,loop-count=2").unwrap().cache(folder.path().join("cache"), 10 * MIB).counters(counters);
        let engine = Engine::new(config.interruptible(true));
        let module = Module::from_file(&engine, folder.path().join("large.wasm")).unwrap();
        let mut guest = Guest::new(&engine, &module).unwrap();
        assert_eq!(guest.call("sum", 10_000).unwrap(), 10_000);
        assert!(engine.counters().total(counters::Kind::Dynamic, "compile/opt") > Some(0));
        let done = module.precompile(None, |_, _| {}).unwrap();
        assert_eq!(done.compiled + done.cached, 5);

        guest.0.interrupt_handle().unwrap().interrupt_on_signal(libc::SIGALRM).unwrap();
        raise_alarm_after(Duration::from_millis(1)).unwrap();
        assert_eq!(guest.call("sum", 0).unwrap_err().trap(), Some(Trap::Interrupted));
    });
}

#[test]
fn data_is_copied_if_the_process_may_make_no_file() {
    alone(|| {
        for resource in [libc::RLIMIT_FSIZE, libc::RLIMIT_NOFILE] {
            let (engine, descriptors) = (Engine::default(), usage().descriptors);
            let before = set_limit(resource, 0);
            let module = Module::new(&engine, program()).unwrap();
            (0..3).for_each(|_| assert_eq!(Guest::new(&engine, &module).unwrap().call("sum", 2).unwrap(), 2));
            set_limit(resource, before);
            assert_eq!(usage().descriptors, descriptors);
        }
    });
}

#[test]
fn the_code_space_is_left_out_of_a_forks_child_and_of_a_core_dump() {
    alone(|| {
        let _module = Module::new(&Engine::default(), program()).unwrap();
        let maps = fs::read_to_string("/proc/self/smaps").unwrap();
        let flags = maps.lines().filter(|line| line.starts_with("VmFlags:"));
        let shared: Vec<&str> = flags.filter(|flags| flags.contains(" sh ")).collect();
        assert!(
            shared.len() == 2 && shared.iter().all(|flags| flags.contains(" dc ") && flags.contains(" dd ")),
            "{shared:?}"
        );
    });
}

#[test]
fn a_host_function_may_end_the_process() {
    alone(|| {
        let mut store = Store::new(&Engine::default(), ());
        // Only a thread's later calls run on the stack that it keeps.
        Func::wrap(&mut store, || ()).call(&mut store, &[]).unwrap();
        let exit: fn() = || std::process::exit(FINISHED);
        let outcome = Func::wrap(&mut store, exit).call(&mut store, &[]);
        panic!("the call gave {outcome:?}");
    });
}

fn run_an_undefined_instruction() {
    // SAFETY: it only raises `SIGILL`, and no test comes back from that.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("udf 0");
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ud2");
    }
}

/// Has a guest trap, and then call a host function that faults.
fn fault_in_a_host_function() {
    let engine = Engine::default();
    let mut guest = Guest::new(&engine, &Module::new(&engine, program()).unwrap()).unwrap();
    assert_eq!(guest.call("load", -1).unwrap_err().trap(), Some(Trap::MemoryOutOfBounds));
    let fault = Func::wrap(&mut guest.0, run_an_undefined_instruction);
    let caller = Module::new(&engine, r#"(import "" "" (func)) (func (call 0)) (start 1)"#).unwrap();
    let outcome = Instance::new(&mut guest.0, &caller, &[fault.into()]);
    panic!("the fault became {outcome:?}");
}

#[test]
fn a_fault_of_the_hosts_is_not_a_trap() {
    assert_eq!(status_alone(fault_in_a_host_function).signal(), Some(libc::SIGILL));
}

#[test]
fn a_fault_of_the_hosts_goes_to_the_handler_that_it_had() {
    extern "C" fn finish(_: libc::c_int) {
        // SAFETY: this may be called from a handler.
        unsafe { libc::_exit(FINISHED) }
    }
    alone(|| {
        // SAFETY: the handler has the type that `signal` asks for.
        unsafe { libc::signal(libc::SIGILL, finish as *const () as usize) };
        fault_in_a_host_function();
    });
}

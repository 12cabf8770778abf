//! wasi-threads, through the public API.

use std::fs;
use std::io::{Write, pipe};
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use stoker::{Config, Engine, Error, ErrorKind, Linker, Module, Result, Store, Tier, Trap};
use stoker_wasi::{Cancellation, Capture, Threads, WasiCtx, WasiCtxBuilder};
use tempfile::TempDir;

/// `$signal` adds one to the word at address 0, and `$await` waits for that to reach a number. `$pause` gives other threads
/// time to block. The file names `fifo` and `file` are at 16 and 20.
const PRELUDE: &str = r#"
    (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32)))
    (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
    (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
    (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
    (import "wasi_snapshot_preview1" "path_open" (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
    (import "test" "note" (func $note (param i32)))
    (import "test" "mappings" (func $mappings (result i32)))
    (import "test" "panic" (func $panic))
    (memory (export "memory") (import "env" "memory") 8 8 shared)
    (data (i32.const 16) "fifofile")
    (tag $thrown)
    (func $signal
        (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))
        (drop (memory.atomic.notify (i32.const 0) (i32.const -1))))
    (func $await (param $count i32) (local $seen i32)
        (loop (if (i32.lt_u (local.tee $seen (i32.atomic.load (i32.const 0))) (local.get $count)) (then
            (drop (memory.atomic.wait32 (i32.const 0) (local.get $seen) (i64.const -1)))
            (br 1)))))
    (func $pause (drop (memory.atomic.wait32 (i32.const 4) (i32.const 0) (i64.const 20_000_000))))
    (func $ok (param i32) (if (local.get 0) (then (call $exit (i32.add (i32.const 100) (local.get 0))))))
    ;; 128 bytes that are the caller's alone.
    (func $scratch (result i32) (i32.add (i32.const 1024) (i32.atomic.rmw.add (i32.const 8) (i32.const 128))))
    (func $iovec (param $buffer i32) (param $len i32) (result i32) (local $at i32)
        (i32.store (local.tee $at (call $scratch)) (local.get $buffer))
        (i32.store offset=4 (local.get $at) (local.get $len))
        (local.get $at))
    (func $write (param $fd i32) (param $buffer i32) (param $len i32) (result i32)
        (call $fd_write (local.get $fd) (call $iovec (local.get $buffer) (local.get $len)) (i32.const 1) (call $scratch)))
    (func $read (call $ok (call $fd_read (i32.const 0) (call $iovec (call $scratch) (i32.const 1)) (i32.const 1) (call $scratch))))
    (func $create (param $name i32) (result i32) (local $out i32)
        (call $ok (call $path_open (i32.const 3) (i32.const 0) (local.get $name) (i32.const 4) (i32.const 1)
            (i64.const 64) (i64.const 0) (i32.const 0) (local.tee $out (call $scratch))))
        (i32.load (local.get $out)))
    (func $sleep (local $at i32)
        (i64.store offset=24 (local.tee $at (call $scratch)) (i64.const -1))
        (call $ok (call $poll (local.get $at) (call $scratch) (i32.const 1) (call $scratch))))
    ;; Each way of never returning.
    (func $block (param $way i32)
        (call $signal)
        (block $open (block $write (block $read (block $sleep (block $wait (block $spin
            (br_table $spin $wait $sleep $read $write $open (local.get $way)))
            (loop (br 0)))
            (call $await (i32.const -1)))
            (call $sleep))
            (loop (call $read) (br 0)))
            (loop (call $ok (call $write (i32.const 1) (i32.const 0) (i32.const 300_000))) (br 0)))
        (drop (call $create (i32.const 16)))
        unreachable)
    ;; Blocks two threads in each way.
    (func $block_twelve (local $i i32)
        (loop
            (drop (call $spawn (i32.rem_u (local.get $i) (i32.const 6))))
            (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 12))))
        (call $await (i32.const 12))
        (call $pause))"#;

const WAYS_TO_BLOCK: i32 = 6;

struct Program {
    store: Store<WasiCtx>,
    linker: Linker<WasiCtx>,
    module: Module,
    limit: Option<usize>,
    /// What the guest has passed to `$note`.
    notes: Arc<Mutex<Vec<i32>>>,
}

impl Program {
    /// `thread` is the body of `wasi_thread_start`, and `main` of `_start`.
    fn new(config: &Config, wasi: &mut WasiCtxBuilder, thread: &str, main: &str) -> Self {
        let text = format!(
            r#"(module {PRELUDE}
                (func $thread (export "wasi_thread_start") (param $id i32) (param $argument i32) (local $i i32) {thread})
                (func $main (export "_start") (local $i i32) {main}))"#
        );
        Self::from_text(config, wasi, &text)
    }

    fn from_text(config: &Config, wasi: &mut WasiCtxBuilder, text: &str) -> Self {
        let engine = Engine::new(config);
        let (notes, mut linker) = (Arc::new(Mutex::new(Vec::new())), Linker::new());
        stoker_wasi::add_to_linker(&mut linker, |ctx| ctx);
        let noted = notes.clone();
        linker.func_wrap("test", "note", move |note: i32| noted.lock().unwrap().push(note));
        linker.func_wrap("test", "mappings", || fs::read_to_string("/proc/self/maps").unwrap().lines().count() as i32);
        linker.func_wrap("test", "panic", || -> Result<()> { panic::resume_unwind(Box::new("from the host")) });
        let module = Module::new(&engine, text).unwrap();
        Self { store: Store::new(&engine, wasi.build()), linker, module, limit: None, notes }
    }

    fn run(&mut self) -> Result<()> {
        let _deadline = deadline();
        let mut threads = Threads::new(&mut self.linker, &mut self.store, &self.module, |ctx| ctx, |ctx| ctx)?;
        if let Some(limit) = self.limit {
            threads.limit(limit);
        }
        threads.run(&mut self.store, |store| {
            self.linker.instantiate(store, &self.module)?.get_typed_func::<(), ()>(store, "_start")?.call(store, ())
        })
    }

    fn notes(&self) -> Vec<i32> {
        self.notes.lock().unwrap().clone()
    }
}

/// Ends the process unless it is dropped in time, since a thread that cannot be stopped would hang the test.
fn deadline() -> mpsc::Sender<()> {
    let (sender, receiver) = mpsc::channel();
    let test = thread::current();
    // One test forbids threads.
    _ = thread::Builder::new().spawn(move || {
        if receiver.recv_timeout(Duration::from_secs(120)) == Err(mpsc::RecvTimeoutError::Timeout) {
            _ = writeln!(std::io::stderr(), "{:?} did not end", test.name());
            std::process::abort();
        }
    });
    sender
}

fn program(thread: &str, main: &str) -> Program {
    Program::new(&Config::new(), &mut WasiCtx::builder(), thread, main)
}

/// A context in which every way of blocking blocks, and what keeps it so. One byte of input is there for two readers.
fn stuck() -> (WasiCtxBuilder, TempDir, impl Sized) {
    let (folder, (stdin, mut feeder), (drain, stdout)) = (TempDir::new().unwrap(), pipe().unwrap(), pipe().unwrap());
    mkfifoat(CWD, folder.path().join("fifo"), Mode::RUSR | Mode::WUSR).unwrap();
    feeder.write_all(b"x").unwrap();
    let mut wasi = WasiCtx::builder();
    wasi.stdin(stdin).stdout(stdout).preopen(&folder, "/").unwrap();
    (wasi, folder, (feeder, drain))
}

fn frames(error: &Error) -> Vec<String> {
    error.backtrace().unwrap().frames().iter().map(|frame| frame.function_name()).collect()
}

const BLOCK: &str = "(call $block (local.get $argument))";

#[test]
fn each_thread_gets_its_argument_and_an_id_of_its_own() {
    let mut program = program(
        "(call $note (i32.add (local.get $argument) (local.get $id)))
        (if (i32.eq (local.get $argument) (i32.const 200)) (then (call $note (call $spawn (i32.const 300)))))
        (call $signal)",
        "(call $note (call $spawn (i32.const 100))) (call $note (call $spawn (i32.const 200))) (call $await (i32.const 3))",
    );
    program.run().unwrap();
    let mut notes = program.notes();
    notes.sort();
    assert_eq!(notes, [1, 2, 3, 101, 202, 303]);
}

#[test]
fn the_end_of_the_main_thread_stops_every_other() {
    for tier in Tier::ALL {
        for (ending, expected) in
            [("", None), ("(call $exit (i32.const 9))", Some(ErrorKind::Exit)), ("unreachable", Some(ErrorKind::Trap))]
        {
            let (mut wasi, _folder, _pipes) = stuck();
            let main = format!("(call $block_twelve) {ending}");
            let error = Program::new(Config::new().tier(tier), &mut wasi, BLOCK, &main).run().err();
            assert_eq!(error.as_ref().map(Error::kind), expected, "{tier}: {error:?}");
            error.inspect(|error| assert_eq!(frames(error), ["main"]));
        }
    }
}

#[test]
fn an_exit_a_trap_or_an_exception_in_a_thread_is_the_programs() {
    type Check = fn(&Error) -> bool;
    let endings: [(_, Check); 3] = [
        ("(call $exit (i32.const 9))", |error| error.exit_status() == Some(9)),
        ("(drop (i32.div_u (i32.const 1) (i32.const 0)))", |error| {
            error.trap().is_some_and(|it| it != Trap::Interrupted)
        }),
        ("(throw $thrown)", |error| error.kind() == ErrorKind::Exception),
    ];
    for (way, tier) in (0..WAYS_TO_BLOCK).zip(Tier::ALL.into_iter().cycle()) {
        for (ending, is_right) in endings {
            let (mut wasi, _folder, _pipes) = stuck();
            let thread = format!("(call $await (i32.const 1)) (call $pause) {ending}");
            let main = format!("(drop (call $spawn (i32.const 0))) (call $block (i32.const {way}))");
            let error = Program::new(Config::new().tier(tier), &mut wasi, &thread, &main).run().unwrap_err();
            assert!(is_right(&error), "{way}, {ending}: {error:?}");
            assert_eq!(frames(&error), ["thread"]);
        }
    }
}

#[test]
fn the_embedder_stops_every_thread_as_it_would_stop_one() {
    for way in 0..WAYS_TO_BLOCK {
        let (cancellation, (mut wasi, _folder, _pipes)) = (Cancellation::new().unwrap(), stuck());
        let main = format!("(call $block_twelve) (call $note (i32.const 0)) (call $block (i32.const {way}))");
        let mut program =
            Program::new(Config::new().interruptible(true), wasi.cancellation(&cancellation), BLOCK, &main);
        let (handle, notes) = (program.store.interrupt_handle().unwrap(), program.notes.clone());
        thread::spawn(move || {
            while notes.lock().unwrap().is_empty() {
                thread::sleep(Duration::from_millis(10));
            }
            handle.interrupt();
            cancellation.cancel();
        });
        assert_eq!(program.run().unwrap_err().trap(), Some(Trap::Interrupted));
    }
}

#[test]
fn a_host_functions_panic_in_a_thread_reaches_the_embedder() {
    let mut program = program("(call $panic)", "(drop (call $spawn (i32.const 0))) (loop (br 0))");
    let payload = panic::catch_unwind(AssertUnwindSafe(|| program.run())).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"from the host"));
}

#[test]
fn threads_share_descriptors_and_blocked_ones_hold_up_no_call() {
    let (mut wasi, folder, _pipes) = stuck();
    let capture = Capture::new(100);
    let thread = "
        (if (i32.lt_u (local.get $argument) (i32.const 100)) (then (call $block (local.get $argument))))
        (call $ok (call $write (i32.sub (local.get $argument) (i32.const 100)) (i32.const 16) (i32.const 2)))
        (call $ok (call $close (i32.sub (local.get $argument) (i32.const 100))))
        (call $signal)";
    let main = "
        (call $block_twelve)
        (local.set $i (call $create (i32.const 20)))
        (call $ok (call $write (local.get $i) (i32.const 20) (i32.const 4)))
        (drop (call $spawn (i32.add (local.get $i) (i32.const 100))))
        (call $await (i32.const 13))
        (call $note (call $close (local.get $i)))
        (call $note (call $close (i32.const 0)))
        (call $ok (call $write (i32.const 2) (i32.const 16) (i32.const 4)))";
    let mut program = Program::new(&Config::new(), wasi.capture_stderr(&capture), thread, main);
    program.run().unwrap();
    assert_eq!(fs::read(folder.path().join("file")).unwrap(), b"filefi");
    assert_eq!((program.notes(), capture.contents()), (vec![8, 0], b"fifo".to_vec()));
}

#[test]
fn the_profile_and_the_observations_are_those_of_all_threads() {
    let thread = "
        (loop (drop (call $scratch)) (br_if 0 (local.tee $argument (i32.sub (local.get $argument) (i32.const 1)))))
        (call $ok (call $clock (i32.const 1) (i64.const 0) (i32.const 32)))
        (call $signal)
        (if (i32.eq (local.get $id) (i32.const 1)) (then (loop (br 0))))";
    let main =
        "(drop (call $spawn (i32.const 300_000))) (drop (call $spawn (i32.const 200_001))) (call $await (i32.const 2))";
    for tier in Tier::ALL {
        let mut program = Program::new(Config::new().tier(tier).profile(true), &mut WasiCtx::builder(), thread, main);
        program.run().unwrap();
        let profile = program.store.profile().unwrap();
        let calls = |name| profile.functions.iter().find(|function| function.name == name).unwrap().calls;
        assert_eq!(["main", "thread", "scratch"].map(calls), [1, 2, 500_001], "{tier}");
        assert!(program.store.data().observed().clock);
    }
}

#[test]
fn past_the_limit_a_spawn_fails_until_a_thread_has_ended() {
    let main = "
        (call $note (call $spawn (i32.const 1)))
        (call $note (call $spawn (i32.const -1)))
        (call $note (call $spawn (i32.const -1)))
        (call $signal)
        (loop (call $pause) (br_if 0 (i32.lt_s (local.tee $i (call $spawn (i32.const -1))) (i32.const 0))))
        (call $note (local.get $i))
        (call $note (call $spawn (i32.const -1)))";
    let mut program = program("(call $await (local.get $argument))", main);
    program.limit = Some(2);
    program.run().unwrap();
    assert_eq!(program.notes(), [1, 2, -6, 3, -6]);
}

#[test]
fn a_thread_that_has_been_joined_leaves_room_for_the_next() {
    let main = "(loop
        (call $ok (i32.lt_s (call $spawn (i32.const 0)) (i32.const 0)))
        (call $await (local.tee $i (i32.add (local.get $i) (i32.const 1))))
        (br_if 0 (i32.lt_u (local.get $i) (i32.const 50))))";
    let mut program = program("(call $signal)", main);
    program.limit = Some(1);
    program.run().unwrap();
}

#[test]
fn a_spawn_is_refused_if_some_module_could_not_be_stopped() {
    for is_interruptible in [false, true] {
        let mut config = Config::new();
        config.interruptible(is_interruptible);
        let mut program = Program::new(&config, &mut WasiCtx::builder(), "", "(drop (call $spawn (i32.const 0)))");
        let library = Module::new(program.store.engine(), "(module (func (loop (br 0))))").unwrap();
        program.linker.instantiate(&mut program.store, &library).unwrap();
        match program.run() {
            Ok(()) => assert!(is_interruptible),
            Err(error) => assert!(!is_interruptible && error.to_string().contains("Config::interruptible"), "{error}"),
        }
    }
}

#[test]
fn a_spawn_fails_if_the_kernel_refuses_a_thread() {
    let main = "(call $note (call $spawn (i32.const 0))) (call $note (call $spawn (i32.const 0)))";
    let mut program = Program::new(Config::new().tier(Tier::Baseline), &mut WasiCtx::builder(), "unreachable", main);
    let rules = [libc::SYS_clone, libc::SYS_clone3].map(|call| (call, Vec::new())).into();
    let (refuse, arch) = (SeccompAction::Errno(libc::EAGAIN as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter: BpfProgram = SeccompFilter::new(rules, SeccompAction::Allow, refuse, arch).unwrap().try_into().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            program.run().unwrap();
        });
    });
    assert_eq!(program.notes(), [-6, -6]);
}

#[test]
fn thousands_of_threads_leave_nothing_behind() {
    let main = "
        (call $note (call $mappings))
        (loop
            (if (i32.lt_s (call $spawn (i32.const 0)) (i32.const 0)) (then unreachable))
            (call $await (local.tee $i (i32.add (local.get $i) (i32.const 1))))
            (br_if 0 (i32.lt_u (local.get $i) (i32.const 3000))))
        (call $note (call $mappings))";
    let mut program = Program::new(Config::new().profile(true), &mut WasiCtx::builder(), "(call $signal)", main);
    program.run().unwrap();
    // Other tests run in this process too.
    let mappings = program.notes();
    assert!(mappings[1] - mappings[0] < 1000, "{mappings:?}");
    let profile = program.store.profile().unwrap();
    assert_eq!(profile.functions.iter().find(|function| function.name == "thread").unwrap().calls, 3000);

    let notes = Arc::downgrade(&program.notes);
    drop(program);
    assert!(notes.upgrade().is_none(), "something still holds the linker's functions");
}

#[test]
fn a_deterministic_run_refuses_a_thread_and_says_why() {
    let main = "(drop (call $spawn (i32.const 0)))";
    let error = Program::new(&Config::new(), WasiCtx::builder().deterministic(true), "", main).run().unwrap_err();
    assert!(error.to_string().starts_with("thread-spawn: a deterministic run cannot start a thread"), "{error}");
}

#[test]
fn a_wait_that_times_out_moves_the_deterministic_clock() {
    let main = "(call $pause) (call $ok (call $clock (i32.const 1) (i64.const 0) (i32.const 32))) (call $note (i32.load (i32.const 32)))";
    let mut program = Program::new(Config::new().deterministic(true), WasiCtx::builder().deterministic(true), "", main);
    program.run().unwrap();
    // The wait, one reading, and the instructions up to that.
    assert_eq!(program.notes(), [20_000_000 + 1_000 + 10]);
}

#[test]
fn a_module_that_cannot_have_threads_is_told_what_it_lacks() {
    let (imported, start) = (r#"(import "env" "memory" (memory 1 1 shared))"#, r#"(export "wasi_thread_start")"#);
    for (items, lack) in [
        (format!("(memory 1 1 shared) (func {start} (param i32 i32))"), "imports no shared memory"),
        (imported.to_owned(), "needs `wasi_thread_start(i32, i32)`"),
        (format!("{imported} (func {start})"), "needs `wasi_thread_start(i32, i32)`"),
    ] {
        let text = format!(
            r#"(module (import "wasi" "thread-spawn" (func $spawn (param i32) (result i32))) {items}
                (func (export "_start") (drop (call $spawn (i32.const 0)))))"#
        );
        let error = Program::from_text(&Config::new(), &mut WasiCtx::builder(), &text).run().unwrap_err();
        assert!(error.to_string().contains(lack), "{error}");
    }
}

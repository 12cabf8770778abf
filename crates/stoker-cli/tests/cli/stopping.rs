//! Timeouts and signals.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Folder, Ran, TRAPPED, WASI, in_every_tier};

/// Exports that print something and then, all but `finish`, never end.
fn program() -> Folder {
    Folder::with_app(format!(
        r#"{WASI} (data (i32.const 16) "!") (func $announce (call $print (i32.const 16) (i32.const 1)))
        (func $spin (export "spin") (call $announce) (loop nop nop (br 0)))
        (func $sleep (export "sleep") (call $announce)
            (i32.store (i32.const 80) (i32.const 1)) (i64.store (i32.const 88) (i64.const 86_400_000_000_000))
            (drop (call $poll_oneoff (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 8))) unreachable)
        (func $read (export "read") (call $announce)
            (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))) unreachable)
        (func $flood (export "flood") (loop (call $print (i32.const 0) (i32.const 100_000)) (br 0)))
        (func (export "finish") (call $announce))"#
    ))
}

/// A command whose input stays open and empty, and whose output waits to be read. It does not outlive its test.
pub struct Running(Child);

impl Running {
    pub fn start(folder: &Folder, line: &str) -> Self {
        Self::spawn(&mut folder.command(line))
    }

    fn spawn(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    pub fn announced(mut self) -> Self {
        self.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        self
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.0.id())]).status().unwrap().success());
    }

    pub fn finish(mut self) -> Ran {
        let mut stderr = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut stderr).unwrap();
        Ran { code: self.0.wait().unwrap().code(), stdout: String::new(), stderr }
    }
}

/// Waits for something that a busy machine may be slow to do.
pub fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !has_happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A pipe with no room, whose reader reads nothing.
fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(&vec![0; rustix::pipe::fcntl_getpipe_size(&writer).unwrap()]).unwrap();
    (reader, writer)
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_timeout_ends_a_loop_a_sleep_and_a_blocked_read_or_write() {
    let folder = program();
    in_every_tier(|tier| {
        let names = ["spin", "sleep", "read", "flood"];
        let line = |name| format!("run --tier {tier} --timeout 200ms --invoke {name} app.wat");
        for (running, name) in names.map(|name| Running::start(&folder, &line(name))).into_iter().zip(names) {
            running.finish().status(TRAPPED).says(&["wasm trap: timed out after 200ms", name]);
        }
    });
}

#[test]
fn a_program_that_finishes_does_not_wait_for_its_timeout() {
    for timeout in ["1day", "86400", "1e19"] {
        program().stoker(&format!("run --timeout {timeout} --invoke finish app.wat")).status(0).prints("!");
    }
}

#[test]
fn a_timeout_covers_the_start_function_and_saves_the_profile() {
    let folder = Folder::with_app("(func $start (loop nop nop (br 0))) (start $start)");
    in_every_tier(|tier| {
        folder.stoker(&format!("profile --tier {tier} --timeout 0.05 app.wat")).status(TRAPPED).says(&["timed out"]);
        let profile = folder.profile();
        assert_eq!(profile["run"]["ending"], "timed_out");
        assert_eq!(profile["instructions"].as_u64().unwrap() % 3, 0);
    });
}

#[test]
fn a_signal_saves_an_exact_profile() {
    let folder = program();
    in_every_tier(|tier| {
        for (signal, status, name) in
            [("INT", 130, "spin"), ("TERM", 143, "sleep"), ("INT", 130, "read"), ("XCPU", 152, "spin")]
        {
            let running =
                Running::start(&folder, &format!("profile --tier {tier} --invoke {name} app.wat")).announced();
            running.signal(signal);
            running.finish().status(status).says(&["interrupted by signal", name, "instructions"]);
            let profile = folder.profile();
            let count = |opcode: &str| profile["opcodes"][opcode].as_u64().unwrap_or(0);
            assert_eq!(profile["run"]["ending"], "interrupted");
            assert_eq!((count("nop"), count("unreachable")), (2 * count("br"), 0));
        }
    });
}

#[test]
fn a_full_standard_error_holds_up_neither_the_profile_nor_the_end() {
    let cases = [
        ("--timeout 100ms --invoke spin", None, TRAPPED, "timed_out"),
        ("--timeout 100ms --verbose hooks --counters entry/* --metrics 0 --invoke spin", None, TRAPPED, "timed_out"),
        ("--timeout 3s --invoke finish", None, 0, "returned"),
        ("--invoke spin", Some("TERM"), 143, "interrupted"),
        ("--counters entry/* --invoke spin", Some("USR1 TERM"), 143, "interrupted"),
        ("--invoke finish", Some("TERM"), 143, "returned"),
    ];
    for (flags, signals, status, ending) in cases {
        let (folder, (_reader, stderr)) = (program(), full_pipe());
        let mut command = folder.command(&format!("profile {flags} app.wat"));
        let mut running = Running(command.stdout(Stdio::piped()).stderr(stderr).spawn().unwrap());
        if let Some(signals) = signals {
            running = running.announced();
            wait_until(|| ending != "returned" || folder.path("stoker.profile").exists());
            signals.split(' ').for_each(|signal| running.signal(signal));
        }
        wait_until(|| running.0.try_wait().unwrap().is_some());
        assert_eq!(running.0.wait().unwrap().code(), Some(status));
        assert_eq!(folder.profile()["run"]["ending"], ending);
    }
}

#[test]
fn a_run_that_is_refused_threads_still_stops_and_saves() {
    let folder = program();
    std::fs::set_permissions(folder.path(""), PermissionsExt::from_mode(0o777)).unwrap();
    // The limit does not bind root.
    let is_root = folder.path("").metadata().unwrap().uid() == 0;
    let launcher = if is_root { "setpriv --ruid 65534 --bounding-set -sys_admin,-sys_resource" } else { "env" };
    let start = |flags: &str| {
        let mut words = launcher.split(' ').chain(["prlimit", "--nproc=1", env!("CARGO_BIN_EXE_stoker"), "profile"]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words).args(flags.split(' ')).args(["--no-cache", "app.wat"]);
        Running::spawn(command.current_dir(folder.path("")))
    };
    for name in ["spin", "sleep", "read", "flood"] {
        start(&format!("--timeout 200ms --invoke {name}")).finish().status(TRAPPED).says(&["timed out", name]);
        assert_eq!(folder.profile()["run"]["ending"], "timed_out");

        let running = start(&format!("--metrics 0 --invoke {name}")).announced();
        assert_eq!(std::fs::read_dir(format!("/proc/{}/task", running.0.id())).unwrap().count(), 1);
        running.signal("TERM");
        running.finish().status(143).says(&["warning: metrics are not served"]);
        assert_eq!(folder.profile()["run"]["ending"], "interrupted");
    }
}

#[test]
fn a_hang_up_saves_the_profile_unless_it_is_being_ignored() {
    for (disposition, status) in [("--default-signal=HUP", 129), ("--ignore-signal=HUP", 143)] {
        let (folder, mut command) = (program(), Command::new("env"));
        command.args([disposition, env!("CARGO_BIN_EXE_stoker"), "profile", "--no-cache", "--invoke=spin", "app.wat"]);
        let running = Running::spawn(command.current_dir(folder.path(""))).announced();
        running.signal("HUP");
        if status == 143 {
            running.signal("TERM");
        }
        running.finish().status(status);
        assert_eq!(folder.profile()["run"]["ending"], "interrupted");
    }
}

#[test]
fn a_plain_run_dies_of_a_signal_as_any_program_does() {
    let folder = program();
    let running = Running::start(&folder, "run --invoke spin app.wat").announced();
    running.signal("TERM");
    assert_eq!(running.finish().code, None);
}

#[test]
fn sigusr1_reports_the_counters_of_a_program_that_goes_on() {
    let folder = program();
    in_every_tier(|tier| {
        let line = format!("run --tier {tier} --counters entry/(spin) --invoke spin app.wat");
        let mut running = Running::start(&folder, &line).announced();
        running.signal("USR1");
        let mut lines = BufReader::new(running.0.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("entry/(spin)")));
        running.signal("TERM");
        running.finish().status(143).says(&["interrupted", "entry/(spin)"]);
    });
}

/// On a busy machine the guest may start only after a short warm-up has ended, so longer ones are tried too.
#[test]
fn the_warm_up_is_left_out_of_the_counters() {
    let folder = program();
    let is_left_out = |tier: &str, warm_up: u32| {
        let counters = format!("--counters entry/*,opcode/* --counter-warmup {warm_up}ms --timeout {}ms", 2 * warm_up);
        let ran = folder.stoker(&format!("run --tier {tier} {counters} --invoke spin app.wat")).status(TRAPPED);
        ran.stderr.contains("opcode/nop") && !ran.stderr.contains("opcode/call") && !ran.stderr.contains("entry")
    };
    in_every_tier(|tier| assert!((0..9).any(|doublings| is_left_out(tier, 50 << doublings))));
}

#[test]
fn an_uncaught_exception_and_a_full_heap_end_the_run() {
    let folder = Folder::with_app(
        r#"(tag $oops) (type $bytes (array i8)) (func $thrower (export "throw") (throw $oops))
        (func (export "fill") (drop (array.new_default $bytes (i32.const 2000000))))"#,
    );
    folder
        .stoker("run --invoke throw app.wat")
        .status(134)
        .says(&[r#"uncaught exception with the tag "oops""#, "thrower"]);
    folder.stoker("run --max-heap 1 --invoke fill app.wat").status(134).says(&["the heap has reached its limit"]);
    folder.stoker("run --max-heap 2 --invoke fill app.wat").status(0);
}

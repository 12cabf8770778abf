//! The command, on tiny jobs. Shell scripts stand in for the engines and for `npm`, so nothing is fetched.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

/// `hello` expects "hello\n".
const JOBS: &str = r#"
[[job]]
name = "hello"
group = "short"
wat = "inputs/empty.wat"
args = ["hello"]
sha256 = "5891b5b522d5df08"
llvm = true

[[job]]
name = "again"
group = "long"
wat = "inputs/empty.wat"
args = ["hello"]
sha256 = "5891b5b522d5df08"
"#;

/// What a good engine does with those jobs: it prints its last argument.
const ECHO: &str = r#"for last; do :; done; echo "$last""#;

/// A suite, and the only folder on the path.
struct Bench {
    folder: TempDir,
    /// A process that is started while another thread writes a script makes that script busy.
    _alone: MutexGuard<'static, ()>,
}

struct Ended {
    is_success: bool,
    stdout: String,
    stderr: String,
}

impl Bench {
    fn new() -> Self {
        static ALONE: Mutex<()> = Mutex::new(());
        let alone = ALONE.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let bench = Self { folder: TempDir::new().unwrap(), _alone: alone };
        fs::create_dir(bench.path().join("inputs")).unwrap();
        bench.write("inputs/empty.wat", r#"(module (memory (export "memory") 1) (func (export "_start")))"#);
        bench.write("jobs.toml", JOBS);
        bench.write("calls", "");
        bench.program("stoker", ECHO);
        for tool in ["cp", "gzip", "mkdir", "sleep", "tar"] {
            symlink(on_path(tool).expect(tool), bench.path().join(tool)).unwrap();
        }
        bench
    }

    fn path(&self) -> &Path {
        self.folder.path()
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// A script that has a version, and notes each other call.
    fn program(&self, name: &str, body: &str) {
        let version = format!("[ \"$1\" = --version ] && echo {name} 1.2.3 && exit");
        self.write(name, format!("#!/bin/sh\n{version}\necho {name} \"$@\" >> \"$PATH/calls\"\n{body}\n"));
        fs::set_permissions(self.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn calls(&self, words: &str) -> usize {
        self.read("calls").lines().filter(|call| call.contains(words)).count()
    }

    fn command(&self, line: &str) -> Ended {
        let mut command = Command::new(env!("CARGO_BIN_EXE_stoker-bench"));
        let output = command.current_dir(self.path()).env("PATH", self.path()).args(shlex::split(line).unwrap());
        let output = output.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended { is_success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    fn run(&self, words: &str) -> Ended {
        self.command(&format!("run --suite . --stoker stoker --packages store --save times.json {words}"))
    }

    fn saved(&self) -> Value {
        serde_json::from_str(&self.read("times.json")).unwrap()
    }
}

impl Ended {
    #[track_caller]
    fn succeeded(self) -> Self {
        assert!(self.is_success, "{}", self.stderr);
        self
    }

    #[track_caller]
    fn failed_with(&self, message: &str) {
        assert!(!self.is_success && self.stderr.contains(message), "{}", self.stderr);
    }

    #[track_caller]
    fn printed(&self, text: &str) {
        assert!(self.stdout.contains(text), "{}", self.stdout);
    }
}

fn on_path(program: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file())
}

#[test]
fn engines_take_shuffled_turns() {
    let bench = Bench::new();
    bench.program("other", ECHO);
    let ran = bench.run("hello -n 30 -e stoker --also 'old=./other run'").succeeded();
    ran.printed("Medians of 30; stoker 1.2.3, ");
    ran.printed("| Job | old / stoker |");
    let calls = bench.read("calls");
    let is_other: Vec<bool> = calls.lines().map(|call| call.starts_with("other run --dir . /")).collect();
    let rounds: Vec<_> = is_other.chunks(2).collect();
    assert!(rounds.len() == 30 && rounds.iter().all(|round| round[0] != round[1]), "{calls}");
    assert!(rounds.iter().any(|round| round != &rounds[0]), "{calls}");
}

#[test]
fn a_time_is_of_the_whole_process_without_the_pause() {
    let bench = Bench::new();
    bench.program("stoker", &format!("{ECHO}; sleep 0.1"));
    let start = std::time::Instant::now();
    bench.run("hello -n 1 -e stoker --pause 0.5").succeeded().printed("a pause of 0.5 s");
    let run = &bench.saved()[0]["series"][0]["runs"][0];
    let seconds = run["seconds"].as_f64().unwrap();
    assert!(seconds >= 0.1 && seconds + 0.5 <= start.elapsed().as_secs_f64(), "{run}");
    assert!((0.5..100.0).contains(&run["peak_mib"].as_f64().unwrap()), "{run}");
}

#[test]
fn every_result_is_checked() {
    let bench = Bench::new();
    let right_only_once = format!("[ -e ran ] || {{ {ECHO}; }}; : > ran");
    for (body, message) in [
        (&*right_only_once, "a wrong result, whose SHA-256 starts e3b0c44298fc1c14"),
        (&format!("{ECHO}; echo oops >&2; exit 3"), "exit status: 3: oops"),
    ] {
        bench.program("stoker", body);
        let ran = bench.run("hello -n 2 -e stoker");
        ran.failed_with(message);
        ran.printed("| hello | failed |");
    }

    bench.program("stoker", "exec sleep 60");
    bench.run("hello -e stoker --timeout 0.1").failed_with("timed out");
    bench.write("jobs.toml", JOBS.replace("llvm = true", "timeout = 1"));
    bench.run("hello -e stoker").printed("| hello | over 1.00 |");

    bench.write("jobs.toml", JOBS.replace("llvm = true", "result = 'out'"));
    bench.program("stoker", "[ -e ran ] || echo hello > out; : > ran");
    bench.run("hello -n 1 -e stoker").succeeded();
    bench.run("hello -n 2 -e stoker").failed_with("no result");
}

#[test]
fn peers_that_are_missing_slow_or_broken_are_left_out() {
    let bench = Bench::new();
    bench.program("node", ECHO);
    bench.program("wasmtime", &format!("case $* in *winch*) exit 1 ;; *cache=n*) exec sleep 600 ;; esac; {ECHO}"));
    let ran = bench.run("hello -n 3 --give-up 300").succeeded();
    assert!(ran.stderr.contains("no wasmi on PATH. To get it, run `cargo install"), "{}", ran.stderr);
    ran.printed("| failed | over ");
    assert_eq!([bench.calls("winch"), bench.calls("cache=n --dir")], [1, 1]);
    assert_eq!([bench.calls("node --no-warnings /"), bench.calls("wasmtime run --dir")], [4, 4]);

    bench.program("wasmer", ECHO);
    bench.run("-n 1 -e llvm").succeeded();
    assert_eq!([bench.calls("wasmer"), bench.calls("main.wasm -- hello")], [2, 2], "only one job is for LLVM");
}

#[test]
fn caches_are_filled_or_emptied_for_each_job() {
    for (engine, runs_with_a_cache) in [("stoker-warm", 4), ("stoker-empty", 0)] {
        let bench = Bench::new();
        bench.program("stoker", &format!("[ -d \"$3\" ] && echo found >> \"$PATH/calls\"; mkdir -p \"$3\"; {ECHO}"));
        bench.run(&format!("-n 3 -e {engine}")).succeeded();
        assert_eq!(bench.calls("found"), 2 * runs_with_a_cache);
        assert_eq!(bench.saved()[1]["series"][0]["runs"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn a_run_can_be_made_in_parts() {
    let bench = Bench::new();
    for words in ["again -n 1", "short -n 1", "long -n 2"] {
        bench.run(&format!("-e stoker {words}")).succeeded();
    }
    let saved = bench.saved();
    let runs = |job: &Value| json!([job["name"], job["series"][0]["runs"].as_array().unwrap().len()]);
    assert_eq!(Value::from_iter(saved.as_array().unwrap().iter().map(runs)), json!([["hello", 1], ["again", 2]]));

    bench.write("times.json", "something else");
    bench.run("-e stoker").failed_with("cannot read times from times.json");
    assert_eq!(bench.read("times.json"), "something else");
}

#[test]
fn saved_times_become_tables_and_a_chart() {
    let series = |engine: &str, times: &[f64], mib: u32| {
        let runs: Vec<_> =
            times.iter().map(|time| json!({"seconds": time, "cpu_seconds": 1, "peak_mib": mib})).collect();
        json!({"engine": engine, "runs": runs})
    };
    let job = |name: &str, group: &str, stoker: Value, winch: f64| {
        let others = [
            ("v8", 10.0),
            ("winch", winch),
            ("baseline", 4.0),
            ("stoker-warm", 0.6),
            ("wasmtime-warm", 2.0),
            ("llvm", 0.5),
        ];
        let mut all = others.map(|(engine, time)| series(engine, &[time], 40)).to_vec();
        all.push(stoker);
        json!({"name": name, "group": group, "conditions": ["stoker 1"], "series": all})
    };
    let jobs = [
        job("a", "long", series("stoker", &[9.0, 0.5, 1.0], 10), 2.5),
        job("b", "long", series("stoker", &[1.5, 0.5], 10), 16.0),
        job("c<", "short", json!({"engine": "stoker", "lack": {"failed": "exit status: 1"}}), 2.0),
    ];
    let bench = Bench::new();
    bench.write("times.json", json!(jobs).to_string());

    let shown = bench.command("show times.json --chart chart.svg").succeeded();
    shown.printed("Medians of 1 or more; stoker 1.");
    shown.printed(
        "| a | 1.000 (10) | winch, 2.500 (40) | 0.40 | 0.10 | 0.25 | 0.25 |\n\
         | b | 1.000 (10) | v8, 10.000 (40) | 0.10 | 0.10 | 0.25 | 0.25 |\n\
         | **long, geometric mean** |  |  | **0.20** | **0.10** | **0.25** | **0.25** |\n\
         | c< | failed | winch, 2.000 (40) | - | - | - | - |\n\
         | **all, geometric mean** |  |  | - | - | - | - |\n",
    );
    shown.printed("| a | 0.600 (40) | 2.000 (40) | 0.30 | llvm, 0.500 (40) | 1.20 |\n");
    let chart = bench.read("chart.svg");
    assert!([">0.40 winch<", ">0.10 v8<", ">0.30<", ">c&lt;<"].iter().all(|text| chart.contains(text)), "{chart}");
    assert!(!bench.command("show times.json long").succeeded().stdout.contains("c<"));
}

#[test]
fn a_package_is_checked_and_fetched_once() {
    let bench = Bench::new();
    fs::create_dir(bench.path().join("package")).unwrap();
    bench.write("package/app.wasm", "hello\n");
    assert!(
        Command::new("tar").args(["czf", "app.tgz", "package"]).current_dir(bench.path()).status().unwrap().success()
    );
    bench.program("npm", "cp \"$PATH/app.tgz\" .");
    bench.program("stoker", "read -r word < \"$5\" && read -r same < copied && [ $word = $same ] && echo $word");
    let suite = |sha256: &str| {
        let source = "module = 'app/package/app.wasm'\ncopy = { copied = 'app/package/app.wasm' }";
        let jobs = JOBS.replace("wat = \"inputs/empty.wat\"", source);
        bench.write("jobs.toml", format!("{jobs}[package.app]\nnpm = 'app@1.0.0'\nsha256 = '{sha256}'"));
    };

    suite("00");
    bench.run("-e stoker").failed_with("and should be 00");
    assert_eq!((bench.calls("stoker"), fs::read_dir(bench.path().join("store")).unwrap().count()), (0, 0));

    suite(&hex::encode(Sha256::digest(fs::read(bench.path().join("app.tgz")).unwrap())));
    bench.run("-e stoker -n 1").succeeded();
    assert_eq!(bench.calls("app@1.0.0"), 2);
}

#[test]
fn mistakes_are_named() {
    let bench = Bench::new();
    for (words, message) in [
        ("none", "no job or group `none`"),
        ("-e none", "no engine `none`"),
        ("-e wasmi", "no engine to time"),
        ("--also none", "NAME=COMMAND"),
        ("--also v8=node", "`v8` already"),
        ("--also old=./none", "cannot run /"),
        ("--pause NaN", "from 0 to a million"),
    ] {
        bench.run(words).failed_with(message);
    }
    bench.command("run --stoker none").failed_with("build it, or give --stoker");
}

#[test]
fn the_projects_own_modules_are_found() {
    let bench = Bench::new();
    bench.program("stoker", "[ -s \"$5\" ]");
    let ran = bench.command("run kernel heap -e stoker -n 1 --stoker stoker --packages store").succeeded();
    ran.printed("| trees | ");
    assert_eq!(bench.calls("stoker"), 9);
}

#[test]
fn v8_runs_a_job() {
    let Some(node) = on_path("node") else {
        assert!(std::env::var_os("CI").is_none(), "CI should have Node");
        return eprintln!("Skipped, as there is no node on PATH");
    };
    let bench = Bench::new();
    symlink(node, bench.path().join("node")).unwrap();
    // It exits with the number of its arguments.
    bench.write(
        "inputs/empty.wat",
        r#"(module
          (import "wasi_snapshot_preview1" "args_sizes_get" (func $sizes (param i32 i32) (result i32)))
          (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
          (memory (export "memory") 1)
          (func (export "_start") (drop (call $sizes (i32.const 0) (i32.const 4))) (call $exit (i32.load (i32.const 0)))))"#,
    );
    bench.write("jobs.toml", JOBS.replace("sha256 = \"5891b5b522d5df08\"", "exit = 2"));
    let ran = bench.run("hello -n 1 -e v8,liftoff").succeeded();
    assert!(ran.stdout.contains("| Job | v8 | liftoff |") && !ran.stdout.contains("failed"), "{}", ran.stderr);
}

#[test]
fn throughput_compiles_a_module() {
    let bench = Bench::new();
    bench.write("app.wasm", wat::parse_str(format!("(func {})", "nop ".repeat(20_000))).unwrap());
    bench.command("throughput app.wasm -n 1").succeeded().printed("0.02 MB of Wasm");
}

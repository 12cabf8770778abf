//! The command, with a harness that records how it was called and answers with known figures.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Instant;

use assert_cmd::Command;
use tempfile::TempDir;

const MEASURE: &str = r#"#!/bin/sh
echo "$@" >> calls
ran() { echo "{\"wall_s\": $1, \"cpu_s\": 1, \"peak_mib\": 10}"; }
case $1 in
    a) figures="\"stoker\": $(ran 1), \"wasmtime\": $(ran 8), \"winch\": $(ran 2)" ;;
    b) figures="\"stoker\": $(ran 1), \"wasmtime\": $(ran 8), \"winch\": {\"error\": \"exit 1\"}" ;;
    c) figures="\"stoker\": {\"error\": \"exit 1\"}, \"wasmtime\": $(ran 8), \"winch\": $(ran 2)" ;;
esac
echo "{\"$1\": {$figures}}" > "$5"
"#;

/// Runs its one engine, and reports a time that cannot be right.
const RUNNING_MEASURE: &str = r#"#!/bin/sh
engine=${6#--engine=}
eval "${engine#*=}"
echo "{\"$1\": {\"${engine%%=*}\": {\"wall_s\": 1000, \"cpu_s\": 1, \"peak_mib\": 10}}}" > "$5"
"#;

const NOTING_ENGINE: &str = r#"#!/bin/sh
[ "$1" = run ] || exit
n=0
while [ $((n += 1)) -le 50000 ]; do echo $$ >> notes; done
"#;

fn script(folder: &TempDir, name: &str, text: &str) {
    fs::write(folder.path().join(name), text).unwrap();
    fs::set_permissions(folder.path().join(name), fs::Permissions::from_mode(0o755)).unwrap();
}

/// Wasmtime is the only peer on the path.
fn bench(line: &str) -> (TempDir, Command) {
    let folder = TempDir::new().unwrap();
    let suite = "job = { a = { group = 'long' }, b = { group = 'long' }, c = { group = 'short' } }";
    fs::write(folder.path().join("workloads.toml"), suite).unwrap();
    script(&folder, "measure", MEASURE);
    ["stoker", "wasmtime"].iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_stoker-bench"));
    command.current_dir(&folder).env("PATH", folder.path()).args(line.split_whitespace());
    (folder, command)
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

#[test]
fn figures_become_tables() {
    let (folder, mut command) = bench("workloads . --stoker stoker --chart chart.svg");
    let ran = command.assert().failure();
    let printed = text(&ran.get_output().stdout);
    assert!(printed.contains("| b | 1.000 (10) | 8.000 (10) | failed |"), "{printed}");
    let ratios = "|  | stoker / best cold peer |\n|---|--:|\n| a | 0.50 |\n| b | 0.12 |\n\
        | **long, geometric mean** | **0.25** |\n| c | - |\n| **short, geometric mean** | - |\n";
    assert!(printed.contains(ratios), "{printed}");
    let chart = fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(chart.contains(">0.50 winch<") && chart.contains(">0.12 wasmtime<"), "{chart}");

    // A peer that is far behind is left out of the rounds that count.
    let (folder, mut command) = bench("workloads . a --stoker stoker --drop-slow");
    command.assert().success();
    let calls = fs::read_to_string(folder.path().join("calls")).unwrap();
    let timing = calls.lines().last().unwrap();
    assert!(timing.contains("winch=") && !timing.contains("wasmtime=") && calls.contains("--timeout="), "{calls}");

    // Only the engines that have a cache run beforehand.
    let (folder, mut command) = bench("workloads . a --stoker stoker --set cache,rules -e stoker-warm,no-dlt -n 7");
    command.assert().success();
    let calls = fs::read_to_string(folder.path().join("calls")).unwrap();
    let [warming, timing] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
    assert!(warming.starts_with("a --rounds 2 ") && warming.contains("stoker-warm=") && !warming.contains("no-dlt"));
    assert!(timing.starts_with("a --rounds 7 ") && timing.contains("run --jit no-dlt --no-cache"), "{timing}");

    for (words, message) in [("d", "no job or group `d`"), ("-e wasmi", "no engine `wasmi`")] {
        let (_folder, mut command) = bench(&format!("workloads . --stoker stoker {words}"));
        assert!(text(&command.assert().failure().get_output().stderr).contains(message));
    }

    // In slices, each engine runs only while the other is stopped. So their notes alternate, in runs.
    let (folder, mut command) = bench("workloads . a --stoker stoker --set rules -e stoker,no-dlt -n 1 --slices");
    script(&folder, "measure", RUNNING_MEASURE);
    script(&folder, "stoker", NOTING_ENGINE);
    let start = Instant::now();
    command.args(["--json", "figures.json"]).assert().success();
    let whole = start.elapsed().as_secs_f64();
    let notes = fs::read_to_string(folder.path().join("notes")).unwrap();
    let notes: Vec<_> = notes.lines().collect();
    let turns = notes.chunk_by(|a, b| a == b).count();
    assert!(turns > 2 && turns as f64 <= whole / 0.025 + 2.0, "{turns} turns in {whole} s");
    let jobs: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path().join("figures.json")).unwrap()).unwrap();
    let times = ["stoker", "no-dlt"].map(|name| jobs[0]["figures"][name]["wall_s"].as_f64().unwrap());
    assert!(times.iter().all(|&time| time > 0.025) && times[0] + times[1] < whole, "{times:?} of {whole}");

    // One test, because a process that is started while another thread writes a script makes that script busy.
    let (folder, mut command) = bench("throughput app.wasm -n 1");
    fs::write(folder.path().join("app.wasm"), wat::parse_str(format!("(func {})", "nop ".repeat(20_000))).unwrap())
        .unwrap();
    assert!(text(&command.assert().success().get_output().stdout).starts_with("0.02 MB of Wasm"));
}

//! Measures how time and memory grow with modules of extreme shape, at one size and at ten times that.
//!
//! `cargo run -p stoker-cli --example scaling -- STOKER [SHAPE]` needs GNU `time`, `timeout` and `prlimit`.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

const CAPS: [&str; 4] = ["timeout", "120", "prlimit", "--data=4000000000"];
const MODES: [&str; 3] = ["run", "profile -o /dev/null", "run --tier opt"];
const ROUNDS: usize = 3;

/// A name, the smaller size, and the text of a module of some size that exports `f`.
type Shape = (&'static str, usize, fn(usize) -> String);

const SHAPES: [Shape; 5] = [
    ("Nested blocks", 15_000, |depth| {
        let (open, close) = ("block loop local.get 0 if ", "i32.const 0 i32.load br_if 1 end end end ");
        function(0, open.repeat(depth / 3) + &close.repeat(depth / 3))
    }),
    ("Locals", 4_999, |locals| {
        let updates =
            each(locals, |it| format!("(local.set {} (i32.add (local.get {it}) (i32.load (i32.const 8))))", it + 1));
        let uses = each(locals, |it| format!("(i32.store (i32.const 4) (local.get {it}))"));
        function(locals, format!("(loop {updates} (br_if 0 (i32.load (i32.const 0)))) {uses}"))
    }),
    ("Arms of a `br_table`", 50_000, |arms| {
        let (cases, labels) = (arms / 10, each(arms, |arm| format!("{} ", arm % (arms / 10))));
        let bodies = each(cases, |case| format!("end (i32.store (i32.const 4) (i32.const {case}))"));
        function(0, format!("{} (br_table {labels} (local.get 0)) {bodies}", "block ".repeat(cases)))
    }),
    ("Statements in a function", 8_000, |statements| {
        let update = |it| format!("(local.set 0 (i32.add (local.get 0) (i32.load offset={} (i32.const 0))))", it % 999);
        function(0, each(statements, |it| format!("(if (i32.and (local.get 0) (i32.const 1)) (then {}))", update(it))))
    }),
    ("Functions, all called", 10_000, |count| {
        let callees = each(count, |it| format!("(func (i32.store (i32.const 4) (i32.const {it})))"));
        let table = format!("(table funcref (elem {}))", each(count, |it| format!("{it} ")));
        let next =
            format!("(br_if 0 (i32.lt_u (local.tee 1 (i32.add (local.get 1) (i32.const 1))) (i32.const {count})))");
        callees + &table + &function(1, format!("(loop (call_indirect (local.get 1)) {next})"))
    }),
];

fn each(count: usize, text: impl Fn(usize) -> String) -> String {
    (0..count).map(text).collect()
}

fn function(locals: usize, body: String) -> String {
    format!(r#"(memory 1) (func (export "f") (param i32) (local {}) {body})"#, "i32 ".repeat(locals))
}

/// The milliseconds and the peak MiB of one run.
fn measure(stoker: &str, mode: &str, module: &Path) -> Result<(f64, f64)> {
    let mut command = Command::new("time");
    command.arg("--format=%M").args(CAPS).arg(stoker).args(mode.split(' '));
    command.args(["--no-cache", "--invoke", "f"]).arg(module).arg("1");
    let start = Instant::now();
    let output = command.output().context("cannot run GNU time")?;
    let (elapsed, said) = (start.elapsed(), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "`stoker {mode}` failed: {said}");
    Ok((elapsed.as_secs_f64() * 1e3, said.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0))
}

fn main() -> Result<()> {
    let stoker = std::env::args().nth(1).context("give the path of the stoker command")?;
    let wanted = std::env::args().nth(2).unwrap_or_default();
    let folder = tempfile::tempdir()?;
    println!("| Shape | Sizes | Command | Milliseconds | Ratio | MiB |\n|---|--:|---|--:|--:|--:|");
    for (name, size, text) in SHAPES.into_iter().filter(|shape| shape.0.contains(&wanted)) {
        let modules = [size, 10 * size].map(|size| (size, folder.path().join(format!("{size}.wasm"))));
        for (size, path) in &modules {
            std::fs::write(path, wat::parse_str(text(*size))?)?;
        }
        for mode in MODES {
            let mut least = [(f64::MAX, f64::MAX); 2];
            for which in [0, 1].repeat(ROUNDS) {
                let (time, memory) = measure(&stoker, mode, &modules[which].1)?;
                least[which] = (least[which].0.min(time), least[which].1.min(memory));
            }
            let [(small, small_memory), (large, large_memory)] = least;
            let (sizes, ratio) = (format!("{size}, {}", 10 * size), large / small);
            println!(
                "| {name} | {sizes} | `{mode}` | {small:.0}, {large:.0} | {ratio:.1} | {small_memory:.0}, {large_memory:.0} |"
            );
        }
    }
    Ok(())
}

//! How fast the baseline compiler is, and how large its code.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{Job, Settings};
use stoker_baseline::Compiler;
use stoker_module::Module;

#[derive(clap::Args)]
pub struct Args {
    /// A module in the binary format
    module: PathBuf,
    /// Report the fastest of this many rounds
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Also time `wasmtime compile` with Winch, as a whole process on one thread
    #[arg(long)]
    winch: bool,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let load = || anyhow::Ok(Module::parse(Box::new(std::fs::read(&args.module)?))?);
    let module = load().with_context(|| args.module.display().to_string())?;
    let layout = &ContextLayout::new(&module);
    let settings = Settings { countdowns: true, yieldpoints: true, ..Settings::default() };
    let mut compiler = Compiler::default();
    let mut code_size = 0;

    let mut times = vec![("Validating alone", args.fastest(|| Ok(module.validate_bodies()?))?)];
    let compiling = args.fastest(|| {
        code_size = 0;
        module.defined_functions().try_for_each(|function| {
            let job = Job { module: &module, layout, function, probes: Probes::NONE, settings };
            code_size += compiler.compile(job)?.code.len();
            Ok(())
        })
    })?;
    times.push(("Validating and compiling", compiling));
    if args.winch {
        times.push(("Winch, whole process", args.fastest(|| args.compile_with_winch())?));
    }

    let megabytes = |bytes: usize| bytes as f64 / 1e6;
    let wasm = megabytes(module.defined_functions().map(|function| module.body(function).len()).sum());
    println!("{wasm:.2} MB of Wasm become {:.2} MB of machine code.\n", megabytes(code_size));
    println!("| Work | Seconds | MB/s |\n|---|--:|--:|");
    for (work, time) in times {
        println!("| {work} | {:.3} | {:.1} |", time.as_secs_f64(), wasm / time.as_secs_f64());
    }
    Ok(())
}

impl Args {
    fn fastest(&self, mut round: impl FnMut() -> anyhow::Result<()>) -> anyhow::Result<Duration> {
        (0..self.rounds).try_fold(Duration::MAX, |best, _| {
            let start = Instant::now();
            round()?;
            Ok(best.min(start.elapsed()))
        })
    }

    fn compile_with_winch(&self) -> anyhow::Result<()> {
        let folder = tempfile::tempdir()?;
        let mut wasmtime = Command::new("wasmtime");
        wasmtime.args(["compile", "-C", "compiler=winch,parallel-compilation=n", "-o"]);
        let status = wasmtime.arg(folder.path().join("module.cwasm")).arg(&self.module).status();
        ensure!(status.context("--winch needs wasmtime on PATH")?.success(), "`wasmtime compile` failed");
        Ok(())
    }
}

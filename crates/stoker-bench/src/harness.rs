//! Running one job with the workloads' own harness.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, ensure};

use crate::engines::{Engine, quoted};
use crate::slices::{self, Runner};
use crate::tables::{Figures, Job};

/// A peer that takes this many times as long as another will not prove to be the best.
const HOPELESS: f64 = 2.0;
/// How the harness reports an engine that `timeout` has stopped, gently or not.
const STOPPED: [&str; 3] = ["exit 124:", "exit 137:", "exit -9:"];
/// In seconds. The harness's clock runs on while an engine waits for its turns.
const SLICED_TIMEOUT: u32 = 3600;

/// By engine.
pub type Results = BTreeMap<String, Figures>;

pub struct Harness<'a> {
    pub folder: &'a Path,
    pub job: &'a Job,
}

impl Harness<'_> {
    pub fn measure(&self, engines: &[&Engine], rounds: u32, timeout: Option<u32>) -> anyhow::Result<Results> {
        if engines.is_empty() {
            return Ok(Results::new());
        }
        let scratch = tempfile::tempdir()?;
        let (program, output) = (self.folder.join("measure"), scratch.path().join("figures.json"));
        let mut command = Command::new(&program);
        command.args([&self.job.name, "--rounds", &rounds.to_string(), "--json"]).arg(&output);
        command.args(engines.iter().map(|engine| format!("--engine={}={}", engine.name, engine.command)));
        command.args(timeout.map(|seconds| format!("--timeout={seconds}"))).arg("--suite").arg(&self.job.suite);
        // It also fails if an engine does, and the figures then say which.
        let status = command.stdout(Stdio::null()).status().with_context(|| program.display().to_string())?;
        let json =
            fs::read(&output).ok().with_context(|| format!("{} gave no figures ({status})", program.display()))?;
        let mut jobs: BTreeMap<String, Results> = serde_json::from_slice(&json)?;
        jobs.remove(&self.job.name).context("the job is missing from its figures")
    }

    /// Runs a harness for each engine, and has the engines take turns in [`slices`].
    pub fn measure_in_slices(&self, engines: &[&Engine], rounds: u32) -> anyhow::Result<Results> {
        let (sockets, bench) = (tempfile::tempdir()?, quoted(std::env::current_exe()?));
        thread::scope(|scope| {
            let mut lanes = Vec::new();
            for (index, engine) in engines.iter().enumerate() {
                let socket = sockets.path().join(index.to_string());
                let gated = Engine::new(&engine.name, format!("{bench} gate {} {}", quoted(&socket), engine.command));
                let listener = UnixListener::bind(socket)?;
                let harness = scope.spawn(move || self.measure(&[&gated], rounds, Some(SLICED_TIMEOUT)));
                lanes.push((listener, harness, Vec::new()));
            }
            for _ in 0..rounds {
                let mut runners = Vec::new();
                for (listener, harness, times) in &mut lanes {
                    runners.extend(Runner::accept(listener, || !harness.is_finished())?.map(|runner| (runner, times)));
                }
                slices::run(runners.iter_mut().map(|(runner, _)| runner))?;
                runners.into_iter().for_each(|(runner, times)| times.push(runner.time));
            }

            let mut results = Results::new();
            for (_, harness, mut times) in lanes {
                times.sort();
                for (name, mut figures) in harness.join().expect("measuring does not panic")? {
                    if let Figures::Ran { wall_s, .. } = &mut figures {
                        ensure!(!times.is_empty(), "the harness did not run {name}");
                        *wall_s = (times[(times.len() - 1) / 2] + times[times.len() / 2]).as_secs_f64() / 2.0;
                    }
                    results.insert(name, figures);
                }
            }
            Ok(results)
        })
    }

    /// Runs each cold peer once, and returns the figures of those that failed or were far behind.
    pub fn slow_peers(&self, engines: &[Engine]) -> anyhow::Result<Results> {
        let (mut results, mut best) = (Results::new(), f64::INFINITY);
        // Those that compile everything first are listed first, and are usually the slowest.
        for peer in engines.iter().rev().filter(|engine| engine.is_cold_peer) {
            let timeout = best.is_finite().then(|| (HOPELESS * best).ceil() as u32);
            for (name, figures) in self.measure(&[peer], 1, timeout)? {
                best = figures.seconds().map_or(best, |seconds| best.min(seconds));
                let was_stopped =
                    matches!(&figures, Figures::Failed { error } if STOPPED.iter().any(|it| error.starts_with(it)));
                results.insert(
                    name,
                    timeout.filter(|_| was_stopped).map_or(figures, |stopped_s| Figures::Stopped { stopped_s }),
                );
            }
        }
        results.retain(|_, figures| figures.seconds().is_none_or(|seconds| seconds > HOPELESS * best));
        Ok(results)
    }
}

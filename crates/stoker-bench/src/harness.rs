//! Running one job with the workloads' own harness.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use anyhow::Context;

use crate::engines::Engine;
use crate::tables::{Figures, Job};

/// A peer that takes this many times as long as another will not prove to be the best.
const HOPELESS: f64 = 2.0;
/// How the harness reports an engine that `timeout` has stopped, gently or not.
const STOPPED: [&str; 3] = ["exit 124:", "exit 137:", "exit -9:"];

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

    /// Runs the engines all at once on one processor, and gives the processor time of each as its time. They take turns
    /// every few milliseconds, so whatever else slows the machine slows them alike.
    pub fn measure_together(&self, engines: &[&Engine], rounds: u32) -> anyhow::Result<Results> {
        let measure =
            |engine: &Engine| self.measure(&[&Engine::new(&engine.name, engine.pinned().command)], rounds, None);
        let results: anyhow::Result<Vec<Results>> = thread::scope(|scope| {
            let runs: Vec<_> = engines.iter().map(|engine| scope.spawn(|| measure(engine))).collect();
            runs.into_iter().map(|run| run.join().expect("measuring does not panic")).collect()
        });
        let mut results: Results = results?.into_iter().flatten().collect();
        for figures in results.values_mut() {
            if let Figures::Ran { wall_s, cpu_s, .. } = figures {
                *wall_s = *cpu_s;
            }
        }
        Ok(results)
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

//! Timing a folder of workloads with that folder's own harness.
//!
//! The folder has `workloads.toml`, which gives each `[job.NAME]` a `group`; `node-wasi.mjs`, which runs a module on Node;
//! and the program `measure`, which runs engines in turns, checks their results and writes their medians as JSON.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use crate::chart;
use crate::engines::{Engine, PEERS, Set, Setup};
use crate::harness::{Harness, Results};
use crate::tables::{self, Figures, Job};

const MAX_ROUNDS: f64 = 31.0;

#[derive(clap::Args)]
pub struct Args {
    /// A folder with workloads.toml and the program `measure`
    folder: PathBuf,
    /// Jobs, or groups of them [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// Also the jobs of this folder's workloads.toml
    #[arg(long = "suite", value_name = "FOLDER")]
    suites: Vec<PathBuf>,
    /// Which engines to time; they all take turns
    #[arg(short, long = "set", value_name = "SETS", value_enum, value_delimiter = ',', default_value = "peers")]
    sets: Vec<Set>,
    /// Only these engines of the sets
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    engines: Vec<String>,
    /// Also time Stoker with no cache and these words, as in 'eager=run --jit count=0'
    #[arg(long, value_name = "NAME=WORDS")]
    also: Vec<String>,
    /// Take the median of this many runs
    #[arg(short = 'n', long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Take more for a quick job, until Stoker's runs of it add up to this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0)]
    at_least: f64,
    /// Time a cold peer only once on a job if it takes twice as long as another, and stop it at that point
    #[arg(long)]
    drop_slow: bool,
    /// Have the engines take turns every 25 ms, and add up each one's turns. A noisy machine disturbs those ratios little
    #[arg(long)]
    slices: bool,
    /// The command to measure [default: the stoker beside this program]
    #[arg(long, value_name = "FILE")]
    stoker: Option<PathBuf>,
    /// Also save the figures here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also draw the ratios of the sets `peers` and `cache` here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let stoker = path::absolute(args.stoker.clone().unwrap_or(std::env::current_exe()?.with_file_name("stoker")))?;
    ensure!(stoker.is_file(), "there is no {}; build it, or give --stoker", stoker.display());
    let (workloads, scratch) = (path::absolute(&args.folder)?, tempfile::tempdir()?);
    let caches = scratch.path().join("caches");
    let setup = Setup { stoker: &stoker, workloads: &workloads, caches: &caches };
    let (engines, mut jobs) = (args.engines(&setup)?, args.jobs()?);

    for job in &mut jobs {
        eprintln!("{}", job.name);
        // Two jobs may run one module, and neither should warm the other's cache.
        fs::create_dir(&caches)?;
        job.figures = args.time(&Harness { folder: &workloads, job }, &engines)?;
        fs::remove_dir_all(&caches)?;
    }

    let peers = PEERS.iter().filter(|peer| engines.iter().any(|engine| engine.command.starts_with(*peer)));
    let programs = [stoker.as_os_str()].into_iter().chain(peers.map(OsStr::new));
    let versions = programs.filter_map(version).collect::<Vec<_>>().join(", ");
    let or_more = if args.at_least > 0.0 { " or more" } else { "" };
    let sliced = if args.slices { ", in slices" } else { "" };
    let method = format!("Medians of {}{or_more}{sliced}; {versions}.", args.rounds);
    if let Some(path) = &args.chart {
        fs::write(path, chart::svg(&jobs, &engines, &method)).with_context(|| path.display().to_string())?;
    }
    println!("{method}\n\n{}", tables::markdown(&jobs, &engines));
    if let Some(path) = &args.json {
        fs::write(path, serde_json::to_string_pretty(&jobs)?).with_context(|| path.display().to_string())?;
    }
    let failures = jobs.iter().flat_map(|job| job.figures.values()).filter(|it| matches!(it, Figures::Failed { .. }));
    match failures.count() {
        0 => Ok(()),
        failures => bail!("{failures} of the measurements failed"),
    }
}

impl Args {
    fn time(&self, harness: &Harness<'_>, engines: &[Engine]) -> anyhow::Result<Results> {
        let warm: Vec<_> = engines.iter().filter(|engine| engine.is_warm).collect();
        // The runs that count are then the third and later.
        harness.measure(&warm, 2, None)?;
        let mut results = if self.drop_slow { harness.slow_peers(engines)? } else { Results::new() };
        let mut rounds = self.rounds;
        if self.at_least > 0.0 {
            let trial = harness.measure(&[&engines[0]], 1, None)?.into_values().find_map(|it| it.seconds());
            rounds = trial.map_or(rounds, |seconds| rounds.max((self.at_least / seconds).min(MAX_ROUNDS) as u32));
        }
        let rest: Vec<_> = engines.iter().filter(|engine| !results.contains_key(&engine.name)).collect();
        let timed =
            if self.slices { harness.measure_in_slices(&rest, rounds) } else { harness.measure(&rest, rounds, None) };
        results.append(&mut timed?);
        Ok(results)
    }

    fn engines(&self, setup: &Setup<'_>) -> anyhow::Result<Vec<Engine>> {
        let mut engines: Vec<Engine> = Vec::new();
        for mut engine in self.sets.iter().flat_map(|&set| setup.engines(set)) {
            match engines.iter_mut().find(|known| known.name == engine.name) {
                Some(known) => {
                    engine.references.retain(|reference| !known.references.contains(reference));
                    known.references.append(&mut engine.references);
                }
                None => engines.push(engine),
            }
        }
        let names: Vec<_> = engines.iter().map(|engine| engine.name.clone()).collect();
        if let Some(unknown) = self.engines.iter().find(|name| !names.contains(name)) {
            bail!("there is no engine `{unknown}`; these sets have {}", names.join(", "));
        }
        engines.retain(|engine| self.engines.is_empty() || self.engines.contains(&engine.name));
        for also in &self.also {
            let (name, words) = also.split_once('=').context("--also takes NAME=WORDS")?;
            ensure!(engines.iter().all(|engine| engine.name != name), "there is an engine `{name}` already");
            engines.push(setup.cold(name, words).against("stoker").against_peers());
        }
        Ok(engines)
    }

    /// In order of group, then name.
    fn jobs(&self) -> anyhow::Result<Vec<Job>> {
        #[derive(Deserialize)]
        struct Suite {
            job: BTreeMap<String, Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            group: String,
        }

        let mut jobs = Vec::new();
        for suite in [&self.folder].into_iter().chain(&self.suites) {
            let (suite, path) = (path::absolute(suite)?, suite.join("workloads.toml"));
            let read = || anyhow::Ok(toml::from_str::<Suite>(&fs::read_to_string(&path)?)?);
            for (name, Entry { group }) in read().with_context(|| path.display().to_string())?.job {
                jobs.push(Job { name, group, suite: suite.clone(), figures: [].into() });
            }
        }
        let is_named = |job: &Job, name: &String| job.name == *name || job.group == *name;
        if let Some(unknown) = self.jobs.iter().find(|name| !jobs.iter().any(|job| is_named(job, name))) {
            bail!("{} has no job or group `{unknown}`", self.folder.join("workloads.toml").display());
        }
        jobs.retain(|job| self.jobs.is_empty() || self.jobs.iter().any(|name| is_named(job, name)));
        jobs.sort_by(|a, b| a.group.cmp(&b.group));
        Ok(jobs)
    }
}

/// The program's name, and the first word of its `--version` that has a digit.
fn version(program: &OsStr) -> Option<String> {
    let text = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    let number = text.split_whitespace().find(|word| word.contains(|c: char| c.is_ascii_digit()))?;
    Some(format!("{} {number}", Path::new(program).file_name()?.display()))
}

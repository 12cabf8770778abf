//! Timing a folder of workloads with that folder's own harness.
//!
//! The folder has `workloads.toml`, which gives each `[job.NAME]` a `group`; `node-wasi.mjs`, which runs a module on Node;
//! and the program `measure`, which runs engines in turns, checks their results and writes their medians as JSON.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;

use crate::engines::{Engine, PEERS, Set, Setup};
use crate::tables::{self, Figures, Job};

#[derive(clap::Args)]
pub struct Args {
    /// A folder with workloads.toml and the program `measure`
    folder: PathBuf,
    /// Jobs, or groups of them [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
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
    /// The N of `stoker profile --sample N`
    #[arg(long, value_name = "N", default_value_t = 10_007)]
    sample: u32,
    /// The command to measure [default: the stoker beside this program]
    #[arg(long, value_name = "FILE")]
    stoker: Option<PathBuf>,
    /// Also save the figures here
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let stoker = path::absolute(args.stoker.clone().unwrap_or(std::env::current_exe()?.with_file_name("stoker")))?;
    ensure!(stoker.is_file(), "there is no {}; build it, or give --stoker", stoker.display());
    let (workloads, scratch) = (path::absolute(&args.folder)?, tempfile::tempdir()?);
    let caches = scratch.path().join("caches");
    let setup = Setup { stoker: &stoker, workloads: &workloads, caches: &caches, sample_period: args.sample };
    let (engines, mut jobs) = (args.engines(&setup)?, args.jobs()?);

    let warm: Vec<_> = engines.iter().filter(|engine| engine.is_warm).collect();
    for job in &mut jobs {
        eprintln!("{}", job.name);
        // Two jobs may run one module, and neither should warm the other's cache.
        fs::create_dir(&caches)?;
        let measure = |engines: &[&Engine], rounds| measure(&workloads, scratch.path(), &job.name, engines, rounds);
        if !warm.is_empty() {
            // The runs that count are then the third and later.
            measure(&warm, 2)?;
        }
        job.figures = measure(&Vec::from_iter(&engines), args.rounds)?;
        fs::remove_dir_all(&caches)?;
    }

    let peers = PEERS.iter().filter(|peer| engines.iter().any(|engine| engine.command.starts_with(*peer)));
    let programs = [stoker.as_os_str()].into_iter().chain(peers.map(OsStr::new));
    let versions = programs.filter_map(version).collect::<Vec<_>>().join(", ");
    println!("Medians of {}; {versions}.\n\n{}", args.rounds, tables::markdown(&jobs, &engines));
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

        let path = self.folder.join("workloads.toml");
        let read = || anyhow::Ok(toml::from_str::<Suite>(&fs::read_to_string(&path)?)?);
        let entries = read().with_context(|| path.display().to_string())?.job.into_iter();
        let mut jobs: Vec<_> = entries.map(|(name, it)| Job { name, group: it.group, figures: [].into() }).collect();
        let is_named = |job: &Job, name: &String| job.name == *name || job.group == *name;
        if let Some(unknown) = self.jobs.iter().find(|name| !jobs.iter().any(|job| is_named(job, name))) {
            bail!("{} has no job or group `{unknown}`", path.display());
        }
        jobs.retain(|job| self.jobs.is_empty() || self.jobs.iter().any(|name| is_named(job, name)));
        jobs.sort_by(|a, b| a.group.cmp(&b.group));
        Ok(jobs)
    }
}

fn measure(
    workloads: &Path,
    scratch: &Path,
    job: &str,
    engines: &[&Engine],
    rounds: u32,
) -> anyhow::Result<BTreeMap<String, Figures>> {
    let (program, output) = (workloads.join("measure"), scratch.join("figures.json"));
    let mut command = Command::new(&program);
    command.args([job, "--rounds", &rounds.to_string(), "--json"]).arg(&output);
    command.args(engines.iter().map(|engine| format!("--engine={}={}", engine.name, engine.command)));
    // It also fails if an engine does, and the figures then say which.
    let status = command.stdout(Stdio::null()).status().with_context(|| program.display().to_string())?;
    let json = fs::read(&output).ok().with_context(|| format!("{} gave no figures ({status})", program.display()))?;
    fs::remove_file(&output)?;
    serde_json::from_slice::<BTreeMap<String, _>>(&json)?.remove(job).context("the job is missing from its figures")
}

/// The program's name, and the first word of its `--version` that has a digit.
fn version(program: &OsStr) -> Option<String> {
    let text = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    let number = text.split_whitespace().find(|word| word.contains(|c: char| c.is_ascii_digit()))?;
    Some(format!("{} {number}", Path::new(program).file_name()?.display()))
}

//! `stoker-bench run`.

use std::path::{self, PathBuf};
use std::{env, fs, thread};

use anyhow::{Context, ensure};

use crate::suite::{self, Suite};
use crate::times::{self, JobTimes, Lack};
use crate::turns::Plan;
use crate::{engines, show};

#[derive(clap::Args)]
pub struct Args {
    /// Jobs, or groups of them: short, long, eh, steady, more, beyond, kernel, heap [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    /// The engines to time [default: stoker, baseline, stoker-warm, v8, liftoff, wasmi, winch, wasmtime, wasmtime-warm, llvm]
    ///
    /// There are also stoker-idle, which idles for 3 s before each run; stoker-empty, whose cache is empty; and profile.
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',')]
    engines: Vec<String>,
    /// Also time this command, to which `--dir . MODULE ARG...` is added, as in 'old=old/stoker run --no-cache'
    ///
    /// {stoker} stands for the Stoker that is measured. {cache} stands for a folder of the engine's own, which two runs fill
    /// before it is timed; it is then compared with stoker-warm, and otherwise with stoker.
    #[arg(long, value_name = "NAME=COMMAND")]
    also: Vec<String>,
    #[command(flatten)]
    plan: Plan,
    /// Keep every run's figures in this JSON file, beside those of any other jobs that it has
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    output: show::Output,
    /// The command to measure [default: the stoker beside this program]
    #[arg(long, value_name = "FILE")]
    stoker: Option<PathBuf>,
    /// A folder with jobs.toml and inputs/ [default: the project's own]
    #[arg(long, value_name = "FOLDER", default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/jobs"), hide_default_value = true)]
    suite: PathBuf,
    /// Where to keep what is fetched [default: stoker-bench in $XDG_CACHE_HOME or ~/.cache]
    #[arg(long, value_name = "FOLDER")]
    packages: Option<PathBuf>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let suite = Suite::read(&args.suite)?;
    let mut jobs: Vec<_> = suite.jobs.iter().collect();
    suite::select(&mut jobs, &args.jobs, |job| [&job.name, &job.group])?;
    let stoker = path::absolute(args.stoker.clone().unwrap_or(env::current_exe()?.with_file_name("stoker")))?;
    let store =
        path::absolute(args.packages.clone().or_else(default_store).context("there is no home; give --packages")?)?;
    let (engines, mut conditions) = engines::choose(&stoker, &args.engines, &args.also)?;
    conditions.push(processor()?);
    conditions.extend((args.plan.pause > 0.0).then(|| format!("a pause of {} s before each run", args.plan.pause)));
    let mut saved = args.save.as_deref().filter(|path| path.exists()).map_or(Ok(Vec::new()), times::load)?;

    let (mut timed, mut failures) = (Vec::new(), 0);
    for job in jobs {
        eprintln!("{}", job.name);
        let series =
            args.plan.time(&suite, job, &engines, &store).with_context(|| format!("in the job {}", job.name))?;
        for series in &series {
            if let Some(Lack::Failed(why)) = &series.lack {
                eprintln!("  {} failed: {why:?}", series.engine);
            }
            // Not every peer can run every job.
            failures += usize::from(series.lack.is_some() && !engines::is_peer(&series.engine));
        }
        let times =
            JobTimes { name: job.name.clone(), group: job.group.clone(), conditions: conditions.clone(), series };
        if let Some(path) = &args.save {
            saved.retain(|old| old.name != job.name);
            saved.push(times.clone());
            saved.sort_by_key(|times| suite.jobs.iter().position(|job| job.name == times.name));
            times::save(path, &saved)?;
        }
        timed.push(times);
    }
    args.output.write(&timed)?;
    ensure!(failures == 0, "Stoker, or an engine of --also, failed or timed out in {failures} of the measurements");
    Ok(())
}

fn default_store() -> Option<PathBuf> {
    let caches = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(caches.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("stoker-bench"))
}

fn processor() -> anyhow::Result<String> {
    let info = fs::read_to_string("/proc/cpuinfo")?;
    let model = info.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    Ok(format!("{} × {}", thread::available_parallelism()?, model.map_or(env::consts::ARCH, |(_, name)| name)))
}

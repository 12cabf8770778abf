//! Timing the engines on one job, in shuffled turns.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Context;

use crate::engines::{COLD_PEERS, EMPTY_STOKER, Engine, IDLE_STOKER, LLVM, V8, is_peer};
use crate::packages::sha256;
use crate::process;
use crate::suite::{Job, Suite};
use crate::times::{Lack, Run, Series};

/// Long enough for a virtual machine to hand its free memory back to its host.
const IDLE_SECONDS: f64 = 3.0;
/// Added to a first try's limit, since that run may have to read the peer's own program from disk.
const GRACE_SECONDS: f64 = 0.2;

#[derive(clap::Args)]
pub struct Plan {
    /// Take the median of this many runs
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Give a quick job more rounds, until they have taken this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = amount)]
    at_least: f64,
    /// Idle for this long before each timed run, as a person does
    #[arg(long, value_name = "SECONDS", default_value_t = 0.0, value_parser = amount)]
    pub pause: f64,
    /// Drop a cold peer, other than V8, whose first try takes this many times as long as another's
    #[arg(long, value_name = "FACTOR", default_value_t = 2.0, value_parser = amount)]
    give_up: f64,
    /// Stop any run after this long, even one that fills a cache
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0, value_parser = amount)]
    timeout: f64,
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| (0.0..=1e6).contains(number)).ok_or("it must be from 0 to a million")
}

/// An engine, and its runs so far.
struct Lane<'a> {
    engine: &'a Engine,
    series: Series,
}

/// A job that is ready to run.
struct Track<'a> {
    job: &'a Job,
    module: &'a Path,
    work: &'a Path,
}

impl Lane<'_> {
    /// Runs the job once, unless this engine has dropped out. It does so if this run fails.
    fn run(&mut self, track: &Track<'_>, pause: f64, limit: f64) -> anyhow::Result<Option<Run>> {
        if self.series.lack.is_some() {
            return Ok(None);
        }
        let cache = track.work.with_file_name(format!("cache-{}", hex::encode(&self.engine.name)));
        if self.engine.name == EMPTY_STOKER && cache.exists() {
            fs::remove_dir_all(&cache)?;
        }
        let command = self.engine.command(track.module, &track.job.args, track.work, &cache);
        thread::sleep(Duration::from_secs_f64(pause));
        let limit = track.job.timeout.map_or(limit, |seconds| limit.min(seconds.into()));
        let outcome = process::run(command, track.job, track.work, limit)?;
        Ok(outcome.map_err(|lack| self.series.lack = Some(lack)).ok())
    }
}

impl Plan {
    pub fn time(&self, suite: &Suite, job: &Job, engines: &[Engine], store: &Path) -> anyhow::Result<Vec<Series>> {
        // Stoker's caches are in here too, so that no job warms them for another that has the same module.
        let scratch = tempfile::tempdir()?;
        let work = &scratch.path().join("work");
        let module = &suite.lay_out(job, store, work)?;
        // The first engine to run should not be the one to read it from disk.
        sha256(module).with_context(|| module.display().to_string())?;
        let track = Track { job, module, work };

        let mut lanes = Vec::new();
        for engine in engines.iter().filter(|engine| job.llvm || engine.name != LLVM) {
            let series = Series { engine: engine.name.clone(), is_warm: engine.is_warm(), ..Series::default() };
            lanes.push(Lane { engine, series });
        }
        self.try_cold_peers(&track, &mut lanes)?;
        for lane in lanes.iter_mut().filter(|lane| lane.series.is_warm) {
            // A peer's cache is complete after one run, while Stoker's goes on learning.
            for _ in 0..if is_peer(&lane.engine.name) { 1 } else { 2 } {
                lane.run(&track, 0.0, self.timeout)?;
            }
        }
        self.take_turns(&track, &mut lanes)?;
        Ok(lanes.into_iter().map(|lane| lane.series).collect())
    }

    /// Runs each once, uncounted, and drops those that will not prove to be the best. V8 stays, as other ratios need it.
    fn try_cold_peers(&self, track: &Track<'_>, lanes: &mut [Lane<'_>]) -> anyhow::Result<()> {
        let (mut limit, mut tries) = (self.timeout, Vec::new());
        for lane in lanes.iter_mut().filter(|lane| COLD_PEERS.contains(&&*lane.engine.name)) {
            if let Some(run) = lane.run(track, 0.0, limit)? {
                limit = limit.min(run.seconds * self.give_up.max(1.0) + GRACE_SECONDS);
                tries.push((lane, run.seconds));
            }
        }
        for (lane, seconds) in tries {
            if seconds > limit && lane.engine.name != V8 {
                lane.series.lack = Some(Lack::SlowerThan(limit));
            }
        }
        Ok(())
    }

    /// What ran just before can move a time by a third, so each round has an order of its own.
    fn take_turns(&self, track: &Track<'_>, lanes: &mut [Lane<'_>]) -> anyhow::Result<()> {
        let (start, mut rounds) = (Instant::now(), 0);
        let mut order: Vec<_> = lanes.iter_mut().collect();
        while !order.is_empty() && (rounds < self.rounds || start.elapsed().as_secs_f64() < self.at_least) {
            fastrand::shuffle(&mut order);
            for lane in &mut order {
                let pause = if lane.engine.name == IDLE_STOKER { IDLE_SECONDS } else { self.pause };
                let run = lane.run(track, pause, self.timeout)?;
                lane.series.runs.extend(run);
            }
            order.retain(|lane| lane.series.lack.is_none());
            rounds += 1;
        }
        Ok(())
    }
}

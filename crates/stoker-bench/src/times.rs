//! What was measured, as it is saved.

use std::fs;
use std::path::Path;

use anyhow::Context;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Why an engine has no time for a job.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Lack {
    Failed(String),
    /// It took, or was stopped after, more than so many seconds.
    SlowerThan(f64),
}

/// One engine's runs of one job.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Series {
    pub engine: String,
    pub is_warm: bool,
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lack: Option<Lack>,
}

impl Series {
    pub fn median(&self, figure: fn(&Run) -> f64) -> Option<f64> {
        let mut figures: Vec<f64> = self.runs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        let last = figures.len().checked_sub(1).filter(|_| self.lack.is_none())?;
        Some(figures[last / 2].midpoint(figures[last.div_ceil(2)]))
    }
}

/// The series of one job. They were made in turns, so they compare with one another, and with no others.
#[derive(Clone, Deserialize, Serialize)]
pub struct JobTimes {
    pub name: String,
    pub group: String,
    /// The programs' versions, the processor and any pause, each as a phrase.
    pub conditions: Vec<String>,
    pub series: Vec<Series>,
}

impl JobTimes {
    pub fn of(&self, engine: &str) -> Option<&Series> {
        self.series.iter().find(|series| series.engine == engine)
    }

    pub fn seconds(&self, engine: &str) -> Option<f64> {
        self.of(engine)?.median(|run| run.seconds)
    }

    pub fn peak_mib(&self, engine: &str) -> Option<f64> {
        self.of(engine)?.median(|run| run.peak_mib)
    }

    pub fn fastest<'a>(&self, engines: &[&'a str]) -> Option<&'a str> {
        let times = engines.iter().filter_map(|&engine| Some((self.seconds(engine)?, engine)));
        Some(times.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
    }

    /// An engine's time as a ratio to that of the fastest of some others.
    pub fn ratio(&self, engine: &str, others: &[&str]) -> Option<f64> {
        Some(self.seconds(engine)? / self.seconds(self.fastest(others)?)?)
    }
}

pub fn load(path: &Path) -> anyhow::Result<Vec<JobTimes>> {
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path)?)?);
    read().with_context(|| format!("cannot read times from {}", path.display()))
}

/// Replaces the file in one step, so that an interrupted run keeps the jobs that it had finished.
pub fn save(path: &Path, jobs: &[JobTimes]) -> anyhow::Result<()> {
    let draft = path.with_added_extension("new");
    let written = fs::write(&draft, serde_json::to_vec_pretty(jobs)?).and_then(|()| fs::rename(&draft, path));
    written.with_context(|| format!("cannot save times in {}", path.display()))
}

/// Each item once, in the order in which they first come.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

//! The figures as Markdown.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::engines::{Engine, Reference};

/// A table that has more engines than this gets a row for each, and not a column.
const MAX_COLUMNS: usize = 12;

/// The medians of one engine's runs of a job, as `measure --json` has them.
#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum Figures {
    Ran {
        wall_s: f64,
        cpu_s: f64,
        peak_mib: f64,
    },
    Failed {
        error: String,
    },
    /// It had not finished after so many seconds, by which it was far behind another.
    Stopped {
        stopped_s: u32,
    },
}

impl Figures {
    pub fn seconds(&self) -> Option<f64> {
        if let Self::Ran { wall_s, .. } = *self { Some(wall_s) } else { None }
    }
}

#[derive(Serialize)]
pub struct Job {
    pub name: String,
    pub group: String,
    /// The folder that describes it.
    #[serde(skip)]
    pub suite: PathBuf,
    pub figures: BTreeMap<String, Figures>,
}

impl Job {
    /// The seconds and the peak memory, unless the engine failed.
    fn of(&self, engine: &str) -> Option<(f64, f64)> {
        match *self.figures.get(engine)? {
            Figures::Ran { wall_s, peak_mib, .. } => Some((wall_s, peak_mib)),
            Figures::Failed { .. } | Figures::Stopped { .. } => None,
        }
    }

    fn lack(&self, engine: &str) -> &'static str {
        match self.figures.get(engine) {
            Some(Figures::Stopped { .. }) => "too slow",
            _ => "failed",
        }
    }

    /// An engine's time as a ratio to that of the fastest of some others, and which that is.
    pub fn against_best<'a>(&self, engine: &str, others: &[&'a str]) -> Option<(f64, &'a str)> {
        let times = others.iter().filter_map(|&other| Some((self.of(other)?.0, other)));
        let (best, name) = times.min_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((self.of(engine)?.0 / best, name))
    }
}

/// The times and the memory, then the ratios of times. Jobs of one group must be neighbours.
pub fn markdown(jobs: &[Job], engines: &[Engine]) -> String {
    let column = |engine: &Engine| {
        let cell = |job: &Job| {
            job.of(&engine.name).map_or_else(|| job.lack(&engine.name).into(), |(s, mib)| format!("{s:.3} ({mib:.0})"))
        };
        [engine.name.clone()].into_iter().chain(jobs.iter().map(cell)).collect()
    };
    let names = [String::new()].into_iter().chain(jobs.iter().map(|job| job.name.clone())).collect();
    let times = table([names].into_iter().chain(engines.iter().map(column)).collect());
    let ratios = ratios(jobs, engines).map(|table| format!("\nRatios of those times:\n\n{table}"));
    format!("Seconds, with peak MiB in brackets:\n\n{times}{}", ratios.unwrap_or_default())
}

fn ratios(jobs: &[Job], engines: &[Engine]) -> Option<String> {
    let groups = || jobs.chunk_by(|a, b| a.group == b.group);
    let mut names = vec![String::new()];
    for group in groups() {
        names.extend(group.iter().map(|job| job.name.clone()));
        names.push(format!("**{}, geometric mean**", group[0].group));
    }

    let mut columns = vec![names];
    for (engine, reference) in engines.iter().flat_map(|it| it.references.iter().map(move |to| (it, to))) {
        let (title, references): (&str, Vec<&Engine>) = match reference {
            Reference::BestColdPeer => ("best cold peer", engines.iter().filter(|it| it.is_cold_peer).collect()),
            Reference::Engine(name) => (name, engines.iter().filter(|it| it.name == *name).collect()),
        };
        let references: Vec<&str> = references.iter().map(|it| &*it.name).collect();
        if references.is_empty() {
            continue;
        }
        let mut column = vec![format!("{} / {title}", engine.name)];
        for group in groups() {
            let ratios: Vec<_> = group.iter().map(|job| Some(job.against_best(&engine.name, &references)?.0)).collect();
            // A mean without the jobs that failed would flatter.
            let logarithms: Option<f64> = ratios.iter().map(|ratio| ratio.map(f64::ln)).sum();
            let mean = logarithms.map(|sum| (sum / group.len() as f64).exp());
            column.extend(ratios.iter().map(|ratio| ratio.map_or("-".into(), |it| format!("{it:.2}"))));
            column.push(mean.map_or("-".into(), |it| format!("**{it:.2}**")));
        }
        columns.push(column);
    }
    (columns.len() > 1).then(|| table(columns))
}

fn table(columns: Vec<Vec<String>>) -> String {
    let rows = match columns.len() > 1 + MAX_COLUMNS {
        true => columns,
        false => (0..columns[0].len()).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect(),
    };
    let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    lines.insert(1, format!("|---|{}\n", "--:|".repeat(rows[0].len() - 1)));
    lines.concat()
}

//! The figures as Markdown.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engines::{Engine, Reference};

/// A table that has more engines than this gets a row for each, and not a column.
const MAX_COLUMNS: usize = 12;

/// The medians of one engine's runs of a job, as `measure --json` has them.
#[derive(Deserialize, Serialize)]
#[serde(untagged)]
pub enum Figures {
    Ran { wall_s: f64, cpu_s: f64, peak_mib: f64 },
    Failed { error: String },
}

#[derive(Serialize)]
pub struct Job {
    pub name: String,
    pub group: String,
    pub figures: BTreeMap<String, Figures>,
}

impl Job {
    /// The seconds and the peak memory, unless the engine failed.
    fn of(&self, engine: &str) -> Option<(f64, f64)> {
        match *self.figures.get(engine)? {
            Figures::Ran { wall_s, peak_mib, .. } => Some((wall_s, peak_mib)),
            Figures::Failed { .. } => None,
        }
    }

    fn ratio(&self, engine: &Engine, references: &[&Engine]) -> Option<f64> {
        let best = references.iter().filter_map(|it| Some(self.of(&it.name)?.0)).reduce(f64::min)?;
        Some(self.of(&engine.name)?.0 / best)
    }
}

/// The times and the memory, then the ratios of times. Jobs of one group must be neighbours.
pub fn markdown(jobs: &[Job], engines: &[Engine]) -> String {
    let column = |engine: &Engine| {
        let cell = |job: &Job| job.of(&engine.name).map_or("failed".into(), |(s, mib)| format!("{s:.3} ({mib:.0})"));
        [engine.name.clone()].into_iter().chain(jobs.iter().map(cell)).collect()
    };
    let names = [String::new()].into_iter().chain(jobs.iter().map(|job| job.name.clone())).collect();
    let times = table([names].into_iter().chain(engines.iter().map(column)).collect());
    let ratios = ratios(jobs, engines).map(|table| format!("\nRatios of those times:\n\n{table}"));
    format!("Wall seconds, with peak MiB in brackets:\n\n{times}{}", ratios.unwrap_or_default())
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
        let (title, references): (&str, Vec<_>) = match reference {
            Reference::BestColdPeer => ("best cold peer", engines.iter().filter(|it| it.is_cold_peer).collect()),
            Reference::Engine(name) => (name, engines.iter().filter(|it| it.name == *name).collect()),
        };
        if references.is_empty() {
            continue;
        }
        let mut column = vec![format!("{} / {title}", engine.name)];
        for group in groups() {
            let ratios: Vec<_> = group.iter().map(|job| job.ratio(engine, &references)).collect();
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

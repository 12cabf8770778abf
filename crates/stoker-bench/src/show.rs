//! `stoker-bench show`, which is also how `run` ends.

use std::fs;
use std::path::PathBuf;

use anyhow::Context;

use crate::times::{self, JobTimes, distinct};
use crate::{chart, suite, tables};

#[derive(clap::Args)]
pub struct Args {
    /// What `run --save` wrote
    file: PathBuf,
    /// Jobs, or groups of them [default: all]
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Output {
    /// Also draw Stoker's ratios to its peers here, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub fn main(args: &Args) -> anyhow::Result<()> {
    let mut jobs = times::load(&args.file)?;
    suite::select(&mut jobs, &args.jobs, |job| [&job.name, &job.group])?;
    args.output.write(&jobs)
}

impl Output {
    pub fn write(&self, jobs: &[JobTimes]) -> anyhow::Result<()> {
        let method = method(jobs);
        print!("{method}\nTimes are wall seconds, with peak MiB in brackets.\n{}", tables::markdown(jobs));
        if let Some(path) = &self.chart {
            fs::write(path, chart::svg(jobs, &method)).with_context(|| path.display().to_string())?;
        }
        Ok(())
    }
}

fn method(jobs: &[JobTimes]) -> String {
    let finished = jobs.iter().flat_map(|job| &job.series).filter(|series| series.lack.is_none());
    let counts: Vec<usize> = finished.map(|series| series.runs.len()).collect();
    let fewest = counts.iter().min().unwrap_or(&0);
    let or_more = if counts.iter().any(|count| count > fewest) { " or more" } else { "" };
    let conditions = distinct(jobs.iter().flat_map(|job| &job.conditions).map(String::as_str));
    format!("Medians of {fewest}{or_more}; {}.", conditions.join(", "))
}

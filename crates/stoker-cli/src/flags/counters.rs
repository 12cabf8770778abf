//! The flags that select debug counters.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use stoker::counters::{Breakdown, Counters, Fidelity, Format, Options, Pattern};

use crate::files::output::OutputFile;
use crate::flags::values;
use crate::terminal;

#[derive(clap::Args)]
#[command(next_help_heading = "Debug counters (`stoker counters` lists them)")]
#[group(skip)]
pub struct Args {
    /// Count these as the program runs, such as 'opcode/*,call/*'
    #[arg(long, value_name = "PATTERN")]
    counters: Option<Pattern>,
    /// Count these as the program is compiled
    #[arg(long, value_name = "PATTERN")]
    static_counters: Option<Pattern>,
    /// Admit only counters that disturb the program this little, by name or in decibels
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    counter_fidelity: Option<Fidelity>,
    /// Give these counters buckets too
    #[arg(long, value_name = "PATTERN")]
    counter_histograms: Option<Pattern>,
    /// Buckets for each doubling; 0 gives every value its own
    #[arg(long, value_name = "N", default_value_t = Options::default().buckets)]
    counter_buckets: u32,
    /// Split these counters by offset, function or body
    #[arg(long, value_name = "BY=PATTERN")]
    counters_by: Vec<Breakdown>,
    /// Reset the counters once, this long after the start
    #[arg(long, value_name = "SECONDS", value_parser = values::duration)]
    counter_warmup: Option<Duration>,
    /// Insert only the first N sites, to bisect a fault
    #[arg(long, value_name = "N")]
    counter_limit: Option<u64>,
    /// Give these functions no counters
    #[arg(long, value_name = "PATTERN")]
    uninstrumented: Option<Pattern>,
    /// Write the counters here, not to standard error: as text, or by extension as .json or .prom
    #[arg(long, value_name = "FILE")]
    pub counters_out: Option<PathBuf>,
}

impl Args {
    /// Whether any flag about what to count was given.
    pub fn any(&self) -> bool {
        self.options() != Options::default()
    }

    pub fn options(&self) -> Options {
        Options {
            counters: self.counters.clone(),
            static_counters: self.static_counters.clone(),
            min_fidelity: self.counter_fidelity,
            histograms: self.counter_histograms.clone(),
            buckets: self.counter_buckets,
            breakdowns: self.counters_by.clone(),
            warmup: self.counter_warmup,
            site_limit: self.counter_limit,
            uninstrumented: self.uninstrumented.clone(),
        }
    }
}

/// Writes the counters as they stand, to a file or to standard error.
pub struct Reporter {
    pub counters: Counters,
    /// It is held for all of a report, so that an earlier one cannot replace a later.
    output: Mutex<Option<OutputFile>>,
}

impl Reporter {
    pub fn new(counters: Counters, output: Option<OutputFile>) -> Self {
        Self { counters, output: Mutex::new(output) }
    }

    pub fn report(&self) -> anyhow::Result<()> {
        if !self.counters.is_on() {
            terminal::warning("no counter is on; choose some with --counters or --static-counters");
        }
        let output = self.output.lock().expect("no holder panics");
        let report = self.counters.report();
        match &*output {
            Some(file) => file.commit(|out| write!(out, "{}", report.display(Format::for_path(file.path()))))?,
            None => terminal::to_stderr(report),
        }
        Ok(())
    }
}

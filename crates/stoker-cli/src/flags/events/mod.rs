//! Showing what the engine does: as a log, as a Chrome trace, and as a map for `perf`.

mod perf_map;
mod trace;

use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use stoker::policy::{Topic, Topics};
use stoker::{Config, Engine};

use self::trace::Trace;
use crate::files::output;
use crate::terminal;
use crate::terminal::stream::STDERR;

#[derive(clap::Args)]
#[command(next_help_heading = "Watching the engine")]
#[group(skip)]
pub struct Args {
    /// Log these kinds of event, one to a line
    #[arg(long, value_name = "TOPICS", value_delimiter = ',', value_parser = topic())]
    verbose: Vec<Topic>,
    /// Write the log here, not to standard error
    #[arg(long, value_name = "FILE")]
    verbose_out: Option<PathBuf>,
    /// Write the events as a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace_out: Option<PathBuf>,
    /// Write /tmp/perf-PID.map, so that Linux perf names generated code
    #[arg(long)]
    perf_map: bool,
}

fn topic() -> impl TypedValueParser<Value = Topic> {
    let names = Topic::ALL.iter().map(|&(_, name, help)| PossibleValue::new(name).help(help));
    PossibleValuesParser::new(names)
        .map(|name| Topic::ALL.iter().find(|topic| topic.1 == name).expect("it is listed").0)
}

/// What has to be written once the engine has finished.
pub struct Log {
    trace: Option<Trace>,
    /// The first error in writing the log's file. It stops no program.
    failure: Arc<OnceLock<String>>,
}

impl Args {
    pub fn has_outputs(&self) -> bool {
        self.verbose_out.is_some() || self.trace_out.is_some() || self.perf_map
    }

    /// Opens every output, so that one that cannot be written is found before anything runs. The command's inputs must
    /// have been added.
    pub fn subscribe(&self, config: &mut Config) -> anyhow::Result<Log> {
        config.subscribe(Topic::Warnings, |notice| terminal::warning(notice.event()));
        let topics = match &self.verbose[..] {
            [] if self.verbose_out.is_some() => Topic::Hooks.into(),
            topics => Topics::from_iter(topics.iter().copied()),
        };
        // There are none unless `--jit` asks for them.
        let topics = topics | Topic::Listings.into();
        let trace_out = self.trace_out.as_ref().map(|path| output::open(path)).transpose()?;
        // A log is most wanted after a crash, so each line is written as it comes.
        let failure = Arc::<OnceLock<_>>::default();
        match self.verbose_out.clone() {
            Some(path) => {
                let (file, failure) = (output::open_log(&path)?, failure.clone());
                config.subscribe(topics, move |notice| match write_line(&file, notice) {
                    // The reader has seen enough, or the run was stopped and will not wait for it.
                    Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::TimedOut) => {}
                    Err(error) => _ = failure.set(format!("cannot write {}: {error}", path.display())),
                    Ok(()) => {}
                })
            }
            None => config.subscribe(topics, |notice| _ = write_line(&STDERR, notice)),
        };
        if self.perf_map {
            perf_map::subscribe(config)?;
        }
        let trace = trace_out.map(|output| Trace::subscribe(config, topics | Topic::Hooks.into(), output));
        Ok(Log { trace, failure })
    }
}

/// One write, so that the lines of different threads do not mix.
fn write_line(mut out: impl Write, line: impl std::fmt::Display) -> io::Result<()> {
    out.write_all(format!("{line}\n").as_bytes())
}

impl Log {
    /// Shuts the engine down, and writes the trace.
    pub fn finish(self, engine: &Engine) -> anyhow::Result<()> {
        engine.shut_down();
        self.trace.map_or(Ok(()), Trace::save)?;
        self.failure.get().map_or(Ok(()), |failure| Err(anyhow::anyhow!("{failure}")))
    }
}

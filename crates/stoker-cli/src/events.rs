//! Showing what the engine does: as a log, as a Chrome trace, and as a map for `perf`.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use anyhow::{Context, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::{Value, json};
use stoker::policy::{Event, Topic, Topics};
use stoker::{Config, Engine, Notice};
use stoker_report::{OutputFile, printable};

use crate::{output, terminal};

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
pub struct Log(Option<(OutputFile, Trace)>);

type Trace = Arc<Mutex<Vec<(Notice, Thread)>>>;

impl Args {
    /// Opens every output, so that one that cannot be written is found before anything runs.
    pub fn subscribe(&self, config: &mut Config, inputs: &[&Path]) -> anyhow::Result<Log> {
        config.subscribe(Topic::Warnings, |notice| terminal::warning(notice.event()));
        let topics = match &self.verbose[..] {
            [] if self.verbose_out.is_some() => Topic::Hooks.into(),
            topics => Topics::from_iter(topics.iter().copied()),
        };
        // There are none unless `--jit` asks for them.
        let topics = topics | Topic::Listings.into();
        let open = |path: &PathBuf| output::open(path, inputs.iter().copied());
        let trace_out = self.trace_out.as_ref().map(open).transpose()?;
        // A log is most wanted after a crash, so each line is written as it comes.
        match &self.verbose_out {
            Some(path) => {
                open(path)?;
                let file = create_log(path).with_context(|| format!("cannot write {}", path.display()))?;
                config.subscribe(topics, move |notice| write_line(&file, notice))
            }
            None => config.subscribe(topics, |notice| write_line(io::stderr(), notice)),
        };
        if self.perf_map {
            subscribe_perf_map(config, inputs)?;
        }
        let Some(output) = trace_out else { return Ok(Log(None)) };
        let trace = Trace::default();
        let events = trace.clone();
        config.subscribe(topics | Topic::Hooks.into(), move |notice| {
            events.lock().expect("no holder panics").push((notice.clone(), thread::current()));
        });
        Ok(Log(Some((output, trace))))
    }
}

fn identity(about: io::Result<Metadata>) -> Option<(u64, u64)> {
    about.ok().map(|about| (about.dev(), about.ino()))
}

fn is_same(existing: &Path, other: &Path) -> bool {
    identity(existing.metadata()).is_some_and(|existing| Some(existing) == identity(other.metadata()))
}

/// A standard stream, such as `/dev/stderr`, is shared: opened again, it would be written over if it leads to a file.
fn create_log(path: &Path) -> io::Result<File> {
    let streams = [io::stdout().as_fd().try_clone_to_owned(), io::stderr().as_fd().try_clone_to_owned()];
    let mut streams = streams.into_iter().flatten().map(File::from);
    let shared = identity(path.metadata()).and_then(|log| streams.find(|it| identity(it.metadata()) == Some(log)));
    shared.map_or_else(|| File::create(path), Ok)
}

/// One write, so that the lines of different threads do not mix. A log that cannot be written stops no program.
fn write_line(mut out: impl Write, line: impl std::fmt::Display) {
    let _ = out.write_all(format!("{line}\n").as_bytes());
}

fn subscribe_perf_map(config: &mut Config, inputs: &[&Path]) -> anyhow::Result<()> {
    // `perf` looks here and nowhere else. Anyone can write there, so the file must be a new one.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let is_input = inputs.iter().any(|input| is_same(path.as_ref(), input));
    ensure!(!is_input, "will not write {path}: it is one of this command's inputs");
    let _ = std::fs::remove_file(&path);
    let file =
        File::options().append(true).create_new(true).open(&path).with_context(|| format!("cannot write {path}"))?;
    config.subscribe(Topic::Code, move |notice| {
        if let (Event::Installed { tier, code, .. }, Some(name)) = (notice.event(), notice.function_name()) {
            write_line(&file, format_args!("{:x} {:x} {} [{tier}]", code.start, code.len(), printable(&name)));
        }
    });
    Ok(())
}

impl Log {
    /// Shuts the engine down, and writes the trace.
    pub fn finish(self, engine: &Engine) -> anyhow::Result<()> {
        engine.shut_down();
        let Some((output, trace)) = self.0 else { return Ok(()) };
        let events = chrome_trace(&trace.lock().expect("no holder panics"));
        Ok(output.commit(|out| {
            Ok(serde_json::to_writer(out, &json!({ "traceEvents": events, "displayTimeUnit": "ms" }))?)
        })?)
    }
}

/// Work is a complete event (`X`), and all else an instant (`i`). Times are in microseconds.
fn chrome_trace(notices: &[(Notice, Thread)]) -> Vec<Value> {
    let (pid, mut threads, mut events) = (std::process::id(), HashMap::new(), Vec::new());
    for (notice, thread) in notices {
        let next = threads.len() + 1;
        let tid = *threads.entry(thread.id()).or_insert_with(|| {
            let args = json!({ "name": thread.name().unwrap_or("thread") });
            events.push(json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": next, "ts": 0, "args": args }));
            next
        });
        let (event, function) = (notice.event(), notice.function_name());
        let (kind, took) = (event.kind().0, event.duration());
        let mut record = json!({
            "name": function.as_ref().map_or_else(|| kind.to_owned(), |function| format!("{kind} {function}")),
            "cat": kind,
            "ph": if took.is_some() { "X" } else { "i" },
            "ts": notice.time().saturating_sub(took.unwrap_or_default()).as_secs_f64() * 1e6,
            "pid": pid,
            "tid": tid,
            "args": { "event": event.to_string(), "function": function },
        });
        match took {
            Some(took) => record["dur"] = json!(took.as_secs_f64() * 1e6),
            None => record["s"] = json!("t"),
        }
        events.push(record);
    }
    events
}

//! `stoker run`, whose flags and work `stoker profile` shares.

mod component;
mod guest;
mod invoke;
mod limits;
mod link;
mod program;
pub mod wasi;
mod watcher;

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use stoker::Config;

pub use self::guest::admit;
pub use self::program::Program;
use crate::Status;
use crate::files::{inputs, module};
use crate::flags::values::{Dir, Preload, Variable};
use crate::flags::{counters, events, metrics, tuning, wasmtime};
use crate::process::stop::{self, Stop};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Let the program use a folder, under its own name or another
    #[arg(long, value_name = "HOST[::GUEST]", value_parser = OsStringValueParser::new().try_map(Dir::parse))]
    dir: Vec<Dir>,
    /// Let it read a folder, and change nothing there
    #[arg(long, value_name = "HOST[::GUEST]", value_parser = OsStringValueParser::new().try_map(Dir::parse))]
    dir_ro: Vec<Dir>,
    /// Set an environment variable, or pass one on
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = OsStringValueParser::new().try_map(Variable::parse))]
    env: Vec<Variable>,
    /// Call this export with the arguments, and print its results. For a component, write the whole call: 'greet("you")'
    #[arg(long, value_name = "NAME")]
    invoke: Option<String>,
    /// Load a core module first, and offer its exports under NAME
    #[arg(long, value_name = "NAME=MODULE", value_parser = OsStringValueParser::new().try_map(Preload::parse))]
    pub preload: Vec<Preload>,
    /// The program's name for itself [default: the module's base name]
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    argv0: Option<OsString>,
    /// Accept imports that nothing defines
    #[arg(long, value_name = "HOW")]
    unknown_imports: Option<UnknownImports>,
    /// Make every run the same: a virtual clock, seeded randomness, stable file metadata and canonical NaNs
    #[arg(long)]
    deterministic: bool,
    /// Serve the counters and the engine's figures to Prometheus at PORT, on the loopback interface, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = metrics::address)]
    metrics: Option<SocketAddr>,
    /// A module or a component, in the binary or the text format, or - for standard input; then the program's own arguments
    #[arg(required = true, trailing_var_arg = true, value_names = ["MODULE", "ARG"], num_args = 1..)]
    module_and_arguments: Vec<OsString>,
    #[command(flatten)]
    limits: limits::Args,
    #[command(flatten)]
    counters: counters::Args,
    #[command(flatten)]
    tuning: tuning::Args,
    #[command(flatten)]
    events: events::Args,
    #[command(flatten)]
    wasmtime: wasmtime::Args,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum UnknownImports {
    /// Calling one is a trap
    Trap,
    /// They are, or return, zero
    Default,
}

impl Args {
    pub fn module(&self) -> &Path {
        self.module_and_arguments[0].as_ref()
    }

    /// Adds the modules to the command's inputs, with the program's folders, and the files there that its arguments name.
    pub fn add_inputs(&self) {
        inputs::add_module(self.module());
        self.preload.iter().for_each(|preload| inputs::add_module(&preload.path));
        for dir in self.dir.iter().chain(&self.dir_ro) {
            inputs::add_guest_folder(&dir.host);
            self.arguments().iter().flat_map(|argument| dir.files_named_by(argument)).for_each(|it| inputs::add(&it));
        }
    }

    /// Whether each module's name leads to something that could be one.
    pub fn modules_exist(&self) -> bool {
        let mut paths = self.preload.iter().map(|preload| &*preload.path).chain([self.module()]);
        paths.all(|path| module::is_stdin(path) || path.metadata().is_ok_and(|file| !file.is_dir()))
    }

    fn has_outputs(&self) -> bool {
        self.counters.counters_out.is_some() || self.events.has_outputs()
    }

    fn arguments(&self) -> &[OsString] {
        &self.module_and_arguments[1..]
    }

    fn timeout(&self) -> Option<Duration> {
        self.limits.timeout(&self.wasmtime.settings())
    }

    pub fn config(&self) -> Config {
        let mut counters = self.counters.options();
        if self.metrics.is_some() {
            counters.counters = Some(metrics::with_engine_counters(counters.counters));
        }
        let wasmtime = self.wasmtime.settings();
        let mut config = self.tuning.config(&wasmtime);
        self.limits.apply(&wasmtime, config.deterministic(self.deterministic).counters(counters));
        config
    }
}

pub fn main(args: &Args) -> anyhow::Result<Status> {
    if args.has_outputs() {
        args.add_inputs();
    }
    let mut program = Program::load(args, false, args.config().skip_dwarf())?;
    let outcome = program.run()?;
    let status = program.finish(outcome);
    // The process is about to end, which frees this far faster.
    std::mem::forget(program);
    Ok(final_status(status))
}

/// A signal has the last word, even if it came after the program had ended.
pub fn final_status(status: Status) -> Status {
    match stop::requested() {
        Some(Stop::Signal(signal)) => 128 + signal,
        _ => status,
    }
}

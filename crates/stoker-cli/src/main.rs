//! The `stoker` command.

#![forbid(unsafe_code)]

mod cache;
mod compile;
mod counters;
mod diff;
mod events;
mod hints;
mod instrument;
mod merge;
mod metrics;
mod output;
mod profile;
mod progress;
mod report;
mod run;
mod saved;
mod terminal;
mod tuning;
mod validate;
mod wast;

use clap::{Parser, Subcommand};

/// The exit status of the command.
type Status = i32;

/// An error of Stoker's own, as opposed to the guest's. Wrong usage gets 2, from `clap`.
const FAILURE: Status = 1;

/// Runs WebAssembly programs, and says exactly what they executed.
///
/// `stoker MODULE` is short for `stoker run MODULE`.
#[derive(Parser)]
#[command(name = "stoker", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true)]
struct Stoker {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Args,
}

// Building every command's parser would take longer than starting a small program.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run a program
    Run(run::Args),
    /// Run a program, count exactly what it executes, and save the profile
    Profile(profile::Args),
    /// Show a saved profile
    Report(report::Args),
    /// Show what changed between two profiles, and hold it to a budget
    Diff(diff::Args),
    /// Sum the profiles of several runs of one module
    Merge(merge::Args),
    /// Rewrite a module to count by itself on any engine
    Instrument(instrument::Args),
    /// Add branch hints and compilation hints from a profile to a module
    Hints(hints::Args),
    /// List the debug counters
    Counters,
    /// Optimise a module into the code cache ahead of its runs
    Compile(compile::Args),
    /// Look at the code cache, or empty it
    Cache(cache::Args),
    /// List the keys of --jit
    Options,
    /// Check that modules are valid
    Validate(validate::Args),
    /// Run WebAssembly test scripts
    Wast(wast::Args),
}

fn main() {
    let Stoker { command, run } = Stoker::parse();
    let result = match command.unwrap_or(Command::Run(run)) {
        Command::Run(args) => run::main(&args),
        Command::Profile(args) => profile::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Diff(args) => diff::main(&args),
        Command::Merge(args) => merge::main(&args),
        Command::Instrument(args) => instrument::main(&args),
        Command::Hints(args) => hints::main(&args),
        Command::Counters => counters::list(),
        Command::Compile(args) => compile::main(&args),
        Command::Cache(args) => cache::main(&args),
        Command::Options => tuning::list(),
        Command::Validate(args) => Ok(validate::main(&args)),
        Command::Wast(args) => wast::main(&args),
    };
    progress::clear();
    std::process::exit(result.unwrap_or_else(|error| {
        terminal::error(&error);
        FAILURE
    }));
}

//! The `stoker` command.
//!
//! Each folder imports only those after it: `commands`, `run`, `flags`, `files`, `terminal`, `process`.

#![forbid(unsafe_code)]

mod commands;
mod files;
mod flags;
mod process;
mod run;
mod terminal;

use clap::{Parser, Subcommand};

use self::commands::{
    cache, compile, diff, help, hints, instrument, lists, merge, profile, report, serve, validate, wast,
};
use self::terminal::progress;

#[global_allocator]
static ALLOCATOR: stoker::ExitingAllocator = stoker::ExitingAllocator;

/// The exit status of the command.
type Status = i32;

/// An error of Stoker's own, as opposed to the guest's. Wrong usage gets 2, from `clap`.
const FAILURE: Status = 1;

/// Runs WebAssembly programs, and says exactly what they executed.
///
/// `stoker MODULE` is short for `stoker run MODULE`.
#[derive(Parser)]
#[command(name = "stoker", version, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
#[command(arg_required_else_help = true, after_help = help::STOKER)]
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
    /// Run a program: a core module or a component
    #[command(after_help = help::RUN)]
    Run(run::Args),
    /// Run a program, count exactly what it executes, and save the profile
    #[command(after_help = help::PROFILE)]
    Profile(profile::Args),
    /// Serve HTTP with a component, which gets a new instance for each request
    #[command(after_help = help::SERVE)]
    Serve(serve::Args),
    /// Show a saved profile
    #[command(after_help = help::REPORT)]
    Report(report::Args),
    /// Show what changed between two profiles, and hold it to a budget
    #[command(after_help = help::DIFF)]
    Diff(diff::Args),
    /// Sum the profiles of several runs of one program
    #[command(after_help = help::MERGE)]
    Merge(merge::Args),
    /// Rewrite a core module to count by itself on any engine
    #[command(after_help = help::INSTRUMENT)]
    Instrument(instrument::Args),
    /// Add branch hints and compilation hints from a profile to a core module
    #[command(after_help = help::HINTS)]
    Hints(hints::Args),
    /// List the debug counters
    Counters,
    /// Optimise a program into the code cache ahead of its runs
    #[command(after_help = help::COMPILE)]
    Compile(compile::Args),
    /// Look at the code cache, or empty it
    #[command(after_help = help::CACHE)]
    Cache(cache::Args),
    /// List the keys of --jit
    Options,
    /// Check that modules or components are valid
    Validate(validate::Args),
    /// Run WebAssembly test scripts
    #[command(after_help = help::WAST)]
    Wast(wast::Args),
    /// Print a script that lets a shell complete Stoker's commands and flags
    #[command(after_help = help::COMPLETIONS)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write a manual page for each command
    #[command(after_help = help::MANUAL)]
    Manual {
        /// Where to put them, such as ~/.local/share/man/man1
        folder: std::path::PathBuf,
    },
}

fn main() {
    let Stoker { command, run } = Stoker::try_parse().unwrap_or_else(|error| help::with_better_tip(error).exit());
    if command.is_none() {
        help::refuse_mistaken_command(run.module());
    }
    process::survive_file_size_limit();
    let result = match command.unwrap_or(Command::Run(run)) {
        Command::Run(args) => run::main(&args),
        Command::Profile(args) => profile::main(&args),
        Command::Serve(args) => serve::main(&args),
        Command::Report(args) => report::main(&args),
        Command::Diff(args) => diff::main(&args),
        Command::Merge(args) => merge::main(&args),
        Command::Instrument(args) => instrument::main(&args),
        Command::Hints(args) => hints::main(&args),
        Command::Counters => lists::counters(),
        Command::Compile(args) => compile::main(&args),
        Command::Cache(args) => cache::main(&args),
        Command::Options => lists::options(),
        Command::Validate(args) => Ok(validate::main(&args)),
        Command::Wast(args) => wast::main(&args),
        Command::Completions { shell } => help::completions(shell),
        Command::Manual { folder } => help::manual(&folder),
    };
    progress::clear();
    std::process::exit(result.unwrap_or_else(|error| {
        terminal::error(&error);
        FAILURE
    }));
}

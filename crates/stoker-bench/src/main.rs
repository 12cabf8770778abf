//! The benchmark command. Build it and `stoker` together, with `cargo build --release`.

#![forbid(unsafe_code)]

mod chart;
mod engines;
mod packages;
mod process;
mod run;
mod show;
mod suite;
mod tables;
mod throughput;
mod times;
mod turns;

use clap::Parser;

/// Measures Stoker.
#[derive(Parser)]
enum Command {
    /// Fetch real programs, and time Stoker on them beside the other engines that are on PATH
    Run(Box<run::Args>),
    /// Print the tables, and draw the chart, from the times that `run --save` kept
    Show(show::Args),
    /// Compile every function of a module with the baseline compiler, on one thread
    Throughput(throughput::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Run(args) => run::main(&args),
        Command::Show(args) => show::main(&args),
        Command::Throughput(args) => throughput::main(&args),
    }
}

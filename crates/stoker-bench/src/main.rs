//! The benchmark command. Build it and `stoker` together, with `cargo build --release`.

#![forbid(unsafe_code)]

mod chart;
mod engines;
mod harness;
mod slices;
mod tables;
mod throughput;
mod workloads;

use clap::Parser;

/// Measures Stoker.
#[derive(Parser)]
enum Command {
    /// Compile every function of a module with the baseline compiler, on one thread
    Throughput(throughput::Args),
    /// Time the jobs of a folder of workloads, beside the other engines that are on PATH
    Workloads(Box<workloads::Args>),
    #[command(hide = true)]
    Gate(slices::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Throughput(args) => throughput::main(&args),
        Command::Workloads(args) => workloads::main(&args),
        Command::Gate(args) => slices::gate(&args),
    }
}

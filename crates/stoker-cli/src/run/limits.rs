//! The flags that bound a run.

use std::time::Duration;

use stoker::Config;
use stoker_wasi::Threads;

use crate::flags::values::{self, tighter};
use crate::flags::wasmtime::Settings;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
#[group(skip)]
pub struct Args {
    /// Stop the program if it needs more than N instructions
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// Stop the program after this long, such as 500ms, 10s or 2m
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Let the program's memories grow only to this, all together
    #[arg(long, value_name = "MIB", value_parser = values::mebibytes(0..=u32::MAX))]
    max_memory: Option<u32>,
    /// Stop the program if its structs, arrays and exceptions need more than this
    #[arg(long, value_name = "MIB", default_value_t = 2048, value_parser = values::mebibytes(1..=16384))]
    max_heap: u32,
    /// Stop the program if its stack needs more than this [default: a limit on depth, of 524,288 calls]
    #[arg(long, value_name = "MIB", value_parser = values::mebibytes(1..=65536))]
    max_stack: Option<u32>,
    /// Let the program have only N threads at once, besides its main one
    #[arg(long, value_name = "N", default_value_t = Threads::DEFAULT_LIMIT)]
    pub max_threads: usize,
}

impl Args {
    pub fn fuel(&self, wasmtime: &Settings) -> Option<u64> {
        tighter(self.fuel, wasmtime.fuel)
    }

    pub fn timeout(&self, wasmtime: &Settings) -> Option<Duration> {
        tighter(self.timeout, wasmtime.timeout)
    }

    pub fn apply(&self, wasmtime: &Settings, config: &mut Config) {
        config.consume_fuel(self.fuel(wasmtime).is_some());
        config.max_heap(wasmtime.max_heap().unwrap_or(u64::MAX).min(u64::from(self.max_heap) << 20));
        if let Some(mebibytes) = self.max_memory {
            config.max_memory(u64::from(mebibytes) << 20);
        }
        if let Some(mebibytes) = self.max_stack {
            config.max_stack(u64::from(mebibytes) << 20);
        }
    }
}

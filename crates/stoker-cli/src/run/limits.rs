//! The flags that bound a run.

use std::time::Duration;

use stoker::Config;

use crate::flags::values;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
#[group(skip)]
pub struct Args {
    /// Stop the program if it needs more than N instructions
    #[arg(long, value_name = "N")]
    pub fuel: Option<u64>,
    /// Stop the program after this long, such as 500ms, 10s or 2m
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    pub timeout: Option<Duration>,
    /// Let the program's memories grow only to this, all together
    #[arg(long, value_name = "MIB", value_parser = values::mebibytes(0..=u32::MAX))]
    max_memory: Option<u32>,
    /// Stop the program if its structs, arrays and exceptions need more than this
    #[arg(long, value_name = "MIB", default_value_t = 2048, value_parser = values::mebibytes(1..=16384))]
    max_heap: u32,
    /// Stop the program if its stack needs more than this [default: 524,288 calls within 256 MiB, or 65,536 within 2 GiB]
    #[arg(long, value_name = "MIB", value_parser = values::mebibytes(1..=65536))]
    max_stack: Option<u32>,
}

impl Args {
    pub fn apply(&self, config: &mut Config) {
        config.consume_fuel(self.fuel.is_some()).max_heap(u64::from(self.max_heap) << 20);
        if let Some(mebibytes) = self.max_memory {
            config.max_memory(u64::from(mebibytes) << 20);
        }
        if let Some(mebibytes) = self.max_stack {
            config.max_stack(u64::from(mebibytes) << 20);
        }
    }
}

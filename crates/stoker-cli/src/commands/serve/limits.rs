//! The flags that bound a request and a client.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use stoker::Config;
use stoker_wasi_http::Limits;

use crate::flags::values::{self, tighter};
use crate::flags::wasmtime::Settings;

/// In MiB. Without one, each of many guests could take gigabytes by recursion.
const MAX_STACK: u32 = 32;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
#[group(skip)]
pub struct Args {
    /// Stop a request's guest after this long, such as 500ms, 10s or 2m [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Duration>,
    /// Stop it if it needs more than N instructions
    #[arg(long, value_name = "N")]
    fuel: Option<u64>,
    /// Let its memories grow only to this, all together, and likewise its heap
    #[arg(long, value_name = "MIB", default_value_t = (Limits::default().max_memory >> 20) as u32)]
    #[arg(value_parser = values::mebibytes(0..=u32::MAX))]
    max_memory: u32,
    /// Stop it if its stack needs more than this [default: 32]
    #[arg(long, value_name = "MIB", value_parser = values::mebibytes(1..=65536))]
    max_stack: Option<u32>,
    /// Answer 431 if a request's line and headers are larger than this
    #[arg(long, value_name = "BYTES", default_value_t = Limits::default().max_header_size, value_parser = count())]
    max_header_size: usize,
    /// Answer 503 while so many requests are in flight
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_requests, value_parser = count())]
    max_requests: usize,
    /// Accept no connection while so many are open
    #[arg(long, value_name = "N", default_value_t = Limits::default().max_connections, value_parser = count())]
    max_connections: usize,
    /// Close a connection that sends no whole head, or takes none of its response, for this long [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    idle_timeout: Option<Duration>,
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=u64::from(u32::MAX)).into()
}

impl Args {
    pub fn for_server(&self, wasmtime: &Settings) -> Limits {
        let mut limits = Limits::default();
        limits.timeout = tighter(self.timeout, wasmtime.timeout).unwrap_or(limits.timeout);
        limits.fuel = tighter(self.fuel, wasmtime.fuel);
        limits.max_memory = u64::from(self.max_memory) << 20;
        limits.component = wasmtime.component_limits();
        limits.max_header_size = self.max_header_size;
        limits.max_requests = self.max_requests;
        limits.max_connections = self.max_connections;
        limits.idle_timeout = self.idle_timeout.unwrap_or(limits.idle_timeout);
        limits
    }

    pub fn apply(&self, wasmtime: &Settings, deterministic: bool, config: &mut Config) {
        let limits = self.for_server(wasmtime);
        config.consume_fuel(limits.fuel.is_some());
        config.max_heap(wasmtime.max_heap().unwrap_or(u64::MAX).min(limits.max_memory));
        // A deterministic guest has a limit on depth, since its frames' sizes depend on their tiers.
        if let Some(mebibytes) = self.max_stack.or((!deterministic).then_some(MAX_STACK)) {
            config.max_stack(u64::from(mebibytes) << 20);
        }
    }
}

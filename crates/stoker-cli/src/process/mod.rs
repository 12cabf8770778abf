//! This process: what Linux says of it, and whether it has been asked to stop.

pub mod stop;

use std::ffi::c_int;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

fn status(label: &str) -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(label)?.strip_prefix(':')?.trim().into()))
}

/// One of its sizes, such as `VmRSS`.
pub fn bytes(label: &str) -> Option<f64> {
    Some(status(label)?.strip_suffix(" kB")?.parse::<f64>().ok()? * 1024.0)
}

/// Makes a write past `ulimit -f` an error like any other, for Stoker and for a guest. It would otherwise end the process,
/// with no message and its outputs unsaved.
pub fn survive_file_size_limit() {
    _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
}

/// Raises the limit on open files as far as it may. The usual one is 1024, for the sake of programs that use `select`.
pub fn allow_more_descriptors() {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Whether it ignores a signal, as `nohup` has it ignore `SIGHUP`.
pub fn ignores(signal: c_int) -> bool {
    let mask = status("SigIgn").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

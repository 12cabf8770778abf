//! Whether the process has been asked to stop, by a signal or by its timeout.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// `timeout` and terminals signal a process and its group, so one request can arrive twice.
pub const REPEAT_DELAY: Duration = Duration::from_millis(500);

/// The last signal that was caught, or 0.
static SIGNAL: OnceLock<Arc<AtomicUsize>> = OnceLock::new();
/// When the clock started, and how long it may run.
static TIMEOUT: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);

#[derive(Clone, Copy)]
pub enum Stop {
    Timeout(Duration),
    Signal(c_int),
}

/// From now on the signal only asks the process to stop.
pub fn catch(signal: c_int) -> io::Result<()> {
    signal_hook::flag::register_usize(signal, SIGNAL.get_or_init(Arc::default).clone(), signal as usize).map(drop)
}

/// Starts the clock, or starts it again.
pub fn start_clock(timeout: Option<Duration>) {
    *TIMEOUT.lock().expect("no holder panics") = timeout.map(|timeout| (Instant::now(), timeout));
}

fn clock() -> Option<(Instant, Duration)> {
    *TIMEOUT.lock().expect("no holder panics")
}

pub fn time_left() -> Option<Duration> {
    clock().map(|(start, timeout)| timeout.saturating_sub(start.elapsed()))
}

/// Whether a request can come at all. If not, signals end the process by themselves.
pub fn is_possible() -> bool {
    SIGNAL.get().is_some() || clock().is_some()
}

pub fn requested() -> Option<Stop> {
    match SIGNAL.get().map_or(0, |signal| signal.load(SeqCst)) {
        0 => clock().filter(|(start, timeout)| start.elapsed() >= *timeout).map(|(_, timeout)| Stop::Timeout(timeout)),
        signal => Some(Stop::Signal(signal as c_int)),
    }
}

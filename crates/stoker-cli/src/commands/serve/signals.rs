//! What a server does on a signal, and when its counters' warm-up is over.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use stoker::counters::Counters;
use stoker_wasi_http::ServerHandle;

use super::measurements::Measurements;
use crate::process::{self, stop};

pub fn watch(server: ServerHandle, measurements: Arc<Measurements>, counters: &Counters) -> io::Result<()> {
    let mut stopping = vec![SIGINT, SIGTERM];
    // A handler would undo `nohup`.
    stopping.extend((!process::ignores(SIGHUP)).then_some(SIGHUP));
    stopping.iter().try_for_each(|&signal| stop::catch(signal))?;
    let mut signals = Signals::new(stopping.into_iter().chain([SIGUSR1]))?;
    thread::Builder::new().spawn(move || {
        let mut first_request = None;
        for signal in &mut signals {
            if signal == SIGUSR1 {
                measurements.report();
            } else if first_request.get_or_insert_with(Instant::now).elapsed() > stop::REPEAT_DELAY && signal != SIGHUP
            {
                // Whoever asks twice will not wait for the requests.
                _ = emulate_default_handler(signal);
            } else {
                server.shut_down();
            }
        }
    })?;

    if let Some(warmup) = counters.poll_warmup(Duration::ZERO) {
        let counters = counters.clone();
        thread::Builder::new().spawn(move || {
            thread::sleep(warmup);
            counters.poll_warmup(warmup);
        })?;
    }
    Ok(())
}

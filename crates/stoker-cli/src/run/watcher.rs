//! The thread that watches the clock and the signals while a program runs.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use stoker::counters::Counters;
use stoker::{InterruptHandle, Store};
use stoker_wasi::{Cancellation, WasiCtx};

use super::Args;
use crate::{counters, process, terminal};

/// How long a report on request waits for the guest to harvest. One that is asleep has little to add.
const HARVEST_PATIENCE: Duration = Duration::from_secs(1);
/// `timeout` and terminals signal a process and its group, so one request can arrive twice.
const REPEAT_DELAY: Duration = Duration::from_millis(500);

/// Why a program was stopped.
#[derive(Clone, Copy)]
pub enum Stop {
    Timeout(Duration),
    Signal(c_int),
}

enum Event {
    Signal(c_int),
    Finished,
}

pub struct Watcher {
    events: Sender<Event>,
    thread: JoinHandle<Option<Stop>>,
}

struct Watch {
    guest: InterruptHandle,
    cancellation: Cancellation,
    timeout: Option<Duration>,
    counters: Counters,
    counters_out: Option<PathBuf>,
}

impl Watcher {
    pub fn start(args: &Args, store: &Store<WasiCtx>, cancellation: Cancellation) -> anyhow::Result<Self> {
        let (events, inbox) = mpsc::channel();
        // A handler would undo `nohup`.
        let optional = [(!process::ignores(SIGHUP)).then_some(SIGHUP), args.counters.any().then_some(SIGUSR1)];
        let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(optional.into_iter().flatten()))?;
        let forward = events.clone();
        thread::Builder::new().spawn(move || {
            let mut first_stop = None;
            for signal in signals.forever() {
                // Whoever asks twice will not wait for the results to be saved.
                if matches!(signal, SIGINT | SIGTERM)
                    && first_stop.get_or_insert_with(Instant::now).elapsed() > REPEAT_DELAY
                {
                    let _ = emulate_default_handler(signal);
                }
                let _ = forward.send(Event::Signal(signal));
            }
        })?;

        let watch = Watch {
            guest: store.interrupt_handle()?,
            cancellation,
            timeout: args.limits.timeout,
            counters: store.engine().counters().clone(),
            counters_out: args.counters.counters_out.clone(),
        };
        Ok(Self { events, thread: thread::Builder::new().spawn(move || watch.run(&inbox))? })
    }

    /// Says why the program was stopped, if it was.
    pub fn finish(self) -> Option<Stop> {
        let _ = self.events.send(Event::Finished);
        self.thread.join().expect("the watcher does not panic")
    }
}

impl Watch {
    fn run(&self, inbox: &Receiver<Event>) -> Option<Stop> {
        let start = Instant::now();
        let stop = loop {
            let (elapsed, resets) = (start.elapsed(), self.counters.resets());
            let until_warm = self.counters.poll_warmup(elapsed);
            if self.counters.resets() != resets {
                self.guest.harvest(Duration::ZERO);
            }
            if let Some(timeout) = self.timeout.filter(|&timeout| timeout <= elapsed) {
                break Stop::Timeout(timeout);
            }
            let wait = until_warm.into_iter().chain(self.timeout.map(|timeout| timeout - elapsed)).min();
            match inbox.recv_timeout(wait.unwrap_or(Duration::MAX)) {
                Ok(Event::Signal(SIGUSR1)) => self.report(),
                Ok(Event::Signal(signal)) => break Stop::Signal(signal),
                Ok(Event::Finished) | Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => {}
            }
        };
        self.guest.interrupt();
        self.cancellation.cancel();
        Some(stop)
    }

    fn report(&self) {
        self.guest.harvest(HARVEST_PATIENCE);
        if let Err(error) = counters::report(&self.counters, self.counters_out.as_deref()) {
            terminal::error(&error);
        }
    }
}

//! Watching the clock and the signals while a program runs.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGXCPU};
use signal_hook::flag;
use signal_hook::low_level::{emulate_default_handler, pipe};
use stoker::InterruptHandle;
use stoker_wasi::Cancellation;

use super::Args;
use crate::flags::counters::Reporter;
use crate::process::stop::{self, Stop};
use crate::{process, terminal};

/// How long a report on request waits for the guest to harvest. One that is asleep has little to add.
const HARVEST_PATIENCE: Duration = Duration::from_secs(1);

/// Ends a guest's waits. It is a pipe, so that a signal handler can do that too.
pub struct Canceller(PipeWriter);

impl Canceller {
    pub fn new() -> io::Result<(Self, Cancellation)> {
        let (reader, writer) = io::pipe()?;
        Ok((Self(writer), Cancellation::when_readable(reader.into())?))
    }
}

/// Stops a guest when the process is asked to stop, and reports its counters on request.
pub struct Watcher {
    guest: InterruptHandle,
    canceller: Canceller,
    reporter: Arc<Reporter>,
    /// Each signal that is caught writes a byte to this.
    signals: PipeReader,
    wants_report: Arc<AtomicBool>,
    wants_stop: Arc<AtomicBool>,
    has_ended: AtomicBool,
}

impl Watcher {
    pub fn start(
        args: &Args,
        guest: InterruptHandle,
        canceller: Canceller,
        reporter: Arc<Reporter>,
    ) -> io::Result<Arc<Self>> {
        let (signals, signalled) = io::pipe()?;
        let (wants_report, wants_stop, has_ended) = Default::default();
        let watcher = Arc::new(Self { guest, canceller, reporter, signals, wants_report, wants_stop, has_ended });

        let mut stopping = vec![SIGINT, SIGTERM, SIGXCPU];
        // A handler would undo `nohup`.
        stopping.extend((!process::ignores(SIGHUP)).then_some(SIGHUP));
        for &signal in &stopping {
            stop::catch(signal)?;
            // The others repeat by themselves.
            if matches!(signal, SIGINT | SIGTERM) {
                flag::register(signal, watcher.wants_stop.clone())?;
            }
            pipe::register(signal, signalled.try_clone()?)?;
        }
        if args.counters.any() {
            flag::register(SIGUSR1, watcher.wants_report.clone())?;
            pipe::register(SIGUSR1, signalled)?;
        }
        stop::start_clock(args.timeout());

        let shared = watcher.clone();
        if let Err(refusal) = thread::Builder::new().spawn(move || shared.watch()) {
            watcher.leave_to_handlers(stopping)?;
            if args.counters.options().warmup.is_some() {
                terminal::warning(format_args!("the counters include the warm-up, for want of a thread: {refusal}"));
            }
        }
        Ok(watcher)
    }

    /// Says that the guest has ended, so that its counters stay as they are.
    pub fn finish(&self) {
        self.has_ended.store(true, SeqCst);
    }

    /// Without a thread, the signals stop the guest by themselves, and the timeout is one more of them.
    fn leave_to_handlers(&self, mut signals: Vec<c_int>) -> io::Result<()> {
        let timeout = stop::time_left();
        signals.extend(timeout.map(|_| SIGALRM));
        for signal in signals {
            self.guest.interrupt_on_signal(signal)?;
            pipe::register(signal, self.canceller.0.try_clone()?)?;
        }
        if stop::requested().is_some() {
            self.stop_guest();
        }
        timeout.map_or(Ok(()), stoker::raise_alarm_after)
    }

    fn watch(&self) {
        let start = Instant::now();
        while stop::requested().is_none() {
            let is_running = !self.has_ended.load(SeqCst);
            let until_warm = if is_running { self.poll_warmup(start.elapsed()) } else { None };
            self.wait(until_warm.into_iter().chain(stop::time_left()).min());
            if self.wants_report.swap(false, SeqCst) && !self.has_ended.load(SeqCst) {
                self.guest.harvest(HARVEST_PATIENCE);
                self.reporter.report().unwrap_or_else(|error| terminal::error(&error));
            }
        }
        self.stop_guest();

        // Whoever asks twice will not wait for the results to be saved.
        let mut first_request = None;
        loop {
            if self.wants_stop.swap(false, SeqCst)
                && first_request.get_or_insert_with(Instant::now).elapsed() > stop::REPEAT_DELAY
                && let Some(Stop::Signal(signal)) = stop::requested()
            {
                _ = emulate_default_handler(signal);
            }
            self.wait(None);
        }
    }

    fn poll_warmup(&self, elapsed: Duration) -> Option<Duration> {
        let counters = &self.reporter.counters;
        let resets = counters.resets();
        let until_warm = counters.poll_warmup(elapsed);
        if counters.resets() != resets {
            self.guest.harvest(Duration::ZERO);
        }
        until_warm
    }

    /// Waits for a signal, or for at most this long.
    fn wait(&self, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
        if poll(&mut [PollFd::new(&self.signals, PollFlags::IN)], limit.as_ref()) == Ok(1) {
            _ = (&self.signals).read(&mut [0; 64]);
        }
    }

    fn stop_guest(&self) {
        self.guest.interrupt();
        _ = (&self.canceller.0).write(&[0]);
    }
}

//! Loading a program, running it, and saying how it ended.

use std::sync::Arc;

use stoker::{Config, ErrorKind, Module, Store, Trap};
use stoker_report::Ending;

use super::guest::{Guest, Results};
use super::wasi::Host;
use super::watcher::{Canceller, Watcher};
use super::{Args, wasi};
use crate::files::output;
use crate::flags::counters::Reporter;
use crate::flags::events::Log;
use crate::flags::metrics;
use crate::process::stop::{self, Stop};
use crate::terminal;
use crate::{FAILURE, Status};

/// What a shell reports of a program that has aborted.
const TRAPPED: Status = 134;

pub struct Program<'a> {
    args: &'a Args,
    pub store: Store<Host>,
    guest: Guest,
    /// Set if anything may have to stop the program, or to look at it while it runs.
    canceller: Option<Canceller>,
    reporter: Arc<Reporter>,
    log: Option<Log>,
}

/// How a program ended. None of it has been said yet.
pub struct Outcome {
    pub ending: Ending,
    status: Status,
    results: Results,
    /// What went wrong, and the error that has its backtrace.
    failure: Option<(String, anyhow::Error)>,
}

impl<'a> Program<'a> {
    /// Does all that can be found wrong before the program starts. If it `has_results` to save, a signal stops it in
    /// good order.
    pub fn load(args: &'a Args, has_results: bool, config: &mut Config) -> anyhow::Result<Self> {
        // The program's own time starts later. This bounds the wait for a log's reader until then.
        stop::start_clock(args.timeout());
        let counters_out = args.counters.counters_out.as_ref().map(|path| output::open(path)).transpose()?;
        let is_watched = has_results || args.counters.any() || args.timeout().is_some() || args.metrics.is_some();
        let (canceller, cancellation) = is_watched.then(Canceller::new).transpose()?.unzip();
        let log = Some(args.events.subscribe(config)?);
        let wasmtime = args.wasmtime.settings();
        let context = wasi::context(args, &wasmtime, cancellation.as_ref())?;
        let (engine, guest) = Guest::load(args, &wasmtime, config.interruptible(is_watched))?;

        let reporter = Arc::new(Reporter::new(engine.counters().clone(), counters_out));
        let mut store = Store::new(&engine, context);
        store.set_component_limits(wasmtime.component_limits());
        args.limits.fuel(&wasmtime).map(|fuel| store.set_fuel(fuel)).transpose()?;
        args.metrics
            .map(|address| metrics::serve(address, engine.counters(), Arc::new(store.interrupt_handle()?)))
            .transpose()?;
        Ok(Self { args, store, guest, canceller, reporter, log })
    }

    /// Its core modules. Those that are preloaded come first, in order.
    pub fn modules(&self) -> Vec<&Module> {
        self.guest.modules()
    }

    /// Whether there is any function to call, once it is instantiated.
    pub fn has_entry(&self) -> bool {
        self.guest.has_entry(self.args)
    }

    /// Runs the program. It is an error only if it could not be linked. Otherwise the caller saves what matters most, and
    /// then calls [`finish`](Self::finish).
    pub fn run(&mut self) -> anyhow::Result<Outcome> {
        let watcher = match self.canceller.take() {
            Some(it) => Some(Watcher::start(self.args, self.store.interrupt_handle()?, it, self.reporter.clone())?),
            None => None,
        };
        let result = self.guest.run(self.args, &mut self.store);
        watcher.inspect(|watcher| watcher.finish());
        match result {
            Ok(results) => Ok(Outcome { ending: Ending::Returned, status: 0, results, failure: None }),
            Err(error) => Outcome::of_error(error).inspect_err(|_| _ = terminal::succeeded(self.finish_log())),
        }
    }

    /// Writes the trace, the results or the trap, and the counters. One that cannot be written does not hold up the rest.
    pub fn finish(&mut self, outcome: Outcome) -> Status {
        let mut is_written = terminal::succeeded(self.finish_log());
        if let Some((message, error)) = &outcome.failure {
            let backtrace = error.downcast_ref().and_then(stoker::Error::backtrace);
            terminal::error_with_backtrace(format_args!("{error}: {message}"), backtrace);
        }
        is_written &= terminal::succeeded(outcome.results.print(&self.store));
        if self.args.counters.any() || self.args.counters.counters_out.is_some() {
            self.store.harvest();
            self.reporter.counters.warnings().iter().for_each(terminal::warning);
            is_written &= terminal::succeeded(self.reporter.report());
        }
        if is_written { outcome.status } else { FAILURE }
    }

    fn finish_log(&mut self) -> anyhow::Result<()> {
        self.log.take().map_or(Ok(()), |log| log.finish(self.store.engine()))
    }
}

impl Outcome {
    /// Gives the error back if it is not the program's own.
    fn of_error(error: anyhow::Error) -> anyhow::Result<Self> {
        let Some(cause) = error.downcast_ref::<stoker::Error>() else { return Err(error) };
        if let Some(status) = cause.exit_status() {
            let ending = Ending::Exited(status.cast_unsigned());
            return Ok(Self { ending, status, results: Results::default(), failure: None });
        }
        let (message, ending, status) = match (cause.kind(), cause.trap(), stop::requested()) {
            (_, Some(Trap::Interrupted), Some(Stop::Timeout(after))) => {
                (format!("wasm trap: timed out after {}", humantime::format_duration(after)), Ending::TimedOut, TRAPPED)
            }
            (_, Some(Trap::Interrupted), Some(Stop::Signal(signal))) => {
                (format!("interrupted by signal {signal}"), Ending::Interrupted, 128 + signal)
            }
            (_, Some(Trap::OutOfFuel), _) => (format!("wasm trap: {cause}"), Ending::OutOfFuel, TRAPPED),
            (ErrorKind::Trap | ErrorKind::Host, ..) => {
                (format!("wasm trap: {cause}"), Ending::Trapped(cause.to_string()), TRAPPED)
            }
            (ErrorKind::Exception, ..) => (cause.to_string(), Ending::Trapped(cause.to_string()), TRAPPED),
            _ if cause.backtrace().is_some() => (cause.to_string(), Ending::Failed(cause.to_string()), FAILURE),
            _ => return Err(error),
        };
        Ok(Self { ending, status, results: Results::default(), failure: Some((message, error)) })
    }
}

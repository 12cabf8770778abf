//! Loading a program, running it, and saying how it ended.

use std::sync::Arc;

use anyhow::Context;
use stoker::{Config, Engine, ErrorKind, ExternType, Module, Store, Trap, Val};
use stoker_report::Ending;
use stoker_wasi::WasiCtx;

use super::link::{INITIALIZE, Plan};
use super::watcher::{Canceller, Watcher};
use super::{Args, invoke, wasi};
use crate::files::{module, output};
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
    pub store: Store<WasiCtx>,
    plan: Plan,
    /// The arguments of `--invoke`.
    values: Vec<Val>,
    /// Set if anything may have to stop the program, or to look at it while it runs.
    canceller: Option<Canceller>,
    reporter: Arc<Reporter>,
    log: Option<Log>,
}

/// How a program ended. None of it has been said yet.
pub struct Outcome {
    pub ending: Ending,
    status: Status,
    results: Vec<Val>,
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
        let mut engine = Engine::new(config.interruptible(is_watched));
        let wasmtime = args.wasmtime.settings();
        let context = wasi::context(args, &wasmtime, cancellation.as_ref())?;
        let mut plan = Plan::load(args, &wasmtime, &engine)?;
        if plan.needs_yieldpoints() {
            engine = Engine::new(config.interruptible(true));
            plan.move_to(&engine)?;
        }

        let reporter = Arc::new(Reporter::new(engine.counters().clone(), counters_out));
        let mut store = Store::new(&engine, context);
        args.limits.fuel(&wasmtime).map(|fuel| store.set_fuel(fuel)).transpose()?;
        let values = match &args.invoke {
            Some(name) => invoke::arguments(&plan.main, name, args.arguments()),
            None => invoke::check_start(&plan.main).map(|()| Vec::new()),
        };
        let values = values.with_context(|| module::name(args.module()))?;
        args.metrics.map(|address| metrics::serve(address, &store)).transpose()?;
        Ok(Self { args, store, plan, values, canceller, reporter, log })
    }

    /// The modules, in the order in which they are instantiated.
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.plan.modules()
    }

    /// Whether there is any function to call, once the modules are instantiated.
    pub fn has_entry(&self) -> bool {
        let is_start = |(name, ty)| name == "_start" && matches!(ty, ExternType::Func(_));
        self.args.invoke.is_some() || self.plan.main.exports().any(is_start)
    }

    /// Runs the program. It is an error only if it could not be linked. Otherwise the caller saves what matters most, and
    /// then calls [`finish`](Self::finish).
    pub fn run(&mut self) -> anyhow::Result<Outcome> {
        let watcher = match self.canceller.take() {
            Some(it) => Some(Watcher::start(self.args, self.store.interrupt_handle()?, it, self.reporter.clone())?),
            None => None,
        };
        let result = self.execute();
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
        if !outcome.results.is_empty() {
            let mut lines = outcome.results.iter().map(|&it| invoke::display(it, &self.store));
            is_written &=
                terminal::succeeded(terminal::to_stdout(|out| lines.try_for_each(|it| writeln!(out, "{it}"))));
        }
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

    fn execute(&mut self) -> anyhow::Result<Vec<Val>> {
        let args = self.args;
        self.plan.run(&mut self.store, |store, instance| {
            match instance.get_func(store, args.invoke.as_deref().unwrap_or("_start")) {
                // It has just been called, and it may run only once.
                Some(_) if args.invoke.as_deref() == Some(INITIALIZE) => Ok(Vec::new()),
                Some(func) => func.call(store, &self.values),
                None => {
                    let path = module::name(args.module());
                    terminal::warning(format_args!("{path} exports no `_start`; call another function with --invoke"));
                    Ok(Vec::new())
                }
            }
        })
    }
}

impl Outcome {
    /// Gives the error back if it is not the program's own.
    fn of_error(error: anyhow::Error) -> anyhow::Result<Self> {
        let Some(cause) = error.downcast_ref::<stoker::Error>() else { return Err(error) };
        if let Some(status) = cause.exit_status() {
            let ending = Ending::Exited(status.cast_unsigned());
            return Ok(Self { ending, status, results: Vec::new(), failure: None });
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
        Ok(Self { ending, status, results: Vec::new(), failure: Some((message, error)) })
    }
}

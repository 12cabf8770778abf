//! A function's way through the tiers: what its code asks of the engine, and what the policy has the engine do.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use stoker_abi::CompiledFunction;
use stoker_module::Scratch;
use stoker_module::flow::Flow;
use stoker_policy::{Event, Expiry, Facts, FunctionOptions, Method, MethodId, Reaction, Request, Ring, Topic};
use stoker_profile::{Countdown, Countdowns};
use stoker_runtime::{BoxError, CodeKind, Driver, Resume, Store};

use crate::compile::{Failure, tier_name};
use crate::module::ModuleInner;
use crate::{Result, families};

/// A function, as the policy sees it.
struct Function<'a>(&'a ModuleInner, u32);

impl Method for Function<'_> {
    fn id(&self) -> MethodId {
        self.0.method_id(self.1)
    }

    fn name(&self) -> String {
        self.0.parsed().function_name(self.1)
    }

    fn size(&self) -> u32 {
        self.0.parsed().body(self.1).len() as u32
    }

    fn countdowns(&self) -> &Countdowns {
        self.0.code.countdowns(self.1)
    }
}

impl ModuleInner {
    pub fn method_id(&self, function: u32) -> MethodId {
        MethodId { module: self.id, index: function }
    }

    /// Whether the user has asked that a function never be optimised.
    pub fn is_excluded(&self, function: u32) -> bool {
        self.options(function).is_excluded()
    }

    pub fn options(&self, function: u32) -> FunctionOptions {
        self.engine.0.adaptive.options.for_function(|| self.parsed().function_name(function))
    }

    /// Gives a function the code for its first call, unless it has some.
    pub fn compile_first(&self, function: u32) -> Result<()> {
        if self.code.is_compiled(function) {
            return Ok(());
        }
        let (adaptive, method) = (&self.engine.0.adaptive, &Function(self, function));
        let facts = Facts {
            loopy: false,
            hinted_hot: self.parsed().is_hinted_hot(function),
            cache: self.cache_facts(function),
        };
        let initialize = |loopy| {
            let facts = Facts { loopy, ..facts };
            adaptive.consult(|policy, now| policy.initialize(method, facts, policy.initial_count(method, facts, now)))
        };

        // Compiling is how we learn whether a function has a loop. Some skip that code whether they have or not.
        let skips = adaptive.consult(|policy, now| policy.skips_unoptimized(method, facts, now));
        if skips {
            let is_asked =
                adaptive.wants(Topic::Counts) || adaptive.wants(Topic::Hooks) || adaptive.wants(Topic::HookDetails);
            let request = initialize(is_asked && self.has_back_edge(function)?);
            match request.map(|request| self.optimize(request)) {
                Some(Err(Failure::Fatal(error))) => return Err(error),
                Some(_) => {}
                None => drop(self.load_cached(function)),
            }
            if self.code.is_compiled(function) {
                return Ok(());
            }
        }

        let kind = self.engine.0.first_code;
        let install = |compiled: &CompiledFunction| {
            let request = initialize(compiled.loop_expiries().next().is_some());
            self.install(function, compiled, kind).map(|()| request)
        };
        let request = match self.take_ahead(function) {
            Some(compiled) => {
                self.count_event(&families::COMPILE, tier_name(kind));
                self.count_event(&families::CACHE_AHEAD, "");
                install(&compiled)?
            }
            None => self.compile_quickly(function, kind, self.probes(function, kind)?.get(), install)?,
        };
        // The function has code now, so it can do without this.
        let _ = request.map(|request| self.optimize(request));
        Ok(())
    }

    fn has_back_edge(&self, function: u32) -> Result<bool> {
        let flow = Flow::new(self.parsed(), function, &mut Scratch::default())?;
        Ok(flow.graph.edges().any(|edge| flow.is_back_edge(edge)))
    }

    /// Serves a request, from the cache if it can, and tells the policy how that went.
    pub fn optimize(&self, request: Request) -> Result<(), Failure> {
        let (adaptive, function, start) = (&self.engine.0.adaptive, request.method.index, Instant::now());
        if request.entry.is_none() && !self.has_missed(function) && self.load_cached(function) {
            adaptive.consult(|policy, _| policy.withdraw(request));
            return Ok(());
        }
        let kind = request.entry.map_or(CodeKind::Optimized, CodeKind::Loop);
        let busy_before = thread_time();
        let compile = || {
            let probes = self.probes(function, kind)?;
            let compiled = self.compile_well(request, probes.get())?;
            self.install(function, &compiled, kind)?;
            Ok::<_, Failure>((compiled, probes))
        };
        let (compiled, probes) = compile().inspect_err(|failure| {
            adaptive.emit(Event::Failed { request, took: start.elapsed(), reason: failure.reason() });
        })?;
        let busy = thread_time().saturating_sub(busy_before);
        adaptive.emit(Event::Compiled { request, took: start.elapsed(), busy, bytes: compiled.code.len() as u32 });
        match request.entry {
            Some(_) => self.code.countdowns(function).set_remaining(Countdown::Loops, 0),
            None => self.save_code(function, &probes, &compiled),
        }
        Ok(())
    }

    /// Has a function optimised again, if the policy agrees.
    pub fn reoptimize(&self, function: u32) {
        self.engine.0.adaptive.consult(|policy, _| policy.reoptimize(&Function(self, function)));
        self.engine.0.adaptive.dispatch();
    }

    fn expired(&self, function: u32, expiry: Expiry) -> Resume {
        let adaptive = &self.engine.0.adaptive;
        let resume = match adaptive.expired(&Function(self, function), expiry) {
            Reaction::Continue => Resume::Here,
            Reaction::Transfer => return Resume::Optimized,
            Reaction::StartProfile => {
                self.start_profile(function);
                Resume::InBaseline
            }
            Reaction::StopProfile => {
                self.code.stop_profiling(function);
                Resume::InBaseline
            }
            Reaction::Load => {
                self.load_cached(function);
                Resume::Here
            }
        };
        adaptive.dispatch();
        resume
    }
}

/// The processor time that this thread has used.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// Answers the sampler, at a yieldpoint.
pub(crate) fn sample(store: &Store, ring: &mut Ring) {
    let place = |frame: stoker_runtime::Frame| {
        let module = ModuleInner::of(&**store.drivers().nth(frame.module).expect("the frame's module is in its store"));
        (frame, module, module.parsed().function_at(frame.position))
    };
    let mut frames = store.live_frames().map(place);
    let Some(top @ (frame, module, function)) = frames.next() else { return };
    // A function that has only just been entered has used no time, so the sample is its caller's.
    let is_on_back_edge = frame.position != module.parsed().body(function).start;
    // But if this is its first call, the time has gone to compiling it.
    let countdowns = module.code.countdowns(function);
    let is_new = !frame.optimized && countdowns.remaining(Countdown::Entries) == countdowns.budget(Countdown::Entries);
    match if is_on_back_edge { Some(top) } else { frames.next().filter(|_| !is_new) } {
        Some((frame, module, function)) if !frame.optimized => {
            let (adaptive, at_loop) = (&module.engine.0.adaptive, is_on_back_edge.then_some(frame.position));
            adaptive.consult(|policy, _| policy.sample(ring, &Function(module, function), at_loop));
            adaptive.dispatch();
        }
        _ => ring.miss(1),
    }
}

impl Driver for ModuleInner {
    fn first_call(&self, function: u32) -> Result<(), BoxError> {
        Ok(self.compile_first(function)?)
    }

    fn entry_expired(&self, function: u32) {
        self.expired(function, Expiry::Entry);
    }

    fn loop_expired(&self, function: u32, offset: u32, frame: usize) -> Resume {
        self.expired(function, Expiry::Loop { offset, frame })
    }

    fn loop_transferred(&self, function: u32, offset: u32) {
        self.engine.0.counters.bump(&families::OSR_ENTERED, &[]);
        self.engine.0.adaptive.publish(Event::Transferred { method: self.method_id(function), offset });
    }

    fn guard_missed(&self, function: u32, offset: u32, target: Option<u32>) -> u32 {
        self.note_miss(function, offset, target)
    }

    fn observe(&self, id: u32, value: u64) {
        self.instrumentation.as_ref().expect("only probes observe").observe(&self.engine.0.counters, id, value);
    }

    fn method_at(&self, position: u32) -> MethodId {
        self.method_id(self.parsed().function_at(position))
    }

    fn uncharged(&self, position: u32) -> i64 {
        crate::probes::uncharged(self.parsed(), position)
    }
}

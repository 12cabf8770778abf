//! A function's way through the tiers: what its code asks of the engine, and what the policy has the engine do.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use stoker_abi::CompiledFunction;
use stoker_cache::Miss;
use stoker_module::Scratch;
use stoker_module::flow::Flow;
use stoker_policy::{Event, Expiry, Facts, Method, MethodId, Reaction, Request, Topic};
use stoker_profile::{Countdown, Countdowns};
use stoker_runtime::{CodeKind, Resume};

use super::Jit;
use super::compile::{Failure, kind_of};
use crate::error::Result;
use crate::module::ModuleInner;
use crate::{families, lock};

/// A function, as the policy sees it.
pub(super) struct Function<'a> {
    pub module: &'a ModuleInner,
    pub index: u32,
}

impl Method for Function<'_> {
    fn id(&self) -> MethodId {
        self.module.method_id(self.index)
    }

    fn name(&self) -> String {
        self.module.parsed().function_name(self.index)
    }

    fn size(&self) -> u32 {
        self.module.parsed().body(self.index).len() as u32
    }

    fn countdowns(&self) -> &Countdowns {
        self.module.code().countdowns(self.index)
    }
}

impl Jit {
    pub(super) fn function(&self, index: u32) -> Function<'_> {
        Function { module: &self.module, index }
    }

    fn flow(&self, function: u32) -> Result<Flow> {
        Ok(Flow::new(self.module.parsed(), function, &mut Scratch::default())?)
    }

    /// Gives a function the code for its first call, unless it has some.
    pub fn compile_first(&self, function: u32) -> Result<()> {
        if self.module.code().is_compiled(function) {
            return Ok(());
        }
        let (scheduler, method) = (&self.pipeline.scheduler, &self.function(function));
        let facts = Facts {
            loopy: false,
            hinted_hot: self.module.parsed().is_hinted_hot(function),
            cache: self.cache.as_ref().map(|cache| cache.facts(function)),
        };
        let initialize = |loopy| {
            let facts = Facts { loopy, ..facts };
            scheduler.consult(|policy, now| policy.initialize(method, facts, policy.initial_count(method, facts, now)))
        };

        // Compiling is how we learn whether a function has a loop. Some skip that code whether they have or not.
        if scheduler.consult(|policy, now| policy.skips_unoptimized(method, facts, now)) {
            let topics = [Topic::Counts, Topic::Hooks, Topic::HookDetails];
            let is_asked = topics.into_iter().any(|topic| self.pipeline.log().wants(topic));
            match initialize(is_asked && self.has_back_edge(function)?).map(|request| self.optimize(request)) {
                Some(Err(Failure::Fatal(error))) => return Err(error),
                Some(_) => {}
                None => _ = self.load_cached(function),
            }
            if self.module.code().is_compiled(function) {
                return Ok(());
            }
        }

        let kind = self.pipeline.first_code;
        let install = |compiled: &CompiledFunction| {
            let request = initialize(compiled.loop_expiries().next().is_some());
            self.install_baseline(function, compiled, kind).map(|()| request)
        };
        let request = match self.take_ahead(function) {
            Some(compiled) => install(&compiled)?,
            None => {
                self.compile_baseline(function, kind, self.instrumentation.probes(function, kind)?.get(), install)?
            }
        };
        // The function has code now, so it can do without this.
        let _ = request.map(|request| self.optimize(request));
        Ok(())
    }

    fn has_back_edge(&self, function: u32) -> Result<bool> {
        let flow = self.flow(function)?;
        Ok(flow.graph.edges().any(|edge| flow.is_back_edge(edge)))
    }

    /// Notes a function's first call, and returns its baseline code if that has been compiled ahead.
    fn take_ahead(&self, function: u32) -> Option<CompiledFunction> {
        let (scheduler, cache) = (&self.pipeline.scheduler, self.cache.as_ref()?);
        // Choosing the probes of a counter site creates the counter, which only a call may do.
        if !scheduler.options.ahead() || self.instrumentation.has_sites() {
            return None;
        }
        let code = self.ahead.take(function, || cache.order());
        if self.ahead.claim_thread() {
            scheduler.compile_ahead(self.module.id);
        }
        code.inspect(|_| self.pipeline.count_event(&families::CACHE_AHEAD, ""))
    }

    /// Follows the remembered order until it ends, or enough code is waiting.
    pub(super) fn compile_ahead(&self) {
        let (code, kind) = (self.module.code(), CodeKind::Baseline);
        while let Some(function) = self.ahead.next() {
            if code.is_compiled(function) || self.cache.as_ref().is_some_and(|cache| cache.facts(function).code) {
                continue;
            }
            let probes = self.instrumentation.probes(function, kind);
            let compiled =
                probes.and_then(|it| self.compile_baseline(function, kind, it.get(), |code| Ok(code.clone())));
            // An invalid function is an error only if it is called.
            if let Ok(compiled) = compiled
                && !code.is_compiled(function)
            {
                self.ahead.put(function, compiled);
            }
        }
    }

    /// Serves a request, from the cache if it can, and tells the policy how that went.
    pub(super) fn optimize(&self, request: Request) -> Result<(), Failure> {
        let (scheduler, function, start) = (&self.pipeline.scheduler, request.method.index, Instant::now());
        if request.entry.is_none() && !self.missed_guards.keep_missing(function) && self.load_cached(function) {
            scheduler.consult(|policy, _| policy.withdraw(request));
            return Ok(());
        }
        let busy_before = thread_time();
        let compile = || {
            let probes = self.instrumentation.probes(function, kind_of(request))?;
            let compiled = self.compile_optimized(request, probes.get())?;
            self.install(function, &compiled, kind_of(request))?;
            Ok::<_, Failure>((compiled, probes))
        };
        let (compiled, probes) = compile().inspect_err(|failure| {
            scheduler.emit(Event::Failed { request, took: start.elapsed(), reason: failure.reason() });
        })?;
        let busy = thread_time().saturating_sub(busy_before);
        scheduler.emit(Event::Compiled { request, took: start.elapsed(), busy, bytes: compiled.code.len() as u32 });
        if request.entry.is_some() {
            self.module.code().countdowns(function).set_remaining(Countdown::Loops, 0);
        } else if let Some(cache) = &self.cache
            && cache.save_code(function, &probes, &compiled)
        {
            // Both are stored at once, on the thread that made the code, so that nothing is left to do at exit.
            self.save_profile(cache, function);
        }
        Ok(())
    }

    /// Installs a function's optimised code from the cache, and says whether it could.
    fn load_cached(&self, function: u32) -> bool {
        let (scheduler, method) = (&self.pipeline.scheduler, self.module.method_id(function));
        let Some(cache) = &self.cache else { return false };
        if !scheduler.options.loads_cached() || self.module.options(function).prints_ir() {
            return false;
        }
        let reason = match cache.find_code(function) {
            Ok(code) if self.install(function, &code, CodeKind::Optimized).is_ok() => {
                self.pipeline.count_event(&families::CACHE_HIT, "");
                scheduler.emit(Event::CacheLoaded { method });
                return true;
            }
            Ok(_) => "resources",
            Err(Miss::Absent) => "absent",
            Err(Miss::Stale) => "stale",
            Err(Miss::Damaged) => "damaged",
        };
        self.pipeline.count_event(&families::CACHE_MISS, reason);
        scheduler.emit(Event::CacheMissed { method, reason });
        false
    }

    /// Switches a function to code that fills its method profile, if there is room for one.
    fn start_profile(&self, function: u32) -> Result<()> {
        let kind = CodeKind::Profiled;
        let Some(profile) = self.method_profiles.start(self.module.code(), function, &self.flow(function)?) else {
            return Ok(());
        };
        self.pipeline
            .scheduler
            .emit(Event::Profiling { method: self.module.method_id(function), bytes: profile.bytes });
        let probes = self.instrumentation.probes(function, kind)?.get().with(profile.probes);
        self.compile_baseline(function, kind, &probes, |code| self.install_baseline(function, code, kind))
    }

    /// One of a function's countdowns has expired.
    pub fn expired(&self, function: u32, expiry: Expiry) -> Resume {
        let scheduler = &self.pipeline.scheduler;
        let resume = match scheduler.expired(&self.function(function), expiry) {
            Reaction::Continue => Resume::Here,
            Reaction::Transfer => return Resume::Optimized,
            Reaction::StartProfile => {
                // It can be optimised without.
                let _ = self.start_profile(function);
                Resume::InBaseline
            }
            Reaction::StopProfile => {
                self.module.code().stop_profiling(function);
                Resume::InBaseline
            }
            Reaction::Load => {
                self.load_cached(function);
                Resume::Here
            }
        };
        scheduler.dispatch();
        resume
    }

    /// Optimises a function at once, whatever its counts, so that its next frames are small. It is tried only once.
    pub fn shrink_frames(&self, function: u32) {
        let options = self.module.options(function);
        if !options.is_excluded() && lock(&self.shrunk).insert(function) {
            // The stack can grow if this fails.
            let _ =
                self.optimize(Request { method: self.module.method_id(function), entry: None, level: options.level() });
        }
    }

    pub fn osr_entered(&self, function: u32, offset: u32) {
        self.pipeline.measures.counters.bump(&families::OSR_ENTERED, &[]);
        self.pipeline.log().publish(Event::Transferred { method: self.module.method_id(function), offset });
    }

    /// Takes a report from a function's optimised code, and returns how many misses may pass before the next.
    pub fn guard_missed(&self, function: u32, offset: u32, target: Option<u32>) -> u32 {
        let (scheduler, method) = (&self.pipeline.scheduler, &self.function(function));
        let period = super::misses::period(&scheduler.options);
        let limit = scheduler.options.miss_count(method.size());
        if self.missed_guards.record(function, offset, target, period, limit) {
            scheduler.consult(|policy, _| policy.reoptimize(method));
            scheduler.dispatch();
        }
        period - 1
    }
}

/// The processor time that this thread has used.
fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

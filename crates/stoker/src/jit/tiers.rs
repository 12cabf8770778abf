//! A function's way through the tiers: what its code asks of the engine, and what the policy has the engine do.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use stoker_abi::CompiledFunction;
use stoker_cache::Miss;
use stoker_policy::{Event, Expiry, Facts, Method, MethodId, Reaction, Request, Topic};
use stoker_profile::{Countdown, Countdowns};
use stoker_runtime::{CodeKind, Resume};

use super::Jit;
use super::compile::{Failure, kind_of};
use crate::cache::Member;
use crate::error::Result;
use crate::log::tier_name;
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

    /// Gives a function the code for its first call, unless it has some.
    pub fn compile_first(&self, function: u32) -> Result<()> {
        self.find_first_code(function).map_err(|error| error.in_module(self.module.parsed()))
    }

    fn find_first_code(&self, function: u32) -> Result<()> {
        self.await_batch(function);
        if self.module.code().is_compiled(function) {
            return Ok(());
        }
        let facts = self.facts(function);
        if self.skips_unoptimized(function, facts) && self.optimize_first(function, facts)? {
            return Ok(());
        }
        let kind = self.pipeline.first_code;
        let probes = self.instrumentation.probes(function, kind)?;
        let request = match self.take_waiting(function, &probes) {
            Some(code) => self.install_first(function, facts, &code)?,
            None => self.compile_baseline(function, kind, probes.get(), |code| {
                let request = self.install_first(function, facts, code)?;
                self.pipeline.count_event(&families::COMPILE, tier_name(kind));
                self.keep_baseline(function, &probes, code);
                Ok(request)
            })?,
        };
        // The function has code now, so it can do without this.
        let _ = request.map(|request| self.optimize(request));
        Ok(())
    }

    /// Gives a function that may never be called its best code from the cache. Whatever fails is tried again at a call.
    pub(super) fn install_early(&self, member: Member) {
        let (function, facts) = (member.function, self.facts(member.function));
        let has_code = facts.cache.is_some_and(|cache| cache.code);
        if self.module.code().is_compiled(function) || self.module.options(function).prints_code() {
            return;
        }
        if self.skips_unoptimized(function, facts)
            && (!has_code || self.optimize_first(function, facts).unwrap_or(true))
        {
            return;
        }
        if let Some(code) = member.code_under(&self.instrumentation)
            && let Ok(Some(request)) = self.install_first(function, facts, &code)
        {
            let _ = self.optimize(request);
        }
    }

    fn facts(&self, function: u32) -> Facts {
        let cache = self.cache.as_ref().map(|cache| cache.facts(function));
        Facts { loopy: false, hinted_hot: self.module.parsed().is_hinted_hot(function), cache }
    }

    /// Compiling is how we learn whether a function has a loop. Some skip that code whether they have or not.
    fn skips_unoptimized(&self, function: u32, facts: Facts) -> bool {
        self.pipeline.scheduler.consult(|policy, now| policy.skips_unoptimized(&self.function(function), facts, now))
    }

    fn initialize(&self, function: u32, facts: Facts) -> Option<Request> {
        let (scheduler, method) = (&self.pipeline.scheduler, &self.function(function));
        scheduler.consult(|policy, now| policy.initialize(method, facts, policy.initial_count(method, facts, now)))
    }

    /// Tries to give a function optimised code as its first, and says whether it has any now.
    fn optimize_first(&self, function: u32, facts: Facts) -> Result<bool> {
        let topics = [Topic::Counts, Topic::Hooks, Topic::HookDetails];
        let is_asked = topics.into_iter().any(|topic| self.pipeline.log().wants(topic));
        let loopy = is_asked && self.has_back_edge(function)?;
        match self.initialize(function, Facts { loopy, ..facts }).map(|request| self.optimize(request)) {
            Some(Err(Failure::Fatal(error))) => return Err(error),
            Some(_) => {}
            None => _ = self.load_cached(function),
        }
        Ok(self.module.code().is_compiled(function))
    }

    /// Installs a function's first code, which is not optimised. The policy may want better at once.
    fn install_first(&self, function: u32, facts: Facts, code: &CompiledFunction) -> Result<Option<Request>> {
        let request = self.initialize(function, Facts { loopy: code.loop_expiries().next().is_some(), ..facts });
        self.install(function, code, self.pipeline.first_code).map(|()| request)
    }

    fn has_back_edge(&self, function: u32) -> Result<bool> {
        let flow = self.instrumentation.flow(function)?;
        Ok(flow.graph.edges().any(|edge| flow.is_back_edge(edge)))
    }

    /// Serves a request, from the cache if it can, and tells the policy how that went.
    pub(super) fn optimize(&self, request: Request) -> Result<(), Failure> {
        let (scheduler, function, start) = (&self.pipeline.scheduler, request.method.index, Instant::now());
        if request.entry.is_none() && !self.was_misjudged(function) && self.load_cached(function) {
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
                scheduler.watch_optimized_code();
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

    /// Switches a function to code that fills its method profile, and says whether there was room for one.
    pub(super) fn start_profile(&self, function: u32) -> Result<bool> {
        let (kind, code) = (CodeKind::Profiled, self.module.code());
        let earlier = self.method_profiles.snapshot(code, function).or_else(|| self.cache.as_ref()?.profile(function));
        let Some(profile) = self.method_profiles.start(code, function, &self.instrumentation.flow(function)?, earlier)
        else {
            return Ok(false);
        };
        self.pipeline
            .scheduler
            .emit(Event::Profiling { method: self.module.method_id(function), bytes: profile.bytes });
        let probes = self.instrumentation.probes(function, kind)?.get().with(profile.probes);
        self.compile_baseline(function, kind, &probes, |code| self.install(function, code, kind))?;
        self.pipeline.count_event(&families::COMPILE, tier_name(kind));
        Ok(true)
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

//! Running the compilers for a module, and installing what they make.

use std::panic::{self, AssertUnwindSafe};

use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_optimizer::Level;
use stoker_policy::{Event, Request, Topic};
use stoker_runtime::CodeKind;

use super::advisor::Consultation;
use super::scheduler::Chore;
use super::{Jit, listing};
use crate::error::{CompileError, Result};
use crate::families;
use crate::log::tier_name;

/// Why there is no code.
pub(super) enum Failure {
    /// No tier could run the function.
    Fatal(CompileError),
    /// This compiler will not compile it. The reason is a word for a counter.
    Refused(&'static str),
}

impl From<CompileError> for Failure {
    fn from(error: CompileError) -> Self {
        Self::Fatal(error)
    }
}

impl Failure {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Fatal(CompileError::Invalid(_)) => "invalid",
            Self::Fatal(CompileError::Resource(_)) => "resources",
            Self::Refused(reason) => reason,
        }
    }
}

pub(super) fn kind_of(request: Request) -> CodeKind {
    request.entry.map_or(CodeKind::Optimized, CodeKind::Osr)
}

impl Jit {
    pub(super) fn job<'a>(&'a self, function: u32, probes: &'a Probes) -> Job<'a> {
        let (module, layout) = (self.module.parsed(), self.module.loaded.layout());
        let settings = Settings { yieldpoints: self.has_yieldpoints(), ..self.pipeline.settings };
        Job { module, layout, function, probes, settings }
    }

    pub fn has_yieldpoints(&self) -> bool {
        // Threads must be able to stop each other.
        self.pipeline.settings.yieldpoints || self.module.parsed().has_shared_memory()
    }

    pub(super) fn baseline_settings(&self) -> Settings {
        // A sampler has to find frames that stay in a loop.
        Settings {
            yieldpoints: self.has_yieldpoints() || self.pipeline.scheduler.options.sampler(),
            ..self.pipeline.settings
        }
    }

    /// Compiles unoptimised code, and lends it to `take`.
    pub(super) fn compile_baseline<R>(
        &self,
        function: u32,
        kind: CodeKind,
        probes: &Probes,
        take: impl FnOnce(&CompiledFunction) -> Result<R>,
    ) -> Result<R> {
        let (pipeline, job) =
            (&self.pipeline, Job { settings: self.baseline_settings(), ..self.job(function, probes) });
        if self.module.code().take_call_for_pages() {
            pipeline.scheduler.delegate(self.module.id, Chore::Pages);
        }
        if kind != CodeKind::Portable {
            return pipeline.baseline_compilers.with(Default::default, |baseline| take(baseline.compile(job)?));
        }
        match self.run_cranelift(|cranelift| cranelift.compile(job, Level::Portable)) {
            Ok(compiled) => take(&compiled),
            Err(Failure::Fatal(error)) => Err(error),
            Err(Failure::Refused(reason)) => {
                let name = self.module.parsed().function_name(function);
                Err(CompileError::Resource(format!("cannot compile the function {name:?}: {reason}").into()))
            }
        }
    }

    /// Runs the optimiser.
    pub(super) fn compile_optimized(&self, request: Request, probes: &Probes) -> Result<CompiledFunction, Failure> {
        let (job, advisor) = (self.job(request.method.index, probes), &mut Consultation::new(self, request));
        let compiled = self.run_cranelift(|cranelift| cranelift.optimize(job, request.entry, advisor));
        match &compiled {
            Ok(_) => self.pipeline.count_event(&families::COMPILE, tier_name(kind_of(request))),
            Err(failure) => self.pipeline.count_event(&families::COMPILE_FAILED, failure.reason()),
        }
        compiled
    }

    fn run_cranelift(
        &self,
        run: impl FnOnce(&mut stoker_optimizer::Compiler) -> Result<CompiledFunction, stoker_optimizer::Error>,
    ) -> Result<CompiledFunction, Failure> {
        let new = || stoker_optimizer::Compiler::new(self.pipeline.processor);
        // Cranelift asserts some limits of its own. A compiler that panics is not returned to the pool.
        match panic::catch_unwind(AssertUnwindSafe(|| self.pipeline.cranelift_compilers.with(new, run))) {
            Ok(Ok(compiled)) => Ok(compiled),
            Ok(Err(stoker_optimizer::Error::Module(error))) => Err(Failure::Fatal(error.into())),
            Ok(Err(stoker_optimizer::Error::Refused(refusal))) => Err(Failure::Refused(refusal.name())),
            Err(_) => Err(Failure::Refused("panic")),
        }
    }

    /// A spare core's work: it gets the pages for the next code before the guest's thread has to.
    pub(super) fn populate_code(&self) {
        if self.module.code().populate_ahead() {
            self.pipeline.count_event(&families::PAGES_AHEAD, "");
        }
    }

    /// Places code that a compiler has just made for this function and purpose, or that the cache has vouched for.
    #[expect(unsafe_code, reason = "the runtime has to trust the compilers")]
    pub(super) fn install(&self, function: u32, compiled: &CompiledFunction, kind: CodeKind) -> Result<()> {
        let (scheduler, log, method) = (&self.pipeline.scheduler, self.pipeline.log(), self.module.method_id(function));
        let is_limited = scheduler.options.code_limit().is_some();
        if is_limited {
            let evicted = scheduler.make_room(method, compiled.code.len() as u64);
            (0..evicted).for_each(|_| self.pipeline.count_event(&families::EVICTED, ""));
        }
        // SAFETY: the code is what this method asks for. Its settings are the engine's, from which the runtime has its
        // options, and its slots were committed as they were taken.
        let code = unsafe { self.module.code().install(function, compiled, kind) }?;
        scheduler.emit(Event::Installed { method, tier: tier_name(kind), optimized: kind.is_optimized(), code });
        if log.wants(Topic::Listings) && self.module.options(function).prints_code() {
            listing::print(log, method, "machine code", kind, &listing::disassemble(self.module.parsed(), compiled));
        }
        // It was evicted while this code was being compiled, so nothing would account for the code.
        if is_limited && !scheduler.consult(|policy, _| policy.knows(method)) {
            self.module.code().evict(function);
        }
        Ok(())
    }
}

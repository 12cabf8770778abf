//! Running the compilers for a module, and installing what they make.

use std::panic::{self, AssertUnwindSafe};

use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_counters::{Family, Kind};
use stoker_optimizer::Level;
use stoker_policy::{Event, Request, Topic};
use stoker_runtime::CodeKind;

use crate::advisor::Consultation;
use crate::module::ModuleInner;
use crate::probes::Probed;
use crate::{Error, ErrorKind, Result, families};

/// Why there is no code.
pub(crate) enum Failure {
    /// No tier could run the function.
    Fatal(Error),
    /// This compiler will not compile it. The reason is a word for a counter.
    Refused(&'static str),
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Fatal(error.into())
    }
}

impl Failure {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Fatal(error) if error.kind() == ErrorKind::Module => "invalid",
            Self::Fatal(_) => "resources",
            Self::Refused(reason) => reason,
        }
    }
}

/// What counters and logs call each kind of code.
pub(crate) fn tier_name(kind: CodeKind) -> &'static str {
    match kind {
        CodeKind::Baseline => "baseline",
        CodeKind::Profiled => "profiled",
        CodeKind::Portable => "portable",
        CodeKind::Optimized => "opt",
        CodeKind::Loop(_) => "osr",
    }
}

impl ModuleInner {
    /// The probes for one compilation of a function.
    pub fn probes(&self, function: u32, kind: CodeKind) -> Result<Probed> {
        self.instrumentation.as_ref().map_or(Ok(Probed::NONE), |it| it.probes(self, function, kind))
    }

    /// The probes for a copy of `function` that is inlined in `body`.
    pub fn inlined_probes(&self, function: u32, body: u32, kind: CodeKind) -> Result<Probed> {
        self.instrumentation.as_ref().map_or(Ok(Probed::NONE), |it| it.inlined_probes(self, function, body, kind))
    }

    /// Compiles unoptimised code, and lends it to `take`, which installs it.
    pub fn compile_quickly<R>(
        &self,
        function: u32,
        kind: CodeKind,
        probes: &Probes,
        take: impl FnOnce(&CompiledFunction) -> Result<R>,
    ) -> Result<R> {
        self.compile_uncounted(function, kind, probes, take)
            .inspect(|_| self.count_event(&families::COMPILE, tier_name(kind)))
    }

    /// The same, for code that may never be installed.
    pub fn compile_uncounted<R>(
        &self,
        function: u32,
        kind: CodeKind,
        probes: &Probes,
        take: impl FnOnce(&CompiledFunction) -> Result<R>,
    ) -> Result<R> {
        let engine = &*self.engine.0;
        // A sampler has to find frames that stay in a loop.
        let settings = Settings {
            yieldpoints: engine.settings.yieldpoints || engine.adaptive.options.sampler(),
            ..engine.settings
        };
        let job = Job { module: self.parsed(), layout: self.code.layout(), function, probes, settings };
        match kind {
            CodeKind::Portable => match self.run_cranelift(|cranelift| cranelift.compile(job, Level::Portable)) {
                Ok(compiled) => take(&compiled),
                Err(Failure::Fatal(error)) => Err(error),
                Err(Failure::Refused(reason)) => {
                    let name = self.parsed().function_name(function);
                    Err(Error::new(ErrorKind::Resource, format!("cannot compile the function {name:?}: {reason}")))
                }
            },
            _ => engine.baseline_compilers.with(Default::default, |baseline| take(baseline.compile(job)?)),
        }
    }

    /// Runs the optimiser.
    pub fn compile_well(&self, request: Request, probes: &Probes) -> Result<CompiledFunction, Failure> {
        let job = Job {
            module: self.parsed(),
            layout: self.code.layout(),
            function: request.method.index,
            probes,
            settings: self.engine.0.settings,
        };
        let kind = request.entry.map_or(CodeKind::Optimized, CodeKind::Loop);
        let advisor = &mut Consultation::new(self, request, kind);
        let compiled = self.run_cranelift(|cranelift| cranelift.optimize(job, request.entry, advisor));
        match &compiled {
            Ok(_) => self.count_event(&families::COMPILE, tier_name(kind)),
            Err(failure) => self.count_event(&families::COMPILE_FAILED, failure.reason()),
        }
        compiled
    }

    fn run_cranelift(
        &self,
        run: impl FnOnce(&mut stoker_optimizer::Compiler) -> Result<CompiledFunction, stoker_optimizer::Error>,
    ) -> Result<CompiledFunction, Failure> {
        let engine = &*self.engine.0;
        let new = || stoker_optimizer::Compiler::new(engine.processor());
        // Cranelift asserts some limits of its own. A compiler that panics is not returned to the pool.
        match panic::catch_unwind(AssertUnwindSafe(|| engine.cranelift_compilers.with(new, run))) {
            Ok(Ok(compiled)) => Ok(compiled),
            Ok(Err(stoker_optimizer::Error::Module(error))) => Err(error.into()),
            Ok(Err(stoker_optimizer::Error::Refused(refusal))) => Err(Failure::Refused(refusal.name())),
            Err(_) => Err(Failure::Refused("panic")),
        }
    }

    /// Places code that a compiler has just made for this function and purpose, or that the cache has vouched for.
    #[expect(unsafe_code, reason = "the runtime has to trust the compilers")]
    pub fn install(&self, function: u32, compiled: &CompiledFunction, kind: CodeKind) -> Result<()> {
        let (adaptive, method) = (&self.engine.0.adaptive, self.method_id(function));
        let is_limited = adaptive.options.code_limit().is_some();
        if is_limited {
            self.make_room(function, compiled.code.len() as u64);
        }
        // SAFETY: the code is what this method asks for. Its settings are the engine's, from which every store takes its
        // options, and its slots are among those that every instance is given.
        let code = unsafe { self.code.install(function, compiled, kind) }?;
        adaptive.emit(Event::Installed { method, tier: tier_name(kind), optimized: kind.is_optimized(), code });
        if adaptive.wants(Topic::Listings) && self.options(function).prints_code() {
            self.print(function, "machine code", kind, &self.disassemble(compiled));
        }
        // It was evicted while this code was being compiled, so nothing would account for the code.
        if is_limited && !adaptive.consult(|policy, _| policy.knows(method)) {
            self.code.evict(function);
        }
        Ok(())
    }

    /// Evicts other functions, of any module, if `needed` more bytes would pass the limit.
    fn make_room(&self, function: u32, needed: u64) {
        let (adaptive, spared) = (&self.engine.0.adaptive, self.method_id(function));
        if adaptive.consult(|policy, _| policy.fits(needed)) {
            return;
        }
        let modules = adaptive.modules();
        let find = |id: u64| modules.iter().find(|module| module.0.id == id).map(|module| &module.0.code);
        let evicted = adaptive.consult(|policy, _| {
            let victims =
                policy.evict(needed, |id| Some(find(id.module).filter(|_| id != spared)?.countdowns(id.index)));
            victims.iter().filter_map(|id| find(id.module).inspect(|code| code.evict(id.index))).count()
        });
        (0..evicted).for_each(|_| self.count_event(&families::EVICTED, ""));
    }

    /// Counts what is both something that the compiler did and an event of the run.
    pub fn count_event(&self, family: &Family, part: &str) {
        let counters = &self.engine.0.counters;
        if counters.wants(family) {
            counters.bump(family, &[part]);
            counters
                .add(Kind::Static, family.name(&[part]), family.fidelity(), 1)
                .expect("a family's name is well formed");
        }
    }
}

//! Running the compilers for a module, and answering what its code asks of the engine.

use std::panic::{self, AssertUnwindSafe};

use stoker_counters::{Family, Kind};
use stoker_module::probe::Probes;
use stoker_module::{CompiledFunction, Job};
use stoker_optimizer::Level;
use stoker_policy::Expiry;
use stoker_runtime::{BoxError, CodeKind, Driver, Entry};

use crate::engine::Compiler;
use crate::module::ModuleInner;
use crate::{Error, ErrorKind, Result, families};

/// Why there is no code.
enum Failure {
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

impl ModuleInner {
    pub fn size(&self, function: u32) -> u32 {
        self.parsed().body(function).len() as u32
    }

    /// Gives a function the code for its first call, unless it has some.
    pub fn compile_first(&self, function: u32) -> Result<()> {
        if self.code.is_compiled(function) {
            return Ok(());
        }
        let engine = &*self.engine.0;
        engine.scheduler.options.wind(self.code.countdowns(function), self.size(function));
        let mut result = self.compile(function, engine.first_compiler, None);
        if engine.first_compiler == Compiler::Optimizer && matches!(result, Err(Failure::Refused(_))) {
            result = self.compile(function, Compiler::Portable, None);
        }
        result.map(drop).map_err(|failure| match failure {
            Failure::Fatal(error) => error,
            Failure::Refused(reason) => {
                let name = self.parsed().function_name(function);
                Error::new(ErrorKind::Resource, format!("cannot compile the function {name:?}: {reason}"))
            }
        })
    }

    /// Optimises a function, or one of its loops. If that fails, the function goes on in the code that it has.
    pub fn optimize(&self, function: u32, entry: Option<u32>) -> Option<Entry> {
        self.compile(function, Compiler::Optimizer, entry).ok()
    }

    fn compile(&self, function: u32, compiler: Compiler, entry: Option<u32>) -> Result<Entry, Failure> {
        let engine = &*self.engine.0;
        let probes = self.instrumentation.as_ref().map(|it| it.probes(self, function, compiler)).transpose()?;
        let probes = probes.as_deref().unwrap_or(Probes::NONE);
        let job = Job { module: self.parsed(), function, probes, settings: engine.settings };
        let result = match compiler {
            Compiler::Baseline => engine.baseline_compilers.with(Default::default, |baseline| {
                self.install(function, baseline.compile(job)?, CodeKind::Unoptimized)
            }),
            Compiler::Portable => self.run_cranelift(job, CodeKind::Unoptimized, |it| it.compile(job, Level::Portable)),
            Compiler::Optimizer => match entry {
                None => self.run_cranelift(job, CodeKind::Optimized, |it| it.compile(job, Level::Optimized)),
                Some(offset) => self.run_cranelift(job, CodeKind::Loop, |it| it.compile_loop(job, offset)),
            },
        };
        match result {
            Ok(_) => self.count_compilation(&families::COMPILE, entry.map_or(compiler.name(), |_| "osr")),
            Err(Failure::Refused(reason)) => self.count_compilation(&families::COMPILE_FAILED, reason),
            Err(Failure::Fatal(_)) => self.count_compilation(&families::COMPILE_FAILED, "error"),
        }
        result
    }

    fn run_cranelift(
        &self,
        job: Job<'_>,
        kind: CodeKind,
        run: impl FnOnce(&mut stoker_optimizer::Compiler) -> Result<CompiledFunction, stoker_optimizer::Error>,
    ) -> Result<Entry, Failure> {
        let engine = &*self.engine.0;
        let new = || stoker_optimizer::Compiler::new(engine.processor());
        // Cranelift asserts some limits of its own. A compiler that panics is not returned to the pool.
        match panic::catch_unwind(AssertUnwindSafe(|| engine.cranelift_compilers.with(new, run))) {
            Ok(Ok(compiled)) => self.install(job.function, &compiled, kind),
            Ok(Err(stoker_optimizer::Error::Module(error))) => Err(error.into()),
            Ok(Err(stoker_optimizer::Error::Refused(refusal))) => Err(Failure::Refused(refusal.name())),
            Err(_) => Err(Failure::Refused("panic")),
        }
    }

    #[expect(unsafe_code, reason = "the runtime has to trust the compilers")]
    fn install(&self, function: u32, compiled: &CompiledFunction, kind: CodeKind) -> Result<Entry, Failure> {
        // SAFETY: `compile` has just had this made for this function and purpose. Its settings are the engine's, from
        // which every store takes its options, and its slots are among those that every instance is given.
        Ok(unsafe { self.code.install(function, compiled, kind) }?)
    }

    /// A compilation is both something that the compiler did and an event of the run.
    fn count_compilation(&self, family: &Family, part: &str) {
        let counters = &self.engine.0.counters;
        if counters.wants(family) {
            counters.bump(family, &[part]);
            counters
                .add(Kind::Static, family.name(&[part]), family.fidelity(), 1)
                .expect("a family's name is well formed");
        }
    }
}

impl Driver for ModuleInner {
    fn first_call(&self, function: u32) -> Result<(), BoxError> {
        Ok(self.compile_first(function)?)
    }

    fn entry_expired(&self, function: u32) {
        self.engine.0.scheduler.expired(self, function, Expiry::Entry);
    }

    fn loop_expired(&self, function: u32, offset: u32, frame: usize) -> Option<Entry> {
        let code = self.engine.0.scheduler.expired(self, function, Expiry::Loop { offset, frame });
        code.inspect(|_| self.engine.0.counters.bump(&families::OSR_ENTERED, &[]))
    }

    fn observe(&self, id: u32, value: u64) {
        self.instrumentation.as_ref().expect("only probes observe").observe(&self.engine.0.counters, id, value);
    }

    fn uncharged(&self, position: u32) -> i64 {
        crate::probes::uncharged(self.parsed(), position)
    }
}

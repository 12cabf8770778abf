//! Runs Cranelift.
//!
//! Its passes are called one by one. Those that tidy up after a front end have nothing to do here, and
//! those of our own must come between its optimiser and its instruction selector.

mod arguments;
mod census;
mod frames;
mod output;
mod reload;
mod separate;
mod steps;
pub mod trap_codes;
mod widen;
mod x64;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::{CodegenError, Context};
use stoker_abi::{CompiledFunction, Job};

pub use self::frames::FrameFacts;
use crate::compiler::Translated;
use crate::{Advisor, Level, Processor, Refusal};

pub struct Backend {
    processor: Processor,
    /// By level, and by whether `r15` is the meter. Each is made when it is first needed.
    isas: [[Option<OwnedTargetIsa>; 2]; 2],
    has_jump_erratum: Option<bool>,
    context: Context,
    allocator: regalloc2::Ctx,
}

impl Backend {
    pub fn new(processor: Processor) -> Self {
        Self {
            processor,
            isas: Default::default(),
            has_jump_erratum: None,
            context: Context::new(),
            allocator: Default::default(),
        }
    }

    /// An empty function, to be filled in and then compiled.
    pub fn new_function(&mut self) -> &mut Function {
        self.context.clear();
        &mut self.context.func
    }

    pub fn function(&self) -> &Function {
        &self.context.func
    }

    /// Compiles the function.
    pub fn compile(
        &mut self,
        job: Job<'_>,
        Translated { targets, inlined, frame, level }: Translated,
        advisor: &mut dyn Advisor,
    ) -> Result<CompiledFunction, Refusal> {
        let (context, settings) = (&mut self.context, job.settings);
        let isa = match &mut self.isas[level as usize][usize::from(settings.metered)] {
            Some(isa) => &**isa,
            empty => &**empty.insert(new_isa(self.processor, level, settings.metered).ok_or(Refusal::BackEndFailed)?),
        };
        let control = &mut ControlPlane::default();

        context.flowgraph();
        context.verify_if(isa).map_err(refusal)?;
        if settings.canonical_nans {
            context.canonicalize_nans(isa).map_err(refusal)?;
        }
        if level == Level::Optimized {
            context.egraph_pass(isa, control).map_err(refusal)?;
            steps::test_after_step(&mut context.func);
            widen::widen_indices(&mut context.func, &context.cfg);
        }
        if advisor.tactics().count_ir {
            census::count_instructions(&mut context.func, job, &inlined, advisor);
        }
        context.compute_loop_analysis();
        reload::reload_context(context);
        if settings.exact_traps {
            separate::separate_loads(&mut context.func);
        } else {
            if !inlined.is_empty() {
                separate::separate_frames(&mut context.func, &inlined);
            }
            separate::place_users(&mut context.func);
        }
        context.verify_if(isa).map_err(refusal)?;
        advisor.optimized(&context.func);

        let code = isa.compile_function(&context.func, &context.domtree, &mut self.allocator, false, control);
        let code = code.map_err(refusal)?.apply_params(&context.func.params);
        let frames = frames::convert(&code, frame).ok_or(Refusal::BackEndFailed)?;
        let body = job.module.body(job.function).start;
        let mut compiled = output::convert(&code, &context.func, &targets, frames, body)?;
        if advisor.tactics().relax_branches {
            let spans: Vec<_> = code.buffer.get_srclocs_sorted().iter().map(|span| span.start..span.end).collect();
            let avoids_boundaries = *self.has_jump_erratum.get_or_insert_with(x64::has_jump_erratum);
            let done = x64::relax_branches(&mut compiled, &spans, avoids_boundaries);
            debug_assert!(done.is_some(), "Cranelift's code is not as expected");
        }
        Ok(CompiledFunction { inlined, ..compiled })
    }
}

fn refusal(error: CodegenError) -> Refusal {
    debug_assert!(!matches!(error, CodegenError::Verifier(_)), "{error:?}");
    match error {
        CodegenError::ImplLimitExceeded | CodegenError::CodeTooLarge => Refusal::TooLarge,
        _ => Refusal::BackEndFailed,
    }
}

fn new_isa(processor: Processor, level: Level, metered: bool) -> Option<OwnedTargetIsa> {
    let flag = |on| if on { "true" } else { "false" };
    let mut flags = settings::builder();
    for (name, value) in [
        ("opt_level", if level == Level::Optimized { "speed" } else { "none" }),
        // Even for portable code. The single-pass allocator saves a third of the time, but makes code nearly
        // twice as large, and is quadratic in the number of loops.
        ("regalloc_algorithm", "backtracking"),
        ("enable_verifier", flag(cfg!(debug_assertions))),
        ("enable_pinned_reg", flag(metered)),
        ("preserve_frame_pointers", "true"),
        ("use_colocated_libcalls", "true"),
        ("unwind_info", "false"),
        // The runtime keeps room for the largest frame beyond the stack's limit.
        ("enable_probestack", "false"),
    ] {
        flags.set(name, value).ok()?;
    }
    let builder: isa::Builder = cranelift_native::builder_with_options(processor == Processor::Host).ok()?;
    builder.finish(Flags::new(flags)).ok()
}

//! The compiler's public face, and the order of its stages.

use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_module::Scratch;

use crate::backend::{Backend, Level, Processor, Translated};
use crate::graph::Graph;
use crate::ssa::Plan;
use crate::translate::{self, Entry};
use crate::{Advisor, Error, Refusal, Tactics};

/// The largest body, in bytes, that is optimised. One of this size takes Cranelift several seconds.
const MAX_OPTIMIZED_SIZE: usize = 2 << 20;

/// Compiles functions one after another, reusing its memory. Making one costs almost nothing.
pub struct Compiler {
    scratch: Scratch,
    backend: Backend,
}

impl Compiler {
    /// A compiler for one kind of processor.
    pub fn new(processor: Processor) -> Self {
        Self { scratch: Scratch::default(), backend: Backend::new(processor) }
    }

    /// Validates and compiles a function by itself, with no knowledge of how it runs.
    pub fn compile(&mut self, job: Job<'_>, level: Level) -> Result<CompiledFunction, Error> {
        let advisor = &mut Tactics::default();
        let translated = self.translate(job, level, None, advisor)?;
        Ok(self.backend.compile(job, translated, advisor)?)
    }

    /// Validates and optimises a function. With `osr_offset`, the code takes over a running frame at that loop's header.
    pub fn optimize(
        &mut self,
        job: Job<'_>,
        osr_offset: Option<u32>,
        advisor: &mut dyn Advisor,
    ) -> Result<CompiledFunction, Error> {
        let translated = self.translate(job, Level::Optimized, osr_offset, advisor)?;
        Ok(self.backend.compile(job, translated, advisor)?)
    }

    /// The text of the IR that Cranelift would be given, for the function or for an entry at one of its
    /// loops. It is the same whatever extensions the processor has.
    pub fn ir(
        &mut self,
        job: Job<'_>,
        level: Level,
        osr_offset: Option<u32>,
        advisor: &mut dyn Advisor,
    ) -> Result<String, Error> {
        self.translate(job, level, osr_offset, advisor)?;
        Ok(self.backend.function().to_string())
    }

    fn translate(
        &mut self,
        job: Job<'_>,
        level: Level,
        osr_offset: Option<u32>,
        advisor: &mut dyn Advisor,
    ) -> Result<Translated, Error> {
        let countdowns = job.settings.countdowns && level == Level::Portable;
        let job = Job { settings: Settings { countdowns, ..job.settings }, ..job };
        let mut graph = Graph::build(job, advisor, &mut self.scratch)?;
        if level == Level::Optimized && job.module.body(job.function).len() > MAX_OPTIMIZED_SIZE {
            return Err(Refusal::TooLarge.into());
        }

        let entry = match osr_offset {
            Some(offset) => Entry::Osr(graph.enter_at_loop(offset).ok_or(Refusal::UnsuitableLoop)?),
            None => Entry::Call,
        };
        graph.bypass_empty_nodes();
        if advisor.tactics().thread_jumps {
            graph.thread_jumps();
        }
        graph.sort();

        let plan = Plan::new(&graph);
        // A graph that is too tangled for our own analyses is also too tangled for Cranelift's.
        if plan.is_none() && level == Level::Optimized {
            return Err(Refusal::TooTangled.into());
        }
        let (targets, frame) = translate::translate(self.backend.new_function(), job, &graph, plan.as_ref(), entry);
        let is_replaceable = osr_offset.is_none() && graph.may_be_replaced();
        Ok(Translated { targets, frame, is_replaceable, inlined: graph.inlined, level })
    }
}

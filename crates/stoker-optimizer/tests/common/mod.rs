//! What the tests share.

#![allow(dead_code, reason = "each test program uses its own part")]

use stoker_abi::layout::ContextLayout;
use stoker_abi::probe::Probes;
use stoker_abi::{CompiledFunction, Job, Settings};
use stoker_module::flow::Flow;
use stoker_module::{Module, Opcode, Scratch};
use stoker_optimizer::{Compiler, Level, Processor, Tactics};

/// A module, of which the last function is under test.
pub struct Subject {
    pub module: Module,
    pub layout: ContextLayout,
    pub probes: Probes,
    pub settings: Settings,
}

impl Subject {
    pub fn new(text: &str) -> Self {
        let module = Module::parse(Box::new(wat::parse_str(text).unwrap())).unwrap();
        Self { layout: ContextLayout::new(&module), module, probes: Probes::default(), settings: Settings::default() }
    }

    pub fn job(&self) -> Job<'_> {
        let function = self.module.defined_functions().end - 1;
        Job { module: &self.module, layout: &self.layout, function, probes: &self.probes, settings: self.settings }
    }

    pub fn body(&self) -> std::ops::Range<u32> {
        self.module.body(self.job().function)
    }

    fn flow(&self) -> Flow {
        Flow::new(&self.module, self.job().function, &mut Scratch::default()).unwrap()
    }

    /// The offset of each instruction with this opcode.
    pub fn offsets(&self, opcode: Opcode) -> Vec<u32> {
        self.flow().instrs.iter().filter(|instr| instr.1 == opcode).map(|instr| instr.0).collect()
    }

    /// The offset of each loop.
    pub fn loops(&self) -> Vec<u32> {
        let flow = self.flow();
        flow.loops.iter().map(|&header| flow.offset(header)).collect()
    }

    pub fn ir(&self, level: Level, loop_offset: Option<u32>) -> String {
        compiler()
            .ir(
                self.job(),
                level,
                loop_offset,
                &mut Tactics { thread_jumps: level == Level::Optimized, ..Tactics::default() },
            )
            .unwrap()
    }

    pub fn compile(&self, level: Level) -> CompiledFunction {
        compiler().compile(self.job(), level).unwrap()
    }
}

/// A compiler whose output does not depend on this machine.
pub fn compiler() -> Compiler {
    Compiler::new(Processor::Oldest)
}

//! Where a guest was when it was stopped.

use std::fmt;

use stoker_report::printable;

use crate::Module;

/// A guest's innermost frames, at most 100 of them. Its text is safe for a terminal.
#[derive(Clone, Debug)]
pub struct Backtrace {
    frames: Vec<Frame>,
    depth: usize,
}

/// A function that was under way.
#[derive(Clone, Debug)]
pub struct Frame {
    module: Module,
    offset: u32,
    optimized: bool,
}

impl Backtrace {
    /// `modules` are the store's, in its order.
    pub(super) fn new(modules: &[Module], frames: &[stoker_runtime::Frame], depth: usize) -> Option<Self> {
        let resolve = |frame: &stoker_runtime::Frame| Frame {
            module: modules[frame.module].clone(),
            offset: frame.position,
            optimized: frame.optimized,
        };
        (depth > 0).then(|| Self { frames: frames.iter().map(resolve).collect(), depth })
    }

    pub(super) fn live(store: &stoker_runtime::Store, modules: &[Module]) -> Option<Self> {
        let mut frames = store.live_frames();
        let kept: Vec<_> = frames.by_ref().take(stoker_runtime::BACKTRACE_FRAMES).collect();
        Self::new(modules, &kept, kept.len() + frames.count())
    }

    /// The frames that were kept, from the inside out.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// How many frames there were in all.
    pub fn depth(&self) -> usize {
        self.depth
    }
}

impl Frame {
    /// The function's module.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The function's index there, imports included.
    pub fn function_index(&self) -> u32 {
        self.module.parsed().function_at(self.offset)
    }

    /// The function's demangled name. It is the module's text, and may hold any character.
    pub fn function_name(&self) -> String {
        self.module.parsed().function_name(self.function_index())
    }

    /// The byte offset in the module of the instruction under way.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// Whether the frame was running optimised code.
    pub fn is_optimized(&self) -> bool {
        self.optimized
    }
}

/// One line for each frame, or for each run of like frames.
impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same_module = |a: &Frame, b: &Frame| a.module.inner().id == b.module.inner().id;
        let several_modules = self.frames.chunk_by(same_module).count() > 1;
        let mut number = 0;
        for run in self.frames.chunk_by(|a, b| same_module(a, b) && a.offset == b.offset) {
            let frame = &run[0];
            write!(f, "{number:>5}: {:>#9x}  {}", frame.offset, printable(&frame.function_name()))?;
            if let Some(file) = frame.module.path().and_then(|path| path.file_name()).filter(|_| several_modules) {
                write!(f, " in {}", printable(&file.to_string_lossy()))?;
            }
            if run.len() > 1 {
                write!(f, " ({} times)", run.len())?;
            }
            writeln!(f)?;
            number += run.len();
        }
        if self.depth > number {
            writeln!(f, "       and {} more frames", self.depth - number)?;
        }
        Ok(())
    }
}

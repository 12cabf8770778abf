//! Where a guest was when it was stopped.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use stoker_report::{MAIN_MODULE, printable};

use super::source_lines::{Lookup, SourceLine};
use crate::Module;

/// Goes on under a frame's name, past its number and its offset.
const NEXT_LINE: &str = "\n                  ";

/// A guest's innermost frames, at most 100 of them. Its text is safe for a terminal.
///
/// Source lines are looked up when they are first asked for or displayed, which may read the files that a module keeps them in.
#[derive(Clone, Debug)]
pub struct Backtrace {
    frames: Vec<Frame>,
    depth: usize,
}

/// A function that was under way.
#[derive(Clone)]
pub struct Frame {
    /// Shared by all the frames of a backtrace that are in one module.
    lookup: Arc<Lookup>,
    offset: u32,
    optimized: bool,
}

impl Backtrace {
    /// `modules` are the store's, in its order.
    pub(super) fn new(modules: &[Module], frames: &[stoker_runtime::Frame], depth: usize) -> Option<Self> {
        let mut lookups = BTreeMap::new();
        let resolve = |frame: &stoker_runtime::Frame| {
            let lookup = lookups.entry(frame.module).or_insert_with(|| {
                let offsets = frames.iter().filter(|other| other.module == frame.module).map(|other| other.position);
                Arc::new(Lookup::new(modules[frame.module].clone(), offsets.collect()))
            });
            Frame { lookup: lookup.clone(), offset: frame.position, optimized: frame.optimized }
        };
        (depth > 0).then(|| Self { frames: frames.iter().map(resolve).collect(), depth })
    }

    pub(super) fn live(store: &stoker_runtime::Store, modules: &[Module]) -> Option<Self> {
        let mut frames = store.live_frames();
        let kept: Vec<_> = frames.by_ref().take(stoker_runtime::BACKTRACE_FRAMES).collect();
        Self::new(modules, &kept, kept.len() + frames.count())
    }

    /// That of an error which has unwound one activation, and then another further out.
    ///
    /// A call between components, or of a `realloc`, goes by way of the runtime. To the program it is all one stack.
    pub(super) fn joined(inner: Option<Self>, outer: Option<Self>) -> Option<Self> {
        let Some(mut inner) = inner else { return outer };
        if let Some(outer) = outer.filter(|it| it.frames.iter().any(|frame| frame.module().parsed().is_in_component()))
        {
            inner.depth += outer.depth;
            inner.frames.extend(outer.frames);
            inner.frames.truncate(stoker_runtime::BACKTRACE_FRAMES);
        }
        Some(inner)
    }

    /// The frames that were kept, from the inside out.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// How many frames there were in all.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Why source lines that a module should have are missing, as when its source map is of another build. Each is a sentence
    /// that names a file, and may hold any character.
    pub fn notes(&self) -> Vec<&str> {
        let mut notes = Vec::new();
        for note in self.frames.iter().flat_map(|frame| frame.lookup.notes()) {
            if !notes.contains(&note.as_str()) {
                notes.push(note.as_str());
            }
        }
        notes
    }
}

impl Frame {
    /// The function's module.
    pub fn module(&self) -> &Module {
        &self.lookup.module
    }

    /// The function's index there, imports included.
    pub fn function_index(&self) -> u32 {
        self.module().parsed().function_at(self.offset)
    }

    /// The function's demangled name. It is the module's text, and may hold any character.
    pub fn function_name(&self) -> String {
        self.module().parsed().function_name(self.function_index())
    }

    /// The byte offset in the module of the instruction under way. A component's core module has offsets of its own.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// Whether the frame was running optimised code.
    pub fn is_optimized(&self) -> bool {
        self.optimized
    }

    /// The source of the instruction under way: its line in each function that the guest's compiler inlined there, from the
    /// innermost, and then its line in this function. It is empty if the module has no lines for it.
    pub fn source_lines(&self) -> &[SourceLine] {
        self.lookup.lines(self.offset)
    }

    /// What to call its module, if that needs saying: by its name in a component, or else by its file.
    fn module_label(&self, is_among_others: bool) -> Option<Cow<'_, str>> {
        match self.module().name_in_component() {
            Some(name) => (name != MAIN_MODULE).then(|| name.into()),
            None => self.module().path()?.file_name().filter(|_| is_among_others).map(OsStr::to_string_lossy),
        }
    }

    /// A line of text for each of its source lines, and one for the function if that has none.
    fn descriptions(&self) -> Vec<String> {
        let mut descriptions: Vec<_> = self.source_lines().iter().map(SourceLine::to_string).collect();
        if self.source_lines().last().is_none_or(SourceLine::is_inlined) {
            descriptions.push(printable(&self.function_name()));
        }
        descriptions
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Frame");
        fields.field("module", self.module()).field("offset", &self.offset).field("optimized", &self.optimized).finish()
    }
}

/// One line for each frame, or for each run of like frames, and one more for each function that was inlined there.
impl fmt::Display for Backtrace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let same_module = |a: &Frame, b: &Frame| a.module().inner().id == b.module().inner().id;
        let several_modules = self.frames.chunk_by(same_module).count() > 1;
        let mut number = 0;
        for run in self.frames.chunk_by(|a, b| same_module(a, b) && a.offset == b.offset) {
            let frame = &run[0];
            write!(f, "{number:>5}: {:>#9x}  {}", frame.offset, frame.descriptions().join(NEXT_LINE))?;
            if let Some(module) = frame.module_label(several_modules) {
                write!(f, " in {}", printable(&module))?;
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

//! A profile, joined to whatever can be had of its modules and their source.
//!
//! What needs both counts and code belongs here, such as the count of a line, unless it is particular to one of the `views`.

mod branches;
mod callees;
mod code;
mod costs;
mod coverage;
mod executions;
mod jumps;
mod lines;
mod listing;
mod loops;
mod router;
mod search;
mod texts;
mod traced;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;

use stoker_module::Module;

pub(crate) use self::branches::{Destination, Way, by_destination};
pub(crate) use self::callees::CallCost;
pub(crate) use self::code::Code;
pub(crate) use self::costs::{Called, Cost, Measured};
pub(crate) use self::coverage::{Covered, FileCoverage, FunctionCoverage};
pub(crate) use self::lines::{Excerpt, LineCounts};
pub(crate) use self::listing::Row;
pub use self::search::{Found, functions_matching};
pub(crate) use self::search::{matching, within_module};
pub(crate) use self::texts::SourceText;
use self::texts::Texts;
pub(crate) use self::traced::{Blame, Spent, Traced};
use crate::profile::{CallTree, Callees};
use crate::source::{DebugInfo, SourceFiles, SourceLocation, advice_for_module};
use crate::{FunctionId, FunctionProfile, Metric, NotMeasured, Profile, Stacks};

/// Writes a profile in any format. Every writer that it is given should be buffered.
///
/// The profile is enough by itself. A module adds its instructions, its line table adds lines, and the source adds
/// their text. Whatever of these is missing, damaged or edited is left out, with a [note](Self::take_notes).
pub struct Report<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) sources: SourceFiles,
    modules: Vec<Option<Attached<'a>>>,
    pub(crate) chosen_metric: Option<Metric>,
    call_tree: OnceCell<CallTree<'a>>,
    texts: Texts,
    callees: OnceCell<BTreeMap<FunctionId, Callees>>,
    inclusive: OnceCell<BTreeMap<FunctionId, u64>>,
    notes: RefCell<Vec<String>>,
}

/// The error for a module that a report's profile is not of.
#[derive(Debug, thiserror::Error)]
#[error("it is a different module from those that were profiled")]
#[non_exhaustive]
pub struct NotProfiled;

struct Attached<'a> {
    module: &'a Module,
    debug_info: OnceCell<Option<DebugInfo<'a>>>,
}

impl<'a> Report<'a> {
    /// A report that has no modules yet, and reads source only from `sources`.
    pub fn new(profile: &'a Profile, sources: SourceFiles) -> Self {
        let modules = profile.modules.iter().map(|_| None).collect();
        Self {
            profile,
            sources,
            modules,
            chosen_metric: None,
            call_tree: OnceCell::new(),
            texts: Texts::default(),
            callees: OnceCell::new(),
            inclusive: OnceCell::new(),
            notes: RefCell::default(),
        }
    }

    /// Supplies a module, wherever the profile has it. It is an error if that is nowhere.
    pub fn add_module(&mut self, module: &'a impl AsRef<Module>) -> Result<(), NotProfiled> {
        let (module, known) = (module.as_ref(), &self.profile.modules);
        let indices: Vec<_> = (0..known.len()).filter(|&index| known[index].describes(module)).collect();
        indices.iter().for_each(|&index| self.attach(index, module));
        if indices.is_empty() { Err(NotProfiled) } else { Ok(()) }
    }

    /// Supplies the module at an index of [`Profile::modules`]. The entry there must [describe](crate::ModuleInfo::describes) it.
    pub fn attach(&mut self, index: usize, module: &'a Module) {
        self.modules[index] = Some(Attached { module, debug_info: OnceCell::new() });
    }

    /// Chooses what the text, the page, CSV, folded stacks and the Firefox Profiler's samples show, and what pprof opens on.
    pub fn set_metric(&mut self, metric: Metric) -> Result<(), NotMeasured> {
        self.profile.check_metric(metric)?;
        (self.chosen_metric, self.call_tree) = (Some(metric), OnceCell::new());
        Ok(())
    }

    /// The metric that was [chosen](Self::set_metric), or else the profile's [default](Profile::default_metric).
    pub fn metric(&self) -> Metric {
        self.chosen_metric.unwrap_or_else(|| self.profile.default_metric())
    }

    /// For a view that would otherwise write zeros.
    pub(crate) fn require(&self, metric: Metric) -> io::Result<()> {
        self.profile.check_metric(metric).map_err(io::Error::other)
    }

    /// The calls by which the report's metric was measured.
    pub(crate) fn call_tree(&self) -> &CallTree<'a> {
        self.call_tree.get_or_init(|| self.profile.call_tree(self.metric()))
    }

    /// A node for each chain of calls, and its own cost in the report's metric.
    pub(crate) fn chains(&self) -> (CallTree<'a>, Vec<u64>) {
        self.call_tree().chains(self.profile.amounts(self.metric()))
    }

    /// What has been left out so far, and why, unless a format that has room for notes has already said so.
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = self.notes.take();
        let debug_infos = self.modules.iter().flatten().filter_map(|it| it.debug_info.get()?.as_ref());
        notes.extend(debug_infos.flat_map(DebugInfo::take_notes));
        notes.extend(self.texts.take_notes());
        notes
    }

    /// Records something that a reader of the report should know.
    pub fn note(&self, note: impl Into<String>) {
        let (mut notes, note) = (self.notes.borrow_mut(), note.into());
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    /// For a format that has no room for notes, so that estimates or one part's counts are never taken for the exact whole.
    pub(crate) fn note_caveats(&self) {
        self.profile.caveats().into_iter().for_each(|note| self.note(note));
    }

    /// For a format that is made of stacks.
    pub(crate) fn note_if_without_stacks(&self) {
        if self.metric() == Metric::Instructions && self.profile.stacks.is_none() {
            self.note("each function stands alone, as the profile was not made with --stacks");
        }
    }

    /// For a view of a function's lines. Without this, the body of a loop in Go would look free and its `for` hot.
    pub(crate) fn note_if_lines_are_coarse(&self, id: FunctionId) {
        if self.debug_info(id.module).is_some_and(|it| it.module.is_go()) {
            self.note("Go's table has one line for each basic block, so a statement with no count is counted at a line next to it");
        }
    }

    pub(crate) fn has_module(&self, id: FunctionId) -> bool {
        self.modules.get(id.module as usize).is_some_and(Option::is_some)
    }

    fn debug_info(&self, module: u32) -> Option<&DebugInfo<'a>> {
        let Attached { module, debug_info } = self.modules.get(module as usize)?.as_ref()?;
        debug_info.get_or_init(|| DebugInfo::read(module, &self.sources)).as_ref()
    }

    /// What each function's calls cost. It is empty without stacks.
    pub(crate) fn callees(&self) -> &BTreeMap<FunctionId, Callees> {
        self.callees.get_or_init(|| self.profile.stacks.as_ref().map(Stacks::callees).unwrap_or_default())
    }

    /// The instructions of a function that ran, and with stacks those of all that it called.
    pub(crate) fn inclusive(&self, function: &FunctionProfile) -> u64 {
        let all =
            self.inclusive.get_or_init(|| self.profile.stacks.as_ref().map(Stacks::inclusive).unwrap_or_default());
        // What it executed beyond the bounds of the stacks may have been charged to another.
        all.get(&function.id).map_or(function.instructions, |&all| all.max(function.instructions))
    }

    /// A function's instructions, with their counts and locations. It need not have run.
    pub(crate) fn code(&self, id: FunctionId) -> Option<Code<'a>> {
        let module = self.modules.get(id.module as usize)?.as_ref()?.module;
        let mut code = Code::new(module, id.index, self.profile.function(id))?;
        code.callees = self.callees().get(&id).cloned().unwrap_or_default();
        code.called = code.profile.map_or(0, |function| self.inclusive(function) - function.instructions);
        if let Some(debug_info) = self.debug_info(id.module) {
            code.locations = debug_info.locations(id.index, &code.flow, &self.sources);
            code.columns = code.find_columns(debug_info);
        }
        Some(code)
    }

    /// The same, but only if it has source lines.
    pub(crate) fn code_with_lines(&self, id: FunctionId) -> Option<Code<'a>> {
        self.debug_info(id.module).filter(|debug_info| debug_info.covers(id.index))?;
        self.code(id).filter(|code| !code.locations.all.is_empty())
    }

    /// The locations of one instruction, from the innermost. An offset outside the function has none.
    pub(crate) fn frames(&self, id: FunctionId, offset: u32) -> Vec<SourceLocation> {
        let is_defined = |it: &&DebugInfo<'_>| it.module.defined_functions().contains(&id.index);
        let Some(debug_info) = self.debug_info(id.module).filter(is_defined) else { return Vec::new() };
        let body = debug_info.module.body(id.index);
        let mut frames = if body.contains(&offset) { debug_info.frames(offset, &self.sources) } else { Vec::new() };
        if frames.is_empty() && offset == body.start {
            frames.extend(self.definition(id));
        }
        (1..frames.len()).for_each(|caller| frames[caller - 1].caller = Some(caller));
        frames
    }

    /// The innermost location of one instruction whose source is at hand, or failing that the innermost.
    pub(crate) fn location(&self, id: FunctionId, offset: u32) -> Option<SourceLocation> {
        let frames = self.frames(id, offset);
        frames.iter().find(|location| self.sources.has(&location.file)).or(frames.first()).cloned()
    }

    /// Where a function begins in its source.
    pub(crate) fn definition(&self, id: FunctionId) -> Option<SourceLocation> {
        self.debug_info(id.module)?.definition(id.index, &self.sources)
    }

    /// The index and the line table of each module that has any.
    fn debug_infos(&self) -> impl Iterator<Item = (u32, &DebugInfo<'a>)> {
        (0..self.modules.len() as u32).filter_map(|index| Some((index, self.debug_info(index)?)))
    }

    /// A tool that rewrites a module may leave DWARF behind that describes none of it.
    fn has_lines(&self) -> bool {
        self.debug_infos().any(|(_, it)| it.module.defined_functions().any(|function| it.covers(function)))
    }

    /// The standard libraries bring DWARF of their own, so a program that was compiled without it still has some lines.
    pub(crate) fn note_if_hottest_is_undescribed(&self) {
        let hottest = self.profile.functions.iter().max_by_key(|function| function.instructions).map(|it| it.id);
        self.note_if_has_no_lines(hottest);
    }

    fn note_if_has_no_lines(&self, hottest: Option<FunctionId>) {
        let debug_info = hottest.and_then(|id| self.debug_info(id.module).filter(|it| !it.covers(id.index)));
        if let Some(debug_info) = debug_info.filter(|it| !it.explains_itself()) {
            match self.has_lines() {
                true => self.note(debug_info.advice_for_hottest()),
                false => self.note_if_undescribed(),
            }
        }
    }

    /// Explains the lack of source lines, if a module that is at hand has none.
    pub(crate) fn note_if_undescribed(&self) {
        if self.has_lines() || self.debug_infos().any(|(_, it)| it.explains_itself()) {
            return;
        }
        // Nobody can build a component's shims and adapters again, so its advice is for the module with the most code.
        let attached = self.profile.modules.iter().zip(&self.modules);
        let (in_component, own): (Vec<_>, Vec<_>) = attached
            .filter_map(|(info, attached)| Some((info, attached.as_ref()?.module)))
            .partition(|(info, _)| info.name_in_component.is_some());
        let largest = in_component.into_iter().max_by_key(|(_, module)| module.code_size());
        own.into_iter().chain(largest).for_each(|(_, module)| self.note(advice_for_module(module)));
    }
}

//! A profile, joined to whatever can be had of its modules and their source.

use std::cell::{OnceCell, RefCell};

use stoker_module::Module;

use crate::code::Code;
use crate::source::{DebugInfo, Place, SourceFiles};
use crate::{FunctionId, Profile};

/// Writes a profile in any format. Every writer that it is given should be buffered.
///
/// The profile is enough by itself. A module adds its instructions, the module's DWARF adds lines, and the source adds
/// their text. Whatever of these is missing or damaged is left out, with a [note](Self::take_notes).
pub struct Report<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) sources: SourceFiles,
    modules: Vec<Option<Attached<'a>>>,
    notes: RefCell<Vec<String>>,
}

struct Attached<'a> {
    module: &'a Module,
    debug_info: OnceCell<Option<DebugInfo<'a>>>,
}

impl<'a> Report<'a> {
    /// A report that has no modules yet, and reads source only from `sources`.
    pub fn new(profile: &'a Profile, sources: SourceFiles) -> Self {
        Self { profile, sources, modules: profile.modules.iter().map(|_| None).collect(), notes: RefCell::default() }
    }

    /// Supplies the module at a place in [`Profile::modules`]. The entry there must [describe](crate::ModuleInfo::describes) it.
    pub fn attach(&mut self, place: usize, module: &'a Module) {
        self.modules[place] = Some(Attached { module, debug_info: OnceCell::new() });
    }

    /// What has been left out so far, and why, unless a format that has room for notes has already said so.
    pub fn take_notes(&self) -> Vec<String> {
        let mut notes = self.notes.take();
        if self.modules.iter().flatten().filter_map(|it| it.debug_info.get()?.as_ref()).any(DebugInfo::take_damage) {
            notes.push("the module's DWARF is damaged, so some source lines are missing".into());
        }
        notes.extend(self.sources.take_note());
        notes
    }

    /// Records something that a reader of the report should know.
    pub fn note(&self, note: impl Into<String>) {
        let (mut notes, note) = (self.notes.borrow_mut(), note.into());
        if !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub(crate) fn has_module(&self, id: FunctionId) -> bool {
        self.modules.get(id.module as usize).is_some_and(Option::is_some)
    }

    fn debug_info(&self, module: u32) -> Option<&DebugInfo<'a>> {
        let Attached { module, debug_info } = self.modules.get(module as usize)?.as_ref()?;
        debug_info.get_or_init(|| DebugInfo::new(module)).as_ref()
    }

    /// A function's instructions, with their counts and places. It need not have run.
    pub(crate) fn code(&self, id: FunctionId) -> Option<Code<'a>> {
        let module = self.modules.get(id.module as usize)?.as_ref()?.module;
        let mut code = Code::new(module, id.index, self.profile.function(id))?;
        if let Some(debug_info) = self.debug_info(id.module) {
            code.places = debug_info.places(id.index, &code.flow, &self.sources);
        }
        Some(code)
    }

    /// The same, but only if it has source lines.
    pub(crate) fn code_with_lines(&self, id: FunctionId) -> Option<Code<'a>> {
        self.debug_info(id.module).filter(|debug_info| debug_info.covers(id.index))?;
        self.code(id).filter(|code| !code.places.all.is_empty())
    }

    /// The innermost place of one instruction whose source is at hand, or failing that the innermost.
    pub(crate) fn place(&self, id: FunctionId, offset: u32) -> Option<Place> {
        let frames = self.debug_info(id.module)?.frames(offset, &self.sources);
        frames.iter().find(|place| self.sources.has(&place.file)).or(frames.first()).cloned()
    }

    /// Where a function begins in its source.
    pub(crate) fn home(&self, id: FunctionId) -> Option<Place> {
        self.debug_info(id.module)?.home(id.index, &self.sources)
    }

    /// Every function of the modules that have DWARF, whether or not it ran.
    pub(crate) fn described_functions(&self) -> impl Iterator<Item = FunctionId> {
        let described = (0..self.modules.len() as u32).filter_map(|place| Some((place, self.debug_info(place)?)));
        described.flat_map(|(module, it)| it.module.defined_functions().map(move |index| FunctionId { module, index }))
    }

    /// A tool that rewrites a module may leave DWARF behind that describes none of it.
    fn has_lines(&self) -> bool {
        self.described_functions().any(|id| self.debug_info(id.module).is_some_and(|it| it.covers(id.index)))
    }

    /// The standard libraries bring DWARF of their own, so a program that was compiled without it still has some lines.
    pub(crate) fn note_if_hottest_is_undescribed(&self) {
        let hottest = self.profile.functions.iter().max_by_key(|function| function.instructions).map(|it| it.id);
        if hottest.is_some_and(|id| self.debug_info(id.module).is_some_and(|it| !it.covers(id.index))) {
            match self.has_lines() {
                true => self.note("the hottest function has no DWARF, so its lines are missing; compile it with -g"),
                false => self.note_if_undescribed(),
            }
        }
    }

    /// Explains the lack of source lines, if a module that is at hand has no DWARF.
    pub(crate) fn note_if_undescribed(&self) {
        if self.modules.iter().any(Option::is_some) && !self.has_lines() {
            self.note("the module has no DWARF for its code, so there are no source lines; compile it with -g, and give -g to wasm-opt if that runs");
        }
    }
}

//! Where a module's instructions came from, inlined frames included, with files and functions named as a report names them.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use stoker_module::flow::Flow;
use stoker_module::{Module, demangled};

use super::advice::remedy;
use super::line_table::{Frame, LineTable};
use super::side_files::SideFiles;
use super::source_map::SourceMap;
use super::tables::{Kind, Table};
use super::{Entry, SourceFiles};

/// A source line, as one function's code reaches it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceLocation {
    pub file: Rc<str>,
    pub line: u32,
    /// The function that the line is written in.
    pub function: Rc<str>,
    /// The entry for this copy of that function: the module's own function, or one inlined call.
    pub scope: Option<Entry>,
    /// The call at which that function was inlined, among the same [`SourceLocations`].
    pub caller: Option<usize>,
}

impl SourceLocation {
    /// The file's name and the line, such as `main.c:12`.
    pub fn short(&self) -> String {
        Self::shorten(&self.file, self.line)
    }

    /// The same for any path and line.
    pub fn shorten(path: &str, line: u32) -> String {
        format!("{}:{line}", path.rsplit(['/', '\\']).next().unwrap_or_default())
    }
}

/// A function as its source has it.
pub(crate) struct Declaration {
    pub file: Rc<str>,
    /// A function that the compiler made has none, nor has any in DWARF that holds only line tables.
    pub line: Option<u32>,
    pub name: Rc<str>,
    /// Its name without any scope or arguments.
    pub identifier: Rc<str>,
}

/// The locations of one function's instructions.
#[derive(Default)]
pub(crate) struct SourceLocations {
    /// Each comes after its caller.
    pub all: Vec<SourceLocation>,
    of_instrs: Vec<Option<usize>>,
}

impl SourceLocations {
    /// The innermost location of one of the flow's instructions.
    pub fn of(&self, instr: usize) -> Option<usize> {
        *self.of_instrs.get(instr)?
    }

    /// A location, and then the calls through which it was inlined, from the inside.
    pub fn chain(&self, innermost: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(innermost, |&location| self.all[location].caller)
    }
}

/// One module's lines.
pub(crate) struct DebugInfo<'a> {
    pub module: &'a Module,
    table: Table<'a>,
    /// Whether a table that the module has or names could not be used, in whole or in part.
    has_lost_lines: Cell<bool>,
    notes: RefCell<Vec<String>>,
    files: RefCell<HashMap<String, Rc<str>>>,
    functions: RefCell<HashMap<&'a [u8], Rc<str>>>,
    /// The names of the module's functions, for a table that has none.
    compiled: RefCell<HashMap<u32, Rc<str>>>,
}

impl<'a> DebugInfo<'a> {
    /// `None` if the module has no line table, and names none.
    pub fn read(module: &'a Module, sources: &SourceFiles) -> Option<Self> {
        let mut side_files = SideFiles::new(module, sources);
        let (table, has_lost_table) = (Table::find(&mut side_files), !side_files.notes.is_empty());
        let empty = || Table { holder: String::new(), kind: Kind::SourceMap(SourceMap::empty(module)) };
        let table = table.or_else(|| has_lost_table.then(empty))?;
        let (files, functions, compiled) = Default::default();
        Some(Self {
            module,
            table,
            has_lost_lines: has_lost_table.into(),
            notes: side_files.notes.into(),
            files,
            functions,
            compiled,
        })
    }

    pub fn table(&self) -> &(dyn LineTable<'a> + 'a) {
        &*self.table
    }

    /// The trouble that has been met since this was last asked. Each note names the file that has it.
    pub fn take_notes(&self) -> Vec<String> {
        self.note_damage();
        self.notes.take()
    }

    fn note_damage(&self) {
        if let Some(damage) = self.table().take_damage() {
            self.notes.borrow_mut().push(format!("{}: {damage}", self.table.holder));
            self.has_lost_lines.set(true);
        }
    }

    /// Whether its own notes say why lines are missing, so that advice on how to build would mislead.
    pub fn explains_itself(&self) -> bool {
        self.note_damage();
        self.has_lost_lines.get()
    }

    /// The note for when other functions have lines, and the hottest has none.
    pub fn advice_for_hottest(&self) -> String {
        match self.table.kind {
            Kind::Dwarf(_) => {
                format!(
                    "the hottest function has no DWARF, so its lines are missing; {}",
                    remedy(self.module.producer())
                )
            }
            Kind::SourceMap(_) => "the hottest function is not in the source map, so its lines are missing".into(),
            Kind::Go(_) => "the hottest function has no lines in Go's table".into(),
        }
    }

    /// Whether any of a function has a line.
    pub fn covers(&self, function: u32) -> bool {
        self.rows(function).next().is_some()
    }

    pub fn definition(&self, function: u32, sources: &SourceFiles) -> Option<SourceLocation> {
        self.rows(function).next()?;
        Some(self.location(self.table().definition(function)?, function, sources))
    }

    /// The function that has an entry, if it has one, and a location.
    pub fn declaration(&self, entry: Option<Entry>, within: &SourceLocation, sources: &SourceFiles) -> Declaration {
        // Clang gives a C `main` another symbol, for each signature.
        let is_main = matches!(&*within.function, "__original_main" | "__main_argc_argv" | "__main_void");
        let mut name = if is_main { "main".into() } else { within.function.clone() };
        let plain_name = entry.and_then(|entry| self.table().plain_name(entry));
        let plain_name = plain_name.map_or_else(|| name.clone(), |it| String::from_utf8_lossy(it).into());
        let identifier: Rc<str> = plain_name.split('<').next().unwrap_or_default().into();
        // Rust's older symbols call every closure the same, and DWARF numbers them.
        if let Some(scope) = name.strip_suffix("{{closure}}") {
            name = format!("{scope}{identifier}").into();
        }
        let (file, line) = entry.and_then(|entry| self.table().declared_at(entry)).unzip();
        let file = file.map_or_else(|| within.file.clone(), |file| self.file(&file, sources));
        Declaration { file, line, name, identifier }
    }

    pub fn locations(&self, function: u32, flow: &Flow, sources: &SourceFiles) -> SourceLocations {
        let mut locations = SourceLocations { all: Vec::new(), of_instrs: vec![None; flow.instrs.len()] };
        let mut indices = HashMap::default();
        let mut done = 0;
        for Range { start, end } in self.rows(function) {
            let [first, last] = [start, end].map(|at| flow.instrs.partition_point(|instr| instr.0 < at).max(done));
            if first >= last {
                continue;
            }
            let mut caller = None;
            for frame in self.frames(flow.instrs[first].0, sources).into_iter().rev() {
                let index = indices.entry(SourceLocation { caller, ..frame }).or_insert_with_key(|location| {
                    locations.all.push(location.clone());
                    locations.all.len() - 1
                });
                caller = Some(*index);
            }
            locations.of_instrs[first..last].fill(caller);
            done = last;
        }
        locations
    }

    /// The frames at an offset, from the innermost. Those without a line are left out.
    pub fn frames(&self, offset: u32, sources: &SourceFiles) -> Vec<SourceLocation> {
        let function = self.module.function_at(offset);
        self.table().frames(offset).into_iter().map(|frame| self.location(frame, function, sources)).collect()
    }

    /// Names a frame that is in one of the module's functions.
    pub(super) fn location(&self, frame: Frame<'_, 'a>, within: u32, sources: &SourceFiles) -> SourceLocation {
        let Frame { file, line, symbol, scope, .. } = frame;
        let function = symbol.map_or_else(|| self.compiled(within), |symbol| self.function(symbol));
        SourceLocation { file: self.file(file, sources), line, function, scope, caller: None }
    }

    fn rows(&self, function: u32) -> impl Iterator<Item = Range<u32>> {
        self.module.defined_functions().contains(&function).then(|| self.table().rows(function)).into_iter().flatten()
    }

    fn compiled(&self, function: u32) -> Rc<str> {
        self.compiled.borrow_mut().entry(function).or_insert_with(|| self.module.function_name(function).into()).clone()
    }

    fn file(&self, recorded: &str, sources: &SourceFiles) -> Rc<str> {
        let mut files = self.files.borrow_mut();
        let known = files.get(recorded).cloned();
        known.unwrap_or_else(|| files.entry(recorded.into()).or_insert(sources.remapped(recorded).into()).clone())
    }

    fn function(&self, symbol: &'a [u8]) -> Rc<str> {
        let mut functions = self.functions.borrow_mut();
        functions.entry(symbol).or_insert_with(|| demangled(&String::from_utf8_lossy(symbol)).into()).clone()
    }
}

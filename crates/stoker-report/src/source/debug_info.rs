//! What DWARF says about where instructions came from, inlined frames included.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use stoker_module::dwarf::Reader;
use stoker_module::flow::Flow;
use stoker_module::{Module, demangled};

use super::{Entry, SourceFiles, Units};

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

/// One module's DWARF. Each unit is read when an address in it is first asked about.
pub(crate) struct DebugInfo<'a> {
    pub module: &'a Module,
    pub units: Units<'a>,
    context: Option<addr2line::Context<Reader<'a>>>,
    is_damaged: Cell<bool>,
    files: RefCell<HashMap<String, Rc<str>>>,
    functions: RefCell<HashMap<&'a [u8], Rc<str>>>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(module: &'a Module) -> Option<Self> {
        let (units, context) = (Units::new(module)?, addr2line::Context::from_dwarf(module.dwarf()?).ok());
        // The context passes over a unit that it cannot read, without a word.
        let is_damaged = Cell::new(units.is_damaged || context.is_none());
        Some(Self { module, units, context, is_damaged, files: RefCell::default(), functions: RefCell::default() })
    }

    /// Whether damage has been met since this was last asked.
    pub fn take_damage(&self) -> bool {
        self.is_damaged.take()
    }

    /// Whether any of a function has a line.
    pub fn covers(&self, function: u32) -> bool {
        self.rows(function).next().is_some()
    }

    pub fn definition(&self, function: u32, sources: &SourceFiles) -> Option<SourceLocation> {
        self.rows(function).find_map(|(start, _)| self.frames(start, sources).pop())
    }

    /// The function that has an entry, if it has one, and a location.
    pub fn declaration(&self, entry: Option<Entry>, within: &SourceLocation, sources: &SourceFiles) -> Declaration {
        let string = |name| self.units.string(entry?, name);
        // Clang gives a C `main` another symbol, for each signature.
        let is_main = matches!(&*within.function, "__original_main" | "__main_argc_argv" | "__main_void");
        let mut name = if is_main { "main".into() } else { within.function.clone() };
        let plain_name =
            string(gimli::DW_AT_name).map_or_else(|| name.clone(), |it| String::from_utf8_lossy(it).into());
        let identifier: Rc<str> = plain_name.split('<').next().unwrap_or_default().into();
        // Rust's older symbols call every closure the same, and DWARF numbers them.
        if let Some(scope) = name.strip_suffix("{{closure}}") {
            name = format!("{scope}{identifier}").into();
        }
        let (file, line) = entry.and_then(|entry| self.units.declared_at(entry)).unzip();
        let file = file.map_or_else(|| within.file.clone(), |file| self.file(&file, sources));
        Declaration { file, line, name, identifier }
    }

    pub fn locations(&self, function: u32, flow: &Flow, sources: &SourceFiles) -> SourceLocations {
        let mut locations = SourceLocations { all: Vec::new(), of_instrs: vec![None; flow.instrs.len()] };
        let mut indices = HashMap::new();
        let mut done = 0;
        for (start, end) in self.rows(function) {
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
        let mut locations = Vec::new();
        let address = offset.saturating_sub(self.module.dwarf_base()).into();
        let Some(context) = &self.context else { return locations };
        let Some(mut frames) = self.checked(context.find_frames(address).skip_all_loads()) else { return locations };
        let unit = context.find_dwarf_and_unit(address).skip_all_loads();
        while let Some(frame) = self.checked(frames.next()).flatten() {
            if let Some(addr2line::Location { file: Some(file), line: Some(line @ 1..), .. }) = frame.location {
                let function = match frame.function {
                    Some(function) => self.function(function.name.slice()),
                    None => self.module.function_name(self.module.function_at(offset)).into(),
                };
                let scope = frame.dw_die_offset.zip(unit).and_then(|(it, unit)| it.to_debug_info_offset(&unit.header));
                locations.push(SourceLocation { file: self.file(file, sources), line, function, scope, caller: None });
            }
        }
        locations
    }

    /// The start and end of each stretch of a function that the line table has one row for.
    fn rows(&self, function: u32) -> impl Iterator<Item = (u32, u32)> {
        let base = self.module.dwarf_base();
        let body = self.module.defined_functions().contains(&function).then(|| self.module.body(function));
        let rows = self.context.as_ref().zip(body).and_then(|(context, body)| {
            let rows =
                self.checked(context.find_location_range((body.start - base).into(), (body.end - base).into()))?;
            let offset = move |at: u64| at.saturating_add(base.into()).clamp(body.start.into(), body.end.into()) as u32;
            Some(rows.map(move |(start, length, _)| (offset(start), offset(start.saturating_add(length)))))
        });
        // The rows of a damaged unit simply end. Asking for one address is what tells why.
        if let (Some(context), true) = (&self.context, rows.is_some()) {
            self.checked(context.find_location((self.module.body(function).start - base).into()));
        }
        rows.into_iter().flatten()
    }

    fn checked<T, E>(&self, result: Result<T, E>) -> Option<T> {
        result.inspect_err(|_| self.is_damaged.set(true)).ok()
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

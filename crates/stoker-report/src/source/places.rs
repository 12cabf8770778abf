//! What DWARF says about where instructions came from, inlined frames included.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use stoker_module::dwarf::Reader;
use stoker_module::flow::Flow;
use stoker_module::{Module, demangled};

use super::SourceFiles;

/// A source line, as one function's code reaches it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub file: Rc<str>,
    pub line: u32,
    /// The function that the line is written in.
    pub function: Rc<str>,
    /// The call at which that function was inlined, among the same [`Places`].
    pub caller: Option<usize>,
}

impl Place {
    /// The file's name and the line, such as `main.c:12`.
    pub fn short(&self) -> String {
        format!("{}:{}", self.file.rsplit(['/', '\\']).next().unwrap_or_default(), self.line)
    }
}

/// The places of one function's instructions.
#[derive(Default)]
pub(crate) struct Places {
    /// Each comes after its caller.
    pub all: Vec<Place>,
    of_instrs: Vec<Option<usize>>,
}

impl Places {
    /// The innermost place of one of the flow's instructions.
    pub fn of(&self, instr: usize) -> Option<usize> {
        *self.of_instrs.get(instr)?
    }

    /// A place, and then the calls through which it was inlined, from the inside.
    pub fn chain(&self, innermost: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(innermost, |&place| self.all[place].caller)
    }
}

/// One module's DWARF. Each unit is read when an address in it is first asked about.
pub(crate) struct DebugInfo<'a> {
    pub module: &'a Module,
    context: Option<addr2line::Context<Reader<'a>>>,
    is_damaged: Cell<bool>,
    files: RefCell<HashMap<String, Rc<str>>>,
    functions: RefCell<HashMap<&'a [u8], Rc<str>>>,
}

impl<'a> DebugInfo<'a> {
    pub fn new(module: &'a Module) -> Option<Self> {
        let dwarf = module.dwarf()?;
        // The context passes over a unit that it cannot read, without a word.
        let (mut headers, mut is_damaged) = (dwarf.units(), false);
        while let Ok(Some(header)) = headers.next() {
            is_damaged |= dwarf.unit(header).is_err();
        }
        let context = addr2line::Context::from_dwarf(dwarf).ok();
        let is_damaged = Cell::new(is_damaged || context.is_none());
        Some(Self { module, context, is_damaged, files: RefCell::default(), functions: RefCell::default() })
    }

    /// Whether damage has been met since this was last asked.
    pub fn take_damage(&self) -> bool {
        self.is_damaged.take()
    }

    /// Whether any of a function has a line.
    pub fn covers(&self, function: u32) -> bool {
        self.rows(function).next().is_some()
    }

    pub fn home(&self, function: u32, sources: &SourceFiles) -> Option<Place> {
        self.rows(function).find_map(|(start, _)| self.frames(start, sources).pop())
    }

    pub fn places(&self, function: u32, flow: &Flow, sources: &SourceFiles) -> Places {
        let mut places = Places { all: Vec::new(), of_instrs: vec![None; flow.instrs.len()] };
        let mut known = HashMap::new();
        let mut done = 0;
        for (start, end) in self.rows(function) {
            let [first, last] = [start, end].map(|at| flow.instrs.partition_point(|instr| instr.0 < at).max(done));
            if first < last {
                let frames = self.frames(flow.instrs[first].0, sources).into_iter().rev();
                let innermost = frames.fold(None, |caller, frame| {
                    Some(*known.entry(Place { caller, ..frame }).or_insert_with_key(|place| {
                        places.all.push(place.clone());
                        places.all.len() - 1
                    }))
                });
                places.of_instrs[first..last].fill(innermost);
                done = last;
            }
        }
        places
    }

    /// The frames at an offset, from the innermost. Those without a line are left out.
    pub fn frames(&self, offset: u32, sources: &SourceFiles) -> Vec<Place> {
        let mut places = Vec::new();
        let address = offset.saturating_sub(self.module.dwarf_base()).into();
        let frames = self.context.as_ref().and_then(|it| self.checked(it.find_frames(address).skip_all_loads()));
        let Some(mut frames) = frames else { return places };
        while let Some(frame) = self.checked(frames.next()).flatten() {
            if let Some(addr2line::Location { file: Some(file), line: Some(line @ 1..), .. }) = frame.location {
                let function = match frame.function {
                    Some(function) => self.function(function.name.slice()),
                    None => self.module.function_name(self.module.function_at(offset)).into(),
                };
                places.push(Place { file: self.file(file, sources), line, function, caller: None });
            }
        }
        places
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

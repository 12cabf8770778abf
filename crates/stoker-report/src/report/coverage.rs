//! The counts of whole source files, with the code that never ran.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::HashMap;

use super::{Code, LineCounts, Report};
use crate::source::{DebugInfo, Declaration, Entry};
use crate::{FunctionId, add};

/// A line or a function that was compiled more than once, as by inlining, has the sum of its copies.
#[derive(Default)]
pub(crate) struct FileCoverage {
    pub lines: BTreeMap<u32, LineCounts>,
    /// By first line and name.
    pub functions: BTreeMap<(u32, Rc<str>), FunctionCoverage>,
}

pub(crate) struct FunctionCoverage {
    pub calls: u64,
    /// The last line in its file at which it has code.
    pub last_line: u32,
    /// Its name without any scope or arguments.
    pub identifier: Rc<str>,
}

/// How many things of a kind ran, and how many there are.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct Covered(pub usize, pub usize);

impl Covered {
    pub fn of(counts: impl IntoIterator<Item = u64>) -> Self {
        counts.into_iter().fold(Self(0, 0), |Self(ran, all), count| Self(ran + usize::from(count != 0), all + 1))
    }

    /// As a percentage. It is rounded down, so it reads 100.0% only if all ran, and never more than a threshold that it missed.
    pub fn share(self) -> String {
        let tenths = (1000 * self.0).checked_div(self.1).unwrap_or(1000);
        format!("{}.{}%", tenths / 10, tenths % 10)
    }
}

/// What the copies of a function have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Origin {
    /// An entry in the line table of the module at this index.
    Entry(u32, Entry),
    /// The table has only its lines.
    Body(FunctionId),
}

/// The sum of a function's copies so far.
struct Copies {
    declaration: Declaration,
    first_line: u32,
    last_line: u32,
    calls: u64,
}

impl Report<'_> {
    pub(crate) fn coverage(&self) -> BTreeMap<Rc<str>, FileCoverage> {
        self.coverage_of(|_| true)
    }

    /// The same for some of the files. Most functions are a library's, so that is far quicker.
    pub(crate) fn coverage_of(&self, is_wanted: impl Fn(&Rc<str>) -> bool) -> BTreeMap<Rc<str>, FileCoverage> {
        self.note_if_undescribed();
        let mut files: BTreeMap<Rc<str>, FileCoverage> = BTreeMap::new();
        let mut functions = HashMap::default();
        for (module, debug_info) in self.debug_infos() {
            for id in debug_info.module.defined_functions().map(|index| FunctionId { module, index }) {
                let is_needed = |code: &Code<'_>| code.locations.all.iter().any(|location| is_wanted(&location.file));
                let Some(code) = self.code_with_lines(id).filter(is_needed) else { continue };
                self.add_copies(&mut functions, id, &code, debug_info);
                for excerpt in code.excerpts() {
                    let lines = &mut files.entry(excerpt.file).or_default().lines;
                    excerpt.lines.into_iter().for_each(|(line, counts)| lines.entry(line).or_default().absorb(counts));
                }
            }
        }
        // Each unit has an entry of its own for a function in a header, as has each instance of a generic function.
        for Copies { declaration, first_line, last_line, calls } in functions.into_values() {
            let Declaration { file, line, name, identifier } = declaration;
            let function = files.entry(file).or_default().functions.entry((line.unwrap_or(first_line), name));
            let function = function.or_insert(FunctionCoverage { calls: 0, last_line, identifier });
            add(&mut function.calls, calls);
            function.last_line = function.last_line.max(last_line);
        }
        files.retain(|file, _| is_wanted(file));
        for (name, file) in &mut files {
            file.add_first_lines();
            self.remove_branches_of_braces(name, &mut file.lines);
        }
        files
    }

    /// A branch on a line that has only a closing brace is the compiler's, such as Rust's test of a drop flag.
    pub(crate) fn remove_branches_of_braces(&self, file: &Rc<str>, lines: &mut BTreeMap<u32, LineCounts>) {
        let Some(text) = self.sources.has(file).then(|| self.text(file)).flatten() else { return };
        let is_brace = |line: &String| matches!(line.split("//").next().map(str::trim), Some("}" | "};" | "},"));
        for (&number, line) in lines {
            if (number as usize).checked_sub(1).and_then(|index| text.lines.get(index)).is_some_and(is_brace) {
                line.choices.clear();
                line.destinations.clear();
            }
        }
    }

    /// The files that the modules name, whether or not they have any code of them.
    pub(crate) fn named_files(&self) -> BTreeSet<String> {
        let paths = self.debug_infos().flat_map(|(_, debug_info)| debug_info.table().paths());
        // Rust names each unit after the root of its crate, as in `src/main.rs/@/UNIT`.
        paths.map(|path| self.sources.remapped(path.split_once("/@/").map_or(path, |(root, _)| root))).collect()
    }

    /// Adds a function of the module, and each that was inlined into it.
    fn add_copies(
        &self,
        sums: &mut HashMap<Origin, Copies>,
        id: FunctionId,
        code: &Code<'_>,
        debug_info: &DebugInfo<'_>,
    ) {
        let mut copies: HashMap<Option<Entry>, Vec<usize>> = HashMap::default();
        for (index, location) in code.locations.all.iter().enumerate() {
            copies.entry(location.scope).or_default().push(index);
        }
        let (inlined_calls, own) = (code.inlined_calls(), code.own_instructions());
        for (scope, indices) in copies {
            let (entry, is_inlined) = scope.and_then(|scope| debug_info.table().origin(scope)).unzip();
            let calls = match (scope, is_inlined) {
                (Some(scope), Some(true)) => inlined_calls.get(&scope).copied().unwrap_or(0),
                _ => code.profile.map_or(0, |profile| profile.calls),
            };
            let origin = entry.map_or(Origin::Body(id), |entry| Origin::Entry(id.module, entry));
            let sum = sums.entry(origin).or_insert_with(|| {
                let declaration = debug_info.declaration(entry, &code.locations.all[indices[0]], &self.sources);
                Copies { declaration, first_line: u32::MAX, last_line: 0, calls: 0 }
            });
            // A call that was under way when counting began has not been counted.
            let has_run = indices.iter().any(|&index| own[index] != 0);
            add(&mut sum.calls, calls.max(has_run.into()));
            let locations = indices.iter().map(|&index| &code.locations.all[index]);
            for location in locations.filter(|location| location.file == sum.declaration.file) {
                sum.first_line = sum.first_line.min(location.line);
                sum.last_line = sum.last_line.max(location.line);
            }
        }
    }
}

impl FileCoverage {
    /// As with gcov, the line that begins a function runs when it is called, though it may have no instruction.
    fn add_first_lines(&mut self) {
        for (&(line, _), function) in &self.functions {
            let line = self.lines.entry(line).or_default();
            if line.executions == 0 {
                line.executions = function.calls;
            }
        }
    }

    pub fn covered_lines(&self) -> Covered {
        Covered::of(self.lines.values().map(|line| line.executions))
    }

    /// The ways out of branches.
    pub fn covered_branches(&self) -> Covered {
        Covered::of(self.lines.values().flat_map(|line| line.choices.iter().flatten().copied()))
    }

    pub fn covered_functions(&self) -> Covered {
        Covered::of(self.functions.values().map(|function| function.calls))
    }
}

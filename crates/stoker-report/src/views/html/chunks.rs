//! The parts of the page that are unpacked on demand: a function's code, and a file's lines.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::pack;
use crate::numbers::quantity;
use crate::report::{CallCost, Code, Excerpt, FileCoverage, LineCounts, Row};
use crate::{FunctionId, Profile, Report, costliest, printable, total};

/// The bytes that files may take, and then files and functions together. A page under 10 MB can be sent by mail.
const FILES_LIMIT: usize = 4 << 20;
const CHUNKS_LIMIT: usize = 7 << 20;
/// How many of a line's branches the page has room for.
const MAX_CHOICES: usize = 4;

#[derive(Default)]
pub(super) struct Chunks {
    pub packed: Vec<String>,
    size: usize,
    /// How many functions found no room.
    left_out: u64,
}

impl Chunks {
    pub fn add_file(&mut self, report: &Report<'_>, make: impl FnOnce() -> FileChunk) -> Option<usize> {
        let chunk = self.add(FILES_LIMIT, || Some(make()));
        if chunk.is_none() {
            report.note("to keep the page small, the text of the coldest files is left out");
        }
        chunk
    }

    /// Once one does not fit, trying each of the rest would take longer than all that came before.
    pub fn add_function(&mut self, make: impl FnOnce() -> Option<FunctionChunk>) -> Option<usize> {
        let chunk = (self.left_out == 0).then(|| self.add(CHUNKS_LIMIT, make)).flatten();
        self.left_out += u64::from(chunk.is_none());
        chunk
    }

    pub fn note_left_out(&self, report: &Report<'_>) {
        if self.left_out != 0 {
            let functions = quantity(self.left_out, "coldest function");
            report.note(format!("to keep the page small, the code of the {functions} is left out"));
        }
    }

    /// Adds a chunk and gives its number, unless the chunks have grown to `limit` bytes.
    fn add<T: Serialize>(&mut self, limit: usize, make: impl FnOnce() -> Option<T>) -> Option<usize> {
        if self.size >= limit {
            return None;
        }
        let packed = pack(&make()?);
        if self.size + packed.len() > limit {
            return None;
        }
        self.size += packed.len();
        self.packed.push(packed);
        Some(self.packed.len() - 1)
    }
}

pub(super) type FunctionNumbers = HashMap<FunctionId, usize>;
pub(super) type FileNumbers = HashMap<Rc<str>, usize>;

/// The numbers by which the page knows functions and files.
pub(super) struct Numbers {
    pub functions: FunctionNumbers,
    pub files: FileNumbers,
}

/// A callee, what its calls cost, and whether that is an estimate.
pub(super) type Call = (usize, u64, bool);
/// A line's number, executions, instructions, busiest branches and calls.
pub(super) type Line = (u32, u64, u64, Vec<Vec<u64>>, Vec<Call>);

pub(super) fn call(call: &CallCost, functions: &FunctionNumbers) -> Call {
    (functions[&call.callee], call.instructions, call.is_estimate)
}

fn calls(calls: &[CallCost], functions: &FunctionNumbers) -> Vec<Call> {
    calls.iter().map(|it| call(it, functions)).collect()
}

fn lines(lines: &BTreeMap<u32, LineCounts>, functions: &FunctionNumbers) -> Vec<Line> {
    let line = |(&number, counts): (&u32, &LineCounts)| {
        let busiest = costliest(counts.choices.iter().map(|ways| (ways, total(ways.iter().copied()))), MAX_CHOICES);
        let choices = busiest.into_iter().map(|it| it.0.clone()).collect();
        (number, counts.executions, counts.instructions, choices, calls(&counts.calls, functions))
    };
    lines.iter().map(line).collect()
}

#[derive(Serialize)]
pub(super) struct FileChunk {
    pub text: Vec<String>,
    pub lines: Vec<Line>,
}

impl FileChunk {
    pub fn new(text: Option<&[String]>, file: &FileCoverage, functions: &FunctionNumbers) -> Self {
        Self { text: text.unwrap_or_default().to_vec(), lines: lines(&file.lines, functions) }
    }
}

#[derive(Serialize)]
pub(super) struct ExcerptChunk {
    name: String,
    file: Option<usize>,
    inlined: bool,
    shown: Vec<u32>,
    lines: Vec<Line>,
}

impl ExcerptChunk {
    pub fn new<L>(excerpt: &Excerpt<L>, files: &FileNumbers, lines: Vec<Line>) -> Self {
        Self {
            name: excerpt.function.to_string(),
            file: files.get(&excerpt.file).copied(),
            inlined: excerpt.is_inlined,
            shown: excerpt.shown_lines().collect(),
            lines,
        }
    }
}

/// A large program has millions of instructions, so they are held by column, and what seldom changes only where it does.
#[derive(Default, Serialize)]
pub(super) struct FunctionChunk {
    pub excerpts: Vec<ExcerptChunk>,
    /// What all its calls cost.
    pub called: u64,
    /// The instructions that are on no line, with those of calls.
    pub unlocated: u64,
    /// The instructions, one to a line.
    text: String,
    /// The distance of each from the one before, or of the first its offset.
    gaps: Vec<u32>,
    /// A row, and the count from there on. Rows that only mark structure have none of their own.
    counts: Vec<(usize, u64)>,
    /// A row, and the file and line that begin there.
    locations: Vec<(usize, usize, u32)>,
    /// A row, and how often its branch went each way.
    choices: Vec<(usize, Vec<u64>)>,
    /// A row, and each function that it called, with a count.
    calls: Vec<(usize, Vec<(usize, u64)>)>,
    /// A row, and what its call cost.
    pub costs: Vec<(usize, Vec<Call>)>,
    /// A row, and the name of each type that its cast was given, with a count.
    casts: Vec<(usize, Vec<(String, u64)>)>,
}

impl FunctionChunk {
    pub fn new(code: &Code<'_>, profile: &Profile, numbers: &Numbers) -> Self {
        let mut chunk = Self { called: code.called, ..Self::default() };
        if !code.locations.all.is_empty() {
            let excerpt = |it: Excerpt| ExcerptChunk::new(&it, &numbers.files, lines(&it.lines, &numbers.functions));
            let ran = code.excerpts().into_iter().filter(|excerpt| excerpt.instructions() != 0);
            chunk.excerpts = ran.map(excerpt).collect();
            chunk.unlocated = total([code.unlocated_instructions(), code.unlocated_calls()]);
        }

        let mut choices = code.choices().into_iter().filter(|it| it.1.iter().any(|&way| way != 0)).peekable();
        let sites = code.profile.iter().flat_map(|profile| &profile.call_sites);
        let mut sites = sites.filter(|site| !site.targets.is_empty()).peekable();
        chunk.list(code, &numbers.files, |chunk, at, row| {
            chunk.choices.extend(choices.next_if(|choice| choice.0 == row.offset).map(|choice| (at, choice.1)));
            if let Some(types) = code.profile.and_then(|function| profile.casts.get(&(function.id, row.offset))) {
                let types = types.iter().map(|(name, &count)| (printable(name), count));
                chunk.casts.push((at, costliest(types, usize::MAX)));
            }
            if let Some(site) = sites.next_if(|site| site.offset == row.offset) {
                let targets = site.targets.iter().map(|target| (numbers.functions[&target.function], target.count));
                chunk.calls.push((at, targets.collect()));
                let costs = calls(&code.calls_at(row.offset), &numbers.functions);
                chunk.costs.extend((!costs.is_empty()).then_some((at, costs)));
            }
            row.instr.map_or(0, |instr| code.counts[instr])
        });
        chunk
    }

    /// Adds the instructions. `figures` adds what else there is to say of each row, and gives its count.
    pub fn list(
        &mut self,
        code: &Code<'_>,
        files: &FileNumbers,
        mut figures: impl FnMut(&mut Self, usize, &Row<'_>) -> u64,
    ) {
        let (mut last_offset, mut last_count, mut last_location) = (0, 0, None);
        code.list(|row| {
            let at = self.gaps.len();
            self.gaps.push(row.offset - last_offset);
            last_offset = row.offset;
            self.text.extend([row.text, "\n"]);
            let count = figures(self, at, &row);
            if row.counts && count != last_count {
                last_count = count;
                self.counts.push((at, count));
            }
            let location = row.instr.and_then(|instr| code.locations.of(instr));
            if location.is_some() && location != last_location {
                last_location = location;
                let location = location.map(|location| &code.locations.all[location]);
                self.locations.extend(location.and_then(|it| Some((at, *files.get(&it.file)?, it.line))));
            }
        });
    }
}

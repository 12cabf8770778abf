//! The parts of the page that are unpacked on demand: a function's code, and a file's lines.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::pack;
use crate::report::{CallCost, Code, Excerpt, FileCoverage, LineCounts};
use crate::{FunctionId, Profile, costliest, printable, total};

/// How many of a line's branches the page has room for.
const MAX_CHOICES: usize = 4;

#[derive(Default)]
pub(super) struct Chunks {
    pub packed: Vec<String>,
    size: usize,
}

impl Chunks {
    /// Adds a chunk and gives its number, unless the chunks have grown to `limit` bytes.
    pub fn add<T: Serialize>(&mut self, limit: usize, make: impl FnOnce() -> Option<T>) -> Option<usize> {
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

/// The numbers by which the page knows functions and files.
pub(super) struct Numbers {
    pub functions: FunctionNumbers,
    pub files: HashMap<Rc<str>, usize>,
}

/// A callee, what its calls cost, and whether that is an estimate.
pub(super) type Call = (usize, u64, bool);
/// A line's number, executions, instructions, busiest branches and calls.
type Line = (u32, u64, u64, Vec<Vec<u64>>, Vec<Call>);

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
    text: Vec<String>,
    lines: Vec<Line>,
}

impl FileChunk {
    pub fn new(text: Option<&[String]>, file: &FileCoverage, functions: &FunctionNumbers) -> Self {
        Self { text: text.unwrap_or_default().to_vec(), lines: lines(&file.lines, functions) }
    }
}

#[derive(Serialize)]
struct ExcerptChunk {
    name: String,
    file: Option<usize>,
    inlined: bool,
    shown: Vec<u32>,
    lines: Vec<Line>,
}

/// A large program has millions of instructions, so they are held by column, and what seldom changes only where it does.
#[derive(Default, Serialize)]
pub(super) struct FunctionChunk {
    excerpts: Vec<ExcerptChunk>,
    /// What all its calls cost.
    called: u64,
    /// The instructions that are on no line, with those of calls.
    unlocated: u64,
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
    costs: Vec<(usize, Vec<Call>)>,
    /// A row, and the name of each type that its cast was given, with a count.
    casts: Vec<(usize, Vec<(String, u64)>)>,
}

impl FunctionChunk {
    pub fn new(code: &Code<'_>, profile: &Profile, numbers: &Numbers) -> Self {
        let mut chunk = Self { called: code.called, ..Self::default() };
        if !code.locations.all.is_empty() {
            let excerpt = |excerpt: Excerpt| ExcerptChunk {
                name: excerpt.function.to_string(),
                file: numbers.files.get(&excerpt.file).copied(),
                inlined: excerpt.is_inlined,
                shown: excerpt.shown_lines().collect(),
                lines: lines(&excerpt.lines, &numbers.functions),
            };
            let ran = code.excerpts().into_iter().filter(|excerpt| excerpt.instructions() != 0);
            chunk.excerpts = ran.map(excerpt).collect();
            chunk.unlocated = total([code.unlocated_instructions(), code.unlocated_calls()]);
        }

        let mut choices = code.choices().into_iter().filter(|it| it.1.iter().any(|&way| way != 0)).peekable();
        let sites = code.profile.iter().flat_map(|profile| &profile.call_sites);
        let mut sites = sites.filter(|site| !site.targets.is_empty()).peekable();
        let (mut last_offset, mut last_count, mut last_location) = (0, 0, None);
        code.list(|row| {
            let at = chunk.gaps.len();
            chunk.gaps.push(row.offset - last_offset);
            last_offset = row.offset;
            chunk.text.extend([row.text, "\n"]);
            let count = row.instr.map_or(0, |instr| code.counts[instr]);
            if row.counts && count != last_count {
                last_count = count;
                chunk.counts.push((at, count));
            }
            let location = row.instr.and_then(|instr| code.locations.of(instr));
            if location.is_some() && location != last_location {
                last_location = location;
                let location = location.map(|location| &code.locations.all[location]);
                chunk.locations.extend(
                    location.and_then(|location| Some((at, *numbers.files.get(&location.file)?, location.line))),
                );
            }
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
        });
        chunk
    }
}

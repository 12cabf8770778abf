//! The part of the page that is unpacked at once: all that its tables and charts need.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::chunks::{self, Call, Chunks, FileChunk, FunctionChunk, FunctionNumbers, Numbers};
use crate::profile::{Routine, Tree};
use crate::report::{Covered, FileCoverage};
use crate::{FunctionId, Profile, Report, Stacks, costliest, total};

/// The costliest contexts are kept, and the rest are too thin to see.
const MAX_CONTEXTS: usize = 60_000;
pub(super) const HOT_LINES: usize = 10;

#[derive(Serialize)]
pub(super) struct Index {
    pub title: String,
    pub metric: &'static str,
    /// What the costs are, for a sentence.
    pub subject: &'static str,
    /// What the metric's events are called.
    pub events: &'static str,
    /// The whole run's cost. Here and below, what is named for instructions is in the metric's unit.
    pub instructions: u64,
    pub estimated: bool,
    pub defined: u64,
    pub notes: Vec<String>,
    pub functions: Vec<Function>,
    /// The caller, the callee, the calls and their instructions.
    pub calls: Vec<(usize, usize, u64, u64)>,
    /// The parent, the function and the instructions of the whole subtree. Each comes after its parent.
    pub contexts: Option<Vec<(Option<usize>, usize, u64)>>,
    pub opcodes: Vec<(String, u64)>,
    pub files: Vec<File>,
    /// What the function is called, the file, the line and its instructions.
    pub lines: Vec<(String, usize, u32, u64)>,
    /// The file, the line and a call on it.
    pub costliest: Vec<(usize, u32, Call)>,
}

#[derive(Serialize)]
pub(super) struct Function {
    /// What a link calls it.
    pub key: String,
    pub name: String,
    pub calls: u64,
    pub own: u64,
    pub inclusive: Option<u64>,
    pub blocks: Covered,
    pub definition: Option<(usize, u32)>,
    pub chunk: Option<usize>,
}

#[derive(Serialize)]
pub(super) struct File {
    pub path: String,
    pub own: u64,
    pub lines: Covered,
    pub branches: Covered,
    pub functions: Covered,
    pub source: bool,
    pub chunk: Option<usize>,
}

impl Index {
    pub fn new(report: &Report<'_>, chunks: &mut Chunks) -> Self {
        let profile = report.profile;
        report.note_if_hottest_is_undescribed();
        let ran = profile.functions.iter().map(|function| function.id);
        let mut ids: Vec<_> = ran.chain(profile.callees()).collect::<BTreeSet<_>>().into_iter().collect();
        ids.sort_by_cached_key(|&id| std::cmp::Reverse(profile.function(id).map(|function| function.instructions)));
        let function_numbers = ids.iter().copied().zip(0..).collect();
        let files = files(report, &function_numbers, chunks);
        let numbers = Numbers {
            functions: function_numbers,
            files: files.iter().map(|file| file.path.as_str().into()).zip(0..).collect(),
        };

        let number = |id| numbers.functions[&id];
        let calls = profile.call_graph().into_iter();
        let hottest = report.hottest_lines(HOT_LINES).into_iter();
        let costliest_calls = report.costliest_calls(HOT_LINES).into_iter().filter_map(|(location, call)| {
            Some((*numbers.files.get(&location.file)?, location.line, chunks::call(&call, &numbers.functions)))
        });
        Self {
            title: profile.title().into(),
            metric: report.metric().name(),
            subject: profile.describe(report.metric()),
            events: report.metric().events(),
            instructions: profile.instructions(),
            estimated: profile.run.sample_period.is_some(),
            defined: total(profile.modules.iter().map(|module| module.defined_functions.into())),
            functions: functions(report, &ids, &numbers, chunks),
            calls: calls
                .map(|((from, to), calls)| (number(from), number(to), calls.count, calls.instructions))
                .collect(),
            contexts: profile.stacks.as_ref().map(|_| contexts(report, |routine| routine.id().map_or(0, number))),
            opcodes: costliest(profile.opcodes().into_iter().map(|(name, count)| (name.into(), count)), usize::MAX),
            lines: hottest
                .filter_map(|((id, location), cost)| {
                    Some((report.function_of(id, &location), *numbers.files.get(&location.file)?, location.line, cost))
                })
                .collect(),
            costliest: costliest_calls.collect(),
            files,
            notes: [profile.notes(), report.take_notes()].concat(),
        }
    }
}

/// The costliest first, so that they are the last to be left out.
fn files(report: &Report<'_>, functions: &FunctionNumbers, chunks: &mut Chunks) -> Vec<File> {
    let own = |file: &FileCoverage| total(file.lines.values().map(|line| line.own));
    let mut files: Vec<_> = report.coverage().into_iter().collect();
    files.sort_by_cached_key(|(_, file)| std::cmp::Reverse(own(file)));
    let file = |(path, file): (Rc<str>, FileCoverage)| {
        let text = report.text(&path);
        let lines = text.as_ref().map(|text| &text.lines[..]);
        let chunk = chunks.add_file(report, || FileChunk::new(lines, &file, functions));
        File {
            path: path.to_string(),
            own: own(&file),
            lines: file.covered_lines(),
            branches: file.covered_branches(),
            functions: file.covered_functions(),
            source: text.is_some() && chunk.is_some(),
            chunk,
        }
    };
    files.into_iter().map(file).collect()
}

fn functions(report: &Report<'_>, ids: &[FunctionId], numbers: &Numbers, chunks: &mut Chunks) -> Vec<Function> {
    let profile = report.profile;
    let inclusive = profile.stacks.as_ref().map(Stacks::inclusive).unwrap_or_default();
    let function = |&id: &FunctionId| {
        let counts = profile.function(id);
        let blocks = counts.map_or(&[][..], |counts| &counts.blocks);
        let has_code = counts.is_some() && report.has_module(id);
        let make = || Some(FunctionChunk::new(&report.code(id)?, profile, numbers));
        let chunk = has_code.then(|| chunks.add_function(make)).flatten();
        Function {
            key: key(profile, Routine::Guest(id)),
            name: profile.label(id).into(),
            calls: counts.map_or(0, |counts| counts.calls),
            own: counts.map_or(0, |counts| counts.instructions),
            inclusive: inclusive.get(&id).copied(),
            blocks: Covered::of(blocks.iter().map(|block| block.count)),
            definition: report
                .definition(id)
                .and_then(|definition| Some((*numbers.files.get(&definition.file)?, definition.line))),
            chunk,
        }
    };
    let functions = ids.iter().map(function).collect();
    chunks.note_left_out(report);
    functions
}

/// What a link calls a routine.
pub(super) fn key(profile: &Profile, routine: Routine<'_>) -> String {
    match routine {
        Routine::Guest(id) => {
            profile.preload(id).map_or_else(|| id.index.to_string(), |it| format!("{it}.{}", id.index))
        }
        Routine::Other(name) => format!("({name})"),
    }
}

/// The flame graph of the report's metric.
pub(super) fn contexts(report: &Report<'_>, number: impl Fn(Routine<'_>) -> usize) -> Vec<(Option<usize>, usize, u64)> {
    let (tree, own) = report.chains();
    // No context costs more than its parent, and ties keep their order, so each that is kept follows its parent.
    let kept = costliest(tree.subtrees(own).into_iter().enumerate(), MAX_CONTEXTS);
    let indices: HashMap<usize, usize> = kept.iter().map(|context| context.0).zip(0..).collect();
    let context = |&(node, cost): &(usize, u64)| {
        (tree.parent(node).map(|parent| indices[&parent]), number(tree.routines[tree.routine(node)]), cost)
    };
    kept.iter().map(context).collect()
}

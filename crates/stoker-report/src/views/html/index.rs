//! The part of the page that is unpacked at once: all that its tables and charts need.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde::Serialize;

use super::chunks::{self, Call, Chunks, FileChunk, FunctionChunk, FunctionNumbers, Numbers};
use crate::numbers::quantity;
use crate::report::{Covered, FileCoverage};
use crate::{FunctionId, Report, Stacks, costliest, total};

/// The bytes that files may take, and then files and functions together. A page under 10 MB can be sent by mail.
const FILES_LIMIT: usize = 4 << 20;
const CHUNKS_LIMIT: usize = 7 << 20;
/// The costliest contexts are kept, and the rest are too thin to see.
const MAX_CONTEXTS: usize = 60_000;
const HOT_LINES: usize = 10;

#[derive(Serialize)]
pub(super) struct Index {
    title: String,
    instructions: u64,
    estimated: bool,
    defined: u64,
    notes: Vec<String>,
    functions: Vec<Function>,
    /// The caller, the callee, the calls and their instructions.
    calls: Vec<(usize, usize, u64, u64)>,
    /// The parent, the function and the instructions of the whole subtree. Each comes after its parent.
    contexts: Option<Vec<(Option<usize>, usize, u64)>>,
    opcodes: Vec<(String, u64)>,
    files: Vec<File>,
    /// What the function is called, the file, the line and its instructions.
    lines: Vec<(String, usize, u32, u64)>,
    /// The file, the line and a call on it.
    costliest: Vec<(usize, u32, Call)>,
}

#[derive(Serialize)]
struct Function {
    /// What a link calls it.
    key: String,
    name: String,
    calls: u64,
    own: u64,
    inclusive: Option<u64>,
    blocks: Covered,
    definition: Option<(usize, u32)>,
    chunk: Option<usize>,
}

#[derive(Serialize)]
struct File {
    path: String,
    own: u64,
    lines: Covered,
    branches: Covered,
    functions: Covered,
    source: bool,
    chunk: Option<usize>,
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
            instructions: profile.instructions(),
            estimated: profile.run.sample_period.is_some(),
            defined: total(profile.modules.iter().map(|module| module.defined_functions.into())),
            functions: functions(report, &ids, &numbers, chunks),
            calls: calls
                .map(|((from, to), calls)| (number(from), number(to), calls.count, calls.instructions))
                .collect(),
            contexts: profile.stacks.as_ref().map(|stacks| contexts(stacks, &numbers)),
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
        let chunk = chunks.add(FILES_LIMIT, || Some(FileChunk::new(lines, &file, functions)));
        if chunk.is_none() {
            report.note("to keep the page small, the text of the coldest files is left out");
        }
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
    let mut left_out = 0;
    let function = |&id: &FunctionId| {
        let counts = profile.function(id);
        let blocks = counts.map_or(&[][..], |counts| &counts.blocks);
        let has_code = counts.is_some() && report.has_module(id);
        // Once one does not fit, trying each of the rest would take longer than all that came before.
        let make = || Some(FunctionChunk::new(&report.code(id)?, profile, numbers));
        let chunk = (has_code && left_out == 0).then(|| chunks.add(CHUNKS_LIMIT, make)).flatten();
        left_out += u64::from(has_code && chunk.is_none());
        Function {
            key: profile.preload(id).map_or_else(|| id.index.to_string(), |module| format!("{module}.{}", id.index)),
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
    if left_out != 0 {
        report.note(format!(
            "to keep the page small, the code of the {} is left out",
            quantity(left_out, "coldest function")
        ));
    }
    functions
}

fn contexts(stacks: &Stacks, numbers: &Numbers) -> Vec<(Option<usize>, usize, u64)> {
    // No context costs more than its parent, and ties keep their order, so each that is kept follows its parent.
    let kept = costliest(stacks.subtrees().into_iter().enumerate(), MAX_CONTEXTS);
    let indices: HashMap<usize, usize> = kept.iter().map(|context| context.0).zip(0..).collect();
    let context = |&(index, instructions): &(usize, u64)| {
        let function = numbers.functions[&stacks.contexts[index].function];
        (stacks.parent(index).map(|parent| indices[&parent]), function, instructions)
    };
    kept.iter().map(context).collect()
}

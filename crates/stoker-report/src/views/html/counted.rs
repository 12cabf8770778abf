//! The page's data for exact counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use super::calls::calls;
use super::chunks::Chunks;
use super::function::FunctionChunk;
use super::hot_lines::LineCopies;
use super::index::{File, Function, HOT_LINES, Index, Numbers, key};
use super::lines::{FileChunk, named};
use super::source::{Gathered, SourceCosts};
use crate::profile::Routine;
use crate::report::{Called, Code, Covered, FileCoverage, Measured, by_destination};
use crate::{FunctionId, Report, Stacks, costliest, printable, total};

/// Most of a large C++ program never runs, and its names are of up to thousands of characters.
const IDLE_NAME_WIDTH: usize = 160;

type Coverage = BTreeMap<Rc<str>, FileCoverage>;

pub(super) fn index(report: &Report<'_>, chunks: &mut Chunks) -> Index {
    let profile = report.profile;
    report.note_if_hottest_is_undescribed();
    let ran = profile.functions.iter().map(|function| function.id);
    let mut ids: Vec<_> = ran.chain(profile.callees()).collect::<BTreeSet<_>>().into_iter().collect();
    ids.sort_by_cached_key(|&id| Reverse(profile.function(id).map(|function| function.instructions)));
    ids.first().into_iter().for_each(|&hottest| report.note_if_lines_are_coarse(hottest));
    let mut numbers = Numbers::new(ids.iter().map(|&id| Routine::Guest(id)));
    let (calls, contexts) = calls(report, &numbers);

    let (mut gathered, mut copies) = (Gathered::default(), LineCopies::default());
    for (number, code) in ids.iter().enumerate().filter_map(|(number, &id)| Some((number, report.code_with_lines(id)?)))
    {
        gathered.add(number, &Measured::Counted(report, &code), &numbers);
        for (location, own) in code.own_instructions().into_iter().enumerate() {
            copies.add(ids[number], report.own_location(&code.locations, location), own);
        }
    }
    let (costs, coverage) = (gathered.sum(contexts.as_ref()), report.coverage());
    let files = files(report, &coverage, &costs, chunks);
    numbers.set_files(&files);
    let others = chunks.push(&costs.others(report, &numbers, idle_functions(report, &coverage, &costs, &numbers)));

    let mut lines = copies.hottest(report.least_hot_line(), profile, &costs, &numbers);
    lines.sort_by_key(|line| Reverse(line.figures.own));
    let costliest_calls = report.costliest_calls(HOT_LINES).into_iter().filter_map(|(location, call)| {
        numbers.line(&location).map(|(file, line)| (file, line, numbers.call(&Called::from(&call))))
    });
    Index {
        total: profile.instructions(),
        estimated: profile.run.sample_period.is_some(),
        functions: functions(report, &ids, &numbers, chunks),
        opcodes: costliest(profile.opcodes().into_iter().map(|(name, count)| (name.into(), count)), usize::MAX),
        costliest: costliest_calls.collect(),
        others,
        calls,
        contexts,
        files,
        lines,
        ..Index::finish(report)
    }
}

/// Those whose source is at hand come first, and then the costliest, so that they are the last to be left out.
fn files(report: &Report<'_>, coverage: &Coverage, costs: &SourceCosts, chunks: &mut Chunks) -> Vec<File> {
    let mut files: Vec<_> = coverage.iter().collect();
    files.sort_by_cached_key(|(path, _)| Reverse((report.sources.has(path), costs.own_of(path))));
    let file = |(path, file): (&Rc<str>, &FileCoverage)| {
        let text = report.text(path);
        let lines = text.as_ref().map(|text| &text.lines[..]);
        let chunk = chunks.add_file(report, || FileChunk::new(lines, &file.lines, costs.lines.get(path)));
        File { own: costs.own_of(path), source: text.is_some(), chunk, ..File::covered(path, file) }
    };
    files.into_iter().map(file).collect()
}

fn functions<'a>(report: &Report<'a>, ids: &[FunctionId], numbers: &Numbers<'a>, chunks: &mut Chunks) -> Vec<Function> {
    let profile = report.profile;
    let inclusive = profile.stacks.as_ref().map(Stacks::inclusive).unwrap_or_default();
    let function = |&id: &FunctionId| {
        let counts = profile.function(id);
        let blocks = counts.map_or(&[][..], |counts| &counts.blocks);
        let has_code = counts.is_some() && report.has_module(id);
        let make = || Some(code(report, &report.code(id)?, numbers));
        let own = counts.map_or(0, |counts| counts.instructions);
        Function {
            key: key(profile, Routine::Guest(id)),
            name: profile.label(id).into(),
            calls: counts.map_or(0, |counts| counts.calls),
            own,
            with_callees: profile.stacks.as_ref().map(|_| inclusive.get(&id).map_or(own, |&all| all.max(own))),
            blocks: Covered::of(blocks.iter().map(|block| block.count)),
            definition: report.definition(id).and_then(|definition| numbers.line(&definition)),
            chunk: has_code.then(|| chunks.add_function(make)).flatten(),
        }
    };
    let functions = ids.iter().map(function).collect();
    chunks.note_left_out(report);
    functions
}

/// The functions that never ran: those of the source that is at hand, even if they were only inlined, and then the rest
/// of the modules'.
fn idle_functions(
    report: &Report<'_>,
    coverage: &Coverage,
    costs: &SourceCosts,
    numbers: &Numbers<'_>,
) -> Vec<Function> {
    let mut idle = Vec::new();
    for (path, file) in coverage.iter().filter(|(path, _)| report.sources.has(path)) {
        for ((line, name), _) in file.functions.iter().filter(|(_, function)| function.calls == 0) {
            let (key, definition) = (format!("{name} at {path}:{line}"), Some((numbers.files[path], *line)));
            idle.push(Function { key, name: name.to_string(), definition, ..Function::default() });
        }
    }
    // A function that ran where it was inlined may have a copy of its own that did not.
    let inlined: HashSet<_> = costs.inlined_functions();
    for (id, name) in report.idle_functions() {
        let definition = report.definition(id);
        let is_known = definition.as_ref().is_some_and(|it| {
            report.sources.has(&it.file) || inlined.contains(&(it.function.clone(), it.file.clone()))
        });
        if !is_known {
            let (key, definition) =
                (key(report.profile, Routine::Guest(id)), definition.and_then(|it| numbers.line(&it)));
            let name = printable::name(&name, IDLE_NAME_WIDTH);
            idle.push(Function { key, name, definition, ..Function::default() });
        }
    }
    idle
}

fn code<'a>(report: &Report<'a>, code: &Code<'a>, numbers: &Numbers<'a>) -> FunctionChunk {
    let mut chunk = FunctionChunk::default();
    if !code.locations.all.is_empty() {
        let mut excerpts = code.excerpts();
        excerpts.retain(|excerpt| excerpt.instructions() != 0);
        excerpts.iter_mut().for_each(|excerpt| report.remove_branches_of_braces(&excerpt.file, &mut excerpt.lines));
        chunk.set_excerpts(&excerpts, &Measured::Counted(report, code), numbers, |counts| Some(counts));
        chunk.unlocated = total([code.unlocated_instructions(), code.unlocated_calls()]);
    }

    let mut choices = code.choices().into_iter().peekable();
    let sites = code.profile.iter().flat_map(|profile| &profile.call_sites);
    let mut sites = sites.filter(|site| !site.targets.is_empty()).peekable();
    chunk.list(code, numbers, |chunk, at, row| {
        let count = row.instr.map_or(0, |instr| code.counts[instr]);
        if let Some(choice) = choices.next_if(|choice| choice.offset == row.offset).filter(|_| count != 0) {
            chunk.choices.push((at, named(by_destination(code.ways_by_offset(&choice)))));
        }
        if let Some(types) = code.profile.and_then(|function| report.profile.casts.get(&(function.id, row.offset))) {
            let types = types.iter().map(|(name, &count)| (printable(name), count));
            chunk.casts.push((at, costliest(types, usize::MAX)));
        }
        if let Some(site) = sites.next_if(|site| site.offset == row.offset) {
            let targets = site.targets.iter().map(|it| (numbers.functions[&Routine::Guest(it.function)], it.count));
            chunk.calls.push((at, targets.collect()));
            let costs: Vec<_> = code.calls_at(row.offset).iter().map(|call| numbers.call(&call.into())).collect();
            chunk.costs.extend((!costs.is_empty()).then_some((at, costs)));
        }
        count
    });
    chunk
}

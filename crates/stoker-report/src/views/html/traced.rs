//! The page's data for time or bytes, in the shapes that counts have. There are no executions, branches or coverage.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::calls::calls;
use super::chunks::Chunks;
use super::function::FunctionChunk;
use super::hot_lines::LineCopies;
use super::index::{File, Function, Index, Numbers, key};
use super::lines::FileChunk;
use super::source::{Gathered, SourceCosts};
use crate::report::{Measured, Traced};
use crate::source::SourceLocation;
use crate::{add, costliest};

pub(super) fn index(traced: &Traced<'_, '_>, chunks: &mut Chunks) -> Index {
    let Traced { report, metric, tree, .. } = *traced;
    let profile = report.profile;
    let mut routines: Vec<_> = (0..tree.routines.len()).collect();
    routines.sort_by_key(|&routine| Reverse((traced.own[routine], traced.inclusive[routine])));
    let mut numbers = Numbers::new(routines.iter().map(|&routine| tree.routines[routine]));
    let (calls, contexts) = calls(report, &numbers);

    let mut gathered = Gathered::default();
    for (number, &routine) in routines.iter().enumerate() {
        gathered.add(number, &Measured::Traced(traced, routine), &numbers);
    }
    let costs = gathered.sum(contexts.as_ref());
    let blame = traced.blame();
    traced.note_missing_lines(&blame);
    let (mut blamed, mut copies) = (Vec::new(), LineCopies::default());
    for (culprit, cost) in blame.culprits.iter().zip(blame.sums(profile.amounts(metric))) {
        if let Some((location, id)) = culprit.location.as_ref().zip(tree.routines[culprit.routine].id()) {
            blamed.push((location, cost));
            copies.add(id, location, cost);
        }
    }
    let files = files(traced, &blamed, &costs, chunks);
    numbers.set_files(&files);
    let others = chunks.push(&costs.others(report, &numbers, Vec::new()));

    let events = tree.own(&profile.events(metric));
    let function = |&routine: &usize| Function {
        key: key(profile, tree.routines[routine]),
        name: traced.label(routine),
        calls: events[routine],
        own: traced.own[routine],
        with_callees: Some(traced.inclusive[routine]),
        definition: tree.routines[routine].id().and_then(|id| numbers.line(&report.definition(id)?)),
        ..Function::default()
    };
    let mut functions: Vec<_> = routines.iter().map(function).collect();
    // A function that only calls may well be the one at fault, so it is as likely to have its code as its callee.
    for (routine, _) in costliest(traced.inclusive.iter().copied().enumerate(), usize::MAX) {
        if tree.routines[routine].id().is_some_and(|id| report.has_module(id)) {
            let chunk = chunks.add_function(|| code(traced, routine, &numbers));
            functions[numbers.functions[&tree.routines[routine]]].chunk = chunk;
        }
    }
    chunks.note_left_out(report);

    let lines = copies.hottest(0, profile, &costs, &numbers);
    Index { total: traced.whole, functions, others, calls, contexts, files, lines, ..Index::finish(report) }
}

/// Each file that a trace passes through, the costliest first, by the costs that are `blamed` on its lines.
fn files(
    traced: &Traced<'_, '_>,
    blamed: &[(&SourceLocation, u64)],
    costs: &SourceCosts,
    chunks: &mut Chunks,
) -> Vec<File> {
    let report = traced.report;
    let mut files: BTreeMap<Rc<str>, u64> = costs.lines.keys().map(|file| (file.clone(), 0)).collect();
    blamed.iter().for_each(|(location, cost)| add(files.entry(location.file.clone()).or_default(), *cost));
    let mut files: Vec<_> = files.into_iter().collect();
    files.sort_by_key(|file| Reverse(file.1));
    let file = |(path, own): (Rc<str>, u64)| {
        let text = report.text(&path);
        let lines = text.as_ref().map(|text| &text.lines[..]);
        let chunk = chunks.add_file(report, || FileChunk::new(lines, &BTreeMap::new(), costs.lines.get(&path)));
        File { path: path.to_string(), own, source: text.is_some(), chunk, ..File::default() }
    };
    files.into_iter().map(file).collect()
}

fn code<'a>(traced: &Traced<'_, 'a>, routine: usize, numbers: &Numbers<'a>) -> Option<FunctionChunk> {
    let code = traced.report.code(traced.tree.routines[routine].id()?);
    let (mut excerpts, unlocated) = traced.excerpts(routine, code.as_ref());
    excerpts.retain(|excerpt| excerpt.cost() != 0);

    let mut chunk = FunctionChunk::default();
    chunk.set_excerpts(&excerpts, &Measured::Traced(traced, routine), numbers, |_| None);
    chunk.unlocated = unlocated;
    if let Some(code) = &code {
        let sites = traced.sites(routine);
        chunk.list(code, numbers, |chunk, at, row| {
            let Some(spent) = sites.get(&Some(row.offset)) else { return 0 };
            let costs: Vec<_> = traced.called(spent).iter().map(|call| numbers.call(call)).collect();
            chunk.costs.extend((!costs.is_empty()).then_some((at, costs)));
            spent.own
        });
    }
    Some(chunk)
}

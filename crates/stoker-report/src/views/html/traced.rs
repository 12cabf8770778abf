//! The page's data for time or bytes, in the shapes that counts have. There are no executions, branches or coverage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::chunks::{Call, Chunks, ExcerptChunk, FileChunk, FileNumbers, FunctionChunk, Line};
use super::index::{File, Function, HOT_LINES, Index, contexts, key};
use crate::report::{Covered, Excerpt, Spent, Traced};
use crate::source::SourceLocation;
use crate::{add, costliest, total};

pub(super) fn index(traced: &Traced<'_, '_>, chunks: &mut Chunks) -> Index {
    let Traced { report, metric, tree, .. } = *traced;
    let profile = report.profile;
    let mut routines: Vec<_> = (0..tree.routines.len()).collect();
    routines.sort_by_key(|&routine| Reverse((traced.own[routine], traced.inclusive[routine])));
    let mut numbers = vec![0; routines.len()];
    routines.iter().enumerate().for_each(|(number, &routine)| numbers[routine] = number);

    let blame = traced.blame();
    traced.note_missing_lines(&blame);
    let lines: Vec<_> = blame.culprits.iter().zip(blame.sums(profile.amounts(metric))).collect();
    let files = files(traced, lines.iter().filter_map(|(it, cost)| Some((it.location.as_ref()?, *cost))), chunks);
    let page = Page { traced, numbers, files: files.iter().map(|file| file.path.as_str().into()).zip(0..).collect() };
    let hottest = costliest(lines.into_iter().filter(|line| line.0.location.is_some()), HOT_LINES);
    let hottest = hottest.into_iter().filter_map(|(culprit, cost)| {
        let (file, line) = page.line(culprit.location.as_ref()?)?;
        Some((traced.function_of(culprit), file, line, cost))
    });

    let events = tree.own(&profile.events(metric));
    let mut functions: Vec<_> = routines.iter().map(|&routine| page.function(routine, events[routine])).collect();
    // A function that only calls may well be the one at fault, so it is as likely to have its code as its callee.
    for (routine, _) in costliest(traced.inclusive.iter().copied().enumerate(), usize::MAX) {
        if tree.routines[routine].id().is_some_and(|id| report.has_module(id)) {
            functions[page.numbers[routine]].chunk = chunks.add_function(|| page.code(routine));
        }
    }
    chunks.note_left_out(report);

    let calls_of = |&routine: &usize| {
        let caller = page.numbers[routine];
        page.calls(&traced.spent(routine)).into_iter().map(move |(callee, cost, _)| (caller, callee, 0, cost))
    };
    let by_routine: HashMap<_, _> = tree.routines.iter().copied().zip(page.numbers.iter().copied()).collect();
    Index {
        title: profile.title().into(),
        metric: metric.name(),
        subject: profile.describe(metric),
        events: metric.events(),
        instructions: traced.whole,
        estimated: false,
        defined: total(profile.modules.iter().map(|module| module.defined_functions.into())),
        functions,
        calls: routines.iter().flat_map(calls_of).collect(),
        contexts: Some(contexts(report, |routine| by_routine[&routine])),
        opcodes: Vec::new(),
        files,
        lines: hottest.collect(),
        costliest: Vec::new(),
        notes: [profile.notes(), report.take_notes()].concat(),
    }
}

/// Each file that a trace passes through, the costliest first, with the costs that are laid at its lines.
fn files<'l>(
    traced: &Traced<'_, '_>,
    costs: impl Iterator<Item = (&'l SourceLocation, u64)>,
    chunks: &mut Chunks,
) -> Vec<File> {
    let Traced { report, tree, .. } = *traced;
    let places = (0..tree.places.len()).filter_map(|place| tree.code_at(place));
    let mut files: BTreeMap<Rc<str>, BTreeMap<u32, u64>> = BTreeMap::new();
    files.extend(places.flat_map(|(id, offset)| report.frames(id, offset)).map(|it| (it.file, BTreeMap::new())));
    for (location, cost) in costs.filter(|line| line.1 != 0) {
        add(files.entry(location.file.clone()).or_default().entry(location.line).or_default(), cost);
    }
    let mut files: Vec<_> =
        files.into_iter().map(|(path, lines)| (total(lines.values().copied()), path, lines)).collect();
    files.sort_by_key(|file| Reverse(file.0));
    let file = |(own, path, lines): (u64, Rc<str>, BTreeMap<u32, u64>)| {
        let text = report.text(&path);
        let chunk = chunks.add_file(report, || FileChunk {
            text: text.as_ref().map(|text| text.lines.clone()).unwrap_or_default(),
            lines: lines.into_iter().map(|(line, cost)| (line, 0, cost, Vec::new(), Vec::new())).collect(),
        });
        let [lines, branches, functions] = [(); 3].map(|()| Covered::default());
        File {
            path: path.to_string(),
            own,
            lines,
            branches,
            functions,
            source: text.is_some() && chunk.is_some(),
            chunk,
        }
    };
    files.into_iter().map(file).collect()
}

struct Page<'t, 'r, 'a> {
    traced: &'t Traced<'r, 'a>,
    /// What the page knows each routine by.
    numbers: Vec<usize>,
    files: FileNumbers,
}

impl Page<'_, '_, '_> {
    fn line(&self, location: &SourceLocation) -> Option<(usize, u32)> {
        Some((*self.files.get(&location.file)?, location.line))
    }

    fn calls(&self, spent: &Spent) -> Vec<Call> {
        spent.calls.iter().map(|(&callee, &cost)| (self.numbers[callee], cost, false)).collect()
    }

    fn function(&self, routine: usize, events: u64) -> Function {
        let Traced { report, tree, own, inclusive, .. } = self.traced;
        Function {
            key: key(report.profile, tree.routines[routine]),
            name: self.traced.label(routine),
            calls: events,
            own: own[routine],
            inclusive: Some(inclusive[routine]),
            blocks: Covered::default(),
            definition: tree.routines[routine].id().and_then(|id| self.line(&report.definition(id)?)),
            chunk: None,
        }
    }

    fn code(&self, routine: usize) -> Option<FunctionChunk> {
        let traced = self.traced;
        let code = traced.report.code(traced.tree.routines[routine].id()?);
        let (excerpts, unlocated) = traced.excerpts(routine, code.as_ref());
        let line = |(&line, spent): (&u32, &Spent)| -> Line { (line, 0, spent.own, Vec::new(), self.calls(spent)) };
        let excerpt = |it: &Excerpt<Spent>| ExcerptChunk::new(it, &self.files, it.lines.iter().map(line).collect());

        let mut chunk = FunctionChunk::default();
        chunk.excerpts = excerpts.iter().filter(|excerpt| excerpt.cost() != 0).map(excerpt).collect();
        (chunk.called, chunk.unlocated) = (traced.inclusive[routine].saturating_sub(traced.own[routine]), unlocated);
        if let Some(code) = &code {
            let sites = traced.sites(routine);
            chunk.list(code, &self.files, |chunk, at, row| {
                let Some(spent) = sites.get(&Some(row.offset)) else { return 0 };
                chunk.costs.extend((!spent.calls.is_empty()).then(|| (at, self.calls(spent))));
                spent.own
            });
        }
        Some(chunk)
    }
}

//! Counting the code that a compiler or a linker left out as uncovered.
//!
//! Go's linker drops what nothing calls, and has no flag to keep it. Rust compiles a generic function only where it is used.
//! No module tells of such a function, so it is found in the source's [outline](super::outline). That also shows the code that
//! Rust writes by itself, which is not the user's to cover.

use std::collections::BTreeSet;
use std::io;
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::outline::{Item, Kind, Language, Outline, module_file};
use super::{CoveredFile, Files};
use crate::SourceFiles;
use crate::report::{FileCoverage, FunctionCoverage, SourceText};

/// Adds such functions to the files, and adds the files that have nothing else. Those are among the ones that were `compiled`, or
/// are found from them. `select` names a file that is to be covered. Returns those of them that cannot be read.
pub(super) fn add(
    files: &mut Files,
    compiled: BTreeSet<PathBuf>,
    sources: &SourceFiles,
    mut select: impl FnMut(&Path) -> Option<String>,
) -> Vec<(PathBuf, io::Error)> {
    let folders: BTreeSet<_> = compiled.iter().filter_map(|path| Language::of(path).zip(path.parent())).collect();
    let folders: BTreeSet<_> =
        folders.into_iter().map(|(language, folder)| (language, language.project_folder(folder, sources))).collect();
    let mut candidates: Vec<_> =
        folders.into_iter().flat_map(|(language, folder)| language.companions(folder)).collect();
    let mut unreadable = Vec::new();
    candidates.extend(compiled);
    candidates.extend(files.values_mut().flat_map(complete));

    let mut seen: BTreeSet<PathBuf> = files.values().map(|file| file.text.path.clone()).collect();
    while let Some(candidate) = candidates.pop() {
        let path = candidate.to_str().and_then(|path| sources.find(path).next());
        let Some(path) = path.filter(|path| seen.insert(path.clone())) else { continue };
        let text = match crate::source::read(&path) {
            Ok(text) => text,
            Err(error) => {
                unreadable.extend(select(&path).map(|_| (path, error)));
                continue;
            }
        };
        let text = Rc::new(SourceText { path, lines: text.lines() });
        let mut file = CoveredFile { text, counts: FileCoverage::default() };
        candidates.extend(complete(&mut file));
        if !file.counts.lines.is_empty()
            && let Some(name) = select(&file.text.path)
        {
            files.insert(name.into(), file);
        }
    }
    files.retain(|_, file| !file.counts.lines.is_empty());
    unreadable
}

/// Gives a file the functions that it lacks. Returns the files of the modules that it declares.
fn complete(CoveredFile { text, counts }: &mut CoveredFile) -> Vec<PathBuf> {
    let Some(language) = Language::of(&text.path) else { return Vec::new() };
    let source = text.lines.join("\n");
    let Some(outline) = Outline::new(&source, language) else { return Vec::new() };
    if language == Language::Rust {
        remove_test_harness(counts, &outline);
    }

    let compiled: BTreeSet<u32> = counts.lines.keys().copied().collect();
    let mut modules = Vec::new();
    let mut skipped_until = 0;
    for item in &outline.items {
        match item.kind {
            _ if item.position < skipped_until => {}
            Kind::Conditional { end } if compiled.range(item.lines.clone()).next().is_none() => skipped_until = end,
            Kind::Conditional { .. } => {}
            Kind::Function(name) => add_if_unreached(counts, name, item.lines.clone(), &outline),
            Kind::Async { body } => add_if_never_polled(counts, &item.lines, body, &outline),
            Kind::Assertion => count_assertion(counts, item.lines.clone()),
            Kind::Derived => remove_lines(counts, &item.lines),
            Kind::Module(name) => modules.extend(module_file(&text.path, name)),
        }
    }
    modules
}

/// A function of which nothing ran has all its lines, so the result is the same whether or not it was linked.
fn add_if_unreached(counts: &mut FileCoverage, name: &str, lines: RangeInclusive<u32>, outline: &Outline<'_>) {
    if counts.lines.range(lines.clone()).any(|(_, line)| line.executions != 0) {
        return;
    }
    for &line in outline.lines.range(lines.clone()) {
        counts.lines.entry(line).or_default();
    }
    let (first_line, last_line) = (*lines.start(), *lines.end());
    if !counts.functions.range(keys(&lines)).any(|(key, function)| key.0 == first_line || &*function.identifier == name)
    {
        let function = FunctionCoverage { calls: 0, last_line, identifier: name.into() };
        counts.functions.insert((first_line, name.into()), function);
    }
}

/// A call only makes a future. The body is a function of its own, which is not compiled unless something may poll that.
fn add_if_never_polled(counts: &mut FileCoverage, lines: &RangeInclusive<u32>, body: u32, outline: &Outline<'_>) {
    let inside = body + 1..*lines.end();
    let was_polled = |function: &FunctionCoverage| function.calls != 0 && function.identifier.starts_with("{async");
    if inside.is_empty()
        || counts.functions.range(keys(lines)).any(|(_, function)| was_polled(function))
        || counts.lines.range(inside.clone()).any(|(_, line)| line.executions != 0)
    {
        return;
    }
    for &line in outline.lines.range(inside) {
        counts.lines.entry(line).or_default();
    }
}

/// The only instructions on the first line of a long `assert!` are those of its failure. It ran as often as its condition.
fn count_assertion(counts: &mut FileCoverage, lines: RangeInclusive<u32>) {
    let first = *lines.start();
    let ran = counts.lines.range(lines).map(|(_, line)| line.executions).find(|&executions| executions != 0);
    if let Some((line, executions)) = counts.lines.get_mut(&first).zip(ran) {
        line.executions = executions;
    }
}

fn remove_lines(counts: &mut FileCoverage, lines: &RangeInclusive<u32>) {
    counts.lines.extract_if(lines.clone(), |_, _| true).for_each(drop);
    counts.functions.extract_if(keys(lines), |_, _| true).for_each(drop);
}

/// The keys of the functions that begin on some lines.
fn keys(lines: &RangeInclusive<u32>) -> Range<(u32, Rc<str>)> {
    (*lines.start(), "".into())..(lines.end() + 1, "".into())
}

/// Rust puts the `main` that it writes for tests at the first line of the crate, whatever is there.
fn remove_test_harness(counts: &mut FileCoverage, outline: &Outline<'_>) {
    // The user's own `main` may be there too, and is then summed with it. The rest of its lines tell whether it ran.
    let is_own_and_ran = |item: &Item<'_>| {
        let (first, last) = (*item.lines.start(), *item.lines.end());
        let has_run = || last == 1 || counts.lines.range(2..=last).any(|(_, line)| line.executions != 0);
        matches!(item.kind, Kind::Function("main")) && first == 1 && has_run()
    };
    if outline.items.iter().any(is_own_and_ran) {
        return;
    }
    let is_harness = |line: u32, function: &FunctionCoverage| line == 1 && &*function.identifier == "main";
    let harnesses = counts.functions.extract_if(.., |(line, _), function| is_harness(*line, function));
    let Some(calls) = harnesses.map(|(_, function)| function.calls).reduce(u64::saturating_add) else { return };
    if counts.functions.first_key_value().is_none_or(|((line, _), _)| *line != 1) {
        counts.lines.remove(&1);
    } else if let Some(line) = counts.lines.get_mut(&1) {
        line.executions = line.executions.saturating_sub(calls);
    }
}

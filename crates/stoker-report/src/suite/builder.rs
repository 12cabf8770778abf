//! Joining the coverage of several programs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::outline::Language;
use super::selection::Selector;
use super::{Coverage, CoveredFile, Files, Selection, unreached};
use crate::numbers::{grouped, quantity};
use crate::{Ending, Metric, NotMeasured, Report, SourceFiles, add, total};

/// Makes a [`Coverage`] from a report of each program, with its modules attached.
pub struct CoverageBuilder {
    selector: Selector,
    sum: Part,
    /// The programs that have a file which was edited since. Each counts unless a later build has all those files.
    outdated: Vec<Part>,
}

/// The coverage of one program, or of several.
#[derive(Default)]
struct Part {
    files: Files,
    edited: BTreeSet<Rc<str>>,
    /// The files at hand that were compiled and have an outline, even if they left no code or are not to be covered.
    compiled: BTreeSet<PathBuf>,
    runs: u64,
    modules: BTreeSet<[u8; 32]>,
    /// For each program and way to end badly, how many runs did.
    failures: BTreeMap<(String, Ending), u64>,
    notes: Vec<String>,
}

impl CoverageBuilder {
    /// One that has no programs yet.
    pub fn new(selection: Selection) -> Self {
        Self { selector: Selector::new(selection), sum: Part::default(), outdated: Vec::new() }
    }

    /// Adds a program's counts, and takes its report's notes. It is an error if instructions were not counted.
    pub fn add(&mut self, report: &Report<'_>) -> Result<(), NotMeasured> {
        let profile = report.profile;
        profile.check_metric(Metric::Instructions)?;
        let mut part = self.files_of(report);
        part.runs = profile.run.count;
        part.modules.extend(profile.modules.iter().map(|module| module.hash));
        let is_failure = |ending: &Ending| !matches!(ending, Ending::Returned | Ending::Exited(0) | Ending::Unknown);
        for (ending, runs) in profile.run.endings().into_iter().filter(|(ending, _)| is_failure(ending)) {
            part.failures.insert((profile.title().into(), ending), runs);
        }
        part.notes = [profile.caveats(), report.take_notes()].concat();
        if part.edited.is_empty() {
            self.sum.absorb(part)
        } else {
            self.outdated.push(part)
        }
        Ok(())
    }

    fn files_of(&mut self, report: &Report<'_>) -> Part {
        let (mut part, coverage) = (Part::default(), report.coverage_of(|file| report.sources.has(file)));
        let named = report.named_files();
        let outlined = named.iter().filter(|file| Language::of(file.as_ref()).is_some());
        part.compiled.extend(outlined.filter_map(|file| report.sources.find(file).next()));
        if coverage.is_empty() && part.compiled.is_empty() {
            report.note(format!("{} adds nothing, as it has no lines of the source at hand", report.profile.title()));
            // Asking for a text leaves a note on how to supply it.
            named
                .iter()
                .filter(|file| !report.sources.has(&file.as_str().into()))
                .for_each(|file| _ = report.text(file));
        }
        for (file, counts) in coverage {
            let path = report.sources.find(&file).next();
            let Some(name) = path.and_then(|path| self.selector.select(&path, &report.sources)) else { continue };
            match report.text(&file) {
                Some(text) => part.add_file(name.into(), CoveredFile { text, counts }),
                None => part.edited.extend(report.is_edited(&file).then(|| name.into())),
            }
        }
        part
    }

    /// The sum, with the functions in `sources` of which no module has any code.
    pub fn finish(mut self, sources: &SourceFiles) -> Coverage {
        self.settle_outdated();
        let Self {
            mut selector, sum: Part { mut files, edited, compiled, runs, modules, failures, mut notes }, ..
        } = self;
        let select = |path: &Path| selector.select(path, sources).filter(|name| !edited.contains(&**name));
        unreached::add(&mut files, compiled, sources, select);

        if let Some(((program, ending), _)) = failures.first_key_value() {
            let failed = grouped(total(failures.values().copied()));
            notes.push(match runs {
                1 => format!("{program} {ending}"),
                _ => format!("{failed} of the runs ended badly; for one, {program} {ending}"),
            });
        }
        notes.extend(selector.notes());
        Coverage { files, runs, modules: modules.len() as u64, edited: edited.into_iter().collect(), notes }
    }

    /// An earlier build may have run tests that have since been changed or removed, so none of its counts are kept.
    fn settle_outdated(&mut self) {
        let parts = self.outdated.iter().chain([&self.sum]);
        let current: BTreeSet<_> = parts.flat_map(|part| part.files.keys().cloned()).collect();
        let mut left_out = 0;
        for mut part in mem::take(&mut self.outdated) {
            part.edited.retain(|file| !current.contains(file));
            if part.edited.is_empty() { add(&mut left_out, part.runs) } else { self.sum.absorb(part) }
        }
        if left_out != 0 {
            let runs = quantity(left_out, "run");
            self.sum.notes.push(format!("this leaves out {runs} of source that has since been edited and run again"));
        }
    }
}

impl Part {
    fn add_file(&mut self, name: Rc<str>, file: CoveredFile) {
        match self.files.entry(name) {
            Entry::Occupied(sum) => sum.into_mut().counts.join(file.counts),
            Entry::Vacant(place) => _ = place.insert(file),
        }
    }

    fn absorb(&mut self, other: Self) {
        other.files.into_iter().for_each(|(name, file)| self.add_file(name, file));
        self.edited.extend(other.edited);
        self.compiled.extend(other.compiled);
        add(&mut self.runs, other.runs);
        self.modules.extend(other.modules);
        other.failures.into_iter().for_each(|(failure, runs)| add(self.failures.entry(failure).or_default(), runs));
        for note in other.notes {
            if !self.notes.contains(&note) {
                self.notes.push(note);
            }
        }
    }
}

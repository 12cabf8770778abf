//! Joining the coverage of several programs.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::evidence::{Evidence, Gap};
use super::outline::Language;
use super::selection::{Selector, is_library, shown};
use super::{Coverage, CoveredFile, Files, Selection, unreached};
use crate::numbers::{grouped, quantity};
use crate::{Ending, Metric, NotMeasured, Profile, Report, SourceFiles, add, total};

/// Makes a [`Coverage`] from a report of each program, with its modules attached.
pub struct CoverageBuilder {
    selector: Selector,
    sum: Part,
    /// That of each program in the sum.
    up_to_date: Vec<Evidence>,
    /// The programs that have a gap. Each counts unless later builds fill them all.
    outdated: Vec<(Part, Evidence)>,
}

/// The coverage of one program, or of several.
#[derive(Default)]
struct Part {
    files: Files,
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
        Self { selector: Selector::new(selection), sum: Part::default(), up_to_date: Vec::new(), outdated: Vec::new() }
    }

    /// Adds a program's counts, and takes its report's notes. It is an error if instructions were not counted.
    pub fn add(&mut self, report: &Report<'_>) -> Result<(), NotMeasured> {
        let profile = report.profile;
        profile.check_metric(Metric::Instructions)?;
        let (mut part, evidence) = self.files_of(report);
        part.runs = profile.run.count;
        part.modules.extend(file_hashes(profile));
        let is_failure = |ending: &Ending| !matches!(ending, Ending::Returned | Ending::Exited(0) | Ending::Unknown);
        for (ending, runs) in profile.run.endings().into_iter().filter(|(ending, _)| is_failure(ending)) {
            part.failures.insert((profile.title().into(), ending), runs);
        }
        part.notes = [profile.caveats(), report.take_notes()].concat();
        if evidence.gaps.is_empty() {
            self.sum.absorb(part);
            self.up_to_date.push(evidence);
        } else {
            self.outdated.push((part, evidence));
        }
        Ok(())
    }

    fn files_of(&mut self, report: &Report<'_>) -> (Part, Evidence) {
        let sources = &report.sources;
        let (at_hand, absent): (Vec<_>, Vec<_>) = report.recorded_files().partition(|file| sources.has(file));
        let absent: BTreeMap<_, _> =
            absent.into_iter().filter_map(|file| report.place_of_absent(&file).map(|path| (file, path))).collect();
        let coverage = report.coverage_of(|file| sources.has(file) || absent.contains_key(file));

        let (program, written) = (report.profile.title().into(), report.modules_written());
        let mut evidence = Evidence { program, written, ..Evidence::default() };
        for file in at_hand {
            if report.is_edited(&file) {
                evidence.gaps.extend(sources.find(&file).next().map(|path| (path, Gap::Edited)));
            } else if let Some(text) = report.text(&file) {
                evidence.current.insert(text.path.clone());
            }
        }

        let mut part = Part::default();
        let named = report.named_files();
        let outlined = named.iter().filter(|file| Language::of(file.as_ref()).is_some());
        part.compiled.extend(outlined.filter_map(|file| report.sources.find(file).next()));
        if coverage.is_empty() && part.compiled.is_empty() {
            report.note(format!(
                "{} adds nothing, as it has no lines of the source at hand; for its functions, report on the sum that \
                 `stoker merge -o stoker.profile FOLDER` makes",
                report.profile.title()
            ));
            // Asking for a text leaves a note on how to supply it.
            named
                .iter()
                .filter(|file| !report.sources.has(&file.as_str().into()))
                .for_each(|file| _ = report.text(file));
        }
        for (file, counts) in coverage {
            let Some(path) = sources.find(&file).next().or_else(|| absent.get(&file).cloned()) else { continue };
            let name = self.selector.select(&path, sources);
            // A test that has been removed is not to be covered, but what it ran must not count either.
            if name.is_none() && (!report.was_found_by_run(&file) || is_library(&path, sources)) {
                continue;
            }
            if let Some(text) = report.text(&file) {
                if let Some(name) = name {
                    part.add_file(name.into(), CoveredFile { text, counts });
                }
            } else {
                let gap = if absent.contains_key(&file) { Gap::Missing } else { Gap::Unreadable };
                evidence.gaps.entry(path).or_insert(gap);
            }
        }
        (part, evidence)
    }

    /// The sum, with the functions in `sources` of which no module has any code.
    pub fn finish(mut self, sources: &SourceFiles) -> Coverage {
        let mut gaps = self.settle_outdated();
        let Self { mut selector, sum: Part { mut files, compiled, runs, modules, failures, mut notes }, .. } = self;
        let select = |path: &Path| selector.select(path, sources).filter(|_| !gaps.contains_key(path));
        for (path, error) in unreached::add(&mut files, compiled, sources, select) {
            notes.push(format!("cannot read {}: {error}", shown(&path, sources).display()));
            gaps.insert(path, Gap::Unreadable);
        }

        if let Some(((program, ending), _)) = failures.first_key_value() {
            let failed = grouped(total(failures.values().copied()));
            notes.push(match runs {
                1 => format!("{program} {ending}"),
                _ => format!("{failed} of the runs ended badly; for one, {program} {ending}"),
            });
        }
        notes.extend(selector.notes());
        let gaps = gaps.into_iter().map(|(path, gap)| (shown(&path, sources).into(), gap)).collect();
        Coverage { files, runs, modules: modules.len() as u64, gaps, notes }
    }

    /// An earlier build may have run tests that have since been changed or removed, so none of its counts are kept.
    /// Returns the gaps that no later build fills.
    fn settle_outdated(&mut self) -> BTreeMap<PathBuf, Gap> {
        let (parts, outdated): (Vec<_>, Vec<_>) = mem::take(&mut self.outdated).into_iter().unzip();
        let current: BTreeSet<_> = self.up_to_date.iter().chain(&outdated).flat_map(|it| &it.current).collect();
        let (mut gaps, mut left_out) = (BTreeMap::new(), 0);
        for (part, evidence) in parts.into_iter().zip(&outdated) {
            if self.up_to_date.iter().any(|later| later.replaces(evidence)) {
                add(&mut left_out, part.runs);
            } else if evidence.gaps.keys().all(|path| current.contains(path)) {
                // It has not been run again, and its other files are still to be covered.
                add(&mut left_out, part.runs);
                self.sum.absorb(part.without_runs());
            } else {
                gaps.extend(evidence.gaps.clone().into_iter().filter(|(path, _)| !current.contains(path)));
                self.sum.absorb(part);
            }
        }
        if left_out != 0 {
            let runs = quantity(left_out, "run");
            self.sum.notes.push(format!("this leaves out {runs} of source that has since been edited and run again"));
        }
        gaps
    }
}

/// A hash for each module of a program. A component counts as one, however many core modules it has.
fn file_hashes(profile: &Profile) -> Vec<[u8; 32]> {
    let hashes: Vec<_> = profile.modules.iter().map(|module| module.hash).collect();
    match profile.modules.iter().any(|module| module.name_in_component.is_some()) {
        true => vec![blake3::hash(hashes.as_flattened()).into()],
        false => hashes,
    }
}

impl Part {
    /// Its files, as if nothing in them had run.
    fn without_runs(mut self) -> Self {
        self.files.values_mut().for_each(|file| file.counts.clear_counts());
        Self { files: self.files, compiled: self.compiled, ..Self::default() }
    }

    fn add_file(&mut self, name: Rc<str>, file: CoveredFile) {
        match self.files.entry(name) {
            Entry::Occupied(sum) => sum.into_mut().counts.join(file.counts),
            Entry::Vacant(place) => _ = place.insert(file),
        }
    }

    fn absorb(&mut self, other: Self) {
        other.files.into_iter().for_each(|(name, file)| self.add_file(name, file));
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

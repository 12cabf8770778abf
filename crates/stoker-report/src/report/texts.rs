//! Which text a file's counts belong to. No other is ever shown beside them.
//!
//! A checksum, from DWARF 5 or a source map, is of the text that was compiled, so it decides alone. Without one, a text
//! must have the hash that the profile took, if it took one, and must agree with the line table, which notices an edit from
//! before the profile.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::Report;
use crate::numbers::quantity;
use crate::source::{DebugInfo, Text};

/// A file that has the text that was compiled.
pub(crate) struct SourceText {
    pub path: PathBuf,
    /// The first is line 1.
    pub lines: Vec<String>,
}

/// Why a file's text is not shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Absence {
    /// It has changed, at the time that this says.
    Edited(&'static str),
    Unreadable(String),
    Missing,
}

/// What a report has learnt of its files, by the names that it gives them.
#[derive(Default)]
pub(super) struct Texts {
    /// The index of each module that has the file, and the path that its line table recorded.
    recorded: OnceCell<HashMap<String, Vec<(u32, String)>>>,
    read: RefCell<HashMap<String, Result<Rc<SourceText>, Absence>>>,
    /// Those that were wanted in vain since the notes were last taken.
    absent: RefCell<BTreeMap<Absence, BTreeSet<String>>>,
}

impl Report<'_> {
    /// A file's text, if it is at hand and is the one that was compiled. If not, a note says why.
    pub(crate) fn text(&self, file: &str) -> Option<Rc<SourceText>> {
        self.text_or_absence(file).ok()
    }

    /// Whether a file is at hand, but with another text than was compiled. If so, a note says that.
    pub(crate) fn is_edited(&self, file: &Rc<str>) -> bool {
        self.sources.has(file) && matches!(self.text_or_absence(file), Err(Absence::Edited(_)))
    }

    /// For a view that gives line numbers and no text.
    pub(crate) fn note_if_edited(&self, file: &Rc<str>) {
        self.is_edited(file);
    }

    /// What to call a file for a program that would open it, and annotate whatever it found there.
    pub(crate) fn name_for_tools(&self, file: &Rc<str>) -> Rc<str> {
        if self.is_edited(file) { format!("{file} (before it was edited)").into() } else { file.clone() }
    }

    /// Each file that a line table has, in order.
    pub(crate) fn recorded_files(&self) -> impl Iterator<Item = Rc<str>> {
        self.recorded_paths().keys().map(|file| file.as_str().into()).collect::<BTreeSet<_>>().into_iter()
    }

    /// When the last of the modules that have lines was written, where it now is.
    pub(crate) fn modules_written(&self) -> Option<SystemTime> {
        self.debug_infos().filter_map(|(_, it)| fs::metadata(it.module.path()?).ok()?.modified().ok()).max()
    }

    /// What the line tables call a file.
    pub(crate) fn recorded_as(&self, file: &str) -> impl Iterator<Item = &str> {
        self.recorded_paths().get(file).into_iter().flatten().map(|(_, path)| path.as_str())
    }

    fn text_or_absence(&self, file: &str) -> Result<Rc<SourceText>, Absence> {
        let read = self.texts.read.borrow_mut().entry(file.into()).or_insert_with(|| self.find_text(file)).clone();
        if let Err(absence) = &read {
            self.texts.absent.borrow_mut().entry(absence.clone()).or_default().insert(file.into());
        }
        read
    }

    /// One root may have an edited copy, and a later one the original.
    fn find_text(&self, file: &str) -> Result<Rc<SourceText>, Absence> {
        let mut absence = Absence::Missing;
        for path in self.sources.find(file) {
            let text = crate::source::read(&path).map_err(|error| Absence::Unreadable(error.to_string()));
            match text.and_then(|text| self.check(file, &path, &text).map(|()| text.lines())) {
                Ok(lines) => return Ok(Rc::new(SourceText { path, lines })),
                Err(other) => absence = absence.min(other),
            }
        }
        Err(absence)
    }

    fn check(&self, file: &str, found: &Path, text: &Text) -> Result<(), Absence> {
        let mut mentions = self.recorded_paths().get(file).into_iter().flatten();
        mentions.try_for_each(|(module, path)| self.check_against(*module, path, found, text).map_err(Absence::Edited))
    }

    /// `path` is what a module's line table calls the file that was `found`.
    fn check_against(&self, module: u32, path: &str, found: &Path, text: &Text) -> Result<(), &'static str> {
        let Some(table) = self.debug_info(module).map(DebugInfo::table) else { return Ok(()) };
        let checksums = table.checksums(path);
        let was_compiled = if checksums.is_empty() {
            match self.profile.source_hashes.get(path) {
                Some(None) => return Err("between the runs that were merged"),
                Some(&Some(hash)) if hash != text.hash() => return Err("since the profile was made"),
                _ if !text.has_own_numbers(Path::new(path)) => true,
                // Finding every function is slow, and a macro can mislead it, so that is only for a file that gives cause.
                _ if self.is_newer_than_module(found, module) && text.has_moved(&table.functions(path)) => false,
                _ => text.fits(&table.positions(path)),
            }
        } else {
            checksums.into_iter().all(|checksum| text.has_checksum(checksum))
        };
        if was_compiled { Ok(()) } else { Err("since the module was built") }
    }

    fn is_newer_than_module(&self, file: &Path, module: u32) -> bool {
        let modified = |path: &Path| fs::metadata(path).and_then(|about| about.modified()).ok();
        let built = modified(&self.profile.modules[module as usize].path);
        built.is_some_and(|built| modified(file) > Some(built))
    }

    fn recorded_paths(&self) -> &HashMap<String, Vec<(u32, String)>> {
        self.texts.recorded.get_or_init(|| {
            let mut recorded: HashMap<_, Vec<_>> = HashMap::default();
            for (module, debug_info) in self.debug_infos() {
                for path in debug_info.table().paths() {
                    recorded.entry(self.sources.remapped(path)).or_default().push((module, path.into()));
                }
            }
            recorded
        })
    }
}

impl Texts {
    /// Says which files were wanted in vain since this was last called, and why.
    pub fn take_notes(&self) -> impl Iterator<Item = String> {
        self.absent.take().into_iter().filter_map(|(absence, files)| {
            let files = match (files.first()?, files.len() as u64 - 1) {
                (only, 0) => only.clone(),
                (first, others) => format!("{first} and {}", quantity(others, "other file")),
            };
            Some(match absence {
                Absence::Edited(when) => format!(
                    "{files} changed {when}, so the counts are of another text and this one is left out; \
                     build and profile again, or give the old text with --remap"
                ),
                Absence::Unreadable(error) => format!("cannot read {files}: {error}"),
                Absence::Missing => {
                    format!("no source under the current folder for {files}; see --source-root and --remap")
                }
            })
        })
    }
}

//! Whether a program's counts are of the source as it now is.
//!
//! That is judged over all of its files, whichever are to be covered: an edit to a test changes what runs in the others.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::{Report, SourceFiles};

/// Why a file's counts cannot be used.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Gap {
    Edited,
    Missing,
    Unreadable,
}

impl Gap {
    /// What follows the file's name in a sentence.
    pub fn predicate(self) -> &'static str {
        match self {
            Self::Edited => "has changed since it ran",
            Self::Missing => "cannot be found; if it is gone for good, run the tests again into an empty folder",
            Self::Unreadable => "cannot be read",
        }
    }
}

/// What one program's files say of it.
#[derive(Default)]
pub(super) struct Evidence {
    pub program: String,
    /// When its modules were written. For those that a folder keeps, that is their first run.
    pub written: Option<SystemTime>,
    /// The files that still have the text that was compiled.
    pub current: BTreeSet<PathBuf>,
    pub gaps: BTreeMap<PathBuf, Gap>,
}

impl Evidence {
    /// Whether this is a later, up-to-date build of the same program: it has that one's name, and all its files that are still there.
    pub fn replaces(&self, old: &Self) -> bool {
        let edited = old.gaps.iter().filter(|(_, gap)| **gap != Gap::Missing).map(|(path, _)| path);
        self.program == old.program
            && self.written >= old.written
            && self.gaps.is_empty()
            && !self.current.is_empty()
            && old.current.iter().chain(edited).all(|path| self.current.contains(path))
    }
}

impl Report<'_> {
    /// Where a file that is not at hand belongs, if that is under a root.
    ///
    /// Standard libraries have relative paths too, so such a path is the user's only if the run found it, or could not spell it.
    pub(super) fn place_of_absent(&self, file: &str) -> Option<PathBuf> {
        let is_placed = |recorded: &str| Path::new(recorded).is_absolute();
        let is_own = self.recorded_as(file).any(is_placed)
            || self.was_found_by_run(file)
            || file.contains(char::REPLACEMENT_CHARACTER);
        is_own.then(|| place(file, &self.sources))?
    }

    pub(super) fn was_found_by_run(&self, file: &str) -> bool {
        self.recorded_as(file).any(|recorded| self.profile.source_hashes.contains_key(recorded))
    }
}

/// A path with the links resolved in as much of it as exists, if it is then under a root.
fn place(file: &str, sources: &SourceFiles) -> Option<PathBuf> {
    let path = sources.roots().first()?.join(file);
    let resolve = |folder: &Path| Some(fs::canonicalize(folder).ok()?.join(path.strip_prefix(folder).ok()?));
    path.ancestors().find_map(resolve).filter(|real| sources.roots().iter().any(|root| real.starts_with(root)))
}

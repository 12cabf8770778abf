//! The coverage of a test suite: many runs of many modules, joined by source line.
//!
//! [`Runs`] sums the profiles of each program. A [`CoverageBuilder`] then takes a report of each sum in turn, so only one
//! program's modules need be in memory. It makes a [`Coverage`], which no longer depends on any of them.

mod builder;
mod evidence;
mod join;
mod outline;
mod runs;
mod selection;
mod threshold;
mod unreached;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub use self::builder::CoverageBuilder;
use self::evidence::Gap;
pub use self::runs::Runs;
pub use self::selection::{FilePattern, Selection};
pub use self::threshold::{Shortfall, Threshold};
use crate::report::{Covered, FileCoverage, SourceText};

/// Which lines, functions and branches of some source files ran.
pub struct Coverage {
    /// By path, which is relative to the first root if the file is under that.
    pub(crate) files: Files,
    pub(crate) runs: u64,
    pub(crate) modules: u64,
    /// The files that it lacks, or whose change may have outdated its counts.
    gaps: Vec<(PathBuf, Gap)>,
    notes: Vec<String>,
}

type Files = BTreeMap<Rc<str>, CoveredFile>;

pub(crate) struct CoveredFile {
    pub text: Rc<SourceText>,
    pub counts: FileCoverage,
}

impl Coverage {
    /// What a reader should know, such as what was left out and why.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Where each of its source files is.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.values().map(|file| &*file.text.path)
    }

    /// One of a file's totals, such as [`FileCoverage::covered_lines`], for all the files.
    pub(crate) fn total(&self, of_file: fn(&FileCoverage) -> Covered) -> Covered {
        let totals = self.files.values().map(|file| of_file(&file.counts));
        totals.fold(Covered::default(), |sum, Covered(ran, all)| Covered(sum.0 + ran, sum.1 + all))
    }
}

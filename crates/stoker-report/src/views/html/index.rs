//! The part of the page that is unpacked at once: all that its tables and charts need.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::calls::{Context, Edge};
use super::hot_lines::HotLine;
use crate::profile::Routine;
use crate::report::{Called, Covered, FileCoverage};
use crate::source::SourceLocation;
use crate::{Profile, Report, total};

pub(super) const HOT_LINES: usize = 10;

#[derive(Default, Serialize)]
pub(super) struct Index {
    pub title: String,
    /// If the page is of a suite's coverage, what ran. It then has only files and notes.
    pub suite: Option<String>,
    pub metric: &'static str,
    /// What the costs are, for a sentence.
    pub subject: &'static str,
    /// What the metric's events are called.
    pub events: &'static str,
    /// The whole run's cost.
    pub total: u64,
    pub estimated: bool,
    pub defined: u64,
    pub notes: Vec<String>,
    /// The own cost of each of a component's core modules.
    pub modules: Vec<(String, u64)>,
    pub functions: Vec<Function>,
    /// The chunk that lists the functions that were inlined, and those that never ran.
    pub others: usize,
    pub calls: Vec<Edge>,
    pub contexts: Option<Vec<Context>>,
    pub opcodes: Vec<(String, u64)>,
    pub files: Vec<File>,
    pub lines: Vec<HotLine>,
    /// The file, the line and a call on it.
    pub costliest: Vec<(usize, u32, Call)>,
}

impl Index {
    /// One that has only what all metrics have alike. It takes the report's notes, so it is made last.
    pub fn finish(report: &Report<'_>) -> Self {
        let (profile, metric) = (report.profile, report.metric());
        Self {
            title: profile.title().into(),
            metric: metric.name(),
            subject: profile.describe(metric),
            events: metric.events(),
            defined: total(profile.modules.iter().map(|module| module.defined_functions.into())),
            modules: profile.core_module_costs(metric).into_iter().map(|(name, cost)| (name.into(), cost)).collect(),
            notes: [profile.notes(), report.take_notes()].concat(),
            ..Self::default()
        }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Function {
    /// What a link calls it.
    pub key: String,
    pub name: String,
    pub calls: u64,
    pub own: u64,
    pub with_callees: Option<u64>,
    pub blocks: Covered,
    pub definition: Option<(usize, u32)>,
    pub chunk: Option<usize>,
}

#[derive(Default, Serialize)]
pub(super) struct File {
    pub path: String,
    pub own: u64,
    pub lines: Covered,
    pub branches: Covered,
    pub functions: Covered,
    pub source: bool,
    pub chunk: Option<usize>,
}

impl File {
    /// One that has only its totals of coverage.
    pub fn covered(path: &str, coverage: &FileCoverage) -> Self {
        Self {
            path: path.into(),
            lines: coverage.covered_lines(),
            branches: coverage.covered_branches(),
            functions: coverage.covered_functions(),
            ..Self::default()
        }
    }
}

/// A callee, what its calls cost, and whether that is an estimate.
pub(super) type Call = (usize, u64, bool);

/// The numbers by which the page knows functions and files.
pub(super) struct Numbers<'a> {
    pub functions: HashMap<Routine<'a>, usize>,
    pub files: HashMap<Rc<str>, usize>,
}

impl<'a> Numbers<'a> {
    /// Ones that know no files yet.
    pub fn new(functions: impl IntoIterator<Item = Routine<'a>>) -> Self {
        Self { functions: functions.into_iter().zip(0..).collect(), files: HashMap::new() }
    }

    pub fn set_files(&mut self, files: &[File]) {
        self.files = files.iter().map(|file| file.path.as_str().into()).zip(0..).collect();
    }

    pub fn line(&self, location: &SourceLocation) -> Option<(usize, u32)> {
        Some((*self.files.get(&location.file)?, location.line))
    }

    pub fn call(&self, call: &Called<'a>) -> Call {
        (self.functions[&call.callee], call.cost, call.is_estimate)
    }
}

/// What a link calls a routine.
pub(super) fn key(profile: &Profile, routine: Routine<'_>) -> String {
    match routine {
        Routine::Guest(id) => {
            profile.module_name(id).map_or_else(|| id.index.to_string(), |it| format!("{it}.{}", id.index))
        }
        Routine::Other(name) => format!("({name})"),
    }
}

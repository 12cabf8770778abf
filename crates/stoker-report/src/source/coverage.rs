//! The counts of whole source files, with the code that never ran.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::LineCounts;
use crate::{Report, add};

/// A line that was compiled more than once, by inlining or from a template, has the sum of its copies.
#[derive(Default)]
pub(crate) struct FileCoverage {
    pub lines: BTreeMap<u32, LineCounts>,
    /// The first line and the calls of each function that has a body of its own.
    pub functions: BTreeMap<String, (u32, u64)>,
}

impl FileCoverage {
    /// How many lines ran, and how many there are.
    pub fn line_tally(&self) -> [usize; 2] {
        tally(self.lines.values().map(|line| line.executions))
    }

    /// The same for the ways out of branches.
    pub fn branch_tally(&self) -> [usize; 2] {
        tally(self.lines.values().flat_map(|line| line.choices.iter().flatten().copied()))
    }

    /// The same for functions.
    pub fn function_tally(&self) -> [usize; 2] {
        tally(self.functions.values().map(|function| function.1))
    }
}

fn tally(counts: impl Iterator<Item = u64>) -> [usize; 2] {
    counts.fold([0, 0], |[ran, all], count| [ran + usize::from(count != 0), all + 1])
}

impl Report<'_> {
    pub(crate) fn coverage(&self) -> BTreeMap<Rc<str>, FileCoverage> {
        self.note_if_undescribed();
        let mut files: BTreeMap<Rc<str>, FileCoverage> = BTreeMap::new();
        for id in self.described_functions() {
            let Some(code) = self.code_with_lines(id) else { continue };
            if let Some(home) = self.home(id) {
                let functions = &mut files.entry(home.file).or_default().functions;
                let (_, calls) = functions.entry(code.module.function_name(id.index)).or_insert((home.line, 0));
                add(calls, code.profile.map_or(0, |profile| profile.calls));
            }
            for excerpt in code.excerpts() {
                let lines = &mut files.entry(excerpt.file).or_default().lines;
                excerpt.lines.into_iter().for_each(|(line, counts)| lines.entry(line).or_default().absorb(counts));
            }
        }
        files
    }
}

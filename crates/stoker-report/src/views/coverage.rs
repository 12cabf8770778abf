//! Coverage as a table by file, and as JSON. The keys are a stable interface: more may be added, and none may change.

use std::io::{self, Write};

use serde::Serialize;

use super::json::write_document;
use super::text::{Ink, LINE_WIDTH, Row, write_notes, write_table};
use crate::numbers::{grouped, quantity};
use crate::report::{Covered, FileCoverage};
use crate::{Coverage, Style, printable};

const KINDS: [fn(&FileCoverage) -> Covered; 3] =
    [FileCoverage::covered_lines, FileCoverage::covered_functions, FileCoverage::covered_branches];
/// How many characters a file's list of lines may have.
const LIST_WIDTH: usize = 2 * LINE_WIDTH;

impl Coverage {
    /// One sentence, with the share of the lines that ran.
    pub(crate) fn headline(&self) -> String {
        let lines @ Covered(ran, all) = self.total(FileCoverage::covered_lines);
        let runs = format!("{} of {}", quantity(self.runs, "run"), quantity(self.modules, "module"));
        let (ran, files) = (grouped(ran as u64), quantity(self.files.len() as u64, "file"));
        match all {
            0 => format!("{runs} covered no source."),
            _ => format!("{runs} covered {}: {ran} of {} in {files}.", lines.share(), quantity(all as u64, "line")),
        }
    }

    /// Writes a row for every file, the lines that never ran, and the notes.
    pub fn write_text(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        writeln!(out, "{}", style.paint(Ink::BOLD, self.headline()))?;
        let files = self.files.iter().map(|(name, file)| row(KINDS.map(|kind| kind(&file.counts)), name));
        let total = (self.files.len() > 1).then(|| row(KINDS.map(|kind| self.total(kind)), "(all)"));
        write_table(out, style, (["covered", "lines", "functions", "branches"], "file"), files.chain(total))?;

        let lists = self.files.iter().map(|(name, file)| (name, uncovered(&file.counts)));
        for (index, (name, list)) in lists.filter(|(_, list)| !list.is_empty()).enumerate() {
            if index == 0 {
                writeln!(out, "\n{}", style.paint(Ink::FAINT, "lines that never ran"))?;
            }
            writeln!(out, "{}: {list}", printable(name))?;
        }
        write_notes(out, style, self.notes())
    }

    /// Writes the count of every line, function and branch as one JSON object and a newline.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let document = Document {
            runs: self.runs,
            modules: self.modules,
            totals: Totals::new(KINDS.map(|kind| self.total(kind))),
            files: self.files.iter().map(|(path, file)| File::new(path, &file.counts)).collect(),
            notes: self.notes(),
        };
        write_document(out, &document)
    }
}

fn row(totals: [Covered; 3], name: &str) -> Row<4> {
    let ink = match totals[0] {
        Covered(ran, all) if ran == all => Ink::GREEN,
        Covered(ran, all) if 2 * ran < all => Ink::RED,
        _ => Ink::PLAIN,
    };
    let fraction = |Covered(ran, all)| format!("{}/{}", grouped(ran as u64), grouped(all as u64));
    let [lines, functions, branches] = totals.map(fraction);
    (ink, [totals[0].share(), lines, functions, branches], name.into())
}

/// The stretches in which no line ran, such as `7, 12-15`.
fn uncovered(file: &FileCoverage) -> String {
    let lines: Vec<_> = file.lines.iter().map(|(&line, counts)| (line, counts.executions != 0)).collect();
    let stretches: Vec<_> = lines.chunk_by(|a, b| a.1 == b.1).filter(|stretch| !stretch[0].1).collect();
    let mut list = String::new();
    for (index, stretch) in stretches.iter().enumerate() {
        if list.len() > LIST_WIDTH {
            return format!("{list} and {} more", grouped((stretches.len() - index) as u64));
        }
        list += if index == 0 { "" } else { ", " };
        list += &match stretch {
            [(first, _), .., (last, _)] => format!("{first}-{last}"),
            _ => stretch[0].0.to_string(),
        };
    }
    list
}

#[derive(Serialize)]
struct Document<'a> {
    runs: u64,
    modules: u64,
    totals: Totals,
    files: Vec<File<'a>>,
    notes: &'a [String],
}

#[derive(Serialize)]
struct Totals {
    lines: Total,
    functions: Total,
    branches: Total,
}

#[derive(Serialize)]
struct Total {
    covered: usize,
    total: usize,
}

impl Totals {
    fn new(totals: [Covered; 3]) -> Self {
        let [lines, functions, branches] = totals.map(|Covered(covered, total)| Total { covered, total });
        Self { lines, functions, branches }
    }
}

#[derive(Serialize)]
struct File<'a> {
    path: &'a str,
    totals: Totals,
    lines: Vec<Line<'a>>,
    functions: Vec<Function<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    line: u32,
    executions: u64,
    branches: &'a [Vec<u64>],
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    line: u32,
    calls: u64,
}

impl<'a> File<'a> {
    fn new(path: &'a str, file: &'a FileCoverage) -> Self {
        let lines =
            file.lines.iter().map(|(&line, it)| Line { line, executions: it.executions, branches: &it.choices });
        let functions = file.functions.iter().map(|((line, name), it)| Function { name, line: *line, calls: it.calls });
        let totals = Totals::new(KINDS.map(|kind| kind(file)));
        Self { path, totals, lines: lines.collect(), functions: functions.collect() }
    }
}

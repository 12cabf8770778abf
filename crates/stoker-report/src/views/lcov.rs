//! Coverage as an lcov tracefile, which lcov 1 and lcov 2 both accept.
//!
//! lcov 2 refuses a file in which a function or a branch seems not to have run, beside a line that did. It takes a function
//! to reach as far as the next one's line, and lcov 1 and 2.0 cannot read the records that would say where it ends. But
//! functions that share a line are judged together. So one that other code's lines follow is listed at the line of a
//! function above it, and has its own line in its name.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};

use crate::report::{Covered, FileCoverage, FunctionCoverage};
use crate::{Coverage, CoverageBuilder, Report, Selection, printable};

/// A function's record.
struct Function<'a> {
    name: &'a str,
    line: u32,
    calls: u64,
}

/// By the line at which they are listed.
type Functions<'a> = BTreeMap<u32, Vec<Function<'a>>>;

impl Report<'_> {
    /// Writes the [coverage](Coverage::write_lcov) of this one profile, for the user's own source.
    pub fn write_lcov(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut builder = CoverageBuilder::new(Selection::default());
        builder.add(self).map_err(io::Error::other)?;
        let coverage = builder.finish(&self.sources);
        coverage.notes().iter().for_each(|note| self.note(note));
        coverage.write_lcov(out)
    }
}

impl Coverage {
    /// Writes the counts of every line, function and branch, run or not.
    pub fn write_lcov(&self, out: &mut dyn Write) -> io::Result<()> {
        for file in self.files.values() {
            writeln!(out, "TN:\nSF:{}", printable(&file.text.path.to_string_lossy()))?;
            write_record(out, &file.counts)?;
        }
        Ok(())
    }
}

fn write_record(out: &mut dyn Write, file: &FileCoverage) -> io::Result<()> {
    let lines: BTreeMap<u32, u64> = file.lines.iter().map(|(&line, counts)| (line, counts.executions)).collect();
    write_functions(out, &clear_of_lines_that_ran(under_outermost(file), &lines))?;
    write_branches(out, file, &lines)?;
    lines.iter().try_for_each(|(line, executions)| writeln!(out, "DA:{line},{executions}"))?;
    write_totals(out, "L", Covered::of(lines.into_values()))?;
    writeln!(out, "end_of_record")
}

/// Lists a closure or another nested function with the function around it. That is so whether or not it ran, since lcov
/// cannot add two tracefiles that have one function at different lines.
fn under_outermost(file: &FileCoverage) -> Functions<'_> {
    let mut functions = Functions::new();
    // Of the functions so far, the first line of the one that reaches furthest, and that function.
    let mut outermost: Option<(u32, &FunctionCoverage)> = None;
    for ((line, name), function) in &file.functions {
        let mut listed_at = *line;
        match outermost {
            Some((first_line, outer)) if *line <= outer.last_line && name.contains(&*outer.identifier) => {
                listed_at = first_line;
            }
            Some((_, outer)) if function.last_line <= outer.last_line => {}
            _ => outermost = Some((*line, function)),
        }
        functions.entry(listed_at).or_default().push(Function { name, line: *line, calls: function.calls });
    }
    functions
}

/// Lines that ran may still follow a function that did not, such as those of a macro. It is then listed with the nearest
/// function above it that ran, or else with the first of the file.
fn clear_of_lines_that_ran<'a>(functions: Functions<'a>, lines: &BTreeMap<u32, u64>) -> Functions<'a> {
    let (mut listed, mut displaced, mut last_line) = (Functions::new(), Vec::new(), u32::MAX);
    for (line, group) in functions.into_iter().rev() {
        let is_called = group.iter().any(|function| function.calls != 0);
        let has_run = !displaced.is_empty() || lines.range(line..=last_line).any(|(_, &executions)| executions != 0);
        displaced.extend(group);
        if is_called || !has_run {
            listed.insert(line, std::mem::take(&mut displaced));
        }
        last_line = line - 1;
    }
    if let Some(mut first) = listed.first_entry() {
        first.get_mut().extend(displaced);
    }
    listed
}

fn write_functions(out: &mut dyn Write, functions: &Functions<'_>) -> io::Result<()> {
    let all = || functions.iter().flat_map(|(&listed_at, group)| group.iter().map(move |it| (listed_at, it)));
    let mut uses: HashMap<&str, usize> = HashMap::new();
    all().for_each(|(_, function)| *uses.entry(function.name).or_default() += 1);
    let name = |listed_at, function: &Function<'_>| {
        // The format has no escapes, and a comma ends a name. lcov 2 gives the lines of a function whose name has
        // `{lambda(` in it, even among its template's arguments, to the function before.
        let name = printable(function.name).replace(',', ";").replace("{lambda(", "{lambda (");
        let is_plain = listed_at == function.line && uses[function.name] == 1;
        if is_plain { name } else { format!("{name} (line {})", function.line) }
    };
    all().try_for_each(|(line, function)| writeln!(out, "FN:{line},{}", name(line, function)))?;
    all().try_for_each(|(line, function)| writeln!(out, "FNDA:{},{}", function.calls, name(line, function)))?;
    write_totals(out, "FN", Covered::of(all().map(|(_, function)| function.calls)))
}

fn write_branches(out: &mut dyn Write, file: &FileCoverage, lines: &BTreeMap<u32, u64>) -> io::Result<()> {
    let was_reached = |ways: &Vec<u64>| ways.iter().any(|&count| count != 0);
    let mut written = Vec::new();
    for (line, counts) in &file.lines {
        // lcov 2 cannot be told of a line that ran and came to none of its branches, as when a call on it exits.
        if (lines[line] != 0) != counts.choices.iter().any(was_reached) {
            continue;
        }
        for (branch, ways) in counts.choices.iter().enumerate() {
            let is_reached = was_reached(ways);
            for (way, count) in ways.iter().enumerate() {
                writeln!(
                    out,
                    "BRDA:{line},{branch},{way},{}",
                    if is_reached { count.to_string() } else { "-".into() }
                )?;
            }
            written.extend(ways);
        }
    }
    write_totals(out, "BR", Covered::of(written))
}

fn write_totals(out: &mut dyn Write, kind: &str, Covered(hit, found): Covered) -> io::Result<()> {
    writeln!(out, "{kind}F:{found}\n{kind}H:{hit}")
}

//! Coverage as an lcov tracefile.

use std::io::{self, Write};

use crate::source::FileCoverage;
use crate::{Report, printable};

impl Report<'_> {
    /// Writes the counts of every line, function and branch that DWARF describes, run or not.
    ///
    /// `genhtml` fails on a file that it cannot open, and the C library's are seldom at hand. So files whose source is
    /// missing are left out, unless all are.
    pub fn write_lcov(&self, out: &mut dyn Write) -> io::Result<()> {
        self.note_if_estimated();
        let files = self.coverage();
        let found = files.iter().filter_map(|(path, file)| Some((self.sources.locate(path)?, file)));
        let mut records: Vec<_> = found.collect();
        if records.is_empty() {
            records.extend(files.iter().map(|(path, file)| (path.to_string().into(), file)));
        }
        records.iter().try_for_each(|(path, file)| write_record(out, &path.to_string_lossy(), file))
    }
}

fn write_record(out: &mut dyn Write, path: &str, file: &FileCoverage) -> io::Result<()> {
    let tally = |out: &mut dyn Write, kind, [hit, found]: [usize; 2]| writeln!(out, "{kind}F:{found}\n{kind}H:{hit}");
    // The format has no escapes, and a comma ends a name.
    let field = |name: &str| printable(name).replace(',', ";");

    writeln!(out, "TN:\nSF:{}", printable(path))?;
    file.functions.iter().try_for_each(|(name, (line, _))| writeln!(out, "FN:{line},{}", field(name)))?;
    file.functions.iter().try_for_each(|(name, (_, calls))| writeln!(out, "FNDA:{calls},{}", field(name)))?;
    tally(out, "FN", file.function_tally())?;
    for (line, counts) in &file.lines {
        for (branch, ways) in counts.choices.iter().enumerate() {
            let was_reached = ways.iter().any(|&count| count != 0);
            for (way, count) in ways.iter().enumerate() {
                writeln!(
                    out,
                    "BRDA:{line},{branch},{way},{}",
                    if was_reached { count.to_string() } else { "-".into() }
                )?;
            }
        }
    }
    tally(out, "BR", file.branch_tally())?;
    file.lines.iter().try_for_each(|(line, counts)| writeln!(out, "DA:{line},{}", counts.executions))?;
    tally(out, "L", file.line_tally())?;
    writeln!(out, "end_of_record")
}

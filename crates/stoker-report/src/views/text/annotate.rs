//! Functions' source or instructions, with counts beside them.

use std::io::{self, Write};

use super::{Ink, LINE_WIDTH, Style, write_notes};
use crate::numbers::{grouped, quantity, share};
use crate::report::{Code, Excerpt};
use crate::{Found, FunctionProfile, Report, costliest, printable, total};

/// How many of a line's branches, a switch's arms or a call's targets are shown.
const MAX_WAYS: usize = 3;
/// Inlined code that has no source is shown only if it has more than one in this many of a function's instructions.
const RAREST_BARE_EXCERPT: u64 = 5;

impl Report<'_> {
    /// Writes each function's source lines with their counts. One whose source is missing or edited, or each if
    /// `as_instructions`, has its instructions written instead.
    pub fn write_functions(
        &self,
        out: &mut dyn Write,
        found: &Found,
        as_instructions: bool,
        style: Style,
    ) -> io::Result<()> {
        self.note_if_undescribed();
        let whole = self.profile.instructions();
        for (number, function) in found.functions.iter().filter_map(|&id| self.profile.function(id)).enumerate() {
            let name = style.paint(Ink::BOLD, printable(&self.profile.label(function.id)));
            let (cost, calls) = (quantity(function.instructions, "instruction"), quantity(function.calls, "call"));
            let gap = if number == 0 { "" } else { "\n" };
            writeln!(out, "{gap}{name}: {cost} ({}) in {calls}", share(function.instructions, whole))?;

            let Some(code) = self.code(function.id) else { continue };
            let page = Page { report: self, code: &code, function, style };
            let mut excerpts = if as_instructions { Vec::new() } else { code.excerpts() };
            excerpts.retain(|excerpt| found.wants(excerpt));
            let is_edited = excerpts.first().is_some_and(|first| self.is_edited(&first.file));
            if is_edited || excerpts.iter().all(|excerpt| self.text(&excerpt.file).is_none()) {
                page.instructions(out)?;
                continue;
            }
            page.source(out, &excerpts)?;
            if let (rest @ 1.., None) = (code.unlocated_instructions(), &found.inlined) {
                let (cost, share) = (grouped(rest), share(rest, function.instructions));
                writeln!(out, "\n{cost:>0$}  {share:>6}  have no line in the DWARF", page.cost_width())?;
            }
        }
        write_notes(out, style, &[self.profile.notes(), self.take_notes()].concat())
    }
}

struct Page<'a, 'r> {
    report: &'a Report<'r>,
    code: &'a Code<'r>,
    function: &'a FunctionProfile,
    style: Style,
}

impl Page<'_, '_> {
    fn cost_width(&self) -> usize {
        grouped(self.function.instructions).len().max("instructions".len())
    }

    fn source(&self, out: &mut dyn Write, excerpts: &[Excerpt]) -> io::Result<()> {
        let (style, whole, width) = (self.style, self.function.instructions, self.cost_width());
        // The line of an inlined call has its cost already, and without source its own lines add little.
        let least = |it: &Excerpt| if self.report.sources.has(&it.file) { 0 } else { whole / RAREST_BARE_EXCERPT };
        for excerpt in excerpts.iter().filter(|it| !it.is_inlined || it.instructions() > least(it)) {
            let inlined = format!(", inlined: {}", printable::name(&excerpt.function, LINE_WIDTH));
            let title = format!("{}{}", printable(&excerpt.file), if excerpt.is_inlined { &inlined } else { "" });
            let headings = format!("{:>width$}   share  {:>width$}   line  {title}", "instructions", "executions");
            writeln!(out, "\n{}", style.paint(Ink::FAINT, headings))?;

            let source = self.report.text(&excerpt.file);
            for line in excerpt.shown_lines() {
                let text = source.as_ref().and_then(|source| source.lines.get(line as usize - 1));
                let text =
                    printable::line(&text.map_or("", |text| text.trim_end()).replace('\t', "    "), 3 * LINE_WIDTH);
                let Some(counts) = excerpt.lines.get(&line) else {
                    writeln!(out, "{}", format!("{:1$}{line:>5}  {text}", "", 2 * width + 12).trim_end())?;
                    continue;
                };
                let (cost, executions) = (grouped(counts.instructions), grouped(counts.executions));
                let cells = format!("{cost:>width$}  {:>6}  {executions:>width$}", share(counts.instructions, whole));
                let ink = if counts.executions == 0 { Ink::FAINT } else { Ink::heat(counts.instructions, whole) };
                let choices = costliest(counts.choices.iter().map(|it| (it, total(it.iter().copied()))), MAX_WAYS);
                let choices: String = choices.iter().map(|(ways, _)| format!("  [{}]", describe(ways))).collect();
                writeln!(out, "{}  {line:>5}  {text}{}", style.paint(ink, cells), style.paint(Ink::FAINT, choices))?;
            }
        }
        Ok(())
    }

    fn instructions(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { code, style, .. } = *self;
        let most = code.counts.iter().copied().max().unwrap_or(0);
        let width = grouped(most).len().max("executions".len());
        writeln!(out, "\n{}", style.paint(Ink::FAINT, format!("{:>width$}     offset  instruction", "executions")))?;

        let (mut written, mut last_location) = (Ok(()), None);
        let mut choices = code.choices().into_iter().peekable();
        code.list(|row| {
            let mut remarks = Vec::new();
            let ways = choices.next_if(|choice| choice.0 == row.offset).map(|choice| choice.1);
            remarks.extend(ways.filter(|ways| ways.iter().any(|&way| way != 0)).map(|ways| describe(&ways)));
            remarks.extend(self.targets(row.offset).or_else(|| self.types(row.offset)));
            let location = row.instr.and_then(|instr| code.locations.of(instr));
            if location.is_some() && location != last_location {
                last_location = location;
                remarks.extend(location.map(|location| printable(&code.locations.all[location].short())));
            }
            let remarks: String = remarks.iter().map(|remark| format!("  ;; {remark}")).collect();

            let count = row.instr.map(|instr| code.counts[instr]);
            let cell = format!("{:>width$}", count.map(grouped).unwrap_or_default());
            let cell = style.paint(count.map_or(Ink::PLAIN, |count| Ink::heat(count / 5, most)), cell);
            if written.is_ok() {
                written = writeln!(out, "{cell}  {:#9x}  {}{}", row.offset, row.text, style.paint(Ink::FAINT, remarks));
            }
        });
        written
    }

    fn types(&self, offset: u32) -> Option<String> {
        let types = self.report.profile.casts.get(&(self.function.id, offset))?;
        Some(commonest(types.iter().map(|(name, &count)| (printable::name(name, LINE_WIDTH / 2), count)).collect()))
    }

    fn targets(&self, offset: u32) -> Option<String> {
        let site = self.function.call_site(offset).filter(|site| site.indirect && !site.targets.is_empty())?;
        let name = |id| printable::name(&self.report.profile.label(id), LINE_WIDTH / 2);
        Some(commonest(site.targets.iter().map(|target| (name(target.function), target.count)).collect()))
    }
}

fn describe(ways: &[u64]) -> String {
    match *ways {
        [taken, not_taken] => format!("taken {}", share(taken, total([taken, not_taken]))),
        _ => commonest(ways.iter().enumerate().map(|(arm, &count)| (format!("arm {arm}"), count)).collect()),
    }
}

fn commonest(ways: Vec<(String, u64)>) -> String {
    let whole = total(ways.iter().map(|way| way.1));
    let ways = costliest(ways, usize::MAX);
    let mut parts: Vec<_> =
        ways.iter().take(MAX_WAYS).map(|(it, count)| format!("{it} {}", share(*count, whole))).collect();
    parts.extend((ways.len() > MAX_WAYS).then(|| format!("{} more", ways.len() - MAX_WAYS)));
    parts.join(", ")
}

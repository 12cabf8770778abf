//! Functions' source or instructions, with counts beside them.

use std::io::{self, Write};

use super::code::{MAX_WAYS, RAREST_REMARK, write_source};
use super::{Ink, LINE_WIDTH, Style, write_notes, write_table};
use crate::numbers::{grouped, quantity, share};
use crate::report::{CallCost, Code, Excerpt, LineCounts, Way, by_destination};
use crate::source::SourceLocation;
use crate::{Found, FunctionId, FunctionProfile, Report, costliest, printable, total};

impl Report<'_> {
    /// Writes each function's source lines with their costs. One whose source is missing or edited, or each if
    /// `as_instructions`, has its instructions written instead.
    pub fn write_functions(
        &self,
        out: &mut dyn Write,
        found: &Found,
        as_instructions: bool,
        style: Style,
    ) -> io::Result<()> {
        self.note_if_undescribed();
        if let Some(traced) = self.traced() {
            return traced.write_functions(out, found, as_instructions, style);
        }
        let whole = self.profile.instructions();
        for (number, function) in found.functions.iter().filter_map(|&id| self.profile.function(id)).enumerate() {
            let name = style.paint(Ink::BOLD, printable(&self.profile.label(function.id)));
            let (cost, calls) = (quantity(function.instructions, "instruction"), quantity(function.calls, "call"));
            let gap = if number == 0 { "" } else { "\n" };
            write!(out, "{gap}{name}: {cost} ({}) in {calls}", share(function.instructions, whole))?;
            match self.inclusive(function) {
                all if all == function.instructions => writeln!(out)?,
                all => writeln!(out, "; {} ({}) with all that it calls", grouped(all), share(all, whole))?,
            }

            let Some(code) = self.code(function.id) else { continue };
            self.note_if_lines_are_coarse(function.id);
            let page = Page { report: self, code: &code, function, style };
            let mut excerpts = if as_instructions { Vec::new() } else { code.excerpts() };
            excerpts.retain(|excerpt| found.wants(excerpt));
            if !self.has_text_for(&excerpts) {
                page.instructions(out)?;
                continue;
            }
            let mut without_source = Vec::new();
            for excerpt in excerpts.iter().filter(|excerpt| !excerpt.is_inlined || excerpt.instructions() != 0) {
                match self.text(&excerpt.file) {
                    Some(text) => page.source(out, excerpt, &text.lines)?,
                    None => without_source.push(excerpt),
                }
            }
            page.lines_without_source(out, &without_source)?;
            if found.inlined.is_none() {
                page.unlocated(out)?;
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
    /// What shares are of: the function's instructions, and with stacks those of all that it calls.
    fn whole(&self) -> u64 {
        self.report.inclusive(self.function)
    }

    /// It leaves room for the mark of an estimate.
    fn cost_width(&self) -> usize {
        (grouped(self.whole()).len() + usize::from(self.code.called != 0)).max("instructions".len())
    }

    /// The columns of a line. The first is there only if the function's calls have a cost.
    fn cells(&self, [with_calls, instructions, share, executions]: [&str; 4]) -> String {
        let width = self.cost_width();
        match self.code.called {
            0 => format!("{instructions:>width$}  {share:>6}  {executions:>width$}"),
            _ => format!("{with_calls:>width$}  {share:>6}  {instructions:>width$}  {executions:>width$}"),
        }
    }

    fn source(&self, out: &mut dyn Write, excerpt: &Excerpt, source: &[String]) -> io::Result<()> {
        let whole = self.whole();
        let headings = self.cells(["with calls", "instructions", "share", "executions"]);
        write_source(out, self.style, (excerpt, source), &headings, |counts| {
            let cost = counts.with_calls();
            let with_calls = self.report.call_cost(cost, counts.calls.iter().any(|call| call.is_estimate));
            let (instructions, executions) = (grouped(counts.instructions), grouped(counts.executions));
            let cells = self.cells([&with_calls, &instructions, &share(cost, whole), &executions]);
            let ink = if counts.executions == 0 { Ink::FAINT } else { Ink::heat(cost, whole) };
            Some((ink, cells, self.remarks(counts)))
        })
    }

    /// A line's costliest callees, and where its branches sent control.
    fn remarks(&self, counts: &LineCounts) -> String {
        let whole = self.whole();
        let calls = counts.calls.iter().take(MAX_WAYS).filter(|call| call.instructions >= whole / RAREST_REMARK);
        let calls = calls.map(|call| format!("{} {}", self.name(call.callee), share(call.instructions, whole)));
        calls.chain(describe(&counts.exits())).map(|remark| format!("  [{remark}]")).collect()
    }

    /// A line with no text says little, so only the hottest get a row each. Nothing is in two rows.
    fn lines_without_source(&self, out: &mut dyn Write, excerpts: &[&Excerpt]) -> io::Result<()> {
        let whole = self.whole();
        let lines = excerpts.iter().flat_map(|it| it.lines.iter().map(move |(&line, counts)| ((it, line), counts.own)));
        let hottest = costliest(lines.filter(|line| line.1 >= whole / RAREST_REMARK), self.style.top);
        let rows = hottest.into_iter().map(|((excerpt, line), cost)| {
            let at = printable::line(&SourceLocation::shorten(&excerpt.file, line), LINE_WIDTH / 3);
            (Ink::PLAIN, [grouped(cost), share(cost, whole), at], excerpt.function.to_string())
        });
        write_table(out, self.style, (["instructions", "share", "line"], "with no source, in function"), rows)
    }

    fn unlocated(&self, out: &mut dyn Write) -> io::Result<()> {
        let rests = [
            (self.code.unlocated_instructions(), "have no source line"),
            (self.code.unlocated_calls(), "are in calls that have no line"),
        ];
        let mut gap = "\n";
        for (rest, what) in rests.into_iter().filter(|rest| rest.0 != 0) {
            let (cost, share) = (grouped(rest), share(rest, self.whole()));
            writeln!(out, "{}{cost:>1$}  {share:>6}  {what}", std::mem::take(&mut gap), self.cost_width())?;
        }
        Ok(())
    }

    fn instructions(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { code, style, .. } = *self;
        let most = code.counts.iter().copied().max().unwrap_or(0);
        let width = grouped(most).len().max("executions".len());
        let mut choices = code.choices().into_iter().peekable();
        code.write_listing(out, style, &format!("{:>width$}", "executions"), |row| {
            let mut remarks = Vec::new();
            let choice = choices.next_if(|choice| choice.offset == row.offset);
            remarks.extend(choice.and_then(|choice| describe(&by_destination(code.ways_by_offset(&choice)))));
            remarks.extend(self.targets(row.offset).or_else(|| self.types(row.offset)));
            remarks.extend(self.call(row.offset));
            let count = row.instr.map(|instr| code.counts[instr]);
            let cell = format!("{:>width$}", count.map(grouped).unwrap_or_default());
            (count.map_or(Ink::PLAIN, |count| Ink::heat(count / 5, most)), cell, remarks)
        })
    }

    fn call(&self, offset: u32) -> Option<String> {
        let calls = Some(self.code.calls_at(offset)).filter(|calls| !calls.is_empty())?;
        let (cost, is_estimate) = (CallCost::total(&calls), calls.iter().any(|call| call.is_estimate));
        Some(format!("costs {} ({})", self.report.call_cost(cost, is_estimate), share(cost, self.whole())))
    }

    fn name(&self, id: FunctionId) -> String {
        printable::name(&self.report.profile.label(id), LINE_WIDTH / 2)
    }

    fn types(&self, offset: u32) -> Option<String> {
        let types = self.report.profile.casts.get(&(self.function.id, offset))?;
        Some(commonest(types.iter().map(|(name, &count)| (printable::name(name, LINE_WIDTH / 2), count)).collect()))
    }

    fn targets(&self, offset: u32) -> Option<String> {
        let site = self.function.call_site(offset).filter(|site| site.indirect && !site.targets.is_empty())?;
        Some(commonest(site.targets.iter().map(|target| (self.name(target.function), target.count)).collect()))
    }
}

/// Where control went, if it went anywhere. The ways are in order, the busiest first.
fn describe(ways: &[Way]) -> Option<String> {
    let whole = Some(total(ways.iter().map(|way| way.1))).filter(|&whole| whole != 0)?;
    let way = |(destination, count): &Way| {
        let how_often = if *count == 0 { "never".into() } else { share(*count, whole) };
        format!("{how_often} to {}", printable(&destination.to_string()))
    };
    Some(first_few(ways.iter().map(way)))
}

fn commonest(counts: Vec<(String, u64)>) -> String {
    let whole = total(counts.iter().map(|it| it.1));
    first_few(costliest(counts, usize::MAX).into_iter().map(|(name, count)| format!("{name} {}", share(count, whole))))
}

fn first_few(parts: impl ExactSizeIterator<Item = String>) -> String {
    let rest = (parts.len() > MAX_WAYS).then(|| format!("{} more", parts.len() - MAX_WAYS));
    parts.take(MAX_WAYS).chain(rest).collect::<Vec<_>>().join(", ")
}

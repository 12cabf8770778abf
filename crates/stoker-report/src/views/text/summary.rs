//! The summary of a profile, for a terminal.

use std::io::{self, Write};

use super::{Ink, LINE_WIDTH, Style, write_notes, write_table};
use crate::numbers::{grouped, is_nearly_all, quantity, share};
use crate::source::SourceLocation;
use crate::{Branch, FunctionId, Metric, Profile, Report, SourceFiles, Stacks, costliest, printable, total};

const LOCATION_WIDTH: usize = 28;
/// For two names that share a column.
const PAIR_WIDTH: usize = 52;
/// A branch is not called unpredictable unless it goes the rarer way once in this many times.
const MIN_SURPRISE: u64 = 20;

impl Profile {
    /// How many rows each table of a summary can have, for the whole to fit on one screen.
    pub const DEFAULT_TOP: usize = 5;

    /// Writes a summary with no colour and no source lines, with the `top` costliest entries of each kind.
    pub fn write_text(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        Report::new(self, SourceFiles::default()).write_summary(out, Style::new(top, false))
    }

    /// One sentence, with the total.
    pub(crate) fn headline(&self) -> String {
        let main = printable::line(&self.title(), LINE_WIDTH / 3);
        let about = if self.run.sample_period.is_some() { "about " } else { "" };
        let instructions = quantity(self.instructions(), "instruction");
        let ran = grouped(self.functions.len() as u64);
        let defined = quantity(total(self.modules.iter().map(|module| module.defined_functions.into())), "function");
        format!("{main} executed {about}{instructions} in {ran} of {defined}.")
    }
}

impl Report<'_> {
    /// Writes the costliest entries of each kind, and the notes.
    pub fn write_summary(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let profile = self.profile;
        self.require(self.metric())?;
        if let Some(traced) = self.traced() {
            return traced.write_summary(out, style);
        }
        let summary = Summary { report: self, profile, instructions: profile.instructions(), style };
        writeln!(out, "{}", style.paint(Ink::BOLD, profile.headline()))?;
        self.write_core_modules(out, style)?;
        summary.functions(out)?;
        if let Some(stacks) = &profile.stacks {
            summary.inclusive(out, stacks)?;
        }
        summary.lines(out)?;
        summary.calls(out)?;
        summary.loops(out)?;
        summary.branches(out)?;
        summary.indirect_calls(out)?;
        summary.opcodes(out)?;
        write_notes(out, style, &[profile.notes(), self.take_notes()].concat())
    }

    /// Writes what each of a component's core modules cost by itself.
    pub(super) fn write_core_modules(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let (metric, profile) = (self.metric(), self.profile);
        let whole = if metric == Metric::Instructions { profile.instructions() } else { profile.whole(metric).amount };
        let rows = profile.core_module_costs(metric).into_iter().take(style.top);
        let rows =
            rows.map(|(name, cost)| (Ink::heat(cost, whole), [metric.show(cost), share(cost, whole)], name.into()));
        write_table(out, style, ([metric.name(), "share"], "core module"), rows)
    }

    /// A line, for a table's cell.
    pub(super) fn line_cell(&self, location: &SourceLocation) -> String {
        self.note_if_edited(&location.file);
        printable::line(&location.short(), LOCATION_WIDTH)
    }
}

struct Summary<'a, 'r> {
    report: &'a Report<'r>,
    profile: &'a Profile,
    instructions: u64,
    style: Style,
}

impl Summary<'_, '_> {
    fn functions(&self, out: &mut dyn Write) -> io::Result<()> {
        let functions = self.profile.functions.iter().map(|function| (function, function.instructions));
        let rows = self.costliest(functions).map(|(it, cost)| {
            (self.heat(cost), [grouped(cost), self.share(cost), grouped(it.calls)], self.name(it.id))
        });
        write_table(out, self.style, (["instructions", "share", "calls"], "function"), rows)
    }

    fn inclusive(&self, out: &mut dyn Write, stacks: &Stacks) -> io::Result<()> {
        let costs = stacks.inclusive();
        // A program begins with a chain of such functions, which would fill the table.
        let only_passes_on = |id, cost: u64| {
            let sites = self.profile.function(id).into_iter().flat_map(|function| &function.call_sites);
            let mut callees = sites.flat_map(|site| &site.targets).filter_map(|target| costs.get(&target.function));
            callees.any(|&callee| callee < cost && is_nearly_all(callee, cost))
        };
        let telling = costs.iter().map(|(&id, &cost)| (id, cost)).filter(|&(id, cost)| !only_passes_on(id, cost));
        let rows = self.costliest(telling);
        let rows = rows.map(|(id, cost)| (Ink::PLAIN, [grouped(cost), self.share(cost)], self.name(id)));
        write_table(out, self.style, (["instructions", "share"], "function, with all that it calls"), rows)
    }

    fn lines(&self, out: &mut dyn Write) -> io::Result<()> {
        self.report.note_if_hottest_is_undescribed();
        let rows = self.report.hottest_lines(self.style.top).into_iter().map(|((id, location), cost)| {
            (
                self.heat(cost),
                [grouped(cost), self.share(cost), self.line(&location)],
                self.report.function_of(id, &location),
            )
        });
        write_table(out, self.style, (["instructions", "share", "line"], "in function"), rows)
    }

    fn calls(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.report.costliest_calls(self.style.top).into_iter().map(|(location, call)| {
            let cost = self.report.call_cost(call.instructions, call.is_estimate);
            (Ink::PLAIN, [cost, self.share(call.instructions), self.line(&location)], self.name(call.callee))
        });
        write_table(
            out,
            self.style,
            (["instructions", "share", "call at"], "of function, with all that it calls"),
            rows,
        )
    }

    fn loops(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.report.hottest_loops(self.style.top).into_iter().map(|((id, it, location), cost)| {
            let (at, name) = match &location {
                Some(location) => (self.line(location), self.report.function_of(id, location)),
                None => (format!("{:#x}", it.offset), self.name(id)),
            };
            let cells = [grouped(cost), self.share(cost), grouped(it.entries), grouped(it.iterations), at];
            (self.heat(cost), cells, name)
        });
        write_table(
            out,
            self.style,
            (["instructions", "share", "entries", "iterations", "loop at"], "in function"),
            rows,
        )
    }

    /// Counts hold no history, so a branch is judged by how often the best fixed guess about it would be wrong.
    fn branches(&self, out: &mut dyn Write) -> io::Result<()> {
        let branches = self.profile.functions.iter().flat_map(|it| it.branches.iter().map(|each| (it.id, each)));
        let misses = branches.map(|(id, it)| ((id, it, total([it.taken, it.not_taken])), it.taken.min(it.not_taken)));
        let misses = misses.filter(|&((.., executions), misses)| misses >= executions / MIN_SURPRISE);
        let rows = self.costliest(misses).map(|((id, it, executions), _)| {
            let (usual, way) = (share(it.taken.max(it.not_taken), executions), self.usual_way(id, it));
            (Ink::PLAIN, [grouped(executions), usual, way, self.at(id, it.offset)], self.name(id))
        });
        let headings = ["executions", "usual", "way", "unpredictable branch at"];
        write_table(out, self.style, (headings, "in function"), rows)
    }

    /// Where a branch sent control more often. Without the module, only its condition is known.
    fn usual_way(&self, id: FunctionId, branch: &Branch) -> String {
        let is_taken = branch.taken >= branch.not_taken;
        match self
            .report
            .code(id)
            .and_then(|code| self.report.destination(&code, branch.offset, usize::from(!is_taken)))
        {
            Some(destination) => printable::line(&format!("to {destination}"), LOCATION_WIDTH),
            None => if is_taken { "taken" } else { "not taken" }.into(),
        }
    }

    fn indirect_calls(&self, out: &mut dyn Write) -> io::Result<()> {
        let sites = self.profile.functions.iter().flat_map(|it| it.call_sites.iter().map(|site| (it.id, site)));
        let sites = sites.filter(|(_, site)| site.indirect).map(|(id, site)| ((id, site), site.calls()));
        let rows = self.costliest(sites).filter_map(|((id, site), calls)| {
            let usual = site.targets.iter().max_by_key(|target| target.count)?;
            let targets = grouped(site.targets.len() as u64);
            let cells = [grouped(calls), targets, share(usual.count, calls), self.at(id, site.offset)];
            let caller = printable::name(&self.name(id), PAIR_WIDTH / 2);
            let target = printable::name(&self.name(usual.function), PAIR_WIDTH - caller.chars().count());
            Some((Ink::PLAIN, cells, format!("{caller} → {target}")))
        });
        let headings = (["calls", "targets", "usual", "indirect call at"], "in function → usual target");
        write_table(out, self.style, headings, rows)
    }

    /// The opcodes run on as a paragraph, which takes two lines where a table would take ten.
    fn opcodes(&self, out: &mut dyn Write) -> io::Result<()> {
        const LABEL: &str = "opcodes:";
        let mut column = 0;
        for (mnemonic, count) in self.costliest(self.profile.opcodes()) {
            let entry = format!("  {} {}", printable::line(mnemonic, LINE_WIDTH / 2), self.share(count));
            if column == 0 || column + entry.len() > LINE_WIDTH {
                let label = format!("{:1$}", if column == 0 { LABEL } else { "" }, LABEL.len());
                write!(out, "\n{}", self.style.paint(Ink::FAINT, label))?;
                column = LABEL.len();
            }
            out.write_all(entry.as_bytes())?;
            column += entry.len();
        }
        if column == 0 { Ok(()) } else { writeln!(out) }
    }

    fn costliest<T>(&self, entries: impl IntoIterator<Item = (T, u64)>) -> impl Iterator<Item = (T, u64)> {
        costliest(entries, self.style.top).into_iter()
    }

    fn share(&self, cost: u64) -> String {
        share(cost, self.instructions)
    }

    fn heat(&self, cost: u64) -> Ink {
        Ink::heat(cost, self.instructions)
    }

    fn name(&self, id: FunctionId) -> String {
        self.profile.label(id).into()
    }

    fn line(&self, location: &SourceLocation) -> String {
        self.report.line_cell(location)
    }

    /// An instruction's line, or failing that its offset.
    fn at(&self, id: FunctionId, offset: u32) -> String {
        let location = self.report.location(id, offset);
        location.map_or_else(|| format!("{offset:#x}"), |location| self.line(&location))
    }
}

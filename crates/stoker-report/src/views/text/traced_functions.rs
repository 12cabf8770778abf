//! Functions' source or instructions, with time or bytes beside them.

use std::collections::HashMap;
use std::io::{self, Write};

use super::code::{MAX_WAYS, RAREST_REMARK, write_source};
use super::{Ink, LINE_WIDTH, Style, write_notes};
use crate::numbers::share;
use crate::report::{Code, Spent, Traced};
use crate::{Found, costliest, printable, total};

/// Enough for any amount with its unit, and for the headings.
const COST_WIDTH: usize = 10;

impl Traced<'_, '_> {
    pub(super) fn write_functions(
        &self,
        out: &mut dyn Write,
        found: &Found,
        as_instructions: bool,
        style: Style,
    ) -> io::Result<()> {
        let Self { report, metric, whole, .. } = *self;
        let routines: HashMap<_, _> = self.functions().map(|(routine, id)| (id, routine)).collect();
        let functions = found.functions.iter().filter_map(|&id| Some((id, *routines.get(&id)?)));
        for (number, (id, routine)) in functions.enumerate() {
            let name = style.paint(Ink::BOLD, printable(&self.label(routine)));
            let [own, all] = [&self.own, &self.inclusive].map(|costs| costs[routine]);
            let gap = if number == 0 { "" } else { "\n" };
            write!(
                out,
                "{gap}{name}: {} {} ({})",
                metric.show(own),
                report.profile.describe(metric),
                share(own, whole)
            )?;
            match all == own {
                true => writeln!(out)?,
                false => writeln!(out, "; {} ({}) with all that it calls", metric.show(all), share(all, whole))?,
            }

            let (page, code) = (Page { traced: self, routine, style }, report.code(id));
            let (mut excerpts, unlocated) = self.excerpts(routine, code.as_ref());
            excerpts.retain(|excerpt| found.wants(excerpt) && (!excerpt.is_inlined || excerpt.cost() != 0));
            if as_instructions || !report.has_text_for(&excerpts) {
                page.instructions(out, code.as_ref())?;
                continue;
            }
            for excerpt in &excerpts {
                // The line that called an inlined function has its cost too, so one with no source can be left out.
                if let Some(text) = report.sources.has(&excerpt.file).then(|| report.text(&excerpt.file)).flatten() {
                    write_source(out, style, (excerpt, &text.lines), &page.headings(), |spent| {
                        let (ink, cells, remarks) = page.figures(spent)?;
                        Some((ink, cells, remarks.iter().map(|remark| format!("  [{remark}]")).collect()))
                    })?;
                }
            }
            let sourceless = excerpts.iter().filter(|it| !it.is_inlined && !report.sources.has(&it.file));
            let rests = [(unlocated, "has no source line"), (total(sourceless.map(|it| it.cost())), "has no source")];
            for (rest, what) in rests.into_iter().filter(|rest| rest.0 != 0 && found.inlined.is_none()) {
                writeln!(out, "\n{:>COST_WIDTH$}  {:>6}  {what}", metric.show(rest), share(rest, all))?;
            }
        }
        write_notes(out, style, &[report.profile.notes(), report.take_notes()].concat())
    }
}

struct Page<'t, 'r, 'a> {
    traced: &'t Traced<'r, 'a>,
    routine: usize,
    style: Style,
}

impl Page<'_, '_, '_> {
    fn headings(&self) -> String {
        cells(["with calls", "share", self.traced.metric.name()])
    }

    /// The cells of a line or an instruction, and its costliest callees, unless it cost nothing.
    fn figures(&self, spent: &Spent) -> Option<(Ink, String, Vec<String>)> {
        let Traced { metric, inclusive, .. } = self.traced;
        let (cost, whole) = (Some(spent.with_calls()).filter(|&cost| cost != 0)?, inclusive[self.routine]);
        let own = if spent.own == 0 { String::new() } else { metric.show(spent.own) };
        let calls = spent.calls.iter().map(|(&callee, &cost)| (callee, cost));
        let calls = costliest(calls.filter(|call| call.1 >= whole / RAREST_REMARK), MAX_WAYS).into_iter();
        let name = |callee| printable::name(&self.traced.label(callee), LINE_WIDTH / 2);
        let remarks = calls.map(|(callee, cost)| format!("{} {}", name(callee), share(cost, whole))).collect();
        Some((Ink::heat(cost, whole), cells([&metric.show(cost), &share(cost, whole), &own]), remarks))
    }

    /// An offset that is no instruction's, as a prologue's is not, follows the rest. Without the code, all are such.
    fn instructions(&self, out: &mut dyn Write, code: Option<&Code<'_>>) -> io::Result<()> {
        let (mut sites, style) = (self.traced.sites(self.routine), self.style);
        match code {
            Some(code) => code.write_listing(out, style, &self.headings(), |row| {
                let figures = sites.remove(&Some(row.offset)).and_then(|spent| self.figures(&spent));
                figures.unwrap_or_else(|| (Ink::PLAIN, cells([""; 3]), Vec::new()))
            })?,
            None => writeln!(out, "\n{}", style.paint(Ink::FAINT, format!("{}     offset", self.headings())))?,
        }
        for (offset, spent) in sites {
            let (Some(offset), Some((ink, cells, remarks))) = (offset, self.figures(&spent)) else { continue };
            let what = match code {
                Some(code) if code.module.body(code.function).start == offset => "  (the prologue)",
                Some(_) => "  (no instruction)",
                None => "",
            };
            let remarks: String = remarks.iter().map(|remark| format!("  ;; {remark}")).collect();
            writeln!(out, "{}  {offset:#9x}{what}{}", style.paint(ink, cells), style.paint(Ink::FAINT, remarks))?;
        }
        Ok(())
    }
}

fn cells([with_calls, share, own]: [&str; 3]) -> String {
    format!("{with_calls:>COST_WIDTH$}  {share:>6}  {own:>COST_WIDTH$}")
}

//! The summary of time or of allocations, for a terminal.

use std::collections::HashMap;
use std::io::{self, Write};

use super::{Ink, LINE_WIDTH, Style, write_columns, write_notes};
use crate::numbers::{grouped, is_nearly_all, quantity, share};
use crate::profile::{Cost, Tree};
use crate::report::{Blame, Traced};
use crate::{Metric, add, costliest, printable};

impl Traced<'_, '_> {
    pub(super) fn write_summary(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let Self { report, metric, tree, .. } = *self;
        let profile = report.profile;
        let metrics = profile.traced_metrics().into_iter().find(|it| it.contains(&metric)).unwrap_or_default();
        let summary = Summary { traced: self, metrics, style };
        writeln!(out, "{}", style.paint(Ink::BOLD, summary.headline()))?;

        report.write_core_modules(out, style)?;
        let name = |routine| (None, self.label(routine));
        summary.table(out, metric, "function", &|own| tree.own(&own), &name)?;
        let is_telling = self.telling_callers();
        let inclusive = |own| {
            let costs = tree.inclusive(own).into_iter().zip(&is_telling);
            costs.map(|(cost, &is_telling)| if is_telling { cost } else { 0 }).collect()
        };
        summary.table(out, metric, "function, with all that it calls", &inclusive, &name)?;

        let blame = self.blame();
        self.note_missing_lines(&blame);
        let shown = summary.lines(out, metric, &blame, &[])?;
        // A leak may be a small part of all that was allocated.
        if report.chosen_metric.is_none() && summary.metrics.contains(&Metric::Live) {
            summary.lines(out, Metric::Live, &blame, &shown)?;
        }

        let others = [Metric::Instructions, Metric::Time, Metric::Allocated].into_iter();
        for other in others.filter(|&it| report.chosen_metric.is_none() && it != metric && profile.has(it)) {
            report.note(format!("the profile has more to show with `stoker report --metric {other}`"));
        }
        write_notes(out, style, &[profile.notes(), report.take_notes()].concat())
    }

    /// Whether each routine's inclusive cost says anything. That of the whole run does not, and of a chain in which each
    /// link has nearly all of the last, only the first does.
    fn telling_callers(&self) -> Vec<bool> {
        let mut is_telling: Vec<_> = self.inclusive.iter().map(|&cost| !is_nearly_all(cost, self.whole)).collect();
        let Self { tree, ref inclusive, .. } = *self;
        let costs = tree.call_costs(self.report.profile.amounts(self.metric), tree.recursions_of_routines());
        let mut calls = HashMap::new();
        for (node, cost) in costs.into_iter().enumerate() {
            let Some(caller) = tree.parent(node).map(|parent| tree.routine(parent)) else { continue };
            let callee = tree.routine(node);
            let [above, below] = [inclusive[caller], inclusive[callee]];
            if is_telling[caller] && is_nearly_all(above.min(below), above.max(below)) {
                add(calls.entry((caller, callee)).or_default(), cost);
            }
        }
        for ((caller, callee), cost) in calls {
            is_telling[callee] &= !is_nearly_all(cost, inclusive[caller].max(inclusive[callee]));
        }
        is_telling
    }
}

struct Summary<'t, 'r, 'a> {
    traced: &'t Traced<'r, 'a>,
    /// All that the traces have.
    metrics: Vec<Metric>,
    style: Style,
}

/// Turns the own costs of the tree's nodes into those of a table's entries.
type Sums<'s> = &'s dyn Fn(Vec<u64>) -> Vec<u64>;
/// An entry's line, if the table has lines, and its name.
type Describe<'s> = &'s dyn Fn(usize) -> (Option<String>, String);

impl Summary<'_, '_, '_> {
    fn headline(&self) -> String {
        let profile = self.traced.report.profile;
        let main = printable::line(&profile.title(), LINE_WIDTH / 3);
        let part = |&metric: &Metric| {
            let Cost { amount, events } = profile.whole(metric);
            let (amount, what) = (metric.show(amount), profile.describe(metric));
            match metric {
                Metric::Time => format!("took {amount} of {what}, by {}", quantity(events, "sample")),
                Metric::Allocated => format!("allocated {amount} in {}", quantity(events, "call")),
                Metric::Live => format!("{amount} in {} at the end", quantity(events, "block")),
                _ => format!("had {amount} {what}"),
            }
        };
        match &self.metrics.iter().map(part).collect::<Vec<_>>()[..] {
            [allocated, peak, live] => format!("{main} {allocated}. It {peak}, and {live}."),
            parts => format!("{main} {}.", parts.concat()),
        }
    }

    /// Writes the costliest lines, unless they are all among those that were `shown`, and returns them.
    fn lines(&self, out: &mut dyn Write, rank: Metric, blame: &Blame, shown: &[usize]) -> io::Result<Vec<usize>> {
        let report = self.traced.report;
        let sums = |own| blame.sums(own);
        let top: Vec<_> = self.top(rank, &sums).into_iter().map(|entry| entry.0).collect();
        let describe = |index: usize| {
            let culprit = &blame.culprits[index];
            let offset = || culprit.offset.map(|offset| format!("{offset:#x}")).unwrap_or_default();
            let at = culprit.location.as_ref().map_or_else(offset, |location| report.line_cell(location));
            (Some(at), self.traced.function_of(culprit))
        };
        if top.iter().any(|index| !shown.contains(index)) {
            self.table(out, rank, "in function", &sums, &describe)?;
        }
        Ok(top)
    }

    fn top(&self, rank: Metric, sums: Sums<'_>) -> Vec<(usize, u64)> {
        costliest(sums(self.traced.report.profile.amounts(rank)).into_iter().enumerate(), self.style.top)
    }

    /// The metric that ranks the entries comes first, with its share and its events, and then the others.
    fn table(
        &self,
        out: &mut dyn Write,
        rank: Metric,
        title: &str,
        sums: Sums<'_>,
        describe: Describe<'_>,
    ) -> io::Result<()> {
        let profile = self.traced.report.profile;
        let (whole, events) = (profile.whole(rank).amount, sums(profile.events(rank)));
        let others = self.metrics.iter().copied().filter(|&other| other != rank);
        let others: Vec<_> = others.map(|other| (other, sums(profile.amounts(other)))).collect();
        let row = |(entry, cost): (usize, u64)| {
            let mut cells = vec![rank.show(cost), share(cost, whole), grouped(events[entry])];
            cells.extend(others.iter().map(|(other, costs)| other.show(costs[entry])));
            let (line, name) = describe(entry);
            cells.extend(line);
            (Ink::heat(cost, whole), cells, name)
        };
        let rows: Vec<_> = self.top(rank, sums).into_iter().map(row).collect();
        let mut headings = vec![rank.name(), "share", rank.events()];
        headings.extend(others.iter().map(|other| other.0.name()));
        headings.extend(rows.first().filter(|row| row.1.len() > headings.len()).map(|_| "line"));
        write_columns(out, self.style, (&headings, title), rows)
    }
}

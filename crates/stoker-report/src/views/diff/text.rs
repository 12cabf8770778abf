//! A comparison for people: on a terminal, or in Markdown.

use std::collections::HashSet;
use std::io::{self, Write};

use super::changes::{Change, FunctionChange};
use super::{Diff, Verdict};
use crate::numbers::{grouped, is_nearly_all, quantity};
use crate::views::text::{Ink, LINE_WIDTH, Row, write_notes, write_table};
use crate::{Metric, Style, costliest, printable};

const HEADINGS: [&str; 4] = ["change", "relative", "old", "new"];
const VERDICT_HEADINGS: [&str; 6] = ["change", "relative", "old", "new", "budget", "verdict"];
const INCLUSIVE: &str = "function, with all that it calls";

struct Table<const N: usize> {
    headings: [&'static str; N],
    title: &'static str,
    rows: Vec<Row<N>>,
    /// A sentence about the rows that were left out.
    rest: Option<String>,
}

impl Diff {
    /// Writes the total, the functions that have budgets and the largest changes, for a terminal.
    pub fn write_text(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let ink = if self.is_over_budget() { Ink::RED } else { Ink::BOLD };
        writeln!(out, "{}", style.paint(ink, self.headline()))?;
        self.objections.iter().try_for_each(|it| writeln!(out, "- {}", printable::line(it, 3 * LINE_WIDTH)))?;
        self.verdict_table(style.top).write_text(out, style)?;
        self.change_tables(style.top).into_iter().try_for_each(|table| table.write_text(out, style))?;
        write_notes(out, style, &self.notes)
    }

    /// Writes the same in GitHub's Markdown, for a pull request.
    pub fn write_markdown(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        writeln!(out, "**{}**", self.headline())?;
        self.objections.iter().try_for_each(|it| writeln!(out, "- {}", code_span(&printable(it))))?;
        self.verdict_table(top).write_markdown(out)?;
        self.change_tables(top).into_iter().try_for_each(|table| table.write_markdown(out))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "\nNote: {}", code_span(&printable(note))))
    }

    fn headline(&self) -> String {
        if self.whole.new.is_none() {
            return "The profiles cannot be compared.".into();
        }
        let [change, relative, old, new] = cells(self.whole, self.metric);
        let verdict = match self.budget.map(|budget| budget.describe(self.metric)) {
            Some(budget) if !self.is_comparable => format!(", but the budget of {budget} cannot be applied"),
            Some(budget) if self.is_total_over() => format!(", over the budget of {budget}"),
            Some(budget) => format!(", within the budget of {budget}"),
            None if !self.is_comparable => ", but no budget can be applied".into(),
            None => String::new(),
        };
        let functions = match self.overruns() {
            0 => String::new(),
            1 => " 1 function is over its budget.".into(),
            many => format!(" {} functions are over their budgets.", grouped(many as u64)),
        };
        let (subject, are) = match self.metric {
            Metric::Instructions => ("Instructions".into(), "are"),
            Metric::Time => (format!("The {}", self.subject), "is"),
            _ => (format!("Bytes {}", self.subject), "are"),
        };
        match self.whole.size() {
            0 => format!("{subject} {are} unchanged at {new}{verdict}.{functions}"),
            _ => format!("{subject} went from {old} to {new}: {change} ({relative}){verdict}.{functions}"),
        }
    }

    /// How many functions are over a budget. One may be over several.
    fn overruns(&self) -> usize {
        let over = self.verdicts.iter().filter(|verdict| verdict.is_over);
        over.map(|verdict| &verdict.label).collect::<HashSet<_>>().len()
    }

    /// It has every function that is over its budget, whatever `top` is.
    fn verdict_table(&self, top: usize) -> Table<6> {
        let shown = self.verdicts.partition_point(|verdict| verdict.is_over).max(top).min(self.verdicts.len());
        let row = |verdict: &Verdict| {
            let [change, relative, old, new] = cells(verdict.inclusive, self.metric);
            let (ink, word) = if verdict.is_over { (Ink::RED, "over") } else { (Ink::PLAIN, "within") };
            let budget = verdict.held_to.budget.describe(self.metric);
            (ink, [change, relative, old, new, budget, word.into()], verdict.label.clone())
        };
        let rest = (self.verdicts.len() - shown) as u64;
        Table {
            headings: VERDICT_HEADINGS,
            title: INCLUSIVE,
            rows: self.verdicts[..shown].iter().map(row).collect(),
            rest: (rest != 0).then(|| format!("{} kept within budget.", quantity(rest, "other function"))),
        }
    }

    fn change_tables(&self, top: usize) -> [Table<4>; 2] {
        // A program begins with a chain of functions that have nearly all of it, and whose change is only the total's.
        let is_telling = |change: &Change| {
            let ([old, new], [old_whole, new_whole]) = (change.counts(), self.whole.counts());
            !(is_nearly_all(old, old_whole) && is_nearly_all(new, new_whole))
        };
        [
            self.change_table("function", top, |function| Some(function.own)),
            self.change_table(INCLUSIVE, top, |function| function.inclusive.filter(is_telling)),
        ]
    }

    fn change_table(
        &self,
        title: &'static str,
        top: usize,
        of: impl Fn(&FunctionChange) -> Option<Change>,
    ) -> Table<4> {
        let changes = self.functions.iter().filter_map(|function| of(function).map(|it| ((function, it), it.size())));
        let changes = costliest(changes, usize::MAX);
        let row = |&((function, change), _): &((&FunctionChange, Change), u64)| {
            (
                if change.new > change.old { Ink::RED } else { Ink::GREEN },
                cells(change, self.metric),
                function.label.clone(),
            )
        };
        let rest = changes.len().saturating_sub(top) as u64;
        Table {
            headings: HEADINGS,
            title,
            rows: changes.iter().take(top).map(row).collect(),
            rest: (rest != 0).then(|| format!("{} changed too.", quantity(rest, "other function"))),
        }
    }
}

impl<const N: usize> Table<N> {
    fn write_text(self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        write_table(out, style, (self.headings, self.title), self.rows)?;
        self.rest.iter().try_for_each(|rest| writeln!(out, "\n{rest}"))
    }

    fn write_markdown(self, out: &mut dyn Write) -> io::Result<()> {
        if !self.rows.is_empty() {
            writeln!(out, "\n| {} | {} |\n|---|{}", self.title, self.headings.join(" | "), "--:|".repeat(N))?;
        }
        for (_, cells, name) in &self.rows {
            let name = code_span(&printable::name(name, LINE_WIDTH));
            writeln!(out, "| {} | {} |", in_cell(&name), cells.join(" | "))?;
        }
        self.rest.iter().try_for_each(|rest| writeln!(out, "\n{rest}"))
    }
}

/// One for each of [`HEADINGS`].
fn cells(change: Change, metric: Metric) -> [String; 4] {
    let [old, new] = change.counts();
    let sign = if new < old { '-' } else { '+' };
    let relative = match (old, change.new) {
        (_, None) => "gone".into(),
        (0, Some(1..)) => "new".into(),
        _ => format!("{sign}{:.2}%", 100.0 * change.size() as f64 / old.max(1) as f64),
    };
    [format!("{sign}{}", metric.show(change.size())), relative, metric.show(old), metric.show(new)]
}

/// Nothing in a code span is markup, a link or a mention. Its fence must be longer than any run of backticks in it.
fn code_span(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest == 0 && !text.is_empty() { "" } else { " " });
    format!("{fence}{space}{text}{space}{fence}")
}

/// A table is split into cells before its code spans are read. Parsers differ on a bar that follows backslashes, so a
/// space parts them.
fn in_cell(markdown: &str) -> String {
    markdown.replace("\\|", "\\ |").replace('|', "\\|")
}

//! What changed between two profiles, which may be of different builds.

mod budget;
mod gate;
mod pairing;

use std::io::{self, Write};

pub use self::budget::Budget;
use self::pairing::Change;
use super::text::{Ink, LINE_WIDTH, write_notes, write_table};
use crate::numbers::{grouped, quantity};
use crate::{Profile, Style, printable};

const HEADINGS: [&str; 4] = ["change", "relative", "old", "new"];

/// A comparison of two profiles, function by function.
pub struct Diff {
    whole: Change,
    /// The functions whose instructions changed, the largest change first.
    changes: Vec<Change>,
    budget: Option<Budget>,
    objections: Vec<String>,
    notes: Vec<String>,
}

impl Diff {
    /// Pairs the functions by name, or by their shape if they have no names.
    pub fn new(old: &Profile, new: &Profile, budget: Option<Budget>) -> Self {
        let mut changes = pairing::pair(old, new);
        changes.retain(|change| change.size() != 0);
        changes.sort_by_key(|change| std::cmp::Reverse(change.size()));

        let (of_old, of_new) = (old.notes(), new.notes());
        let mut notes: Vec<String> = of_old.iter().filter(|note| of_new.contains(note)).cloned().collect();
        notes.extend(of_old.iter().filter(|note| !of_new.contains(note)).map(|note| format!("old: {note}")));
        notes.extend(of_new.iter().filter(|note| !of_old.contains(note)).map(|note| format!("new: {note}")));
        let whole = Change { name: String::new(), old: Some(old.instructions()), new: Some(new.instructions()) };
        let objections = if budget.is_some() { gate::objections(old, new) } else { Vec::new() };
        Self { whole, changes, budget, objections, notes }
    }

    /// Whether the new profile fails its budget: its total has grown by more, or there are [objections](Self::objections).
    pub fn is_over_budget(&self) -> bool {
        let [old, new] = self.whole.counts();
        !self.objections.is_empty() || self.budget.is_some_and(|budget| budget.is_exceeded(old, new))
    }

    /// Why the budget fails whatever the totals are. It passes only exact profiles of runs that did some work and ended
    /// normally, with the same status. The text may be a module's, so it may hold any character.
    pub fn objections(&self) -> &[String] {
        &self.objections
    }

    /// Writes the total and the largest changes, for a terminal.
    pub fn write_text(&self, out: &mut dyn Write, style: Style) -> io::Result<()> {
        let ink = if self.is_over_budget() { Ink::RED } else { Ink::BOLD };
        writeln!(out, "{}", style.paint(ink, self.headline()))?;
        self.objections.iter().try_for_each(|it| writeln!(out, "- {}", printable::line(it, 3 * LINE_WIDTH)))?;
        let rows = self.changes.iter().take(style.top).map(|change| {
            (if change.new > change.old { Ink::RED } else { Ink::GREEN }, change.cells(), change.name.clone())
        });
        write_table(out, style, (HEADINGS, "function"), rows)?;
        self.rest(style.top).iter().try_for_each(|rest| writeln!(out, "\n{rest}"))?;
        write_notes(out, style, &self.notes)
    }

    /// Writes the same in GitHub's Markdown, for a pull request.
    pub fn write_markdown(&self, out: &mut dyn Write, top: usize) -> io::Result<()> {
        writeln!(out, "**{}**", self.headline())?;
        self.objections.iter().try_for_each(|it| writeln!(out, "- {}", code_span(&printable(it))))?;
        if top != 0 && !self.changes.is_empty() {
            writeln!(out, "\n| function | {} |\n|---|--:|--:|--:|--:|", HEADINGS.join(" | "))?;
        }
        for change in self.changes.iter().take(top) {
            let name = code_span(&printable::name(&change.name, LINE_WIDTH));
            writeln!(out, "| {} | {} |", in_cell(&name), change.cells().join(" | "))?;
        }
        self.rest(top).iter().try_for_each(|rest| writeln!(out, "\n{rest}"))?;
        self.notes.iter().try_for_each(|note| writeln!(out, "\nNote: {}", code_span(&printable(note))))
    }

    fn headline(&self) -> String {
        let [change, relative, old, new] = self.whole.cells();
        let verdict = match self.budget {
            Some(budget) if !self.objections.is_empty() => format!(", but the budget of {budget} cannot be applied"),
            Some(budget) if self.is_over_budget() => format!(", over the budget of {budget}"),
            Some(budget) => format!(", within the budget of {budget}"),
            None => String::new(),
        };
        match self.whole.size() {
            0 => format!("Instructions are unchanged at {new}{verdict}."),
            _ => format!("Instructions went from {old} to {new}: {change} ({relative}){verdict}."),
        }
    }

    fn rest(&self, top: usize) -> Option<String> {
        let rest = self.changes.get(top..).filter(|rest| !rest.is_empty())?;
        Some(format!("{} changed too.", quantity(rest.len() as u64, "other function")))
    }
}

impl Change {
    fn counts(&self) -> [u64; 2] {
        [self.old, self.new].map(Option::unwrap_or_default)
    }

    fn size(&self) -> u64 {
        let [old, new] = self.counts();
        old.abs_diff(new)
    }

    /// One for each of [`HEADINGS`].
    fn cells(&self) -> [String; 4] {
        let [old, new] = self.counts();
        let sign = if new < old { '-' } else { '+' };
        let relative = match (old, self.new) {
            (0, _) => "new".into(),
            (_, None) => "gone".into(),
            _ => format!("{sign}{:.2}%", 100.0 * self.size() as f64 / old as f64),
        };
        [format!("{sign}{}", grouped(self.size())), relative, grouped(old), grouped(new)]
    }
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

//! Columns of numbers beside a column of names.

use std::io::{self, Write};

use super::{Ink, Style};
use crate::printable;

/// How many characters a line should have.
pub(crate) const LINE_WIDTH: usize = 100;
/// What a name gets, however much the numbers take.
const MIN_NAME_WIDTH: usize = 30;
const GAP: usize = 2;

/// The ink and the cells of `N` short columns, and a name.
pub(crate) type Row<const N: usize> = (Ink, [String; N], String);

/// Writes a blank line and a table, unless it has no rows. Names come last, so that no character in one can
/// disturb the columns.
pub(crate) fn write_table<const N: usize>(
    out: &mut dyn Write,
    style: Style,
    (headings, title): ([&str; N], &str),
    rows: impl IntoIterator<Item = Row<N>>,
) -> io::Result<()> {
    write_columns(out, style, (&headings, title), rows.into_iter().map(|(ink, cells, name)| (ink, cells.into(), name)))
}

/// The same for any number of columns.
pub(super) fn write_columns(
    out: &mut dyn Write,
    style: Style,
    (headings, title): (&[&str], &str),
    rows: impl IntoIterator<Item = (Ink, Vec<String>, String)>,
) -> io::Result<()> {
    let mut rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return Ok(());
    }
    rows.insert(
        0,
        (Ink::FAINT, headings.iter().map(|&it| it.into()).collect(), style.paint(Ink::FAINT, title).to_string()),
    );
    let width = |at: usize| rows.iter().map(|row| row.1[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..headings.len()).map(width).collect();
    let name_width = LINE_WIDTH.saturating_sub(widths.iter().sum::<usize>() + widths.len() * GAP).max(MIN_NAME_WIDTH);
    writeln!(out)?;
    for (row, (ink, cells, name)) in rows.iter().enumerate() {
        let cells: String =
            cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}{:GAP$}", "")).collect();
        let name = if row == 0 { name } else { &printable::name(name, name_width) };
        writeln!(out, "{}{name}", style.paint(*ink, cells))?;
    }
    Ok(())
}

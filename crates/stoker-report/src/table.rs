//! Columns of numbers beside a column of names.

use std::io::{self, Write};

use crate::printable;

/// How many characters a line should have.
pub(crate) const LINE_WIDTH: usize = 100;
/// What a name gets, however much the numbers take.
const MIN_NAME_WIDTH: usize = 30;
const GAP: usize = 2;

/// The cells of `N` numeric columns, and a name.
pub(crate) type Row<const N: usize> = ([String; N], String);

/// Writes a blank line and a table, unless it has no rows. Names come last, so that no character in one can
/// disturb the columns.
pub(crate) fn write_table<const N: usize>(
    out: &mut dyn Write,
    (headings, title): ([&str; N], &str),
    rows: impl IntoIterator<Item = Row<N>>,
) -> io::Result<()> {
    let rows: Vec<Row<N>> = std::iter::once((headings.map(String::from), title.into())).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|row| row.0[at].len()).max().unwrap_or(0));
    let name_width = LINE_WIDTH.saturating_sub(widths.iter().sum::<usize>() + N * GAP).max(MIN_NAME_WIDTH);
    writeln!(out)?;
    for (cells, name) in &rows {
        for (cell, width) in cells.iter().zip(widths) {
            write!(out, "{cell:>width$}{:GAP$}", "")?;
        }
        writeln!(out, "{}", printable::name(name, name_width))?;
    }
    Ok(())
}

/// A number with commas between its thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// `part` as a percentage of `whole`.
pub(crate) fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

//! Reports for a terminal.

mod annotate;
mod code;
mod style;
mod summary;
mod table;
mod traced_functions;
mod traced_summary;

use std::io::{self, Write};

pub(crate) use self::style::Ink;
pub use self::style::Style;
use self::table::write_columns;
pub(crate) use self::table::{LINE_WIDTH, Row, write_table};
use crate::printable;

/// Writes a blank line and the notes, if there are any.
pub(crate) fn write_notes(out: &mut dyn Write, style: Style, notes: &[String]) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    let label = style.paint(Ink::BOLD, "note:");
    notes.iter().try_for_each(|note| writeln!(out, "{label} {}", printable::line(note, 3 * LINE_WIDTH)))
}

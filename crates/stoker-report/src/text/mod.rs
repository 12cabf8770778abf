//! Reports for a terminal.

mod annotate;
mod summary;
mod table;

use std::fmt::{self, Display};
use std::io::{self, Write};

pub(crate) use self::table::{LINE_WIDTH, write_table};
use crate::printable;

/// How to write text.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    /// How many rows each table has.
    pub top: usize,
    /// Whether to use a terminal's colours.
    pub colour: bool,
}

/// A colour or a weight, as its parameters in ANSI's escape sequence.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ink(&'static str);

impl Ink {
    pub const PLAIN: Self = Self("");
    pub const BOLD: Self = Self("1");
    pub const FAINT: Self = Self("2");
    pub const RED: Self = Self("31");
    pub const GREEN: Self = Self("32");
    pub const YELLOW: Self = Self("33");

    /// The ink for something that is `part` of a whole cost.
    pub fn heat(part: u64, whole: u64) -> Self {
        match part as f64 / whole.max(1) as f64 {
            0.1.. => Self::RED,
            0.02.. => Self::YELLOW,
            _ => Self::PLAIN,
        }
    }
}

impl Style {
    pub(crate) fn paint(self, ink: Ink, text: impl Display) -> impl Display {
        fmt::from_fn(move |f| match self.colour && ink != Ink::PLAIN {
            true => write!(f, "\x1b[{}m{text}\x1b[0m", ink.0),
            false => write!(f, "{text}"),
        })
    }
}

/// Writes a blank line and the notes, if there are any.
pub(crate) fn write_notes(out: &mut dyn Write, style: Style, notes: &[String]) -> io::Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    let label = style.paint(Ink::BOLD, "note:");
    notes.iter().try_for_each(|note| writeln!(out, "{label} {}", printable::line(note, 3 * LINE_WIDTH)))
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

pub(crate) fn quantity(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

//! How the JSON is spelt: its line breaks, and its escapes.

use std::io::{self, Write};

use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use stoker_counters::is_unprintable;

/// Objects and arrays that lie within fewer than this many others have a line for each member.
const SPREAD_DEPTH: usize = 3;

#[derive(Default)]
pub(super) struct Layout {
    /// How many objects and arrays are open.
    depth: usize,
    /// Whether the innermost of them has no member yet.
    is_empty: bool,
}

impl Layout {
    fn open(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        (self.depth, self.is_empty) = (self.depth + 1, true);
        out.write_all(bracket)
    }

    fn close(&mut self, out: &mut (impl Write + ?Sized), bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        if !self.is_empty && self.depth < SPREAD_DEPTH {
            write!(out, "\n{:1$}", "", 2 * self.depth)?;
        }
        self.is_empty = false;
        out.write_all(bracket)
    }

    fn member(&mut self, out: &mut (impl Write + ?Sized), is_first: bool) -> io::Result<()> {
        self.is_empty = false;
        if self.depth <= SPREAD_DEPTH {
            write!(out, "{}\n{:2$}", if is_first { "" } else { "," }, "", 2 * self.depth)
        } else if is_first {
            Ok(())
        } else {
            out.write_all(b", ")
        }
    }
}

impl Formatter for Layout {
    fn begin_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"[")
    }

    fn end_array<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"]")
    }

    fn begin_array_value<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.member(out, is_first)
    }

    fn begin_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.open(out, b"{")
    }

    fn end_object<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        self.close(out, b"}")
    }

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, is_first: bool) -> io::Result<()> {
        self.member(out, is_first)
    }

    fn begin_object_value<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(b": ")
    }

    /// Escapes more than JSON demands, because the document is often printed on a terminal.
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, text: &str) -> io::Result<()> {
        let mut written = 0;
        for (at, unprintable) in text.match_indices(is_unprintable) {
            out.write_all(&text.as_bytes()[written..at])?;
            unprintable.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            written = at + unprintable.len();
        }
        out.write_all(&text.as_bytes()[written..])
    }

    /// Every control character is written as its number.
    fn write_char_escape<W: Write + ?Sized>(&mut self, out: &mut W, escape: CharEscape) -> io::Result<()> {
        let escape = match escape {
            CharEscape::Backspace => CharEscape::AsciiControl(0x08),
            CharEscape::Tab => CharEscape::AsciiControl(b'\t'),
            CharEscape::LineFeed => CharEscape::AsciiControl(b'\n'),
            CharEscape::FormFeed => CharEscape::AsciiControl(0x0c),
            CharEscape::CarriageReturn => CharEscape::AsciiControl(b'\r'),
            other => other,
        };
        CompactFormatter.write_char_escape(out, escape)
    }
}

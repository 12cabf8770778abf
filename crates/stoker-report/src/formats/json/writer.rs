//! How the JSON is spelt: its layout, and its escapes.

use std::fmt::Display;
use std::io::{self, Write};

use stoker_counters::is_unprintable;

/// Objects and arrays that lie within fewer than this many others have a line for each member.
const SPREAD_DEPTH: usize = 3;

/// Streams a document, which for a large program has millions of objects.
pub(super) struct Json<'a> {
    out: &'a mut dyn Write,
    /// How many objects and arrays are open.
    depth: usize,
    /// Whether the innermost of them is still empty.
    first: bool,
}

impl<'a> Json<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, depth: 0, first: true }
    }

    pub fn object(&mut self, members: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.enclose(*b"{}", members)
    }

    pub fn array<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.enclose(*b"[]", |json| items.into_iter().try_for_each(|item| write(json.member()?, item)))
    }

    pub fn objects<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        members: impl Fn(&mut Self, T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.array(items, |json, item| json.object(|json| members(json, item)))
    }

    pub fn counts<'k>(&mut self, counts: impl IntoIterator<Item = (&'k str, u64)>) -> io::Result<()> {
        self.object(|json| counts.into_iter().try_for_each(|(key, count)| json.number(key, count)))
    }

    fn enclose(&mut self, [open, close]: [u8; 2], members: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        self.out.write_all(&[open])?;
        (self.depth, self.first) = (self.depth + 1, true);
        members(self)?;
        self.depth -= 1;
        if !self.first && self.depth < SPREAD_DEPTH {
            self.new_line()?;
        }
        self.first = false;
        self.out.write_all(&[close])
    }

    /// Begins the next member of the innermost object or array.
    fn member(&mut self) -> io::Result<&mut Self> {
        let spread = self.depth <= SPREAD_DEPTH;
        if !std::mem::take(&mut self.first) {
            self.out.write_all(if spread { b"," } else { b", " })?;
        }
        if spread {
            self.new_line()?;
        }
        Ok(self)
    }

    fn new_line(&mut self) -> io::Result<()> {
        write!(self.out, "\n{:1$}", "", 2 * self.depth)
    }

    pub fn key(&mut self, key: &str) -> io::Result<&mut Self> {
        self.member()?.string(key)?;
        self.out.write_all(b": ")?;
        Ok(self)
    }

    /// A number or a Boolean.
    pub fn value(&mut self, value: impl Display) -> io::Result<()> {
        write!(self.out, "{value}")
    }

    pub fn number(&mut self, key: &str, value: impl Into<u64>) -> io::Result<()> {
        self.key(key)?.value(value.into())
    }

    pub fn flag(&mut self, key: &str, value: bool) -> io::Result<()> {
        self.key(key)?.value(value)
    }

    pub fn optional_string(&mut self, key: &str, value: Option<&str>) -> io::Result<()> {
        value.map_or(Ok(()), |value| self.key(key)?.string(value))
    }

    /// Escapes more than JSON demands, because the document is often printed on a terminal.
    pub fn string(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(b"\"")?;
        let mut written = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| c == '"' || c == '\\' || is_unprintable(c)) {
            self.out.write_all(&text.as_bytes()[written..at])?;
            match c {
                '"' | '\\' => write!(self.out, "\\{c}")?,
                _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(self.out, "\\u{unit:04x}"))?,
            }
            written = at + c.len_utf8();
        }
        self.out.write_all(&text.as_bytes()[written..])?;
        self.out.write_all(b"\"")
    }
}

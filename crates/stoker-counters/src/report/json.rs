//! The report as JSON, one count to a line.

use std::fmt::{self, Display, Formatter};

use super::{Report, quoted};
use crate::registry::Kind;

pub(super) fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let mut root = Object::open(f, 0)?;
    for kind in Kind::BOTH {
        root.member(kind.label(), fmt::from_fn(|f| write_counts(f, 1, report.counts(kind))))?;
    }
    if !report.tables.is_empty() {
        root.member("tables", fmt::from_fn(|f| write_tables(f, report)))?;
    }
    root.close()?;
    writeln!(f)
}

fn write_tables(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let mut object = Object::open(f, 1)?;
    for table in &report.tables {
        let rows = || table.rows.iter().map(|(label, count)| (label.as_str(), *count));
        object.member(&table.title, fmt::from_fn(|f| write_counts(f, 2, rows())))?;
    }
    object.close()
}

fn write_counts<'a>(f: &mut Formatter<'_>, depth: usize, counts: impl Iterator<Item = (&'a str, i128)>) -> fmt::Result {
    let mut object = Object::open(f, depth)?;
    for (name, count) in counts {
        object.member(name, count)?;
    }
    object.close()
}

struct Object<'a, 'f> {
    f: &'a mut Formatter<'f>,
    indent: usize,
    is_empty: bool,
}

impl<'a, 'f> Object<'a, 'f> {
    fn open(f: &'a mut Formatter<'f>, depth: usize) -> Result<Self, fmt::Error> {
        f.write_str("{")?;
        Ok(Self { f, indent: 2 * depth, is_empty: true })
    }

    fn member(&mut self, key: &str, value: impl Display) -> fmt::Result {
        let comma = if std::mem::take(&mut self.is_empty) { "" } else { "," };
        write!(self.f, "{comma}\n{:indent$}{}: {value}", "", quoted(key), indent = self.indent + 2)
    }

    fn close(self) -> fmt::Result {
        if self.is_empty { self.f.write_str("}") } else { write!(self.f, "\n{:1$}}}", "", self.indent) }
    }
}

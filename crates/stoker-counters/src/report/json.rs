//! The report as JSON, one count to a line.

use std::fmt::{self, Formatter};

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::Report;
use crate::totals::registry::Kind;

pub(super) fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "{}", serde_json::to_string_pretty(report).expect("every key is a string"))
}

/// The same members as [`Format::Json`](super::Format::Json) has.
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut root = serializer.serialize_map(None)?;
        for kind in Kind::BOTH {
            root.serialize_entry(kind.label(), &Members(|| self.counts(kind)))?;
        }
        if !self.tables.is_empty() {
            let tables =
                || self.tables.iter().map(|it| (&it.title, Members(|| it.rows.iter().map(|row| (&row.0, row.1)))));
            root.serialize_entry("tables", &Members(tables))?;
        }
        root.end()
    }
}

/// An object whose members keep their order.
struct Members<F>(F);

impl<F: Fn() -> I, I: Iterator<Item = (K, V)>, K: Serialize, V: Serialize> Serialize for Members<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0())
    }
}

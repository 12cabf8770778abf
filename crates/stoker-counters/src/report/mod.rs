//! A copy of the totals, and the ways to print it.

mod json;
mod open_metrics;
mod table;
mod text;
mod tree;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

pub use self::table::Reportable;
use self::table::Table;
pub(crate) use self::tree::Tree;
use crate::totals::registry::Kind;

/// How to print a [`Report`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A tree for people, with each count's share of its ancestors. Rows that say nothing are hidden.
    #[default]
    Text,
    /// `{"static": {NAME: COUNT}, "dynamic": {NAME: COUNT}}`, with parents, buckets and zeros. If any table has rows,
    /// there is also `"tables": {TITLE: {LABEL: COUNT}}`.
    Json,
    /// OpenMetrics 1.0: the gauges `stoker_events{registry, name}` and `stoker_table{table, row}`.
    OpenMetrics,
}

impl Format {
    /// The format that a file's extension asks for: `.json`, `.prom` for OpenMetrics, and text for any other.
    pub fn for_path(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("json") => Self::Json,
            Some(extension) if extension.eq_ignore_ascii_case("prom") => Self::OpenMetrics,
            _ => Self::Text,
        }
    }
}

/// Every counter and table at one moment. Displays as [`Format::Text`].
#[derive(Clone, Debug)]
pub struct Report {
    /// By [`Kind`].
    trees: [Tree; 2],
    tables: Vec<Table>,
}

impl Report {
    pub(crate) fn new(trees: [Tree; 2], tables: &[Arc<dyn Reportable>]) -> Self {
        Self { trees, tables: Table::gather(tables) }
    }

    /// The name and count of every counter and bucket in one registry, in the order of the text, zeros included.
    pub fn counts(&self, kind: Kind) -> impl Iterator<Item = (&str, i128)> {
        let tree = &self.trees[kind as usize];
        tree.names().zip(tree.rows.iter().map(|row| row.count))
    }

    /// The report in a format. It may be written in small pieces, so give it a buffered stream.
    /// The text is empty if all is zero.
    pub fn display(&self, format: Format) -> impl fmt::Display {
        fmt::from_fn(move |f| match format {
            Format::Text => text::write(self, f),
            Format::Json => json::write(self, f),
            Format::OpenMetrics => open_metrics::write(self, f),
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        text::write(self, f)
    }
}

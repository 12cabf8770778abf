//! Tables that other parts of a VM keep for themselves, and want printed with the counters.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::syntax::escape::printable;

/// A table of counts to include in every report. See [`Counters::register`](crate::Counters::register).
///
/// Any text is safe in a title or label. Tables with one title are reported as one, and rows with one label are summed,
/// so each thread or instance can register its own.
pub trait Reportable: Send + Sync {
    /// The heading.
    fn title(&self) -> &str;

    /// The label and count of each row as of now, in the order to print them. A table with no rows is left out.
    fn rows(&self) -> Vec<(String, i128)>;

    /// Called when the counters are reset. By default the table keeps its counts.
    fn reset(&self) {}
}

/// Its title and labels are printable, and the labels are distinct.
#[derive(Clone, Debug)]
pub(super) struct Table {
    pub title: String,
    pub rows: Vec<(String, i128)>,
}

impl Table {
    pub fn gather(sources: &[Arc<dyn Reportable>]) -> Vec<Self> {
        let titled = sources.iter().map(|source| (source.title(), source.rows()));
        let tables = merge(titled, |rows, more| rows.extend(more)).into_iter().filter(|(_, rows)| !rows.is_empty());
        tables
            .map(|(title, rows)| Self { title, rows: merge(rows, |sum, more| *sum = sum.saturating_add(more)) })
            .collect()
    }
}

/// Makes keys printable and combines the values of equal ones, keeping the order in which they first appear.
fn merge<V>(entries: impl IntoIterator<Item = (impl AsRef<str>, V)>, combine: impl Fn(&mut V, V)) -> Vec<(String, V)> {
    let mut merged: Vec<(String, V)> = Vec::new();
    let mut positions = BTreeMap::new();
    for (key, value) in entries {
        let key = printable(key.as_ref()).into_owned();
        let position = *positions.entry(key.clone()).or_insert(merged.len());
        match merged.get_mut(position) {
            Some((_, earlier)) => combine(earlier, value),
            None => merged.push((key, value)),
        }
    }
    merged
}

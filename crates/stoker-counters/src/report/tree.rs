//! One registry, flattened into rows with their totals rolled up.

use std::ops::Range;
use std::sync::Arc;

use crate::totals::registry::{Counter, Registry};

/// Rows in the order of a report: a counter, its buckets, then its descendants.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    counter_names: Arc<String>,
    bucket_names: String,
    pub(super) rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub(super) struct Row {
    name: Range<usize>,
    pub count: i128,
    /// A bucket is one deeper than its counter.
    pub depth: u8,
    pub is_bucket: bool,
    rolls_up: bool,
    /// The text leaves it out: it is zero, or it only repeats its one non-zero child.
    pub hidden: bool,
}

/// What the rows directly below one counter amount to.
#[derive(Clone, Copy, Default)]
struct Children {
    rolled_up: i128,
    non_zero: usize,
    /// The count of one of the non-zero children.
    sample: i128,
    has_buckets: bool,
}

impl Tree {
    pub(crate) fn of(registry: &Registry) -> Self {
        let counters = registry.walk();
        let rows = Vec::with_capacity(counters.len());
        let mut tree = Self { counter_names: registry.names().clone(), bucket_names: String::new(), rows };
        // Creation order is not report order, so in a large registry each counter is a cache miss. The loop does not
        // touch their names, and is short enough for the misses to overlap.
        for counter in counters {
            let (count, depth, rolls_up) = (counter.own, counter.depth, counter.rolls_up());
            tree.rows.push(Row { name: counter.name.clone(), count, depth, is_bucket: false, rolls_up, hidden: false });
            if !counter.buckets.is_empty() {
                tree.push_buckets(registry, counter);
            }
        }
        tree.roll_up();
        tree
    }

    /// The name of each row, in order.
    ///
    /// Fetched one by one between stretches of formatting, every name would stall on its own cache miss. Looking at a
    /// batch first lets those misses overlap.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        const BATCH: usize = 64;
        self.rows.chunks(BATCH).flat_map(|batch| {
            batch.iter().for_each(|row| _ = std::hint::black_box(self.name(row)));
            batch.iter().map(|row| self.name(row))
        })
    }

    /// Slicing checks for a character boundary at each end, so this reads the name's memory.
    fn name(&self, row: &Row) -> &str {
        let names = if row.is_bucket { &self.bucket_names } else { &*self.counter_names };
        &names[row.name.clone()]
    }

    fn push_buckets(&mut self, registry: &Registry, counter: &Counter) {
        for (bucket, &hits) in &counter.buckets {
            let start = self.bucket_names.len();
            self.bucket_names += &format!("{}={bucket}", &self.counter_names[counter.name.clone()]);
            // A counter may be called `n=4` in its own right. No counter's name ends in a separator, so adding one
            // keeps the keys of JSON and the series of OpenMetrics distinct.
            if registry.find(&self.bucket_names[start..]).is_some() {
                self.bucket_names.push(':');
            }
            let (name, depth) = (start..self.bucket_names.len(), counter.depth + 1);
            self.rows.push(Row { name, count: hits, depth, is_bucket: true, rolls_up: false, hidden: false });
        }
    }

    /// Going backwards, the rows seen at the next depth since the last row at this one are exactly its children.
    fn roll_up(&mut self) {
        let mut by_depth = Vec::new();
        for row in self.rows.iter_mut().rev() {
            let depth = usize::from(row.depth);
            if by_depth.len() < depth + 2 {
                by_depth.resize(depth + 2, Children::default());
            }
            let children = std::mem::take(&mut by_depth[depth + 1]);
            row.count = row.count.saturating_add(children.rolled_up);
            let repeats_child = children.non_zero == 1 && children.sample == row.count && !children.has_buckets;
            row.hidden = row.count == 0 || repeats_child;

            let siblings = &mut by_depth[depth];
            siblings.has_buckets |= row.is_bucket;
            if row.rolls_up {
                siblings.rolled_up = siblings.rolled_up.saturating_add(row.count);
            }
            if row.count != 0 {
                siblings.non_zero += 1;
                siblings.sample = row.count;
            }
        }
    }
}

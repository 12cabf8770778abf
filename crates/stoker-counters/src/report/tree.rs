//! One registry, flattened into rows with their totals rolled up.

use std::ops::Range;

use crate::registry::{Counter, Registry};

/// Rows in the order of a report: a counter, its buckets, then its descendants.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    /// All names end to end, so that printing reads memory in order however the counters were created.
    names: String,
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
        let mut tree = Self { names: String::new(), rows: Vec::with_capacity(counters.len()) };
        for counter in counters {
            tree.push_counter(counter);
            for (bucket, &hits) in &counter.buckets {
                let mut name = format!("{}={bucket}", counter.name);
                // A counter may be called `n=4` in its own right. No counter's name ends in a separator, so adding one
                // keeps the keys of JSON and the series of OpenMetrics distinct.
                if registry.find(&name).is_some() {
                    name.push(':');
                }
                let name = tree.store(&name);
                let depth = counter.depth + 1;
                tree.rows.push(Row { name, count: hits, depth, is_bucket: true, rolls_up: false, hidden: false });
            }
        }
        tree.roll_up();
        tree
    }

    pub(super) fn name(&self, row: &Row) -> &str {
        &self.names[row.name.clone()]
    }

    fn push_counter(&mut self, counter: &Counter) {
        let name = self.store(&counter.name);
        let (count, depth, rolls_up) = (counter.own, counter.depth, counter.rolls_up());
        self.rows.push(Row { name, count, depth, is_bucket: false, rolls_up, hidden: false });
    }

    fn store(&mut self, name: &str) -> Range<usize> {
        let start = self.names.len();
        self.names += name;
        start..self.names.len()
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

//! The report for people.
//!
//! ```text
//! Dynamic counters
//!   1000                    call
//!    900   90.00%             call/direct
//!    100   10.00%             call/host
//!     75    7.50%   75.00%      call/host/(read)
//!     25    2.50%   25.00%      call/host/(write)
//! ```
//!
//! Each column of shares belongs to one level of ancestor, outermost first, so a column can be read downwards. Names
//! come last, where a long one disturbs nothing, and in full, so that a row can be found with `grep`.

use std::fmt::{self, Formatter};

use super::Report;
use super::table::Table;
use super::tree::{Row, Tree};

const SHARE_WIDTH: usize = 9;

/// From here up a share is a plain ratio. Just above 1 it is more likely an overshoot than a multiple.
const FIRST_RATIO: f64 = 1.1;

/// From here up a ratio is too wide for its column, and gets an exponent.
const FIRST_WIDE_RATIO: f64 = 1e4;

pub(super) fn write(report: &Report, f: &mut Formatter<'_>) -> fmt::Result {
    let mut gap = "";
    for (tree, title) in report.trees.iter().zip(["Static counters", "Dynamic counters"]) {
        if tree.rows.iter().any(|row| !row.hidden) {
            writeln!(f, "{}{title}", std::mem::replace(&mut gap, "\n"))?;
            write_tree(tree, f)?;
        }
    }
    for table in &report.tables {
        writeln!(f, "{}{}", std::mem::replace(&mut gap, "\n"), table.title)?;
        write_table(table, f)?;
    }
    Ok(())
}

fn write_tree(tree: &Tree, f: &mut Formatter<'_>) -> fmt::Result {
    let (mut count_width, mut columns) = (0, 0);
    each_line(tree, |row, wholes| {
        count_width = count_width.max(width_of(row.count));
        columns = columns.max(wholes.len());
        Ok(())
    })?;
    let mut shown_names = tree.names().zip(&tree.rows).filter_map(|(name, row)| (!row.hidden).then_some(name));
    each_line(tree, |row, wholes| {
        write!(f, "  {:count_width$}", row.count)?;
        // Hits are not comparable with the ancestors' sums, so a bucket fills only its last column.
        let blank = if row.is_bucket { wholes.len() - 1 } else { 0 };
        write!(f, "{:1$}", "", blank * SHARE_WIDTH)?;
        for &whole in &wholes[blank..] {
            write_share(row.count as f64 / whole as f64, f)?;
        }
        let padding = (columns - wholes.len()) * SHARE_WIDTH + 2 * (wholes.len() + 1);
        writeln!(f, "{:padding$}{}", "", shown_names.next().unwrap_or_default())
    })
}

/// Visits each shown row with the counts of its shown ancestors, outermost first. For a bucket, the last of these is
/// the number of hits instead of its counter's sum.
///
/// Hidden ancestors need no column. There is no share of zero, and the others have the count of a row that is shown.
fn each_line(tree: &Tree, mut visit: impl FnMut(&Row, &[i128]) -> fmt::Result) -> fmt::Result {
    let mut wholes = Vec::new();
    // How many of `wholes` apply at each depth.
    let mut shown_above = vec![0];
    let mut rest = tree.rows.as_slice();
    while let [counter, after @ ..] = rest {
        let buckets;
        (buckets, rest) = after.split_at(after.iter().take_while(|row| row.is_bucket).count());

        let depth = usize::from(counter.depth);
        shown_above.truncate(depth + 1);
        wholes.truncate(shown_above[depth]);
        if !counter.hidden {
            visit(counter, &wholes)?;
        }

        wholes.push(buckets.iter().fold(0, |hits, bucket| bucket.count.saturating_add(hits)));
        buckets.iter().try_for_each(|bucket| visit(bucket, &wholes))?;
        wholes.pop();

        wholes.extend((!counter.hidden).then_some(counter.count));
        shown_above.push(wholes.len());
    }
    Ok(())
}

fn write_share(ratio: f64, f: &mut Formatter<'_>) -> fmt::Result {
    // A space keeps columns apart, and the last place is for the percent sign.
    let width = SHARE_WIDTH - 2;
    match ratio.abs() {
        ..FIRST_RATIO => write!(f, " {:width$.2}%", 100.0 * ratio),
        FIRST_RATIO..FIRST_WIDE_RATIO => write!(f, " {ratio:width$.2} "),
        _ => write!(f, " {ratio:width$.2e} "),
    }
}

fn write_table(table: &Table, f: &mut Formatter<'_>) -> fmt::Result {
    let width = table.rows.iter().map(|&(_, count)| width_of(count)).max().unwrap_or(0);
    table.rows.iter().try_for_each(|(label, count)| writeln!(f, "  {count:width$}  {label}"))
}

fn width_of(count: i128) -> usize {
    let digits = count.unsigned_abs().checked_ilog10().map_or(1, |log| log as usize + 1);
    digits + usize::from(count < 0)
}

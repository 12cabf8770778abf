//! Stoker's profiles, and the views of them.
//!
//! When a run ends, the engine makes a [`FunctionProfile`] from each function's [`Counted`], and gathers them into a
//! [`Profile`]. That is saved through an [`OutputFile`]. A [`Report`] joins it to the code and the source that it
//! counts, and writes it in any format. [`Profile::merge`] sums profiles, and a [`Diff`] compares two.
//!
//! `docs/profile-format.md` defines the file and the JSON, and `docs/reports.md` the other formats.

#![forbid(unsafe_code)]

mod calls;
mod code;
mod counted;
mod diff;
mod file;
mod formats;
mod function;
mod html;
mod listing;
mod merge;
mod notes;
mod output;
mod printable;
mod profile;
mod report;
mod search;
mod source;
mod stacks;
mod text;
mod wire;

pub use counted::Counted;
pub use diff::{Budget, Diff};
pub use file::ReadError;
pub use function::{Block, Branch, CallSite, FunctionId, FunctionProfile, Loop, Stop, Switch, Target};
pub use merge::DifferentModules;
pub use output::OutputFile;
pub use printable::printable;
pub use profile::{Ending, ModuleInfo, Profile, Run, Source};
pub use report::Report;
pub use search::Found;
pub use source::SourceFiles;
pub use stacks::{Bound, Context, Stacks};
pub use text::Style;

/// Adds counts. Those from a file may be anything, so a sum stops at the largest number.
fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// Adds to a sum in the same way.
fn add(sum: &mut u64, count: u64) {
    *sum = sum.saturating_add(count);
}

/// The share of `amount` that `part` is of `whole`.
fn apportion(amount: u64, part: u64, whole: u64) -> u64 {
    (u128::from(amount) * u128::from(part.min(whole)) / u128::from(whole.max(1))) as u64
}

/// The first few by cost, without those that cost nothing. Ties keep their order.
fn costliest<T>(entries: impl IntoIterator<Item = (T, u64)>, top: usize) -> Vec<(T, u64)> {
    let mut entries: Vec<_> = entries.into_iter().filter(|entry| entry.1 != 0).collect();
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.1));
    entries.truncate(top);
    entries
}

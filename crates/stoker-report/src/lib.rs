//! Stoker's profiles, and the views of them.
//!
//! A [`Profile`] comes from a run or from a file. A [`Report`] joins it to the code and the source that it counts, and
//! writes it in any format. [`Profile::merge`] sums profiles, and a [`Diff`] compares two.
//!
//! Hidden items, such as those that make a profile from raw counts, serve Stoker's other crates and may change.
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
mod printable;
mod profile;
mod report;
mod run;
mod search;
mod source;
mod stacks;
mod sums;
mod text;
mod wire;

#[doc(hidden)]
pub use counted::Counted;
pub use diff::{Budget, Diff};
pub use file::ReadError;
pub use function::{Block, Branch, CallSite, FunctionId, FunctionProfile, Loop, Stop, Switch, Target};
pub use merge::DifferentModules;
#[doc(hidden)]
pub use printable::printable;
#[doc(hidden)]
pub use profile::Source;
pub use profile::{ModuleInfo, Profile};
pub use report::Report;
pub use run::{Ending, Run};
pub use search::Found;
pub use source::SourceFiles;
pub use stacks::{Bound, Context, Stacks};
use sums::{add, apportion, costliest, summed, total};
pub use text::Style;

//! Stoker's profiles, and the views of them.
//!
//! When a run ends, the engine makes a [`FunctionProfile`] from each function's [`Counted`], and
//! gathers them into a [`Profile`]. That is saved through an [`OutputFile`], and shown by
//! [`Profile::write_text`] or [`Profile::write_json`]. `docs/profile-format.md` defines the file and the JSON.

#![forbid(unsafe_code)]

mod counted;
mod file;
mod function;
mod json;
mod output;
mod printable;
mod profile;
mod stacks;
mod table;
mod text;
mod wire;

pub use counted::Counted;
pub use file::ReadError;
pub use function::{Block, Branch, CallSite, FunctionId, FunctionProfile, Loop, Stop, Switch, Target};
pub use output::OutputFile;
pub use printable::printable;
pub use profile::{Ending, ModuleInfo, Profile, Run, Source};
pub use stacks::{Bound, Context, Stacks};

/// Adds counts. Those from a file may be anything, so a sum stops at the largest number.
fn total(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

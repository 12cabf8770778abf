//! Rewrites WebAssembly modules: to count by themselves on any engine, or to carry hints from a profile.
//!
//! `docs/rewriting.md` says what each rewritten module does.

#![forbid(unsafe_code)]

mod hints;
mod instrument;

pub use hints::{Hinted, add_hints};
pub use instrument::{Counts, Host, Instrumented, Options, Storage, instrument};

/// Why a module could not be rewritten, or its counts read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A function's body is invalid.
    #[error(transparent)]
    Invalid(#[from] stoker_module::Error),
    /// The module is valid, but cannot be made to count.
    #[error("cannot instrument the module: {0}")]
    Unsuitable(&'static str),
    /// The counts end too soon, or hold something else.
    #[error("the instrumented module's counts are truncated or damaged")]
    Damaged,
    /// The counts are not as the module wrote them.
    #[error("the instrumented module's counts are damaged: their checksum does not match")]
    Altered,
    /// The file has a line for each of several runs.
    #[error("the file holds the counts of several runs; put each line in a file of its own, and merge those")]
    SeveralRuns,
    /// The counts are laid out in a way that this release does not arrive at.
    #[error("the module was instrumented by another release of Stoker; instrument it again")]
    OtherRelease,
}

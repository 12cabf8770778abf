//! What a module tells people and debuggers: its names, its DWARF, Go's table, and the files that it points to. None of it is
//! read until it is asked for.

pub mod dwarf;
mod embedding;
pub mod go;
mod instructions;
mod names;
mod producer;
mod sections;
pub mod side;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use self::embedding::{Embedding, Relay};
pub use self::names::demangled;
pub use self::producer::Producer;
pub use self::sections::dwarf_sections;

/// What has been read of those so far.
#[derive(Default)]
pub(crate) struct DebugState {
    names: OnceLock<names::Names>,
    go: OnceLock<Result<go::Table, go::GoError>>,
    path: OnceLock<PathBuf>,
    find_debug_file: OnceLock<side::FindDebugFile>,
    /// The parts of the module's file that were left unread.
    unread: OnceLock<Vec<Range<usize>>>,
    side_files: side::Contents,
    embedding: OnceLock<embedding::LazyEmbedding>,
}

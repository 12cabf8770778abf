//! A module's source: what its line table says, wherever that is kept, and the files themselves. Nothing here knows a count.

mod advice;
mod debug_info;
mod dwarf;
mod files;
mod go;
mod line_table;
mod named;
mod places;
mod side_files;
mod source_map;
mod tables;
mod text;

pub(crate) use self::advice::advice_for_module;
pub(crate) use self::debug_info::{DebugInfo, Declaration, SourceLocation, SourceLocations};
pub use self::files::SourceFiles;
pub(crate) use self::files::read;
pub(crate) use self::line_table::Entry;
pub(crate) use self::named::hash_sources;
pub(crate) use self::text::{Text, TextHash};

//! A module's source: what its DWARF says, and the files themselves. Nothing here knows a count.

mod debug_info;
mod files;
mod text;
mod units;

pub(crate) use self::debug_info::{DebugInfo, Declaration, SourceLocation, SourceLocations};
pub use self::files::SourceFiles;
pub(crate) use self::files::{hash_sources, read};
pub(crate) use self::text::{Text, TextHash};
pub(crate) use self::units::{Entry, Units};

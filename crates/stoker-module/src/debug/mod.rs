//! What a module tells people and debuggers: its names and its DWARF. None of it is read until it is asked for.

pub mod dwarf;
mod names;
mod sections;

pub(crate) use self::names::Names;
pub use self::names::demangled;
pub use self::sections::dwarf_sections;

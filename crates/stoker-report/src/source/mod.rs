//! From instructions to the source lines that they came from.

mod coverage;
mod executions;
mod files;
mod lines;
mod places;

pub(crate) use self::coverage::FileCoverage;
pub use self::files::SourceFiles;
pub(crate) use self::lines::{Excerpt, LineCounts};
pub(crate) use self::places::{DebugInfo, Place, Places};

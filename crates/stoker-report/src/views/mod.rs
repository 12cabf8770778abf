//! What is written for people and for other programs: a file or a folder for each format, and the comparison of two profiles.

mod callgrind;
mod coverage;
mod csv;
mod diff;
mod firefox;
mod folded;
mod html;
mod json;
mod lcov;
mod open_metrics;
mod pprof;
mod text;

pub use self::diff::{Budget, Diff, FunctionBudget, Incomparable, NoStacks};
pub use self::text::Style;

//! The subcommands but `run`, each with its own flags and its `main`.

pub mod cache;
pub mod compile;
pub mod diff;
pub mod help;
pub mod hints;
pub mod instrument;
pub mod lists;
pub mod merge;
pub mod profile;
pub mod report;
pub mod serve;
pub mod validate;
pub mod wast;

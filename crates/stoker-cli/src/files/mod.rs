//! The files that a command reads and writes, and the rule that keeps the two apart.

pub mod folder;
pub mod inputs;
pub mod module;
pub mod output;
pub mod saved;

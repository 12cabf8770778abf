//! The text that users and guests write: names, patterns, their escapes and their errors. It imports no other folder.

pub(crate) mod error;
pub(crate) mod escape;
pub(crate) mod name;
pub(crate) mod pattern;

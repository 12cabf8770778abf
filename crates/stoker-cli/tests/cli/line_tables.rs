//! Source lines from each place where a toolchain keeps them.

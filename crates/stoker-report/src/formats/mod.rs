//! Reports for other programs to read.

mod callgrind;
mod csv;
mod folded;
mod json;
mod lcov;
mod open_metrics;
mod pprof;

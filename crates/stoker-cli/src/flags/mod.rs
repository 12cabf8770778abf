//! The flags that several commands share, each group with what it switches on, and the values that flags take.

pub mod cache;
pub mod counters;
pub mod events;
pub mod http;
pub mod measures;
pub mod metrics;
pub mod tuning;
pub mod values;
pub mod wasmtime;

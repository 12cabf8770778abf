//! Tests that run the `stoker` command as a user does.

mod bad_input;
mod counters;
mod examples;
mod profile;
mod run;
mod stopping;
mod support;
mod wasi;
mod wast;

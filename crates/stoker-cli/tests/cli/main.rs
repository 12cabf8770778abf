//! Tests that run the `stoker` command as a user does.

mod bad_input;
mod compare;
mod consumers;
mod counters;
mod examples;
mod formats;
mod manual;
mod metrics;
mod profile;
mod rewrite;
mod run;
mod source;
mod stopping;
mod support;
mod wasi;
mod wast;

//! Tests that run the `stoker` command as a user does.

mod bad_input;
mod cache;
mod cache_faults;
mod compare;
mod consumers;
mod counters;
mod coverage;
mod edited;
mod events;
mod examples;
mod formats;
mod generated;
mod help;
mod limits;
mod manual;
mod metrics;
mod profile;
mod rewrite;
mod run;
mod source;
mod stopping;
mod support;
mod tuning;
mod wasi;
mod wast;

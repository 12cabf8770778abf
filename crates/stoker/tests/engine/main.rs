//! Tests that run guests, each in every tier.
//!
//! `STOKER_SEEDS=5000` gives the property tests more modules, and `STOKER_SEEDS=17..18` repeats one.

mod adaptive;
mod allocations;
mod api;
mod atomics;
mod counters;
mod determinism;
mod differential;
mod eviction;
mod exactness;
mod exceptions;
mod generated;
mod generations;
mod guesses;
mod heap;
mod heap_differential;
mod hosts;
mod imported_memory;
mod inlining;
mod instances;
mod legacy_exceptions;
mod limits;
mod loading;
mod locals;
mod parts;
mod profiles;
mod reach;
mod resets;
mod sandbox;
mod shared_memory;
mod soundness;
mod stack;
mod support;
mod thread_groups;
mod threads;
mod tiering;
mod time;
mod traps;
mod waiting;

//! The crate as a VM sees it. These share one binary, and the toy VM in `vm`.

mod breakdowns;
mod harvesting;
mod histograms;
mod names;
mod patterns;
mod reports;
mod selecting;
mod vm;

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

//! What a user asks of the counters.

use std::time::Duration;

use crate::selection::breakdown::Breakdown;
use crate::sites::fidelity::Fidelity;
use crate::syntax::pattern::Pattern;

/// Which counters are on, and in how much detail. The default selects nothing and allocates nothing.
///
/// More fields may be added, so end a literal with `..Options::default()`.
///
/// These decide what code is generated, so a code cache should make their hash part of its key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// The dynamic counters that are on.
    pub counters: Option<Pattern>,
    /// The static counters that are on.
    pub static_counters: Option<Pattern>,
    /// The lowest fidelity admitted. `None` admits any.
    pub min_fidelity: Option<Fidelity>,
    /// The counters, among those that are on, that also get buckets.
    pub histograms: Option<Pattern>,
    /// Buckets per doubling of magnitude; 0 gives every value its own. The default, 2, tells 100 from 70 and still fits
    /// all sizes up to a gigabyte on one screen.
    pub buckets: u32,
    /// Which counters to split by location.
    pub breakdowns: Vec<Breakdown>,
    /// Reset once, this long after the start. See [`Counters::poll_warmup`](crate::Counters::poll_warmup).
    pub warmup: Option<Duration>,
    /// Insert only this many sites, the first ones, to bisect a fault.
    pub site_limit: Option<u64>,
    /// The functions that get no counters. Case matters here.
    pub uninstrumented: Option<Pattern>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            counters: None,
            static_counters: None,
            min_fidelity: None,
            histograms: None,
            buckets: 2,
            breakdowns: Vec::new(),
            warmup: None,
            site_limit: None,
            uninstrumented: None,
        }
    }
}

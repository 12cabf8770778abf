//! One guest's context, and what it has observed.

use crate::builder::WasiCtxBuilder;
use crate::host::clocks::Clocks;
use crate::host::random::Random;
use crate::p1::Preview1;

/// One guest's view of the host: its arguments, environment and open files.
///
/// Keep it in the store's data. Dropping it closes the guest's files, but never the process's own standard streams.
#[derive(Debug)]
pub struct WasiCtx(pub(crate) Preview1);

/// What a guest has read that may differ in its next run. A deterministic guest reads none of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Observed {
    /// One of the host's clocks.
    pub clock: bool,
    /// The host's random numbers.
    pub randomness: bool,
    /// A directory's entries, in the file system's order.
    pub directory_order: bool,
    /// A file's timestamps, or its inode and device numbers.
    pub file_metadata: bool,
}

impl Observed {
    /// Whether the guest read any of them.
    pub fn any(self) -> bool {
        self != Self::default()
    }
}

impl WasiCtx {
    /// Starts a context with the process's standard streams, and no arguments, environment or folders.
    pub fn builder() -> WasiCtxBuilder {
        WasiCtxBuilder::default()
    }

    /// What the guest has read so far that may vary from run to run.
    pub fn observed(&self) -> Observed {
        let host = &self.0.host;
        Observed {
            clock: matches!(host.clocks, Clocks::Real { observed: true }),
            randomness: matches!(host.random, Random::Real { observed: true }),
            directory_order: host.files.observed_order,
            file_metadata: host.files.observed_metadata,
        }
    }
}

//! One guest's context, and what it has observed.

use crate::builder::WasiCtxBuilder;
use crate::host::Host;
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

    pub(crate) fn add(&mut self, other: Self) {
        self.clock |= other.clock;
        self.randomness |= other.randomness;
        self.directory_order |= other.directory_order;
        self.file_metadata |= other.file_metadata;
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

    /// Takes over what the guest's other threads have read.
    pub(crate) fn add_observed(&mut self, others: Observed) {
        let host = &mut self.0.host;
        if let Clocks::Real { observed } = &mut host.clocks {
            *observed |= others.clock;
        }
        if let Random::Real { observed } = &mut host.random {
            *observed |= others.randomness;
        }
        host.files.observed_order |= others.directory_order;
        host.files.observed_metadata |= others.file_metadata;
    }

    /// A context for another thread of the same guest, which must not be deterministic. The descriptors are then all the state
    /// that there is to share.
    pub(crate) fn for_thread(&mut self) -> Self {
        let Preview1 { host, args, environment, table } = &mut self.0;
        let host = Host::new(false, host.cancellation().cloned());
        Self(Preview1 { host, args: args.clone(), environment: environment.clone(), table: table.share() })
    }
}

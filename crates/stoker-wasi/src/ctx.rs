//! One guest's context, and what it has observed.

use std::sync::Arc;

use stoker::Caller;

use crate::builder::WasiCtxBuilder;
use crate::host::Host;
use crate::host::clocks::Clocks;
use crate::host::random::Random;
use crate::p1::table::Table;

/// One guest's view of the host: its arguments, environment and open files. It serves a core module or a component.
///
/// Keep it in the store's data. Dropping it closes the guest's files, but never the process's own standard streams.
#[derive(Debug)]
pub struct WasiCtx {
    pub(crate) host: Host,
    pub(crate) args: Arc<[Vec<u8>]>,
    /// Each is `NAME=VALUE`.
    pub(crate) environment: Arc<[Vec<u8>]>,
    /// Preview 1's descriptors.
    pub(crate) fds: Table,
    #[cfg(feature = "p2")]
    pub(crate) p2: crate::p2::State,
}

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
    /// Anything from the network.
    pub network: bool,
}

impl Observed {
    /// Whether the guest read any of them.
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// Takes in what another guest has read.
    pub fn add(&mut self, other: Self) {
        self.clock |= other.clock;
        self.randomness |= other.randomness;
        self.directory_order |= other.directory_order;
        self.file_metadata |= other.file_metadata;
        self.network |= other.network;
    }
}

impl WasiCtx {
    /// Starts a context with the process's standard streams, and no arguments, environment or folders.
    pub fn builder() -> WasiCtxBuilder {
        WasiCtxBuilder::default()
    }

    /// What the guest has read so far that may vary from run to run.
    pub fn observed(&self) -> Observed {
        let host = &self.host;
        Observed {
            clock: matches!(host.clocks, Clocks::Real { observed: true }),
            randomness: matches!(host.random, Random::Real { observed: true }),
            directory_order: host.files.observed_order,
            file_metadata: host.files.observed_metadata,
            network: host.observed_network,
        }
    }

    /// Records that the guest has used the network through an interface of the embedder's.
    pub fn observe_network(&mut self) {
        self.host.observed_network = true;
    }

    /// Whether it was built to be [deterministic](WasiCtxBuilder::deterministic).
    pub fn is_deterministic(&self) -> bool {
        self.host.is_deterministic()
    }

    /// Takes over what the guest's other threads have read.
    pub(crate) fn add_observed(&mut self, others: Observed) {
        let host = &mut self.host;
        if let Clocks::Real { observed } = &mut host.clocks {
            *observed |= others.clock;
        }
        if let Random::Real { observed } = &mut host.random {
            *observed |= others.randomness;
        }
        host.files.observed_order |= others.directory_order;
        host.files.observed_metadata |= others.file_metadata;
        host.observed_network |= others.network;
    }

    /// A context for another thread of the same guest, which must not be deterministic. The descriptors are then all the state
    /// that there is to share.
    pub(crate) fn for_thread(&mut self) -> Self {
        Self {
            host: Host::new(false, self.host.waiter().clone()),
            args: self.args.clone(),
            environment: self.environment.clone(),
            fds: self.fds.share(),
            #[cfg(feature = "p2")]
            p2: crate::p2::State::default(),
        }
    }
}

/// Any call may look at a virtual clock, if only to date a file.
pub(crate) fn update_clocks<T: 'static>(caller: &mut Caller<'_, T>, get: fn(&mut T) -> &mut WasiCtx) {
    if let Some(instructions) = caller.instructions_executed() {
        get(caller.data_mut()).host.clocks.set_instructions(instructions);
    }
}

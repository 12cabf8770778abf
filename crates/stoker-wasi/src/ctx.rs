//! The state behind one guest's calls.

use std::os::fd::AsFd;

use rustix::fs::fstat;

use crate::builder::WasiCtxBuilder;
use crate::descriptor::identity;
use crate::deterministic::VirtualHost;
use crate::table::Table;
use crate::wait::Waiter;

/// One guest's view of the host: its arguments, environment and open files.
///
/// Keep it in the store's data. Dropping it closes the guest's files, but never the process's own standard streams.
#[derive(Debug)]
pub struct WasiCtx {
    pub(crate) args: Vec<Vec<u8>>,
    /// Each is `NAME=VALUE`.
    pub(crate) environment: Vec<Vec<u8>>,
    pub(crate) table: Table,
    pub(crate) waiter: Waiter,
    /// Present in a deterministic context.
    pub(crate) virtual_host: Option<VirtualHost>,
    pub(crate) observed: Observed,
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
        self.observed
    }

    /// Closes `file`, which has just lost a name or a descriptor. If that was its last, the virtual host forgets it.
    pub(crate) fn release(&mut self, file: impl AsFd) {
        if let Some(host) = &mut self.virtual_host
            && let Ok(stat) = fstat(file)
            && stat.st_nlink == 0
            && !self.table.iter().any(|open| open.node().is_ok_and(|node| node.identity == identity(&stat)))
        {
            host.forget(identity(&stat));
        }
    }
}

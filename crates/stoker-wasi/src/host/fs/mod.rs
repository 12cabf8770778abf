//! The files beneath a guest's folders: opening them, changing them, their names and their metadata.
//!
//! Every path goes through `sandbox`. Every change goes through a [`FileSystem`], so that a read-only folder refuses
//! it and, in a deterministic run, `virtual_files` hears of it.

mod contents;
mod dates;
mod digest;
pub(crate) mod listing;
pub(crate) mod metadata;
mod names;
mod open;
mod sandbox;
mod virtual_files;

use self::virtual_files::VirtualFiles;
use super::virtual_clock::VirtualClock;
use super::wait::Waiter;

#[derive(Debug)]
pub(crate) struct FileSystem {
    pub(super) waiter: Waiter,
    /// Present in a deterministic run.
    virtual_files: Option<VirtualFiles>,
    /// Whether the guest has seen the host's order of a directory, and its metadata for a file.
    pub observed_order: bool,
    pub observed_metadata: bool,
}

impl FileSystem {
    pub(super) fn new(clock: Option<VirtualClock>, waiter: Waiter) -> Self {
        let virtual_files = clock.map(VirtualFiles::new);
        Self { waiter, virtual_files, observed_order: false, observed_metadata: false }
    }
}

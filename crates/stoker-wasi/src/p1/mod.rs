//! WASI preview 1, as a face on the services in `host`.
//!
//! What belongs here is what only this version has: pointers into a guest's memory, the layouts of records, errno
//! values, descriptor numbers and rights, and the calls. `unstable` has the little in which its predecessor differs.

pub(crate) mod abi;
mod calls;
pub(crate) mod descriptor;
pub(crate) mod error;
mod iovec;
pub(crate) mod memory;
pub(crate) mod staging;
pub(crate) mod table;
pub(crate) mod unstable;

use std::sync::Arc;

use self::table::Table;
use crate::host::Host;

/// The state behind the calls of one guest, or of one of its threads.
#[derive(Debug)]
pub(crate) struct Preview1 {
    pub host: Host,
    pub args: Arc<[Vec<u8>]>,
    /// Each is `NAME=VALUE`.
    pub environment: Arc<[Vec<u8>]>,
    pub table: Table,
}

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
pub(crate) mod table;
pub(crate) mod unstable;

use self::table::Table;
use crate::host::Host;

/// The state behind one guest's calls.
#[derive(Debug)]
pub(crate) struct Preview1 {
    pub host: Host,
    pub args: Vec<Vec<u8>>,
    /// Each is `NAME=VALUE`.
    pub environment: Vec<Vec<u8>>,
    pub table: Table,
}

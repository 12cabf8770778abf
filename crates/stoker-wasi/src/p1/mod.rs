//! WASI preview 1, as a face on the services in `host`.
//!
//! What belongs here is what only this version has: pointers into a guest's memory, the layouts of records, errno
//! values, descriptor numbers and rights, and the calls. `unstable` has the little in which its predecessor differs.

pub(crate) mod abi;
mod calls;
pub(crate) mod descriptor;
pub(crate) mod error;
mod iovec;
pub(crate) mod linker;
pub(crate) mod memory;
pub(crate) mod staging;
pub(crate) mod table;
pub(crate) mod unstable;

//! What the threads of one program have in common: memories, and the limits and counts of their stores.

mod group;
mod memory;

pub use self::group::ThreadGroup;
pub(super) use self::group::{Group, Membership};
pub use self::memory::{SharedMemory, SharedMemoryHandle};

//! What stores have in common: the memories and limits of one program's threads, and the profile of any stores.

mod group;
mod memory;
mod profiles;

pub(super) use self::group::Group;
pub use self::group::ThreadGroup;
pub use self::memory::{SharedMemory, SharedMemoryHandle};
pub(super) use self::profiles::Membership;
pub use self::profiles::ProfileGroup;

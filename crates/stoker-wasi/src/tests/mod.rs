//! Tests that play the guest: they lay out arguments in a memory of their own, and call the context as a module would.

mod blocking;
mod captures;
mod dates;
mod descriptors;
mod deterministic;
mod escapes;
mod files;
mod guest;
mod listings;
mod names;
mod pointers;
mod polling;
mod process;
mod read_only;
mod shared_memory;

pub(crate) use guest::Decode;

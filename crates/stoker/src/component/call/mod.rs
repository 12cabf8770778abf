//! The canonical ABI's rules for calls: into a lifted function, out through a lowered one, and of the builtins of resources.
//!
//! All of this is Rust, so it counts no instructions and takes no fuel.

mod lifted;
mod trampoline;

pub(super) use self::trampoline::{Glue, HostCall, HostFunc, trampoline};

//! Decides what a virtual machine should optimise, and when.
//!
//! Unoptimised code keeps two [countdowns](stoker_profile::Countdowns), and calls its VM when one expires. The VM tells
//! a [`Policy`], which rewinds the countdown and queues the compilations that look worth their cost. The crate knows
//! methods only by a key of the VM's choosing and by their size, and has no clock and no threads.

#![forbid(unsafe_code)]

mod options;
mod policy;

pub use options::Options;
pub use policy::{Expiry, Policy, Request};

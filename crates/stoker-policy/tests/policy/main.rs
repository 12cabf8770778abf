//! Each rule of the policy, as seen in the log of a toy VM.

mod counts;
mod eviction;
mod hooks;
mod options;
mod osr;
mod queue;
mod sampling;
mod vm;

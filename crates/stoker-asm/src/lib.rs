//! Stoker's encoders of machine instructions, one folder for each processor. They know no WebAssembly.
//!
//! This crate is internal to Stoker, and makes no promise of stability.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "most items are named as in the processor's manual")]

pub mod aarch64;
mod listing;
pub mod x64;

#[cfg(target_arch = "aarch64")]
pub use aarch64::disassemble;
#[cfg(not(target_arch = "aarch64"))]
pub use x64::disassemble;

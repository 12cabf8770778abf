//! WASI preview 1 for Stoker.
//!
//! A [`WasiCtx`] holds everything that a guest may reach: its arguments, its environment, three standard streams and
//! the folders preopened for it. No path leads out of those folders. `docs/wasi.md` describes the behaviour in full.
//!
//! ```
//! use stoker_wasi::WasiCtx;
//!
//! let ctx = WasiCtx::builder().args(["wc", "notes.txt"]).env("LANG", "C").preopen(".", "/")?.build();
//! assert!(!ctx.observed().any());
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Each WASI function is a method of the context, in `calls`, over integers and a slice of guest memory. Only `linker`
//! knows the engine.

#![forbid(unsafe_code)]
#![cfg_attr(not(test), expect(dead_code, reason = "only `linker` makes the calls"))]

mod abi;
mod builder;
mod calls;
mod ctx;
mod descriptor;
mod deterministic;
mod error;
mod iovec;
mod listing;
mod memory;
mod sandbox;
mod stream;
mod table;
#[cfg(test)]
mod tests;
mod wait;

pub use builder::WasiCtxBuilder;
pub use ctx::{Observed, WasiCtx};
pub use wait::Cancellation;

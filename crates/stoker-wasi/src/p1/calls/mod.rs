//! The functions of `wasi_snapshot_preview1`, as methods of [`WasiCtx`](crate::WasiCtx).
//!
//! Each has the name and the parameters of its import, after the guest's memory if it needs that. A parameter named
//! `out` is where the result goes.

#![expect(clippy::too_many_arguments, reason = "WASI fixes the signatures")]

mod fd;
mod filestat;
mod io;
mod open;
mod path;
mod poll;
mod process;
mod readdir;
mod sock;

//! WASI 0.2 for components: `wasi:cli`, `wasi:io`, `wasi:clocks`, `wasi:random`, `wasi:filesystem` and `wasi:sockets`.
//!
//! ```no_run
//! use stoker::component::{Component, Linker};
//! use stoker::{Engine, Store};
//! use stoker_wasi::{WasiCtx, p2};
//!
//! let engine = Engine::default();
//! let component = Component::from_file(&engine, "app.wasm")?;
//! let mut linker = Linker::new();
//! p2::add_to_linker(&mut linker, |ctx| ctx)?;
//!
//! let mut store = Store::new(&engine, WasiCtx::builder().arg("app").preopen(".", "/")?.build());
//! let instance = linker.instantiate(&mut store, &component)?;
//! let succeeded = p2::Command::new(&mut store, &instance)?.run(&mut store)?.is_ok();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Every call is synchronous: a guest that waits blocks its thread, in `poll(2)`. Interfaces of your own can hand out streams and
//! pollables, by [`InputStream`], [`OutputStream`] and [`Pollable`].

mod bind;
mod cli;
mod clocks;
mod filesystem;
mod io;
mod random;
mod sockets;
mod state;

use stoker::Result;
use stoker::component::Linker;

use self::bind::Binder;
pub use self::cli::Command;
pub use self::io::error::{IoError, StreamError, StreamResult};
pub use self::io::input::{DynInputStream, InputStream};
pub use self::io::output::{DynOutputStream, OutputStream};
pub use self::io::poll::{DynPollable, Pollable, subscribe};
pub use self::io::wait::Wait;
pub(crate) use self::state::{Options, State};
use crate::WasiCtx;

/// Defines all that the world `wasi:cli/command` imports, for any version 0.2.x. `get` finds the context in the store's data.
pub fn add_to_linker<T: 'static>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut WasiCtx) -> Result<()> {
    add_proxy_to_linker(linker, get)?;
    linker.allowing_signals(|linker| {
        let binder = &mut Binder { linker, get };
        cli::define_process(binder);
        cli::define_terminals(binder);
        random::define_insecure(binder);
        filesystem::define(binder);
        sockets::define(binder);
    });
    Ok(())
}

/// Defines only what the world `wasi:http/proxy` imports besides `wasi:http`: streams, clocks, secure random numbers and the
/// standard streams.
pub fn add_proxy_to_linker<T: 'static>(linker: &mut Linker<T>, get: fn(&mut T) -> &mut WasiCtx) -> Result<()> {
    // Whatever can sleep goes on after a signal.
    linker.allowing_signals(|linker| {
        let binder = &mut Binder { linker, get };
        io::define(binder);
        clocks::define(binder);
        random::define_secure(binder);
        cli::define_stdio(binder);
    });
    Ok(())
}

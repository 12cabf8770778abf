//! A server that gives each request a new instance of a component.
//!
//! A guest blocks its thread, and handing a request from one thread to another costs as much as a small guest does. So the
//! connections are divided among **shards**, one for each core, each with an event loop. The **worker** thread that has a shard
//! runs its loop until a request comes, runs that request's guest itself, and goes back to the loop:
//!
//! ```text
//!  supervisor ─ accepts ─▶ shard: event loop ─▶ guest ─▶ event loop ─▶ guest ┬─ waits, or runs long ─▶ ends ─▶ idle
//!                                                                            └─▶ another worker takes the shard
//! ```
//!
//! A guest that is about to wait gives the shard up first. One that computes for too long has it taken away by the
//! **supervisor**, which also ends those that are out of time. So an idle connection has no thread, and no guest holds up another.

mod connection;
mod exchange;
mod handler;
mod limits;
mod pool;
mod shard;
mod socket;
mod status;
mod supervisor;

use std::net::TcpListener;
use std::num::NonZero;
use std::sync::Arc;
use std::{fmt, io, thread};

use stoker::component::{Component, InstancePre, Linker};
use stoker::{Engine, ProfileGroup, Result};
use stoker_wasi::{WasiCtx, WasiCtxBuilder, p2};

use self::handler::Handler;
pub use self::handler::{Ended, Outcome};
pub use self::limits::Limits;
pub use self::status::{ServerHandle, Statistics};
use crate::{HttpCtx, HttpOptions};

/// The data of a request's store.
#[derive(Debug)]
#[non_exhaustive]
pub struct Guest<T = ()> {
    /// Its view of the host.
    pub wasi: WasiCtx,
    /// Its HTTP state.
    pub http: HttpCtx,
    /// Whatever your own host functions need.
    pub data: T,
}

impl<T: 'static> Guest<T> {
    /// A linker with all of WASI 0.2, `wasi:http` included.
    pub fn linker() -> Result<Linker<Self>> {
        let mut linker = Linker::new();
        p2::add_to_linker(&mut linker, |guest: &mut Self| &mut guest.wasi)?;
        crate::add_to_linker(&mut linker, |guest| (&mut guest.wasi, &mut guest.http))?;
        Ok(linker)
    }
}

/// Serves a component that exports `wasi:http/incoming-handler`, with a new store and instance for each request.
///
/// By default a guest has no folder, variable or network, its standard input is empty, and its output is the process's.
pub struct Server<T: 'static = ()> {
    handler: Handler<T>,
    handle: ServerHandle,
}

impl Server {
    /// A server for a component that imports only WASI. The engine must be [interruptible](stoker::Config::interruptible).
    pub fn new(engine: &Engine, component: &Component) -> Result<Self> {
        Self::with_imports(engine, Guest::linker()?.instantiate_pre(component)?, || ())
    }
}

impl<T: 'static> Server<T> {
    /// The same with imports of your own, which you can add to [`Guest::linker`]. `data` is called for each request.
    pub fn with_imports(
        engine: &Engine,
        component: InstancePre<Guest<T>>,
        data: impl Fn() -> T + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Self { handler: Handler::new(engine, component, Box::new(data))?, handle: ServerHandle::default() })
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.handler.limits = limits;
        self
    }

    /// Says what each guest gets of the host, given its request's number. The server adds a cancellation of its own.
    pub fn wasi(mut self, builder: impl Fn(u64) -> WasiCtxBuilder + Send + Sync + 'static) -> Self {
        self.handler.wasi = Box::new(builder);
        self
    }

    /// Says what guests may do with HTTP.
    pub fn http(mut self, options: HttpOptions) -> Self {
        self.handler.http = options;
        self
    }

    /// Adds each request's store to a group, which must be of the server's engine.
    pub fn profile(mut self, group: &ProfileGroup) -> Self {
        self.handler.profiles = Some(group.clone());
        self
    }

    /// Calls `hook` as each guest ends, on its thread. Nothing else reports a trap.
    pub fn on_end(mut self, hook: impl Fn(&Ended) + Send + Sync + 'static) -> Self {
        self.handler.on_end = Box::new(hook);
        self
    }

    /// A handle by which any thread can watch the server, or stop it.
    pub fn handle(&self) -> ServerHandle {
        self.handle.clone()
    }

    /// Serves on every core until it is [shut down](ServerHandle::shut_down) and has finished its requests.
    ///
    /// # Errors
    ///
    /// If the process cannot have the threads or the descriptors that it needs to start.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        let Self { handler, handle } = self;
        let (limits, cores) = (handler.limits.clone(), thread::available_parallelism().map_or(1, NonZero::get));
        let max_workers = limits.max_requests.saturating_add(cores);
        let pool = pool::Pool::new(max_workers, Box::new(move |job, seat| handler.handle(job, seat)));
        supervisor::supervise(listener, cores, &pool, &Arc::new(limits), &handle.0)
    }
}

impl<T> fmt::Debug for Server<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("limits", &self.handler.limits).finish_non_exhaustive()
    }
}

//! What a guest may do with HTTP, and one guest's state.

use std::fmt;
use std::sync::{Arc, OnceLock};

use http::Uri;
use rustls::ClientConfig;

use crate::allowance::Allowance;

type Check = dyn Fn(&Uri) -> bool + Send + Sync;

/// What guests may do with HTTP. By default they can send no request. Clones are cheap.
#[derive(Clone)]
pub struct HttpOptions {
    pub(crate) check: Option<Arc<Check>>,
    pub(crate) max_fields_size: usize,
    pub(crate) body_buffer_size: usize,
    /// Unless one is given, it is made for the first request that needs it.
    pub(crate) tls: Arc<OnceLock<Arc<ClientConfig>>>,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self { check: None, max_fields_size: 128 << 10, body_buffer_size: 1 << 20, tls: Arc::default() }
    }
}

impl HttpOptions {
    /// Lets guests send the requests whose URIs pass `check`. Any other fails with `HTTP-request-denied`.
    ///
    /// The URI has a scheme and a host, and the request goes to no other. The host's name has yet to be resolved.
    pub fn allow_outgoing(&mut self, check: impl Fn(&Uri) -> bool + Send + Sync + 'static) -> &mut Self {
        self.check = Some(Arc::new(check));
        self
    }

    /// How large a guest may make one set of headers or trailers: 128 KiB by default. A field counts as its name, its value
    /// and 32 bytes. More is a trap.
    pub fn max_fields_size(&mut self, bytes: usize) -> &mut Self {
        self.max_fields_size = bytes;
        self
    }

    /// How much of a body a guest may write before it has to wait for the connection: 1 MiB by default.
    pub fn body_buffer_size(&mut self, bytes: usize) -> &mut Self {
        self.body_buffer_size = bytes.max(1);
        self
    }

    /// How to make HTTPS connections. By default, they trust the system's certificates, or those in `SSL_CERT_FILE` or
    /// `SSL_CERT_DIR`.
    pub fn tls(&mut self, config: Arc<ClientConfig>) -> &mut Self {
        self.tls = Arc::new(config.into());
        self
    }
}

impl fmt::Debug for HttpOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpOptions")
            .field("max_fields_size", &self.max_fields_size)
            .field("body_buffer_size", &self.body_buffer_size)
            .finish_non_exhaustive()
    }
}

/// Lets a guest's own thread make progress on its connections, where no other thread is doing so.
#[derive(Clone, Default)]
pub(crate) struct Driver(pub Option<Arc<dyn Fn() + Send + Sync>>);

impl Driver {
    pub fn turn(&self) {
        self.0.as_ref().inspect(|turn| turn());
    }

    /// Whether something `is_ready`, either at once or after the connections have had a turn.
    pub fn achieves(&self, mut is_ready: impl FnMut() -> bool) -> bool {
        if is_ready() {
            return true;
        }
        self.turn();
        is_ready()
    }
}

/// One guest's HTTP state. Keep it in the store's data, beside the [`WasiCtx`](stoker_wasi::WasiCtx).
#[derive(Default)]
pub struct HttpCtx {
    pub(crate) options: HttpOptions,
    pub(crate) allowance: Allowance,
    /// Each outgoing connection has a clone.
    pub(crate) connections: Arc<()>,
    pub(crate) driver: Driver,
    /// Where outgoing requests run, if not on a thread of their own.
    pub(crate) runtime: Option<tokio::runtime::Handle>,
}

impl HttpCtx {
    /// A context for one store. Making it takes no system call.
    pub fn new(options: &HttpOptions) -> Self {
        let (allowance, connections, driver, runtime) = Default::default();
        Self { options: options.clone(), allowance, connections, driver, runtime }
    }
}

impl fmt::Debug for HttpCtx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpCtx").field("options", &self.options).finish_non_exhaustive()
    }
}

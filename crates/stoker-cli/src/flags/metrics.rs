//! `--metrics`: the counters and the engine's own figures, served to Prometheus while a program runs.

use std::convert::Infallible;
use std::fmt::{self, Write as _};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text::encode_registry;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use stoker::counters::{Counters, Fidelity, Format, Pattern};
use stoker::{COUNTER_FAMILIES, InterruptHandle, Profile};
use tokio::net::{TcpListener, TcpStream};

use crate::{process, terminal};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long a scrape waits for the guest to harvest. One that is asleep has little to add.
const HARVEST_PATIENCE: Duration = Duration::from_millis(250);
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// Clients must not use up the program's descriptors or its memory.
const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_SIZE: usize = 16 << 10;

/// A port alone is on the loopback interface.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let found = text.to_socket_addrs().map_err(|error| format!("expected PORT or HOST:PORT ({error})"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

/// The counters that a user chose, and those that cost nothing.
pub fn with_engine_counters(chosen: Option<Pattern>) -> Pattern {
    let free = COUNTER_FAMILIES.iter().filter(|family| family.fidelity() == Fidelity::FREE);
    Pattern::prefixes_or(free.map(|family| family.prefix()), chosen)
}

/// What is being measured.
pub trait Source: Send + Sync + 'static {
    /// Brings the counters up to date, and adds any metrics of its own.
    fn collect(&self, registry: &mut Registry);

    /// What to serve at `/profile`.
    fn profile(&self) -> Option<Profile> {
        None
    }
}

impl Source for InterruptHandle {
    fn collect(&self, _: &mut Registry) {
        self.harvest(HARVEST_PATIENCE);
    }
}

struct Server {
    source: Arc<dyn Source>,
    counters: Counters,
    start: Instant,
}

/// Serves `/metrics`, on one thread, until the process ends.
pub fn serve(address: SocketAddr, counters: &Counters, source: Arc<dyn Source>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind(address));
    let listener = listener.with_context(|| format!("cannot serve metrics on {address}"))?;
    let address = listener.local_addr()?;
    let server = Arc::new(Server { source, counters: counters.clone(), start: Instant::now() });
    match thread::Builder::new().spawn(move || runtime.block_on(server.accept(listener))) {
        Ok(_) => terminal::note(format_args!("metrics are at http://{address}/metrics")),
        Err(refusal) => terminal::warning(format_args!("metrics are not served, for want of a thread: {refusal}")),
    }
    Ok(())
}

impl Server {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        loop {
            match listener.accept().await {
                Ok((client, _)) if Arc::strong_count(&self) <= MAX_CLIENTS => {
                    _ = tokio::spawn(self.clone().talk(client))
                }
                Ok(_) => {}
                // Most likely there are no descriptors left, and trying again at once would only spin.
                Err(_) => tokio::time::sleep(HARVEST_PATIENCE).await,
            }
        }
    }

    async fn talk(self: Arc<Self>, client: TcpStream) {
        let service = service_fn(|request| std::future::ready(Ok::<_, Infallible>(self.answer(&request))));
        let mut http = http1::Builder::new();
        http.keep_alive(false).half_close(true).max_buf_size(MAX_REQUEST_SIZE);
        // A client's troubles are its own, and must not disturb the program.
        _ = tokio::time::timeout(CLIENT_PATIENCE, http.serve_connection(TokioIo::new(client), service)).await;
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<Full<Bytes>> {
        let path = request.uri().path();
        let (status, content_type, body) = if !matches!(*request.method(), Method::GET | Method::HEAD) {
            (StatusCode::METHOD_NOT_ALLOWED, "text/plain", "Try GET.\n".into())
        } else if matches!(path, "/metrics" | "/") {
            (StatusCode::OK, OPEN_METRICS, self.metrics().expect("a string takes any text").into())
        } else if path == "/profile"
            && let Some(profile) = self.source.profile()
        {
            (StatusCode::OK, "application/octet-stream", profile.to_bytes().into())
        } else {
            (StatusCode::NOT_FOUND, "text/plain", "Try /metrics.\n".into())
        };
        let response = Response::builder().status(status).header(CONTENT_TYPE, content_type).header(ALLOW, "GET, HEAD");
        response.body(body).expect("the headers are valid")
    }

    fn metrics(&self) -> Result<String, fmt::Error> {
        let gauges = [
            ("uptime_seconds", "Time since the program was loaded", Some(self.start.elapsed().as_secs_f64())),
            ("resident_memory_bytes", "Memory in use, the guest's included", process::bytes("VmRSS")),
            ("peak_resident_memory_bytes", "The most that has been in use", process::bytes("VmHWM")),
        ];
        let mut registry = Registry::with_prefix("stoker");
        for (name, help, value) in gauges {
            if let Some(value) = value {
                registry.register(name, help, ConstGauge::new(value));
            }
        }
        self.source.collect(&mut registry);
        let mut text = String::new();
        encode_registry(&mut text, &registry)?;
        write!(text, "{}", self.counters.report().display(Format::OpenMetrics))?;
        Ok(text)
    }
}

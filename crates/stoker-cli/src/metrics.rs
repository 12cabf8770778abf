//! `--metrics`: the counters and the engine's own figures, served to Prometheus while a program runs.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use stoker::counters::{Counters, Fidelity, Format, Pattern};
use stoker::{COUNTER_FAMILIES, InterruptHandle, Store};

use crate::{process, terminal};

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long a scrape waits for the guest to harvest. One that is asleep has little to add.
const HARVEST_PATIENCE: Duration = Duration::from_millis(250);
const CLIENT_PATIENCE: Duration = Duration::from_secs(5);
const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_SIZE: u64 = 16 << 10;

/// A port alone is on the loopback interface.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.strip_prefix(':').unwrap_or(text).parse() {
        return Ok(SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    }
    let found = text.to_socket_addrs().map_err(|error| format!("expected PORT or HOST:PORT ({error})"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| "the host has no address".into())
}

/// The counters that a user chose, and those that cost nothing.
pub fn with_engine_counters(chosen: Option<Pattern>) -> Option<Pattern> {
    let text = chosen.as_ref().map(Pattern::to_string);
    let unbraced =
        text.as_deref().map(|text| text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text));
    // A pattern that excludes has them already, unless it names them.
    if unbraced.is_some_and(|text| text.starts_with('^')) {
        return chosen;
    }
    let free = COUNTER_FAMILIES.iter().filter(|family| family.fidelity() == Fidelity::FREE);
    let alternatives: Vec<_> = free.map(|it| format!("{}*", it.prefix())).chain(unbraced.map(String::from)).collect();
    Some(alternatives.join(",").parse().expect("each alternative is a pattern"))
}

struct Server {
    guest: InterruptHandle,
    counters: Counters,
    start: Instant,
}

/// Serves `/metrics` until the process ends.
pub fn serve<T>(address: SocketAddr, store: &Store<T>) -> anyhow::Result<()> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot serve metrics on {address}"))?;
    terminal::note(format_args!("metrics are at http://{}/metrics", listener.local_addr()?));
    let counters = store.engine().counters().clone();
    let server = Arc::new(Server { guest: store.interrupt_handle()?, counters, start: Instant::now() });
    thread::Builder::new().spawn(move || {
        for client in listener.incoming() {
            match client {
                Ok(client) if Arc::strong_count(&server) <= MAX_CLIENTS => {
                    let server = server.clone();
                    // A client's troubles are its own, and must not disturb the program.
                    _ = thread::Builder::new().spawn(move || server.answer(client));
                }
                Ok(_) => {}
                // Most likely there are no descriptors left, and trying again at once would only spin.
                Err(_) => thread::sleep(HARVEST_PATIENCE),
            }
        }
    })?;
    Ok(())
}

impl Server {
    fn answer(&self, mut client: TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(CLIENT_PATIENCE))?;
        client.set_write_timeout(Some(CLIENT_PATIENCE))?;
        let head = BufReader::new((&client).take(MAX_REQUEST_SIZE)).lines();
        let head: Vec<String> =
            head.take_while(|line| !line.as_ref().is_ok_and(String::is_empty)).collect::<io::Result<_>>()?;
        let mut request = head.first().map_or("", String::as_str).split([' ', '?']);

        let method = request.next();
        let (status, content_type, body) = match (method, request.next()) {
            (Some("GET" | "HEAD"), Some("/metrics" | "/")) => ("200 OK", CONTENT_TYPE, self.metrics()),
            (Some("GET" | "HEAD"), _) => ("404 Not Found", "text/plain", "Try /metrics.\n".into()),
            _ => ("405 Method Not Allowed", "text/plain", "Try GET.\n".into()),
        };
        let headers = format!("Content-Type: {content_type}\r\nContent-Length: {}\r\nAllow: GET, HEAD", body.len());
        let body = if method == Some("HEAD") { "" } else { &body };
        client.write_all(format!("HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n{body}").as_bytes())
    }

    fn metrics(&self) -> String {
        self.guest.harvest(HARVEST_PATIENCE);
        let gauges = [
            ("uptime_seconds", "Time since the program was loaded.", Some(self.start.elapsed().as_secs_f64())),
            ("resident_memory_bytes", "Memory in use, the guest's included.", process::bytes("VmRSS")),
            ("peak_resident_memory_bytes", "The most that has been in use.", process::bytes("VmHWM")),
        ];
        let mut text = String::new();
        for (name, help, value) in gauges.into_iter().filter_map(|(name, help, value)| Some((name, help, value?))) {
            _ = writeln!(text, "# TYPE stoker_{name} gauge\n# HELP stoker_{name} {help}\nstoker_{name} {value}");
        }
        _ = write!(text, "{}", self.counters.report().display(Format::OpenMetrics));
        text
    }
}

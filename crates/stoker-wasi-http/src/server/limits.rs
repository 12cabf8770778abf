//! What a request and a client may take.

use std::time::Duration;

/// The limits of a [`Server`](crate::Server). Start from the default, and change the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How long a guest may take over a request, waits included: 30 s.
    pub timeout: Duration,
    /// How large its memories may grow, all together: 256 MiB.
    pub max_memory: u64,
    /// How many instructions it may execute. The engine must [consume fuel](stoker::Config::consume_fuel) if this is set.
    pub fuel: Option<u64>,
    /// How many handles it may have, and how much it may pass to the host at once.
    pub component: stoker::component::Limits,
    /// How large a request's line and headers may be: 64 KiB. A larger one gets the status 431.
    pub max_header_size: usize,
    /// How many requests may be in flight: 1024. One more gets the status 503.
    pub max_requests: usize,
    /// How many connections may be open: 10,000. One more waits to be accepted.
    pub max_connections: usize,
    /// How long a client may take to send a request's head, or go without taking any of a response: 30 s.
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            max_memory: 256 << 20,
            fuel: None,
            component: stoker::component::Limits::default(),
            max_header_size: 64 << 10,
            max_requests: 1024,
            max_connections: 10_000,
            idle_timeout: Duration::from_secs(30),
        }
    }
}

impl Limits {
    /// The idle timeout, as one that can be added to the present time.
    pub(super) fn patience(&self) -> Duration {
        self.idle_timeout.min(Duration::from_secs(u32::MAX.into()))
    }
}

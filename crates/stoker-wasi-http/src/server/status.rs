//! How a server is doing, and whether it has been asked to stop.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use http::StatusCode;
use tokio::sync::Notify;

/// Watches a [`Server`](crate::Server), or stops it. Clones are cheap.
#[derive(Clone, Debug, Default)]
pub struct ServerHandle(pub(super) Arc<Status>);

/// A server's figures at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The connections that are open.
    pub connections: usize,
    /// The requests whose guests have yet to end.
    pub requests_in_flight: usize,
    /// The requests that have been refused because too many were.
    pub requests_refused: u64,
    /// The responses that have been begun, by the first digit of their status.
    pub responses: [u64; 10],
}

impl ServerHandle {
    /// Makes the server close its listener and its idle connections, and return once it has finished its requests.
    pub fn shut_down(&self) {
        self.0.is_stopping.store(true, SeqCst);
        self.0.news.notify_one();
    }

    /// Its figures now.
    pub fn statistics(&self) -> Statistics {
        Statistics {
            connections: self.0.connections.load(Relaxed),
            requests_in_flight: self.0.in_flight.load(Relaxed),
            requests_refused: self.0.refused.load(Relaxed),
            responses: self.0.responses.each_ref().map(|count| count.load(Relaxed)),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Status {
    pub connections: AtomicUsize,
    in_flight: AtomicUsize,
    admitted: AtomicU64,
    refused: AtomicU64,
    responses: [AtomicU64; 10],
    is_stopping: AtomicBool,
    /// Whether the supervisor is waiting for news.
    is_resting: AtomicBool,
    news: Notify,
}

/// A request's place among those in flight.
pub(super) struct Admission {
    status: Arc<Status>,
    /// The first is 1.
    pub number: u64,
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.status.in_flight.fetch_sub(1, SeqCst);
    }
}

impl Status {
    pub fn admit(self: &Arc<Self>, limit: usize) -> Option<Admission> {
        if self.in_flight.fetch_update(SeqCst, SeqCst, |count| (count < limit).then_some(count + 1)).is_err() {
            self.refused.fetch_add(1, Relaxed);
            return None;
        }
        if self.is_resting.load(SeqCst) {
            self.news.notify_one();
        }
        Some(Admission { status: self.clone(), number: self.admitted.fetch_add(1, Relaxed) + 1 })
    }

    pub fn count_response(&self, status: StatusCode) {
        self.responses[usize::from(status.as_u16() / 100)].fetch_add(1, Relaxed);
    }

    pub fn has_requests(&self) -> bool {
        self.in_flight.load(SeqCst) > 0
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(SeqCst)
    }

    /// Waits until there is a request, or the server is to stop.
    pub async fn rest(&self) {
        self.is_resting.store(true, SeqCst);
        while !self.has_requests() && !self.is_stopping() {
            self.news.notified().await;
        }
        self.is_resting.store(false, SeqCst);
    }
}

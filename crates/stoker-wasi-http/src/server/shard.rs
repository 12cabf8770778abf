//! Some connections, their event loop, and their requests that have yet to start. Any thread can run the loop.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::yield_now;

use super::exchange::Job;
use crate::lock;

/// Each name that guests look up at once takes a thread.
const MAX_LOOKUPS: usize = 16;

#[derive(Default)]
pub(super) struct Queue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    jobs: VecDeque<Job>,
    worker: Option<Waker>,
    is_closed: bool,
}

impl Queue {
    pub fn push(&self, job: Job) {
        self.change(|waiting| waiting.jobs.push_back(job));
    }

    /// Makes the shard's worker leave it.
    pub fn close(&self) {
        self.change(|waiting| waiting.is_closed = true);
    }

    fn change(&self, change: impl FnOnce(&mut Waiting)) {
        let mut waiting = lock(&self.0);
        change(&mut waiting);
        waiting.worker.take().into_iter().for_each(Waker::wake);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).jobs.is_empty()
    }

    fn poll_pop(&self, worker: &Waker) -> Poll<Option<Job>> {
        let mut waiting = lock(&self.0);
        if waiting.is_closed || !waiting.jobs.is_empty() {
            return Poll::Ready(waiting.jobs.pop_front().filter(|_| !waiting.is_closed));
        }
        waiting.worker = Some(worker.clone());
        Poll::Pending
    }
}

pub(super) struct Shard {
    /// Absent only while this is dropped.
    runtime: Option<Runtime>,
    /// Each connection has a clone.
    pub queue: Arc<Queue>,
}

impl Shard {
    pub fn new() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(MAX_LOOKUPS).build()?;
        Ok(Self { runtime: Some(runtime), queue: Arc::default() })
    }

    fn runtime(&self) -> &Runtime {
        self.runtime.as_ref().expect("a shard has its runtime until it is dropped")
    }

    pub fn handle(&self) -> &Handle {
        self.runtime().handle()
    }

    pub fn connections(&self) -> usize {
        Arc::strong_count(&self.queue) - 1
    }

    /// Runs the loop until there is a request, or the queue is closed.
    pub fn next_job(&self) -> Option<Job> {
        self.runtime().block_on(poll_fn(|cx| self.queue.poll_pop(cx.waker())))
    }

    /// Lets the connections do what they can without waiting.
    pub fn turn(&self) {
        self.runtime().block_on(yield_now());
    }
}

impl Drop for Shard {
    /// A lookup cannot be cancelled, and is not worth waiting for.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

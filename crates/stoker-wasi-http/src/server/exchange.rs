//! What a request's connection, its guest's thread and the supervisor have in common.

use std::sync::{Arc, Mutex};

use http::Request;
use http::uri::Authority;
use hyper::body::Incoming;
use stoker::InterruptHandle;
use stoker_wasi::Cancellation;
use tokio::sync::oneshot;

use super::status::Admission;
use crate::body::BodyProgress;
use crate::error_code::ErrorCode;
use crate::lock;
use crate::message::Answer;

/// A request that waits for a guest.
pub(super) struct Job {
    pub request: Request<Incoming>,
    pub authority: Option<Authority>,
    /// Dropping it makes the response an error.
    pub reply: oneshot::Sender<Answer>,
    pub exchange: Arc<Exchange>,
    pub admission: Admission,
}

/// Why a guest has been stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stop {
    Timeout,
    ClientGone,
}

#[derive(Default)]
pub(super) struct Exchange(Mutex<State>);

#[derive(Default)]
struct State {
    stop: Option<Stop>,
    /// What stops its code and its waits, while it runs.
    guest: Option<(InterruptHandle, Cancellation)>,
    answer: Option<Result<BodyProgress, ErrorCode>>,
}

impl Exchange {
    /// Stops the guest, unless it has ended. One that has yet to start never does.
    pub fn stop(&self, reason: Stop) {
        let mut state = lock(&self.0);
        state.stop.get_or_insert(reason);
        if let Some((code, waits)) = state.guest.take() {
            code.interrupt();
            waits.cancel();
        }
    }

    /// Says whether the guest may start.
    pub fn begin(&self, code: InterruptHandle, waits: Cancellation) -> bool {
        let mut state = lock(&self.0);
        state.guest = state.stop.is_none().then_some((code, waits));
        state.guest.is_some()
    }

    /// Says that the guest has ended. If it was never stopped, its cancellation can serve another.
    pub fn end(&self) -> Option<Stop> {
        let mut state = lock(&self.0);
        state.guest = None;
        state.stop
    }

    pub fn note_answer(&self, answer: &Answer) {
        lock(&self.0).answer = Some(answer.as_ref().map(|response| response.body().progress()).map_err(Clone::clone));
    }

    /// What is wrong with the answer of a guest that has ended, if anything.
    pub fn fault(&self) -> Option<String> {
        match &lock(&self.0).answer {
            None => Some("the guest set no response".into()),
            Some(Err(error)) => Some(error.to_string()),
            Some(Ok(body)) => body.failure().map(|error| error.to_string()),
        }
    }

    /// Whether the client still needs something of the guest.
    pub fn is_unfinished(&self) -> bool {
        match &lock(&self.0).answer {
            None => true,
            Some(answer) => answer.as_ref().is_ok_and(BodyProgress::is_being_written),
        }
    }
}

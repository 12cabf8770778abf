//! A body that a guest reads, and its trailers.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Body;
use stoker_wasi::WasiCtx;
use stoker_wasi::p2::{InputStream, IoError, Pollable, StreamError, StreamResult, Wait};

use crate::allowance::Charge;
use crate::ctx::{Driver, HttpCtx};
use crate::error_code::ErrorCode;
use crate::lock;

/// The trailers, if the body has come whole.
type End = Result<Option<HeaderMap>, ErrorCode>;

struct State {
    /// It is dropped at the end, which frees its connection.
    source: Option<UnsyncBoxBody<Bytes, ErrorCode>>,
    /// What has been received and not yet read.
    chunk: Bytes,
    end: Option<End>,
    /// How long a frame may take to come, and when that is over for the one that is awaited.
    patience: Option<Duration>,
    deadline: Option<Instant>,
}

impl State {
    /// Says whether there are bytes to read, or no more will come.
    fn fill(&mut self, waker: &Waker) -> bool {
        while let Some(source) = self.source.as_mut().filter(|_| self.chunk.is_empty()) {
            let end = match Pin::new(source).poll_frame(&mut Context::from_waker(waker)) {
                Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                    Ok(chunk) => {
                        (self.chunk, self.deadline) = (chunk, None);
                        continue;
                    }
                    Err(frame) => Ok(frame.into_trailers().ok()),
                },
                Poll::Ready(Some(Err(error))) => Err(error),
                Poll::Ready(None) => Ok(None),
                Poll::Pending if self.is_overdue() => Err(ErrorCode::ConnectionReadTimeout),
                Poll::Pending => return false,
            };
            (self.source, self.end) = (None, Some(end));
        }
        true
    }

    fn is_overdue(&mut self) -> bool {
        let Some(patience) = self.patience else { return false };
        let now = Instant::now();
        *self.deadline.get_or_insert(now + patience) <= now
    }

    /// Drops the bytes that have come, and says whether the end has.
    fn skip(&mut self, waker: &Waker) -> bool {
        self.chunk.clear();
        while self.source.is_some() && self.fill(waker) {
            self.chunk.clear();
        }
        self.source.is_none()
    }
}

/// What a body shares with its stream and its trailers.
#[derive(Clone)]
struct Reader {
    state: Arc<Mutex<State>>,
    driver: Driver,
}

impl Reader {
    fn advance(&self, step: fn(&mut State, &Waker) -> bool, waker: &Waker) -> bool {
        self.driver.achieves(|| step(&mut lock(&self.state), waker))
    }

    fn ready(&self, step: fn(&mut State, &Waker) -> bool, wait: &mut Wait) -> bool {
        if self.advance(step, wait.waker()) {
            return true;
        }
        let deadline = lock(&self.state).deadline;
        deadline.is_some_and(|deadline| wait.reached(deadline)) && self.advance(step, wait.waker())
    }
}

pub(crate) struct IncomingBody {
    reader: Reader,
    has_given_stream: bool,
}

impl IncomingBody {
    /// It fails if the guest has to wait for more than `patience` for any part.
    pub fn new(
        source: impl Body<Data = Bytes, Error: Into<ErrorCode>> + Send + 'static,
        patience: Option<Duration>,
        ctx: &HttpCtx,
    ) -> Self {
        let source = Some(source.map_err(Into::into).boxed_unsync());
        let state = Arc::new(Mutex::new(State { source, chunk: Bytes::new(), end: None, patience, deadline: None }));
        let reader = Reader { state, driver: ctx.driver.clone() };
        Self { reader, has_given_stream: false }
    }

    /// Only the first call has one.
    pub fn stream(&mut self) -> Option<Stream> {
        (!mem::replace(&mut self.has_given_stream, true))
            .then(|| Stream { reader: self.reader.clone(), gathered: None })
    }

    pub fn finish(self) -> FutureTrailers {
        FutureTrailers(self.reader)
    }
}

pub(crate) struct Stream {
    reader: Reader,
    gathered: Option<Charge>,
}

impl Stream {
    /// Waits for all of the body, so that no read depends on how fast it comes.
    pub fn gather(&mut self, wasi: &mut WasiCtx, ctx: &HttpCtx) -> stoker::Result<()> {
        let (charge, mut all) = (self.gathered.insert(ctx.allowance.open()), Vec::new());
        loop {
            wasi.block_on(|wait| self.reader.ready(State::fill, wait))?;
            let chunk = &mut lock(&self.reader.state).chunk;
            if chunk.is_empty() {
                *chunk = all.into();
                return Ok(());
            }
            charge.set(all.len() + chunk.len())?;
            all.extend_from_slice(&mem::take(chunk));
        }
    }
}

impl Pollable for Stream {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.reader.ready(State::fill, wait)
    }
}

impl InputStream for Stream {
    fn read(&mut self, max: usize) -> StreamResult<Vec<u8>> {
        self.reader.advance(State::fill, Waker::noop());
        let State { chunk, end, .. } = &mut *lock(&self.reader.state);
        match end.as_ref().filter(|_| chunk.is_empty()) {
            None => Ok(chunk.split_to(max.min(chunk.len())).to_vec()),
            Some(Ok(_)) => Err(StreamError::Closed),
            Some(Err(error)) => Err(StreamError::LastOperationFailed(IoError::new(error.clone()))),
        }
    }
}

#[derive(Clone)]
pub(crate) struct FutureTrailers(Reader);

impl Pollable for FutureTrailers {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.0.ready(State::skip, wait)
    }
}

impl FutureTrailers {
    /// Nothing until the body has ended. Then how it did, and after that an error.
    pub fn get(&mut self) -> Option<Result<End, ()>> {
        self.0.advance(State::skip, Waker::noop()).then(|| lock(&self.0.state).end.take().ok_or(()))
    }
}

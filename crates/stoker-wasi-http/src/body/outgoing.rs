//! A body that a guest writes, through a buffer that its connection empties.

use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::{Body, Frame, SizeHint};
use stoker_wasi::p2::{IoError, OutputStream, Pollable, StreamError, StreamResult, Wait};

use crate::allowance::Charge;
use crate::ctx::{Driver, HttpCtx};
use crate::error_code::ErrorCode;
use crate::lock;

/// Makes the error for a body that does not have the length in its head: a request's or a response's.
pub(crate) type SizeError = fn(Option<u64>) -> ErrorCode;

enum Writing {
    Open,
    /// With the trailers, until the connection has taken them.
    Finished(Option<HeaderMap>),
    Failed(ErrorCode),
}

#[derive(PartialEq)]
enum Reading {
    Open,
    /// The message can have no body, but its guest need not know that.
    Discarding,
    Closed,
}

struct Pipe {
    buffer: Vec<u8>,
    capacity: usize,
    /// If not, only the guest's allowance bounds the buffer.
    holds_back: bool,
    charge: Charge,
    written: u64,
    /// The message's `content-length`.
    expected: Option<u64>,
    size_error: SizeError,
    writing: Writing,
    reading: Reading,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

fn wake(waiter: &mut Option<Waker>) {
    if let Some(waker) = waiter.take() {
        waker.wake();
    }
}

impl Pipe {
    /// Only the first end counts.
    fn end(&mut self, end: Writing) {
        if matches!(self.writing, Writing::Open) {
            self.writing = end;
            wake(&mut self.reader);
        }
    }

    fn fail_for_size(&mut self) -> ErrorCode {
        let error = (self.size_error)(Some(self.written));
        self.end(Writing::Failed(error.clone()));
        error
    }

    fn take_buffer(&mut self) -> Vec<u8> {
        self.charge.clear();
        wake(&mut self.writer);
        mem::take(&mut self.buffer)
    }

    /// How much may be written, unless nothing ever may.
    fn room(&self) -> Option<usize> {
        let is_open = matches!(self.writing, Writing::Open) && self.reading != Reading::Closed;
        is_open.then(|| if self.holds_back { self.capacity - self.buffer.len() } else { self.capacity })
    }
}

/// The guest's end. Dropping it unfinished breaks the message off.
pub(crate) struct OutgoingBody {
    pipe: Arc<Mutex<Pipe>>,
    stream: Option<Stream>,
}

impl OutgoingBody {
    pub fn new(ctx: &HttpCtx, expected: Option<u64>, size_error: SizeError) -> (Self, BodyReader) {
        let pipe = Arc::new(Mutex::new(Pipe {
            buffer: Vec::new(),
            capacity: ctx.options.body_buffer_size,
            holds_back: true,
            charge: ctx.allowance.open(),
            written: 0,
            expected,
            size_error,
            writing: Writing::Open,
            reading: Reading::Open,
            reader: None,
            writer: None,
        }));
        let stream = Some(Stream { pipe: pipe.clone(), driver: ctx.driver.clone() });
        (Self { pipe: pipe.clone(), stream }, BodyReader(Some(pipe)))
    }

    /// Only the first call has one.
    pub fn stream(&mut self) -> Option<impl OutputStream + use<>> {
        self.stream.take()
    }

    /// Always permits a write, so that the guest cannot tell how fast the connection is.
    pub fn never_hold_back(&mut self) {
        lock(&self.pipe).holds_back = false;
    }

    pub fn finish(self, trailers: Option<HeaderMap>) -> Result<(), ErrorCode> {
        let mut pipe = lock(&self.pipe);
        let is_rightly_empty = pipe.reading == Reading::Discarding && pipe.written == 0;
        if pipe.expected.is_some_and(|expected| expected != pipe.written) && !is_rightly_empty {
            return Err(pipe.fail_for_size());
        }
        pipe.end(Writing::Finished(trailers));
        Ok(())
    }
}

impl Drop for OutgoingBody {
    fn drop(&mut self) {
        let mut pipe = lock(&self.pipe);
        // A body of just the stated length may already have gone, so it is whole whether or not it has.
        let is_whole = pipe.expected == Some(pipe.written);
        match pipe.writing {
            Writing::Open if is_whole => pipe.end(Writing::Finished(None)),
            Writing::Open => pipe.end(Writing::Failed(ErrorCode::internal("the body was never finished"))),
            Writing::Finished(_) | Writing::Failed(_) => {}
        }
    }
}

struct Stream {
    pipe: Arc<Mutex<Pipe>>,
    driver: Driver,
}

impl Pollable for Stream {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.driver.achieves(|| {
            let mut pipe = lock(&self.pipe);
            let is_full = pipe.room() == Some(0);
            pipe.writer = is_full.then(|| wait.waker().clone());
            !is_full
        })
    }
}

impl OutputStream for Stream {
    fn check_write(&mut self) -> StreamResult<usize> {
        self.driver.achieves(|| lock(&self.pipe).room() != Some(0));
        lock(&self.pipe).room().ok_or(StreamError::Closed)
    }

    fn write(&mut self, bytes: &[u8]) -> StreamResult<()> {
        let pipe = &mut *lock(&self.pipe);
        if bytes.len() > pipe.room().ok_or(StreamError::Closed)? {
            return Err(StreamError::Trap(stoker::Error::host("a write to a body is larger than was permitted")));
        }
        pipe.written += bytes.len() as u64;
        if pipe.expected.is_some_and(|expected| pipe.written > expected) {
            return Err(StreamError::LastOperationFailed(IoError::new(pipe.fail_for_size())));
        }
        if pipe.reading == Reading::Open {
            pipe.charge.set(pipe.buffer.len() + bytes.len()).map_err(StreamError::Trap)?;
            pipe.buffer.extend_from_slice(bytes);
            wake(&mut pipe.reader);
        }
        Ok(())
    }

    /// What has been written will go without this, so there is nothing to wait for.
    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }
}

/// The connection's end. The default is a body that is empty.
#[derive(Default)]
pub(crate) struct BodyReader(Option<Arc<Mutex<Pipe>>>);

impl BodyReader {
    /// Lets the guest write to no effect, and leaves this empty.
    pub fn discard(&mut self) {
        self.stop_reading(Reading::Discarding);
    }

    fn stop_reading(&mut self, reading: Reading) {
        if let Some(pipe) = self.0.take() {
            let mut pipe = lock(&pipe);
            pipe.reading = reading;
            pipe.take_buffer();
        }
    }

    pub fn progress(&self) -> BodyProgress {
        BodyProgress(self.0.clone())
    }
}

/// How far a guest has got with a body.
pub(crate) struct BodyProgress(Option<Arc<Mutex<Pipe>>>);

impl BodyProgress {
    pub fn failure(&self) -> Option<ErrorCode> {
        let Writing::Failed(error) = &lock(self.0.as_ref()?).writing else { return None };
        Some(error.clone())
    }

    /// Whether the guest has yet to write some of it.
    pub fn is_being_written(&self) -> bool {
        let pipe = self.0.as_deref().map(lock);
        pipe.is_some_and(|pipe| matches!(pipe.writing, Writing::Open) && pipe.expected != Some(pipe.written))
    }
}

impl Drop for BodyReader {
    fn drop(&mut self) {
        // A connection lets go once it has the stated length. Its guest may still flush, and that is no error.
        let is_whole = self.0.as_deref().map(lock).is_some_and(|pipe| pipe.expected == Some(pipe.written));
        self.stop_reading(if is_whole { Reading::Discarding } else { Reading::Closed });
    }
}

impl Body for BodyReader {
    type Data = Bytes;
    type Error = ErrorCode;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, ErrorCode>>> {
        let Some(mut pipe) = self.0.as_deref().map(lock) else { return Poll::Ready(None) };
        let has_bytes = !pipe.buffer.is_empty();
        Poll::Ready(match &mut pipe.writing {
            Writing::Failed(error) => Some(Err(error.clone())),
            _ if has_bytes => Some(Ok(Frame::data(pipe.take_buffer().into()))),
            Writing::Finished(trailers) => trailers.take().map(|trailers| Ok(Frame::trailers(trailers))),
            Writing::Open => {
                pipe.reader = Some(cx.waker().clone());
                return Poll::Pending;
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        self.size_hint().exact() == Some(0)
    }

    /// A body that was finished before its head went needs no chunks.
    fn size_hint(&self) -> SizeHint {
        match self.0.as_deref().map(lock).as_deref() {
            None => SizeHint::with_exact(0),
            Some(Pipe { writing: Writing::Finished(None), buffer, .. }) => SizeHint::with_exact(buffer.len() as u64),
            Some(_) => SizeHint::new(),
        }
    }
}

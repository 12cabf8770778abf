//! Outgoing requests. Each has a connection of its own, which is closed when the guest lets go of the response.

mod connect;
mod task;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use http::header::{HOST, HeaderValue};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use stoker_wasi::p2::{Pollable, Wait};
use tokio::time::timeout;

use self::connect::Permit;
use self::task::Task;
use crate::body::{BodyReader, IncomingBody};
use crate::ctx::{HttpCtx, HttpOptions};
use crate::error_code::ErrorCode;
use crate::message::{Fields, IncomingResponse, RequestOptions};

/// How many one guest may have open.
const MAX_CONNECTIONS: usize = 100;
/// For each stage of a request, unless the guest chooses.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// The head of a response, and the task that brings its body.
type Received = Result<(Response<Incoming>, Task<()>), ErrorCode>;

enum Progress {
    Waiting(Task<Received>),
    Received(Box<Received>),
    Taken,
}

pub(crate) struct FutureResponse {
    progress: Progress,
    between_bytes_timeout: Duration,
}

/// Starts a request, if the guest may send it.
pub(crate) fn send(
    ctx: &HttpCtx,
    request: Request<BodyReader>,
    options: RequestOptions,
) -> Result<FutureResponse, ErrorCode> {
    if !ctx.options.check.as_ref().is_some_and(|allows| allows(request.uri())) {
        return Err(ErrorCode::HttpRequestDenied);
    }
    if Arc::strong_count(&ctx.connections) > MAX_CONNECTIONS {
        return Err(ErrorCode::ConnectionLimitReached);
    }
    let runtime = ctx.runtime.clone().map_or_else(task::shared_runtime, Ok)?;
    let exchange = exchange(request, options, ctx.options.clone(), ctx.connections.clone());
    let between_bytes_timeout = options.between_bytes_timeout.unwrap_or(DEFAULT_TIMEOUT);
    Ok(FutureResponse { progress: Progress::Waiting(Task(runtime.spawn(exchange))), between_bytes_timeout })
}

/// `permit` is kept for as long as the connection is.
async fn exchange(
    mut request: Request<BodyReader>,
    timeouts: RequestOptions,
    options: HttpOptions,
    permit: Permit,
) -> Received {
    let uri = request.uri().clone();
    let connected =
        timeout(timeouts.connect_timeout.unwrap_or(DEFAULT_TIMEOUT), connect::connect(&uri, &options, permit));
    let ((mut sender, connection), permit) = connected.await.map_err(|_| ErrorCode::ConnectionTimeout)??;
    let connection = Task(tokio::spawn(async move {
        // Its errors also reach the response or the body.
        _ = connection.await;
        drop(permit);
    }));

    let (authority, path) = uri.authority().zip(uri.path_and_query()).ok_or(ErrorCode::HttpRequestUriInvalid)?;
    let host = HeaderValue::from_str(authority.as_str()).map_err(|_| ErrorCode::HttpRequestUriInvalid)?;
    request.headers_mut().try_insert(HOST, host).map_err(|_| ErrorCode::HttpRequestHeaderSectionSize(None))?;
    *request.uri_mut() = path.clone().into();
    let response = timeout(timeouts.first_byte_timeout.unwrap_or(DEFAULT_TIMEOUT), sender.send_request(request));
    Ok((response.await.map_err(|_| ErrorCode::ConnectionReadTimeout)??, connection))
}

impl FutureResponse {
    fn advance(&mut self, waker: &Waker) -> bool {
        if let Progress::Waiting(task) = &mut self.progress {
            let Poll::Ready(joined) = Pin::new(&mut task.0).poll(&mut Context::from_waker(waker)) else { return false };
            self.progress = Progress::Received(Box::new(joined.unwrap_or(Err(ErrorCode::ConnectionTerminated))));
        }
        true
    }

    /// Nothing until the response has come. Then that, and afterwards an error.
    pub fn get(&mut self, ctx: &HttpCtx) -> stoker::Result<Option<Result<Result<IncomingResponse, ErrorCode>, ()>>> {
        if !ctx.driver.achieves(|| self.advance(Waker::noop())) {
            return Ok(None);
        }
        let Progress::Received(received) = std::mem::replace(&mut self.progress, Progress::Taken) else {
            return Ok(Some(Err(())));
        };
        let ((head, body), connection) = match *received {
            Ok((response, connection)) => (response.into_parts(), connection),
            Err(error) => return Ok(Some(Ok(Err(error)))),
        };
        let body = body.map_err(move |error| {
            // The body owns its connection by way of this closure.
            let _ = &connection;
            error
        });
        let body = Some(IncomingBody::new(body, Some(self.between_bytes_timeout), ctx));
        Ok(Some(Ok(Ok(IncomingResponse { status: head.status, headers: Fields::received(ctx, head.headers)?, body }))))
    }
}

impl Pollable for FutureResponse {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.advance(wait.waker())
    }
}

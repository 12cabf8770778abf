//! Requests and responses as a guest holds them, and the rules for what it may put in them.

mod fields;
mod request;
mod response;
#[cfg(test)]
mod tests;

use stoker::Result;

pub(crate) use self::fields::{Fields, HeaderError};
pub(crate) use self::request::{IncomingRequest, Method, OutgoingRequest, RequestOptions, Scheme};
pub(crate) use self::response::{Answer, IncomingResponse, OutgoingResponse, ResponseOutparam};
use crate::body::{BodyReader, OutgoingBody, SizeError};
use crate::ctx::HttpCtx;
use crate::error_code::ErrorCode;

/// The headers and the body of a message that a guest is making.
pub(crate) struct Content {
    pub headers: Fields,
    body: Option<BodyReader>,
    size_error: SizeError,
}

impl Content {
    fn new(headers: Fields, size_error: SizeError) -> Self {
        Self { headers, body: None, size_error }
    }

    /// Only the first call has one, and not if the headers give a length that makes no sense.
    pub fn open_body(&mut self, ctx: &HttpCtx) -> Option<OutgoingBody> {
        let expected = self.headers.content_length().ok().filter(|_| self.body.is_none())?;
        let (body, reader) = OutgoingBody::new(ctx, expected, self.size_error);
        self.body = Some(reader);
        Some(body)
    }

    /// Makes it ready to send, unless its headers promise a body that it will not have.
    fn seal(self, may_have_body: bool) -> Result<(http::HeaderMap, BodyReader), ErrorCode> {
        let expected = self.headers.content_length().map_err(|_| ErrorCode::internal("invalid content-length"))?;
        if may_have_body && self.body.is_none() && expected.is_some_and(|expected| expected != 0) {
            return Err((self.size_error)(Some(0)));
        }
        let mut body = self.body.unwrap_or_default();
        if !may_have_body {
            body.discard();
        }
        Ok((self.headers.into_map(), body))
    }
}

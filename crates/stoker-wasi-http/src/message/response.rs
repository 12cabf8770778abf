//! Responses.

use http::{Response, StatusCode};

use super::{Content, Fields};
use crate::body::{BodyReader, IncomingBody};
use crate::error_code::ErrorCode;

pub(crate) struct IncomingResponse {
    pub status: StatusCode,
    pub headers: Fields,
    pub body: Option<IncomingBody>,
}

pub(crate) struct OutgoingResponse {
    pub status: StatusCode,
    pub content: Content,
}

impl OutgoingResponse {
    pub fn new(headers: Fields) -> Self {
        Self { status: StatusCode::OK, content: Content::new(headers, ErrorCode::HttpResponseBodySize) }
    }

    fn seal(self, is_to_head: bool) -> Answer {
        if self.status.is_informational() {
            return Err(ErrorCode::internal(format_args!("{} is not a final status", self.status.as_u16())));
        }
        let is_bodiless = is_to_head || matches!(self.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let (headers, body) = self.content.seal(!is_bodiless)?;
        let mut response = Response::new(body);
        (*response.status_mut(), *response.headers_mut()) = (self.status, headers);
        Ok(response)
    }
}

/// What a guest makes of a request.
pub(crate) type Answer = Result<Response<BodyReader>, ErrorCode>;

pub(crate) struct ResponseOutparam {
    /// Whether the request's method is `HEAD`.
    pub is_to_head: bool,
    pub send: Box<dyn FnOnce(Answer) + Send>,
}

impl ResponseOutparam {
    pub fn set(self, response: Result<OutgoingResponse, ErrorCode>) {
        (self.send)(response.and_then(|response| response.seal(self.is_to_head)));
    }
}

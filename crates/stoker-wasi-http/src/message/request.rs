//! Requests.

use std::time::Duration;

use http::uri::{self, Authority, PathAndQuery};
use http::{Request, Uri};
use stoker::Result;
use stoker::component::{ComponentType, Lift, Lower};

use super::{Content, Fields};
use crate::allowance::Charge;
use crate::body::{BodyReader, IncomingBody};
use crate::ctx::HttpCtx;
use crate::error_code::ErrorCode;

/// The most bytes in a method, a scheme, an authority or a path. `http` keeps places in a URI in 16 bits.
const MAX_PART: usize = 65_000;

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(variant)]
pub(crate) enum Method {
    Get,
    Head,
    Post,
    Put,
    Delete,
    Connect,
    Options,
    Trace,
    Patch,
    Other(String),
}

impl Method {
    const NAMED: [Self; 9] = [
        Self::Get,
        Self::Head,
        Self::Post,
        Self::Put,
        Self::Delete,
        Self::Connect,
        Self::Options,
        Self::Trace,
        Self::Patch,
    ];

    pub fn new(name: &str) -> Self {
        Self::NAMED.into_iter().find(|method| method.name() == name).unwrap_or_else(|| Self::Other(name.into()))
    }

    fn name(&self) -> &str {
        match self {
            Self::Get => "GET",
            Self::Head => "HEAD",
            Self::Post => "POST",
            Self::Put => "PUT",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
            Self::Options => "OPTIONS",
            Self::Trace => "TRACE",
            Self::Patch => "PATCH",
            Self::Other(name) => name,
        }
    }
}

#[derive(Clone, Debug, PartialEq, ComponentType, Lift, Lower)]
#[component(variant)]
pub(crate) enum Scheme {
    #[component(name = "HTTP")]
    Http,
    #[component(name = "HTTPS")]
    Https,
    Other(String),
}

impl Scheme {
    pub fn new(name: &str) -> Self {
        [Self::Http, Self::Https].into_iter().find(|it| it.name() == name).unwrap_or_else(|| Self::Other(name.into()))
    }

    fn name(&self) -> &str {
        match self {
            Self::Http => "http",
            Self::Https => "https",
            Self::Other(name) => name,
        }
    }
}

pub(crate) struct IncomingRequest {
    pub method: http::Method,
    pub uri: Uri,
    pub authority: Option<Authority>,
    pub headers: Fields,
    pub body: Option<IncomingBody>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RequestOptions {
    pub connect_timeout: Option<Duration>,
    pub first_byte_timeout: Option<Duration>,
    pub between_bytes_timeout: Option<Duration>,
}

/// Its parts are as the guest gave them, and are changed only by the methods that check them.
pub(crate) struct OutgoingRequest {
    pub method: Method,
    pub scheme: Option<Scheme>,
    pub authority: Option<String>,
    pub path_with_query: Option<String>,
    pub content: Content,
    size: Charge,
}

/// The outer error is a trap.
type Changed = Result<Result<(), ()>>;

fn parse<'a, T: TryFrom<&'a str>>(part: &'a str) -> Option<T> {
    (part.len() <= MAX_PART).then(|| part.try_into().ok()).flatten()
}

/// Anything but the origin form could name another host to a proxy.
fn parse_path(path: &str) -> Option<PathAndQuery> {
    match path.bytes().next() {
        Some(b'/') => parse(path),
        Some(b'?') | None => parse(&format!("/{path}")),
        Some(_) => None,
    }
}

/// Whether it is a host and perhaps a port, with no user's name.
fn is_host_and_port(authority: &Authority) -> bool {
    let port = authority.as_str().strip_prefix(authority.host()).filter(|_| !authority.as_str().contains('@'));
    !authority.host().is_empty() && port.is_some_and(|port| port.is_empty() || authority.port().is_some())
}

impl OutgoingRequest {
    pub fn new(ctx: &HttpCtx, headers: Fields) -> Self {
        let (content, size) = (Content::new(headers, ErrorCode::HttpRequestBodySize), ctx.allowance.open());
        Self { method: Method::Get, scheme: None, authority: None, path_with_query: None, content, size }
    }

    pub fn set_method(&mut self, method: Method) -> Changed {
        self.change(parse::<http::Method>(method.name()).is_some(), |this| this.method = method)
    }

    pub fn set_scheme(&mut self, scheme: Option<Scheme>) -> Changed {
        let is_valid = scheme.as_ref().is_none_or(|scheme| parse::<uri::Scheme>(scheme.name()).is_some());
        self.change(is_valid, |this| this.scheme = scheme)
    }

    pub fn set_authority(&mut self, authority: Option<String>) -> Changed {
        let is_valid = authority.as_deref().is_none_or(|authority| parse::<Authority>(authority).is_some());
        self.change(is_valid, |this| this.authority = authority)
    }

    pub fn set_path_with_query(&mut self, path: Option<String>) -> Changed {
        self.change(path.as_deref().is_none_or(|path| parse_path(path).is_some()), |this| this.path_with_query = path)
    }

    fn change(&mut self, is_valid: bool, change: impl FnOnce(&mut Self)) -> Changed {
        if !is_valid {
            return Ok(Err(()));
        }
        change(self);
        let (scheme, path) = (self.scheme.as_ref().map(Scheme::name), self.path_with_query.as_deref());
        let parts = [Some(self.method.name()), scheme, self.authority.as_deref(), path];
        self.size.set(parts.into_iter().flatten().map(str::len).sum()).map(Ok)
    }

    /// The request to send, with a whole URI.
    pub fn seal(self) -> Result<Request<BodyReader>, ErrorCode> {
        let scheme = parse::<uri::Scheme>(self.scheme.as_ref().unwrap_or(&Scheme::Https).name());
        let scheme = scheme.filter(|scheme| [uri::Scheme::HTTP, uri::Scheme::HTTPS].contains(scheme));
        let mut parts = uri::Parts::default();
        parts.scheme = Some(scheme.ok_or(ErrorCode::HttpProtocolError)?);
        parts.authority = self.authority.as_deref().and_then(parse).filter(is_host_and_port);
        parts.path_and_query = parse_path(self.path_with_query.as_deref().unwrap_or_default());
        let uri = Uri::from_parts(parts).map_err(|_| ErrorCode::HttpRequestUriInvalid)?;
        let method = parse(self.method.name()).ok_or(ErrorCode::HttpRequestMethodInvalid)?;

        let (headers, body) = self.content.seal(true)?;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        Ok(request)
    }
}

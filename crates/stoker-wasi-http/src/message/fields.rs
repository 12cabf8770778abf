//! Headers and trailers.

use std::sync::Arc;

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use stoker::component::{ComponentType, Lower};
use stoker::{Error, Result};

use crate::allowance::Charge;
use crate::ctx::HttpCtx;

/// Those that concern one connection, and `host`, which is a request's authority. A guest neither sees nor sets them.
static FORBIDDEN: [HeaderName; 9] = [
    header::CONNECTION,
    header::HOST,
    header::PROXY_AUTHENTICATE,
    header::PROXY_AUTHORIZATION,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
    HeaderName::from_static("http2-settings"),
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
];

/// What a field counts for besides its name and its value, as in HTTP/2.
const OVERHEAD: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, ComponentType, Lower)]
#[component(variant)]
pub(crate) enum HeaderError {
    InvalidSyntax,
    Forbidden,
    Immutable,
}

/// The outer error is a trap.
type Changed = Result<Result<(), HeaderError>>;

pub(crate) struct Fields {
    /// Copies share it until one changes.
    map: Arc<HeaderMap>,
    size: Charge,
    /// Absent if they are immutable.
    max_size: Option<usize>,
}

fn size<'a>(name: &HeaderName, values: impl IntoIterator<Item = &'a HeaderValue>) -> usize {
    values.into_iter().map(|value| name.as_str().len() + value.len() + OVERHEAD).sum()
}

/// The length that some values of `content-length` give. There must be at most one, of digits alone.
fn length<'a>(values: impl IntoIterator<Item = &'a HeaderValue>) -> Result<Option<u64>, HeaderError> {
    let mut values = values.into_iter();
    let Some(value) = values.next() else { return Ok(None) };
    let is_plain = value.as_bytes().iter().all(u8::is_ascii_digit) && values.next().is_none();
    let length = value.to_str().ok().filter(|_| is_plain).and_then(|digits| digits.parse().ok());
    length.map(Some).ok_or(HeaderError::InvalidSyntax)
}

impl Fields {
    pub fn new(ctx: &HttpCtx) -> Self {
        Self { map: Arc::default(), size: ctx.allowance.open(), max_size: Some(ctx.options.max_fields_size) }
    }

    /// Those that a peer has sent, which are immutable.
    pub fn received(ctx: &HttpCtx, mut map: HeaderMap) -> Result<Self> {
        // The length was then not what framed the message.
        if map.contains_key(header::TRANSFER_ENCODING) {
            map.remove(header::CONTENT_LENGTH);
        }
        FORBIDDEN.iter().for_each(|name| _ = map.remove(name));
        let mut charge = ctx.allowance.open();
        charge.set(map.iter().map(|(name, value)| size(name, [value])).sum())?;
        Ok(Self { map: Arc::new(map), size: charge, max_size: None })
    }

    pub fn immutable_copy(&self, ctx: &HttpCtx) -> Result<Self> {
        let mut size = ctx.allowance.open();
        size.set(self.size.bytes())?;
        Ok(Self { map: self.map.clone(), size, max_size: None })
    }

    pub fn mutable_copy(&self, ctx: &HttpCtx) -> Result<Self> {
        Ok(Self { max_size: Some(ctx.options.max_fields_size), ..self.immutable_copy(ctx)? })
    }

    pub fn into_map(self) -> HeaderMap {
        Arc::unwrap_or_clone(self.map)
    }

    pub fn content_length(&self) -> Result<Option<u64>, HeaderError> {
        length(self.map.get_all(header::CONTENT_LENGTH))
    }

    pub fn has(&self, name: &str) -> bool {
        self.map.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Vec<Vec<u8>> {
        self.map.get_all(name).iter().map(|value| value.as_bytes().into()).collect()
    }

    pub fn entries(&self) -> Vec<(String, Vec<u8>)> {
        self.map.iter().map(|(name, value)| (name.as_str().into(), value.as_bytes().into())).collect()
    }

    pub fn set(&mut self, name: &str, values: Vec<Vec<u8>>) -> Changed {
        self.change(name, values, false)
    }

    pub fn append(&mut self, name: &str, value: Vec<u8>) -> Changed {
        self.change(name, [value], true)
    }

    fn change(&mut self, name: &str, values: impl IntoIterator<Item = Vec<u8>>, keeps_earlier: bool) -> Changed {
        let Some(max_size) = self.max_size else { return Ok(Err(HeaderError::Immutable)) };
        let (name, values) = match self.validate(name, values, keeps_earlier) {
            Ok(field) => field,
            Err(error) => return Ok(Err(error)),
        };
        let removed = if keeps_earlier { 0 } else { size(&name, self.map.get_all(&name)) };
        let new_size = self.size.bytes() - removed + size(&name, &values);
        if new_size > max_size.max(self.size.bytes()) {
            return Err(Error::host(format!("a set of HTTP fields is larger than the limit of {max_size} bytes")));
        }
        self.size.set(new_size)?;
        let map = Arc::make_mut(&mut self.map);
        if !keeps_earlier {
            map.remove(&name);
        }
        for value in values {
            map.try_append(&name, value).map_err(|_| Error::host("a set of HTTP fields has too many names"))?;
        }
        Ok(Ok(()))
    }

    fn validate(
        &self,
        name: &str,
        values: impl IntoIterator<Item = Vec<u8>>,
        keeps_earlier: bool,
    ) -> Result<(HeaderName, Vec<HeaderValue>), HeaderError> {
        let name = HeaderName::try_from(name).map_err(|_| HeaderError::InvalidSyntax)?;
        if FORBIDDEN.contains(&name) {
            return Err(HeaderError::Forbidden);
        }
        let values: Result<Vec<_>, _> = values.into_iter().map(HeaderValue::try_from).collect();
        let values = values.map_err(|_| HeaderError::InvalidSyntax)?;
        if name == header::CONTENT_LENGTH {
            length(self.map.get_all(&name).iter().filter(|_| keeps_earlier).chain(&values))?;
        }
        Ok((name, values))
    }
}

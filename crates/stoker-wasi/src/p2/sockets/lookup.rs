//! `wasi:sockets/ip-name-lookup`.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::task::Waker;

use idna::AsciiDenyList;
use stoker::component::Resource;

use super::types::{ErrorCode, IpAddress};
use super::{NetworkHandle, Result};
use crate::WasiCtx;
use crate::host::resolver::{Answer, Lookup, LookupError};
use crate::p2::bind::Interface;
use crate::p2::{Pollable, Wait, subscribe};

/// A name has at most 253 characters in ASCII, and a final dot. None of them takes more than four bytes in Unicode.
const MAX_NAME_BYTES: usize = 4 * 254;

enum AddressStream {
    Waiting(Arc<Lookup>),
    Answered(Answer),
}

impl AddressStream {
    fn answer(&mut self, waker: &Waker) -> Option<&mut Answer> {
        if let Self::Waiting(lookup) = self {
            *self = Self::Answered(lookup.take_answer(waker)?);
        }
        if let Self::Answered(answer) = self { Some(answer) } else { None }
    }
}

impl Pollable for AddressStream {
    fn ready(&mut self, wait: &mut Wait) -> bool {
        self.answer(wait.waker()).is_some()
    }
}

pub(super) fn define<T: 'static>(it: &mut Interface<'_, T>) {
    it.resource::<AddressStream>("resolve-address-stream");
    it.fallible("resolve-addresses", resolve);
    it.fallible("[method]resolve-address-stream.resolve-next-address", next);
    it.func("[method]resolve-address-stream.subscribe", |ctx, (this,): (Resource<AddressStream>,)| {
        subscribe(ctx.table(), &this)
    });
}

fn resolve(ctx: &mut WasiCtx, (_, name): (NetworkHandle, String)) -> Result<Resource<AddressStream>> {
    // Wasmtime's answer, which the C library turns into `EAI_FAIL`.
    let resolver = ctx.p2.options.network.resolver.as_ref().ok_or(ErrorCode::PermanentResolverFailure)?;
    let stream = match literal(&name) {
        Some(address) => AddressStream::Answered(Ok([address.to_canonical()].into())),
        None => {
            let name = domain(&name).ok_or(ErrorCode::InvalidArgument)?;
            AddressStream::Waiting(resolver.start(name).map_err(|_| ErrorCode::OutOfMemory)?)
        }
    };
    ctx.observe_network();
    Ok(ctx.table().push(stream)?)
}

/// An IPv6 address may be in brackets, as in a URL.
fn literal(name: &str) -> Option<IpAddr> {
    let bracketed = || name.strip_prefix('[')?.strip_suffix(']')?.parse::<Ipv6Addr>().ok();
    name.parse().ok().or_else(|| bracketed().map(IpAddr::V6))
}

/// The name in ASCII, if it is valid.
fn domain(name: &str) -> Option<String> {
    if name.len() > MAX_NAME_BYTES {
        return None;
    }
    let ascii = idna::domain_to_ascii_cow(name.as_bytes(), AsciiDenyList::URL).ok()?;
    (!ascii.is_empty()).then(|| ascii.into_owned())
}

fn next(ctx: &mut WasiCtx, (this,): (Resource<AddressStream>,)) -> Result<Option<IpAddress>> {
    let code = match ctx.table().get_mut(&this)?.answer(Waker::noop()) {
        Some(Ok(addresses)) => return Ok(addresses.pop_front().map(IpAddress::from)),
        Some(Err(LookupError::NoSuchName)) => ErrorCode::NameUnresolvable,
        Some(Err(LookupError::Temporary)) => ErrorCode::TemporaryResolverFailure,
        Some(Err(LookupError::Permanent)) => ErrorCode::PermanentResolverFailure,
        None => ErrorCode::WouldBlock,
    };
    Err(code.into())
}

#[cfg(test)]
mod tests {
    use super::domain;

    #[test]
    fn a_name_is_turned_into_ascii_or_refused() {
        assert_eq!(domain("Bücher.example").unwrap(), "xn--bcher-kva.example");
        assert_eq!(domain("_service.localhost.").unwrap(), "_service.localhost.");
        for name in ["", " ", "localhost:80", "http://localhost/", "localhost\0", &"localhost.".repeat(200)] {
            assert_eq!(domain(name), None, "{name:?}");
        }
    }
}

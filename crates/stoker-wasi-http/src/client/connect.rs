//! Making a connection, with TLS or without.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use http::Uri;
use http::uri::Scheme;
use hyper::client::conn::http1::{self, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;

use super::task::Task;
use crate::body::BodyReader;
use crate::ctx::HttpOptions;
use crate::error_code::{DnsError, ErrorCode};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

type Connected = (SendRequest<BodyReader>, Connection<TokioIo<Box<dyn Transport>>, BodyReader>);

/// A connection's place among its guest's.
pub(super) type Permit = Arc<()>;

pub(super) async fn connect(
    uri: &Uri,
    options: &HttpOptions,
    permit: Permit,
) -> Result<(Connected, Permit), ErrorCode> {
    let is_secure = uri.scheme() == Some(&Scheme::HTTPS);
    // An IPv6 address is in brackets.
    let host = uri.host().unwrap_or_default().trim_start_matches('[').trim_end_matches(']');
    let (addresses, permit) = look_up(host, uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }), permit).await?;
    let stream = TcpStream::connect(&addresses[..]).await?;
    stream.set_nodelay(true)?;

    let transport: Box<dyn Transport> = if is_secure {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| ErrorCode::HttpRequestUriInvalid)?;
        Box::new(TlsConnector::from(tls_config(options).await?).connect(name, stream).await?)
    } else {
        Box::new(stream)
    };
    let connected = http1::Builder::new().max_header_size(options.max_fields_size).handshake(TokioIo::new(transport));
    Ok((connected.await?, permit))
}

/// Guests share the threads that look names up. So a lookup that is given up never starts, and keeps its permit while it is queued.
async fn look_up(host: &str, port: u16, permit: Permit) -> Result<(Vec<SocketAddr>, Permit), ErrorCode> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok((vec![(address, port).into()], permit));
    }
    let name = (host.to_owned(), port);
    let mut lookup = Task(spawn_blocking(move || (name.to_socket_addrs(), permit)));
    let (found, permit) = (&mut lookup.0).await.map_err(ErrorCode::internal)?;
    let unknown = |_| ErrorCode::DnsError(DnsError { rcode: Some("address not available".into()), info_code: Some(0) });
    Ok((found.map_err(unknown)?.collect(), permit))
}

async fn tls_config(options: &HttpOptions) -> Result<Arc<ClientConfig>, ErrorCode> {
    if let Some(config) = options.tls.get() {
        return Ok(config.clone());
    }
    // Reading the system's certificates takes a while.
    let tls = options.tls.clone();
    spawn_blocking(move || tls.get_or_init(system_config).clone()).await.map_err(ErrorCode::internal)
}

#[allow(
    deprecated,
    reason = "`ring` has no post-quantum key exchange, and the provider that has is far slower to build"
)]
fn system_config() -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("the provider has the default versions");
    Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use tokio::runtime::Builder;
    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_lookup_that_is_given_up_counts_against_its_guest_until_it_has_left_the_queue() {
        let runtime = Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
        let (permit, (release, released)) = (Permit::default(), mpsc::channel::<()>());
        runtime.spawn_blocking(move || released.recv());
        runtime.block_on(async {
            assert!(timeout(Duration::ZERO, look_up("localhost", 80, permit.clone())).await.is_err());
            assert_eq!(Arc::strong_count(&permit), 2);
            drop(release);
            spawn_blocking(|| {}).await.unwrap();
            assert_eq!(Arc::strong_count(&permit), 1);
        });
    }
}

//! Making a connection, with TLS or without.

use std::net::SocketAddr;
use std::sync::Arc;

use http::Uri;
use http::uri::Scheme;
use hyper::client::conn::http1::{self, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::task::spawn_blocking;
use tokio_rustls::TlsConnector;

use crate::body::BodyReader;
use crate::ctx::HttpOptions;
use crate::error_code::{DnsError, ErrorCode};

pub(super) trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

type Connected = (SendRequest<BodyReader>, Connection<TokioIo<Box<dyn Transport>>, BodyReader>);

pub(super) async fn connect(uri: &Uri, options: &HttpOptions) -> Result<Connected, ErrorCode> {
    let is_secure = uri.scheme() == Some(&Scheme::HTTPS);
    // An IPv6 address is in brackets.
    let host = uri.host().unwrap_or_default().trim_start_matches('[').trim_end_matches(']');
    let found = lookup_host((host, uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 }))).await;
    let unknown = |_| ErrorCode::DnsError(DnsError { rcode: Some("address not available".into()), info_code: Some(0) });
    let addresses: Vec<SocketAddr> = found.map_err(unknown)?.collect();
    let stream = TcpStream::connect(&addresses[..]).await?;
    stream.set_nodelay(true)?;

    let transport: Box<dyn Transport> = if is_secure {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| ErrorCode::HttpRequestUriInvalid)?;
        Box::new(TlsConnector::from(tls_config(options).await?).connect(name, stream).await?)
    } else {
        Box::new(stream)
    };
    Ok(http1::Builder::new().max_header_size(options.max_fields_size).handshake(TokioIo::new(transport)).await?)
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

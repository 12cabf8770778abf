//! Requests that a guest sends.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use stoker::Config;
use stoker_wasi::WasiCtx;
use stoker_wasi_http::HttpOptions;

use crate::client::Reply;
use crate::support::Running;

// The statuses by which the guest reports errors.
const REFUSED: u16 = 606;
const READ_TIMEOUT: u16 = 609;
const BAD_CERTIFICATE: u16 = 613;
const DENIED: u16 = 615;
const INVALID_URI: u16 = 619;
const INCOMPLETE: u16 = 625;
const HEAD_TOO_LARGE: u16 = 626;
const PROTOCOL_ERROR: u16 = 635;

fn proxy(options: &mut HttpOptions) -> Running {
    options.allow_outgoing(|uri| uri.host() == Some("127.0.0.1"));
    Running::with(&mut Config::new(), |_, server| server.http(options.clone()))
}

fn post(proxy: &Running, path: String) -> Reply {
    proxy.client().ask(&format!("POST {path}"), &["content-length: 4"]).send("ping").reply()
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// Reads the guest's request, answers, and returns its lines.
fn answer(mut stream: impl Read + Write, response: &str) -> Vec<String> {
    let mut reader = BufReader::new(&mut stream);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = if head.iter().any(|line| line == "content-length: 4") { 4 } else { "4\r\nping\r\n0\r\n\r\n".len() };
    _ = reader.read_exact(&mut vec![0; length]).and_then(|()| stream.write_all(response.as_bytes()));
    head
}

#[test]
fn a_guest_sends_only_what_it_is_allowed_to() {
    let upstream = Running::new();
    let (path, port) = (format!("/0/{}", upstream.address), upstream.address.port());
    assert_eq!(post(&Running::new(), path.clone()).status, DENIED);
    let deterministic = Running::with(&mut Config::new(), |_, server| {
        let options = HttpOptions::default().allow_outgoing(|_| true).clone();
        server.http(options).wasi(|_| WasiCtx::builder().deterministic(true).clone())
    });
    assert_eq!(post(&deterministic, path.clone()).status, DENIED);

    let proxy = proxy(&mut HttpOptions::default());
    assert_eq!(post(&proxy, format!("/0/localhost:{port}")).status, DENIED);
    assert_eq!(post(&proxy, format!("/0/localhost@127.0.0.1:{port}")).status, INVALID_URI);
    assert_eq!(upstream.handle.statistics().responses, [0; 10]);
    assert_eq!(post(&proxy, path).text(), (200, "ping"));
}

#[test]
fn a_peers_faults_are_error_codes() {
    let proxy = proxy(HttpOptions::default().max_fields_size(1000));
    let (listener, address) = listen();
    let large = format!("HTTP/1.1 200 OK\r\nx: {}\r\n\r\n", "a".repeat(2000));
    for (response, status) in [("nonsense\r\n\r\n", PROTOCOL_ERROR), ("", INCOMPLETE), (&large, HEAD_TOO_LARGE)] {
        thread::scope(|scope| {
            let peer = scope.spawn(|| answer(listener.accept().unwrap().0, response));
            assert_eq!(post(&proxy, format!("/0/{address}")).status, status);
            let head = peer.join().unwrap();
            assert!(head[0] == "POST /echo HTTP/1.1" && head.contains(&format!("host: {address}")), "{head:?}");
        });
    }
    assert_eq!(post(&proxy, format!("/2/{address}")).status, READ_TIMEOUT);

    // The port is held, so that nothing else can have it, but nothing listens there.
    let closed = rustix::net::socket(rustix::net::AddressFamily::INET, rustix::net::SocketType::STREAM, None).unwrap();
    rustix::net::bind(&closed, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let address = std::net::SocketAddr::try_from(rustix::net::getsockname(&closed).unwrap()).unwrap();
    assert_eq!(post(&proxy, format!("/0/{address}")).status, REFUSED);
}

#[test]
fn a_connection_is_closed_when_its_guest_is_stopped() {
    let proxy = proxy(&mut HttpOptions::default());
    let (listener, address) = listen();
    let mut client = proxy.client();
    client.ask(&format!("POST /0/{address}"), &["content-length: 4"]).send("ping");
    let mut peer = listener.accept().unwrap().0;
    answer(&peer, "");
    drop(client);
    proxy.expect("Abandoned");
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
}

#[test]
#[allow(deprecated, reason = "there is only one provider")]
fn https_trusts_only_the_certificates_that_it_has_been_given() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let Ok(made) = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder).output() else {
        assert!(std::env::var_os("CI").is_none(), "CI must have openssl");
        return eprintln!("skipped: it needs openssl");
    };
    assert!(made.status.success(), "{made:?}");
    let certificate = CertificateDer::from_pem_file(folder.path().join("cert.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.path().join("key.pem")).unwrap();
    let server = ServerConfig::builder().with_no_client_auth().with_single_cert(vec![certificate.clone()], key);
    let server = Arc::new(server.unwrap());
    let mut roots = RootCertStore::empty();
    roots.add(certificate).unwrap();
    let trusting = Arc::new(ClientConfig::builder().with_root_certificates(roots).with_no_client_auth());

    let (listener, address) = listen();
    for (mut options, expected) in
        [(HttpOptions::default().tls(trusting).clone(), (200, "pong")), (HttpOptions::default(), (BAD_CERTIFICATE, ""))]
    {
        thread::scope(|scope| {
            scope.spawn(|| {
                let stream =
                    StreamOwned::new(ServerConnection::new(server.clone()).unwrap(), listener.accept().unwrap().0);
                answer(stream, "HTTP/1.1 200 OK\r\ncontent-length: 4\r\n\r\npong")
            });
            assert_eq!(post(&proxy(&mut options), format!("/1/{address}")).text(), expected);
        });
    }
}

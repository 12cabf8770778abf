//! Incoming requests.

use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use stoker::component::Component;
use stoker::{Config, Engine, ErrorKind, ProfileGroup, Tier};
use stoker_wasi::WasiCtx;
use stoker_wasi_http::{Guest, HttpOptions, Server};

use crate::client::{Client, eventually};
use crate::guest;
use crate::support::Running;

const HELLO: (u16, &str) = (200, "visit 1\n");
const CHUNKED: &str = "transfer-encoding: chunked";

#[test]
fn every_function_of_the_published_interfaces_links() {
    let engine = Engine::default();
    let component = Component::new(&engine, guest::importing_everything()).unwrap();
    assert!(component.imports().any(|(name, _)| name.starts_with("wasi:http/outgoing-handler")));
    Guest::<()>::linker().unwrap().instantiate_pre(&component).unwrap();
}

#[test]
fn what_cannot_be_served_is_refused() {
    let engine = Engine::default();
    let error = Server::new(&engine, &Component::new(&engine, guest::handler()).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Usage);
    let engine = Engine::new(Config::new().interruptible(true));
    let error = Server::new(&engine, &Component::new(&engine, "(component)").unwrap()).unwrap_err();
    assert!(error.to_string().contains("does not export wasi:http/incoming-handler"), "{error}");
}

#[test]
fn each_request_has_a_new_instance_and_all_are_in_the_profile() {
    let totals = Tier::ALL.map(|tier| {
        let mut group = None;
        let server = Running::with(Config::new().tier(tier).profile(true).stacks(true), |engine, server| {
            server.profile(group.insert(ProfileGroup::new(engine).unwrap()))
        });
        let (group, mut client) = (group.unwrap(), server.client());
        let mut count = |requests| {
            for _ in 0..requests {
                assert_eq!(client.get("/hello").text(), HELLO);
                server.expect("Finished");
            }
            group.take_profile().instructions()
        };
        let one = count(1);
        assert_eq!(count(20), 20 * one);
        one
    });
    assert!(totals[0] > 0 && totals.iter().all(|&total| total == totals[0]), "{totals:?}");
}

#[test]
fn a_failure_is_its_own_requests_error() {
    let server = Running::limited(|limits| (limits.max_memory, limits.fuel) = (4 << 20, Some(1_000_000)));
    let mut client = server.client();
    for (path, outcome) in
        [("/trap", "unreachable"), ("/nothing", "set no response"), ("/grow", "out of bounds"), ("/spin", "fuel")]
    {
        assert_eq!(client.get(path).text(), (500, ""));
        server.expect(outcome);
        assert_eq!(client.get("/hello").text(), HELLO);
        server.expect("Finished");
    }
    assert_eq!(server.handle.statistics().responses[2..6], [4, 0, 0, 4]);
}

#[test]
fn a_body_that_fails_never_looks_whole() {
    let server = Running::new();
    let mut client = server.client();
    assert_eq!(client.ask("POST /broken", &[CHUNKED]).send("2\r\nab\r\n").head().status, 200);
    assert_eq!(client.chunk().unwrap(), b"ab");
    assert_eq!(client.send("0\r\n\r\n").chunk(), None);
    server.expect("unreachable");

    let mut client = server.client();
    assert_eq!(client.send("POST /broken HTTP/1.0\r\ncontent-length: 2\r\n\r\n").head().status, 200);
    assert!(client.send("ab").is_reset());
    server.expect("unreachable");

    // Whether its head has gone depends on how long the guest has taken.
    let sent = String::from_utf8(server.client().ask("GET /length", &["connection: close"]).rest()).unwrap();
    assert!(!sent.starts_with("HTTP/1.1 200") || sent.split_once("\r\n\r\n").unwrap().1.len() < 10, "{sent}");
    server.expect("a body of 8 bytes does not match");
}

#[test]
fn guests_that_spin_or_wait_hold_up_no_other_and_end_with_their_clients() {
    let server = Running::limited(|limits| limits.timeout = Duration::MAX);
    let count = 2 * std::thread::available_parallelism().unwrap().get().min(4);
    let ask = |path: &str| {
        let mut client = server.client();
        client.ask(&format!("GET {path}"), &[]);
        client
    };
    let stuck: Vec<Client> = ["/spin", "/wait", "/flood"].repeat(count).into_iter().map(ask).collect();
    eventually(|| server.handle.statistics().requests_in_flight == stuck.len());
    assert_eq!(server.client().get("/hello").text(), HELLO);
    server.expect("Finished");
    for client in stuck {
        drop(client);
        server.expect("Abandoned");
    }
}

#[test]
fn a_guest_runs_out_of_time_whatever_it_is_doing() {
    let server = Running::limited(|limits| limits.timeout = Duration::from_millis(50));
    for path in ["/spin", "/wait"] {
        assert_eq!(server.client().get(path).status, 500);
        server.expect("TimedOut");
    }
    // One client never sends its body, and another never reads.
    for (line, headers) in [("POST /echo", &["content-length: 5"][..]), ("GET /flood", &[])] {
        let mut client = server.client();
        client.ask(line, headers);
        server.expect("TimedOut");
    }
}

#[test]
fn bodies_stream_both_ways_with_their_trailers() {
    let server = Running::new();
    let mut client = server.client();
    let headers = [CHUNKED, "te: trailers", "trailer: sum, host", "x-a: 1", "x-a: 2", "keep-alive: 5", "upgrade: h2c"];
    let head = client.ask("POST /echo", &headers).head();
    assert_eq!(head.headers.iter().filter(|line| line.starts_with("x-a")).collect::<Vec<_>>(), ["x-a: 1", "x-a: 2"]);
    assert_eq!(["host", "keep-alive", "upgrade"].map(|name| head.header(name)), [None; 3]);
    for word in ["one", "two"] {
        assert_eq!(client.send(format!("3\r\n{word}\r\n")).chunk().unwrap(), word.as_bytes());
    }
    client.send("0\r\nsum: 6\r\nhost: other\r\n\r\n");
    server.expect("Finished");
    server.handle.shut_down();
    assert_eq!(client.rest(), b"0\r\nsum: 6\r\n\r\n");
}

#[test]
fn a_body_may_be_much_larger_than_its_buffer() {
    for is_deterministic in [false, true] {
        let server = Running::with(&mut Config::new(), |_, server| {
            let wasi = move |_| WasiCtx::builder().deterministic(is_deterministic).clone();
            server.http(HttpOptions::default().body_buffer_size(1000).clone()).wasi(wasi)
        });
        let body: Vec<u8> = (0..50_000_u32).map(|it| (it % 251) as u8).collect();
        let mut client = server.client();
        assert_eq!(client.ask("POST /echo", &["content-length: 50000", "expect: 100-continue"]).head().status % 100, 0);
        client.send(&body);
        server.expect("Finished");
        server.handle.shut_down();
        assert!(client.rest().ends_with(&body));
    }
}

#[test]
fn the_response_to_head_has_no_body_and_its_guest_need_not_know() {
    let server = Running::new();
    let mut client = server.client();
    assert_eq!(client.ask("HEAD /hello", &[]).head().status, 200);
    server.expect("Finished");
    assert_eq!(client.get("/hello").text(), HELLO);
}

#[test]
fn a_bad_head_reaches_no_guest() {
    let server = Running::limited(|limits| limits.max_header_size = 100_000);
    let long_path = format!("GET /{}?q HTTP/1.1\r\nhost: a\r\n\r\n", "a".repeat(70_000));
    let large = format!("GET / HTTP/1.1\r\nhost: a\r\nx: {}\r\n\r\n", "a".repeat(100_000));
    let many = format!("GET / HTTP/1.1\r\nhost: a\r\n{}\r\n", "x: y\r\n".repeat(200));
    for (head, status) in [
        ("GET / HTTP/1.1\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nhost: a\r\nhost: b\r\n\r\n", 400),
        ("GET / HTTP/1.1\r\nhost: a/b\r\n\r\n", 400),
        ("POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 1\r\ncontent-length: 2\r\n\r\n", 400),
        ("nonsense\r\n\r\n", 400),
        (&long_path, 414),
        (&large, 431),
        (&many, 431),
    ] {
        assert_eq!(server.client().send(head).head().status, status, "{:.40}", head);
    }
    assert!(server.client().send("GET /hello HTTP/1.0\r\n\r\n").rest().ends_with(b"visit 1\n"));
    server.expect("Finished");
}

#[test]
fn requests_and_connections_are_limited() {
    let server = Running::limited(|limits| (limits.max_requests, limits.max_connections) = (1, 2));
    let [mut first, mut second, mut third] = [(); 3].map(|()| server.client());
    assert_eq!(first.ask("POST /echo", &[CHUNKED]).head().status, 200);
    third.ask("GET /hello", &[]);
    let refusal = second.get("/hello");
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, Some("1")));
    assert_eq!((server.handle.statistics().connections, server.handle.statistics().requests_refused), (2, 1));
    first.send("0\r\n\r\n");
    server.expect("Finished");
    drop(second);
    assert_eq!(third.reply().text(), HELLO);
}

#[test]
fn a_client_that_is_idle_or_slow_is_dropped() {
    let server =
        Running::limited(|limits| (limits.timeout, limits.idle_timeout) = (Duration::MAX, Duration::from_secs(1)));
    let [mut idle, mut slow, mut deaf] = [(); 3].map(|()| server.client());
    deaf.ask("GET /flood", &[]);
    assert_eq!(slow.send("GET /hello HT").rest(), b"");
    assert_eq!(idle.rest(), b"");
    server.expect("Abandoned");
}

#[test]
fn shutting_down_finishes_the_requests_in_flight() {
    let server = Running::new();
    let (mut idle, mut busy) = (server.client(), server.client());
    assert_eq!(idle.get("/hello").text(), HELLO);
    assert_eq!(busy.ask("POST /echo", &[CHUNKED]).head().status, 200);
    server.handle.shut_down();
    assert_eq!(idle.rest(), b"");
    eventually(|| TcpStream::connect(server.address).is_err());
    assert_eq!(busy.send("4\r\nlate\r\n0\r\n\r\n").rest(), b"4\r\nlate\r\n0\r\n\r\n");
}

#[test]
fn shutting_down_answers_the_requests_that_have_been_sent_and_not_yet_read() {
    let engine = Engine::new(Config::new().interruptible(true));
    let server = Server::new(&engine, &Component::new(&engine, guest::handler()).unwrap()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut clients = [(); 8].map(|()| Client::new(listener.local_addr().unwrap()));
    clients.iter_mut().for_each(|client| _ = client.ask("GET /hello", &[]));
    server.handle().shut_down();
    server.serve(listener).unwrap();
    for mut client in clients {
        let reply = client.reply();
        assert_eq!((reply.text(), reply.header("connection")), (HELLO, Some("close")));
    }
}

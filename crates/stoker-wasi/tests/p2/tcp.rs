//! TCP, between the guest and sockets that the tests make on the loopback interface.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use stoker::Trap;
use stoker_wasi::{Cancellation, SocketAddrUse, WasiCtx};

use crate::guest::{Guest, MAX, call, get, loopback, numbers, traps};

/// Connects a new socket to a new peer. Gives the socket and its two streams.
fn connect(guest: &mut Guest, network: u64) -> ([u64; 3], TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = loopback(listener.local_addr().unwrap().port());
    let [socket] = get!(guest."create-tcp-socket(ipv4)");
    call!(guest."tcp-socket-start-connect({socket}, {network}, {address})" => "ok");
    call!(guest."tcp-socket-start-connect({socket}, {network}, {address})" => "err(concurrency-conflict)");
    guest.wait("tcp-socket", socket);
    let [input, output] = get!(guest."tcp-socket-finish-connect({socket})");
    call!(guest."tcp-socket-remote-address({socket})" => "ok({address})");
    ([socket, input, output], listener.accept().unwrap().0)
}

fn bind(guest: &mut Guest, network: u64, port: u16) -> u64 {
    let ([socket], address) = (get!(guest."create-tcp-socket(ipv4)"), loopback(port));
    call!(guest."tcp-socket-start-bind({socket}, {network}, {address})" => "ok");
    call!(guest."tcp-socket-finish-bind({socket})" => "ok");
    socket
}

fn listen(guest: &mut Guest, network: u64, port: u16) -> u64 {
    let socket = bind(guest, network, port);
    call!(guest."tcp-socket-start-listen({socket})" => "ok");
    call!(guest."tcp-socket-finish-listen({socket})" => "ok");
    socket
}

#[test]
fn a_connection_carries_bytes_both_ways_until_it_is_shut_down() {
    let (mut guest, network) = Guest::on_loopback();
    let ([socket, input, output], mut peer) = connect(&mut guest, network);
    call!(guest."input-stream-read({input}, {MAX})" => "ok([])");
    peer.write_all(&[1, 2]).unwrap();
    call!(guest."input-stream-blocking-read({input}, 1)" => "ok([1])");
    call!(guest."output-stream-blocking-write-and-flush({output}, [3])" => "ok");
    for how in ["send", "send", "receive", "both"] {
        call!(guest."tcp-socket-shutdown({socket}, {how})" => "ok");
    }
    let mut received = Vec::new();
    peer.read_to_end(&mut received).unwrap();
    assert_eq!(received, [3]);
    guest.wait("input-stream", input);
    call!(guest."input-stream-read({input}, 1)" => "err(closed)");
    call!(guest."output-stream-check-write({output})" => "err(closed)");
    assert!(guest.store.data().observed().network);
    traps!(guest."tcp-socket-drop({socket})" => "child");
}

#[test]
fn a_write_never_waits_and_is_never_lost() {
    for (buffer, piece) in [(None, MAX), (Some(1), MAX), (Some(1), 1), (Some(20_000), 700)] {
        // Any wait would end the run.
        let cancellation = Cancellation::new().unwrap();
        let canceller = cancellation.clone();
        let has_connected = std::sync::Arc::new(std::sync::OnceLock::new());
        let is_forbidden = has_connected.clone();
        let mut builder = WasiCtx::builder();
        builder.inherit_network().cancellation(&cancellation);
        builder.before_wait(move || is_forbidden.get().into_iter().for_each(|()| canceller.cancel()));
        let (mut guest, network) = Guest::with_network(&mut builder);
        let ([socket, _, output], mut peer) = connect(&mut guest, network);
        has_connected.set(()).unwrap();
        if let Some(size) = buffer {
            call!(guest."tcp-socket-set-send-buffer-size({socket}, {size})" => "ok");
        }

        let mut written = 0;
        while let [permit @ 1..=MAX] = get!(guest."output-stream-check-write({output})")
            && (piece > 1 || written < 2000)
        {
            let len = permit.min(piece);
            call!(guest."output-stream-write-zeroes({output}, {len})" => "ok");
            written += len;
        }
        drop(guest);
        assert_eq!(std::io::copy(&mut peer, &mut std::io::sink()).unwrap(), written);
    }
}

#[test]
fn a_full_connection_is_ready_again_once_its_peer_reads() {
    let (mut guest, network) = Guest::on_loopback();
    let ([socket, _, output], mut peer) = connect(&mut guest, network);
    while let [permit @ 1..=MAX] = get!(guest."output-stream-check-write({output})") {
        call!(guest."output-stream-write-zeroes({output}, {permit})" => "ok");
    }
    let reader = std::thread::spawn(move || std::io::copy(&mut peer, &mut std::io::sink()).unwrap());
    guest.wait("output-stream", output);
    assert_ne!(get!(guest."output-stream-check-write({output})"), [0]);
    call!(guest."tcp-socket-shutdown({socket}, send)" => "ok");
    reader.join().unwrap();
}

#[test]
fn a_reset_is_an_error_of_the_network() {
    let (mut guest, network) = Guest::on_loopback();
    let ([_, input, _], peer) = connect(&mut guest, network);
    rustix::net::sockopt::set_socket_linger(&peer, Some(std::time::Duration::ZERO)).unwrap();
    drop(peer);
    let error = numbers(&call!(guest."input-stream-blocking-read({input}, 1)"))[0];
    call!(guest."network-error-code({error})" => "some(connection-reset)");
    call!(guest."filesystem-error-code({error})" => "none");
    call!(guest."input-stream-read({input}, 1)" => "err(closed)");
}

/// The C library's `accept` aborts if it cannot have the address, so any peer could end a server.
#[test]
fn a_peer_that_has_reset_its_connection_still_has_an_address() {
    let (mut guest, network) = Guest::on_loopback();
    let listener = listen(&mut guest, network, 0);
    let peer = TcpStream::connect(guest.address("tcp-socket", listener)).unwrap();
    let address = loopback(peer.local_addr().unwrap().port());
    guest.wait("tcp-socket", listener);
    rustix::net::sockopt::set_socket_linger(&peer, Some(std::time::Duration::ZERO)).unwrap();
    drop(peer);
    let [socket, input, _] = get!(guest."tcp-socket-accept({listener})");
    guest.wait("input-stream", input);
    call!(guest."tcp-socket-remote-address({socket})" => "ok({address})");
}

#[test]
fn each_state_refuses_what_it_cannot_do() {
    let (mut guest, network) = Guest::on_loopback();
    let ([socket], any) = (get!(guest."create-tcp-socket(ipv4)"), loopback(0));
    for method in ["finish-bind", "finish-connect", "finish-listen"] {
        call!(guest."tcp-socket-{method}({socket})" => "err(not-in-progress)");
    }
    for method in ["start-listen", "accept", "local-address", "remote-address"] {
        call!(guest."tcp-socket-{method}({socket})" => "err(invalid-state)");
    }
    call!(guest."tcp-socket-shutdown({socket}, both)" => "err(invalid-state)");
    call!(guest."tcp-socket-start-bind({socket}, {network}, {any})" => "ok");
    call!(guest."tcp-socket-start-listen({socket})" => "err(concurrency-conflict)");
    call!(guest."tcp-socket-finish-bind({socket})" => "ok");
    call!(guest."tcp-socket-start-bind({socket}, {network}, {any})" => "err(invalid-state)");

    // It is bound and does not listen, so it refuses connections.
    let own = loopback(guest.address("tcp-socket", socket).port());
    let [client] = get!(guest."create-tcp-socket(ipv4)");
    call!(guest."tcp-socket-start-connect({client}, {network}, {own})" => "ok");
    guest.wait("tcp-socket", client);
    call!(guest."tcp-socket-finish-connect({client})" => "err(connection-refused)");
    call!(guest."tcp-socket-start-connect({client}, {network}, {own})" => "err(invalid-state)");
    // The C library would abort at `invalid-state`.
    for method in ["hop-limit", "local-address", "remote-address"] {
        call!(guest."tcp-socket-{method}({client})" => "err(connection-refused)");
    }

    call!(guest."tcp-socket-start-listen({socket})" => "ok");
    call!(guest."tcp-socket-finish-listen({socket})" => "ok");
    call!(guest."tcp-socket-is-listening({socket})" => "true");
    call!(guest."tcp-socket-accept({socket})" => "err(would-block)");
    call!(guest."tcp-socket-start-connect({socket}, {network}, {own})" => "err(invalid-state)");
    let [second] = get!(guest."create-tcp-socket(ipv4)");
    call!(guest."tcp-socket-start-bind({second}, {network}, {own})" => "err(address-in-use)");
    call!(guest."tcp-socket-start-bind({second}, {network}, {any})" => "ok");
}

#[test]
fn options_are_clamped_and_pass_to_accepted_sockets_whose_port_can_be_bound_again() {
    let (mut guest, network) = Guest::on_loopback();
    let listener = listen(&mut guest, network, 0);
    let options = [
        ("keep-alive-idle-time", MAX, 32_767_000_000_000),
        ("keep-alive-interval", 1, 1_000_000_000),
        ("keep-alive-count", u32::MAX.into(), 127),
        ("hop-limit", 42, 42),
        ("receive-buffer-size", 16_384, 16_384),
        ("send-buffer-size", 16_384, 16_384u64),
    ];
    call!(guest."tcp-socket-set-send-buffer-size({listener}, {MAX})" => "ok");
    call!(guest."tcp-socket-set-listen-backlog-size({listener}, {MAX})" => "ok");
    call!(guest."tcp-socket-set-keep-alive-enabled({listener}, true)" => "ok");
    for (option, value, _) in options {
        call!(guest."tcp-socket-set-{option}({listener}, 0)" => "err(invalid-argument)");
        call!(guest."tcp-socket-set-{option}({listener}, {value})" => "ok");
    }
    let address = guest.address("tcp-socket", listener);
    let mut peer = TcpStream::connect(address).unwrap();
    guest.wait("tcp-socket", listener);
    let [socket, input, output] = get!(guest."tcp-socket-accept({listener})");
    call!(guest."tcp-socket-keep-alive-enabled({socket})" => "ok(true)");
    call!(guest."tcp-socket-set-listen-backlog-size({socket}, 1)" => "err(invalid-state)");
    for (option, _, value) in options {
        call!(guest."tcp-socket-{option}({socket})" => "ok({value})");
    }

    // The guest closes first, so its end waits in TIME_WAIT.
    for (kind, handle) in
        [("input-stream", input), ("output-stream", output), ("tcp-socket", listener), ("tcp-socket", socket)]
    {
        call!(guest."{kind}-drop({handle})");
    }
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
    drop(peer);
    bind(&mut guest, network, address.port());
}

#[test]
fn there_is_no_network_unless_it_is_granted() {
    for builder in [
        &mut WasiCtx::builder(),
        WasiCtx::builder().inherit_network().allow_tcp(false).allow_udp(false),
        WasiCtx::builder().inherit_network().allow_ip_name_lookup(true).deterministic(true),
    ] {
        let (mut guest, network) = Guest::with_network(builder);
        call!(guest."create-tcp-socket(ipv4)" => "err(access-denied)");
        call!(guest."create-udp-socket(ipv4)" => "err(access-denied)");
        call!(guest.r#"resolve-addresses({network}, "localhost")"# => "err(permanent-resolver-failure)");
        assert!(!guest.store.data().observed().any());
    }

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (target, any) = (loopback(listener.local_addr().unwrap().port()), loopback(0));
    let (mut guest, network) = Guest::with_network(WasiCtx::builder().allow_tcp(true));
    let [socket] = get!(guest."create-tcp-socket(ipv4)");
    call!(guest."tcp-socket-start-bind({socket}, {network}, {any})" => "err(access-denied)");
    call!(guest."tcp-socket-start-connect({socket}, {network}, {target})" => "ok");
    guest.wait("tcp-socket", socket);
    call!(guest."tcp-socket-finish-connect({socket})" => "err(access-denied)");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn an_address_in_disguise_never_reaches_the_check() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (mut guest, network) = Guest::with_network(WasiCtx::builder().socket_addr_check(|it, _| panic!("{it}")));
    let ipv6 = |address| format!("ipv6({{port: {port}, flow-info: 0, address: ({address}), scope-id: 0}})");
    for (family, address) in [
        ("ipv4", format!("ipv4({{port: {port}, address: (0, 0, 0, 0)}})")),
        ("ipv4", loopback(0)),
        ("ipv4", ipv6("0, 0, 0, 0, 0, 0, 0, 1")),
        ("ipv6", loopback(port)),
        ("ipv6", ipv6("0, 0, 0, 0, 0, 65535, 32512, 1")),
        ("ipv6", ipv6("0, 0, 0, 0, 0, 0, 32512, 1")),
    ] {
        // A kernel may lack IPv6.
        let [socket] = numbers(&call!(guest."create-tcp-socket({family})"))[..] else { continue };
        call!(guest."tcp-socket-start-connect({socket}, {network}, {address})" => "err(invalid-argument)");
    }
}

#[test]
fn the_check_can_refuse_a_listener_or_its_peers() {
    let without = |refused| Guest::with_network(WasiCtx::builder().socket_addr_check(move |_, it| it != refused));
    let (mut guest, network) = without(SocketAddrUse::TcpListen);
    let socket = bind(&mut guest, network, 0);
    call!(guest."tcp-socket-start-listen({socket})" => "err(access-denied)");
    call!(guest."tcp-socket-local-address({socket})" => "err(access-denied)");

    let (mut guest, network) = without(SocketAddrUse::TcpAccept);
    let listener = listen(&mut guest, network, 0);
    let mut peer = TcpStream::connect(guest.address("tcp-socket", listener)).unwrap();
    guest.wait("tcp-socket", listener);
    call!(guest."tcp-socket-accept({listener})" => "err(would-block)");
    assert_eq!(peer.read(&mut [0]).unwrap_err().kind(), ErrorKind::ConnectionReset);
}

#[test]
fn a_cancellation_ends_a_wait_for_a_peer() {
    let cancellation = Cancellation::new().unwrap();
    let (mut guest, network) = Guest::with_network(WasiCtx::builder().inherit_network().cancellation(&cancellation));
    let ([_, input, _], _peer) = connect(&mut guest, network);
    let canceller = std::thread::spawn(move || cancellation.cancel());
    let error = guest.try_call(&format!("input-stream-blocking-read({input}, 1)")).unwrap_err();
    assert_eq!(error.trap(), Some(Trap::Interrupted));
    canceller.join().unwrap();
}

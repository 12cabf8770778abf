//! UDP on the loopback interface, and looking up names that need no server.

use std::net::UdpSocket;

use stoker_wasi::{SocketAddrUse, WasiCtx};

use crate::guest::{Guest, MAX, bytes, call, get, loopback, traps};

fn bind(guest: &mut Guest, network: u64) -> u64 {
    let ([socket], any) = (get!(guest."create-udp-socket(ipv4)"), loopback(0));
    call!(guest."udp-socket-stream({socket}, none)" => "err(invalid-state)");
    call!(guest."udp-socket-finish-bind({socket})" => "err(not-in-progress)");
    call!(guest."udp-socket-start-bind({socket}, {network}, {any})" => "ok");
    call!(guest."udp-socket-finish-bind({socket})" => "ok");
    call!(guest."udp-socket-start-bind({socket}, {network}, {any})" => "err(invalid-state)");
    socket
}

/// A socket of the test's, and its address in WAVE.
fn peer() -> (UdpSocket, String) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = loopback(socket.local_addr().unwrap().port());
    (socket, address)
}

fn send(guest: &mut Guest, stream: u64, datagrams: &str) -> String {
    call!(guest."outgoing-datagram-stream-check-send({stream})" => "ok(16)");
    call!(guest."outgoing-datagram-stream-send({stream}, [{datagrams}])")
}

/// Waits for a datagram that is not dropped.
fn receive(guest: &mut Guest, stream: u64) -> String {
    loop {
        guest.wait("incoming-datagram-stream", stream);
        match call!(guest."incoming-datagram-stream-receive({stream}, {MAX})") {
            nothing if nothing == "ok([])" => {}
            something => return something,
        }
    }
}

#[test]
fn datagrams_go_to_and_come_from_any_peer() {
    let ((mut guest, network), (peer, address)) = (Guest::on_loopback(), peer());
    let socket = bind(&mut guest, network);
    let [incoming, outgoing] = get!(guest."udp-socket-stream({socket}, none)");
    call!(guest."udp-socket-remote-address({socket})" => "err(invalid-state)");
    call!(guest."incoming-datagram-stream-receive({incoming}, {MAX})" => "ok([])");

    let good = format!("{{data: [1], remote-address: some({address})}}");
    let large = format!("{{data: {}, remote-address: some({address})}}", bytes(&"a".repeat(65_508)));
    assert_eq!(send(&mut guest, outgoing, "{data: []}"), "err(invalid-argument)");
    assert_eq!(send(&mut guest, outgoing, &large), "err(datagram-too-large)");
    assert_eq!(send(&mut guest, outgoing, &format!("{good}, {{data: []}}, {good}")), "ok(1)");
    let (len, source) = peer.recv_from(&mut [0; 9]).unwrap();
    assert_eq!((len, source), (1, guest.address("udp-socket", socket)));

    peer.send_to(&[], source).unwrap();
    call!(guest."incoming-datagram-stream-receive({incoming}, 0)" => "ok([])");
    assert_eq!(receive(&mut guest, incoming), format!("ok([{{data: [], remote-address: {address}}}])"));
    traps!(guest."outgoing-datagram-stream-send({outgoing}, [{good}])" => "check-send");
}

#[test]
fn a_socket_with_one_peer_hears_no_other_and_keeps_its_port_when_that_changes() {
    let ((mut guest, network), (first, first_address), (second, second_address)) =
        (Guest::on_loopback(), peer(), peer());
    let socket = bind(&mut guest, network);
    let local = guest.address("udp-socket", socket);
    second.send_to(&[2], local).unwrap();
    let [incoming, outgoing] = get!(guest."udp-socket-stream({socket}, some({first_address}))");
    call!(guest."udp-socket-remote-address({socket})" => "ok({first_address})");
    first.send_to(&[1], local).unwrap();
    assert_eq!(receive(&mut guest, incoming), format!("ok([{{data: [1], remote-address: {first_address}}}])"));
    let astray = format!("{{data: [], remote-address: some({second_address})}}");
    assert_eq!(send(&mut guest, outgoing, &astray), "err(invalid-argument)");
    assert_eq!(send(&mut guest, outgoing, "{data: [3]}"), "ok(1)");
    assert_eq!(first.recv(&mut [0; 9]).unwrap(), 1);

    call!(guest."incoming-datagram-stream-drop({incoming})");
    call!(guest."outgoing-datagram-stream-drop({outgoing})");
    let [incoming, _] = get!(guest."udp-socket-stream({socket}, none)");
    assert_eq!(guest.address("udp-socket", socket), local);
    second.send_to(&[4], local).unwrap();
    assert_eq!(receive(&mut guest, incoming), format!("ok([{{data: [4], remote-address: {second_address}}}])"));
    traps!(guest."udp-socket-stream({socket}, none)" => "have not been dropped");
}

#[test]
fn every_datagram_passes_the_check() {
    let ((friend, friend_address), (stranger, stranger_address)) = (peer(), peer());
    let allowed = friend.local_addr().unwrap();
    let check = move |address, purpose| address == allowed || purpose == SocketAddrUse::UdpBind;
    let (mut guest, network) = Guest::with_network(WasiCtx::builder().socket_addr_check(check));
    let socket = bind(&mut guest, network);
    call!(guest."udp-socket-stream({socket}, some({stranger_address}))" => "err(access-denied)");
    let [incoming, outgoing] = get!(guest."udp-socket-stream({socket}, none)");
    let astray = format!("{{data: [], remote-address: some({stranger_address})}}");
    assert_eq!(send(&mut guest, outgoing, &astray), "err(access-denied)");

    let local = guest.address("udp-socket", socket);
    stranger.send_to(&[1], local).unwrap();
    friend.send_to(&[2], local).unwrap();
    assert_eq!(receive(&mut guest, incoming), format!("ok([{{data: [2], remote-address: {friend_address}}}])"));
}

fn look_up(guest: &mut Guest, stream: u64) -> Vec<String> {
    guest.wait("resolve-address-stream", stream);
    let mut addresses = Vec::new();
    loop {
        match call!(guest."resolve-address-stream-resolve-next-address({stream})") {
            end if end == "ok(none)" => return addresses,
            error if error.starts_with("err") => panic!("{error}"),
            address => addresses.push(address),
        }
    }
}

#[test]
fn names_and_literal_addresses_are_looked_up() {
    const IPV4: &str = "ok(some(ipv4((127, 0, 0, 1))))";
    const IPV6: &str = "ok(some(ipv6((0, 0, 0, 0, 0, 0, 0, 1))))";
    let (mut guest, network) = Guest::with_network(WasiCtx::builder().allow_ip_name_lookup(true));
    for (name, address) in [("127.0.0.1", IPV4), ("::ffff:127.0.0.1", IPV4), ("::1", IPV6), ("[::1]", IPV6)] {
        let [stream] = get!(guest.r#"resolve-addresses({network}, "{name}")"#);
        assert_eq!(look_up(&mut guest, stream), [address]);
    }
    // More at once than there are threads.
    for [stream] in [(); 40].map(|()| get!(guest.r#"resolve-addresses({network}, "localhost")"#)) {
        assert!(look_up(&mut guest, stream).iter().any(|it| it == IPV4));
    }
}

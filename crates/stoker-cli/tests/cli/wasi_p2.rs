//! Rust programs that use WASI 0.2, directly or through the adapter for preview 1.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, UdpSocket};
use std::process::Stdio;
use std::sync::LazyLock;
use std::thread;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wit_component::ComponentEncoder;

use crate::consumers::installed;
use crate::support::{Folder, Ran, TRAPPED, WASI, in_every_tier};

const FILES: &str = "true\none 2 three 11\n[\"copy\", \"inner\", \"large\"] PermissionDenied\n";

fn build(compiler: &str) -> Vec<u8> {
    let folder = Folder::new();
    folder.write("system.rs", include_str!("../programs/system.rs"));
    folder.tool(&format!("{compiler} --edition 2021 -C opt-level=s -C strip=debuginfo system.rs")).status(0);
    folder.read("system.wasm")
}

/// A folder that holds the component `app.wasm`, if there is a compiler for it.
fn with_component() -> Option<Folder> {
    static COMPONENT: LazyLock<Vec<u8>> = LazyLock::new(|| build("rustc-wasip2"));
    installed(&["rustc-wasip2"]).then(|| {
        let folder = Folder::new();
        folder.write("app.wasm", &*COMPONENT);
        folder
    })
}

fn adapt(module: &[u8]) -> Vec<u8> {
    let mut encoder = ComponentEncoder::default();
    encoder.module(module).unwrap();
    encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER).unwrap();
    encoder.encode().unwrap()
}

#[test]
fn a_module_prints_its_arguments_through_the_adapter_in_every_tier() {
    let start = "(drop (call $args_sizes_get (i32.const 16) (i32.const 20)))
        (drop (call $args_get (i32.const 32) (i32.const 64)))
        (call $print (i32.const 64) (i32.load (i32.const 20)))
        (call $exit (i32.const 1))";
    let folder = Folder::new();
    folder.write(
        "app.wasm",
        adapt(&wat::parse_str(format!(r#"(module {WASI} (func (export "_start") {start}))"#)).unwrap()),
    );
    in_every_tier(|tier| _ = folder.stoker(&format!("run --tier {tier} app.wasm é")).status(1).prints("app.wasm\0é\0"));
}

#[test]
fn a_program_finds_its_files_alike_through_either_version_of_wasi() {
    let Some(folder) = with_component().filter(|_| installed(&["rustc-wasip1"])) else { return };
    folder.write("module.wasm", build("rustc-wasip1 --target wasm32-wasip1"));
    folder.write("adapted.wasm", adapt(&folder.read("module.wasm")));
    folder.write("data/kept", "kept");
    let input = "0123456789".repeat(30_000);
    for program in ["module.wasm", "adapted.wasm", "app.wasm"] {
        for flags in ["", "--deterministic"] {
            folder.stoker(&format!("run {flags} --dir data::. {program} files")).status(0).prints(FILES);
        }
        folder.stoker(&format!("run --dir-ro data::. {program} write kept")).status(1).prints("PermissionDenied\n");
        Ran::from(folder.prepare(&format!("run {program} cat")).write_stdin(&*input)).status(0).prints(&input);
    }
    assert_eq!(folder.read("data/kept"), b"kept");
}

#[test]
fn clocks_and_randomness_vary_unless_the_run_is_deterministic() {
    let Some(folder) = with_component() else { return };
    assert_ne!(folder.text("run app.wasm varying"), folder.text("run app.wasm varying"));
    let repeatable = folder.text("run --deterministic app.wasm varying");
    assert_eq!(folder.text("run --deterministic --tier baseline app.wasm varying"), repeatable);
    folder.stoker("run --deterministic app.wasm sleep").status(0);
}

#[test]
fn a_program_is_a_tcp_client_or_a_server() {
    let Some(folder) = with_component() else { return };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let count = io::copy(&mut stream, &mut io::sink()).unwrap();
        write!(stream, "{count}").unwrap();
    });
    folder.stoker(&format!("run -S inherit-network app.wasm connect {address}")).status(0).prints("1048576");
    server.join().unwrap();

    let mut child = folder.command("run -S inherit-network app.wasm listen").stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    let (sent, mut echoed) = (b"echo".repeat(500_000), Vec::new());
    stream.write_all(&sent).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    stream.read_to_end(&mut echoed).unwrap();
    assert!(child.wait().unwrap().success() && echoed == sent);
}

#[test]
fn a_program_uses_udp_and_looks_up_a_name() {
    let Some(folder) = with_component() else { return };
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    let server = thread::spawn(move || socket.send_to(b"pong", socket.recv_from(&mut [0; 4]).unwrap().1).unwrap());
    folder.stoker(&format!("run -S inherit-network,tcp=n app.wasm udp {address}")).status(0).prints("pong");
    server.join().unwrap();
    assert!(folder.text("run -S allow-ip-name-lookup app.wasm lookup localhost").contains("127.0.0.1:80\n"));
}

#[test]
fn a_program_has_only_the_network_that_it_is_granted() {
    let Some(folder) = with_component() else { return };
    let (listener, socket) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp, udp) = (listener.local_addr().unwrap(), socket.local_addr().unwrap());
    for flags in ["", "-S tcp,udp", "-S allow-ip-name-lookup", "-S inherit-network,tcp=n,udp=n"] {
        for action in [format!("connect {tcp}"), format!("udp {udp}"), "listen".into()] {
            folder.stoker(&format!("run {flags} app.wasm {action}")).status(1).prints("PermissionDenied\n");
        }
    }
    folder.stoker("run -S inherit-network app.wasm lookup localhost").status(1);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    for key in ["inherit-network", "allow-ip-name-lookup", "http"] {
        folder.stoker(&format!("run --deterministic -S {key} app.wasm cat")).refuses(&["--deterministic", key]);
    }
}

#[test]
fn a_timeout_ends_a_program_that_waits() {
    let Some(folder) = with_component() else { return };
    let (listener, socket) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (tcp, udp) = (listener.local_addr().unwrap(), socket.local_addr().unwrap());
    for action in ["sleep", "cat", "listen", &format!("connect {tcp}"), &format!("udp {udp}")] {
        let (silent, _writer) = io::pipe().unwrap();
        let mut command = folder.command(&format!("run --timeout 700ms -S inherit-network app.wasm {action}"));
        Ran::from(command.stdin(silent).output().unwrap()).status(TRAPPED).says(&["700ms"]);
    }
}

#[test]
fn wasmtimes_limits_hold_a_component() {
    let Some(folder) = with_component() else { return };
    folder.stoker("run -S max-random-size=16,max-resources=16,cwd=/ app.wasm varying").status(0);
    for key in ["max-resources=1", "max-random-size=1", "max-component-handles=1", "hostcall-fuel=1"] {
        let action = if key.contains("fuel") { "write new" } else { "varying" };
        assert_ne!(folder.stoker(&format!("run -S {key} --dir . app.wasm {action}")).code, Some(0), "{key}");
    }
}

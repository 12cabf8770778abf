//! Arguments, exits, terminals, clocks, randomness and the limit on resources.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use rustix::pty::{OpenptFlags, openpt};
use stoker::Trap;
use stoker_wasi::{Cancellation, Capture, WasiCtx};

use crate::guest::{Guest, MAX, call, get, traps};

const NOW: &str = "puppet:clocks/monotonic-clock.now()";

#[test]
fn a_guest_gets_its_arguments_variables_and_folder() {
    let mut guest = Guest::new(WasiCtx::builder().args(["app", "é"]).env("A", "b=c").env("E", "").initial_cwd("/home"));
    call!(guest."get-arguments()" => r#"["app", "é"]"#);
    call!(guest."get-environment()" => r#"[("A", "b=c"), ("E", "")]"#);
    call!(guest."initial-cwd()" => r#"some("/home")"#);
    call!(guest."get-directories()" => "[]");
}

#[test]
fn what_is_not_unicode_is_named_and_never_altered() {
    let odd = OsStr::from_bytes(b"a\xff");
    let mut guest = Guest::new(WasiCtx::builder().arg(odd));
    traps!(guest."get-arguments()" => r#"the argument "a\xff" is not UTF-8"#);
    let mut guest = Guest::new(WasiCtx::builder().env("KEY", odd));
    traps!(guest."get-environment()" => r#"the value of "KEY" is not UTF-8"#);
}

#[test]
fn an_exit_has_its_status() {
    for (call, status) in [("exit(ok)", 0), ("exit(err)", 1), ("exit-with-code(0)", 0), ("exit-with-code(255)", 255)] {
        let error = Guest::new(&mut WasiCtx::builder()).try_call(call).unwrap_err();
        assert_eq!(error.exit_status(), Some(status), "{call}");
    }
}

#[test]
fn only_a_terminal_is_one() {
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    let (reader, _writer) = std::io::pipe().unwrap();
    let mut guest = Guest::new(WasiCtx::builder().stdin(reader).stdout(terminal).capture_stderr(&Capture::new(0)));
    call!(guest."get-terminal-stdin()" => "none");
    call!(guest."get-terminal-stderr()" => "none");
    let [terminal] = get!(guest."get-terminal-stdout()");
    call!(guest."terminal-output-drop({terminal})");
}

#[test]
fn a_timer_is_ready_once_its_time_has_come() {
    let mut guest = Guest::new(&mut WasiCtx::builder());
    let [start] = guest.numbers(NOW);
    let [never] = get!(guest."subscribe-duration({MAX})");
    let [last] = get!(guest."subscribe-instant({MAX})");
    let [soon] = get!(guest."subscribe-duration(2000000)");
    call!(guest."poll([{never}, {soon}, {last}, {soon}])" => "[1, 3]");
    assert!(guest.numbers::<1>(NOW)[0] >= start + 2_000_000);
    call!(guest."pollable-ready({soon})" => "true");
    call!(guest."pollable-ready({never})" => "false");
    assert!(guest.store.data().observed().clock);
    traps!(guest."poll([])" => "the list is empty");
}

#[test]
fn a_cancellation_ends_a_sleep() {
    let cancellation = Cancellation::new().unwrap();
    let canceller = cancellation.clone();
    let mut guest = Guest::new(WasiCtx::builder().cancellation(&cancellation).before_wait(move || canceller.cancel()));
    let [never] = get!(guest."subscribe-duration({MAX})");
    call!(guest."pollable-ready({never})" => "false");
    assert_eq!(guest.try_call(&format!("pollable-block({never})")).unwrap_err().trap(), Some(Trap::Interrupted));
}

#[test]
fn a_deterministic_guest_has_virtual_time_and_seeded_randomness() {
    let mut guest = Guest::new(WasiCtx::builder().deterministic(true));
    call!(guest."puppet:clocks/wall-clock.now()" => "{{seconds: 1577836800, nanoseconds: 1000}}");
    let [day] = get!(guest."subscribe-duration(86400000000000)");
    let [week] = get!(guest."subscribe-duration(604800000000000)");
    call!(guest."poll([{week}, {day}])" => "[1]");
    assert_eq!(guest.numbers(NOW), [86_400_000_002_000]);

    let [soon] = get!(guest."subscribe-duration(2000)");
    call!(guest."pollable-ready({soon})" => "false");
    call!(guest."pollable-ready({soon})" => "true");
    let [never] = get!(guest."subscribe-duration({MAX})");
    call!(guest."pollable-block({never})");
    assert_eq!(guest.numbers(NOW), [MAX]);

    // The first two outputs of SplitMix64.
    assert_eq!(get!(guest."get-random-u64()"), [0xe220_a839_7b1d_cdaf]);
    assert_eq!(get!(guest."get-insecure-random-bytes(2)"), [0xf4, 0x65]);
    assert!(!guest.store.data().observed().any());
}

#[test]
fn random_bytes_vary_and_have_a_limit() {
    let mut guest = Guest::new(WasiCtx::builder().max_random_size(32));
    assert_ne!(guest.numbers::<32>("get-random-bytes(32)"), guest.numbers("get-random-bytes(32)"));
    assert_ne!(guest.numbers::<2>("insecure-seed()"), [0, 0]);
    assert!(guest.store.data().observed().randomness);
    traps!(guest."get-insecure-random-bytes(33)" => "the limit of 32");
    let mut guest = Guest::new(&mut WasiCtx::builder());
    traps!(guest."get-random-bytes({MAX})" => "the limit of 67108864");
}

#[test]
fn a_guest_holds_only_so_many_resources() {
    let mut guest = Guest::new(WasiCtx::builder().max_resources(2));
    call!(guest."get-stdout()");
    for _ in 0..3 {
        let [timer] = get!(guest."subscribe-duration(0)");
        call!(guest."pollable-drop({timer})");
    }
    call!(guest."instance-network()");
    assert!(guest.try_call("get-stderr()").is_err());
}

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::UNIX_EPOCH;

use super::guest::*;
use crate::Observed;

#[test]
fn arguments_are_terminated_and_keep_their_bytes() {
    let mut guest = Guest::with(WasiCtx::builder().args(["cat", ""]).arg(OsStr::from_bytes(b"\xff")));
    call!(guest.args_sizes_get(0, 4)).unwrap();
    assert_eq!((guest.get(0), guest.get(4)), (3u32, 7u32));
    let buffer = MEMORY_SIZE - 7;
    call!(guest.args_get(16, buffer)).unwrap();
    assert_eq!(guest.bytes(buffer, 7), b"cat\0\0\xff\0");
    assert_eq!([16, 20, 24, 28].map(|at| guest.get::<u32>(at)), [buffer, buffer + 4, buffer + 5, 0xaaaa_aaaa]);
}

#[test]
fn a_variable_takes_its_last_value() {
    let mut guest = Guest::with(WasiCtx::builder().env("A", "1").env("AB", "x=y").env("A", "2"));
    call!(guest.environ_sizes_get(0, 4)).unwrap();
    assert_eq!((guest.get(0), guest.get(4)), (2u32, 11u32));
    call!(guest.environ_get(16, 100)).unwrap();
    assert_eq!(guest.bytes(100, 11), b"AB=x=y\0A=2\0");
}

#[test]
fn nothing_is_inherited_from_the_host() {
    let mut guest = Guest::new();
    call!(guest.args_sizes_get(0, 4)).unwrap();
    call!(guest.environ_sizes_get(8, 12)).unwrap();
    assert_eq!(guest.bytes(0, 16), [0; 16]);
}

#[test]
fn the_clocks_run() {
    let mut guest = Guest::new();
    let before = UNIX_EPOCH.elapsed().unwrap().as_nanos();
    let time = guest.time(REALTIME).into();
    assert!((before..=UNIX_EPOCH.elapsed().unwrap().as_nanos()).contains(&time));
    for clock in 1..4 {
        let first = guest.time(clock);
        assert!(0 < first && first <= guest.time(clock));
        call!(guest.clock_res_get(clock, OUT)).unwrap();
        assert!((1..=10_000_000).contains(&guest.get::<u64>(OUT)));
    }
    fails(call!(guest.clock_time_get(4, 0, OUT)), Errno::Inval);
    fails(call!(guest.clock_res_get(4, OUT)), Errno::Inval);
}

#[test]
fn random_bytes_fill_a_large_buffer() {
    let mut guest = Guest::new();
    let bytes = guest.random(500_000);
    assert!(bytes.chunks(32).all(|chunk| chunk != [0xaa; 32]));
    assert_ne!(guest.random(32), guest.random(32));
}

#[test]
fn a_guest_can_yield_but_not_signal() {
    let mut guest = Guest::new();
    assert_eq!(guest.ctx.sched_yield(), Ok(()));
    fails(guest.ctx.proc_raise(9), Errno::NotSup);
}

#[test]
fn no_descriptor_is_a_socket() {
    let mut guest = Guest::new();
    for (fd, errno) in [(1, Errno::NotSock), (ROOT, Errno::NotSock), (4, Errno::BadF)] {
        fails(guest.ctx.sock_accept(fd, 0, 0), errno);
        fails(guest.ctx.sock_recv(fd, 0, 0, 0, 0, 0), errno);
        fails(guest.ctx.sock_send(fd, 0, 0, 0, 0), errno);
        fails(guest.ctx.sock_shutdown(fd, 1), errno);
    }
}

#[test]
fn each_source_of_variation_is_noticed() {
    let observe = |action: fn(&mut Guest)| {
        let mut guest = Guest::new();
        action(&mut guest);
        guest.ctx.observed()
    };
    let none = Observed::default();
    assert_eq!(observe(|guest| _ = guest.time(MONOTONIC)), Observed { clock: true, ..none });
    assert_eq!(observe(|guest| _ = guest.random(1)), Observed { randomness: true, ..none });
    assert_eq!(observe(|guest| _ = guest.list(ROOT, 100)), Observed { directory_order: true, ..none });
    assert_eq!(observe(|guest| _ = guest.fstat(ROOT)), Observed { file_metadata: true, ..none });
    assert!(observe(|guest| _ = guest.stat(FOLLOW, ".")).any());
    let steady = observe(|guest| {
        let fd = guest.open("file", OpenFlags::CREAT, WRITE).unwrap();
        guest.write(fd, "text").unwrap();
        guest.fstat(1).unwrap();
        guest.stat(FOLLOW, "missing").unwrap_err();
    });
    assert!(!steady.any());
}

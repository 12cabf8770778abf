//! The calls on a memory whose bytes they may only copy.

use std::fs;
use std::io::{Write, pipe};
use std::thread;

use super::guest::*;
use crate::Capture;
use crate::p1::staging::ROUND_BYTES;

const ROUND: u32 = ROUND_BYTES as u32;

fn guest(builder: &mut WasiCtxBuilder, is_shared: bool) -> Guest {
    let mut guest = Guest::with(builder);
    guest.is_shared = is_shared;
    guest.memory = (0..4 * ROUND).map(|i| (i % 251) as u8).collect();
    guest
}

/// They are out of order, and the rounds end in the middle of one and between two.
const BUFFERS: [(u32, u32); 5] = [(3 * ROUND, 7), (9, 0), (5000, 2 * ROUND - 7), (3 * ROUND + 100, 1000), (4000, 1)];
const TOTAL: u32 = 2 * ROUND + 1001;

#[test]
fn every_call_leaves_a_shared_memory_as_it_leaves_a_private_one() {
    let run = |is_shared| {
        let mut guest = guest(WasiCtx::builder().deterministic(true).args(["one", "two"]).env("A", "b"), is_shared);
        guest.mkdir("dir").unwrap();
        let file = guest.open("dir/old", OpenFlags::CREAT, READ | WRITE).unwrap();
        assert_eq!(guest.write(file, ""), Ok(0));
        assert_eq!(guest.read(file, 0).unwrap(), b"");
        guest.rename("dir/old", "file").unwrap();
        guest.symlink("file", "link").unwrap();
        assert_eq!(guest.readlink("link", 9).unwrap(), b"file");
        fails(guest.unlink("fi\0le"), Errno::Inval);
        assert_eq!(guest.fired(&[On::After(MONOTONIC, 9), On::Writable(file)]), [1]);
        assert_eq!(guest.list(ROOT, 60).len(), 5);
        guest.stat(FOLLOW, "link").unwrap();
        call!(guest.args_get(2000, 2100)).unwrap();
        call!(guest.environ_get(2200, 2300)).unwrap();
        call!(guest.random_get(5001, 2 * ROUND + 3)).unwrap();
        guest.memory
    };
    assert!(run(true) == run(false));
}

#[test]
fn a_long_transfer_to_or_from_a_file_is_whole() {
    let run = |is_shared| {
        let mut guest = guest(&mut WasiCtx::builder(), is_shared);
        let file = guest.open("file", OpenFlags::CREAT, READ | WRITE).unwrap();
        let iovs = guest.iovecs(&BUFFERS);
        let counts = [
            call!(guest.fd_write(file, iovs, 5, OUT)).map(|()| guest.get::<u32>(OUT)),
            call!(guest.fd_pwrite(file, iovs, 5, u64::from(TOTAL) + 5, OUT)).map(|()| guest.get(OUT)),
            call!(guest.fd_pread(file, iovs, 5, 3, OUT)).map(|()| guest.get(OUT)),
            call!(guest.fd_write(file, iovs, 5, OUT)).map(|()| guest.get(OUT)),
            call!(guest.fd_read(file, iovs, 5, OUT)).map(|()| guest.get(OUT)),
            guest.seek(file, 11, 0).and_then(|_| call!(guest.fd_read(file, iovs, 5, OUT))).map(|()| guest.get(OUT)),
        ];
        assert_eq!(counts, [TOTAL, TOTAL, TOTAL, TOTAL, 5, TOTAL].map(Ok));
        (fs::read(guest.host("file")).unwrap(), guest.memory)
    };
    assert!(run(true) == run(false));
}

#[test]
fn an_error_in_a_later_round_is_left_for_the_next_call() {
    let capture = Capture::new(ROUND_BYTES);
    let mut guest = guest(WasiCtx::builder().capture_stdout(&capture), true);
    let iovs = guest.iovecs(&BUFFERS);
    call!(guest.fd_write(1, iovs, 5, OUT)).unwrap();
    assert_eq!(guest.get::<u32>(OUT), ROUND);
    fails(call!(guest.fd_write(1, iovs, 5, OUT)), Errno::NoSpc);
}

#[test]
fn a_read_of_a_pipe_does_not_wait_for_a_second_round() {
    let (reader, mut writer) = pipe().unwrap();
    let feeder = thread::spawn(move || writer.write_all(&vec![7; ROUND_BYTES]).map(|()| writer));
    let mut guest = guest(WasiCtx::builder().deterministic(true).stdin(reader), true);
    assert!(guest.read(0, 2 * ROUND).unwrap() == vec![7; ROUND_BYTES]);
    feeder.join().unwrap().unwrap();
}

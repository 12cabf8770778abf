//! Standard streams in memory.

use super::guest::*;
use crate::Capture;

fn captured(input: &str, output: &Capture, deterministic: bool) -> Guest {
    let mut builder = WasiCtx::builder();
    Guest::with(builder.stdin_bytes(input).capture_stdout(output).capture_stderr(output).deterministic(deterministic))
}

#[test]
fn input_is_read_to_its_end_and_output_is_kept_in_order() {
    for deterministic in [false, true] {
        let output = Capture::new(100);
        let mut guest = captured("hello", &output, deterministic);
        assert_eq!([3, 3, 3].map(|len| guest.read(0, len).unwrap()), [&b"hel"[..], b"lo", b""]);
        assert_eq!([(1, "a"), (2, "bc"), (1, "d")].map(|(fd, text)| guest.write(fd, text).unwrap()), [1, 2, 1]);
        guest.ctx.fd_renumber(1, 2).unwrap();
        guest.ctx.fd_close(2).unwrap();
        drop(guest);
        assert_eq!(output.contents(), b"abcd");
    }
}

#[test]
fn a_full_capture_is_like_a_full_disk_until_it_is_emptied() {
    let output = Capture::new(5);
    let mut guest = captured("", &output, false);
    let parts = ["abc", "defg", "h"].map(|part| guest.put(part));
    let iovecs = guest.iovecs(&parts);
    call!(guest.fd_write(1, iovecs, 3, OUT)).unwrap();
    assert_eq!(guest.get::<u32>(OUT), 5);
    fails(guest.write(1, "f"), Errno::NoSpc);
    assert_eq!(guest.write(1, ""), Ok(0));
    assert_eq!(output.take(), b"abcde");
    assert_eq!(guest.write(1, "f"), Ok(1));
}

#[test]
fn they_look_like_any_other_standard_stream_and_are_always_ready() {
    let mut guest = captured("x", &Capture::new(0), false);
    for fd in 0..3 {
        assert_eq!(guest.fdstat(fd).unwrap().filetype, Filetype::Unknown as u8);
        assert_eq!(guest.fstat(fd).unwrap(), Filestat::default());
        fails(guest.seek(fd, 0, 1), Errno::SPipe);
        fails(guest.ctx.fd_sync(fd), Errno::BadF);
        guest.set_flags(fd, FdFlags::NONBLOCK).unwrap();
    }
    fails(guest.write(0, "x"), Errno::BadF);
    fails(guest.read(1, 1), Errno::BadF);
    assert_eq!(guest.fired(&[On::After(MONOTONIC, u64::MAX), On::Readable(0), On::Writable(2)]), [1, 2]);
}

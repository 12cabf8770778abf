//! Streams and their permits, on the standard streams.

use std::io::{Read, Write, pipe};

use stoker::Trap;
use stoker_wasi::{Cancellation, Capture, WasiCtx};

use crate::guest::{Guest, MAX, bytes, call, get, numbers, traps};

/// A guest with this input, its streams, and what it writes.
fn filter(input: impl Into<Vec<u8>>, limit: usize) -> (Guest, [u64; 2], Capture) {
    let capture = Capture::new(limit);
    let mut guest = Guest::new(WasiCtx::builder().stdin_bytes(input).capture_stdout(&capture));
    let ([input], [output]) = (get!(guest."get-stdin()"), get!(guest."get-stdout()"));
    (guest, [input, output], capture)
}

#[test]
fn every_way_to_move_bytes_moves_them_in_order() {
    let (mut guest, [input, output], capture) = filter("abcdefgh", 100);
    call!(guest."input-stream-read({input}, 0)" => "ok([])");
    call!(guest."input-stream-blocking-read({input}, 0)" => "ok([])");
    call!(guest."input-stream-read({input}, 1)" => "ok([97])");
    call!(guest."input-stream-skip({input}, 1)" => "ok(1)");
    call!(guest."output-stream-splice({output}, {input}, 2)" => "ok(2)");
    call!(guest."input-stream-blocking-skip({input}, 1)" => "ok(1)");
    call!(guest."output-stream-write-zeroes({output}, 1)" => "ok");
    call!(guest."output-stream-write({output}, [33])" => "ok");
    call!(guest."output-stream-blocking-splice({output}, {input}, {MAX})" => "ok(3)");
    call!(guest."output-stream-blocking-write-zeroes-and-flush({output}, 2)" => "ok");
    call!(guest."output-stream-blocking-write-and-flush({output}, [63])" => "ok");
    call!(guest."output-stream-flush({output})" => "ok");
    call!(guest."output-stream-blocking-flush({output})" => "ok");
    assert_eq!(capture.contents(), b"cd\0!fgh\0\0?");
    call!(guest."input-stream-blocking-read({input}, 1)" => "err(closed)");
    call!(guest."input-stream-read({input}, 0)" => "err(closed)");
}

#[test]
fn a_length_that_the_guest_chooses_is_capped_or_refused() {
    let (mut guest, [input, output], _) = filter(vec![0; 1 << 20], 1 << 20);
    assert_eq!(numbers(&call!(guest."input-stream-read({input}, {MAX})")).len(), 65_536);
    call!(guest."input-stream-skip({input}, {MAX})" => "ok(65536)");
    call!(guest."output-stream-splice({output}, {input}, {MAX})" => "ok(65536)");
    call!(guest."output-stream-check-write({output})" => "ok(1048576)");

    let too_long = bytes(&"a".repeat(4097));
    for (method, argument) in [
        ("write-zeroes", "1048577"),
        ("write-zeroes", &MAX.to_string()),
        ("blocking-write-zeroes-and-flush", &MAX.to_string()),
        ("blocking-write-and-flush", &too_long),
    ] {
        let (mut guest, [_, output], capture) = filter("", 1 << 21);
        traps!(guest."output-stream-{method}({output}, {argument})" => "that are permitted");
        assert_eq!(capture.contents(), b"");
    }
}

#[test]
fn a_failure_has_a_reason_and_closes_the_stream() {
    let (mut guest, [_, output], capture) = filter("", 2);
    let failure = call!(guest."output-stream-write({output}, [1, 2, 3])");
    assert!(failure.starts_with("err(last-operation-failed("), "{failure}");
    let error = numbers(&failure)[0];
    call!(guest."filesystem-error-code({error})" => "some(insufficient-space)");
    call!(guest."network-error-code({error})" => "none");
    assert!(call!(guest."error-to-debug-string({error})").contains("No space left"));
    assert_eq!(capture.take(), [1, 2]);
    call!(guest."output-stream-check-write({output})" => "err(closed)");
    call!(guest."output-stream-write({output}, [3])" => "err(closed)");
    guest.wait("output-stream", output);
}

#[test]
fn a_pipe_is_read_without_waiting_and_polled_beside_timers() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::new(WasiCtx::builder().stdin(reader));
    let [input] = get!(guest."get-stdin()");
    let ([readable], [due]) = (get!(guest."input-stream-subscribe({input})"), get!(guest."subscribe-duration(0)"));
    call!(guest."input-stream-read({input}, 9)" => "ok([])");
    call!(guest."pollable-ready({readable})" => "false");
    call!(guest."poll([{readable}, {due}])" => "[1]");
    writer.write_all(b"a").unwrap();
    call!(guest."pollable-ready({readable})" => "true");
    call!(guest."poll([{readable}, {due}, {readable}])" => "[0, 1, 2]");
    call!(guest."input-stream-read({input}, 9)" => "ok([97])");
    drop(writer);
    call!(guest."poll([{readable}])" => "[0]");
    call!(guest."input-stream-read({input}, 9)" => "err(closed)");
}

#[test]
fn a_pipe_with_no_reader_is_closed_and_a_dropped_stream_closes_nothing() {
    let (mut reader, writer) = pipe().unwrap();
    let mut guest = Guest::new(WasiCtx::builder().stdout(writer));
    let [first] = get!(guest."get-stdout()");
    call!(guest."output-stream-drop({first})");
    let [output] = get!(guest."get-stdout()");
    call!(guest."output-stream-write({output}, [1])" => "ok");
    reader.read_exact(&mut [0]).unwrap();
    drop(reader);
    // A child that another test is starting may hold the pipe for a moment.
    while call!(guest."output-stream-write({output}, [1])") == "ok" {}
    call!(guest."output-stream-check-write({output})" => "err(closed)");
}

#[test]
fn a_cancellation_ends_a_read_and_a_write() {
    let cancellation = Cancellation::new().unwrap();
    cancellation.cancel();
    for call in ["input-stream-blocking-read(1, 1)", "output-stream-write-zeroes(2, 1048576)"] {
        let (reader, writer) = pipe().unwrap();
        let mut guest = Guest::new(WasiCtx::builder().stdin(reader).stdout(writer).cancellation(&cancellation));
        assert_eq!((get!(guest."get-stdin()"), get!(guest."get-stdout()")), ([1], [2]));
        assert_eq!(guest.try_call(call).unwrap_err().trap(), Some(Trap::Interrupted), "{call}");
    }
}

#[test]
fn a_deterministic_guest_cannot_tell_how_fast_its_input_comes() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::new(WasiCtx::builder().stdin(reader).deterministic(true));
    let [input] = get!(guest."get-stdin()");
    let [readable] = get!(guest."input-stream-subscribe({input})");
    call!(guest."pollable-ready({readable})" => "true");
    let feeder = std::thread::spawn(move || (1..=3).for_each(|byte| writer.write_all(&[byte]).unwrap()));
    call!(guest."input-stream-read({input}, 9)" => "ok([1, 2, 3])");
    feeder.join().unwrap();
}

#[test]
fn a_stream_must_outlive_its_pollables() {
    let (mut guest, [input, _], _) = filter("", 0);
    call!(guest."input-stream-subscribe({input})");
    traps!(guest."input-stream-drop({input})" => "child");
}

use std::io::{Write, pipe};
use std::thread;
use std::time::{Duration, Instant};

use super::guest::*;

const MILLISECOND: u64 = 1_000_000;
const NEVER: On = On::After(MONOTONIC, u64::MAX);
const NOW: On = On::After(MONOTONIC, 0);

#[test]
fn only_the_earliest_timer_fires_and_never_early() {
    let mut guest = Guest::new();
    let start = Instant::now();
    assert_eq!(guest.fired(&[NEVER, On::After(REALTIME, 20 * MILLISECOND), On::At(REALTIME, u64::MAX)]), [1]);
    assert!(start.elapsed() >= Duration::from_millis(20));
}

#[test]
fn an_absolute_timer_is_read_on_its_own_clock() {
    let mut guest = Guest::new();
    for clock in [REALTIME, MONOTONIC] {
        let deadline = guest.time(clock) + 10 * MILLISECOND;
        assert_eq!(guest.fired(&[On::At(clock, deadline)]), [0]);
        assert!(guest.time(clock) >= deadline);
    }
    assert_eq!(guest.fired(&[On::At(MONOTONIC, 0), NEVER, NOW]), [0, 2]);
}

#[test]
fn a_pipe_is_readable_when_it_has_data_or_no_writer() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().stdin(reader));
    assert_eq!(guest.fired(&[On::Readable(0), On::After(MONOTONIC, MILLISECOND)]), [1]);

    let late_writer = thread::spawn(move || {
        thread::sleep(Duration::from_millis(10));
        writer.write_all(b"abc").map(|()| writer)
    });
    assert_eq!(guest.poll(&[NEVER, On::Readable(0)]), Ok(vec![Event { userdata: 1, tag: 1, bytes: 3, hangup: 0 }]));
    guest.read(0, 3).unwrap();
    drop(late_writer.join().unwrap());
    assert_eq!(guest.poll(&[On::Readable(0)]), Ok(vec![Event { userdata: 0, tag: 1, bytes: 0, hangup: 1 }]));
}

#[test]
fn a_full_pipe_is_not_writable_until_its_reader_goes() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().stdout(writer.try_clone().unwrap()));
    assert_eq!(guest.fired(&[On::Writable(1), NEVER]), [0]);
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    while writer.write(&[0; 4096]).is_ok() {}
    assert_eq!(guest.fired(&[On::Writable(1), NOW]), [1]);
    drop(reader);
    assert_eq!(guest.poll(&[On::Writable(1)]).unwrap()[0].hangup, 1);
    fails(guest.write(1, "x"), Errno::Pipe);
}

#[test]
fn a_file_is_always_ready_and_says_what_is_left() {
    let mut guest = Guest::new();
    guest.create("file", "0123456789");
    let file = guest.open("file", EXISTING, READ | WRITE).unwrap();
    for (position, left) in [(4, 6), (20, 0)] {
        guest.seek(file, position, 0).unwrap();
        let events = guest.poll(&[On::Readable(file), NEVER, On::Writable(file)]).unwrap();
        assert_eq!((events.len(), events[0].bytes, events[1].tag), (2, left, 2));
    }
}

#[test]
fn a_file_is_ready_in_both_directions_however_it_was_opened() {
    for mut guest in [Guest::new(), Guest::deterministic()] {
        for rights in [READ, WRITE] {
            let file = guest.open("file", OpenFlags::CREAT, rights).unwrap();
            assert_eq!(guest.fired(&[On::Readable(file), On::Writable(file), NEVER]), [0, 1]);
        }
    }
}

#[test]
fn a_descriptor_may_be_named_many_times() {
    let mut guest = Guest::new();
    let file = guest.open("file", OpenFlags::CREAT, WRITE).unwrap();
    guest.memory.resize(8 << 20, 0);
    assert_eq!(guest.fired(&vec![On::Writable(file); 100_000]), Vec::from_iter(0..100_000));
}

#[test]
fn a_bad_subscription_fails_the_call() {
    let mut guest = Guest::new();
    fails(guest.poll(&[]), Errno::Inval);
    fails(guest.poll(&[NOW, On::Readable(99)]), Errno::BadF);
    fails(guest.poll(&[On::Writable(0)]), Errno::BadF);
    fails(guest.poll(&[On::Readable(ROOT)]), Errno::BadF);
    fails(guest.poll(&[On::After(2, 1)]), Errno::Inval);
    fails(guest.poll(&[On::After(4, 1)]), Errno::Inval);
    let unknown_tag = guest.put([3; 48]).0;
    fails(call!(guest.poll_oneoff(unknown_tag, 1000, 1, OUT)), Errno::Inval);
    guest.memory = vec![0; 49 << 20];
    fails(call!(guest.poll_oneoff(0, 0, (1 << 20) + 1, OUT)), Errno::Inval);
}

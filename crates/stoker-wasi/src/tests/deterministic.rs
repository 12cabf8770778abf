use std::io::{Write, pipe};
use std::thread;
use std::time::Duration;

use super::guest::*;
use crate::host::virtual_clock::{CLOCK_STEP, EPOCH};

const YEAR: u64 = 365 * 86_400 * 1_000_000_000;

#[test]
fn time_passes_by_readings_and_sleeps() {
    let mut guest = Guest::deterministic();
    assert_eq!([guest.time(MONOTONIC), guest.time(REALTIME)], [CLOCK_STEP, EPOCH + 2 * CLOCK_STEP]);
    assert_eq!(guest.fired(&[On::After(MONOTONIC, 2 * YEAR), On::After(REALTIME, YEAR)]), [1]);
    assert_eq!(guest.time(MONOTONIC), YEAR + 3 * CLOCK_STEP);
    assert_eq!(guest.fired(&[On::At(REALTIME, EPOCH + 5 * YEAR)]), [0]);
    assert_eq!(guest.time(MONOTONIC), 5 * YEAR + CLOCK_STEP);
    assert_eq!(guest.time(2), 5 * CLOCK_STEP, "sleeping takes no processor time");
    assert_eq!(guest.fired(&[On::After(MONOTONIC, u64::MAX)]), [0]);
    assert_eq!([guest.time(MONOTONIC), guest.time(REALTIME)], [u64::MAX; 2]);
}

#[test]
fn instructions_take_a_nanosecond_on_every_clock() {
    let mut guest = Guest::deterministic();
    guest.ctx.host.clocks.set_instructions(70);
    guest.ctx.host.clocks.set_instructions(75);
    let times = [MONOTONIC, REALTIME, 2].map(|clock| guest.time(clock));
    assert_eq!(times, [75 + CLOCK_STEP, EPOCH + 75 + 2 * CLOCK_STEP, 75 + 3 * CLOCK_STEP]);
    guest.ctx.host.clocks.set_instructions(5);
    assert_eq!(guest.time(MONOTONIC), 80 + 4 * CLOCK_STEP, "time goes on in another store");
}

#[test]
fn randomness_is_splitmix64() {
    let mut guest = Guest::deterministic();
    assert_eq!(guest.random(8), 0xe220_a839_7b1d_cdaf_u64.to_le_bytes());
    assert_eq!(guest.random(3), 0x6e78_9e6a_a1b9_65f4_u64.to_le_bytes()[..3]);
}

#[test]
fn two_copies_of_a_tree_look_the_same() {
    let survey = |paths: [&str; 4]| {
        let mut guest = Guest::deterministic();
        paths.iter().for_each(|path| guest.create(path, "text"));
        let entries = guest.list(ROOT, 40);
        let stats: Vec<_> = entries[2..].iter().map(|(name, _)| guest.stat(0, name).unwrap()).collect();
        guest.time(REALTIME);
        guest.random(1);
        assert!(!guest.ctx.observed().any());
        (entries, stats)
    };
    let (entries, stats) = survey(["b", "dir/sub/file", "-", "a"]);
    assert_eq!(Vec::from_iter(entries.iter().map(|(name, _)| name)), [".", "..", "-", "a", "b", "dir"]);
    assert!(entries[2..].iter().zip(&stats).all(|((_, entry), stat)| entry.inode == stat.inode));
    assert_eq!((stats[0].size, stats[0].accessed, stats[3].size, stats[3].links), (4, EPOCH, 0, 1));
    assert_eq!(survey(["a", "-", "dir/sub/other", "b"]), (entries, stats));
}

#[test]
fn a_file_keeps_its_number_and_times_while_it_lives() {
    let mut guest = Guest::deterministic();
    let file = guest.open("file", OpenFlags::CREAT, READ).unwrap();
    guest.set_modified(0, "file", 42).unwrap();
    guest.ctx.fd_filestat_set_times(file, 0, 0, TimeFlags::ATIM_NOW.bits().into()).unwrap();
    let stat = guest.fstat(file).unwrap();
    assert_eq!((stat.accessed, stat.modified), (guest.time(REALTIME) - CLOCK_STEP, 42));
    guest.link(0, "file", "twin").unwrap();
    guest.unlink("file").unwrap();
    guest.rename("twin", "twin").unwrap();
    assert_eq!(guest.stat(0, "twin"), Ok(stat));
    guest.unlink("twin").unwrap();
    assert_eq!(guest.fstat(file), Ok(Filestat { links: 0, ..stat }));
}

#[test]
fn a_new_file_never_gets_a_dead_ones_number() {
    let mut guest = Guest::deterministic();
    let mut inodes = Vec::new();
    for _ in 0..5 {
        let [closed_last, replaced, moved] =
            ["a", "b", "c"].map(|name| guest.open(name, OpenFlags::CREAT, READ).unwrap());
        guest.mkdir("dir").unwrap();
        inodes.extend(["a", "b", "c", "dir"].map(|name| guest.stat(0, name).unwrap().inode));
        guest.ctx.fd_renumber(moved, replaced).unwrap();
        guest.ctx.fd_close(replaced).unwrap();
        guest.rename("c", "b").unwrap();
        guest.unlink("b").unwrap();
        guest.rmdir("dir/").unwrap();
        guest.unlink("a").unwrap();
        guest.ctx.fd_close(closed_last).unwrap();
    }
    assert_eq!(inodes, Vec::from_iter(1..=20));
}

#[test]
fn input_does_not_show_the_pipes_timing() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().deterministic(true).stdin(reader));
    guest.set_flags(0, FdFlags::NONBLOCK).unwrap();
    let ready = Event { userdata: 0, tag: 1, bytes: 1, hangup: 0 };
    assert_eq!(guest.poll(&[On::Readable(0), On::After(MONOTONIC, 1)]), Ok(vec![ready]));
    thread::spawn(move || {
        for byte in b"abcde" {
            thread::sleep(Duration::from_millis(2));
            writer.write_all(&[*byte]).unwrap();
        }
    });
    assert_eq!([(); 3].map(|()| guest.read(0, 3).unwrap()), [&b"abc"[..], b"de", b""]);
    assert_eq!(guest.poll(&[On::Readable(0)]), Ok(vec![ready]));
    assert_eq!(guest.time(MONOTONIC), CLOCK_STEP);
}

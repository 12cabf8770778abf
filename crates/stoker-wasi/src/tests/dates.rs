//! The dates of files in a deterministic run.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, symlink};
use std::time::UNIX_EPOCH;

use super::guest::*;
use crate::Cancellation;
use crate::host::clocks::NANOS_PER_SECOND;
use crate::host::virtual_clock::EPOCH;

const MILLISECOND: u64 = 1_000_000;

impl Guest {
    /// In whole seconds modulo 2³², as a `.pyc` keeps it.
    fn date(&mut self, path: &str) -> u32 {
        (self.stat(0, path).unwrap().modified / NANOS_PER_SECOND) as u32
    }

    fn modified(&mut self, path: &str) -> u64 {
        self.stat(0, path).unwrap().modified
    }

    /// Reads the clock before the file's date, or after it.
    fn age(&mut self, path: &str, clock_first: bool) -> u64 {
        let before = clock_first.then(|| self.time(REALTIME));
        let modified = self.modified(path);
        before.unwrap_or_else(|| self.time(REALTIME)).checked_sub(modified).expect("the date is in the future")
    }

    fn save(&mut self, path: &str, contents: &str) {
        let fd = self.open(path, OpenFlags::CREAT | OpenFlags::TRUNC, WRITE).unwrap();
        self.fstat(fd).unwrap();
        self.write(fd, contents).unwrap();
        self.ctx.fd_close(fd).unwrap();
    }

    fn next_run(&mut self) {
        self.ctx = WasiCtx::builder().deterministic(true).preopen(self.host(""), "/").unwrap().build();
    }
}

/// Checks that the date which `run` gives is the same for the same text, and different for any other.
#[track_caller]
fn follows_the_text(run: impl Fn(&mut Guest, &str) -> u32) {
    let dates = || Vec::from_iter((0..10).map(|digit| run(&mut Guest::deterministic(), &format!("N={digit}00000"))));
    let first = dates();
    assert_eq!(BTreeSet::from_iter(&first).len(), 10, "{first:?}");
    assert_eq!(dates(), first);
}

#[test]
fn an_edit_between_runs_changes_the_date() {
    for padding in [0, 300_000] {
        follows_the_text(|guest, text| {
            guest.create("file", &[&"#".repeat(padding), text, &"#".repeat(padding)].concat());
            guest.date("file")
        });
    }
    follows_the_text(|guest, text| {
        symlink(text, guest.host("link")).unwrap();
        guest.date("link")
    });
    follows_the_text(|guest, text| {
        guest.create(&format!("dir/{text}"), "");
        guest.date("dir")
    });
}

#[test]
fn what_the_guest_writes_changes_the_date() {
    follows_the_text(|guest, text| {
        guest.save("file", text);
        guest.date("file")
    });
    follows_the_text(|guest, text| {
        guest.create("file", text);
        let (path, len) = guest.put("file");
        call!(guest.path_filestat_set_times(ROOT, 0, path, len, 0, 0, TimeFlags::MTIM_NOW.bits().into())).unwrap();
        guest.date("file")
    });
}

/// Each gives `file` the text, which is as long as what it holds.
const REWRITES: [fn(&mut Guest, &str); 5] = [
    |guest, text| guest.save("file", text),
    |guest, text| {
        guest.unlink("file").unwrap();
        guest.save("file", text);
    },
    |guest, text| {
        guest.save("new", text);
        guest.rename("new", "file").unwrap();
    },
    |guest, text| {
        let fd = guest.open("file", EXISTING, WRITE).unwrap();
        guest.write(fd, text).unwrap();
        guest.ctx.fd_close(fd).unwrap();
    },
    |guest, text| {
        let fd = guest.open("file", EXISTING, WRITE).unwrap();
        guest.ctx.fd_filestat_set_size(fd, 0).unwrap();
        guest.write(fd, text).unwrap();
        guest.ctx.fd_close(fd).unwrap();
    },
];

#[test]
fn a_rewritten_file_gets_another_second_in_this_run_or_the_next_and_is_still_fresh() {
    for (index, rewrite) in REWRITES.into_iter().enumerate() {
        for (is_one_run, clock_first) in [(false, false), (false, true), (true, false), (true, true)] {
            let mut guest = Guest::deterministic();
            guest.save("file", "N=?00000");
            let mut dates = BTreeSet::new();
            for digit in 0..10 {
                assert!(guest.age("file", clock_first) < MILLISECOND);
                assert!(dates.insert(guest.date("file")), "{index}, {is_one_run}, {clock_first}: {dates:?}");
                if !is_one_run {
                    guest.next_run();
                }
                rewrite(&mut guest, &format!("N={digit}00000"));
            }
        }
    }
}

#[test]
fn a_change_ages_with_the_clock() {
    for clock_first in [false, true] {
        let mut guest = Guest::deterministic();
        guest.save("old", "one");
        guest.fired(&[On::After(MONOTONIC, 10_000 * MILLISECOND)]);
        guest.save("new", "two");
        guest.save("newer", "three");
        let log = guest.open("log", OpenFlags::CREAT, WRITE).unwrap();
        guest.write(log, "open").unwrap();
        for _ in 0..2 {
            let ages = ["old", "new", "newer", "log", "."].map(|path| guest.age(path, clock_first) / MILLISECOND);
            assert_eq!(ages, [10_000, 0, 0, 0, 0]);
        }
        assert_eq!(guest.time(MONOTONIC) / MILLISECOND, 10_000);
    }
}

#[test]
fn replacing_a_caches_own_file_does_not_age_its_source() {
    for rewrite in REWRITES {
        let mut guest = Guest::deterministic();
        guest.create("file", "old\0code");
        guest.save("source", "text");
        guest.date("source");
        rewrite(&mut guest, "new\0code");
        assert!(guest.age("source", true) < MILLISECOND);
    }
}

#[test]
fn writing_new_files_does_not_move_the_clock_far() {
    let mut guest = Guest::deterministic();
    for name in ["a", "b", "c"] {
        guest.save(name, "text");
        guest.age(name, true);
    }
    assert!(guest.time(REALTIME) - EPOCH < MILLISECOND);
}

#[test]
fn an_edit_from_outside_during_the_run_changes_the_date() {
    for is_the_guests in [false, true] {
        follows_the_text(|guest, text| {
            if is_the_guests {
                guest.save("file", "N=?00000")
            } else {
                guest.create("file", "N=?00000")
            }
            guest.date("file");
            // A new size, so that a host with a coarse clock shows the edit too.
            guest.create("file", &format!("{text}\n"));
            guest.date("file")
        });
    }
}

#[test]
fn a_date_does_not_depend_on_the_hosts_times_or_the_way_of_asking() {
    let mut guest = Guest::deterministic();
    ["a", "b", "dir/c"].iter().for_each(|path| guest.create(path, "text"));
    File::open(guest.host("a")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let (read, write) = (guest.open("b", EXISTING, READ).unwrap(), guest.open("dir/c", EXISTING, WRITE).unwrap());
    let date = guest.stat(0, "a").unwrap().modified;
    assert_eq!([read, write].map(|fd| guest.fstat(fd).unwrap().modified), [date; 2]);
    assert!((1 << 60..EPOCH).contains(&date) && date.is_multiple_of(NANOS_PER_SECOND));
    assert_eq!(guest.read(read, 9).unwrap(), b"text");
    fails(guest.read(write, 1), Errno::BadF);
}

#[test]
fn a_later_change_is_newer_in_whatever_order_the_guest_asks() {
    let mut guest = Guest::deterministic();
    guest.create("given", "text");
    let names = Vec::from_iter((0..50).map(|i| i.to_string()));
    for name in &names {
        let fd = guest.open(name, OpenFlags::CREAT, WRITE).unwrap();
        guest.write(fd, name).unwrap();
    }
    let mut dates = Vec::from_iter(names.iter().rev().map(|name| guest.modified(name)));
    dates.push(guest.modified("given"));
    assert!(dates.is_sorted_by(|later, earlier| later > earlier), "{dates:?}");
    assert!(dates[0] < guest.time(REALTIME));
}

#[test]
fn every_kind_of_change_makes_a_file_or_its_directory_newer() {
    type Change = fn(&mut Guest, u32) -> Result;
    let changes: [(&str, Change); 12] = [
        ("file", |guest, fd| guest.write(fd, "x").map(drop)),
        ("file", |guest, fd| guest.ctx.fd_filestat_set_size(fd, 2)),
        ("file", |guest, fd| guest.ctx.fd_allocate(fd, 0, 9)),
        ("file", |guest, fd| guest.ctx.fd_filestat_set_times(fd, 0, 0, TimeFlags::MTIM_NOW.bits().into())),
        ("file", |guest, _| guest.open("file", OpenFlags::TRUNC, WRITE).map(drop)),
        (".", |guest, _| guest.mkdir("dir")),
        ("dir", |guest, _| guest.open("dir/new", OpenFlags::CREAT, READ).map(drop)),
        ("dir", |guest, _| guest.link(0, "file", "dir/twin")),
        ("dir", |guest, _| guest.symlink("twin", "dir/link")),
        ("dir", |guest, _| guest.unlink("dir/link")),
        ("dir", |guest, _| guest.rename("dir/new", "moved")),
        ("dir", |guest, _| guest.rename("moved", "dir/new")),
    ];
    let mut guest = Guest::deterministic();
    guest.create("file", "text");
    let fd = guest.open("file", EXISTING, WRITE).unwrap();
    let mut newest = guest.modified("file");
    for (index, (path, change)) in changes.into_iter().enumerate() {
        change(&mut guest, fd).unwrap();
        assert!(guest.modified(path) > newest, "change {index}");
        newest = guest.modified(path);
    }

    let before = ["file", "."].map(|path| guest.modified(path));
    guest.write(fd, "").unwrap();
    guest.open("file", OpenFlags::CREAT, WRITE).unwrap();
    guest.unlink("dir/twin").unwrap();
    assert_eq!(["file", "."].map(|path| guest.modified(path)), before);
}

#[test]
fn a_time_that_the_guest_sets_holds_until_the_next_write() {
    let mut guest = Guest::deterministic();
    let fd = guest.open("file", OpenFlags::CREAT, WRITE).unwrap();
    let now = guest.time(REALTIME);
    for time in [42, now] {
        guest.set_modified(0, "file", time).unwrap();
        assert_eq!(guest.fstat(fd).unwrap().modified, time);
        guest.write(fd, "x").unwrap();
        assert!(guest.fstat(fd).unwrap().modified > time);
    }
}

#[test]
fn what_an_earlier_run_wrote_is_dated_as_a_copy_of_it_is() {
    let mut guest = Guest::deterministic();
    guest.save("written", "text");
    guest.create("copy", "text");
    guest.next_run();
    assert_eq!(guest.modified("written"), guest.modified("copy"));
}

#[test]
fn holes_are_not_read_and_equal_the_zeros_that_fill_them() {
    let mut guest = Guest::deterministic();
    let sparse = |path, offset, text: &str| {
        let file = File::create(guest.host(path)).unwrap();
        file.write_all_at(text.as_bytes(), offset).unwrap();
        file.set_len(2 * offset).unwrap();
    };
    sparse("small", 1_000_000, "a");
    sparse("vast-a", 1 << 40, "a");
    sparse("vast-b", 1 << 40, "b");
    fs::write(guest.host("filled"), fs::read(guest.host("small")).unwrap()).unwrap();
    assert_eq!(guest.date("small"), guest.date("filled"));
    let fd = guest.open("vast-a", EXISTING, READ).unwrap();
    assert_ne!(guest.fstat(fd).unwrap().modified, guest.stat(0, "vast-b").unwrap().modified);
    assert_eq!(guest.seek(fd, 0, 1), Ok(0));
}

/// Reading a file of several blocks notices a cancellation, so a call that succeeds after one has not read it.
#[test]
fn a_file_is_read_once_and_that_can_be_cancelled() {
    let cancellation = Cancellation::new().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().deterministic(true).cancellation(&cancellation));
    ["known", "unknown"].iter().for_each(|path| guest.create(path, &"x".repeat(500_000)));
    let before = guest.date("known");
    cancellation.cancel();
    assert_eq!(guest.stat(0, "unknown"), Err(Error::Interrupted));
    assert_eq!(guest.date("known"), before);
    let fd = guest.open("known", EXISTING, WRITE).unwrap();
    guest.write(fd, "y").unwrap();
    assert!(guest.date("known") > before);
}

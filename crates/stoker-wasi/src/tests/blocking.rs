use std::fs::{self, File};
use std::io::{Read, Write, pipe};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::fs::{CWD, Mode, OFlags, fcntl_getfl, fcntl_setfl, mkfifoat};
use tempfile::TempDir;

use super::guest::*;
use crate::Cancellation;

/// Several times what a pipe holds.
const FLOOD: usize = 300_000;

/// Acts once the guest has had time to block. The tests hold whichever comes first.
fn soon<T: Send + 'static>(action: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::spawn(|| {
        thread::sleep(Duration::from_millis(20));
        action()
    })
}

fn make_fifo(path: &Path) {
    mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR).unwrap();
}

/// The reading and writing ends of a pipe, and of a named FIFO, which takes no `RWF_NOWAIT`.
fn channels() -> [(File, File); 2] {
    let (reader, writer) = pipe().unwrap();
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("fifo");
    make_fifo(&path);
    let _both_ends = File::options().read(true).write(true).open(&path).unwrap();
    let fifo = (File::open(&path).unwrap(), File::create(&path).unwrap());
    [(OwnedFd::from(reader).into(), OwnedFd::from(writer).into()), fifo]
}

fn cancellable() -> WasiCtxBuilder {
    let mut builder = WasiCtx::builder();
    builder.cancellation(&Cancellation::new().unwrap());
    builder
}

/// The error that ends `wait` when another thread cancels it.
fn cancelled<T>(builder: &mut WasiCtxBuilder, wait: impl FnOnce(&mut Guest) -> Result<T>) -> Option<Error> {
    let cancellation = Cancellation::new().unwrap();
    let mut guest = Guest::with(builder.cancellation(&cancellation));
    make_fifo(&guest.host("fifo"));
    soon(move || cancellation.cancel());
    wait(&mut guest).err()
}

#[test]
fn non_blocking_input_leaves_the_hosts_flags_alone() {
    let (reader, mut writer) = pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().stdin(reader.try_clone().unwrap()));
    guest.set_flags(0, FdFlags::NONBLOCK).unwrap();
    assert_eq!(guest.fdstat(0).unwrap().flags, FdFlags::NONBLOCK.bits());
    assert!(!fcntl_getfl(&reader).unwrap().contains(OFlags::NONBLOCK));
    fails(guest.read(0, 10), Errno::Again);
    writer.write_all(b"abc").unwrap();
    assert_eq!(guest.read(0, 10).unwrap(), b"abc");
    drop(writer);
    assert_eq!(guest.read(0, 10).unwrap(), b"");
}

#[test]
fn a_non_blocking_write_to_a_fifo_takes_what_fits() {
    let mut guest = Guest::new();
    make_fifo(&guest.host("fifo"));
    let fifo = guest.open_at(ROOT, FOLLOW, "fifo", EXISTING, READ | WRITE, FdFlags::NONBLOCK).unwrap();
    let written = guest.write(fifo, vec![7; FLOOD]).unwrap() as usize;
    assert!(0 < written && written < FLOOD);
    fails(guest.write(fifo, [7; 4096]), Errno::Again);
    assert_eq!(guest.read(fifo, FLOOD as u32).unwrap().len(), written);
}

#[test]
fn standard_output_and_error_block_even_for_a_guest_that_set_nonblock() {
    for builder in [WasiCtx::builder, cancellable] {
        for (fd, host_flags) in [(1, OFlags::empty()), (2, OFlags::empty()), (2, OFlags::NONBLOCK)] {
            for (mut reader, writer) in channels() {
                fcntl_setfl(&writer, host_flags).unwrap();
                let drain = soon(move || reader.read_to_end(&mut Vec::new()).unwrap());
                let [stdout, stderr] = [(); 2].map(|()| writer.try_clone().unwrap());
                let mut guest = Guest::with(builder().stdout(stdout).stderr(stderr));
                guest.set_flags(fd, FdFlags::NONBLOCK).unwrap();
                assert_eq!(guest.write(fd, vec![7; FLOOD]), Ok(FLOOD as u32));
                assert_eq!(fcntl_getfl(&writer).unwrap() & OFlags::NONBLOCK, host_flags);
                drop((guest, writer));
                assert_eq!(drain.join().unwrap(), FLOOD);
            }
        }
    }
}

#[test]
fn a_blocking_transfer_waits_whatever_the_hosts_flags() {
    let data: Vec<u8> = (0..FLOOD).map(|i| (i % 251) as u8).collect();
    for builder in [WasiCtx::builder, cancellable] {
        for flags in [OFlags::empty(), OFlags::NONBLOCK] {
            for (mut reader, writer) in channels() {
                fcntl_setfl(&writer, flags).unwrap();
                let drain = soon(move || {
                    let mut all = Vec::new();
                    reader.read_to_end(&mut all).map(|_| all)
                });
                assert_eq!(Guest::with(builder().stdout(writer)).write(1, &data), Ok(FLOOD as u32));
                assert!(drain.join().unwrap().unwrap() == data);
            }
            for (reader, mut writer) in channels() {
                fcntl_setfl(&reader, flags).unwrap();
                soon(move || writer.write_all(b"late"));
                assert_eq!(Guest::with(builder().stdin(reader)).read(0, 10).unwrap(), b"late");
            }
        }
    }
}

#[test]
fn a_fifo_waits_for_its_other_end() {
    for builder in [WasiCtx::builder, cancellable] {
        let mut guest = Guest::with(&mut builder());
        make_fifo(&guest.host("fifo"));
        fails(guest.open_at(ROOT, FOLLOW, "fifo", EXISTING, WRITE, FdFlags::NONBLOCK), Errno::NxIo);
        guest.set_modified(FOLLOW, "fifo", 1).unwrap();

        let path = guest.host("fifo");
        let writer = soon(|| fs::write(path, "in"));
        let fd = guest.open("fifo", EXISTING, READ).unwrap();
        assert_eq!(guest.read(fd, 10).unwrap(), b"in");
        writer.join().unwrap().unwrap();
        guest.ctx.fd_close(fd).unwrap();

        let path = guest.host("fifo");
        let reader = soon(|| fs::read(path));
        let fd = guest.open("fifo", EXISTING, WRITE).unwrap();
        guest.write(fd, "out").unwrap();
        guest.ctx.fd_close(fd).unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), b"out");
    }
}

#[test]
fn cancelling_ends_a_sleep_and_every_later_one() {
    let sleep_twice = |guest: &mut Guest| {
        guest.poll(&[On::After(MONOTONIC, u64::MAX)]).or_else(|_| guest.poll(&[On::At(REALTIME, u64::MAX)]))
    };
    assert_eq!(cancelled(&mut WasiCtx::builder(), sleep_twice), Some(Error::Interrupted));
}

#[test]
fn cancelling_ends_a_wait_for_a_standard_stream() {
    for (reader, writer) in channels() {
        for deterministic in [false, true] {
            let mut builder = WasiCtx::builder();
            builder.deterministic(deterministic).stdin(reader.try_clone().unwrap());
            assert_eq!(cancelled(&mut builder, |guest| guest.read(0, 1)), Some(Error::Interrupted));
        }
        let error = cancelled(WasiCtx::builder().stdin(reader.try_clone().unwrap()), |g| g.poll(&[On::Readable(0)]));
        assert_eq!(error, Some(Error::Interrupted));
        for flags in [FdFlags::empty(), FdFlags::NONBLOCK] {
            let flood = |guest: &mut Guest| guest.set_flags(1, flags).and_then(|()| guest.write(1, vec![0; FLOOD]));
            let error = cancelled(WasiCtx::builder().stdout(writer.try_clone().unwrap()), flood);
            assert_eq!(error, Some(Error::Interrupted));
        }
    }
}

#[test]
fn cancelling_ends_a_wait_for_a_fifo() {
    let waits: [fn(&mut Guest) -> Result; 3] = [
        |guest| guest.open("fifo", EXISTING, WRITE).map(drop),
        |guest| guest.open("fifo", EXISTING, READ).and_then(|fd| guest.read(fd, 1)).map(drop),
        |guest| {
            let fd = guest.open("fifo", EXISTING, READ | WRITE)?;
            guest.set_flags(fd, FdFlags::empty())?;
            guest.write(fd, vec![0; FLOOD]).map(drop)
        },
    ];
    for wait in waits {
        assert_eq!(cancelled(&mut WasiCtx::builder(), wait), Some(Error::Interrupted));
    }
}

#[test]
fn a_readable_descriptor_can_cancel() {
    for by_pipe in [true, false] {
        let (reader, mut writer) = pipe().unwrap();
        let cancellation = Cancellation::when_readable(reader.into()).unwrap();
        let mut guest = Guest::with(WasiCtx::builder().cancellation(&cancellation));
        assert_eq!(guest.fired(&[On::After(MONOTONIC, 1)]), [0]);
        if by_pipe {
            writer.write_all(b"x").unwrap()
        } else {
            cancellation.cancel()
        }
        assert_eq!(guest.poll(&[On::After(MONOTONIC, u64::MAX)]), Err(Error::Interrupted));
    }
}

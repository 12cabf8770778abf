use std::fs;
use std::os::unix::fs::MetadataExt;

use super::guest::*;

#[test]
fn open_flags_do_what_they_say() {
    let mut guest = Guest::new();
    fails(guest.open("file", EXISTING, READ), Errno::NoEnt);
    let file = guest.open("file", OpenFlags::CREAT | OpenFlags::EXCL, WRITE).unwrap();
    guest.write(file, "text").unwrap();
    fails(guest.read(file, 1), Errno::BadF);
    fails(guest.open("file", OpenFlags::CREAT | OpenFlags::EXCL, WRITE), Errno::Exist);
    fails(guest.open("file", OpenFlags::DIRECTORY, READ), Errno::NotDir);
    fails(guest.open("file/", EXISTING, READ), Errno::NotDir);
    fails(guest.open("new", OpenFlags::CREAT | OpenFlags::DIRECTORY, READ), Errno::Inval);
    fails(guest.open("file", OpenFlags::from_bits_retain(16), READ), Errno::Inval);
    fails(guest.open(".", EXISTING, WRITE), Errno::IsDir);
    fails(guest.open("", EXISTING, READ), Errno::NoEnt);
    fails(guest.open_at(file, FOLLOW, "below", EXISTING, READ, FdFlags::empty()), Errno::NotDir);
    guest.open("file", OpenFlags::CREAT, READ).unwrap();
    assert_eq!(guest.contents("file"), "text");
    guest.open_at(ROOT, FOLLOW, "file", OpenFlags::TRUNC, WRITE, FdFlags::APPEND).unwrap();
    assert_eq!(guest.contents("file"), "");
}

#[test]
fn a_file_that_is_truncated_to_be_read_cannot_be_written() {
    let mut guest = Guest::new();
    guest.create("file", "text");
    let file = guest.open("file", OpenFlags::TRUNC, READ).unwrap();
    fails(guest.write(file, "text"), Errno::BadF);
    assert_eq!(guest.contents("file"), "");
}

#[test]
fn a_guest_that_asks_for_no_rights_may_read_and_write_what_it_makes() {
    let mut guest = Guest::new();
    for how in [OpenFlags::CREAT, OpenFlags::TRUNC] {
        let made = guest.open("file", how, Rights::empty()).unwrap();
        assert_eq!(guest.write(made, "text"), Ok(4));
    }
    let file = guest.open("file", EXISTING, Rights::empty()).unwrap();
    assert_eq!(guest.read(file, 9).unwrap(), b"text");
    fails(guest.write(file, "text"), Errno::BadF);

    guest.ctx.fd_fdstat_set_rights(ROOT, (Rights::PATH_OPEN | Rights::PATH_CREATE_FILE).bits(), 0).unwrap();
    let file = guest.open("file", OpenFlags::CREAT, Rights::empty()).unwrap();
    fails(guest.read(file, 9), Errno::BadF);
    fails(guest.write(file, "text"), Errno::BadF);
}

#[test]
fn buffers_are_used_in_the_order_given() {
    let mut guest = Guest::new();
    let file = guest.open("file", OpenFlags::CREAT, READ | WRITE).unwrap();
    let (text, _) = guest.put("abcdef");
    let iovs = guest.iovecs(&[(text + 4, 2), (text, 0), (text, 4), (text + 1, 1)]);
    call!(guest.fd_write(file, iovs, 4, OUT)).unwrap();
    assert_eq!((guest.get(OUT), &*guest.contents("file")), (7u32, "efabcdb"));

    guest.seek(file, 0, 0).unwrap();
    let (buffer, _) = guest.put("........");
    let iovs = guest.iovecs(&[(buffer + 6, 2), (buffer, 0), (buffer, 2), (buffer + 2, 4)]);
    call!(guest.fd_read(file, iovs, 4, OUT)).unwrap();
    assert_eq!((guest.get(OUT), guest.bytes(buffer, 8)), (7u32, &b"abcdb.ef"[..]));
    assert_eq!(guest.read(file, 8).unwrap(), b"");
}

#[test]
fn positioned_transfers_leave_the_position() {
    let mut guest = Guest::new();
    guest.create("file", "0123456789");
    let file = guest.open("file", EXISTING, READ | WRITE).unwrap();
    guest.read(file, 2).unwrap();
    let buffers = [guest.put("ab"), guest.put("c")];
    let iovs = guest.iovecs(&buffers);
    call!(guest.fd_pwrite(file, iovs, 2, 8, OUT)).unwrap();
    assert_eq!((guest.get(OUT), &*guest.contents("file")), (3u32, "01234567abc"));
    call!(guest.fd_pread(file, iovs, 2, 4, OUT)).unwrap();
    assert_eq!([guest.bytes(buffers[0].0, 2), guest.bytes(buffers[1].0, 1)].concat(), b"456");
    // To some system calls, an offset of -1 means the position.
    fails(call!(guest.fd_pread(file, iovs, 2, u64::MAX, OUT)), Errno::Inval);
    fails(call!(guest.fd_pwrite(file, iovs, 2, u64::MAX, OUT)), Errno::Inval);
    call!(guest.fd_tell(file, OUT)).unwrap();
    assert_eq!(guest.get::<u64>(OUT), 2);
}

#[test]
fn seeking() {
    let mut guest = Guest::new();
    guest.create("file", "0123456789");
    let file = guest.open("file", EXISTING, READ).unwrap();
    assert_eq!(guest.seek(file, -3, 2), Ok(7));
    assert_eq!(guest.seek(file, -2, 1), Ok(5));
    for (offset, whence) in [(-1, 0), (-6, 1), (i64::MIN, 2), (0, 3)] {
        fails(guest.seek(file, offset, whence), Errno::Inval);
    }
    assert_eq!(guest.read(file, 2).unwrap(), b"56");
    assert_eq!(guest.seek(file, 1 << 33, 0), Ok(1 << 33));
    fails(guest.seek(ROOT, 0, 1), Errno::BadF);
    fails(guest.read(ROOT, 1), Errno::IsDir);
}

#[test]
fn appending_goes_to_the_end_whoever_moved_it() {
    let mut guest = Guest::new();
    let [first, second] =
        [(); 2].map(|()| guest.open_at(ROOT, FOLLOW, "log", OpenFlags::CREAT, WRITE, FdFlags::APPEND).unwrap());
    guest.write(first, "a").unwrap();
    guest.write(second, "b").unwrap();
    guest.seek(first, 0, 0).unwrap();
    guest.write(first, "c").unwrap();
    assert_eq!((guest.seek(first, 0, 1), &*guest.contents("log")), (Ok(3), "abc"));

    for (flags, expected) in [(FdFlags::empty(), "xbc"), (FdFlags::APPEND, "xbcx")] {
        guest.set_flags(first, flags).unwrap();
        guest.seek(first, 0, 0).unwrap();
        guest.write(first, "x").unwrap();
        assert_eq!(guest.contents("log"), expected);
    }
}

#[test]
fn sizing_and_flushing() {
    let mut guest = Guest::new();
    guest.create("file", "0123456789");
    let file = guest.open("file", EXISTING, WRITE).unwrap();
    guest.ctx.fd_filestat_set_size(file, 3).unwrap();
    guest.ctx.fd_allocate(file, 0, 1).unwrap();
    assert_eq!(guest.contents("file"), "012");
    guest.ctx.fd_allocate(file, 3, 2).unwrap();
    assert_eq!(guest.contents("file"), "012\0\0");
    fails(guest.ctx.fd_filestat_set_size(file, u64::MAX), Errno::Inval);
    fails(guest.ctx.fd_allocate(file, u64::MAX, 1), Errno::Inval);
    for advice in 0..6 {
        assert_eq!(guest.ctx.fd_advise(file, 0, 0, advice), Ok(()));
    }
    fails(guest.ctx.fd_advise(file, 0, 0, 6), Errno::Inval);
    for fd in [file, ROOT] {
        assert_eq!((guest.ctx.fd_sync(fd), guest.ctx.fd_datasync(fd)), (Ok(()), Ok(())));
    }
}

#[test]
fn metadata_is_the_hosts() {
    let mut guest = Guest::new();
    guest.create("dir/file", "text");
    let host = fs::metadata(guest.host("dir/file")).unwrap();
    let stat = guest.stat(FOLLOW, "dir/file").unwrap();
    assert_eq!((stat.device, stat.inode, stat.links, stat.size), (host.dev(), host.ino(), 1, 4));
    assert_eq!(stat.modified as i64, host.mtime() * 1_000_000_000 + host.mtime_nsec());
    assert_eq!(stat.filetype, Filetype::RegularFile as u8);
    let file = guest.open("dir/file", EXISTING, READ).unwrap();
    assert_eq!(guest.fstat(file), Ok(stat));
}

#[test]
fn times_are_set_one_by_one() {
    let mut guest = Guest::new();
    let file = guest.open("file", OpenFlags::CREAT, READ).unwrap();
    let mut set = |accessed, modified, flags: TimeFlags| {
        guest.ctx.fd_filestat_set_times(file, accessed, modified, flags.bits().into())?;
        guest.fstat(file).map(|stat| (stat.accessed, stat.modified))
    };
    assert_eq!(set(1_000_000_001, 2, TimeFlags::ATIM | TimeFlags::MTIM), Ok((1_000_000_001, 2)));
    assert_eq!(set(3, 4, TimeFlags::ATIM), Ok((3, 2)));
    fails(set(5, 6, TimeFlags::ATIM | TimeFlags::MTIM | TimeFlags::MTIM_NOW), Errno::Inval);
    assert!(matches!(set(7, 8, TimeFlags::MTIM_NOW), Ok((3, now)) if now > 1 << 60));
}

#[test]
fn a_time_before_1970_reads_as_zero() {
    let mut guest = Guest::new();
    let file = fs::File::create(guest.host("file")).unwrap();
    file.set_modified(std::time::UNIX_EPOCH - std::time::Duration::from_secs(5)).unwrap();
    assert_eq!(guest.stat(0, "file").unwrap().modified, 0);
}

/// RUSTSEC-2026-0314. Every file system keeps a time up to 2038, and some cut a later one down to that.
#[test]
fn the_latest_time_of_all_can_be_set() {
    let mut guest = Guest::new();
    guest.create("file", "");
    guest.set_modified(0, "file", u64::MAX).unwrap();
    assert!(guest.stat(0, "file").unwrap().modified >= i32::MAX as u64 * 1_000_000_000);
}

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;

use tempfile::{NamedTempFile, TempDir};

use super::guest::*;
use crate::p1::abi::Prestat;

#[test]
fn preopens_are_found_by_counting_from_three() {
    let first = TempDir::new().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().preopen(&first, ".").unwrap());
    for (fd, name) in [(3, "."), (4, "/sandbox")] {
        let name_len = name.len() as u32;
        call!(guest.fd_prestat_get(fd, OUT)).unwrap();
        assert_eq!((guest.memory[0], guest.get(OUT)), (0, Prestat { name_len }));
        fails(call!(guest.fd_prestat_dir_name(fd, 100, name_len - 1)), Errno::NameTooLong);
        call!(guest.fd_prestat_dir_name(fd, 100, name_len + 1)).unwrap();
        assert_eq!(guest.bytes(100, name_len + 1), [name.as_bytes(), b"\xaa"].concat());
    }
    let opened = guest.open(".", OpenFlags::DIRECTORY, READ).unwrap();
    for fd in [0, opened, opened + 1, u32::MAX] {
        fails(call!(guest.fd_prestat_get(fd, OUT)), Errno::BadF);
    }
    fails(call!(guest.fd_prestat_dir_name(opened, 100, 100)), Errno::NotDir);
    fails(call!(guest.fd_prestat_dir_name(opened + 1, 100, 100)), Errno::BadF);
}

#[test]
fn only_a_folder_can_be_preopened() {
    let guest = Guest::new();
    guest.create("file", "");
    let error = |path| WasiCtx::builder().preopen(guest.host(path), "/").unwrap_err().kind();
    assert_eq!((error("file"), error("missing")), (ErrorKind::NotADirectory, ErrorKind::NotFound));
}

#[test]
fn the_lowest_free_number_is_reused() {
    let mut guest = Guest::new();
    let open = |guest: &mut Guest| guest.open(".", EXISTING, READ).unwrap();
    assert_eq!([(); 3].map(|()| open(&mut guest)), [4, 5, 6]);
    for fd in [4, 1, 6] {
        guest.ctx.fd_close(fd).unwrap();
        fails(guest.ctx.fd_close(fd), Errno::BadF);
    }
    assert_eq!([(); 4].map(|()| open(&mut guest)), [1, 4, 6, 7]);
    assert!(rustix::fs::fstat(io::stdout().as_fd()).is_ok(), "the host's own stream stays open");
}

#[test]
fn renumbering_moves_a_descriptor_over_an_open_one() {
    let mut guest = Guest::new();
    let log = guest.open("log", OpenFlags::CREAT, WRITE).unwrap();
    fails(guest.ctx.fd_renumber(log, u32::MAX), Errno::BadF);
    fails(guest.ctx.fd_renumber(99, log), Errno::BadF);
    guest.ctx.fd_renumber(log, log).unwrap();
    guest.ctx.fd_renumber(log, 1).unwrap();
    fails(guest.write(log, "lost"), Errno::BadF);
    guest.write(1, "kept").unwrap();
    assert_eq!(guest.contents("log"), "kept");
}

#[test]
fn renumbering_closes_the_hosts_file_that_it_replaces() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut guest = Guest::with(WasiCtx::builder().stdout(writer));
    rustix::io::ioctl_fionbio(&reader, true).unwrap();
    let log = guest.open("log", OpenFlags::CREAT, WRITE).unwrap();
    guest.ctx.fd_renumber(log, 1).unwrap();
    assert_eq!(std::io::Read::read(&mut reader, &mut [0]).unwrap(), 0);
}

#[test]
fn a_standard_stream_hides_what_is_behind_it() {
    let (folder, log) = (TempDir::new().unwrap(), NamedTempFile::new().unwrap());
    let mut guest = Guest::with(WasiCtx::builder().stdin(File::open(&folder).unwrap()).stderr(log.reopen().unwrap()));
    assert_eq!(guest.write(2, "line"), Ok(4));
    assert_eq!(guest.fstat(2), Ok(Filestat::default()));
    assert_eq!(guest.fdstat(2).unwrap().filetype, Filetype::Unknown as u8);
    fails(guest.read(2, 1), Errno::BadF);
    fails(guest.write(0, "x"), Errno::BadF);
    fails(guest.seek(2, 0, 0), Errno::SPipe);
    fails(call!(guest.fd_pwrite(2, 0, 0, 0, OUT)), Errno::SPipe);
    fails(call!(guest.fd_pread(2, 0, 0, 0, OUT)), Errno::BadF);
    fails(guest.ctx.fd_filestat_set_size(2, 0), Errno::BadF);
    fails(guest.open_at(0, FOLLOW, "new", OpenFlags::CREAT, WRITE, FdFlags::empty()), Errno::BadF);
    fails(guest.readdir(0, 100, 0), Errno::BadF);
    assert_eq!(std::fs::read(&log).unwrap(), b"line");
}

#[test]
fn a_terminal_is_a_character_device_without_a_position() {
    use rustix::pty::{OpenptFlags, openpt};
    let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    let fdstat = Guest::with(WasiCtx::builder().stdout(terminal)).fdstat(1).unwrap();
    assert_eq!(fdstat.filetype, Filetype::CharacterDevice as u8);
    assert_eq!(fdstat.rights & (Rights::FD_SEEK | Rights::FD_TELL).bits(), 0);
}

#[test]
fn rights_suit_the_kind_of_file_and_its_access_mode() {
    let mut guest = Guest::new();
    let file = guest.open("file", OpenFlags::CREAT, READ).unwrap();
    let rights = Rights::from_bits_retain(guest.fdstat(file).unwrap().rights);
    assert!(rights.contains(READ | Rights::FD_SEEK) && !rights.intersects(WRITE | Rights::PATH_OPEN));
    let dir = guest.open(".", EXISTING, READ).unwrap();
    assert_eq!(guest.fdstat(dir), guest.fdstat(ROOT));
    let rights = Rights::from_bits_retain(guest.fdstat(dir).unwrap().rights);
    assert!(rights.contains(Rights::PATH_OPEN | Rights::FD_READDIR) && !rights.intersects(READ | Rights::FD_SEEK));
}

#[test]
fn a_dropped_right_is_gone_for_good() {
    let mut guest = Guest::new();
    let file = guest.open("file", OpenFlags::CREAT, READ | WRITE).unwrap();
    guest.ctx.fd_fdstat_set_rights(file, (READ | Rights::FD_TELL).bits(), 0).unwrap();
    fails(guest.write(file, "x"), Errno::BadF);
    fails(guest.seek(file, 1, 0), Errno::NotCapable);
    assert_eq!(guest.seek(file, 0, 1), Ok(0));
    fails(guest.ctx.fd_fdstat_set_rights(file, (READ | WRITE).bits(), 0), Errno::NotCapable);
}

#[test]
fn a_directory_passes_on_only_what_it_may() {
    let mut guest = Guest::new();
    guest.create("dir/file", "text");
    let read_only = Rights::PATH_OPEN | READ;
    guest.ctx.fd_fdstat_set_rights(ROOT, Rights::PATH_OPEN.bits(), read_only.bits()).unwrap();
    fails(guest.unlink("dir/file"), Errno::NotCapable);
    let dir = guest.open("dir", OpenFlags::DIRECTORY, Rights::all() - WRITE).unwrap();
    for (how, rights) in [(EXISTING, WRITE), (OpenFlags::TRUNC, READ), (OpenFlags::CREAT, READ)] {
        fails(guest.open_at(dir, FOLLOW, "file", how, rights, FdFlags::empty()), Errno::NotCapable);
    }
    let file = guest.open_at(dir, FOLLOW, "file", EXISTING, READ, FdFlags::empty()).unwrap();
    assert_eq!(guest.read(file, 9).unwrap(), b"text");
}

/// RUSTSEC-2026-0188.
#[test]
fn a_link_or_a_rename_needs_a_right_at_each_end() {
    let links = [Rights::PATH_LINK_SOURCE, Rights::PATH_LINK_TARGET];
    for right in links.into_iter().chain([Rights::PATH_RENAME_SOURCE, Rights::PATH_RENAME_TARGET]) {
        let mut guest = Guest::new();
        guest.create("file", "");
        let kept = guest.fdstat(ROOT).unwrap().rights & !right.bits();
        guest.ctx.fd_fdstat_set_rights(ROOT, kept, 0).unwrap();
        let (linked, renamed) = (guest.link(0, "file", "twin"), guest.rename("file", "moved"));
        let (refused, allowed) = if links.contains(&right) { (linked, renamed) } else { (renamed, linked) };
        fails(refused, Errno::NotCapable);
        allowed.unwrap();
    }
}

#[test]
fn synchronisation_flags_are_fixed_at_open() {
    let mut guest = Guest::new();
    let file = guest.open_at(ROOT, FOLLOW, "file", OpenFlags::CREAT, WRITE, FdFlags::DSYNC).unwrap();
    fails(guest.set_flags(file, FdFlags::SYNC), Errno::Inval);
    fails(guest.ctx.fd_fdstat_set_flags(file, 1 << 16), Errno::Inval);
    guest.set_flags(file, FdFlags::APPEND).unwrap();
    assert_eq!(guest.fdstat(file).unwrap().flags, (FdFlags::APPEND | FdFlags::DSYNC).bits());
}

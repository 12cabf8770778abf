use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;

use tempfile::TempDir;

use super::guest::*;

/// The guest's scratch folder, which comes after the read-only one at `ROOT`.
const WRITABLE: u32 = 4;

/// A guest whose first folder is read-only. That and its `sub` each hold `file`, `link` and `empty`.
fn guest(deterministic: bool) -> (Guest, TempDir) {
    let folder = TempDir::new().unwrap();
    for dir in [folder.path(), &folder.path().join("sub")] {
        fs::create_dir_all(dir.join("empty")).unwrap();
        fs::write(dir.join("file"), "text").unwrap();
        symlink("file", dir.join("link")).unwrap();
    }
    let guest = Guest::with(WasiCtx::builder().deterministic(deterministic).preopen_read_only(&folder, "/ro").unwrap());
    guest.create("file", "other");
    (guest, folder)
}

/// Each name beneath `path`, with its size and the time of its last change.
fn survey(path: &Path) -> Vec<String> {
    let metadata = path.symlink_metadata().unwrap();
    let mut all = vec![format!("{path:?} {} {}.{}", metadata.len(), metadata.ctime(), metadata.ctime_nsec())];
    if metadata.is_dir() {
        all.extend(fs::read_dir(path).unwrap().flat_map(|entry| survey(&entry.unwrap().path())));
    }
    all
}

fn try_to_change_names(guest: &mut Guest, dir: u32) {
    let [file, new, empty] = ["file", "new", "empty"].map(|name| guest.put(name));
    let now = TimeFlags::MTIM_NOW.bits().into();
    fails(call!(guest.path_create_directory(dir, new.0, new.1)), Errno::Perm);
    fails(call!(guest.path_remove_directory(dir, empty.0, empty.1)), Errno::Perm);
    fails(call!(guest.path_unlink_file(dir, file.0, file.1)), Errno::Perm);
    fails(call!(guest.path_symlink(file.0, file.1, dir, new.0, new.1)), Errno::Perm);
    fails(call!(guest.path_filestat_set_times(dir, 0, file.0, file.1, 0, 0, now)), Errno::Perm);
    fails(guest.ctx.fd_filestat_set_times(dir, 0, 0, now), Errno::Perm);
    for (from, to) in [(dir, dir), (dir, WRITABLE), (WRITABLE, dir)] {
        fails(call!(guest.path_rename(from, file.0, file.1, to, new.0, new.1)), Errno::Perm);
        fails(call!(guest.path_link(from, 0, file.0, file.1, to, new.0, new.1)), Errno::Perm);
    }
}

fn try_to_change_files(guest: &mut Guest, dir: u32) {
    let none = Rights::empty();
    let (create, truncate) = (OpenFlags::CREAT, OpenFlags::TRUNC);
    for path in ["file", "link", "new"] {
        for (how, rights) in [(EXISTING, WRITE), (create, READ), (create, none), (truncate, READ), (truncate, none)] {
            fails(guest.open_at(dir, FOLLOW, path, how, rights, FdFlags::empty()), Errno::Perm);
        }
    }
    for rights in [none, Rights::all() - WRITE] {
        let file = guest.open_at(dir, FOLLOW, "link", EXISTING, rights, FdFlags::APPEND).unwrap();
        fails(guest.write(file, "x"), Errno::BadF);
        fails(call!(guest.fd_pwrite(file, 0, 0, 0, OUT)), Errno::BadF);
        fails(guest.ctx.fd_filestat_set_size(file, 0), Errno::Perm);
        fails(guest.ctx.fd_allocate(file, 0, 9), Errno::Perm);
        fails(guest.ctx.fd_filestat_set_times(file, 0, 0, TimeFlags::MTIM.bits().into()), Errno::Perm);
        fails(guest.ctx.fd_fdstat_set_rights(file, WRITE.bits(), 0), Errno::NotCapable);
        guest.fstat(file).unwrap();
        guest.ctx.fd_close(file).unwrap();
    }
}

#[test]
fn nothing_changes_through_a_read_only_folder_or_what_is_opened_from_it() {
    for deterministic in [false, true] {
        let (mut guest, folder) = guest(deterministic);
        let before = survey(folder.path());
        let sub = guest.open("sub", OpenFlags::DIRECTORY, Rights::all() - WRITE).unwrap();
        let again = guest.open_at(sub, FOLLOW, ".", EXISTING, READ, FdFlags::empty()).unwrap();
        let renumbered = guest.open_at(WRITABLE, FOLLOW, ".", EXISTING, READ, FdFlags::empty()).unwrap();
        guest.ctx.fd_renumber(again, renumbered).unwrap();
        for dir in [ROOT, sub, renumbered] {
            try_to_change_names(&mut guest, dir);
            try_to_change_files(&mut guest, dir);
        }
        assert_eq!(survey(folder.path()), before);
        assert_eq!(fs::read_dir(guest.host("")).unwrap().count(), 1);
    }
}

#[test]
fn a_read_only_folder_can_be_read_and_leaves_the_others_writable() {
    let (mut guest, _folder) = guest(false);
    let file = guest.open("sub/link", EXISTING, READ).unwrap();
    assert_eq!(guest.seek(file, 1, 0), Ok(1));
    assert_eq!(guest.fired(&[On::Readable(file)]), [0]);
    assert_eq!(guest.read(file, 9).unwrap(), b"ext");
    assert_eq!(guest.ctx.fd_sync(file), Ok(()));
    assert_eq!(guest.readlink("link", 9).unwrap(), b"file");
    assert_eq!(guest.stat(FOLLOW, "link").unwrap().size, 4);
    assert_eq!(guest.list(ROOT, 1000).len(), 6);
    assert_eq!(guest.fdstat(ROOT), guest.fdstat(WRITABLE));

    let copy = guest.open_at(WRITABLE, FOLLOW, "copy", OpenFlags::CREAT, WRITE, FdFlags::empty()).unwrap();
    guest.write(copy, "text").unwrap();
    assert_eq!(guest.contents("copy"), "text");
}

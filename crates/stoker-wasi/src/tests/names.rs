use super::guest::*;

#[test]
fn directories_are_made_and_removed() {
    let mut guest = Guest::new();
    guest.mkdir("a").unwrap();
    guest.mkdir("a//b/").unwrap();
    assert!(guest.host("a/b").is_dir());
    for existing in ["a", "a/", ".", "a/.", "a/b/.."] {
        fails(guest.mkdir(existing), Errno::Exist);
    }
    fails(guest.mkdir("x/y"), Errno::NoEnt);
    fails(guest.mkdir(""), Errno::NoEnt);
    fails(guest.rmdir("a"), Errno::NotEmpty);
    fails(guest.rmdir("a/b/."), Errno::Inval);
    fails(guest.unlink("a/b"), Errno::IsDir);
    guest.rmdir("a/b//").unwrap();
    guest.rmdir("a").unwrap();
    assert!(!guest.host("a").exists());
}

#[test]
fn a_trailing_slash_demands_a_directory() {
    let mut guest = Guest::new();
    guest.create("file", "text");
    fails(guest.stat(0, "file/"), Errno::NotDir);
    fails(guest.set_modified(0, "file/", 1), Errno::NotDir);
    fails(guest.unlink("file/"), Errno::NotDir);
    fails(guest.rmdir("file/"), Errno::NotDir);
    fails(guest.rename("file/", "new"), Errno::NotDir);
    fails(guest.rename("file", "new/"), Errno::NotDir);
    fails(guest.link(0, "file/", "new"), Errno::NotDir);
    fails(guest.link(0, "file", "new/"), Errno::NoEnt);
    fails(guest.symlink("file", "new/"), Errno::NoEnt);
    fails(guest.open("new/", OpenFlags::CREAT, WRITE), Errno::IsDir);
    assert_eq!(guest.list(ROOT, 100).len(), 3);
}

#[test]
fn a_trailing_slash_does_not_remove_through_a_link() {
    let mut guest = Guest::new();
    guest.mkdir("dir").unwrap();
    guest.symlink("dir", "link").unwrap();
    fails(guest.rmdir("link/"), Errno::NotDir);
    fails(guest.unlink("link/"), Errno::NotDir);
    fails(guest.rename("link/", "new"), Errno::NotDir);
    assert_eq!(guest.stat(0, "link/").unwrap().filetype, Filetype::Directory as u8);
}

#[test]
fn renaming_replaces_like_with_like() {
    let mut guest = Guest::new();
    guest.create("old", "old");
    guest.create("full/file", "replaced");
    guest.mkdir("empty").unwrap();
    let replaced = guest.open("full/file", EXISTING, READ).unwrap();
    fails(guest.rename("old", "empty"), Errno::IsDir);
    fails(guest.rename("empty", "old"), Errno::NotDir);
    fails(guest.rename("empty", "full"), Errno::NotEmpty);
    fails(guest.rename("full", "full/inside"), Errno::Inval);
    fails(guest.rename("missing", "old"), Errno::NoEnt);
    guest.rename("old", "old").unwrap();
    guest.rename("old", "full/file").unwrap();
    guest.rename("full/", "empty/").unwrap();
    assert_eq!(guest.contents("empty/file"), "old");
    assert_eq!(guest.read(replaced, 20).unwrap(), b"replaced");
}

#[test]
fn a_descriptor_follows_its_directory_through_a_rename() {
    let mut guest = Guest::new();
    guest.create("before/file", "text");
    let dir = guest.open("before", OpenFlags::DIRECTORY, READ).unwrap();
    guest.rename("before", "after").unwrap();
    let (name, len) = guest.put("file");
    call!(guest.path_rename(dir, name, len, ROOT, name, len)).unwrap();
    assert_eq!(guest.contents("file"), "text");
}

#[test]
fn hard_links_share_a_file() {
    let mut guest = Guest::new();
    guest.create("dir/file", "text");
    guest.link(0, "dir/file", "twin").unwrap();
    assert_eq!(guest.stat(0, "twin"), guest.stat(0, "dir/file"));
    assert_eq!(guest.stat(0, "twin").unwrap().links, 2);
    fails(guest.link(0, "dir/file", "twin"), Errno::Exist);
    fails(guest.link(0, "dir", "new"), Errno::Perm);
    fails(guest.link(FOLLOW, "twin", "new"), Errno::Inval);
}

#[test]
fn symbolic_links_are_followed_only_on_request() {
    let mut guest = Guest::new();
    guest.create("dir/file", "text");
    guest.symlink("dir/file", "link").unwrap();
    guest.symlink("../dir", "dir/self").unwrap();
    assert_eq!(guest.stat(0, "link").unwrap().filetype, Filetype::SymbolicLink as u8);
    assert_eq!(guest.stat(FOLLOW, "link"), guest.stat(0, "dir/self/file"));
    fails(guest.open_at(ROOT, 0, "link", EXISTING, READ, FdFlags::empty()), Errno::Loop);
    for (path, how) in [("dir/self", OpenFlags::DIRECTORY), ("dir/self/", EXISTING)] {
        let dir = guest.open(path, how, READ).unwrap();
        assert_eq!(guest.list(dir, 100).len(), 4);
    }

    guest.set_modified(0, "link", 1).unwrap();
    guest.set_modified(FOLLOW, "link", 2).unwrap();
    assert_eq!([0, FOLLOW].map(|lookup| guest.stat(lookup, "link").unwrap().modified), [1, 2]);
    guest.unlink("link").unwrap();
    assert_eq!(guest.contents("dir/file"), "text");
}

#[test]
fn dangling_and_looping_links() {
    let mut guest = Guest::new();
    guest.symlink("loop", "loop").unwrap();
    guest.symlink("target", "dangling").unwrap();
    fails(guest.stat(FOLLOW, "loop"), Errno::Loop);
    fails(guest.stat(FOLLOW, "dangling"), Errno::NoEnt);
    fails(guest.open("dangling", OpenFlags::CREAT | OpenFlags::EXCL, WRITE), Errno::Exist);
    guest.open("dangling", OpenFlags::CREAT, WRITE).unwrap();
    assert!(guest.host("target").is_file());
}

#[test]
fn readlink_cuts_the_target_to_fit() {
    let mut guest = Guest::new();
    guest.symlink("some/target", "link").unwrap();
    assert_eq!(guest.readlink("link", 100).unwrap(), b"some/target");
    assert_eq!(guest.readlink("link", 4).unwrap(), b"some");
    fails(guest.readlink(".", 100), Errno::Inval);
    fails(guest.readlink("missing", 100), Errno::NoEnt);
}

#[test]
fn a_path_is_any_bytes_but_nul() {
    let mut guest = Guest::new();
    guest.open(b"\xff\xfe", OpenFlags::CREAT, WRITE).unwrap();
    assert_eq!(guest.list(ROOT, 100)[2].1.name_len, 2);
    fails(guest.open("a\0b", OpenFlags::CREAT, WRITE), Errno::Inval);
    fails(guest.open("a/".repeat(2048), EXISTING, READ), Errno::NameTooLong);
}

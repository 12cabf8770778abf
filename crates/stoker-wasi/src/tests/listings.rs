use super::guest::*;

fn names(entries: &[(String, Dirent)]) -> Vec<&str> {
    entries.iter().map(|(name, _)| name.as_str()).collect()
}

#[test]
fn entries_agree_with_stat() {
    let mut guest = Guest::new();
    guest.create("dir/file", "");
    guest.create("file", "");
    guest.symlink("dir", "link").unwrap();
    let entries = guest.list(ROOT, 1000);
    assert_eq!((entries.len(), &names(&entries)[..2]), (5, &[".", ".."][..]));
    for (name, entry) in entries {
        let stat = guest.stat(0, if name == ".." { "." } else { &name }).unwrap();
        assert_eq!((entry.inode, entry.filetype), (stat.inode, stat.filetype), "{name}");
    }
}

#[test]
fn a_short_buffer_gets_a_prefix_of_the_listing() {
    let mut guest = Guest::new();
    guest.create("a-rather-long-name", "");
    call!(guest.fd_readdir(ROOT, 1000, 1000, 0, OUT)).unwrap();
    let whole = guest.bytes(1000, guest.get(OUT)).to_vec();
    assert_eq!(whole.len(), 3 * 24 + 1 + 2 + 18);
    for len in 0..whole.len() as u32 {
        call!(guest.fd_readdir(ROOT, 3001, len, 0, OUT)).unwrap();
        assert_eq!(guest.get::<u32>(OUT), len);
        assert_eq!(guest.bytes(3001, len + 1), [&whole[..len as usize], b"\xaa"].concat());
    }
}

#[test]
fn a_big_folder_lists_the_same_through_any_buffer() {
    let mut guest = Guest::new();
    let mut expected: Vec<_> = (0..3000).map(|i| format!("file-{i}")).collect();
    expected.iter().for_each(|name| guest.create(name, ""));
    let entries = guest.list(ROOT, 200_000);
    for len in [33, 64, 4096] {
        assert_eq!(guest.list(ROOT, len), entries);
    }
    let mut found = names(&entries[2..]);
    found.sort_unstable();
    expected.sort_unstable();
    assert_eq!(found, expected);
}

#[test]
fn a_cookie_resumes_anywhere_and_on_a_fresh_descriptor() {
    let mut guest = Guest::new();
    ["a", "b", "c"].iter().for_each(|name| guest.create(name, ""));
    let entries = guest.list(ROOT, 1000);
    let fresh = guest.open(".", OpenFlags::DIRECTORY, READ).unwrap();
    for i in [3, 0, 4, 2] {
        assert_eq!(guest.readdir(fresh, 1000, entries[i].1.next).unwrap().0, entries[i + 1..]);
    }
    assert_eq!(guest.readdir(fresh, 1000, u64::MAX), Ok((vec![], false)));
}

#[test]
fn removing_entries_while_listing_skips_none() {
    let mut guest = Guest::new();
    (0..50).for_each(|i| guest.create(&format!("{i:02}"), ""));
    let mut cookie = 2;
    while let [(name, entry)] = &guest.readdir(ROOT, 30, cookie).unwrap().0[..] {
        guest.unlink(name).unwrap();
        cookie = entry.next;
    }
    assert_eq!(names(&guest.list(ROOT, 1000)), [".", ".."]);
}

#[test]
fn only_rewinding_reads_the_directory_again() {
    let mut guest = Guest::new();
    guest.list(ROOT, 1000);
    guest.create("late", "");
    assert_eq!(names(&guest.readdir(ROOT, 1000, 1).unwrap().0), [".."]);
    assert_eq!(names(&guest.list(ROOT, 1000)), [".", "..", "late"]);
}

#[test]
fn a_removed_directory_is_empty_and_a_file_is_no_directory() {
    let mut guest = Guest::new();
    guest.mkdir("dir").unwrap();
    let dir = guest.open("dir", EXISTING, READ).unwrap();
    guest.rmdir("dir").unwrap();
    assert_eq!(names(&guest.list(dir, 1000)), [".", ".."]);
    let file = guest.open("file", OpenFlags::CREAT, READ).unwrap();
    fails(guest.readdir(file, 1000, 0), Errno::NotDir);
}

//! Each test has a folder `outside` beside the preopened one, and checks that the guest can neither see nor change it.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use proptest::prelude::*;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::guest::*;

fn guest_with_ways_out() -> Guest {
    let guest = Guest::new();
    guest.create("../outside/secret", "secret");
    guest.create("dir/file", "");
    symlink("..", guest.host("up")).unwrap();
    symlink("../../outside", guest.host("dir/out")).unwrap();
    symlink(guest.host("../outside"), guest.host("absolute")).unwrap();
    symlink("../outside/secret", guest.host("secret")).unwrap();
    symlink("../outside/new", guest.host("dangling")).unwrap();
    symlink("up/", guest.host("slashed")).unwrap();
    symlink("dir/out/.", guest.host("dotted")).unwrap();
    guest
}

/// The inode and change time of everything outside, which any change to it would move.
fn outside(guest: &Guest) -> [(u64, i64, i64); 3] {
    ["..", "../outside", "../outside/secret"].map(|path| {
        let metadata = fs::metadata(guest.host(path)).unwrap();
        (metadata.ino(), metadata.ctime(), metadata.ctime_nsec())
    })
}

/// Every operation that looks through a final link.
fn through_links(guest: &mut Guest, path: &str) -> [Result; 5] {
    [
        guest.open(path, EXISTING, READ).map(drop),
        guest.open(path, OpenFlags::DIRECTORY, READ).map(drop),
        guest.stat(FOLLOW, path).map(drop),
        guest.set_modified(FOLLOW, path, 1),
        guest.open(path.trim_end_matches('/'), OpenFlags::CREAT | OpenFlags::TRUNC, WRITE).map(drop),
    ]
}

/// Every operation that stops at one.
fn on_names(guest: &mut Guest, path: &str) -> [Result; 11] {
    [
        guest.stat(0, path).map(drop),
        guest.set_modified(0, path, 1),
        guest.readlink(path, 100).map(drop),
        guest.link(0, path, "linked"),
        guest.link(0, "dir/file", path),
        guest.symlink("target", path),
        guest.mkdir(path),
        guest.rename(path, "moved"),
        guest.rename("dir/file", path),
        guest.rmdir(path),
        guest.unlink(path),
    ]
}

#[test]
fn no_operation_takes_a_path_that_leads_out() {
    let mut guest = guest_with_ways_out();
    let before = outside(&guest);
    let absolute = guest.host("../outside/secret").to_str().unwrap().to_owned();
    let paths = ["..", "../", "dir/../..", "../root/dir", "up/outside", "dir/out/secret", "absolute/new", &absolute];
    for path in paths {
        for result in through_links(&mut guest, path).into_iter().chain(on_names(&mut guest, path)) {
            assert_eq!(result, Err(Errno::Perm.into()), "{path}");
        }
    }
    assert_eq!(outside(&guest), before);
}

#[test]
fn a_final_link_is_not_followed_out() {
    let mut guest = guest_with_ways_out();
    let before = outside(&guest);
    for path in ["up", "dir/out", "absolute", "secret", "dangling", "slashed", "dotted"] {
        let [lookups @ .., creation] = through_links(&mut guest, path);
        assert_eq!(lookups.map(Result::unwrap_err), [(); 4].map(|()| Errno::Perm.into()), "{path}");
        // What can only be a directory may be refused for that first.
        assert!(creation.is_err_and(|error| error == Errno::Perm.into() || ["slashed", "dotted"].contains(&path)));
        // With a trailing slash, the kernel would follow the link unasked.
        let path = format!("{path}/");
        fails(guest.stat(0, &path), Errno::Perm);
        fails(guest.set_modified(0, &path, 1), Errno::Perm);
        fails(guest.readlink(&path, 100), Errno::Perm);
        fails(guest.link(0, &path, "linked"), Errno::Perm);
        fails(guest.rename(&path, "moved"), Errno::NotDir);
        fails(guest.rmdir(&path), Errno::NotDir);
    }
    assert_eq!(outside(&guest), before);
}

#[test]
fn absolute_targets_are_neither_made_nor_shown() {
    let mut guest = guest_with_ways_out();
    fails(guest.symlink("/anywhere", "link"), Errno::Perm);
    fails(guest.readlink("absolute", 100), Errno::Perm);
}

#[test]
fn an_opened_directory_is_a_sandbox_of_its_own() {
    let mut guest = guest_with_ways_out();
    let dir = guest.open("dir", OpenFlags::DIRECTORY, READ).unwrap();
    fails(guest.open_at(dir, FOLLOW, "..", EXISTING, READ, FdFlags::empty()), Errno::Perm);
}

/// Some containers refuse that call, and a path is then walked a component at a time. Wasmtime's CVE-2026-115392 was a way
/// out of that walk, by trailing slashes. The filter binds only this test's thread.
#[test]
fn the_same_holds_without_openat2() {
    let (calls, refusal) = ([(libc::SYS_openat2, Vec::new())].into(), SeccompAction::Errno(libc::EPERM as u32));
    let filter =
        SeccompFilter::new(calls, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into().unwrap()).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
    guest_with_ways_out().open("dir/../dir/file", EXISTING, READ).unwrap();
    no_operation_takes_a_path_that_leads_out();
    a_final_link_is_not_followed_out();
    no_mixture_of_components_leads_out();
}

proptest! {
    #[test]
    fn no_mixture_of_components_leads_out(
        paths in prop::collection::vec(r"((\.|\.\.|dir|up|out|outside|secret|dangling|moved|slashed|dotted)/{1,2}){0,3}(\.\.?|dir|up|out|secret|absolute|slashed|dotted)/?", 1..4)
    ) {
        let mut guest = guest_with_ways_out();
        let before = outside(&guest);
        for path in paths {
            for stat in [0, FOLLOW].map(|lookup| guest.stat(lookup, &path)).into_iter().flatten() {
                prop_assert!(before.iter().all(|&(inode, ..)| inode != stat.inode));
            }
            let _ = (through_links(&mut guest, &path), on_names(&mut guest, &path));
        }
        prop_assert_eq!(outside(&guest), before);
    }
}

//! No call leaves a folder, or changes one that is read-only.

use std::fs;
use std::os::unix::fs::symlink;

use stoker_wasi::WasiCtx;

use crate::guest::{Folder, Guest, call, get};

#[test]
fn no_path_leads_out() {
    let folder = Folder::with(&["secret", "outside/secret", "root/a"]);
    symlink("../outside", folder.path("root/up")).unwrap();
    symlink("../outside/", folder.path("root/slash")).unwrap();
    symlink(folder.path("outside"), folder.path("root/absolute")).unwrap();
    let mut guest = Guest::new(WasiCtx::builder().preopen(folder.path("root"), "/").unwrap());
    let [root] = get!(guest."get-directories()");
    let absolute = folder.path("secret").display().to_string();

    for path in ["../secret", "up/secret", "slash/secret", "absolute/secret", "./../root/a", &absolute] {
        for call in [
            format!(r#"open-at({root}, {{symlink-follow}}, "{path}", {{create, truncate}}, {{write}})"#),
            format!(r#"stat-at({root}, {{}}, "{path}")"#),
            format!(r#"metadata-hash-at({root}, {{}}, "{path}")"#),
            format!(r#"set-times-at({root}, {{}}, "{path}", now, now)"#),
            format!(r#"create-directory-at({root}, "{path}")"#),
            format!(r#"remove-directory-at({root}, "{path}")"#),
            format!(r#"unlink-file-at({root}, "{path}")"#),
            format!(r#"readlink-at({root}, "{path}")"#),
            format!(r#"symlink-at({root}, "a", "{path}")"#),
            format!(r#"rename-at({root}, "{path}", {root}, "b")"#),
            format!(r#"rename-at({root}, "a", {root}, "{path}")"#),
            format!(r#"link-at({root}, {{}}, "{path}", {root}, "b")"#),
            format!(r#"link-at({root}, {{}}, "a", {root}, "{path}")"#),
        ] {
            call!(guest."descriptor-{call}" => "err(not-permitted)");
        }
    }
    // A trailing slash makes the kernel follow a link, whatever the flags say.
    for path in ["up/", "slash/", "up/.", "absolute//", ".."] {
        call!(guest.r#"descriptor-open-at({root}, {{}}, "{path}", {{directory}}, {{read}})"# => "err(not-permitted)");
        call!(guest.r#"descriptor-stat-at({root}, {{}}, "{path}")"# => "err(not-permitted)");
        call!(guest.r#"descriptor-set-times-at({root}, {{}}, "{path}", now, now)"# => "err(not-permitted)");
    }
    call!(guest.r#"descriptor-readlink-at({root}, "absolute")"# => "err(not-permitted)");
    call!(guest.r#"descriptor-symlink-at({root}, "/", "b")"# => "err(not-permitted)");
    assert_eq!((folder.read("secret"), folder.read("outside/secret")), ("secret".into(), "outside/secret".into()));
}

#[test]
fn nothing_changes_through_a_read_only_folder() {
    let folder = Folder::with(&["ro/a", "ro/d/a", "rw/b"]);
    let modified =
        || ["ro", "ro/a", "ro/d", "ro/d/a"].map(|it| fs::metadata(folder.path(it)).unwrap().modified().unwrap());
    let before = modified();
    let mut builder = WasiCtx::builder();
    builder.preopen_read_only(folder.path("ro"), "ro").unwrap().preopen(folder.path("rw"), "rw").unwrap();
    let mut guest = Guest::new(&mut builder);
    let [top, writable] = get!(guest."get-directories()");
    let [inner] = get!(guest.r#"descriptor-open-at({top}, {{}}, "d", {{directory}}, {{read, mutate-directory}})"#);

    for dir in [top, inner] {
        call!(guest."descriptor-get-flags({dir})" => "ok({{read}})");
        let [file] = get!(guest.r#"descriptor-open-at({dir}, {{}}, "a", {{}}, {{read}})"#);
        call!(guest."descriptor-read({file}, 1, 0)" => "ok(([114], false))");
        for call in [
            format!(r#"open-at({dir}, {{}}, "a", {{truncate}}, {{read}})"#),
            format!(r#"open-at({dir}, {{}}, "new", {{create}}, {{}})"#),
            format!(r#"open-at({dir}, {{}}, "a", {{}}, {{write}})"#),
            format!(r#"create-directory-at({dir}, "new")"#),
            format!(r#"remove-directory-at({dir}, "d")"#),
            format!(r#"unlink-file-at({dir}, "a")"#),
            format!(r#"symlink-at({dir}, "a", "new")"#),
            format!(r#"set-times-at({dir}, {{}}, "a", now, now)"#),
            format!(r#"rename-at({dir}, "a", {writable}, "new")"#),
            format!(r#"rename-at({writable}, "b", {dir}, "a")"#),
            format!(r#"link-at({dir}, {{}}, "a", {writable}, "new")"#),
            format!(r#"link-at({writable}, {{}}, "b", {dir}, "new")"#),
            format!("set-times({dir}, now, now)"),
            format!("set-times({file}, now, now)"),
            format!("set-size({file}, 0)"),
            format!("write({file}, [1], 0)"),
            format!("write-via-stream({file}, 0)"),
            format!("append-via-stream({file})"),
        ] {
            call!(guest."descriptor-{call}" => "err(not-permitted)");
        }
    }
    assert_eq!((modified(), folder.read("ro/a")), (before, "ro/a".into()));
    assert!(!folder.path("rw/new").exists());
}

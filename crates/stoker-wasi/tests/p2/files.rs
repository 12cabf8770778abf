//! Files, directories and their metadata.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;

use rustix::fs::{CWD, FileType, Mode, mknodat};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use stoker_wasi::WasiCtx;

use crate::guest::{Folder, MAX, bytes, call, get, numbers};

#[test]
fn streams_have_positions_of_their_own_and_outlive_their_descriptor() {
    let folder = Folder::with(&["abcd"]);
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    let [file] = get!(guest.r#"descriptor-open-at({root}, {{}}, "abcd", {{}}, {{read, write}})"#);
    let [input] = get!(guest."descriptor-read-via-stream({file}, 2)");
    let [output] = get!(guest."descriptor-write-via-stream({file}, 1)");
    let [end] = get!(guest."descriptor-append-via-stream({file})");
    call!(guest."descriptor-drop({file})");
    for (stream, text) in [(output, "B"), (end, "e"), (output, "C"), (end, "f")] {
        let text = bytes(text);
        call!(guest."output-stream-write({stream}, {text})" => "ok");
    }
    assert_eq!(folder.read("abcd"), "aBCdef");
    guest.wait("input-stream", input);
    call!(guest."input-stream-read({input}, 1)" => "ok([67])");
    call!(guest."input-stream-read({input}, 9)" => "ok([100, 101, 102])");
    call!(guest."input-stream-read({input}, 9)" => "err(closed)");
}

/// The filter binds only this test's thread. An emulator may refuse the filter, and is what the test stands for.
#[test]
fn streams_append_without_pwritev2() {
    let (calls, refusal) = ([(libc::SYS_pwritev2, Vec::new())].into(), SeccompAction::Errno(libc::ENOSYS as u32));
    let arch = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(calls, SeccompAction::Allow, refusal, arch).unwrap();
    let _ = seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap());
    streams_have_positions_of_their_own_and_outlive_their_descriptor();
}

#[test]
fn a_descriptor_reads_and_writes_at_an_offset() {
    let folder = Folder::with(&[]);
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    let [file] = get!(guest.r#"descriptor-open-at({root}, {{}}, "a", {{create, exclusive}}, {{read, write}})"#);
    call!(guest."descriptor-write({file}, [7], 2)" => "ok(1)");
    call!(guest."descriptor-read({file}, {MAX}, 1)" => "ok(([0, 7], false))");
    call!(guest."descriptor-read({file}, 0, 1)" => "ok(([], false))");
    call!(guest."descriptor-read({file}, 1, 3)" => "ok(([], true))");
    call!(guest."descriptor-set-size({file}, 1)" => "ok");
    call!(guest."descriptor-advise({file}, 0, 0, sequential)" => "ok");
    call!(guest."descriptor-sync({file})" => "ok");
    call!(guest."descriptor-sync-data({root})" => "ok");
    assert_eq!(folder.read("a"), "\0");
}

#[test]
fn offsets_sizes_and_times_that_overflow_are_errors() {
    let folder = Folder::with(&["a"]);
    for deterministic in [false, true] {
        let (mut guest, root) = folder.guest(WasiCtx::builder().deterministic(deterministic));
        let [file] = get!(guest.r#"descriptor-open-at({root}, {{}}, "a", {{}}, {{read, write}})"#);
        call!(guest."descriptor-stat({file})");
        call!(guest."descriptor-read({file}, {MAX}, {MAX})" => "err(invalid)");
        call!(guest."descriptor-write({file}, [1], {MAX})" => "err(invalid)");
        call!(guest."descriptor-set-size({file}, {MAX})" => "err(invalid)");
        call!(guest."descriptor-advise({file}, {MAX}, {MAX}, normal)" => "err(invalid)");
        let [output] = get!(guest."descriptor-write-via-stream({file}, {MAX})");
        let error = numbers(&call!(guest."output-stream-write({output}, [1])"))[0];
        call!(guest."filesystem-error-code({error})" => "some(invalid)");
        for time in [format!("{MAX}, nanoseconds: 4294967295"), "18446744073, nanoseconds: 999999999".into()] {
            let time = format!("timestamp({{seconds: {time}}})");
            call!(guest."descriptor-set-times({file}, {time}, now)" => "err(overflow)");
            call!(guest.r#"descriptor-set-times-at({root}, {{}}, "a", no-change, {time})"# => "err(overflow)");
        }
        assert_eq!(folder.read("a"), "a");
    }
}

#[test]
fn a_descriptor_does_only_what_it_was_opened_for() {
    let folder = Folder::with(&["a", "d/b"]);
    // A deterministic run opens a file to read it too, for its own ends.
    let (mut guest, root) = folder.guest(WasiCtx::builder().deterministic(true));
    let [reader] = get!(guest.r#"descriptor-open-at({root}, {{}}, "a", {{}}, {{}})"#);
    let [writer] = get!(guest.r#"descriptor-open-at({root}, {{}}, "a", {{}}, {{write, data-integrity-sync}})"#);
    call!(guest."descriptor-get-flags({reader})" => "ok({{read}})");
    call!(guest."descriptor-get-flags({writer})" => "ok({{write, data-integrity-sync}})");
    call!(guest."descriptor-get-flags({root})" => "ok({{read, mutate-directory}})");
    call!(guest."descriptor-read({writer}, 1, 0)" => "err(bad-descriptor)");
    call!(guest."descriptor-write({reader}, [1], 0)" => "err(bad-descriptor)");
    // A stream in the wrong direction can be polled, and fails when it is used.
    let [input] = get!(guest."descriptor-read-via-stream({writer}, 0)");
    let [output] = get!(guest."descriptor-append-via-stream({reader})");
    guest.wait("input-stream", input);
    guest.wait("output-stream", output);
    for failure in [call!(guest."input-stream-read({input}, 1)"), call!(guest."output-stream-write({output}, [1])")] {
        assert!(failure.starts_with("err(last-operation-failed("), "{failure}");
        let error = numbers(&failure)[0];
        call!(guest."filesystem-error-code({error})" => "some(bad-descriptor)");
    }
    call!(guest."descriptor-read-via-stream({root}, 0)" => "err(is-directory)");
    call!(guest."descriptor-set-size({root}, 0)" => "err(bad-descriptor)");
    call!(guest."descriptor-read-directory({reader})" => "err(not-directory)");
    for (path, how, flags, error) in [
        ("a", "directory", "", "not-directory"),
        ("a", "create, exclusive", "", "exist"),
        ("d", "", "write", "is-directory"),
        ("d", "directory, create", "", "invalid"),
        ("b", "", "", "no-entry"),
        ("a\\u{0}", "", "", "invalid"),
    ] {
        call!(guest.r#"descriptor-open-at({root}, {{}}, "{path}", {{{how}}}, {{{flags}}})"# => "err({error})");
    }
}

#[test]
fn names_are_made_moved_and_removed() {
    let folder = Folder::with(&["a"]);
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    call!(guest.r#"descriptor-create-directory-at({root}, "d")"# => "ok");
    let [dir] = get!(guest.r#"descriptor-open-at({root}, {{}}, "d", {{directory}}, {{read}})"#);
    call!(guest.r#"descriptor-rename-at({root}, "a", {dir}, "b")"# => "ok");
    call!(guest.r#"descriptor-link-at({dir}, {{}}, "b", {root}, "c")"# => "ok");
    call!(guest.r#"descriptor-symlink-at({root}, "d/b", "link")"# => "ok");
    call!(guest.r#"descriptor-readlink-at({root}, "link")"# => r#"ok("d/b")"#);
    assert_eq!((folder.read("c"), folder.read("link")), ("a".into(), "a".into()));
    assert!(
        call!(guest.r#"descriptor-stat-at({root}, {{}}, "link")"#).contains("symbolic-link, link-count: 1, size: 3")
    );
    let target = call!(guest.r#"descriptor-stat-at({root}, {{symlink-follow}}, "link")"#);
    assert!(target.contains("regular-file, link-count: 2, size: 1"));
    call!(guest.r#"descriptor-remove-directory-at({root}, "d")"# => "err(not-empty)");
    call!(guest.r#"descriptor-unlink-file-at({root}, "d")"# => "err(is-directory)");
    call!(guest.r#"descriptor-unlink-file-at({dir}, "b")"# => "ok");
    call!(guest.r#"descriptor-remove-directory-at({root}, "d")"# => "ok");
    assert!(!folder.path("d").exists());
}

#[test]
fn a_hash_follows_a_files_identity_and_times_can_be_set() {
    let folder = Folder::with(&["a", "b"]);
    fs::hard_link(folder.path("a"), folder.path("link")).unwrap();
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    let [a, b, link] = ["a", "b", "link"]
        .map(|name| guest.numbers::<1>(&format!(r#"descriptor-open-at({root}, {{}}, "{name}", {{}}, {{write}})"#))[0]);
    call!(guest."descriptor-is-same-object({a}, {link})" => "true");
    call!(guest."descriptor-is-same-object({a}, {b})" => "false");
    let hash = call!(guest."descriptor-metadata-hash({a})");
    call!(guest."descriptor-write({a}, [1, 2], 0)" => "ok(2)");
    call!(guest.r#"descriptor-metadata-hash-at({root}, {{}}, "link")"# => "{hash}");
    assert_ne!(call!(guest."descriptor-metadata-hash({b})"), hash);

    let time = "{seconds: 5, nanoseconds: 6}";
    call!(guest."descriptor-set-times({a}, no-change, timestamp({time}))" => "ok");
    assert!(call!(guest."descriptor-stat({link})").contains(&format!("data-modification-timestamp: some({time})")));
}

#[test]
fn a_listing_has_no_dots_and_goes_on_past_a_name_that_is_not_unicode() {
    let folder = Folder::with(&["a", "d/x"]);
    fs::write(folder.path("").join(OsStr::from_bytes(b"b\xff")), "").unwrap();
    let _socket = UnixListener::bind(folder.path("socket")).unwrap();
    let (mut guest, root) = folder.guest(WasiCtx::builder().deterministic(true));
    let ([first], [second]) =
        (get!(guest."descriptor-read-directory({root})"), get!(guest."descriptor-read-directory({root})"));
    for expected in [
        r#"ok(some({type: regular-file, name: "a"}))"#,
        "err(illegal-byte-sequence)",
        r#"ok(some({type: directory, name: "d"}))"#,
        r#"ok(some({type: unknown, name: "socket"}))"#,
        "ok(none)",
        "ok(none)",
    ] {
        for stream in [first, second] {
            call!(guest."directory-entry-stream-read-directory-entry({stream})" => "{expected}");
        }
    }
}

#[test]
fn listings_that_are_never_dropped_take_only_so_much_memory() {
    let names = Vec::from_iter((0..500).map(|index| format!("{index:0250}")));
    let folder = Folder::with(&Vec::from_iter(names.iter().map(String::as_str)));
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    let [first] = get!(guest."descriptor-read-directory({root})");
    let refusal = (0..1000).map(|_| call!(guest."descriptor-read-directory({root})")).find(|it| it.starts_with("err"));
    assert_eq!(refusal.unwrap(), "err(insufficient-memory)");
    call!(guest."directory-entry-stream-drop({first})");
    let [_] = get!(guest."descriptor-read-directory({root})");
}

#[test]
fn a_fifo_is_a_stream_that_does_not_block() {
    let folder = Folder::with(&[]);
    mknodat(CWD, folder.path("fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let (mut guest, root) = folder.guest(&mut WasiCtx::builder());
    let [fifo] = get!(guest.r#"descriptor-open-at({root}, {{}}, "fifo", {{}}, {{read, write}})"#);
    let ([input], [output]) =
        (get!(guest."descriptor-read-via-stream({fifo}, 0)"), get!(guest."descriptor-write-via-stream({fifo}, 0)"));
    call!(guest."descriptor-get-type({fifo})" => "ok(fifo)");
    call!(guest."input-stream-read({input}, 9)" => "ok([])");
    call!(guest."output-stream-write({output}, [1])" => "ok");
    call!(guest."input-stream-blocking-read({input}, 9)" => "ok([1])");
}

#[test]
fn a_deterministic_guest_sees_every_copy_of_a_folder_alike() {
    let [first, second] = [(); 2].map(|()| {
        let folder = Folder::with(&["a"]);
        let (mut guest, root) = folder.guest(WasiCtx::builder().deterministic(true));
        let [file] = get!(guest.r#"descriptor-open-at({root}, {{}}, "b", {{create}}, {{write}})"#);
        let [output] = get!(guest."descriptor-append-via-stream({file})");
        call!(guest."descriptor-drop({file})");
        call!(guest."output-stream-write({output}, [1])" => "ok");
        call!(guest."output-stream-drop({output})");
        let seen = ["stat-at", "metadata-hash-at"]
            .map(|method| ["a", "b", "."].map(|path| call!(guest.r#"descriptor-{method}({root}, {{}}, "{path}")"#)));
        assert!(seen.as_flattened().iter().all(|it| it.starts_with("ok")) && !guest.store.data().observed().any());
        seen
    });
    assert_eq!(first, second);
}

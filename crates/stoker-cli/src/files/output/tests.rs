//! Files that are chosen before a run and written after it.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use tempfile::tempdir;

use super::{OPENED, OutputFile};

/// Opens an output as a new command would.
fn open(path: impl AsRef<Path>) -> io::Result<OutputFile> {
    let output = super::open(path.as_ref())?;
    OPENED.lock().unwrap().retain(|other| *other != output.place.path);
    Ok(output)
}

fn save(path: impl AsRef<Path>, contents: &str) -> io::Result<()> {
    open(path)?.commit(|out| out.write_all(contents.as_bytes()))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

fn entries(folder: impl AsRef<Path>) -> usize {
    fs::read_dir(folder).unwrap().count()
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn nothing_is_on_disk_until_the_commit() {
    let folder = tempdir().unwrap();
    let output = open(folder.path().join("out")).unwrap();
    assert_eq!(entries(&folder), 0);
    output.commit(|out| out.write_all(b"new")).unwrap();
    assert_eq!((read(folder.path().join("out")).as_str(), entries(&folder)), ("new", 1));
}

#[test]
fn an_earlier_file_survives_a_failed_write() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out");
    save(&path, "earlier").unwrap();
    let failed = open(&path).unwrap().commit(|out| {
        out.write_all(&[b'x'; 200_000])?;
        // So a process that is killed now leaves nothing behind.
        assert_eq!((read(&path).as_str(), entries(&folder)), ("earlier", 1));
        Err(ErrorKind::StorageFull.into())
    });
    assert_eq!(failed.unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!((read(&path).as_str(), entries(&folder)), ("earlier", 1));
}

#[test]
fn a_path_that_cannot_be_written_is_refused_at_once() {
    let folder = tempdir().unwrap();
    save(folder.path().join("file"), "").unwrap();
    symlink("cycle", folder.path().join("cycle")).unwrap();
    fs::create_dir(folder.path().join("folder")).unwrap();
    for name in ["absent/out", "file/out", "folder", "folder/..", "new/", "new/.", "cycle", &"n".repeat(300)] {
        let path = folder.path().join(name);
        let error = open(&path).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot write {}: ", path.display())), "{error}");
    }
    assert!(open("").is_err());
    assert_eq!(entries(&folder), 3);
}

#[test]
fn a_read_only_file_is_refused_as_by_any_other_writer() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("out");
    save(&path, "kept").unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    assert_eq!(open(&path).is_ok(), File::options().write(true).open(&path).is_ok());
}

#[test]
fn a_new_file_has_ordinary_permissions_and_an_old_one_keeps_its_own() {
    let folder = tempdir().unwrap();
    let [ours, ordinary] = ["ours", "ordinary"].map(|name| folder.path().join(name));
    save(&ours, "").unwrap();
    fs::write(&ordinary, "").unwrap();
    assert_eq!(mode(&ours), mode(&ordinary));
    fs::set_permissions(&ours, Permissions::from_mode(0o640)).unwrap();
    save(&ours, "").unwrap();
    assert_eq!(mode(&ours), 0o640);
}

#[test]
fn links_are_followed_even_to_a_file_that_is_not_there_yet() {
    let folder = tempdir().unwrap();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("runs")).unwrap();
    symlink("runs/latest", at("link")).unwrap();
    symlink("first", at("runs/latest")).unwrap();
    for contents in ["created", "replaced"] {
        save(at("link"), contents).unwrap();
        assert_eq!(read(at("runs/first")), contents);
        assert!(at("link").is_symlink() && at("runs/latest").is_symlink());
    }
}

#[test]
fn a_named_pipe_is_written_to_and_not_replaced() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    std::thread::scope(|scope| {
        scope.spawn(|| save(&path, "through").unwrap());
        assert_eq!(read(&path), "through");
    });
    assert!(fs::metadata(&path).unwrap().file_type().is_fifo());
}

#[test]
fn a_descriptor_is_written_to_by_its_name() {
    let (mut reader, writer) = io::pipe().unwrap();
    save(format!("/dev/fd/{}", writer.as_raw_fd()), "through").unwrap();
    drop(writer);
    let mut received = String::new();
    reader.read_to_string(&mut received).unwrap();
    assert_eq!(received, "through");
}

/// Runs itself again, with standard output led to a file.
#[test]
fn standard_output_keeps_its_place_in_a_file() {
    const CHILD: &str = "STOKER_TEST_CHILD";
    if std::env::var_os(CHILD).is_some() {
        let output = open("/dev/stdout").unwrap();
        io::stdout().write_all(b"before\n").unwrap();
        output.commit(|out| out.write_all(b"report\n")).unwrap();
        return io::stdout().write_all(b"after\n").unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.arg("standard_output_keeps_its_place_in_a_file").env(CHILD, "1").stdout(file.reopen().unwrap());
    assert!(child.status().unwrap().success());
    assert!(read(&file).contains("before\nreport\nafter\n"), "{}", read(&file));
}

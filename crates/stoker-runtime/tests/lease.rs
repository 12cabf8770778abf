//! A mapped file whose time is changed, as `touch` changes it, has not been lost.

use std::fs::{self, File};
use std::time::UNIX_EPOCH;

#[test]
fn a_file_that_is_touched_and_then_overwritten_keeps_its_contents() {
    let folder = tempfile::tempdir().unwrap();
    let (path, contents) = (folder.path().join("large"), vec![7; 2 << 20]);
    fs::write(&path, &contents).unwrap();
    let bytes = stoker_runtime::read_file(&path, false).unwrap();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(maps.contains(path.to_str().unwrap()), "the temporary folder must be on a local file system");

    File::open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    fs::write(&path, "other").unwrap();
    assert!(**bytes == contents);
}

//! Knowing a module's file again without reading all of it.
//!
//! Most of a test's module is DWARF. To read and hash that, and the sources that it names, takes several times as long as a test
//! does. So the first run leaves a record of those hashes, under a **stamp** of the file: its place, its size and when it changed.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The kernel dates a change by its last tick, which is at most 10 ms old.
const TICK: Duration = Duration::from_millis(20);
/// The same for a file system whose dates have no fractions, of which FAT's are the coarsest.
const COARSE_TICK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub struct Stamp([u8; 16]);

impl Stamp {
    /// `None` unless it is a regular file that any further change would give another stamp. That is not so of one that has
    /// only just changed, since it could change again within the same tick.
    pub fn of(path: &Path) -> Option<Self> {
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok()?;
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let changed = change_time(&file)?;
        let tick = if changed.subsec_nanos() == 0 { COARSE_TICK } else { TICK };
        if now < changed + tick {
            return None;
        }
        let mut hasher = blake3::Hasher::new();
        for number in [file.dev(), file.ino(), file.len(), changed.as_secs(), changed.subsec_nanos().into()] {
            hasher.update(&number.to_le_bytes());
        }
        // The record has the module's path, and the sources that were found from the current folder.
        for path in [&std::env::current_dir().ok()?, path] {
            hasher.update(path.as_os_str().as_bytes()).update(b"\0");
        }
        hasher.finalize().as_bytes().first_chunk().copied().map(Self)
    }

    pub fn name(self) -> String {
        hex::encode(self.0)
    }
}

/// When a file last changed.
pub fn changed(path: &Path) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(change_time(&path.metadata().ok()?)?)
}

/// Unlike the time of modification, this one cannot be set.
fn change_time(file: &fs::Metadata) -> Option<Duration> {
    Some(Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?))
}

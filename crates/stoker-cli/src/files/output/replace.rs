//! Replacing a regular file whole or not at all.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, linkat, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

const DESCRIPTORS: &str = "/proc/self/fd";

/// A new file, which takes another's place once it is complete.
///
/// It has no name until then, so a process that is killed leaves nothing behind. Only on a file system that has no such
/// files, as NFS has none, does it have a hidden name meanwhile.
pub struct Replacement<'a> {
    pub file: File,
    folder: OwnedFd,
    name: &'a OsStr,
    hidden_name: Option<String>,
}

impl<'a> Replacement<'a> {
    /// `target` is absolute. It is an error if a folder in it has become a link.
    pub fn new(target: &'a Path) -> io::Result<Self> {
        let (folder, name) = target.parent().zip(target.file_name()).ok_or(ErrorKind::IsADirectory)?;
        let folder = open_folder(folder)?;
        let create = |name: &str, how| openat(&folder, name, how | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666));
        let (file, hidden_name) = match create(".", OFlags::TMPFILE) {
            Ok(file) if Path::new(DESCRIPTORS).exists() => (file, None),
            _ => {
                let name = hidden_name();
                (create(&name, OFlags::CREATE | OFlags::EXCL)?, Some(name))
            }
        };
        Ok(Self { file: file.into(), folder, name, hidden_name })
    }

    /// Puts the file in its place. A link that is there is replaced, and not followed.
    pub fn finish(mut self) -> io::Result<()> {
        if let Ok(earlier) = statat(&self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW)
            && FileType::from_raw_mode(earlier.st_mode).is_file()
        {
            // Some file systems have no permissions to keep, and that is no reason to lose the output.
            _ = self.file.set_permissions(Permissions::from_mode(earlier.st_mode & 0o777));
        }
        if self.hidden_name.is_none() {
            match self.link(self.name) {
                Err(Errno::EXIST) => {}
                linked => return Ok(linked?),
            }
            // Linux has no call that links over a name, so it takes two.
            let name = hidden_name();
            self.link(name.as_ref())?;
            self.hidden_name = Some(name);
        }
        renameat(&self.folder, self.hidden_name.as_deref().expect("it has a name by now"), &self.folder, self.name)?;
        self.hidden_name = None;
        Ok(())
    }

    fn link(&self, name: &OsStr) -> rustix::io::Result<()> {
        let file = format!("{DESCRIPTORS}/{}", self.file.as_raw_fd());
        linkat(CWD, file, &self.folder, name, AtFlags::SYMLINK_FOLLOW)
    }
}

impl Drop for Replacement<'_> {
    fn drop(&mut self) {
        if let Some(name) = &self.hidden_name {
            _ = unlinkat(&self.folder, name, AtFlags::empty());
        }
    }
}

fn hidden_name() -> String {
    format!(".stoker-{:x}", RandomState::new().hash_one(()))
}

/// Opens a folder part by part, following no link.
fn open_folder(path: &Path) -> rustix::io::Result<OwnedFd> {
    path.iter().skip(1).try_fold(open_part(CWD, "/".as_ref())?, open_part)
}

/// Makes the parts of an absolute path that are missing, following no link. Another process may be making them too.
pub fn create_folders(path: &Path) -> io::Result<()> {
    let enter = |folder: OwnedFd, part| match open_part(&folder, part) {
        Err(Errno::NOENT) => match mkdirat(&folder, part, Mode::from(0o777)) {
            Ok(()) | Err(Errno::EXIST) => open_part(&folder, part),
            Err(error) => Err(error),
        },
        opened => opened,
    };
    path.iter().skip(1).try_fold(open_part(CWD, "/".as_ref())?, enter)?;
    Ok(())
}

fn open_part(folder: impl AsFd, part: &OsStr) -> rustix::io::Result<OwnedFd> {
    openat(folder, part, OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

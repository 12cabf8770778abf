//! Resolves a guest's paths beneath a directory. No other module hands one to the kernel.
//!
//! `cap-primitives` does every walk, with `openat2(RESOLVE_BENEATH)` or, failing that, a component at a time. It yields
//! a descriptor, so no later rename or new link can redirect the operation. There are two ways to use one:
//!
//! - An operation on a *file* walks the whole path, and acts on the descriptor: [`open`], [`locate`], [`stat`].
//! - An operation on a *name* walks to the parent, and gives the kernel the last component: [`Entry`].

use std::ffi::OsStr;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use cap_fs_ext::OpenOptionsFollowExt;
use cap_primitives::fs::{FollowSymlinks, OpenOptions, OpenOptionsExt, open_dir};
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, fstat, openat, statat};

use crate::host::error::{Errno, Result, errno_of};

/// A path beneath a directory, and whether to follow a link at its end.
#[derive(Clone, Copy)]
pub(crate) struct Lookup<'a> {
    pub dir: &'a File,
    pub path: &'a [u8],
    pub follow: bool,
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn open(Lookup { dir, path, follow }: Lookup<'_>, flags: OFlags) -> Result<File, Errno> {
    // The walk by components would turn the slash into `O_DIRECTORY`, which kernels combine with `O_CREAT` in
    // different ways. Give the answer of `openat2` in every case.
    if flags.contains(OFlags::CREATE) && path.ends_with(b"/") {
        Entry::new(dir, path)?;
        return Err(Errno::ISDIR);
    }
    let access = flags & OFlags::RWMODE;
    // The portable options refuse what Linux and WASI allow, such as creating a file to read it. Raw flags do not.
    let mut options = OpenOptions::new();
    options.read(access != OFlags::WRONLY).write(access != OFlags::RDONLY).custom_flags(flags.bits() as i32);
    options.follow(if follow { FollowSymlinks::Yes } else { FollowSymlinks::No });
    match cap_primitives::fs::open(dir, as_path(path), &options).map_err(errno_of) {
        // The walk by components does not know what a raw `O_DIRECTORY` means, and stops at a final link.
        Err(Errno::NOTDIR) if follow && flags.contains(OFlags::DIRECTORY) => {
            let target = open_dir(dir, as_path(path)).map_err(errno_of)?;
            Ok(openat(target, c".", flags | OFlags::CLOEXEC, Mode::empty())?.into())
        }
        result => result,
    }
}

/// A handle that names a file without opening it: it needs no permission, and disturbs no FIFO or device.
pub(crate) fn locate(lookup: Lookup<'_>) -> Result<File, Errno> {
    open(lookup, OFlags::PATH)
}

pub(crate) fn stat(lookup: Lookup<'_>) -> Result<Stat, Errno> {
    let Lookup { dir, path, follow } = lookup;
    // A plain name needs no walk, unless it turns out to be a link to follow: one system call, not three.
    if !path.contains(&b'/') && path != b".." {
        let stat = statat(dir, path, AtFlags::SYMLINK_NOFOLLOW)?;
        if !follow || FileType::from_raw_mode(stat.st_mode) != FileType::Symlink {
            return Ok(stat);
        }
    }
    fstat(locate(lookup)?)
}

/// A name in a directory that lies inside the sandbox. As a descriptor, it is that directory.
pub(crate) struct Entry<'a> {
    base: &'a File,
    parent: Option<File>,
    /// One component, never `..`.
    pub name: &'a [u8],
}

impl<'a> Entry<'a> {
    /// For `mkdirat`, `unlinkat` and `renameat`. The name keeps its trailing slashes: these three take them as a demand
    /// for a directory and, unlike other calls, do not follow a link because of them.
    pub(crate) fn new(base: &'a File, path: &'a [u8]) -> Result<Self, Errno> {
        let (parent, name) = split(path);
        let parent = if parent.is_empty() { None } else { Some(open_dir(base, as_path(parent)).map_err(errno_of)?) };
        Ok(Self { base, parent, name })
    }

    /// For either end of a link, which cannot be a directory. A path with a trailing slash can be nothing else, so it
    /// fails: as its walk does, or with `if_directory`.
    pub(crate) fn for_link(base: &'a File, path: &'a [u8], if_directory: Errno) -> Result<Self, Errno> {
        if path.ends_with(b"/") {
            locate(Lookup { dir: base, path, follow: true })?;
            return Err(if_directory);
        }
        Self::new(base, path)
    }

    /// A handle on the file that has this name now, which may be a link.
    pub(crate) fn locate(&self) -> Result<File, Errno> {
        let dir = self.parent.as_ref().unwrap_or(self.base);
        locate(Lookup { dir, path: without_trailing_slashes(self.name), follow: false })
    }
}

impl AsFd for Entry<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.parent.as_ref().unwrap_or(self.base).as_fd()
    }
}

fn without_trailing_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(0, |last| last + 1)]
}

/// Cuts a path before its last component. If that would climb, or the path is the root, all of it is the parent.
fn split(path: &[u8]) -> (&[u8], &[u8]) {
    let trimmed = without_trailing_slashes(path);
    let start = trimmed.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    match &trimmed[start..] {
        b"" | b".." if !path.is_empty() => (path, b"."),
        _ => path.split_at(start),
    }
}

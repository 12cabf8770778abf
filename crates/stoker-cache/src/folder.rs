//! The cache's folder: whether it can be trusted, how large it is, and what to drop when it is full.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};

use crate::index::ENTRY_SIZE;

pub(crate) const INDEX: &str = "index";
pub(crate) const DATA: &str = "data";
/// How many hexadecimal digits of its key name a module cache. Its checksums depend on all of the key.
pub(crate) const NAME_LEN: usize = 32;
/// A writer looks at every module cache, so their number is limited too: to one for this many bytes of the limit on size.
const BYTES_PER_MODULE: u64 = 256 << 10;
const MIN_MODULES: u64 = 64;

/// Why a folder is not used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FolderError {
    /// Its files are run as machine code, so whoever can write them can run anything as this user.
    #[error("other users can write to it (its mode is {0:o}); `chmod go-w` would fix that")]
    Shared(u32),
    /// The same holds of its owner.
    #[error("it belongs to another user (uid {0})")]
    Foreign(u32),
    /// It cannot be opened.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A folder that only this user can write. It is not made until there is something to put in it.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    max_size: u64,
    /// Files are opened through this, so that the folder cannot be swapped once it has been checked.
    handle: OnceLock<File>,
}

/// How much a cache holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// How many module caches there are: one for each module and each way of compiling it.
    pub modules: u64,
    /// How many records they hold.
    pub records: u64,
    /// The size of their files.
    pub bytes: u64,
}

#[derive(Default)]
struct Found {
    last_used: (i64, u64),
    usage: Usage,
}

fn check_private(about: &Metadata) -> Result<(), FolderError> {
    if about.mode() & 0o022 != 0 {
        return Err(FolderError::Shared(about.mode() & 0o7777));
    }
    // Root can write any folder anyway, and may have filled this one for a container image.
    let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&about.uid());
    is_trusted.then_some(()).ok_or(FolderError::Foreign(about.uid()))
}

fn open_private(path: &Path) -> Result<File, FolderError> {
    let folder = File::from(
        rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map_err(io::Error::from)?,
    );
    check_private(&folder.metadata()?).map(|()| folder)
}

impl Folder {
    /// The cache at `path`, which may grow to `max_size` bytes.
    pub fn open(path: impl Into<PathBuf>, max_size: u64) -> Result<Self, FolderError> {
        let path = std::path::absolute(path.into())?;
        let handle = match open_private(&path) {
            Ok(handle) => handle.into(),
            Err(FolderError::Io(error)) if error.kind() == io::ErrorKind::NotFound => OnceLock::new(),
            Err(error) => return Err(error),
        };
        Ok(Self { path, max_size, handle })
    }

    pub(crate) fn max_size(&self) -> u64 {
        self.max_size
    }

    /// Opens a module cache's file for reading, or for appending and made if need be.
    pub(crate) fn file(&self, cache: &str, extension: &str, append: bool) -> io::Result<File> {
        if self.handle.get().is_none() {
            if append {
                DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
            }
            // Another process may have made it.
            let _ = self.handle.set(open_private(&self.path).map_err(io::Error::other)?);
        }
        let handle = self.handle.get().expect("it has just been set");
        let access = if append { OFlags::RDWR | OFlags::APPEND | OFlags::CREATE } else { OFlags::RDONLY };
        let flags = access | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK;
        let name = format!("{cache}.{extension}");
        let file = File::from(rustix::fs::openat(handle, &name, flags, Mode::from(0o644))?);
        let about = file.metadata()?;
        if !about.is_file() {
            return Err(io::Error::other(format!("{name} is not a file")));
        }
        check_private(&about).map(|()| file).map_err(|error| io::Error::other(format!("{name}: {error}")))
    }

    /// Every module cache, by name. Other files are not ours to count or remove.
    fn list(&self) -> io::Result<BTreeMap<String, Found>> {
        let mut modules = BTreeMap::<String, Found>::new();
        let Some(handle) = self.handle.get() else { return Ok(modules) };
        for entry in Dir::read_from(handle)? {
            let entry = entry?;
            let Some((name, extension @ (INDEX | DATA))) =
                entry.file_name().to_str().ok().and_then(|it| it.split_once('.'))
            else {
                continue;
            };
            let is_ours = name.len() == NAME_LEN && name.bytes().all(|byte| byte.is_ascii_hexdigit());
            // Another process may have just removed it.
            if let (true, Ok(stat)) =
                (is_ours, rustix::fs::statat(handle, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW))
            {
                let found = modules.entry(name.into()).or_default();
                found.last_used = found.last_used.max((stat.st_mtime, stat.st_mtime_nsec));
                found.usage.bytes += stat.st_size as u64;
                found.usage.records += if extension == INDEX { stat.st_size as u64 / ENTRY_SIZE as u64 } else { 0 };
            }
        }
        Ok(modules)
    }

    /// A process that has the files open goes on with its own copy.
    pub(crate) fn remove(&self, cache: &str) -> io::Result<()> {
        let Some(handle) = self.handle.get() else { return Ok(()) };
        [INDEX, DATA].into_iter().try_for_each(|extension| {
            match rustix::fs::unlinkat(handle, format!("{cache}.{extension}"), AtFlags::empty()) {
                Err(rustix::io::Errno::NOENT) => Ok(()),
                result => Ok(result?),
            }
        })
    }

    /// How much it holds.
    pub fn usage(&self) -> io::Result<Usage> {
        Ok(self.list()?.values().fold(Usage::default(), |sum, found| Usage {
            modules: sum.modules + 1,
            records: sum.records + found.usage.records,
            bytes: sum.bytes + found.usage.bytes,
        }))
    }

    /// Removes every module cache, and says how much that was.
    pub fn clean(&self) -> io::Result<Usage> {
        let usage = self.usage()?;
        self.list()?.keys().try_for_each(|cache| self.remove(cache))?;
        Ok(usage)
    }

    /// Removes the module caches that were used longest ago, other than `keep`, until `wanted` more bytes fit, of which some are
    /// `needed` now. Returns how many do.
    pub(crate) fn make_room(&self, keep: &str, needed: u64, wanted: u64) -> io::Result<u64> {
        let mut modules = self.list()?;
        let own = modules.remove(keep).map_or(0, |found| found.usage.bytes);
        let mut others = Vec::from_iter(modules);
        others.sort_by_key(|cache| cache.1.last_used);
        let mut used = own + others.iter().map(|cache| cache.1.usage.bytes).sum::<u64>();
        let max_modules = (self.max_size / BYTES_PER_MODULE).max(MIN_MODULES);
        let excess = (others.len() as u64 + 1).saturating_sub(max_modules);
        // Nothing is removed for the sake of what would not fit anyway.
        let wanted = if own + needed > self.max_size { 0 } else { wanted };
        for (place, (name, found)) in (0..).zip(&others) {
            if used + wanted > self.max_size || place < excess {
                self.remove(name)?;
                used -= found.usage.bytes;
            }
        }
        Ok(self.max_size.saturating_sub(used))
    }
}

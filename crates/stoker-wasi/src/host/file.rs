//! A file, directory or standard stream that a guest has open.

use std::fs::File;
use std::num::NonZeroU64;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rustix::fs::{Advice, FileType, SeekFrom, Stat, fadvise, fdatasync, fstat, fsync, seek};
use rustix::io::retry_on_intr;
use rustix::termios::isatty;

use super::capture::Buffer;
use super::error::{Errno, Result};
use super::fs::listing::Listing;

#[derive(Clone, Debug)]
pub(crate) enum Handle {
    /// Opened for this guest alone, so its flags and position are ours to change. Only a preopened folder is ever
    /// shared with other guests, and neither means anything for that.
    Private(Arc<File>),
    /// A standard stream of the process.
    Inherited(BorrowedFd<'static>),
    /// A standard stream from the embedder, who may hold a duplicate that shares its flags.
    Given(Arc<OwnedFd>),
    /// A standard stream with no file behind it.
    Memory(Buffer),
}

/// The host's numbers for a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// What never changes about a file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub kind: FileType,
    pub id: FileId,
}

impl From<&Stat> for Node {
    fn from(stat: &Stat) -> Self {
        Self { kind: FileType::from_raw_mode(stat.st_mode), id: FileId { device: stat.st_dev, inode: stat.st_ino } }
    }
}

/// Several threads may use one at once.
#[derive(Debug)]
pub(crate) struct OpenFile {
    pub(super) handle: Handle,
    /// Whether it is a read-only folder, or was opened from one.
    pub(super) read_only: bool,
    /// Learnt at the first need: opening a file, reading it and closing it need no `fstat`.
    node: OnceLock<Node>,
    /// What the guest asked for, which the host's flags need not show.
    nonblocking: AtomicBool,
    /// Cleared once the kernel has refused `RWF_NOWAIT` for this file.
    pub(super) takes_nowait: AtomicBool,
    /// Held by the thread that is waiting for a standard stream.
    pub(super) turn: Mutex<()>,
    /// A directory's entries, as the guest last read them.
    pub listing: Mutex<Option<Listing>>,
}

impl OpenFile {
    pub(crate) fn new(handle: Handle) -> Self {
        Self {
            handle,
            read_only: false,
            node: OnceLock::new(),
            nonblocking: false.into(),
            takes_nowait: true.into(),
            turn: Mutex::default(),
            listing: Mutex::default(),
        }
    }

    pub(super) fn is_nonblocking(&self) -> bool {
        self.nonblocking.load(Relaxed)
    }

    pub(super) fn set_nonblocking(&self, nonblocking: bool) {
        self.nonblocking.store(nonblocking, Relaxed);
    }

    /// The host's file, unless this is a standard stream.
    pub(super) fn private(&self) -> Option<&File> {
        if let Handle::Private(file) = &self.handle { Some(file) } else { None }
    }

    #[cfg(feature = "p2")]
    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only
    }

    /// Every change to a file, or to anything beneath a directory, starts here.
    pub(crate) fn permit_change(&self) -> Result<&Self> {
        if self.read_only { Err(Errno::PERM.into()) } else { Ok(self) }
    }

    /// The base of a path. If it is some other kind of file, the kernel will say `ENOTDIR`.
    pub(super) fn base(&self) -> Result<&File, Errno> {
        self.private().ok_or(Errno::BADF)
    }

    /// A share in the host's descriptor, for a wait, unless this is a stream in memory.
    #[cfg(feature = "p2")]
    pub(crate) fn shared_fd(&self) -> Option<Arc<dyn AsFd + Send + Sync>> {
        match &self.handle {
            Handle::Private(file) => Some(file.clone()),
            Handle::Inherited(fd) => Some(Arc::new(*fd)),
            Handle::Given(fd) => Some(fd.clone()),
            Handle::Memory(_) => None,
        }
    }

    /// The host's descriptor, unless this is a stream in memory.
    pub(super) fn fd(&self) -> Result<BorrowedFd<'_>, Errno> {
        match &self.handle {
            Handle::Private(file) => Ok(file.as_fd()),
            Handle::Inherited(fd) => Ok(*fd),
            Handle::Given(fd) => Ok(fd.as_fd()),
            Handle::Memory(_) => Err(Errno::BADF),
        }
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.private().is_none()
    }

    pub(crate) fn is_terminal(&self) -> bool {
        self.fd().is_ok_and(isatty)
    }

    pub(super) fn stat(&self) -> Result<Stat> {
        let stat = fstat(self.fd()?)?;
        self.node.get_or_init(|| Node::from(&stat));
        Ok(stat)
    }

    pub(crate) fn node(&self) -> Result<Node> {
        match self.node.get() {
            Some(&node) => Ok(node),
            None => Ok(Node::from(&self.stat()?)),
        }
    }

    /// What the guest is told that this is. A standard stream shows only whether it is a terminal.
    pub(crate) fn kind(&self) -> Result<FileType> {
        Ok(match self.is_stdio() {
            false => self.node()?.kind,
            true if self.is_terminal() => FileType::CharacterDevice,
            true => FileType::Unknown,
        })
    }

    /// Whether a read or write can wait for another process.
    pub(crate) fn may_block(&self) -> Result<bool> {
        Ok(matches!(self.node()?.kind, FileType::Fifo | FileType::Socket | FileType::CharacterDevice))
    }

    pub(crate) fn seek(&self, target: SeekFrom) -> Result<u64> {
        // Linux gives a directory a position. WASI does not.
        if self.node()?.kind == FileType::Directory {
            return Err(Errno::BADF.into());
        }
        Ok(seek(self.fd()?, target)?)
    }

    /// A `len` of zero means the rest of the file.
    pub(crate) fn advise(&self, offset: u64, len: u64, advice: Advice) -> Result {
        Ok(fadvise(self.fd()?, offset, NonZeroU64::new(len), advice)?)
    }

    pub(crate) fn sync(&self) -> Result {
        let fd = self.fd()?;
        Ok(retry_on_intr(|| fsync(fd))?)
    }

    pub(crate) fn sync_data(&self) -> Result {
        let fd = self.fd()?;
        Ok(retry_on_intr(|| fdatasync(fd))?)
    }
}

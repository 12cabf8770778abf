//! What a guest's file descriptor stands for, and what it allows.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::OnceLock;

use rustix::fs::{FileType, Stat, fstat};
use rustix::termios::isatty;

use crate::abi::{Direction, FdFlags, Filetype, Rights};
use crate::capture::Buffer;
use crate::error::{Errno, Result};
use crate::listing::Listing;

impl Rights {
    /// The two rights that decide how the host opens a file.
    pub(crate) const ACCESS: Self = Self::FD_READ.union(Self::FD_WRITE);
    const POSITION: Self = Self::FD_SEEK.union(Self::FD_TELL);
    /// What any descriptor can do.
    const ANY: Self = Self::FD_FDSTAT_SET_FLAGS.union(Self::FD_FILESTAT_GET);
    /// What both files and directories can do.
    const STORED: Self = Self::ANY.union(Self::FD_SYNC).union(Self::FD_DATASYNC).union(Self::FD_FILESTAT_SET_TIMES);
    const FILE_ONLY: Self = Self::ACCESS
        .union(Self::POSITION)
        .union(Self::FD_ADVISE)
        .union(Self::FD_ALLOCATE)
        .union(Self::FD_FILESTAT_SET_SIZE)
        .union(Self::POLL_FD_READWRITE);
}

impl From<Direction> for Rights {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Read => Self::FD_READ,
            Direction::Write => Self::FD_WRITE,
        }
    }
}

/// The host's side of a descriptor.
#[derive(Debug)]
pub(crate) enum Handle {
    /// Opened for this guest alone, so its flags and position are ours to change.
    Private(File),
    /// A standard stream of the process.
    Inherited(BorrowedFd<'static>),
    /// A standard stream from the embedder, who may hold a duplicate that shares its flags.
    Given(OwnedFd),
    /// A standard stream with no file behind it.
    Memory(Buffer),
}

/// The host's device and inode numbers.
pub(crate) type Identity = (u64, u64);

pub(crate) fn identity(stat: &Stat) -> Identity {
    (stat.st_dev, stat.st_ino)
}

/// What never changes about an open file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node {
    pub kind: FileType,
    pub identity: Identity,
}

impl From<&Stat> for Node {
    fn from(stat: &Stat) -> Self {
        Self { kind: FileType::from_raw_mode(stat.st_mode), identity: identity(stat) }
    }
}

#[derive(Debug)]
pub(crate) struct Descriptor {
    handle: Handle,
    /// Learnt at the first need: opening a file, reading it and closing it need no `fstat`.
    node: OnceLock<Node>,
    /// The flags as the guest sees them.
    pub flags: FdFlags,
    /// May hold rights that mean nothing for this kind of file. The kernel refuses those operations itself.
    pub rights: Rights,
    pub inheriting: Rights,
    pub preopen_name: Option<Box<[u8]>>,
    /// The entries that the cookies of `fd_readdir` count.
    pub listing: Option<Listing>,
    /// Cleared once the kernel has refused `RWF_NOWAIT` for this file.
    pub takes_nowait: bool,
}

impl Descriptor {
    pub(crate) fn new(handle: Handle, flags: FdFlags, rights: Rights, inheriting: Rights) -> Self {
        let node = OnceLock::new();
        Self { handle, node, flags, rights, inheriting, preopen_name: None, listing: None, takes_nowait: true }
    }

    /// A standard stream goes one way and has no position, whatever is behind it. So the guest cannot truncate the log
    /// that it writes to, nor open files under a folder that was redirected to its input.
    pub(crate) fn stdio(handle: Handle, direction: Direction) -> Self {
        let rights = Rights::ANY | Rights::POLL_FD_READWRITE | direction.into();
        Self::new(handle, FdFlags::empty(), rights, Rights::empty())
    }

    pub(crate) fn preopen(dir: File, name: &[u8]) -> Self {
        let rights = Rights::all() - Rights::FD_WRITE;
        Self {
            preopen_name: Some(name.into()),
            ..Self::new(Handle::Private(dir), FdFlags::empty(), rights, Rights::all())
        }
    }

    /// The host's file, unless this is a standard stream.
    pub(crate) fn file(&self) -> Option<&File> {
        match &self.handle {
            Handle::Private(file) => Some(file),
            Handle::Inherited(_) | Handle::Given(_) | Handle::Memory(_) => None,
        }
    }

    /// The host's descriptor, unless this is a stream in memory.
    pub(crate) fn fd(&self) -> Result<BorrowedFd<'_>, Errno> {
        match &self.handle {
            Handle::Private(file) => Ok(file.as_fd()),
            Handle::Inherited(fd) => Ok(*fd),
            Handle::Given(fd) => Ok(fd.as_fd()),
            Handle::Memory(_) => Err(Errno::BadF),
        }
    }

    pub(crate) fn buffer(&mut self) -> Option<&mut Buffer> {
        if let Handle::Memory(buffer) = &mut self.handle { Some(buffer) } else { None }
    }

    pub(crate) fn is_stdio(&self) -> bool {
        self.file().is_none()
    }

    /// Checks for rights. Where POSIX has an errno for the lack, programs expect that one.
    pub(crate) fn require(&self, needed: Rights) -> Result<(), Errno> {
        let held = if self.rights.contains(Rights::FD_SEEK) { self.rights | Rights::FD_TELL } else { self.rights };
        let missing = needed - held;
        if missing.is_empty() {
            Ok(())
        } else if self.is_stdio() && missing.intersects(Rights::POSITION) {
            Err(Errno::SPipe)
        } else if self.is_stdio() || missing.intersects(Rights::ACCESS) {
            Err(Errno::BadF)
        } else {
            Err(Errno::NotCapable)
        }
    }

    pub(crate) fn stat(&self) -> Result<Stat, Errno> {
        let stat = fstat(self.fd()?)?;
        self.node.get_or_init(|| Node::from(&stat));
        Ok(stat)
    }

    pub(crate) fn node(&self) -> Result<Node, Errno> {
        self.node.get().copied().map_or_else(|| self.stat().map(|stat| Node::from(&stat)), Ok)
    }

    /// Whether a read or write can wait for another process.
    pub(crate) fn may_block(&self) -> Result<bool, Errno> {
        Ok(matches!(self.node()?.kind, FileType::Fifo | FileType::Socket | FileType::CharacterDevice))
    }

    pub(crate) fn filetype(&self) -> Result<Filetype, Errno> {
        Ok(match self.is_stdio() {
            false => self.node()?.kind.into(),
            true if self.fd().is_ok_and(isatty) => Filetype::CharacterDevice,
            true => Filetype::Unknown,
        })
    }

    /// The base and inheriting rights, less those that mean nothing for this `filetype`.
    pub(crate) fn visible_rights(&self, filetype: Filetype) -> (Rights, Rights) {
        let file = self.rights & (Rights::STORED | Rights::FILE_ONLY);
        match filetype {
            Filetype::Directory => (self.rights - Rights::FILE_ONLY, self.inheriting),
            // The C library takes a character device without a position for a terminal.
            Filetype::CharacterDevice if file.intersects(Rights::POSITION) && self.fd().is_ok_and(isatty) => {
                (file - Rights::POSITION, Rights::empty())
            }
            _ => (file, Rights::empty()),
        }
    }
}

//! What a guest's file descriptor stands for, and what it allows.

use std::sync::Arc;

use super::abi::{FdFlags, Filetype, Rights};
use super::error::{Errno, Result};
use crate::host::file::OpenFile;
use crate::host::wait::Direction;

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

/// A clone keeps the file open, for a thread whose call outlasts another's `fd_close`.
#[derive(Clone, Debug)]
pub(crate) struct Descriptor {
    pub file: Arc<OpenFile>,
    /// The flags as the guest sees them.
    pub flags: FdFlags,
    /// May hold rights that mean nothing for this kind of file. The kernel refuses those operations itself.
    pub rights: Rights,
    pub inheriting: Rights,
    pub preopen_name: Option<Arc<[u8]>>,
}

impl Descriptor {
    pub(crate) fn new(file: Arc<OpenFile>, flags: FdFlags, rights: Rights, inheriting: Rights) -> Self {
        Self { file, flags, rights, inheriting, preopen_name: None }
    }

    /// A standard stream goes one way and has no position, whatever is behind it. So the guest cannot truncate the log
    /// that it writes to, nor open files under a folder that was redirected to its input.
    pub(crate) fn stdio(stream: Arc<OpenFile>, direction: Direction) -> Self {
        let rights = Rights::ANY | Rights::POLL_FD_READWRITE | direction.into();
        Self::new(stream, FdFlags::empty(), rights, Rights::empty())
    }

    /// A read-only folder has the same rights as any other, because the C library leaves out of its request whatever a folder
    /// cannot pass on: opening a file to write would succeed, and the data would be lost later.
    pub(crate) fn preopen(dir: Arc<OpenFile>, name: Arc<[u8]>) -> Self {
        let rights = Rights::all() - Rights::FD_WRITE;
        Self { preopen_name: Some(name), ..Self::new(dir, FdFlags::empty(), rights, Rights::all()) }
    }

    /// Checks for rights. Where POSIX has an errno for the lack, programs expect that one.
    pub(crate) fn require(&self, needed: Rights) -> Result<(), Errno> {
        let held = if self.rights.contains(Rights::FD_SEEK) { self.rights | Rights::FD_TELL } else { self.rights };
        let missing = needed - held;
        if missing.is_empty() {
            Ok(())
        } else if self.file.is_stdio() && Rights::POSITION.contains(missing) {
            Err(Errno::SPipe)
        } else if self.file.is_stdio() || missing.intersects(Rights::ACCESS) {
            Err(Errno::BadF)
        } else {
            Err(Errno::NotCapable)
        }
    }

    /// The base and inheriting rights, less those that mean nothing for this `filetype`.
    pub(crate) fn visible_rights(&self, filetype: Filetype) -> (Rights, Rights) {
        let file = self.rights & (Rights::STORED | Rights::FILE_ONLY);
        match filetype {
            Filetype::Directory => (self.rights - Rights::FILE_ONLY, self.inheriting),
            // The C library takes a character device without a position for a terminal.
            Filetype::CharacterDevice if file.intersects(Rights::POSITION) && self.file.is_terminal() => {
                (file - Rights::POSITION, Rights::empty())
            }
            _ => (file, Rights::empty()),
        }
    }
}

//! A hash of what a file holds: a regular file's bytes, a directory's names or a link's target.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::{FileType, OFlags, SeekFrom, fstat, readlinkat, seek, tell};
use rustix::io::{pread, retry_on_intr};

use super::listing::Listing;
use super::sandbox::{self, Lookup};
use crate::host::error::{Errno, Result};
use crate::host::file::Node;
use crate::host::wait::Waiter;

const BLOCK_BYTES: u64 = 128 * 1024;
static ZEROS: [u8; BLOCK_BYTES as usize] = [0; _];

/// The way to a file's contents.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Open(BorrowedFd<'a>),
    Path(Lookup<'a>),
}

impl Source<'_> {
    /// Calls `action` with a descriptor for `node`, unless the file cannot be opened.
    pub(super) fn with_fd<T>(self, node: Node, action: impl FnOnce(BorrowedFd<'_>) -> T) -> Option<T> {
        match self {
            Self::Open(fd) => Some(action(fd)),
            Self::Path(lookup) => {
                let flags = match node.kind {
                    FileType::RegularFile | FileType::Directory => OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY,
                    _ => OFlags::PATH,
                };
                reopen(lookup, node, flags).map(|file| action(file.as_fd()))
            }
        }
    }
}

/// Opens a path again, if it still leads to `node`.
pub(super) fn reopen(lookup: Lookup<'_>, node: Node, flags: OFlags) -> Option<File> {
    let file = sandbox::open(lookup, flags).ok()?;
    fstat(&file).is_ok_and(|stat| Node::from(&stat).id == node.id).then_some(file)
}

/// The default is the digest of an empty file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digest(pub u64);

impl Digest {
    /// Mixes in some bytes, and a number such as their offset.
    pub(super) fn add(&mut self, number: u64, bytes: &[u8]) {
        let mut hasher = blake3::Hasher::new();
        hasher.update(bytes).update(&number.to_le_bytes()).update(&self.0.to_le_bytes());
        let mut prefix = [0; 8];
        hasher.finalize_xof().fill(&mut prefix);
        self.0 = u64::from_le_bytes(prefix);
    }

    /// What cannot be read counts as empty, since the guest cannot read it either.
    pub(super) fn of(fd: BorrowedFd<'_>, kind: FileType, size: u64, waiter: &Waiter) -> Result<Self> {
        let mut digest = Self::default();
        match kind {
            FileType::RegularFile => digest.add_blocks(fd, size, waiter)?,
            FileType::Directory => {
                let listing = Listing::read(fd, 0, true).unwrap_or_default();
                listing.names().for_each(|name| digest.add(0, name));
            }
            FileType::Symlink => digest.add(0, readlinkat(fd, c"", Vec::new()).unwrap_or_default().as_bytes()),
            _ => {}
        }
        Ok(digest)
    }

    /// Blocks of zeros are left out, so a hole need not be read, and is still the same as a copy that has filled it.
    fn add_blocks(&mut self, fd: BorrowedFd<'_>, size: u64, waiter: &Waiter) -> Result {
        let mut buffer = vec![0; size.min(BLOCK_BYTES) as usize];
        let mut offset = 0;
        while offset < size {
            let Ok(count @ 1..) = retry_on_intr(|| pread(fd, &mut buffer[..], offset)) else { break };
            let (block, end) = (&buffer[..count], offset + count as u64);
            if *block == ZEROS[..count] {
                offset = end.max(next_block_with_data(fd, end)?);
            } else {
                self.add(offset, block);
                offset = end;
            }
            if offset < size {
                waiter.check()?;
            }
        }
        Ok(())
    }
}

/// Leaves the file's position, which may be the guest's, as it was.
fn next_block_with_data(fd: BorrowedFd<'_>, from: u64) -> Result<u64> {
    let position = tell(fd)?;
    let data = match seek(fd, SeekFrom::Data(from)) {
        Err(Errno::NXIO) => u64::MAX,
        result => result.unwrap_or(from),
    };
    seek(fd, SeekFrom::Start(position))?;
    Ok(data - data % BLOCK_BYTES)
}

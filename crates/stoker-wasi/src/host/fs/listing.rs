//! A snapshot of a directory's entries.
//!
//! A position in a listing is an index into the snapshot. That makes resuming free, so a listing takes linear time however small the
//! guest's buffer; it survives the removal of entries already seen; and it fits the 32-bit `long` of `telldir`, which
//! the kernel's hashed offsets do not.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, RawDir, openat, statat};

use super::FileSystem;
use crate::host::error::{Errno, Result};
use crate::host::file::{Node, OpenFile};

/// Room for about a thousand entries in each `getdents`.
const BATCH_BYTES: usize = 32 * 1024;

#[derive(Debug)]
struct Listed {
    name: Range<usize>,
    inode: u64,
    /// `Unknown` on file systems that do not record it.
    kind: FileType,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// All the names, end to end.
    names: Vec<u8>,
    entries: Vec<Listed>,
}

impl Listing {
    /// How many entries, `.` and `..`, come before the real ones.
    pub(crate) const DOTS: usize = 2;

    /// Lists the directory whose inode number is `inode`. `..` gets the same number: a descriptor reaches nothing above
    /// itself, so it is its own parent, like a root.
    pub(super) fn read(dir: BorrowedFd<'_>, inode: u64, sorted: bool) -> Result<Self, Errno> {
        let mut listing = Self::default();
        listing.push(b".", inode, FileType::Directory);
        listing.push(b"..", inode, FileType::Directory);

        // A fresh descriptor starts at the first entry, and is readable even if `dir` has `O_PATH`.
        let reader = openat(dir, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut batch = Box::new_uninit_slice(BATCH_BYTES);
        let mut reader = RawDir::new(reader, &mut batch);
        while let Some(entry) = reader.next() {
            match entry {
                Ok(entry) => match entry.file_name().to_bytes() {
                    b"." | b".." => {}
                    name => listing.push(name, entry.ino(), entry.file_type()),
                },
                Err(Errno::INTR) => {}
                // The directory has been removed, so it is empty.
                Err(Errno::NOENT) => break,
                Err(errno) => return Err(errno),
            }
        }

        if sorted {
            listing.entries[Self::DOTS..].sort_unstable_by_key(|entry| &listing.names[entry.name.clone()]);
        }
        Ok(listing)
    }

    fn push(&mut self, name: &[u8], inode: u64, kind: FileType) {
        let start = self.names.len();
        self.names.extend_from_slice(name);
        self.entries.push(Listed { name: start..self.names.len(), inode, kind });
    }

    /// The memory that it takes, in bytes.
    #[cfg(feature = "p2")]
    pub(crate) fn size(&self) -> usize {
        self.names.capacity() + self.entries.capacity() * size_of::<Listed>()
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.iter().map(|entry| &self.names[entry.name.clone()])
    }
}

/// What a guest is told of one entry.
pub(crate) struct DirEntry<'a> {
    pub name: &'a [u8],
    pub inode: u64,
    pub kind: FileType,
}

impl FileSystem {
    pub(crate) fn list(&mut self, dir: &OpenFile) -> Result<Listing> {
        let deterministic = self.virtual_files.is_some();
        let listing = Listing::read(dir.fd()?, dir.node()?.id.inode, deterministic)?;
        self.observed_order |= !deterministic;
        Ok(listing)
    }

    /// The entry at `index` in a listing of `dir`.
    pub(crate) fn entry<'a>(&mut self, dir: &OpenFile, listing: &'a Listing, index: usize) -> Option<DirEntry<'a>> {
        let listed = listing.entries.get(index)?;
        let mut entry = DirEntry { name: &listing.names[listed.name.clone()], inode: listed.inode, kind: listed.kind };
        if self.virtual_files.is_none() && entry.kind != FileType::Unknown {
            return Some(entry);
        }
        let node = match index < Listing::DOTS {
            true => dir.node().ok(),
            false => statat(dir.fd().ok()?, entry.name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|stat| Node::from(&stat)),
        };
        entry.kind = node.map_or(entry.kind, |node| node.kind);
        if let Some(files) = &mut self.virtual_files {
            // Virtual numbers are keyed by what `stat` says, which differs from the entry at a mount point and on
            // overlay file systems. A file that has gone since the snapshot has no number.
            entry.inode = node.map_or(0, |node| files.inode(node.id));
        }
        Some(entry)
    }
}

//! A snapshot of a directory's entries.
//!
//! A cookie is an index into the snapshot. That makes resuming free, so a listing takes linear time however small the
//! guest's buffer; it survives the removal of entries already seen; and it fits the 32-bit `long` of `telldir`, which
//! the kernel's hashed offsets do not.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::fs::{FileType, Mode, OFlags, RawDir, openat};

use crate::error::{Errno, Result};

/// Room for about a thousand entries in each `getdents`.
const BATCH_BYTES: usize = 32 * 1024;

#[derive(Debug)]
pub(crate) struct Listed {
    name: Range<usize>,
    pub inode: u64,
    /// `Unknown` on file systems that do not record it.
    pub kind: FileType,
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
    pub(crate) fn read(dir: BorrowedFd<'_>, inode: u64, sorted: bool) -> Result<Self, Errno> {
        let mut listing = Self::default();
        listing.push(b".", inode, FileType::Directory);
        listing.push(b"..", inode, FileType::Directory);

        // A fresh descriptor starts at the first entry, and is readable even if `dir` has `O_PATH`.
        let reader = openat(dir, c".", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut batch = Box::new_uninit_slice(BATCH_BYTES);
        let mut reader = RawDir::new(reader, &mut batch);
        while let Some(entry) = reader.next() {
            match entry.map_err(Errno::from) {
                Ok(entry) => match entry.file_name().to_bytes() {
                    b"." | b".." => {}
                    name => listing.push(name, entry.ino(), entry.file_type()),
                },
                Err(Errno::Intr) => {}
                // The directory has been removed, so it is empty.
                Err(Errno::NoEnt) => break,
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

    /// The entries from `cookie` on, each with its index and name.
    pub(crate) fn resume(&self, cookie: u64) -> impl Iterator<Item = (usize, &[u8], &Listed)> {
        let start = cookie.min(self.entries.len() as u64) as usize;
        (start..).zip(&self.entries[start..]).map(|(index, entry)| (index, &self.names[entry.name.clone()], entry))
    }
}

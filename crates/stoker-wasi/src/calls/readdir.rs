//! Listing a directory.

use rustix::fs::{AtFlags, FileType, statat};

use crate::abi::{Dirent, Filetype, Rights};
use crate::ctx::WasiCtx;
use crate::descriptor::Node;
use crate::error::Result;
use crate::listing::Listing;
use crate::memory::{Memory, Record, copy_prefix};

impl WasiCtx {
    /// Fills the buffer to its last byte, cutting the last entry short if need be: a buffer that is not full is the
    /// guest's only sign of the end. Cookie 0 reads the directory afresh, as `rewinddir` must.
    pub(crate) fn fd_readdir(
        &mut self,
        mut memory: Memory<'_>,
        fd: u32,
        buffer: u32,
        len: u32,
        cookie: u64,
        out: u32,
    ) -> Result {
        let dir = self.table.get_mut(fd, Rights::FD_READDIR)?;
        let out = memory.slot(out)?;
        let buffer = memory.bytes_mut(buffer, len)?;
        let deterministic = self.virtual_host.is_some();
        let own = dir.node()?;
        let listing = match dir.listing.take() {
            Some(listing) if cookie != 0 => listing,
            _ => Listing::read(dir.fd()?, own.identity.1, deterministic)?,
        };
        self.observed.directory_order |= !deterministic;

        let mut used = 0;
        for (index, name, entry) in listing.resume(cookie) {
            if used == buffer.len() {
                break;
            }
            let (mut kind, mut inode) = (entry.kind, entry.inode);
            let examine = || match index < Listing::DOTS {
                true => Some(own),
                false => statat(dir.fd().ok()?, name, AtFlags::SYMLINK_NOFOLLOW).ok().map(|stat| Node::from(&stat)),
            };
            if let Some(host) = &mut self.virtual_host {
                // Virtual numbers are keyed by what `stat` says, which differs from the entry at a mount point and on
                // overlay file systems. A file that has gone since the snapshot has no number.
                (kind, inode) = examine().map_or((kind, 0), |node| (node.kind, host.file(node.identity).inode));
            } else if kind == FileType::Unknown {
                kind = examine().map_or(kind, |node| node.kind);
            }
            let dirent = Dirent {
                next: index as u64 + 1,
                inode,
                name_len: name.len() as u32,
                filetype: Filetype::from(kind) as u8,
            };
            let mut header = [0; Dirent::SIZE];
            dirent.encode(&mut header);
            used += copy_prefix(&mut buffer[used..], &header);
            used += copy_prefix(&mut buffer[used..], name);
        }

        dir.listing = Some(listing);
        memory.store(out, used as u32);
        Ok(())
    }
}

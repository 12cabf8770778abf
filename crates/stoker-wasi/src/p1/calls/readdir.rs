//! Listing a directory.

use crate::WasiCtx;
use crate::lock;
use crate::p1::abi::{Dirent, Filetype, Rights};
use crate::p1::error::Result;
use crate::p1::memory::{Memory, Record};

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
        let dir = self.fds.get(fd, Rights::FD_READDIR)?;
        let out = memory.slot(out)?;
        // Cookies count the entries of this snapshot.
        let mut snapshot = lock(&dir.file.listing);
        let listing = match &mut *snapshot {
            Some(listing) if cookie != 0 => listing,
            stale => stale.insert(self.host.files.list(&dir.file)?),
        };

        let mut bytes = Vec::new();
        let mut index = cookie as usize;
        while bytes.len() < len as usize
            && let Some(entry) = self.host.files.entry(&dir.file, listing, index)
        {
            index += 1;
            let (name_len, filetype) = (entry.name.len() as u32, Filetype::from(entry.kind) as u8);
            let mut header = [0; Dirent::SIZE];
            Dirent { next: index as u64, inode: entry.inode, name_len, filetype }.encode(&mut header);
            bytes.extend_from_slice(&header);
            bytes.extend_from_slice(entry.name);
        }
        bytes.truncate(len as usize);
        memory.store_bytes(buffer, &bytes)?;
        memory.store(out, bytes.len() as u32);
        Ok(())
    }
}

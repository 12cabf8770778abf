//! `wasi_unstable`, the snapshot before preview 1.
//!
//! It differs in the numbers of `whence`, the width of a file's link count and one field of a clock subscription. It also
//! lacks `sock_accept`. Every other constant, record and call is preview 1's.

use super::abi::{self, Subscription, field, records};
use super::error::{Errno, Result};
use super::memory::Memory;
use crate::WasiCtx;
use crate::host::fs::metadata::Metadata;

records! {
    Filestat: 56, 8 {
        0 device: u64,
        8 inode: u64,
        16 filetype: u8,
        20 links: u32,
        24 size: u64,
        32 accessed: u64,
        40 modified: u64,
        48 changed: u64,
    }
}

impl From<Metadata> for Filestat {
    fn from(metadata: Metadata) -> Self {
        let abi::Filestat { device, inode, filetype, links, size, accessed, modified, changed } = metadata.into();
        let links = links.try_into().unwrap_or(u32::MAX);
        Self { device, inode, filetype, links, size, accessed, modified, changed }
    }
}

/// Preview 1's numbers for `cur`, `end` and `set`, which is their order here.
const WHENCE: [u32; 3] = [1, 2, 0];

/// A clock's fields begin with an identifier of 8 bytes, which no event reports. Without it, the record is preview 1's.
fn subscription(bytes: &[u8; 56]) -> Result<Subscription, Errno> {
    let mut record = field(bytes, 0);
    if bytes[8] == Subscription::CLOCK {
        record[16..].copy_from_slice(&bytes[24..]);
    }
    Subscription::decode(&record)
}

impl WasiCtx {
    pub(crate) fn unstable_fd_seek(
        &mut self,
        memory: Memory<'_>,
        fd: u32,
        offset: i64,
        whence: u32,
        out: u32,
    ) -> Result {
        let whence = WHENCE.get(whence as usize).ok_or(Errno::Inval)?;
        self.fd_seek(memory, fd, offset, *whence, out)
    }

    pub(crate) fn unstable_poll_oneoff(
        &mut self,
        memory: Memory<'_>,
        subscriptions: u32,
        events_out: u32,
        count: u32,
        out: u32,
    ) -> Result {
        self.poll(memory, subscription, subscriptions, events_out, count, out)
    }
}

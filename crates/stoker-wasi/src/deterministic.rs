//! What a deterministic guest gets in place of the host's clocks, randomness and file metadata.

use std::collections::BTreeMap;

use crate::abi::{Clock, Filestat, Filetype, NANOS_PER_SECOND};
use crate::descriptor::Identity;

/// When every run begins, and every file was last touched: 2020-01-01 00:00:00 UTC. Zero would not do, since ZIP
/// writers refuse dates before 1980.
pub(crate) const EPOCH: u64 = 1_577_836_800 * NANOS_PER_SECOND;

/// The nanoseconds that pass at each reading: small beside a program's timeouts, yet a loop that spins on the clock ends.
pub(crate) const CLOCK_STEP: u64 = 1_000;

const DEVICE: u64 = 1;

#[derive(Debug, Default)]
pub(crate) struct VirtualHost {
    /// Nanoseconds spent reading the clock, and asleep.
    running: u64,
    asleep: u64,
    random_state: u64,
    /// The files that the guest has met, and that still exist.
    files: BTreeMap<Identity, VirtualFile>,
    last_inode: u64,
}

#[derive(Debug)]
pub(crate) struct VirtualFile {
    pub inode: u64,
    pub accessed: u64,
    pub modified: u64,
}

impl VirtualHost {
    /// The time, without advancing it.
    pub(crate) fn now(&self, clock: Clock) -> u64 {
        let elapsed = self.running.saturating_add(self.asleep);
        match clock {
            Clock::Realtime => EPOCH.saturating_add(elapsed),
            Clock::Monotonic => elapsed,
            Clock::ProcessCpu | Clock::ThreadCpu => self.running,
        }
    }

    /// Advances first, because Go's runtime stops if the monotonic clock reads zero.
    pub(crate) fn read_clock(&mut self, clock: Clock) -> u64 {
        self.running = self.running.saturating_add(CLOCK_STEP);
        self.now(clock)
    }

    pub(crate) fn sleep(&mut self, nanos: u64) {
        self.asleep = self.asleep.saturating_add(nanos);
    }

    /// SplitMix64 from a seed of zero. It is spelt out so that no update of a dependency can change a profile.
    pub(crate) fn fill_random(&mut self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            self.random_state = self.random_state.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mut word = self.random_state;
            word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
            word ^= word >> 31;
            chunk.copy_from_slice(&word.to_le_bytes()[..chunk.len()]);
        }
    }

    /// Files are numbered in the order in which the guest meets them, so hard links still share a number.
    pub(crate) fn file(&mut self, identity: Identity) -> &mut VirtualFile {
        self.files.entry(identity).or_insert_with(|| {
            self.last_inode += 1;
            VirtualFile { inode: self.last_inode, accessed: EPOCH, modified: EPOCH }
        })
    }

    /// Some file systems give a dead file's inode to the next new one, and some do not. The guest must not see which.
    pub(crate) fn forget(&mut self, identity: Identity) {
        self.files.remove(&identity);
    }

    /// Replaces whatever would differ in a copy of the same tree, on any file system.
    pub(crate) fn filestat(&mut self, real: Filestat) -> Filestat {
        let &mut VirtualFile { inode, accessed, modified } = self.file((real.device, real.inode));
        let (links, size) = if real.filetype == Filetype::Directory as u8 { (1, 0) } else { (real.links, real.size) };
        Filestat { device: DEVICE, inode, filetype: real.filetype, links, size, accessed, modified, changed: EPOCH }
    }
}

//! Reads into a guest's array of buffers, and writes from it.
//!
//! The kernel works on a private memory in place. A shared one goes through `staging`.
//!
//! A read or write may always be short, so whatever one system call cannot take is left for the guest's next call.

use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::abi::field;
use super::error::{Fault, Result};
use super::memory::Memory;
use super::staging;
use crate::host::error::Result as HostResult;

/// Linux's `UIO_MAXIOV`.
const MAX_BUFFERS: usize = 1024;

/// Buffers may repeat, so their sum can pass the size of memory. The count must fit the guest's `ssize_t`.
const MAX_BYTES: usize = i32::MAX as usize;

/// The C library passes one or two buffers.
type Few<T> = SmallVec<[T; 4]>;

impl Memory<'_> {
    /// Gives `write` the buffers that are not empty, and returns how many bytes it took. If they come in several rounds, its
    /// first argument is how many it has taken so far.
    pub(crate) fn write_from(
        &self,
        buffers: &[Range<usize>],
        mut write: impl FnMut(u64, &mut [IoSlice<'_>]) -> HostResult<usize>,
    ) -> Result<usize> {
        Ok(match self {
            Self::Private(bytes) => {
                let mut sources: Few<_> = buffers.iter().map(|range| IoSlice::new(&bytes[range.clone()])).collect();
                write(0, &mut sources)
            }
            Self::Shared(shared) => staging::write_from(*shared, buffers, write),
        }?)
    }

    /// The same for a read. There is no second round if `may_block` says that it could wait, with bytes in hand.
    pub(crate) fn read_into(
        &mut self,
        buffers: &[Range<usize>],
        may_block: impl Fn() -> bool,
        mut read: impl FnMut(u64, &mut [IoSliceMut<'_>]) -> HostResult<usize>,
    ) -> Result<usize> {
        Ok(match self {
            Self::Private(bytes) => read(0, &mut targets(bytes, buffers)),
            Self::Shared(shared) => staging::read_into(*shared, buffers, may_block, read),
        }?)
    }

    /// The places of the buffers in an array of iovecs, without the empty ones.
    pub(crate) fn buffers(&self, iovs: u32, count: u32) -> Result<Few<Range<usize>>, Fault> {
        let mut ranges = Few::new();
        let mut room = MAX_BYTES;
        // What is out of bounds traps only in the call that needs it, and a short transfer does not.
        let in_memory = self.size().saturating_sub(iovs as usize) / 8;
        let readable = in_memory.min(count as usize) as u32;
        for offset in self.array_range(iovs, readable, 8, 4)?.step_by(8) {
            let iovec = self.load::<8>(offset);
            let (address, len) = (u32::from_le_bytes(field(&iovec, 0)), u32::from_le_bytes(field(&iovec, 4)));
            let range = match self.range(address, len) {
                Err(_) if !ranges.is_empty() => break,
                result => result?,
            };
            let len = range.len().min(room);
            if len > 0 {
                ranges.push(range.start..range.start + len);
                room -= len;
            }
            if ranges.len() == MAX_BUFFERS || room == 0 {
                break;
            }
        }
        if ranges.is_empty() {
            self.array_range(iovs, count, 8, 4)?;
        }
        Ok(ranges)
    }
}

/// The slices of `memory` to read into. If any two overlap, only the first.
fn targets<'a>(memory: &'a mut [u8], ranges: &[Range<usize>]) -> Few<IoSliceMut<'a>> {
    let mut by_address: Few<usize> = (0..ranges.len()).collect();
    by_address.sort_unstable_by_key(|&i| ranges[i].start);
    if by_address.windows(2).any(|pair| ranges[pair[0]].end > ranges[pair[1]].start) {
        return smallvec![IoSliceMut::new(&mut memory[ranges[0].clone()])];
    }

    // Cut the buffers off the end of memory, highest first, and put each at its place in the guest's order.
    let mut targets: Few<_> = ranges.iter().map(|_| IoSliceMut::new(&mut [])).collect();
    let mut rest = memory;
    for i in by_address.into_iter().rev() {
        let (below, buffer) = rest[..ranges[i].end].split_at_mut(ranges[i].start);
        targets[i] = IoSliceMut::new(buffer);
        rest = below;
    }
    targets
}

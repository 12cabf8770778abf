//! Turns a guest's array of buffers into slices that the kernel reads and writes in place.
//!
//! A read or write may always be short, so whatever one system call cannot take is left for the guest's next call.

use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::abi::field;
use super::error::Fault;
use super::memory::Memory;

/// Linux's `UIO_MAXIOV`.
const MAX_BUFFERS: usize = 1024;

/// Buffers may repeat, so their sum can pass the size of memory. The count must fit the guest's `ssize_t`.
const MAX_BYTES: usize = i32::MAX as usize;

/// The C library passes one or two buffers.
type Few<T> = SmallVec<[T; 4]>;

impl Memory<'_> {
    /// The buffers to write from, without the empty ones.
    pub(crate) fn sources(&self, iovs: u32, count: u32) -> Result<Few<IoSlice<'_>>, Fault> {
        Ok(self.buffers(iovs, count)?.into_iter().map(|range| IoSlice::new(&self.all()[range])).collect())
    }

    /// The buffers to read into, without the empty ones. If any two overlap, only the first.
    pub(crate) fn targets(&mut self, iovs: u32, count: u32) -> Result<Few<IoSliceMut<'_>>, Fault> {
        let ranges = self.buffers(iovs, count)?;
        let mut by_address: Few<usize> = (0..ranges.len()).collect();
        by_address.sort_unstable_by_key(|&i| ranges[i].start);
        if by_address.windows(2).any(|pair| ranges[pair[0]].end > ranges[pair[1]].start) {
            return Ok(smallvec![IoSliceMut::new(&mut self.all_mut()[ranges[0].clone()])]);
        }

        // Cut the buffers off the end of memory, highest first, and put each at its place in the guest's order.
        let mut targets: Few<_> = ranges.iter().map(|_| IoSliceMut::new(&mut [])).collect();
        let mut rest = self.all_mut();
        for i in by_address.into_iter().rev() {
            let (below, buffer) = rest[..ranges[i].end].split_at_mut(ranges[i].start);
            targets[i] = IoSliceMut::new(buffer);
            rest = below;
        }
        Ok(targets)
    }

    fn buffers(&self, iovs: u32, count: u32) -> Result<Few<Range<usize>>, Fault> {
        let mut ranges = Few::new();
        let mut room = MAX_BYTES;
        // What is out of bounds traps only in the call that needs it, and a short transfer does not.
        let in_memory = self.all().len().saturating_sub(iovs as usize) / 8;
        let readable = in_memory.min(count as usize) as u32;
        for iovec in self.array::<8>(iovs, readable, 4)? {
            let (address, len) = (u32::from_le_bytes(field(iovec, 0)), u32::from_le_bytes(field(iovec, 4)));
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
            self.array::<8>(iovs, count, 4)?;
        }
        Ok(ranges)
    }
}

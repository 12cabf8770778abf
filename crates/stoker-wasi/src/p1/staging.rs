//! Reads and writes on a shared memory, by way of a buffer of the host's.
//!
//! The buffer is bounded, so that threads cannot make the host hold many copies of their memory. A longer transfer takes
//! several rounds.

use std::io::{IoSlice, IoSliceMut};
use std::ops::Range;

use super::memory::SharedBytes;
use crate::host::error::{Error, Result};

/// Up to this size, a write is one system call, and so is as atomic as the kernel makes it.
pub(crate) const ROUND_BYTES: usize = 1 << 20;

pub(super) fn write_from(
    memory: &dyn SharedBytes,
    buffers: &[Range<usize>],
    mut write: impl FnMut(u64, &mut [IoSlice<'_>]) -> Result<usize>,
) -> Result<usize> {
    if buffers.is_empty() {
        return write(0, &mut []);
    }
    let round = |done, staged: &mut [u8]| {
        for (offset, piece) in pieces(buffers, done, staged.len()) {
            memory.load(offset, &mut staged[piece]);
        }
        write(done as u64, &mut [IoSlice::new(staged)])
    };
    in_rounds(buffers, || false, round)
}

pub(super) fn read_into(
    memory: &dyn SharedBytes,
    buffers: &[Range<usize>],
    may_block: impl Fn() -> bool,
    mut read: impl FnMut(u64, &mut [IoSliceMut<'_>]) -> Result<usize>,
) -> Result<usize> {
    if buffers.is_empty() {
        return read(0, &mut []);
    }
    let round = |done, staged: &mut [u8]| {
        let count = read(done as u64, &mut [IoSliceMut::new(staged)])?;
        for (offset, piece) in pieces(buffers, done, count) {
            memory.store(offset, &staged[piece]);
        }
        Ok(count)
    };
    in_rounds(buffers, may_block, round)
}

/// Calls `round` with the count so far and a buffer, until it moves less than that holds. After the first round, an error is
/// left for the guest's next call.
fn in_rounds(
    buffers: &[Range<usize>],
    is_one_enough: impl Fn() -> bool,
    mut round: impl FnMut(usize, &mut [u8]) -> Result<usize>,
) -> Result<usize> {
    let total: usize = buffers.iter().map(Range::len).sum();
    let mut staged = vec![0; total.min(ROUND_BYTES)];
    let mut done = 0;
    loop {
        staged.truncate(total - done);
        let count = match round(done, &mut staged) {
            Err(Error::Os(_)) if done > 0 => 0,
            result => result?,
        };
        done += count;
        if count < staged.len() || done == total || is_one_enough() {
            return Ok(done);
        }
    }
}

/// Takes `buffers` as one run of bytes, and cuts out `len` of them after the first `skip`. Gives each piece's offset in
/// memory, and its place among the `len`.
fn pieces(buffers: &[Range<usize>], mut skip: usize, len: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    let mut end = 0;
    buffers.iter().filter_map(move |buffer| {
        let skipped = skip.min(buffer.len());
        skip -= skipped;
        let start = end;
        end = len.min(start + buffer.len() - skipped);
        (start < end).then_some((buffer.start + skipped, start..end))
    })
}

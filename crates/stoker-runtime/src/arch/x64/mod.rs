//! x86-64: the stubs, the registers that they save, and the few instructions that the linker writes.

pub(crate) mod allocators;
pub(crate) mod atomics;
pub(crate) mod barrier;
pub(crate) mod contexts;
pub(crate) mod counting;
pub(crate) mod interrupted;
mod libcalls;
pub(crate) mod link;
pub(crate) mod part;
mod registers;
pub(crate) mod stubs;

pub(crate) use self::libcalls::stand_in;
pub(crate) use self::registers::Registers;

/// The kernel gives out no higher address unless it is asked to.
pub(crate) const ADDRESS_SPACE: usize = 1 << 47;

/// The processor fetches what has been written, so these have nothing to do.
pub(crate) mod caches {
    pub const ARE_COHERENT: bool = true;

    pub unsafe fn clean(_: impl Iterator<Item = std::ops::Range<usize>>) {}

    pub fn refetch() {}
}

/// Starts to fetch an address into the cache.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

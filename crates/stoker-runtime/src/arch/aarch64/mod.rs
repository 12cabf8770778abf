//! AArch64: the stubs, the registers that they save, the few instructions that the linker writes, and the caches' upkeep.
//!
//! Every stub may change `x16`, `x17` and the flags. A conditional branch reaches only 1 MiB, so none leads to another stub.

pub(crate) mod allocators;
pub(crate) mod atomics;
pub(crate) mod barrier;
pub(crate) mod caches;
pub(crate) mod contexts;
pub(crate) mod counting;
pub(crate) mod interrupted;
pub(crate) mod link;
pub(crate) mod part;
mod registers;
pub(crate) mod stubs;

pub(crate) use self::registers::Registers;

/// The kernel gives out no higher address unless it is asked to.
pub(crate) const ADDRESS_SPACE: usize = 1 << 48;

/// Every AArch64 processor has the instructions that these builtins stand in for, so nothing calls them.
pub(crate) fn stand_in(_: stoker_abi::Builtin) -> usize {
    0
}

/// Starts to fetch an address into the cache.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    // SAFETY: the instruction never faults.
    unsafe { std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
}

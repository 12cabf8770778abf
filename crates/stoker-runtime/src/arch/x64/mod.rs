//! x86-64: the stubs, the registers that they save, the shape of a frame, and the few instructions that the linker writes.

pub(crate) mod allocators;
pub mod atomics;
pub(crate) mod barrier;
pub(crate) mod contexts;
pub(crate) mod counting;
mod frame;
pub(crate) mod interrupted;
pub(crate) mod libcalls;
pub(crate) mod link;
pub(crate) mod part;
mod registers;
pub(crate) mod stubs;

pub(crate) use self::frame::MachineFrame;
pub(crate) use self::registers::Registers;

/// Starts to fetch an address into the cache.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address as *const i8) }
}

//! Access from Rust to bytes that other threads use at the same time.
//!
//! Guests may race on them at any width, which Rust's own atomics do not allow. These are the instructions that guests use.

use std::arch::asm;

use crate::arch::Width;

/// Copies bytes, each as if by a relaxed atomic load and store.
///
/// # Safety
/// Both ranges must be accessible, and apart.
pub(crate) unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: promised by the caller. The direction flag is clear in Rust code.
    unsafe {
        asm!("rep movsb", inout("rsi") from => _, inout("rdi") to => _, inout("rcx") len => _, options(nostack));
    }
}

/// A sequentially consistent load.
///
/// # Safety
/// Here and below, `address` must be accessible, and aligned to the width.
pub(crate) unsafe fn load(address: usize, width: Width) -> u64 {
    let value;
    // SAFETY: promised by the caller.
    unsafe {
        match width {
            Width::W32 => asm!("mov {:e}, [{}]", out(reg) value, in(reg) address, options(nostack)),
            Width::W64 => asm!("mov {}, [{}]", out(reg) value, in(reg) address, options(nostack)),
        }
    }
    value
}

/// A sequentially consistent store.
///
/// # Safety
/// As for [`load`].
pub(crate) unsafe fn store(address: usize, width: Width, value: u64) {
    // SAFETY: promised by the caller.
    unsafe {
        match width {
            Width::W32 => asm!("xchg [{}], {:e}", in(reg) address, inout(reg) value => _, options(nostack)),
            Width::W64 => asm!("xchg [{}], {}", in(reg) address, inout(reg) value => _, options(nostack)),
        }
    }
}

/// Stores `new` if `expected` is there, and returns what was. Both must fit the width.
///
/// # Safety
/// As for [`load`].
pub(crate) unsafe fn compare_exchange(address: usize, width: Width, expected: u64, new: u64) -> u64 {
    let mut found = expected;
    // SAFETY: promised by the caller.
    unsafe {
        match width {
            Width::W32 => {
                asm!("lock cmpxchg [{}], {:e}", in(reg) address, in(reg) new, inout("rax") found, options(nostack));
            }
            Width::W64 => {
                asm!("lock cmpxchg [{}], {}", in(reg) address, in(reg) new, inout("rax") found, options(nostack));
            }
        }
    }
    found
}

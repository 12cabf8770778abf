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
    // SAFETY: promised by the caller.
    unsafe {
        asm!(
            "b 3f",
            "2:",
            "ldp {low:q}, {high:q}, [{from}], 32",
            "stp {low:q}, {high:q}, [{to}], 32",
            "3:",
            "subs {left}, {left}, 32",
            "b.hs 2b",
            "adds {left}, {left}, 32",
            "b.eq 5f",
            "4:",
            "ldr {low:b}, [{from}], 1",
            "str {low:b}, [{to}], 1",
            "subs {left}, {left}, 1",
            "b.ne 4b",
            "5:",
            from = inout(reg) from => _,
            to = inout(reg) to => _,
            left = inout(reg) len => _,
            low = out(vreg) _,
            high = out(vreg) _,
            options(nostack),
        );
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
            Width::W32 => asm!("ldar {:w}, [{}]", out(reg) value, in(reg) address, options(nostack)),
            Width::W64 => asm!("ldar {}, [{}]", out(reg) value, in(reg) address, options(nostack)),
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
            Width::W32 => asm!("stlr {:w}, [{}]", in(reg) value, in(reg) address, options(nostack)),
            Width::W64 => asm!("stlr {}, [{}]", in(reg) value, in(reg) address, options(nostack)),
        }
    }
}

/// Stores `new` if `expected` is there, and returns what was. Both must fit the width.
///
/// # Safety
/// As for [`load`].
pub(crate) unsafe fn compare_exchange(address: usize, width: Width, expected: u64, new: u64) -> u64 {
    let found;
    // The first processors have no `cas`.
    macro_rules! exclusively {
        ($size:literal) => {
            asm!(
                "2:",
                concat!("ldaxr {found:", $size, "}, [{address}]"),
                concat!("cmp {found:", $size, "}, {expected:", $size, "}"),
                "b.ne 3f",
                concat!("stlxr {failed:w}, {new:", $size, "}, [{address}]"),
                "cbnz {failed:w}, 2b",
                "3:",
                address = in(reg) address,
                expected = in(reg) expected,
                new = in(reg) new,
                found = out(reg) found,
                failed = out(reg) _,
                options(nostack),
            )
        };
    }
    // SAFETY: promised by the caller.
    unsafe {
        match width {
            Width::W32 => exclusively!("w"),
            Width::W64 => exclusively!("x"),
        }
    }
    found
}

//! The code that joins functions, and changing it while it runs.
//!
//! Each function takes the address `at` which its result will be. A **hop** jumps through a cell, from any distance. A function's
//! **thunk** is
//!
//! ```text
//!  adrp x16, cell      where code calls a function that has none yet
//!  ldr x16, [x16, cell]
//!  br x16
//!  mov w17, function   where the cell points while the function has no code
//!  movk w17, function
//!  b first_call
//! ```

use std::iter;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

pub(crate) use stoker_abi::aarch64::{BASELINE_ENTRY, BRANCH_REACH, Entry, REPLACEABLE_ENTRY};
use stoker_abi::aarch64::{IP0, IP1};
use stoker_asm::aarch64::fixed;

use super::caches;

/// The room for a hop.
pub(crate) const HOP_SIZE: usize = 12;
/// The room for a thunk.
pub(crate) const THUNK_SIZE: usize = 24;
/// The offset in a thunk of the way to the first call.
pub(crate) const THUNK_FIRST_CALL: usize = HOP_SIZE;
const THUNK_LAST_JUMP: usize = 20;
/// So many neighbours get their thunks at once, since it is slow to publish code and a table may need thousands.
pub(crate) const THUNKS_AT_ONCE: u32 = 32;

pub(crate) fn hop(at: usize, cell: usize) -> [u8; HOP_SIZE] {
    bytemuck::cast([fixed::adrp(IP0, at, cell), fixed::load_in_page(IP0, IP0, cell), fixed::br(IP0)])
}

pub(crate) fn thunk(at: usize, function: u32, cell: usize, first_call: usize) -> [u8; THUNK_SIZE] {
    let (low, high) = (fixed::movz(IP1, function as u16), fixed::movk_high(IP1, (function >> 16) as u16));
    bytemuck::cast([hop(at, cell), bytemuck::cast([low, high, fixed::jump(at + THUNK_LAST_JUMP, first_call)])])
}

pub(crate) fn jump(at: usize, target: usize) -> Entry {
    fixed::jump(at, target).to_le_bytes()
}

/// What fills a [relocation](stoker_abi::Relocation), given what the compiler left there and its target with its addend.
pub(crate) fn relocation(at: usize, blank: [u8; 4], target: usize) -> [u8; 4] {
    fixed::relocate(u32::from_le_bytes(blank), at, target).to_le_bytes()
}

/// Rewrites the entry of code that another thread may be running.
///
/// # Safety
/// `writable` must be the writable address of the code that is `at` the other, both instructions must be right, and nothing else
/// may write there.
pub(crate) unsafe fn patch_entry(writable: usize, at: usize, entry: Entry) {
    // SAFETY: promised by the caller.
    unsafe { patch(writable, at, |_| u32::from_le_bytes(entry)) }
}

/// The same for the target of a call, or of a tail call, that has a relocation there.
///
/// # Safety
/// As for [`patch_entry`].
pub(crate) unsafe fn patch_call(writable: usize, at: usize, target: usize) {
    // SAFETY: promised by the caller.
    unsafe { patch(writable, at, |call| fixed::relocate(call, at, target)) }
}

/// While the old instruction and the new are each a `b`, a `bl` or a `nop`, the manual promises that a thread runs one or the other.
/// Either will do, so no thread has to fetch afresh.
unsafe fn patch(writable: usize, at: usize, change: impl FnOnce(u32) -> u32) {
    // SAFETY: an instruction is aligned, and the caller has promised the rest.
    let word = unsafe { AtomicU32::from_ptr(writable as *mut u32) };
    let old = word.load(Relaxed);
    let new = change(old);
    if new != old {
        word.store(new, Relaxed);
        // SAFETY: code is readable.
        unsafe { caches::clean(iter::once(at..at + size_of::<u32>())) };
    }
}

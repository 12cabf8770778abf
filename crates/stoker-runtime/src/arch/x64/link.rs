//! The code that joins functions, and changing it while it runs.
//!
//! Each function takes the address `at` which its result will be. A **hop** jumps through a cell. A function's
//! **thunk** is
//!
//! ```text
//!  jmp [cell]          where code calls a function that has none yet
//!  mov eax, function   where the cell points while the function has no code
//!  jmp first_call
//! ```

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use stoker_abi::x64::PATCHABLE_WORD as WORD;
pub(crate) use stoker_abi::x64::{BASELINE_ENTRY, Entry, REPLACEABLE_ENTRY};
use stoker_asm::x64::fixed::{displacement, mov_eax};
pub(crate) use stoker_asm::x64::fixed::{jump, jump_through as hop};

/// A call or a jump reaches any instruction that is less far away than this.
pub(crate) const BRANCH_REACH: usize = 1 << 31;
/// The room for a hop.
pub(crate) const HOP_SIZE: usize = 16;
/// The room for a thunk.
pub(crate) const THUNK_SIZE: usize = 16;
/// The offset in a thunk of the way to the first call.
pub(crate) const THUNK_FIRST_CALL: usize = 6;
const THUNK_LAST_JUMP: usize = 11;
/// How many neighbours get their thunks at once.
pub(crate) const THUNKS_AT_ONCE: u32 = 1;

pub(crate) fn thunk(at: usize, function: u32, cell: usize, first_call: usize) -> [u8; THUNK_SIZE] {
    let mut thunk = [0; THUNK_SIZE];
    thunk[..THUNK_FIRST_CALL].copy_from_slice(&hop(at, cell));
    thunk[THUNK_FIRST_CALL..THUNK_LAST_JUMP].copy_from_slice(&mov_eax(function));
    thunk[THUNK_LAST_JUMP..].copy_from_slice(&jump(at + THUNK_LAST_JUMP, first_call));
    thunk
}

/// What fills a [relocation](stoker_abi::Relocation), given what the compiler left there and its target with its addend.
pub(crate) fn relocation(at: usize, _blank: [u8; 4], target: usize) -> [u8; 4] {
    (target.wrapping_sub(at) as u32).to_le_bytes()
}

/// Rewrites the entry of code that another thread may be running.
///
/// # Safety
/// `writable` must be the writable address of the code that is `at` the other, both instructions must be right, and nothing else
/// may write there.
pub(crate) unsafe fn patch_entry(writable: usize, _at: usize, entry: Entry) {
    // SAFETY: promised by the caller.
    unsafe { patch(writable, &entry) }
}

/// The same for the target of a call that has a relocation there.
///
/// # Safety
/// As for [`patch_entry`].
pub(crate) unsafe fn patch_call(writable: usize, at: usize, target: usize) {
    // SAFETY: promised by the caller.
    unsafe { patch(writable, &displacement(at, target)) }
}

/// This does nothing unless the bytes lie in one aligned word. A processor fetches such a word whole, so it sees the old
/// instruction or the new.
unsafe fn patch(writable: usize, bytes: &[u8]) {
    let offset = writable % WORD;
    // SAFETY: the word is aligned, and the caller has promised the rest.
    let word = unsafe { AtomicU64::from_ptr((writable - offset) as *mut u64) };
    let mut patched = word.load(Relaxed).to_le_bytes();
    if let Some(part) = patched.get_mut(offset..offset + bytes.len()) {
        part.copy_from_slice(bytes);
        word.store(u64::from_le_bytes(patched), Release);
    }
}
